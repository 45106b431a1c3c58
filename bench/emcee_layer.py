"""The same script under emcee and under the layer: a line fit, 32 walkers for 5,000 steps."""

import logging
import tempfile
from functools import partial
from pathlib import Path

import emcee
import numpy as np

from bench.timing import print_ratios, time_calls
from fastmcmc import emcee as layer
from tests import idioms

LOG_PROB, X0, DATA = idioms.case_three_function_line()
WALKERS, STEPS = 32, 5000
SHORT = 500  # steps, where emcee would take many seconds; its cost per step is constant
LIBRARIES = {"fastmcmc": layer, "emcee": emcee}
calls = [0]


def with_blobs(theta, *data):
    return LOG_PROB(theta, *data), theta[0] + theta[1]


def untraceable(theta):
    """As cheap as can be, so that the time is the sampler's. Counting calls rules out a trace."""
    calls[0] += 1
    a, b, c = theta.tolist()
    return -0.5 * (a * a + b * b + c * c)


def untraceable_with_blobs(theta):
    return untraceable(theta), 1.0


def many_points(theta, x, y):
    return -0.5 * np.sum((y - theta[0] * np.exp(-theta[1] * x) - theta[2]) ** 2)


def in_batches(thetas, x, y):
    size, rate, level = thetas.T[..., None]
    misfits = y - size * np.exp(-rate * x) - level
    return -0.5 * (np.sum(misfits**2, axis=1) + np.sum((thetas - X0) ** 2, axis=1))


def decay(count):
    x = np.linspace(0, 1, count)
    return x, X0[0] * np.exp(-X0[1] * x) + X0[2] + np.random.default_rng(0).normal(size=count)


def begin(library, function=LOG_PROB, args=DATA, **options):
    np.random.seed(0)
    start = X0 + 1e-3 * np.random.randn(WALKERS, 3)
    return library.EnsembleSampler(WALKERS, 3, function, args=args, **options), start


def run(library, steps=STEPS, *, moves=None, **options):
    sampler, start = begin(library, moves=moves and moves(library.moves), **options)
    sampler.run_mcmc(start, steps)
    return sampler


def generate(library, steps=STEPS, **options):
    sampler, start = begin(library, **options)
    for _ in sampler.sample(start, iterations=steps):
        if sampler.iteration % 100:
            continue


def to_file(drive, library, steps=SHORT):
    with tempfile.TemporaryDirectory() as directory:
        drive(library, steps, backend=library.backends.HDFBackend(Path(directory, "chain.h5")))


def compare(job, *, emcee_steps=STEPS):
    """Seconds for STEPS steps, construction and tracing included."""
    jobs = {"fastmcmc": partial(job, layer, STEPS), "emcee": partial(job, emcee, emcee_steps)}
    times = time_calls(jobs, seconds=0.15, rounds=3)
    return times | {"emcee": times["emcee"] * STEPS / emcee_steps}


def overhead(function):
    points = np.random.randn(WALKERS * SHORT, 3)
    rows = list(points)
    jobs = {
        name: partial(run, library, SHORT, function=function, args=())
        for name, library in LIBRARIES.items()
    }
    times = time_calls(jobs | {"bare": lambda: list(map(function, rows))}, seconds=0.15)
    return {name: (times[name] - times["bare"]) / len(points) for name in LIBRARIES}


def main():
    logging.getLogger("fastmcmc").setLevel(logging.ERROR)
    short = partial(compare, emcee_steps=SHORT)
    chain = run(layer).get_chain()
    cases = {
        "run_mcmc": compare(run),
        "sample generator": short(generate),
        "run_mcmc, HDF5": short(partial(to_file, run)),
        "sample generator, HDF5": short(partial(to_file, generate)),
        "run_mcmc, blobs": short(partial(run, function=with_blobs)),
        "DE and snooker moves": short(
            partial(run, moves=lambda m: [(m.DEMove(), 0.8), (m.DESnookerMove(), 0.2)])
        ),
        "Gaussian move": short(partial(run, moves=lambda m: m.GaussianMove(1e-3))),
        "vectorize=True, 50 points": short(
            partial(run, function=in_batches, args=decay(50), vectorize=True)
        ),
        "integrated_time": time_calls(
            {
                name: partial(library.autocorr.integrated_time, chain)
                for name, library in LIBRARIES.items()
            },
            seconds=0.1,
        ),
    }
    print_ratios(f"{WALKERS} walkers, {STEPS:,} steps", cases)
    few = {name: partial(run, library, 10) for name, library in LIBRARIES.items()}
    large = {
        name: partial(run, library, 50, function=many_points, args=decay(100_000))
        for name, library in LIBRARIES.items()
    }
    cases = {"10 steps": few, "50 steps, 100,000 points": large}
    print_ratios(
        "Short runs", {case: time_calls(jobs, seconds=0.1) for case, jobs in cases.items()}
    )
    cases = {"no blobs": overhead(untraceable), "blobs": overhead(untraceable_with_blobs)}
    print_ratios("Overhead per evaluation, untraceable", cases)


if __name__ == "__main__":
    main()
