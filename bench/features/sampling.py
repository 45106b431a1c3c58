"""`sample` to an ESS of 1,000 through each interface and kernel, and `find_modes`, on one core."""

import compileall
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

import emcee
import numba
import numpy as np
from scipy import optimize

import fastmcmc as fm
from bench import baselines
from bench.features.jobs import Seconds, job
from fastmcmc import proposals
from fastmcmc.kernels import HMC, NUTS, Metropolis, Slice

ESS, WALKERS = 1000, 32
PEAK = np.array([60.0, 0.5, 1.2, 8.0])  # height, centre, width and background
LOW, HIGH = np.array([0, -5, 0.1, 0]), np.array([500, 5, 5, 100])
CHANNELS = {"unit": "data points", "sizes": (20, 200, 2000), "seeded": True}


def sample(*args, **options):
    with np.errstate(over="ignore"):
        result = fm.sample(*args, workers=1, progress=False, **options)
    assert result.converged
    return result


@cache
def spectrum(channels):
    energy = np.linspace(-6, 6, channels)
    rate = PEAK[0] * np.exp(-0.5 * ((energy - PEAK[1]) / PEAK[2]) ** 2) + PEAK[3]
    return energy, np.random.default_rng(channels).poisson(rate).astype(float)


def line(x, energy, counts):
    """Counts from a spectral line on a flat background."""
    height, centre, width, background = x
    if not (0 < height < 500 and -5 < centre < 5 and 0.1 < width < 5 and 0 < background < 100):
        return -np.inf
    rate = height * np.exp(-0.5 * ((energy - centre) / width) ** 2) + background
    return np.sum(counts * np.log(rate) - rate)


def lines(x, energy, counts):
    inside = np.all((x > LOW) & (x < HIGH), axis=1)
    height, centre, width, background = np.where(inside[:, None], x, PEAK).T[..., None]
    rate = height * np.exp(-0.5 * ((energy - centre) / width) ** 2) + background
    return np.where(inside, np.log(rate) @ counts - rate.sum(axis=1), -np.inf)


@numba.njit
def compiled_line(x, energy, counts):
    if not (0 < x[0] < 500 and -5 < x[1] < 5 and 0.1 < x[2] < 5 and 0 < x[3] < 100):
        return -np.inf
    total = 0.0
    for i in range(len(energy)):
        rate = x[0] * np.exp(-0.5 * ((energy[i] - x[1]) / x[2]) ** 2) + x[3]
        total += counts[i] * np.log(rate) - rate
    return total


@cache
def ensemble(channels, vectorize, seed):
    """With its fastest move, from draws of the posterior, and with no time for diagnostics."""
    np.random.seed(seed)
    options = {"args": spectrum(channels), "vectorize": vectorize, "moves": emcee.moves.DEMove()}
    sampler = emcee.EnsembleSampler(WALKERS, 4, lines if vectorize else line, **options)
    start = sample(line, PEAK, args=spectrum(channels), seed=0).draws[:, ::20].reshape(-1, 4)
    started = time.perf_counter()
    sampler.run_mcmc(start[:WALKERS], 600)
    seconds = time.perf_counter() - started
    return Seconds(seconds * ESS / fm.diagnostics.ess(sampler.get_chain().swapaxes(0, 1)).min())


def against_emcee(name, function=line, vectorize=True, **options):
    peer = "emcee, `DEMove`" + (", vectorised" if vectorize else "")

    @job(name, peer=peer, **CHANNELS)
    def prepare(channels):
        ours = partial(sample, function, PEAK, args=spectrum(channels), **options)
        return lambda seed: ours(seed=seed), partial(ensemble, channels, vectorize)

    return prepare


def with_proposal(name, **options):
    return against_emcee(f"`{name}`", kernel=Metropolis(getattr(proposals, name)(**options)))


def rescale(x, rng):
    logs = 0.03 * rng.standard_normal(len(x))
    return x * np.exp(logs), logs.sum()


default = against_emcee("`sample`")
untraced = against_emcee("`sample`, `native=False`", vectorize=False, native=False)
batched = against_emcee("`sample`, `vectorized=True`", lines, vectorized=True, native=False)
walk = with_proposal("RandomWalk")
independence = with_proposal("Independence", degrees_of_freedom=5)
laplace = with_proposal("Laplace", scale=1.3)
laplace_walk = with_proposal("LaplaceRandomWalk")
students = with_proposal("StudentMixture")
crank_nicolson = with_proposal("CrankNicolson")
evolution = with_proposal("DifferentialEvolution")
fading = against_emcee("`Fading` adaptation", kernel=Metropolis(adaptation=fm.adaptation.Fading()))
own = against_emcee(
    "`Mixture` with a Python proposal",
    kernel=Metropolis(proposals.Mixture([rescale, proposals.RandomWalk()], [0.2, 0.8])),
)
slices = against_emcee("`Slice`", kernel=Slice())


@job("`sample`, a C function", peer="numba random walk, given the ideal covariance", **CHANNELS)
def pointer(channels):
    data = energy, counts = spectrum(channels)

    @numba.cfunc("float64(intc, CPointer(float64))")
    def function(n, x):
        return compiled_line(numba.carray(x, n), energy, counts)

    known = sample(line, PEAK, args=data, seed=0).draws.reshape(-1, 4)
    factor = np.ascontiguousarray(1.19 * np.linalg.cholesky(np.cov(known.T)).T)

    def peer(seed, steps=15_000):
        rng, started = np.random.default_rng(seed), time.perf_counter()
        draws = baselines.compiled_random_walk(compiled_line, known[0], factor, steps, data, rng)
        seconds = time.perf_counter() - started
        return Seconds(seconds * ESS / fm.diagnostics.ess(draws[None]).min())

    peer(0, 100)
    return lambda seed: sample(function, PEAK, seed=seed), peer


@cache
def clinics(groups):
    """Counts with a log-normal rate for each group: the data, the start and the bounds."""
    rng = np.random.default_rng(groups)
    cases = rng.poisson(np.exp(0.7 + 0.5 * rng.standard_normal(groups))).astype(float)
    return cases, {"z": np.zeros(groups), "mu": 0.0, "tau": 0.5}, {"tau": (0, None)}


def rates(p, cases, xp=np):
    logs = p["mu"] + p["tau"] * p["z"]
    prior = -0.5 * (xp.sum(p["z"] ** 2) + p["mu"] ** 2 + p["tau"] ** 2)
    return prior + xp.sum(cases * logs - xp.exp(logs))


def rates_gradient(p, cases):
    pull = cases - np.exp(p["mu"] + p["tau"] * p["z"])
    z = p["tau"] * pull - p["z"]
    return {"z": z, "mu": pull.sum() - p["mu"], "tau": pull @ p["z"] - p["tau"]}


@cache
def numpyro_run(groups):
    """Its seconds for each seed, and the seconds that it took to compile."""
    import numpyro
    from numpyro import distributions

    from bench.gradient_peers import from_numpyro

    def model():
        z = numpyro.sample("z", distributions.Normal().expand([groups]))
        mu = numpyro.sample("mu", distributions.Normal())
        logs = mu + numpyro.sample("tau", distributions.HalfNormal()) * z
        numpyro.factor("cases", (clinics(groups)[0] * logs - np.e**logs).sum())

    started = time.perf_counter()
    run = from_numpyro(model)
    compiling = time.perf_counter() - started

    @cache
    def seconds(seed):
        taken, draws = run(seed)
        return taken * ESS / min(fm.diagnostics.ess(values).min() for values in draws.values())

    return seconds, compiling


def against_numpyro(name, function=rates, *, compiles=False, **options):
    peer = f"NumPyro, {'with' if compiles else 'without'} its compiling"

    @job(name, peer=peer, unit="groups", sizes=(4, 40, 400), seeded=True)
    def prepare(groups):
        (cases, start, bounds), (seconds, compiling) = clinics(groups), numpyro_run(groups)
        ours = partial(sample, function, start, args=(cases,), bounds=bounds, **options)
        return (
            lambda seed: ours(seed=seed),
            lambda seed: Seconds(seconds(seed) + compiles * compiling),
        )

    return prepare


def in_jax(p, cases):
    import jax.numpy

    return rates(p, cases, jax.numpy)


named = against_numpyro("`sample`, a dict with bounds")
nuts = against_numpyro("`NUTS`", kernel=NUTS())
hmc = against_numpyro("`HMC`", kernel=HMC())
by_hand = against_numpyro(
    "`sample`, `gradient=` in Python", compiles=True, gradient=rates_gradient, native=False
)
with_jax = against_numpyro('`sample`, `gradient="jax"`', in_jax, compiles=True, gradient="jax")


def against_scipy(name, **options):
    peer = "64 runs of SciPy's L-BFGS-B, with no Hessians"

    @job(name, peer=peer, unit="dimensions", sizes=(2, 5, 50))
    def prepare(size):
        rng, bounds = np.random.default_rng(size), [(-10, 10)] * size
        centres, widths = rng.uniform(-6, 6, (3, size)), rng.uniform(0.5, 2, (3, size))

        def log_prob(x):
            return np.logaddexp.reduce(-np.sum(np.hypot(1, (x - centres) / widths), axis=1))

        starts = rng.uniform(-10, 10, (64, size))
        return (
            partial(fm.optimize.find_modes, log_prob, bounds=bounds, seed=0, **options),
            lambda: [optimize.minimize(lambda x: -log_prob(x), x, bounds=bounds) for x in starts],
        )

    return prepare


modes = against_scipy("`find_modes`")
untraced_modes = against_scipy("`find_modes`, `native=False`", native=False)


@job("`import fastmcmc` and fits", peer="the same with emcee", unit="fits", sizes=(0, 1, 10))
def new_process(fits):
    compileall.compile_dir(Path(fm.__file__).parent, quiet=1)  # as pip does
    setup = "import numpy as np\nf = lambda x: -np.sum(np.cosh(x))\nx = np.random.randn(32, 3)"
    calls = {
        "fastmcmc": "fastmcmc.sample(f, x[0], workers=1)",
        "emcee": "emcee.EnsembleSampler(32, 3, f, moves=emcee.moves.DEMove()).run_mcmc(x, 400)",
    }
    scripts = [f"import {k}\n{setup}\nfor _ in range({fits}): {v}" for k, v in calls.items()]
    return [partial(subprocess.run, [sys.executable, "-c", s], check=True) for s in scripts]
