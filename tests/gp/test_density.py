"""Sampling over hyperparameters. Means are held to five Monte Carlo errors: under one false alarm
in 1e5 for each test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import fastmcmc as fm
from fastmcmc import gp
from tests.gp.cases import COMPOSITE, differences, observations


@pytest.mark.parametrize("noise", [None, 0])
def test_gradient_with_priors_mean_and_jitter(noise):
    priors = gp.Matern32(
        variance=gp.Learnt(prior=gp.Gamma(2, 1)),
        length_scale=gp.Learnt(prior=gp.InverseGamma(3, 2)),
    )
    density = gp.GaussianProcess(COMPOSITE + priors, noise_variance=noise).density(
        *observations(19, 3)
    )
    position = density.start + 0.2
    assert_allclose(density(position, gradient=True)[1], differences(density, position), atol=1e-6)


def test_gradient_follows_jitter_that_matters():
    # Unequal values at one point: only the jitter, which grows with the variance, explains them.
    process = gp.GaussianProcess(gp.Matern52(variance=1), noise_variance=0, mean=0)
    density = process.density([0, 0, 1], [0, 1e-4, 1])
    expected = differences(density, density.start, step=1e-2)
    assert expected[0] > 10
    assert_allclose(density(density.start, gradient=True)[1], expected, atol=0.05)


def test_forks_agree_to_the_last_bit():
    density = gp.GaussianProcess(noise_variance=np.full(30, 0.1)).density(*observations(30, 2))
    target = density.target
    positions = density.start + np.random.default_rng(0).normal(size=(5, target.dimension))
    for ours, theirs in zip(
        target(positions, gradient=True),
        target.fork(1)(positions[::-1], gradient=True),
        strict=True,
    ):
        assert (ours == theirs[::-1]).all()


def test_draws_and_averaged_predictions_match_quadrature():
    x, y = observations(8, 1)
    process = gp.GaussianProcess(gp.Matern52(), noise_variance=gp.Fixed(0.01), mean=0)
    density = process.density(x, y)
    grid = density.start + np.mgrid[-6:8:50j, -6:5:50j].reshape(2, -1).T
    weights = special.softmax(density.target(grid)[:, 2])
    result = fm.sample(density, density.start, seed=0)
    assert result.converged and result.native
    errors = fm.diagnostics.mcse(result.draws)
    assert (abs(result.draws.mean(axis=(0, 1)) - weights @ grid) < 5 * errors).all()

    means = np.array([fit.predict(2.5)[0] for fit in density.average(grid, draws=2500).fits()])
    spread = np.sqrt(weights @ (means - weights @ means) ** 2)
    assert abs(density.average(result).predict(2.5)[0] - weights @ means) < 5 * spread / 150**0.5


def test_an_average_is_the_mixture_of_its_fits():
    density = gp.GaussianProcess().density(*observations(12, 2))
    positions = density.start + np.random.default_rng(0).normal(size=(6, len(density.start)))
    average, new = density.average(positions), observations(4, 2, seed=1)[0]
    means, sds = np.array([fit.predict(new, return_std=True) for fit in average.fits()]).swapaxes(
        0, 1
    )
    mean, sd = average.predict(new, return_std=True)
    assert_allclose([mean, sd**2], [means.mean(0), means.var(0) + np.mean(sds**2, 0)])
    assert_allclose(average.predict(new, return_cov=True)[1].diagonal(), sd**2)
    noise = average.hyperparameters["noise_variance"].mean()
    assert_allclose(average.predict(new, return_std=True, noisy=True)[1] ** 2, sd**2 + noise)
    expected = differences(lambda x: np.array(average.predict(x, return_std=True)), new)
    assert_allclose(average.predict_gradient(new, return_std=True), expected, atol=1e-7)
    assert (abs(average.draw(new, draws=10_000, seed=0).mean(0) - mean) < 5 * sd / 100).all()
