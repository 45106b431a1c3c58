import math

import numpy as np
import pytest
from scipy import stats

from fastmcmc.direct import EnvelopeError, acceptance_rejection, rejection_draw

FALSE_ALARM = 1e-6
UNIFORM = (lambda rng, size: rng.random(size), lambda x: 0.0)


def log_beta(x):
    return math.log(x * (1 - x) ** 2)


def in_a_batch(*envelope, **options):
    return acceptance_rejection(*envelope, size=5000, seed=0, **options).draws


def one_by_one(*envelope, **options):
    rng = np.random.default_rng(0)
    return np.array([rejection_draw(*envelope, seed=rng, **options) for _ in range(1000)])


@pytest.mark.parametrize("sample", [in_a_batch, one_by_one])
@pytest.mark.parametrize("proposal", [UNIFORM, stats.uniform()])
def test_draws_follow_the_density(sample, proposal):
    draws = sample(log_beta, proposal, log_bound=math.log(4 / 27))
    assert stats.kstest(draws, stats.beta(2, 3).cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize("dimension", [(), (2,)])
def test_a_traced_density_gives_the_draws_of_a_batched_one(dimension):
    def of_one(x):
        square = np.sum(x**2)
        return -square if square < 0.6 else -math.inf

    def of_many(x):
        squares = np.sum(x.reshape(len(x), -1) ** 2, axis=1)
        return np.where(squares < 0.6, -squares, -np.inf)

    box = (lambda rng, size: rng.random((size, *dimension)), lambda x: 0.0)
    found, expected = (
        acceptance_rejection(density, box, log_bound=0, size=20_000, seed=0).draws
        for density in (of_one, of_many)
    )
    np.testing.assert_array_equal(found, expected)


def test_acceptance_rate_is_the_ratio_of_the_areas():
    bound = math.log(2 * math.pi) - 0.5
    found = acceptance_rejection(
        lambda x: -(x**2) / 2, stats.cauchy(), log_bound=bound, size=(400, 500), seed=1
    )
    assert found.draws.shape == (400, 500)
    assert stats.kstest(found.draws.ravel(), "norm").pvalue > FALSE_ALARM
    rate = math.sqrt(2 * math.pi) / math.exp(bound)
    assert stats.binomtest(200_000, found.proposals, rate).pvalue > FALSE_ALARM
    assert found.acceptance_rate == 200_000 / found.proposals


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: -(x[0] ** 2) - x[1] ** 2,
        lambda x: -np.sum(x**2),
        lambda x: -np.sum(x**2, axis=1),
        lambda x: -(x[..., 0] ** 2) - np.sum(x[..., 1] ** 2),  # a batch gives the right shape
    ],
)
def test_points_with_several_coordinates(log_density):
    draws = in_a_batch(log_density, stats.multivariate_normal([0, 0]), log_bound=np.log(2 * np.pi))
    assert stats.kstest((draws**2).sum(axis=1), "expon").pvalue > FALSE_ALARM


@pytest.mark.parametrize("sample", [in_a_batch, one_by_one])
def test_an_envelope_that_touches_a_discrete_density(sample):
    poisson = stats.poisson(2)
    draws = sample(lambda k: poisson.logpmf(k) + 50 if k else -np.inf, poisson, log_bound=50)
    assert draws.min() == 1
    assert stats.binomtest((draws == 1).sum(), len(draws), 2 / math.expm1(2)).pvalue > FALSE_ALARM


def test_one_draw_has_the_shape_of_a_point():
    point = rejection_draw(lambda x: np.log(x[0]), stats.dirichlet([1, 1, 1]), log_bound=0)
    assert point.shape == (3,)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_newer_scipy_distributions():
    normal, binomial = stats.Normal(), stats.Binomial(n=5, p=0.3)
    for log_density, proposal in ((normal.logpdf, normal), (binomial.logpmf, binomial)):
        found = acceptance_rejection(log_density, proposal, log_bound=0, size=99)
        assert found.acceptance_rate == 1
        assert np.ndim(rejection_draw(log_density, proposal, log_bound=0)) == 0


@pytest.mark.parametrize("sample", [in_a_batch, one_by_one])
@pytest.mark.parametrize(
    ("log_density", "proposal", "log_bound", "error", "message"),
    [
        (log_beta, UNIFORM, -2, EnvelopeError, "log_bound is -2, but that point needs -1.9"),
        (lambda x: np.inf, UNIFORM, 0, EnvelopeError, "needs inf"),
        (lambda x: np.nan, UNIFORM, 0, ValueError, "log_density is nan"),
        (log_beta, UNIFORM, 99, RuntimeError, "1,000 proposals in a row"),
        (log_beta, UNIFORM, np.inf, ValueError, "finite number"),
        (log_beta, np.random.rand, 0, TypeError, "pair of functions"),
        (lambda x: {}["typo"], UNIFORM, 0, KeyError, "typo"),
    ],
)
def test_faults_are_errors(sample, log_density, proposal, log_bound, error, message):
    with pytest.raises(error, match=message):
        sample(log_density, proposal, log_bound=log_bound, max_rejections=1000)
