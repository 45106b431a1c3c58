"""Metrics from draws and gradients, and the choice of their form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmcmc.adaptation.fisher import Scores, fitted_metric
from fastmcmc.adaptation.metric import from_ellipse
from fastmcmc.ellipse import Ellipse


def covariance_with(variances, dimension, seed=0):
    """These variances in random directions and 1 in the rest, in units from 1e-9 to 1e5."""
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(dimension, len(variances))))[0]
    core = np.eye(dimension) + rotation * (np.array(variances) - 1) @ rotation.T
    return core, np.logspace(-9, 5, dimension)


def scores_of(core, units, draws):
    return Scores.of(draws * units, -np.linalg.solve(core, draws.T).T / units)


def whitened_variances(metric, core, units):
    return np.linalg.svd(metric.whiten(np.linalg.cholesky(core).T * units), compute_uv=False) ** 2


def test_a_gaussian_is_found_exactly_from_draws_that_have_not_mixed():
    core, units = covariance_with(np.logspace(-3, 3, 12), 12)
    wander = np.random.default_rng(1).normal(size=(60, 12)).cumsum(axis=0) + 100
    metric = fitted_metric(scores_of(core, units, wander), 1e3, None, 1e9)
    assert metric.form == "dense"
    assert_allclose(whitened_variances(metric, core, units), 1, rtol=0.1)


@pytest.mark.parametrize("dimension", [200, 700])
def test_a_few_directions_among_many_get_a_low_rank_metric(dimension):
    core, units = covariance_with([100, 50, 0.01], dimension)
    draws = np.random.default_rng(1).normal(size=(300, dimension)) @ np.linalg.cholesky(core).T
    metric = fitted_metric(scores_of(core, units, draws), 1e3, None, 1e3)
    variances = whitened_variances(metric, core, units)
    assert metric.form == "low-rank"
    assert variances.max() / variances.min() < 50  # from 10,000


def test_noise_is_not_mistaken_for_correlation():
    draws = np.random.default_rng(0).logistic(size=(300, 100))
    metric = fitted_metric(Scores.of(draws, -np.tanh(draws / 2)), 200, None, 1e3)
    assert len(metric.stretches) <= 2


def test_a_dearer_gradient_repays_a_fuller_metric():
    core, _ = covariance_with(np.linspace(0.85, 1.15, 250), 250)
    ellipse = Ellipse.from_covariance(core)
    assert from_ellipse(ellipse, 100, None).form == "diagonal"
    assert from_ellipse(ellipse, 1e6, None).form == "dense"
    assert_allclose(from_ellipse(ellipse, 100, "dense").covariance, core, atol=1e-12)


def test_a_flat_direction_takes_its_width_from_the_draws():
    draws = np.random.default_rng(0).uniform(size=(500, 2)) * [1, 1000]
    metric = fitted_metric(Scores.of(draws, 0 * draws), 100, None, 2)
    assert_allclose(metric.covariance.diagonal(), 2 * draws.var(axis=0), rtol=0.5)
