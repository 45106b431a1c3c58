"""With default settings, the reference posteriors run natively and come out right."""

import numpy as np
import pytest

import fastmcmc as fm
from tests import posteriors


@posteriors.needs_posteriordb
@pytest.mark.parametrize("build", posteriors.WITH_REFERENCE)
def test_against_reference_draws(build):
    posterior = build()
    result = posterior.sample(seed=0)
    assert result.native, result.reason
    assert result.converged
    assert np.abs(posterior.z_scores(result)).max() < 5


@posteriors.needs_posteriordb
def test_wells_against_quadrature():
    posterior = posteriors.wells()
    result = posterior.sample(seed=0)
    assert result.native, result.reason
    axes = np.linspace(0.2, 1.0, 40), np.linspace(-1.3, 0.1, 40)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    values = np.array([posterior.log_prob({"alpha": a, "beta": b}) for a, b in grid])
    weights = np.exp(values - values.max())
    mean = np.average(grid, axis=0, weights=weights)
    assert_moments(result.draws - mean, np.average((grid - mean) ** 2, axis=0, weights=weights))


@posteriors.needs_posteriordb
@pytest.mark.parametrize("name", ["radon_mn", "radon_all"])
def test_radon_against_its_conditional_gaussian(name):
    """Given the other parameters, each county effect is Gaussian."""
    result = posteriors.radon(name).sample(seed=0)
    assert result.native, result.reason
    assert result.converged
    level, floor, county = posteriors.data(name, "log_radon", "floor_measure", "county_idx")
    z, beta, mu = result["z"], result["beta"][..., None], result["mu"][..., None]
    sigma_a, sigma_y = result["sigma_a"][..., None], result["sigma_y"][..., None]
    counts, levels, floors = (
        np.bincount(county - 1, weights, z.shape[2]) for weights in (None, level, floor)
    )
    precision = 1 + counts * (sigma_a / sigma_y) ** 2
    mean = sigma_a * (levels - counts * mu - beta * floors) / sigma_y**2 / precision
    assert_moments((z - mean) * np.sqrt(precision), 1)


def test_gauss100():
    result = posteriors.gauss100().sample(seed=0)
    assert result.native, result.reason
    assert result.converged
    assert_moments(result.draws @ np.linalg.inv(posteriors.gauss100_factor()), 1)


def assert_moments(offsets, variances):
    values = np.concatenate([offsets, offsets**2 - variances], axis=-1)
    assert np.abs(values.mean(axis=(0, 1)) / fm.diagnostics.mcse(values)).max() < 5.5
