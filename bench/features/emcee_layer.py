"""The same script under the layer and under emcee: an absorption line, fitted by 32 walkers.

Times include construction and tracing. emcee's cost for each step is constant, so a long run of it
is scaled from a short one.
"""

import logging
import tempfile
import time
from functools import partial
from pathlib import Path

import emcee
import numpy as np

from bench.features.jobs import Seconds, job
from fastmcmc import emcee as layer

logging.getLogger("fastmcmc").setLevel(logging.ERROR)

WALKERS, FEW = 32, 50
TRUTH = np.array([1.0, 0.4, 0.3, 0.8])  # continuum, depth, centre, width
SCRATCH = tempfile.TemporaryDirectory()
calls = [0]


def flux(theta, x):
    return theta[0] - theta[1] * np.exp(-0.5 * ((x - theta[2]) / theta[3]) ** 2)


def spectrum(points=80):
    x = np.linspace(-4, 4, points)
    return x, np.random.default_rng(points).normal(flux(TRUTH, x), 0.05)


def log_prob(theta, x, y):
    if not (0 < theta[1] < 2 and -2 < theta[2] < 2 and 0.1 < theta[3] < 3):
        return -np.inf
    return -0.5 * np.sum(((y - flux(theta, x)) / 0.05) ** 2)


def with_blob(theta, x, y):
    return log_prob(theta, x, y), theta[1] * theta[3]


def in_batches(thetas, x, y):
    values = -0.5 * np.sum(((y - flux(thetas.T[..., None], x)) / 0.05) ** 2, axis=1)
    return np.where((thetas[:, 1] > 0) & (thetas[:, 3] > 0.1), values, -np.inf)


def counted(function):
    def untraceable(theta, x, y):
        calls[0] += 1
        return function(theta, x, y)

    return untraceable


def run(sampler, start, steps):
    sampler.run_mcmc(start, steps)


def generate(sampler, start, steps):
    for _ in sampler.sample(start, iterations=steps):
        if sampler.iteration % 100:
            continue


def script(
    library, steps, seed, *, drive=run, function=log_prob, args=None, centre=TRUTH, **options
):
    """An option that is callable is made from the library."""
    np.random.seed(seed)
    options = {name: v(library) if callable(v) else v for name, v in options.items()}
    start = centre + 1e-2 * np.random.randn(max(WALKERS, 4 * len(centre)), len(centre))
    sampler = library.EnsembleSampler(*start.shape, function, args=args or spectrum(), **options)
    drive(sampler, start, steps)
    return sampler


def both(steps, *, few=FEW, **options):
    few = min(steps, few)

    def peer(seed):
        started = time.perf_counter()
        script(emcee, few, seed, **options)
        return Seconds((time.perf_counter() - started) * steps / few)

    sampler = script(layer, 5, 0, **options)
    oracle = script(emcee, 0, 0, **options).compute_log_prob(sampler.get_chain()[-1])[0]
    np.testing.assert_allclose(sampler.get_log_prob()[-1], oracle)
    return partial(script, layer, steps, **options), peer


def by_steps(name, usual=2000, **options):
    row = partial(job, name, peer=f"emcee, scaled from {FEW} steps", unit="steps", seeded=True)
    return row(sizes=(10, usual, 10 * usual))(partial(both, **options))


def in_file(library):
    path = Path(SCRATCH.name, f"{library.__name__}.h5")
    path.unlink(missing_ok=True)
    return library.backends.HDFBackend(path)


def jitter(coords, random):
    return coords + 0.01 * random.standard_normal(coords.shape), np.zeros(len(coords))


def own_move(library):
    class Difference(library.moves.RedBlueMove):
        def get_proposal(self, s, c, random):
            c = np.concatenate(c)
            first, second = c[random.randint(len(c), size=(2, len(s)))]
            return s + 0.8 * (first - second), np.zeros(len(s))

    return Difference()


run_mcmc = by_steps("`run_mcmc`", 5000)


@job(
    "`run_mcmc`, 200 steps",
    peer="emcee, scaled from 20 steps",
    unit="data points",
    sizes=(10, 5000, 50_000),
    seeded=True,
)
def many_points(points):
    return both(200, few=20, args=spectrum(points))


@job(
    "`run_mcmc`, 500 steps of 4 walkers a parameter",
    peer="emcee, scaled from 20 steps",
    unit="parameters",
    sizes=(2, 10, 100),
    seeded=True,
)
def many_parameters(size):
    def drifting(theta, y):
        return -0.5 * np.sum((y - theta) ** 2) - np.sum(np.log1p(np.diff(theta) ** 2))

    y = np.random.default_rng(size).normal(size=size).cumsum()
    return both(500, few=20, function=drifting, args=(y,), centre=y)


generator = by_steps("the `sample` generator", 1000, drive=generate)
walk = by_steps("`WalkMove`", moves=lambda e: e.moves.WalkMove())
differential = by_steps(
    "`DEMove` and `DESnookerMove`",
    moves=lambda e: [(e.moves.DEMove(), 0.8), (e.moves.DESnookerMove(), 0.2)],
)
gaussian = by_steps("`GaussianMove`", moves=lambda e: e.moves.GaussianMove(1e-4))
kde = by_steps("`KDEMove`", 100, moves=lambda e: e.moves.KDEMove())
hastings = by_steps("`MHMove`", 200, moves=lambda e: e.moves.MHMove(jitter))
subclass = by_steps("a subclass of `RedBlueMove`", 200, moves=own_move)
blobs = by_steps("blobs", function=with_blob)
vectorize = by_steps("`vectorize=True`", function=in_batches, vectorize=True)
untraceable = by_steps("an untraceable function of 8 µs", 100, function=counted(log_prob))
untraceable_batches = by_steps(
    "the same with `vectorize=True`", 200, function=counted(in_batches), vectorize=True
)
hdf = by_steps("`run_mcmc` with `HDFBackend`", backend=in_file)


def reading(name, read, *, from_file=False):
    """Both libraries read the same chain."""

    @job(name, peer="emcee", unit="steps", sizes=(100, 2000, 20_000))
    def prepare(steps):
        ours = script(layer, steps, 0, backend=in_file if from_file else None)
        if from_file:
            backend = emcee.backends.HDFBackend(ours.backend.filename, read_only=True)
        else:
            vars(backend := emcee.backends.Backend()).update(vars(ours.backend))
        peer = emcee.EnsembleSampler(WALKERS, len(TRUTH), log_prob, backend=backend)
        np.testing.assert_allclose(read(ours), read(peer))
        return partial(read, ours), partial(read, peer)

    return prepare


def flat_chain(sampler):
    return sampler.get_chain(discard=50, thin=10, flat=True)


get_chain = reading("`get_chain` from `HDFBackend`, thinned and flat", flat_chain, from_file=True)
autocorrelation = reading("`get_autocorr_time`", lambda sampler: sampler.get_autocorr_time(tol=0))
