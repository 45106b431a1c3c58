"""Fit a simulator on the ranks of an MPI job. One rank runs the chains; the others evaluate.

mpiexec -n 3 python -m mpi4py.futures examples/mpi_cluster.py

For a real job, add `checkpoint="run.fmc"`, and give it as many chains as there are workers.
"""

import numpy as np
from mpi4py.futures import MPIPoolExecutor

import fastmcmc as fm

TIMES = np.linspace(0, 5, 20)


def simulate(amount, rate):
    """Stands for a slow program, which cannot be traced."""
    return amount * np.exp(-rate * TIMES)


def log_prob(p, measured):
    return -0.5 * np.sum(((measured - simulate(p["amount"], p["rate"])) / 0.1) ** 2)


if __name__ == "__main__":
    measured = simulate(2.0, 0.7) + np.random.default_rng(0).normal(0, 0.1, len(TIMES))
    with MPIPoolExecutor() as executor:
        result = fm.sample(
            log_prob,
            {"amount": 1.0, "rate": 1.0},
            args=(measured,),
            bounds={"amount": (0, 10), "rate": (0, 10)},
            native=False,
            executor=executor,
            seed=1,
        )
        print(f"Evaluated on {executor.num_workers} workers.")
    print(result.summary())
