"""Calls a user's function on many points, whether or not it was written for arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmcmc.arguments import Array, as_count


def as_shape(size: Any) -> tuple[int, ...]:
    """A count or a tuple of counts, as a shape."""
    return tuple(as_count(n, "size", least=0) for n in (size if np.iterable(size) else [size]))


class Batched:
    """A function of one point, applied along the first axis of an array of points.

    It is given whole batches if the first batch shows that to give the same values.
    """

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        if not callable(function):
            raise TypeError(f"{name} must be a function, got {function!r}")
        self.function, self.name = function, name
        self.takes_batches: bool | None = None

    def __call__(self, points: NDArray[Any]) -> Array:
        points = points.copy()  # the function may work in place
        if self.takes_batches is None and len(points):
            self.takes_batches = self._try_batch(points)
        if self.takes_batches:
            return np.asarray(self.function(points), dtype=float).reshape(len(points))
        return np.array([self._one(point) for point in points], dtype=float)

    def _one(self, point: Any) -> float:
        return as_number(self.function(point), self.name)

    def _try_batch(self, points: NDArray[Any]) -> bool:
        # A length unlike any axis of a point, so that indexing the wrong axis shows.
        count = max((6, *points.shape[1:])) + 1 if points[0].size < 1000 else 2
        probe = points[np.linspace(0, len(points) - 1, count).astype(int)]
        try:
            together = np.asarray(self.function(probe.copy()), dtype=float)
        except Exception:  # a true fault is raised again, by the call on one point
            return False
        if together.shape not in ((count,), (count, 1)):
            return False
        try:
            alone = self._one(probe[-1])
        except (AttributeError, IndexError, TypeError, ValueError):  # it takes batches only
            return True
        return bool(np.isclose(together.flat[-1], alone, rtol=1e-6, atol=0, equal_nan=True))


def as_number(value: Any, name: str) -> float:
    """What the function `name` returned for one point."""
    if isinstance(value, float):
        return value
    if value is None or np.size(value) != 1:
        raise TypeError(f"{name} must return one number for a point, got {value!r}")
    return float(np.asarray(value).item())
