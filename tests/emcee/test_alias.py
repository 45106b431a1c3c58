"""Code that imports emcee itself. It runs in other processes, since an alias is for good."""

import subprocess
import sys

import pytest

from fastmcmc.emcee.backends import HDFBackend

SCRIPT = """
import multiprocessing, sys
import emcee
import numpy as np
from emcee.moves.red_blue import RedBlueMove

def which(_):
    return emcee.__name__

if __name__ == "__main__":
    import helper
    assert sys.argv[1:] == ["--flag"] and issubclass(emcee.moves.DEMove, RedBlueMove)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map_async(which, [0]).get(120) == ["fastmcmc.emcee"]

    import arviz, corner, lmfit

    x = np.linspace(0, 1, 30)
    y = 2 * x + 0.1 * np.random.default_rng(0).normal(size=30)
    slope, error = x @ y / (x @ x), 0.1 / np.sqrt(x @ x)
    parameters = lmfit.create_params(slope=1.5)
    residual = lambda p: (y - p["slope"] * x) / 0.1
    options = {"nwalkers": 10, "steps": 300, "seed": 0, "progress": False}
    minimizer = lmfit.Minimizer(residual, parameters)
    fit = minimizer.emcee(burn=100, **options)
    assert type(minimizer.sampler).__module__.startswith("fastmcmc")
    assert abs(fit.params["slope"].value - slope) < error
    assert 0.6 < fit.params["slope"].stderr / error < 1.4
    stop = lambda p, count, out: count > 205
    fit = lmfit.Minimizer(residual, parameters, iter_cb=stop).emcee(**options)
    assert fit.aborted and fit.chain.shape == (19, 10, 1), fit.chain.shape

    def log_prob(theta, y):
        terms = -0.5 * ((y - theta[0] * x - theta[1]) / 0.1) ** 2
        return terms.sum(), terms

    sampler = emcee.EnsembleSampler(8, 2, log_prob, args=(y,))
    sampler.run_mcmc(np.random.randn(8, 2), 50)
    data = arviz.from_emcee(sampler, ["m", "b"], arg_names=["y"], blob_names=["terms"])
    terms, m = data.log_likelihood["terms"], data.posterior["m"]
    assert sampler.native and terms.transpose("chain", "draw", ...).shape == (8, 50, 30)
    assert (data.observed_data["y"] == y).all() and dict(m.sizes) == {"chain": 8, "draw": 50}
    assert len(corner.corner(sampler.get_chain(flat=True), quiet=True).axes) == 4
"""

UNFINISHED = """
import sys
import emcee
import numpy as np

backend = emcee.backends.HDFBackend(sys.argv[0] + ".h5")
sampler = emcee.EnsembleSampler(8, 2, lambda x: -0.5 * x @ x, backend=backend)
sys.unfinished = sampler.sample(np.random.randn(8, 2), iterations=100)
for _ in range(10):
    next(sys.unfinished)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_a_script_with_lmfit_arviz_corner_and_a_fresh_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "helper.py").touch()
    ended = python("-m", "fastmcmc.emcee", tmp_path / "script.py", "--flag")
    assert ended.returncode == 0, ended.stderr


def test_steps_are_written_at_exit(tmp_path):
    pytest.importorskip("h5py")
    (tmp_path / "script.py").write_text(UNFINISHED)
    ended = python("-m", "fastmcmc.emcee", tmp_path / "script.py")
    assert ended.returncode == 0, ended.stderr
    assert HDFBackend(tmp_path / "script.py.h5").iteration == 10


def test_nothing_is_aliased_or_loaded_unasked():
    code = "from fastmcmc import emcee; import sys; assert not {'emcee', 'h5py'} & set(sys.modules)"
    assert python("-c", code).returncode == 0
