"""Checks of users' arguments that every part of the package shares."""

import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]


def as_floats(value: Any, name: str, *, finite: bool = True) -> Array:
    """A private, C-ordered float64 copy of real numbers in any container."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("they are complex")
        array = np.array(value, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if np.ma.is_masked(value):
        array[np.ma.getmaskarray(value)] = np.nan
    if finite and not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name}{index or ''} is {array[tuple(index)]}; it must be finite")
    return array


def as_count(value: Any, name: str, *, least: int = 1) -> int:
    """A whole number of at least `least`. Floats such as 1e6 are welcome."""
    if type(value) is int and value >= least:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value!r}")
    return int(float(value))


def as_positive(value: Any, name: str) -> float:
    """A finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be positive and finite, got {value!r}")
    return float(value)


def as_log_pmf(value: Any, name: str, *, log: bool = False) -> Array:
    """The logarithms of a vector of weights, not all 0. With `log`, they are logarithms already."""
    weights = as_floats(value, name, finite=False)
    if weights.ndim != 1 or not weights.size:
        raise ValueError(f"{name} must have one entry for each state, got shape {weights.shape}")
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = weights if log else np.log(weights)
    if not (largest := logs.max()) < np.inf:
        bad = np.argmin(logs < np.inf)
        rule = "finite or -inf" if log else "finite and not negative, unless it holds logarithms"
        raise ValueError(f"{name}[{bad}] is {weights[bad]}; it must be {rule}")
    if largest == -np.inf:
        raise ValueError(f"{name} gives no mass to any state")
    return logs


def as_pmf(value: Any, name: str, *, log: bool = False) -> Array:
    """Probabilities in proportion to a vector of weights, or with `log` to their exponentials."""
    logs = as_log_pmf(value, name, log=log)
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()
