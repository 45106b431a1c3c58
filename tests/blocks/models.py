"""The pump model, and the assertions that the tests of Gibbs kernels share."""

import warnings

import numpy as np
from scipy import special, stats
from scipy.special import gammaln

import fastmcmc as fm
from fastmcmc import blocks
from tests import battery

POSITIVE = (0, None)
FAILURES = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
HOURS = np.array([94.32, 15.72, 62.88, 125.76, 5.24, 31.44, 1.048, 1.048, 2.096, 10.48])
PUMP_START = {"rate": np.ones(10), "alpha": 1.0, "beta": 1.0}
PUMP_BLOCKS = {
    "rate": blocks.GammaPoisson(
        counts=FAILURES, exposure=HOURS, prior_shape="alpha", prior_rate="beta"
    ),
    "beta": blocks.GammaRate(observed="rate", shape="alpha", prior_shape=0.1, prior_rate=1),
    "alpha": fm.kernels.Metropolis(),
}


def pumps(p):
    rate, alpha, beta = p["rate"], p["alpha"], p["beta"]
    terms = (FAILURES + alpha - 1) * np.log(rate) - rate * (HOURS + beta)
    return np.sum(terms) + (10 * alpha - 0.9) * np.log(beta) - 10 * gammaln(alpha) - alpha - beta


def pump_means():
    """Of all twelve parameters, by quadrature over alpha and beta."""
    alpha, beta = np.exp(np.mgrid[-6:3:300j, -9:4:300j])[..., None]
    terms = gammaln(FAILURES + alpha) - gammaln(alpha) + alpha * np.log(beta)
    terms -= (FAILURES + alpha) * np.log(HOURS + beta)
    logs = terms.sum(axis=2, keepdims=True) + np.log(alpha) - alpha + 0.1 * np.log(beta) - beta
    means = np.dstack([(FAILURES + alpha) / (HOURS + beta), alpha, beta])
    return (special.softmax(logs) * means).sum(axis=(0, 1))


def quiet_sample(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fm.ConvergenceWarning)
        return fm.sample(*args, **options)


def sample_pumps(changes=None, *, scan="fixed", **options):
    kernel = fm.kernels.Gibbs(PUMP_BLOCKS | (changes or {}), scan=scan)
    options = {"kernel": kernel, "seed": 1, "bounds": dict.fromkeys(PUMP_START, POSITIVE)} | options
    return quiet_sample(pumps, PUMP_START, **options)


def assert_means(draws, expected):
    """`draws` are (chain, draw, quantity). False alarms: 4e-8 for each quantity."""
    draws = np.atleast_3d(draws).astype(float)
    z = (draws.mean(axis=(0, 1)) - expected) / fm.diagnostics.mcse(draws)
    assert np.abs(z).max() < battery.LIMIT, z.round(1)


def assert_follows(draws, distribution):
    """Independent draws, by a Kolmogorov-Smirnov test that raises one false alarm in 1e7."""
    assert stats.kstest(np.ravel(draws), distribution.cdf).pvalue > 1e-7
