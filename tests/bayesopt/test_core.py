import math

import numpy as np
import pytest
from scipy import integrate, special, stats

from fastmcmc import gp
from fastmcmc.bayesopt.space import Space
from fastmcmc.bayesopt.surrogate import LEAST_BEND, Model, Warp, sample
from mcmc_core.bayesopt.acquisition import Acquisition, Factor, Rule

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.random((15, 2)), RANDOM.random((30, 2))
Y = np.sin(4 * X[:, 0]) + X[:, 1] ** 2
SQUARE = Space([(0, 1), (0, 1)])


def fit_with(length):
    covariance = gp.Matern52(variance=1.0, length_scale=length)
    return gp.GaussianProcess(covariance, noise_variance=0.01).condition(X, Y)


def differences(target, points, step=1e-5):
    steps = step * np.eye(points.shape[1])
    changes = [target(points + s)[:, -1] - target(points - s)[:, -1] for s in steps]
    return np.transpose(changes) / (2 * step)


def log_improvement(mean, sd, level):
    z = (level - mean) / sd  # the expected improvement is sd times the integral of Φ up to z
    reach = 60 / max(1, -z) + max(z, 0)
    area = integrate.quad(
        lambda t: math.exp(special.log_ndtr(z - t) - special.log_ndtr(z)), 0, reach
    )
    return math.log(sd * area[0]) + special.log_ndtr(z)


@pytest.mark.parametrize("level", [1.0, -1.0, -5.0, -40.0])
def test_rules_match_their_definitions_far_into_the_tail(level):
    fit = fit_with(0.4)
    mean, sd = fit.predict(NEW, return_std=True)
    expected = {
        Rule.IMPROVEMENT: list(map(log_improvement, mean, sd, [level] * len(NEW))),
        Rule.PROBABILITY: stats.norm.logcdf(level, mean, sd),
    }
    for rule, values in expected.items():
        found = Acquisition([Factor(rule, [fit.posterior], level)]).values(NEW)
        np.testing.assert_allclose(found, values, rtol=1e-6, atol=1e-7)
    bound = Acquisition([Factor(Rule.BOUND, [fit.posterior], level, 2.0)]).values(NEW)
    np.testing.assert_array_equal(np.argsort(-bound), np.argsort(mean - 2 * sd))


def test_posteriors_are_averaged_and_factors_multiplied():
    fits = [fit_with(0.2), fit_with(0.8)]
    chances = [stats.norm.cdf(0.5, *fit.predict(NEW, return_std=True)) for fit in fits]
    mixture = Factor(Rule.PROBABILITY, [fit.posterior for fit in fits], 0.5)
    single = Factor(Rule.PROBABILITY, [fits[0].posterior], 0.5)
    found = np.exp(Acquisition([mixture, single]).values(NEW))
    np.testing.assert_allclose(found, np.mean(chances, axis=0) * chances[0], atol=1e-7)


@pytest.mark.parametrize("rule", Rule)
@pytest.mark.parametrize("level", [0.3, -30.0])
def test_acquisition_gradients(rule, level):
    posteriors = [fit_with(0.2).posterior, fit_with(0.5).posterior]
    factors = Factor(rule, posteriors, level, 2.0), Factor(Rule.PROBABILITY, posteriors[:1], 1.0)
    target = Acquisition(factors)
    found = target(NEW, gradient=True)[1]
    np.testing.assert_allclose(found, differences(target, NEW, 1e-6), rtol=1e-4, atol=1e-3)


def test_climbs_reach_the_top_and_hold_fixed_columns():
    target = Acquisition([Factor(Rule.IMPROVEMENT, [fit_with(0.4).posterior], Y.min())])
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 100)] * 2), axis=-1).reshape(-1, 2)
    box = np.full(len(NEW), 0.1), np.zeros(2), np.ones(2)
    tops = target.climb(NEW, *box, np.array([True, True]))
    assert target.values(tops).max() > target.values(grid).max() - 1e-3
    np.testing.assert_array_equal(target.climb(NEW, *box, np.array([True, False]))[:, 1], NEW[:, 1])


@pytest.mark.parametrize("bend", [LEAST_BEND, 0.0, 6.0])
def test_warped_likelihood_is_the_gp_likelihood_and_a_jacobian(bend):
    model, warp = Model(None, SQUARE), Warp(Y.min(), Y.max(), bend).standardising(Y)
    shares = warp.shares(Y)
    target, position = model.target(X, shares, 3.0), np.append(np.log([2, 0.3, 0.5, 0.01]), bend)
    covariance = gp.Matern52(variance=2.0, length_scale=[0.3, 0.5])
    fit = gp.GaussianProcess(covariance, noise_variance=0.01).condition(X, warp(Y))
    inner = np.sort(Y)[[1, *range(1, len(Y) - 1), -2]]
    slopes = (warp(inner + 1e-7) - warp(inner - 1e-7)) / 2e-7 * np.ptp(Y)
    gaps = position - model.centre
    expected = fit.log_likelihood + np.log(slopes).sum() - gaps @ model.precision @ gaps / 2
    rows, gradients = target(position[None], gradient=True)
    assert rows[0, -1] == pytest.approx(expected, abs=1e-5)
    np.testing.assert_allclose(gradients, differences(target, position[None]), atol=1e-4)
    np.testing.assert_allclose(warp.inverse(warp(Y)), Y, atol=1e-9)


def test_the_warp_undoes_an_exponential():
    positions = np.random.default_rng(1).random((40, 2))
    smooth = np.sin(3 * positions[:, 0]) + positions[:, 1]
    surrogate = Model(None, SQUARE).fit(positions, np.exp(8 * smooth))
    assert np.corrcoef(surrogate.warped, smooth)[0, 1] > 0.99


def test_hyperparameter_draws_follow_their_posterior():
    model = Model(gp.Matern52(variance=gp.Fixed(1.0), length_scale=gp.Fixed(0.5)), SQUARE)
    start = model.fit(X, Y).start
    target = model.target(X, (Y - Y.min()) / np.ptp(Y), 3.0)
    box = np.append(model.low, -9), np.append(model.high, 9)
    draws = sample(target, start.position, start.curvature, box, 300, np.random.default_rng(0))
    grid = np.linspace(model.low[0], model.high[0], 1000)
    weights = special.softmax(target(np.column_stack([grid, 0 * grid + start.position[1]]))[:, -1])
    # Draws ten steps apart are all but independent, so this fails about once in 100,000 seeds.
    assert stats.kstest(draws[:, 0], lambda x: np.interp(x, grid, weights.cumsum())).pvalue > 1e-5


def test_thompson_paths_have_the_posterior_spread():
    surrogate, random = Model(None, SQUARE).fit(X, Y), np.random.default_rng(0)
    paths = [surrogate.path(NEW, random).moments(NEW[:5], False, False)[0] for _ in range(400)]
    mean, sd = surrogate.moments(NEW[:5])
    scores = (paths - mean) / sd
    assert np.abs(scores.mean(axis=0)).max() < 5 / math.sqrt(400)
    assert np.abs(scores.std(axis=0) - 1).max() < 5 / math.sqrt(800)
