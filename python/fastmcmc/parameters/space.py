"""The free coordinates that kernels move in, and their relation to the user's parameters."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TypeAlias

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.layout import Layout
from mcmc_core.target import Target
from mcmc_core.transform import Transform, TransformedTarget

Box: TypeAlias = tuple[Array, Array]

# A bound this many times farther than the start is from zero stands for infinity. Measuring
# from it would leave too few digits for the posterior, so it stays a wall.
REMOTE = 1e7
NUDGE = 1e-6  # how far a start on a bound is moved inside, relative to the interval or the bound


@dataclass(frozen=True, eq=False)
class Space:
    """Real parameters are mapped smoothly onto the intervals of `box`; other bounds are walls.

    Simplexes and ordered vectors are always mapped, and integers are rounded.
    """

    layout: Layout
    constraints: Constraints
    box: Box

    def __reduce__(self) -> tuple[type, tuple[Layout, Constraints, Box]]:
        return Space, (self.layout, self.constraints, self.box)  # without the native transform

    @cached_property
    def transform(self) -> Transform | None:
        """None if the coordinates are the parameters, with no walls."""
        kinds, low, high = self.constraints.kinds, self.constraints.low, self.constraints.high
        if (kinds == "real").all() and np.isinf(low).all() and np.isinf(high).all():
            return None
        sizes = {part.start: part.stop - part.start for part in self.constraints.simplexes()}
        mapped = (np.isfinite(self.box[0]) | np.isfinite(self.box[1]) | (kinds == "first")).tolist()
        elements = [
            (piece_kind(kind, lower, upper, smooth), sizes.get(i, 1), lower, upper)
            for i, (kind, lower, upper, smooth) in enumerate(
                zip(kinds.tolist(), low.tolist(), high.tolist(), mapped, strict=True)
            )
            if kind != "share"
        ]
        pieces: list[tuple] = []
        for (kind, size, lower, upper), run in groupby(elements):
            count = len(list(run))
            same = [(kind, size, lower, upper)] * count
            pieces += same if kind == "simplex" else [(kind, count, lower, upper)]
        return Transform(pieces)

    @cached_property
    def free_layout(self) -> Layout:
        """Where each name sits among the coordinates. A simplex has one element fewer there."""
        simplexes = self.constraints.simplexes()
        if not simplexes:
            return self.layout
        lasts = {part.stop - 1 for part in simplexes}
        shapes = {
            name: (*shape[:-1], shape[-1] - 1) if shape and part.stop - 1 in lasts else shape
            for (name, shape), part in zip(
                self.layout.shapes.items(), self.layout.slices.values(), strict=True
            )
            if shape or part.start not in lasts
        }
        return Layout(shapes, self.layout.is_dict, self.layout.integers)

    @cached_property
    def parameter_of(self) -> np.ndarray:
        """For each coordinate, the index of the flat parameter that it chiefly sets."""
        lasts = [part.stop - 1 for part in self.constraints.simplexes()]
        return np.delete(np.arange(self.layout.size), lasts)

    @property
    def discrete(self) -> np.ndarray:
        """Which coordinates are integers."""
        return (self.constraints.kinds == "integer")[self.parameter_of]

    @property
    def first_column(self) -> int:
        """Where, in a row of the wrapped target, [parameters | user's value | extras] starts."""
        return 0 if self.transform is None else self.transform.dimension + 1

    def wrap(self, target: Target) -> Target:
        """The density of the coordinates, from that of the parameters."""
        return target if self.transform is None else TransformedTarget(target, self.transform)

    def to_parameters(self, free: Array) -> Array:
        """For points of shape (count, dimension)."""
        if self.transform is None:
            return free
        return self.transform.constrain(np.ascontiguousarray(free))[0]

    def to_free(self, points: Array) -> Array:
        """For points of shape (count, size). One that lies on a mapped bound is moved inside."""
        if self.transform is None:
            return np.array(points)
        free = self.transform.unconstrain(np.ascontiguousarray(points))
        if np.isfinite(free).all():
            return free
        low, high = self.constraints.low, self.constraints.high
        margin = NUDGE * np.minimum(high - low, 1 + np.abs(points))
        moved = points + margin * ((points == low) * 1.0 - (points == high))
        return self.transform.unconstrain(
            np.where(self.constraints.kinds == "integer", points, moved)
        )


def piece_kind(kind: str, low: float, high: float, mapped: bool) -> str:
    if kind not in ("real", "first"):
        return kind
    if not mapped or (low, high) == (-np.inf, np.inf):
        return "free"
    return "above" if high == np.inf else "below" if low == -np.inf else "between"


def open_box(size: int) -> Box:
    return np.full(size, -np.inf), np.full(size, np.inf)


def smooth_box(constraints: Constraints, point: Array) -> Box:
    """The intervals that are worth mapping smoothly, for a run that starts at `point`."""
    low, high = constraints.low, constraints.high
    nearest = np.minimum(np.abs(low), np.abs(high))
    # Near one end of an interval, the map measures from that end, however far the other is.
    mapped = (constraints.kinds == "real") & (nearest < REMOTE * (1 + np.abs(point)))
    mapped &= np.isinf(low) | np.isinf(high) | (high / 2 - low / 2 < 1e300)
    return np.where(mapped, low, -np.inf), np.where(mapped, high, np.inf)
