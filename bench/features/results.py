"""What is done with a result, and runs with a checkpoint or workers, beside ArviZ and emcee."""

import io
import multiprocessing
import pickle
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import cloudpickle
import corner
import emcee
import matplotlib.pyplot as plt
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import fastmcmc as fm
from bench.features.jobs import Seconds, job

with warnings.catch_warnings(action="ignore"):
    import arviz

warnings.simplefilter("ignore", fm.ConvergenceWarning)
plt.switch_backend("agg")
arviz.rcParams["data.load"] = "eager"

CHAINS = 8
DRAWS = {"unit": "draws a chain", "sizes": (50, 2000, 20_000)}
STEPS = {"unit": "steps a chain", "sizes": (3, 15, 150)}
FOLDER = tempfile.TemporaryDirectory()
OURS, THEIRS = Path(FOLDER.name, "run.fmc"), Path(FOLDER.name, "run.h5")
TIMES = np.linspace(0, 5, 30)
SIGNAL = 3 * np.exp(-0.8 * TIMES) + 1 + np.random.default_rng(0).normal(0, 0.2, 30)
START = np.array([3, 0.8, 1, -1.6])


def decay(x):
    residuals = SIGNAL - x[0] * np.exp(-x[1] * TIMES) - x[2]
    return -0.5 * (residuals @ residuals) * np.exp(-2 * x[3]) - 30 * x[3] - 0.005 * (x @ x)


def slow_decay(x):
    end = time.thread_time() + 1e-3
    while time.thread_time() < end:
        pass
    return decay(x)


@cache
def fitted(draws):
    """A result, and the same as ArviZ holds it."""
    result = fm.sample(decay, START, draws=draws, seed=1, progress=False)
    return result, result.to_arviz()


@job("`Result.summary`, as text", peer="ArviZ", **DRAWS)
def summary(size):
    result, data = fitted(size)
    assert_allclose(result.summary().rhat, arviz.summary(data, round_to="none").r_hat, rtol=1e-6)
    return lambda: str(result.summary()), lambda: str(arviz.summary(data))


@job("`Result.map`", peer="Python loop", **DRAWS)
def derived(size):
    result = fitted(size)[0]

    def half_life(x):
        return np.log(2) / x[1]

    def peer():
        return np.array([[half_life(x) for x in chain] for chain in result.draws])

    assert_allclose(result.map(half_life), peer(), rtol=1e-14)
    return partial(result.map, half_life), peer


@job("`Result.save`", peer="ArviZ netCDF, uncompressed", **DRAWS)
def save(size):
    result, data = fitted(size)
    return partial(result.save, OURS), partial(data.to_netcdf, THEIRS, compress=False)


@job("`load`", peer="ArviZ netCDF, uncompressed", **DRAWS)
def load(size):
    for write in save.prepare(size):
        write()
    assert_array_equal(fm.load(OURS).draws, arviz.from_netcdf(THEIRS).posterior.x)
    return partial(fm.load, OURS), partial(arviz.from_netcdf, THEIRS)


@job("A `Result` pickled and unpickled", peer="ArviZ `InferenceData`", **DRAWS)
def pickled(size):
    return [lambda held=held: pickle.loads(pickle.dumps(held)) for held in fitted(size)]


@job("`Result.to_dataframe`", peer="ArviZ", **DRAWS)
def to_dataframe(size):
    result, data = fitted(size)
    assert_array_equal(result.to_dataframe()["log_prob"], data.to_dataframe()["sample_stats", "lp"])
    return result.to_dataframe, data.to_dataframe


@job("`Result.to_arviz`", peer="ArviZ `from_dict`", **DRAWS)
def to_arviz(size):
    result, data = fitted(size)
    statistics = {name: array.values for name, array in data.sample_stats.items()}
    peer = partial(arviz.from_dict, {"x": result.draws}, sample_stats=statistics)
    assert peer().posterior.equals(data.posterior)
    return result.to_arviz, peer


@job("`Result.plot_corner` of two parameters, to a PNG", peer="corner", **DRAWS)
def plot_corner(size):
    result = fitted(size)[0]

    def as_png(plot, *args):
        plot(*args).savefig(io.BytesIO(), format="png")
        plt.close("all")

    return (
        partial(as_png, result.plot_corner, result.names[:2]),
        partial(as_png, corner.corner, result.draws[..., :2].reshape(-1, 2)),
    )


def walk(function, steps, **options):
    """One call of the Python function for each step of each chain, as emcee makes."""
    kernel = fm.kernels.Metropolis(fm.proposals.RandomWalk(1e-3 * np.eye(4)))
    fixed = {"kernel": kernel, "warmup": 0, "native": False, "progress": False}
    assert fm.sample(function, START, draws=steps, seed=1, **fixed, **options).table.size


def stretch(function, steps, *, resumed=False, **options):
    start = None if resumed else np.random.default_rng(1).normal(START, 0.01, (CHAINS, 4))
    emcee.EnsembleSampler(CHAINS, 4, function, **options).run_mcmc(start, steps)


def our_checkpoint(steps):
    OURS.unlink(missing_ok=True)
    walk(decay, steps, checkpoint=OURS)


def their_checkpoint(steps):
    THEIRS.unlink(missing_ok=True)
    stretch(decay, steps, backend=emcee.backends.HDFBackend(THEIRS))


@job("`checkpoint=`, a Python function", peer="emcee `HDFBackend`", **STEPS)
def checkpoint(size):
    return partial(our_checkpoint, size), partial(their_checkpoint, size)


@job("Resuming a checkpoint for 10 steps", peer="emcee `HDFBackend`", seeded=True, **STEPS)
def resume(size):
    our_checkpoint(size)
    their_checkpoint(size)
    contents = {path: path.read_bytes() for path in (OURS, THEIRS)}

    def restored(path, go_on, _):
        path.write_bytes(contents[path])
        started = time.perf_counter()
        go_on()
        return Seconds(time.perf_counter() - started)

    def peer():
        stretch(decay, 10, resumed=True, backend=emcee.backends.HDFBackend(THEIRS))

    ours = partial(walk, decay, size + 10, checkpoint=OURS)
    return partial(restored, OURS, ours), partial(restored, THEIRS, peer)


@job("`workers=2`, a function of 1 ms", peer="emcee, forked `Pool(2)`", **STEPS)
def workers(size):
    # As from a script. Otherwise each worker would import this module, and all of the peers.
    cloudpickle.register_pickle_by_value(sys.modules[__name__])

    def peer():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            stretch(slow_decay, size, pool=pool)

    return partial(walk, slow_decay, size, workers=2), peer
