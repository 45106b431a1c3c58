import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastmcmc as fm
from fastmcmc import gp
from tests.gp.cases import differences, observations

X, Y = observations(21, 2)
FRAME, SERIES = pd.DataFrame(X), pd.Series(Y)
ERRORS = np.linspace(0.1, 0.3, 21)
HELD = gp.GaussianProcess(gp.Matern52(variance=gp.Fixed(2.0)), mean=0.3)
START = np.array([1.2, 0.8, 1.5, 0.3, 0.2])


def parametric_mean(p):
    covariance = gp.Matern52(variance=p[0], length_scale=p[1:3])
    process = gp.GaussianProcess(covariance, noise_variance=p[3] ** 2)
    return process.log_marginal_likelihood(X, Y - p[4] * X[:, 1])


def composite(p):
    seasonal = gp.Periodic(length_scale=gp.Fixed(1.0), period=gp.Fixed(p[2]), columns=0)
    covariance = p[0] * gp.SquaredExponential(length_scale=[p[1], 2]) * seasonal
    covariance += gp.Linear(variance=0.3, origin=1.0)
    process = gp.GaussianProcess(covariance, noise_variance=ERRORS**2 + p[3] ** 2, mean=p[4])
    return process.log_marginal_likelihood(X, Y)


def at_logarithms(p):
    return HELD.log_marginal_likelihood(X, Y, at=p[:3] - 1) - p @ p


def no_noise(p):
    process = gp.GaussianProcess(gp.Matern12(variance=p[0], length_scale=p[1]), noise_variance=0)
    return process.log_marginal_likelihood(FRAME, SERIES)


@pytest.mark.parametrize("log_prob", [parametric_mean, composite, at_logarithms, no_noise])
def test_stays_native_with_gradients(log_prob):
    target = fm.trace(log_prob, START)
    assert target.native, target.reason
    for point in START * np.random.default_rng(0).uniform(0.5, 2, (3, 5)):
        value, gradient = target.value_and_gradient(point)
        assert_allclose(value, log_prob(point), rtol=1e-11)
        assert_allclose(gradient, differences(log_prob, point, 1e-6), rtol=1e-5, atol=1e-6)
    assert target.native, target.reason


def test_a_negative_hyperparameter_raises_as_in_python():
    with pytest.raises(ValueError, match="variance must be positive"):
        fm.trace(parametric_mean, START)(-START)


def test_what_cannot_be_native_falls_back():
    def warped(p):
        return HELD.log_marginal_likelihood(X * p[0], Y, at=p[:3])

    def unset(p):
        return HELD.log_marginal_likelihood(X, Y * p[0])

    for log_prob, reason in [(warped, "X or origin"), (unset, "has no value")]:
        target = fm.trace(log_prob, START)
        assert reason in target.reason
        assert target(START) == log_prob(START)


def test_a_parametric_mean_is_sampled_right():
    process = gp.GaussianProcess(gp.Matern32(variance=1.0, length_scale=1.0), noise_variance=0.1)
    x = X[:, 1]
    result = fm.sample(lambda p: process.log_marginal_likelihood(X, Y - p[0] * x), [0.0], seed=0)
    solved = np.linalg.solve(process.covariance_matrix(X) + 0.1 * np.eye(21), x)
    assert result.native and result.converged
    error = result.draws.mean() - solved @ Y / (solved @ x)
    assert abs(error) < 5 * fm.diagnostics.mcse(result.draws)  # a false alarm once in 1e6
