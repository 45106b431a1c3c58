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
