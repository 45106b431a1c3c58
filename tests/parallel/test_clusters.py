"""Dask and MPI, on this machine alone."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import fastmcmc as fm

pytestmark = pytest.mark.filterwarnings("ignore::fastmcmc.ConvergenceWarning")


def test_dask_gives_the_serial_draws_though_a_worker_is_killed(tmp_path):
    parent, flag = os.getpid(), tmp_path / "died"

    def log_prob(x):
        if x[0] > 1.5 and os.getpid() != parent and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return -0.5 * x @ x

    def kept_jobs():
        from mcmc_core.worker import jobs

        return len(jobs)

    options = {"seed": 1, "chains": 4, "warmup": 20, "draws": 20, "native": False}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0", local_directory=tmp_path,
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        shared = fm.sample(log_prob, [0.0, 0.0], executor=client, **options)
        with pytest.raises(IndexError, match="raised by the function at"):
            shared.map(lambda x: x[2], executor=client, thin=10)
        client.wait_for_workers(2)
        assert set(client.run(kept_jobs).values()) == {0}
    assert flag.exists()
    np.testing.assert_array_equal(shared.table, fm.sample(log_prob, [0.0, 0.0], **options).table)


def test_the_mpi_example_runs():
    example = Path(__file__).parents[2] / "examples" / "mpi_cluster.py"
    mpiexec = Path(sys.executable).with_name("mpiexec.gforker")  # which opens no port
    command = [mpiexec, "-n", "3", sys.executable, "-m", "mpi4py.futures", example]
    local = {"FI_PROVIDER": "shm", "UCX_TLS": "self,sm"}
    finished = subprocess.run(
        command, env=os.environ | local, capture_output=True, errors="replace", timeout=300
    )
    assert finished.returncode == 0, finished.stderr
    assert "Converged" in finished.stdout and "on 2 workers" in finished.stdout
