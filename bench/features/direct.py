"""Direct samplers beside NumPy and SciPy."""

import math
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize.elementwise import find_root
from scipy.stats.sampling import DiscreteGuideTable

from bench.features.jobs import job
from fastmcmc import direct

DRAWS = {"unit": "draws", "sizes": (100, 100_000, 1_000_000)}
FEWER_DRAWS = {"unit": "draws", "sizes": (100, 20_000, 200_000)}
RNG = np.random.default_rng(0)


def alike(ours, peer):
    assert stats.ks_2samp(ours()[:5000], peer()[:5000], method="asymp").pvalue > 1e-6
    return ours, peer


@job("`inverse_transform`, a quantile function", peer="NumPy, unchecked", **DRAWS)
def quantile(size):
    def weibull(u):
        return 3 * (-np.log1p(-u)) ** (1 / 1.7)

    ours = partial(direct.inverse_transform, size, quantile=weibull, seed=RNG)
    return alike(ours, lambda: weibull(RNG.random(size)))


@job("`inverse_transform`, a quantile function of one number", peer="Python loop", **FEWER_DRAWS)
def scalar_quantile(size):
    def laplace(u):
        return math.log(2 * u) if u < 0.5 else -math.log(2 - 2 * u)

    ours = partial(direct.inverse_transform, size, quantile=laplace, seed=RNG)
    return alike(ours, lambda: np.array([laplace(u) for u in RNG.random(size).tolist()]))


@job("`inverse_transform`, a CDF", peer="SciPy `elementwise.find_root`", **FEWER_DRAWS)
def cdf(size):
    def two_rates(x):
        return -0.7 * np.expm1(-x) - 0.3 * np.expm1(-x / 8)

    ours = partial(direct.inverse_transform, size, cdf=two_rates, support=(0, 300), seed=RNG)
    solve = partial(find_root, lambda x, u: two_rates(x) - u, (0, 300), tolerances={"xrtol": 1e-12})
    return alike(ours, lambda: solve(args=(RNG.random(size),)).x)


@job("`inverse_transform`, a pmf of 500 values", peer="SciPy `DiscreteGuideTable`", **DRAWS)
def pmf(size):
    weights = stats.zipfian(1.1, 500).pmf(np.arange(1, 501))
    return alike(
        partial(direct.inverse_transform, size, pmf=weights, seed=RNG),
        lambda: DiscreteGuideTable(weights, random_state=RNG).rvs(size),
    )


# The von Mises density of concentration 2, under a flat envelope, which accepts 31%.
FLAT = (lambda rng, size: rng.uniform(-np.pi, np.pi, size), lambda x: 0 * x)


def rejection(log_density, proposal, log_bound, size):
    options = {"log_bound": log_bound, "size": size, "seed": RNG}
    return lambda: direct.acceptance_rejection(log_density, proposal, **options).draws


def numpy_rejection(log_density, proposal, log_bound, size, rate):
    """In one batch, from an acceptance rate that is known beforehand."""
    draw, log_proposal = proposal
    points = draw(RNG, int((size + 4 * size**0.5) / rate))
    log_chances = log_density(points) - log_proposal(points) - log_bound
    return points.compress(np.log(RNG.random(len(points))) < log_chances)[:size]


def python_rejection():
    while True:
        x = RNG.uniform(-np.pi, np.pi)
        if -RNG.standard_exponential() < log_von_mises(x) - 2:
            return x


def log_von_mises(x):
    return 2 * math.cos(x)


@job("`acceptance_rejection`", peer="NumPy, unchecked", **DRAWS)
def batched_rejection(size):
    envelope = (lambda x: 2 * np.cos(x), FLAT, 2, size)
    return alike(rejection(*envelope), partial(numpy_rejection, *envelope, 0.308))


@job("`acceptance_rejection`, a SciPy proposal", peer="NumPy, unchecked", **DRAWS)
def scipy_rejection(size):
    def log_density(x):
        return -(x**2) / 2

    cauchy, bound = stats.cauchy(), math.log(2 * math.pi) - 0.5
    pair = (lambda rng, size: cauchy.rvs(size, random_state=rng), cauchy.logpdf)
    return alike(
        rejection(log_density, cauchy, bound, size),
        partial(numpy_rejection, log_density, pair, bound, size, 0.657),
    )


@job("`acceptance_rejection`, a density of one number", peer="NumPy and a loop", **FEWER_DRAWS)
def scalar_rejection(size):
    def one_by_one(points):
        return np.fromiter(map(log_von_mises, points.tolist()), float, len(points))

    return alike(
        rejection(log_von_mises, FLAT, 2, size),
        partial(numpy_rejection, one_by_one, FLAT, 2, size, 0.308),
    )


@job("`rejection_draw`", peer="Python loop, unchecked", unit="draws", sizes=(10, 300, 3000))
def single_draws(size):
    ours = partial(direct.rejection_draw, log_von_mises, FLAT, log_bound=2, seed=RNG)
    return alike(
        lambda: [ours() for _ in range(size)], lambda: [python_rejection() for _ in range(size)]
    )


@job("`direct.estimate`", peer="NumPy `mean` and `std`", **DRAWS)
def estimate(size):
    values = RNG.lognormal(size=size)

    def peer():
        return values.mean(), values.std(ddof=1) / math.sqrt(size)

    found = direct.estimate(values)
    assert_allclose((found.value, found.standard_error), peer())
    return partial(direct.estimate, values), peer
