"""Observations as users hold them, checked and made clean."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from mcmc_core.gp.posterior import plain_floats

SURELY_AVAILABLE = 2**24  # doubles of memory


def as_array(value: Any, name: str) -> Array:
    """`as_floats`, but quick for a NumPy array: small problems take only microseconds."""
    array = plain_floats(value)
    return as_floats(value, name) if array is None else array


def as_points(X: Any, name: str) -> Array:
    """Numbers in any container, or dates as Unix seconds."""
    if (points := plain_floats(X)) is None:
        if hasattr(X, "columns") and any(getattr(dtype, "kind", "") == "M" for dtype in X.dtypes):
            X = np.column_stack([as_points(column, name) for _, column in X.items()])
        elif getattr(getattr(X, "dtype", None), "kind", "") == "M":
            X = np.asarray(X, "datetime64[us]") - np.datetime64(0, "s")
            X = X / np.timedelta64(1, "s")
        points = as_floats(X, name)
    if points.ndim > 2:
        raise ValueError(f"{name} must have shape (points, inputs), got {points.shape}")
    return points


def as_values(values: Any, name: str, count: int) -> Array:
    """One number for each point."""
    array = as_array(values, name)
    if array.shape not in ((count,), (count, 1)) and (array.ndim, count) != (0, 1):
        raise ValueError(
            f"{name} must have one value for each of the {count} points (rows) of X, "
            f"got shape {array.shape}"
        )
    return array.reshape(count)


def require_memory(doubles: float, what: str) -> None:
    """Refuse a job that would only end in swapping, or in the process being killed."""
    if doubles < SURELY_AVAILABLE:
        return
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if 8 * doubles > memory:
        raise MemoryError(
            f"{what} needs {8e-9 * doubles:,.1f} GB, but this machine has {1e-9 * memory:,.1f} GB; "
            "use fewer points"
        )


@dataclass(frozen=True, eq=False)
class Data:
    """Points (count, inputs), their values, and what is known of their noise and names."""

    X: Array
    y: Array
    known_noise: Array | None = None
    names: tuple[Any, ...] | None = None

    @classmethod
    def read(cls, X: Any, y: Any, known_noise: Array | None) -> "Data":
        points = as_points(X, "X")
        if not points.size:
            raise ValueError(f"X must have at least one point and one input, got {points.shape}")
        points = points.reshape(-1, 1) if points.ndim < 2 else points
        if known_noise is not None:
            known_noise = as_values(known_noise, "noise_variance", len(points))
        names = tuple(X.columns) if hasattr(X, "columns") else None
        return cls(points, as_values(y, "y", len(points)), known_noise, names)

    def new_points(self, X: Any) -> Array:
        """Points with the same inputs as these, as (count, inputs)."""
        if self.names and hasattr(X, "columns") and tuple(X.columns) != self.names:
            if missing := [name for name in self.names if name not in X.columns]:
                raise ValueError(f"X lacks the columns {missing}, which the process was given")
            X = X[list(self.names)]
        points, dimension = as_points(X, "X"), self.X.shape[1]
        if points.ndim < 2:
            points = points.reshape((-1, 1) if dimension == 1 else (1, -1))
        if points.shape[1] != dimension:
            raise ValueError(
                f"X must have shape (points, {dimension}), like the data, got {np.shape(X)}"
            )
        return points

    @cached_property
    def input_variances(self) -> Array:
        variances = spread(self.X, "X")
        return np.where(variances > 0, variances, 1.0)

    @cached_property
    def variance(self) -> float:
        return float(spread(self.y, "y"))


def spread(values: Array, name: str) -> Any:
    """The variance of each column, which is exactly zero for a constant one."""
    gaps = values - values[0]
    for size in np.abs(gaps).max(axis=0).ravel().tolist():
        if size and not 1e-100 < size < 1e100:
            raise ValueError(
                f"{name} varies by {size:.1g}, which is too extreme to square; rescale it"
            )
    gaps -= gaps.sum(axis=0) / len(gaps)
    return (gaps * gaps).sum(axis=0) / len(gaps)
