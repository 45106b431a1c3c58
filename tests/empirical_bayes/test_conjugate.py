import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

from fastmcmc import empirical_bayes as eb
from fastmcmc.notices import ConvergenceWarning


def normal_case(random, count):
    errors = random.uniform(0.2, 2, count)
    y = random.normal(3, np.hypot(2, errors))
    return (
        eb.normal_normal(y, errors),
        lambda mean, sd: stats.norm.logpdf(y, mean, np.hypot(sd, errors)).sum(),
        lambda x, mean, sd: stats.norm.pdf(x, mean, sd) * stats.norm.pdf(y[0], x, errors[0]),
        np.linspace(-15, 20, 20001),
    )


def poisson_case(random, count):
    exposure = random.uniform(1, 20, count)
    counts = random.poisson(exposure * random.gamma(3, 1, count))
    return (
        eb.gamma_poisson(counts, exposure),
        lambda shape, rate: stats.nbinom.logpmf(counts, shape, rate / (rate + exposure)).sum(),
        lambda x, shape, rate: (
            stats.gamma.pdf(x, shape, scale=1 / rate)
            * stats.poisson.pmf(counts[0], x * exposure[0])
        ),
        np.linspace(0, 30, 20001),
    )


def binomial_case(random, count, size=8):
    trials = random.integers(10 * size, 20 * size, count)
    trials[-1] = 0
    successes = random.binomial(trials, random.beta(size / 4, size, count))
    return (
        eb.beta_binomial(successes, trials),
        lambda alpha, beta: stats.betabinom.logpmf(successes, trials, alpha, beta).sum(),
        lambda x, alpha, beta: (
            stats.beta.pdf(x, alpha, beta) * stats.binom.pmf(successes[0], trials[0], x)
        ),
        np.linspace(0, 1, 20001),
    )


@pytest.mark.parametrize("count", [15, 400])
@pytest.mark.parametrize(
    "case", [normal_case, poisson_case, binomial_case, lambda *args: binomial_case(*args, size=900)]
)
def test_the_maximum_and_the_posterior_agree_with_scipy(case, count):
    fit, marginal, joint, grid = case(np.random.default_rng(count), count)
    found = list(fit.hyperparameters.values())
    best = optimize.minimize(
        lambda logs: -marginal(*np.exp(logs)),
        [0, 0],
        method="Nelder-Mead",
        options={"xatol": 1e-6, "fatol": 1e-8},
    )
    assert_allclose(found, np.exp(best.x), rtol=1e-3)
    assert_allclose(fit.log_likelihood, -best.fun, rtol=1e-9)
    density = joint(grid, *found) / integrate.simpson(joint(grid, *found), x=grid)
    mean = integrate.simpson(grid * density, x=grid)
    sd = integrate.simpson((grid - mean) ** 2 * density, x=grid) ** 0.5
    assert_allclose([fit.mean[0], fit.sd[0]], [mean, sd], rtol=1e-6)
    low, high = fit.interval(0.8)
    assert_allclose(
        density[(low[0] < grid) & (grid < high[0])].sum() * np.ptp(grid) / 20000, 0.8, 1e-2
    )


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
def test_equal_errors_give_the_textbook_formula_in_any_units(scale, shift):
    y = np.random.default_rng(0).normal(0, 3, 30)
    fit = eb.normal_normal(shift + scale * y, scale)
    assert_allclose(fit.hyperparameters["sd"], scale * np.sqrt(y.var() - 1), rtol=1e-5)
    assert_allclose((fit.mean - shift) / scale, y - (y - y.mean()) / y.var(), atol=1e-5)


def test_the_higher_of_two_peaks_is_found():
    # The precise pair favours no spread; the many rough groups favour a large one.
    fit = eb.normal_normal([0, 0, *[-9, 9] * 10], [0.01, 0.01, *[3] * 20])
    assert fit.hyperparameters["sd"] > 5


@pytest.mark.parametrize(
    ("call", "pooled"),
    [
        (lambda: eb.normal_normal([1, 2, 3], 5), 2),
        (lambda: eb.normal_normal([2, 2], [1, 3]), 2),
        (lambda: eb.gamma_poisson([10, 21, 29], [1, 2, 3]), 10),
        (lambda: eb.beta_binomial([5, 4, 6], 20), 0.25),
    ],
)
def test_no_spread_is_pooled_and_doubted(call, pooled):
    with pytest.warns(ConvergenceWarning, match="too confident"):
        fit = call()
    assert_allclose([fit.mean, *fit.interval()], pooled)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eb.normal_normal([1], [1]), "two or more groups"),
        (lambda: eb.normal_normal([1, 2], [1, 0]), r"standard_errors\[1\] is 0"),
        (lambda: eb.normal_normal([1, 2], [1, 1, 1]), "each of the 2 groups"),
        (lambda: eb.gamma_poisson([1, 2.5]), r"counts\[1\] is 2.5"),
        (lambda: eb.gamma_poisson([0, 0]), "every count is 0"),
        (lambda: eb.beta_binomial([1, 4], 3), "at most its number of trials"),
        (lambda: eb.beta_binomial([1, 0, 1], 1), "both a success and a failure"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
