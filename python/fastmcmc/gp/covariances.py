"""Covariance functions (Rasmussen and Williams 2006, chapter 4).

Below, r² is the sum over the inputs of ((x - x') / length_scale)².
"""

import numbers
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastmcmc.arguments import as_count, as_floats
from fastmcmc.gp.hyperparameters import Hyperparameter, checked, form_of, value_of
from mcmc_core.gp.covariance import Kind


class Covariance:
    """An immutable covariance function. Combine them with `+` and `*`.

    A hyperparameter is a number (where `fit` starts), `Fixed(number)`, `Learnt(...)` for bounds
    or a prior, or None for a start scaled to the data. A number in a sum or product stands for
    `Constant(variance=number)`.
    """

    kind: ClassVar[int]
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the methods below

    def __add__(self, other: "Covariance | float") -> "Sum":
        return Sum(self, as_covariance(other))

    def __radd__(self, other: float) -> "Covariance":
        is_start_of_sum = type(other) is int and other == 0
        return self if is_start_of_sum else Sum(as_covariance(other), self)

    def __mul__(self, other: "Covariance | float") -> "Product":
        return Product(self, as_covariance(other))

    def __rmul__(self, other: float) -> "Product":
        return Product(as_covariance(other), self)

    def leaves(self) -> list["Leaf"]:
        """The simple covariance functions in this one, from left to right."""
        raise NotImplementedError

    def with_leaves(self, leaves: Iterator["Leaf"]) -> "Covariance":
        """The same sums and products of other leaves."""
        raise NotImplementedError

    def form(self, starts: list[float]) -> Hashable:
        """Equal for functions that differ only in their starts, which are appended to `starts`."""
        raise NotImplementedError


def as_covariance(term: Any) -> Covariance:
    return term if isinstance(term, Covariance) else Constant(variance=term)


@dataclass(frozen=True, repr=False)
class Branch(Covariance):
    first: Covariance
    second: Covariance

    def leaves(self) -> list["Leaf"]:
        return self.first.leaves() + self.second.leaves()

    def with_leaves(self, leaves: Iterator["Leaf"]) -> Covariance:
        return type(self)(self.first.with_leaves(leaves), self.second.with_leaves(leaves))

    def form(self, starts: list[float]) -> Hashable:
        return self.kind, self.first.form(starts), self.second.form(starts)


class Sum(Branch):
    """`first + second`."""

    kind = Kind.SUM

    def __repr__(self) -> str:
        return f"{self.first!r} + {self.second!r}"


class Product(Branch):
    """`first * second`."""

    kind = Kind.PRODUCT

    def __repr__(self) -> str:
        factors = self.first, self.second
        return " * ".join(f"({f!r})" if isinstance(f, Sum) else repr(f) for f in factors)


@dataclass(frozen=True, kw_only=True, repr=False)
class Leaf(Covariance):
    # The hyperparameters in the core's order, and whether each may have one value per input.
    per_input: ClassVar[dict[str, bool]] = {"variance": False}

    variance: Hyperparameter = None

    def __post_init__(self) -> None:
        for name, per_input in self.per_input.items():
            object.__setattr__(self, name, checked(getattr(self, name), name, per_input=per_input))

    def leaves(self) -> list["Leaf"]:
        return [self]

    def with_leaves(self, leaves: Iterator["Leaf"]) -> Covariance:
        return next(leaves)

    def form(self, starts: list[float]) -> Hashable:
        fields = vars(self).copy()
        for name in self.per_input:
            fields[name] = form_of(fields[name], starts)
        return self.kind, *fields.values()

    def inputs(self, dimension: int) -> Sequence[int]:
        """The columns that this function reads, of points that have `dimension`."""
        return ()

    def __repr__(self) -> str:
        given = [(field.name, getattr(self, field.name)) for field in fields(self)]
        shown = ", ".join(f"{name}={value!r}" for name, value in given if value is not None)
        return f"{type(self).__name__}({shown})"


class Constant(Leaf):
    """`variance` for every pair of points: an unknown offset, or a factor in a product."""

    kind = Kind.CONSTANT


@dataclass(frozen=True, kw_only=True, repr=False)
class OnColumns(Leaf):
    columns: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns is None:
            return
        given = [self.columns] if isinstance(self.columns, numbers.Number | str) else self.columns
        columns = tuple(as_count(column, "each of columns", least=0) for column in given)
        if not columns or len(set(columns)) < len(columns):
            raise ValueError(f"columns must be one or more different positions, got {columns}")
        object.__setattr__(self, "columns", columns)

    def inputs(self, dimension: int) -> Sequence[int]:
        if self.columns and max(self.columns) >= dimension:
            raise ValueError(
                f"{type(self).__name__} reads column {max(self.columns)}, but X has only "
                f"{dimension}, counted from 0"
            )
        return self.columns or range(dimension)


@dataclass(frozen=True, kw_only=True, repr=False)
class Linear(OnColumns):
    """`variance * (x - origin) * (x' - origin)`, summed over the inputs: planes through `origin`.

    `variance` and `origin` are one number, or one for each of `columns` (default: all of them).
    """

    kind = Kind.LINEAR
    per_input: ClassVar = {"variance": True}

    origin: ArrayLike = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        origin = as_floats(self.origin, "origin")
        object.__setattr__(
            self, "origin", tuple(np.ravel(origin).tolist()) if origin.ndim else origin.item()
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Stationary(OnColumns):
    per_input: ClassVar = {"variance": False, "length_scale": True}

    length_scale: Hyperparameter = None


class SquaredExponential(Stationary):
    """`variance * exp(-r² / 2)`: functions with every derivative.

    A single `length_scale` is shared by all of `columns` (default: every input). A sequence, or
    None, gives each its own.
    """

    kind = Kind.SQUARED_EXPONENTIAL


class Matern12(Stationary):
    """`variance * exp(-r)`: continuous, rough functions. Options as in `SquaredExponential`."""

    kind = Kind.MATERN12


class Matern32(Stationary):
    """`variance * (1 + s) * exp(-s)`, s = √3 r: one derivative. See `SquaredExponential`."""

    kind = Kind.MATERN32


class Matern52(Stationary):
    """`variance * (1 + s + s²/3) * exp(-s)`, s = √5 r: two derivatives.

    Options as in `SquaredExponential`.
    """

    kind = Kind.MATERN52


@dataclass(frozen=True, kw_only=True, repr=False)
class RationalQuadratic(Stationary):
    """`variance * (1 + r² / (2 alpha))**-alpha`: a mixture of squared exponentials.

    The smaller `alpha`, the wider the mixture of length scales.
    """

    kind = Kind.RATIONAL_QUADRATIC
    per_input: ClassVar = Stationary.per_input | {"alpha": False}

    alpha: Hyperparameter = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Periodic(Stationary):
    """`variance * exp(-2 Σ (sin(π (x - x') / period) / length_scale)²)`, summed over the inputs.

    `length_scale` has no units. `period` needs a value near the true one, because the likelihood
    has many narrow peaks in it.
    """

    kind = Kind.PERIODIC
    per_input: ClassVar = Stationary.per_input | {"period": True}

    period: Hyperparameter

    def __post_init__(self) -> None:
        super().__post_init__()
        if value_of(self.period) is None:
            raise TypeError("period needs a value to start from, such as Periodic(period=12.0)")
