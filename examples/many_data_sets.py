"""Many decay curves, one model: train a proposal once, and fit each curve with few evaluations.

Each data set is 30 photon counts from a source that fades over a steady background.
"""

import numpy as np

import fastmcmc as fm

TIMES = np.linspace(0, 10, 30)
MEDIANS = np.array([200.0, 2.0, 10.0])  # of the log-normal priors: amplitude, lifetime, background
WIDTHS = np.array([0.7, 0.4, 0.7])
BOUNDS = [(0, None)] * 3


def rates(x):
    return x[0] * np.exp(-TIMES / x[1]) + x[2]


def log_prob(x, counts):
    prior = -np.sum(0.5 * (np.log(x / MEDIANS) / WIDTHS) ** 2 + np.log(x))
    return prior + np.sum(counts * np.log(rates(x)) - rates(x))


def simulate(rng):
    x = MEDIANS * np.exp(WIDTHS * rng.standard_normal(3))
    return x, rng.poisson(rates(x))


def features(counts):
    return np.log1p(counts.reshape(10, 3).sum(axis=1))


def kernels_for(proposal):
    refitted = fm.proposals.Mixture([proposal, fm.proposals.StudentMixture()])
    return {
        "data-driven": fm.kernels.Metropolis(proposal),
        "data-driven, with a fitted mixture": fm.kernels.Metropolis(refitted),
        "adaptive random walk": fm.kernels.Metropolis(),
        "default": None,
    }


def compare(data_sets):
    """Effective draws per 1,000 evaluations, all of them counted, by kernel and data set."""
    trained = fm.proposals.DataDriven(simulate, features=features, bounds=BOUNDS, seed=0)
    rng, found = np.random.default_rng(1), {}
    for seed in range(data_sets):
        _, counts = simulate(rng)
        proposal = trained.given(counts)
        # native=False, as for a likelihood that calls a simulator or a solver.
        options = {"args": (counts,), "bounds": BOUNDS, "native": False, "seed": seed}
        for name, kernel in kernels_for(proposal).items():
            result = fm.sample(log_prob, proposal.x, kernel=kernel, progress=False, **options)
            effective = fm.diagnostics.ess(result.draws).min() if result.converged else 0
            found.setdefault(name, []).append(1000 * effective / result.evaluations)
    return {name: np.array(values) for name, values in found.items()}


if __name__ == "__main__":
    print("Effective draws per 1,000 evaluations, on each of 5 data sets:")
    for name, values in compare(5).items():
        print(f"  {name}: {values.round()}")
