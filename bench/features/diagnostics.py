"""Diagnostics beside ArviZ, on 4 chains of 6 parameters unless a name says otherwise."""

import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter

from bench.features.jobs import job
from fastmcmc import diagnostics

with warnings.catch_warnings(action="ignore"):
    import arviz

DRAWS = {"peer": "ArviZ", "unit": "draws a chain", "sizes": (60, 900, 9000)}


def chains(draws, parameters=6, correlation=0.6, acceptance=1.0):
    """Skewed autoregressive chains that move at a share `acceptance` of their steps."""
    rng = np.random.default_rng(draws)
    path = lfilter([1], [1, -correlation], rng.gamma(3, size=(4, draws, parameters)) - 3, axis=1)
    moves = np.cumsum(rng.random((4, draws)) < acceptance, axis=1).clip(max=draws - 1)
    return np.ascontiguousarray(path[np.arange(4)[:, None], moves])


def beside(ours, theirs, draws):
    """ArviZ is quickest on one plain array for each parameter, which spares it xarray."""
    columns = np.moveaxis(draws, 2, 0).copy()

    def peer():
        return np.transpose([theirs(column) for column in columns])

    np.testing.assert_allclose(np.ravel(ours(draws)), peer().ravel(), rtol=1e-6)
    return partial(ours, draws), peer


def estimate_job(function, method, probability=None):
    ours = partial(getattr(diagnostics, function), method=method, probability=probability)
    theirs = partial(getattr(arviz, function), method=method, prob=probability)
    return job(f"`diagnostics.{function}`, {method}", **DRAWS)(
        lambda size: beside(ours, theirs, chains(size))
    )


def mixing_job(kind, **settings):
    def theirs(x):
        return arviz.rhat(x), arviz.ess(x), arviz.ess(x, method="tail")

    return job(f"`diagnostics.mixing`, {kind}", **DRAWS)(
        lambda size: beside(diagnostics.mixing, theirs, chains(size, **settings))
    )


@job("`diagnostics.rhat`", **DRAWS)
def rhat(size):
    return beside(diagnostics.rhat, arviz.rhat, chains(size))


ess_bulk = estimate_job("ess", "bulk")
ess_tail = estimate_job("ess", "tail")
ess_sd = estimate_job("ess", "sd")
mcse_mean = estimate_job("mcse", "mean")
mcse_quantile = estimate_job("mcse", "quantile", 0.9)
random_walk = mixing_job("a random walk", acceptance=0.3)
barely_moving = mixing_job("chains that barely move", correlation=0.999, acceptance=0.3)


def summaries(draws):
    data = arviz.convert_to_dataset(draws)
    return partial(diagnostics.summary, draws), partial(arviz.summary, data)


@job("`diagnostics.summary`", **DRAWS)
def summary(size):
    return summaries(chains(size))


@job(
    "`diagnostics.summary`, 800 draws a chain", peer="ArviZ", unit="parameters", sizes=(1, 15, 150)
)
def wide_summary(size):
    return summaries(chains(800, size))


@job("`Summary.to_text`", peer="pandas `to_string`", unit="rows", sizes=(2, 30, 300))
def text(size):
    table = diagnostics.summary(chains(100, size))
    return table.to_text, table.to_pandas().to_string
