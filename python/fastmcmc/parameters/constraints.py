"""What `bounds` may say about parameters, and its flat form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.layout import Layout

SIMPLEX_TOLERANCE = 1e-3  # of a starting point's sum, which may have been typed to a few digits


@dataclass(frozen=True)
class Simplex:
    """Positive elements that sum to 1 along the last axis.

    The function is a density over all but one of them, as a Dirichlet density is.
    """


@dataclass(frozen=True)
class Ordered:
    """Elements that increase along the last axis, all above `low` if that is given."""

    low: float | None = None


@dataclass(frozen=True)
class Integer:
    """Whole numbers from `low` to `high`, both included. `None` leaves a side open."""

    low: int | None = None
    high: int | None = None


@dataclass(frozen=True, eq=False)
class Constraints:
    """For each flat parameter: its kind, and the interval that holds it.

    Kinds are "real" and "integer"; "first" and "increment" in an ordered vector; and "simplex",
    which starts a simplex, and "share", which continues it.
    """

    kinds: np.ndarray
    low: Array
    high: Array

    def within(self, low: Array, high: Array) -> "Constraints":
        """Narrowed to a box, where parameters stand alone."""
        alone = (self.kinds == "real") | (self.kinds == "integer")
        return replace(
            self,
            low=np.where(alone, np.maximum(self.low, low), self.low),
            high=np.where(alone, np.minimum(self.high, high), self.high),
        )

    def simplexes(self) -> list[slice]:
        ends = np.flatnonzero(np.append(self.kinds, "") != "share")
        return [
            slice(start, ends[np.searchsorted(ends, start) + 1])
            for start in np.flatnonzero(self.kinds == "simplex")
        ]

    def check(self, point: Array, layout: Layout, name: str = "x0") -> None:
        """Raise an error that names the first constraint that `point` breaks."""

        def broken(index: np.integer, what: str) -> ValueError:
            label = f"{name}[{index}] ({layout.labels[index]})"
            return ValueError(f"{label} is {float(point[index])!r}, {what}")

        for i in np.flatnonzero((point < self.low) | (point > self.high)):
            raise broken(i, f"outside its bounds ({self.low[i]:g}, {self.high[i]:g})")
        if (self.kinds == "real").all():
            return
        for i in np.flatnonzero((self.kinds == "integer") & (point != np.round(point))):
            raise broken(i, "but it is declared Integer()")
        for i in np.flatnonzero((self.kinds == "increment") & (point <= np.roll(point, 1))):
            raise broken(i, f"but Ordered() needs it above the one before, {point[i - 1]:g}")
        for part in self.simplexes():
            if abs((total := point[part].sum()) - 1) > SIMPLEX_TOLERANCE:
                raise broken(part.start, f"and its Simplex() sums to {total:g}, not to 1")


def read_interval(pair: Any, shape: tuple[int, ...], name: str) -> tuple[Array, Array]:
    """Flat lows and highs from `(low, high)`, whose sides may be arrays, `None` or infinite."""
    try:
        low, high = (
            np.full(shape, open_side if side is None else side, dtype=float).ravel()
            for side, open_side in zip(pair, (-np.inf, np.inf), strict=True)
        )
    except (TypeError, ValueError):
        raise ValueError(
            f"the bounds of {name} must be a pair (low, high) of numbers, None or arrays of "
            f"shape {shape}; got {pair!r}"
        ) from None
    if not (low < high).all():
        raise ValueError(f"the bounds of {name} must have low < high, got {pair!r}")
    return low, high


def read_constraints(bounds: Any, layout: Layout) -> Constraints:
    """From a pair (or `Integer`) for each flat parameter, or from a dict by name."""
    size = layout.size
    kinds = np.full(size, "real", dtype="U9")
    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    for name, part, shape, bound in bound_entries(bounds, layout):
        if isinstance(bound, Simplex | Ordered):
            if not shape or shape[-1] < 2:
                raise ValueError(
                    f"{bound} needs two or more elements, but {name} has shape {shape}"
                )
            simplex = isinstance(bound, Simplex)
            kinds[part] = "share" if simplex else "increment"
            kinds[part][:: shape[-1]] = "simplex" if simplex else "first"
            bound = (0, 1) if isinstance(bound, Simplex) else (bound.low, None)
        elif isinstance(bound, Integer):
            kinds[part], bound = "integer", (bound.low, bound.high)
        if bound is not None:
            low[part], high[part] = read_interval(bound, shape, name)
    return Constraints(kinds, low, high)


def bound_entries(bounds: Any, layout: Layout) -> list[tuple[str, slice, tuple[int, ...], Any]]:
    """(name, place in the flat vector, shape, bound) for everything that `bounds` mentions."""
    if bounds is None:
        return []
    if isinstance(bounds, Simplex | Ordered | Integer):
        return [("x0", slice(0, layout.size), (layout.size,), bounds)]
    if isinstance(bounds, Mapping):
        if unknown := [name for name in bounds if name not in layout.shapes]:
            raise ValueError(
                f"bounds names {unknown}, but the parameters are {list(layout.shapes)}"
            )
        return [(name, layout.slices[name], layout.shapes[name], bounds[name]) for name in bounds]
    pairs = bound_pairs(bounds)
    if len(pairs) != layout.size:
        raise ValueError(
            f"bounds must have a (low, high) pair for each of the {layout.size} parameters, "
            f"got {len(pairs)}"
        )
    return [(layout.labels[i], slice(i, i + 1), (), pair) for i, pair in enumerate(pairs)]


def bound_pairs(bounds: Any) -> list[Any]:
    """The entries of a sequence, an array or table of pairs, or SciPy's `Bounds`."""
    if hasattr(bounds, "lb"):
        return list(zip(*np.broadcast_arrays(bounds.lb, bounds.ub), strict=True))
    try:
        return list(np.asarray(bounds) if hasattr(bounds, "shape") else bounds)
    except TypeError:
        raise TypeError(f"bounds must be a sequence of pairs or a dict, got {bounds!r}") from None
