"""Calls a user's function on many points, whether or not it was written for arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmcmc.arguments import Array, as_count
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.model import Model
from fastmcmc.tracing.mapping import NativeMap

BATCH_VALUES = 1 << 14  # a function's temporary arrays then stay in the cache
TRACED_POINTS = 15_000  # fewer do not pay for a trace


def as_shape(size: Any) -> tuple[int, ...]:
    """A count or a tuple of counts, as a shape."""
    return tuple(as_count(n, "size", least=0) for n in (size if np.iterable(size) else [size]))


class Batched:
    """A function of one point, applied along the first axis of an array of points.

    It is given whole batches if the first batch shows that to give the same values. Otherwise it
    is traced, once there are enough points.
    """

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        if not callable(function):
            raise TypeError(f"{name} must be a function, got {function!r}")
        self.function, self.name, self.seen = function, name, 0
        self.takes_batches: bool | None = None
        self.native: NativeMap | None = None

    def __call__(self, points: NDArray[Any], to_come: float = 0) -> Array:
        """`to_come` is about how many points later calls will bring."""
        if self.takes_batches is None and len(points):
            self.takes_batches = self._try_batch(points)
        points = points.copy()  # the function may work in place
        if self.takes_batches:
            return np.asarray(self.function(points), dtype=float).reshape(len(points))
        self.seen += len(points)
        if points.dtype == np.float64 and self.seen + to_come >= TRACED_POINTS:
            self.native = self.native or self._trace(points[0])
            if (found := self.native(points.reshape(len(points), -1))) is not None:
                return found[:, 0]
        values = [
            value if isinstance(value, float) else as_number(value, self.name)
            for value in map(self.function, points)
        ]
        return np.array(values, dtype=float)

    def _trace(self, point: Array) -> NativeMap:
        function = self.function
        model = Model(lambda p: {"y": function(p["x"])}, Layout({"x": point.shape}, is_dict=True))
        return NativeMap(model, point.ravel(), Layout({"y": ()}, is_dict=True))

    def _try_batch(self, points: NDArray[Any]) -> bool:
        # A length unlike any axis of a point, so that indexing the wrong axis shows.
        count = max((6, *points.shape[1:])) + 1 if points[0].size < 1000 else 2
        probe = points[[i * (len(points) - 1) // (count - 1) for i in range(count)]]
        try:
            together = np.asarray(self.function(probe.copy()), dtype=float)
        except Exception:  # a true fault is raised again, by the call on one point
            return False
        if together.shape not in ((count,), (count, 1)):
            return False
        try:
            alone = as_number(self.function(probe[-1]), self.name)
        except (AttributeError, IndexError, TypeError, ValueError):  # it takes batches only
            return True
        last = together.flat[-1]
        return math.isclose(last, alone, rel_tol=1e-6) or (math.isnan(last) and math.isnan(alone))


def as_number(value: Any, name: str) -> float:
    """What the function `name` returned for one point."""
    if isinstance(value, float):
        return value
    if value is None or np.size(value) != 1:
        raise TypeError(f"{name} must return one number for a point, got {value!r}")
    return float(np.asarray(value).item())
