"""`fm.trace` and the functions that it returns, beside NumPy, numba and JAX."""

import os
from functools import cache, partial

import numba
import numpy as np
import scipy.linalg
import scipy.signal
import scipy.special

import fastmcmc as fm
from bench.features.jobs import job

BATCH = 64


@cache
def jax():
    """In double precision, on one thread, and with the instructions that fastmcmc may use."""
    flags = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    if os.environ.get("FASTMCMC_VECTOR") == "avx2":
        flags = f"--xla_cpu_max_isa=AVX2 {flags}"
    os.environ.update(XLA_FLAGS=flags, NPROC="1")
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


# Each model gives its function and a point. `xp` is NumPy, or JAX's version of it.


def dose_response(size, xp=np):
    rng = np.random.default_rng(0)
    dose = rng.uniform(-3, 3, size)
    effect = 0.2 + 0.7 / (1 + np.exp(-1.5 * dose)) + rng.normal(0, 0.05, size)

    def log_prob(p):
        curve = p[0] + p[1] / (1 + xp.exp(-p[2] * (dose - p[3])))
        return -2.5 * xp.sum(xp.log1p(((effect - curve) / p[4]) ** 2 / 4)) - size * xp.log(p[4])

    return log_prob, np.array([0.2, 0.7, 1.5, 0.1, 0.05])


def fish_stock(size):
    rng = np.random.default_rng(0)
    catch, survey = rng.uniform(0.02, 0.08, size), rng.normal(-0.2, 0.1, size)

    def log_prob(p):
        growth, capacity, noise = p
        stock, total = capacity, 0.0
        for year in range(size):
            stock = max(stock + growth * stock * (1 - stock / capacity) - catch[year], 0.01)
            total -= 0.5 * ((survey[year] - np.log(stock)) / noise) ** 2
        return total - size * np.log(noise)

    return log_prob, np.array([0.4, 1.0, 0.1])


def exam_answers(size, xp=np):
    rng, pupils, items = np.random.default_rng(0), size // 10, 10
    pupil, item = rng.integers(0, pupils, size), rng.integers(0, items, size)
    right = rng.random(size).round()

    def log_prob(p):
        ability, difficulty, slope = p[:pupils], p[pupils:-items], xp.exp(p[-items:])
        odds = slope[item] * (ability[pupil] - difficulty[item])
        return xp.sum(right * odds - xp.logaddexp(0, odds)) - 0.5 * xp.sum(p**2)

    return log_prob, rng.normal(0, 0.5, pupils + 2 * items)


def soil_samples(size, xp=np, linalg=scipy.linalg):
    rng = np.random.default_rng(0)
    sites, zinc = rng.uniform(0, 10, (size, 2)), rng.normal(size=size)
    distance, identity = np.linalg.norm(sites[:, None] - sites, axis=-1), np.eye(size)

    def log_prob(p):
        factor = xp.linalg.cholesky(p[0] * xp.exp(-distance / p[1]) + p[2] * identity)
        white = linalg.solve_triangular(factor, zinc - p[3], lower=True, check_finite=False)
        return -0.5 * white @ white - xp.sum(xp.log(xp.diag(factor)))

    return log_prob, np.array([1.0, 2.0, 0.3, 0.1])


def case_counts(size, xp=np):
    rng = np.random.default_rng(0)
    cases = rng.poisson(20, size).astype(float)

    def log_prob(p):
        level = p[0] + p[1] * xp.cumsum(p[2:])
        return xp.sum(cases * level - xp.exp(level)) - 0.5 * xp.sum(p**2)

    return log_prob, np.r_[3.0, 0.01, rng.normal(size=size)]


def rainfall_quantiles(size, xp=np):
    rng = np.random.default_rng(0)
    simulated, height = rng.normal(size=(2, size))
    observed = np.sort(rng.lognormal(size=size))

    def log_prob(p):
        return -xp.sum((xp.sort(xp.exp(p[0] + p[1] * simulated + p[2] * height)) - observed) ** 2)

    return log_prob, np.array([0.1, 0.8, 0.4])


def blurred_decay(size):
    times = np.linspace(0, 10, size)
    response = np.exp(-(np.linspace(-3, 3, size // 10 + 1) ** 2))
    counts = np.random.default_rng(0).poisson(20, size).astype(float)

    def log_prob(p):
        rate = scipy.signal.convolve(p[0] * np.exp(-times / p[1]), response, "same") + p[2]
        return np.sum(counts * np.log(rate) - rate)

    return log_prob, np.array([1.0, 3.0, 5.0])


def energy_levels(size):
    coupling, measured = np.eye(size, k=1) + np.eye(size, k=-1), np.linspace(-1, 3, size)
    field = np.diag(np.linspace(0, 1, size))

    def log_prob(p):
        return -np.sum((np.linalg.eigvalsh(p[0] * field + p[1] * coupling) - measured) ** 2)

    return log_prob, np.array([2.0, 0.5])


def detections(size):
    rng = np.random.default_rng(0)
    signal, sign = rng.normal(size=size), rng.choice([-1.0, 1.0], size)

    def log_prob(p):
        return np.sum(scipy.special.log_ndtr(sign * (p[0] + p[1] * signal)))

    return log_prob, np.array([0.3, 1.2])


def near(x0):
    return x0 * np.random.default_rng(1).uniform(0.95, 1.05, (BATCH, len(x0)))


def traced(log_prob, x0):
    target = fm.trace(log_prob, x0)
    assert target.native, target.reason
    return target


def one_by_numpy(model, size):
    log_prob, x0 = model(size)
    return partial(traced(log_prob, x0), x0), partial(log_prob, x0)


def by_numba(log_prob):
    return numba.njit(log_prob, fastmath=True, error_model="numpy")


def batch_by_numba(model, size):
    log_prob, x0 = model(size)
    target, one, points = traced(log_prob, x0), by_numba(log_prob), near(x0)

    @numba.njit
    def many(points):
        values = np.empty(len(points))
        for k in range(len(points)):
            values[k] = one(points[k])
        return values

    np.testing.assert_allclose(target(points), many(points), 1e-9)
    return partial(target, points), partial(many, points)


def gradients_by_jax(model, size, *, batch, **modules):
    log_prob, x0 = model(size)
    x = near(x0) if batch else x0
    both = jax().value_and_grad(model(size, jax().numpy, **modules)[0])
    compiled, placed = jax().jit(jax().vmap(both) if batch else both), jax().device_put(x)
    ours = partial(traced(log_prob, x0).value_and_gradient, x)
    for found, expected in zip(ours(), compiled(placed), strict=True):
        np.testing.assert_allclose(found, expected, 1e-7, 1e-9)
    return ours, lambda: compiled(placed)[1].block_until_ready()


POINTS = {"unit": "data points", "sizes": (20, 1_000, 10_000)}
PASSES = {"unit": "passes", "sizes": (20, 200, 2_000)}


@job("`fm.trace` and a first gradient", peer="`jax.jit`", seeded=True, **POINTS)
def first_gradient(size):
    def ours(_):
        log_prob, x0 = dose_response(size)
        traced(log_prob, x0).value_and_gradient(x0)

    def peer(_):
        log_prob, x0 = dose_response(size, jax().numpy)
        jax().jit(jax().value_and_grad(log_prob))(x0)[1].block_until_ready()

    return ours, peer


@job("`fm.trace`, Python loop", peer="`numba.njit`", seeded=True, **PASSES)
def first_value(size):
    log_prob, x0 = fish_stock(size)
    return lambda _: traced(log_prob, x0)(x0), lambda _: by_numba(log_prob)(x0)


@job("`traced(x)`, curve fit", peer="the NumPy function", **POINTS)
def one_point(size):
    return one_by_numpy(dose_response, size)


@job("`traced(x)`, probit", peer="the NumPy function", **POINTS)
def one_probit(size):
    return one_by_numpy(detections, size)


@job("`traced(x)`, `convolve`", peer="the NumPy function", **POINTS)
def one_convolution(size):
    return one_by_numpy(blurred_decay, size)


@job("`traced(x)`, `eigvalsh`", peer="the NumPy function", unit="levels", sizes=(3, 10, 100))
def one_spectrum(size):
    return one_by_numpy(energy_levels, size)


@job("`traced(x)`, curve fit", peer="numba", **POINTS)
def one_point_compiled(size):
    log_prob, x0 = dose_response(size)
    return partial(traced(log_prob, x0), x0), partial(by_numba(log_prob), x0)


@job("`traced(x)`, Python loop", peer="numba", **PASSES)
def one_point_of_a_loop(size):
    log_prob, x0 = fish_stock(size)
    return partial(traced(log_prob, x0), x0), partial(by_numba(log_prob), x0)


@job(f"{BATCH} values, curve fit", peer="numba", **POINTS)
def batch(size):
    return batch_by_numba(dose_response, size)


@job(f"{BATCH} values, Python loop", peer="numba", **PASSES)
def batch_of_a_loop(size):
    return batch_by_numba(fish_stock, size)


@job("`value_and_gradient`, curve fit", peer="JAX", **POINTS)
def one_gradient(size):
    return gradients_by_jax(dose_response, size, batch=False)


@job(f"{BATCH} gradients, item response", peer="JAX", unit="answers", sizes=(50, 2_000, 20_000))
def hierarchical_gradients(size):
    return gradients_by_jax(exam_answers, size, batch=True)


@job(f"{BATCH} gradients, `cumsum`", peer="JAX", unit="steps", sizes=(10, 300, 3_000))
def random_walk_gradients(size):
    return gradients_by_jax(case_counts, size, batch=True)


@job("`value_and_gradient`, `sort`", peer="JAX", **POINTS)
def sorting_gradient(size):
    return gradients_by_jax(rainfall_quantiles, size, batch=False)


@job("`value_and_gradient`, `cholesky`", peer="JAX", unit="sites", sizes=(8, 60, 600))
def factorisation_gradient(size):
    return gradients_by_jax(soil_samples, size, batch=False, linalg=jax().scipy.linalg)
