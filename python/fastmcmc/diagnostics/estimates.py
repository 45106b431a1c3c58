"""R-hat, effective sample sizes and Monte Carlo standard errors.

From Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization, folding, and
localization: an improved R-hat for assessing convergence of MCMC".
"""

import numbers
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from fastmcmc.arguments import Array, as_count
from fastmcmc.diagnostics.columns import as_draws, diagnose

TAILS = (0.05, 0.95)
ONE_SIGMA = (0.1586553, 0.8413447)  # the normal CDF at -1 and 1, to the digits that Stan uses


def mixing(draws: ArrayLike, workers: int = 1) -> tuple[Array, Array, Array]:
    """`(rhat, ess_bulk, ess_tail)` of each parameter, in one pass and on up to `workers` threads.

    A float64 array of shape (chain, draw, dimension) is read in place, whatever its strides.
    """
    found = diagnose(
        as_draws(draws),
        rhat=True,
        bulk=True,
        quantiles=TAILS,
        quantile_sizes=2,
        workers=as_count(workers, "workers"),
    )
    return found["rhat"], found["ess_bulk"], np.minimum(*found["ess_quantiles"])


def rhat(draws: ArrayLike) -> Any:
    """Rank-normalised split R-hat of each parameter of `draws`, shaped (chain, draw, *shape).

    It is the larger of the values for the draws and for their distances from the median. Above
    1.01, the chains disagree. One chain is compared with itself, half against half. The result is
    NaN for a constant, for a parameter with a NaN draw, and for chains of fewer than 4 draws.
    """
    return diagnose(as_draws(draws), rhat=True)["rhat"]


def ess(draws: ArrayLike, method: str = "bulk", *, probability: float | None = None) -> Any:
    """Effective sample size of each parameter of `draws`, shaped (chain, draw, *shape).

    `method` says for which estimate: "bulk" (the centre, from ranks), "tail" (the worse of the 5%
    and 95% quantiles), "mean", "sd", "median", or "quantile" with its `probability`. The result is
    NaN for a parameter with a NaN draw and for chains of fewer than 4 draws. A constant gets the
    number of draws.
    """
    quantiles = _quantiles(method, probability, ("bulk", "tail", "mean", "sd"))
    values = as_draws(draws)
    if method == "bulk":
        return diagnose(values, bulk=True)["ess_bulk"]
    if quantiles:
        found = diagnose(values, quantiles=quantiles, quantile_sizes=len(quantiles))
        return found["ess_quantiles"].min(axis=0)
    if method == "sd":
        values, _ = _standard_squares(values)
    return diagnose(values, moments=True)["ess_mean"]


def mcse(draws: ArrayLike, method: str = "mean", *, probability: float | None = None) -> Any:
    """Monte Carlo standard error of an estimate from `draws`, shaped (chain, draw, *shape).

    `method` names the estimate: "mean", "sd", "median", or "quantile" with its `probability`.
    """
    quantiles = _quantiles(method, probability, ("mean", "sd"))
    values = as_draws(draws)
    if quantiles:
        return _quantile_error(values, quantiles[0])
    if method == "mean":
        found = diagnose(values, moments=True)
        return found["sd"] / np.sqrt(found["ess_mean"])
    # The delta method, from the error of the mean squared deviation.
    squares, sd = _standard_squares(values)
    found = diagnose(squares, moments=True)
    return sd * found["sd"] / (2 * np.sqrt(found["ess_mean"]))


def _quantiles(method: str, probability: Any, others: tuple[str, ...]) -> tuple[float, ...]:
    """Check the method, and give the probabilities of the quantiles that it rests on."""
    methods = (*others, "median", "quantile")
    if method not in methods:
        raise ValueError(f"method must be one of {methods}, got {method!r}")
    if method != "quantile":
        if probability is not None:
            raise ValueError(f'probability goes with method="quantile", not with {method!r}')
        return {"tail": TAILS, "median": (0.5,)}.get(method, ())
    if not isinstance(probability, numbers.Real) or not 0 < float(probability) < 1:
        raise ValueError(f"probability must be a number between 0 and 1, got {probability!r}")
    return (float(probability),)


def _standard_squares(values: Array) -> tuple[Array, Array]:
    """Squared deviations in units of the standard deviation, and that unit."""
    found = diagnose(values, moments=True)
    with np.errstate(invalid="ignore"):  # infinite draws
        deviations = values - found["mean"]
    return (deviations / np.where(found["sd"] > 0, found["sd"], 1)) ** 2, found["sd"]


def _quantile_error(values: Array, probability: float) -> Any:
    """Half the distance between the draws one standard error to each side of the quantile."""
    effective = diagnose(values, quantiles=[probability], quantile_sizes=1)["ess_quantiles"]
    if np.isnan(effective).all():
        return effective[0]
    size = values.shape[0] * values.shape[1]
    shapes = effective * probability + 1, effective * (1 - probability) + 1
    low, high = (scipy.special.betaincinv(*shapes, p) * size - 1 for p in ONE_SIGMA)
    places = np.nan_to_num(np.concatenate([np.floor(low), np.ceil(high)])).clip(0, size - 1)
    ascending = np.sort(values.reshape(size, *values.shape[2:]), axis=0)
    below, above = np.take_along_axis(ascending, places.astype(np.intp), axis=0)
    return np.where(np.isnan(effective[0]), np.nan, (above - below) / 2)[()]
