"""Where the walkers are."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

MOST_CONDITION = 1e8


class State:
    """The `coords` (walker, dimension) of an ensemble, with `log_prob`, `blobs` and `random_state`.

    It unpacks as `coords, log_prob, random_state`, followed by `blobs` if there are any.
    """

    __slots__ = ("blobs", "coords", "log_prob", "random_state")

    def __init__(
        self,
        coords: Any,
        log_prob: Any = None,
        blobs: Any = None,
        random_state: Any = None,
        copy: bool = False,
    ) -> None:
        if hasattr(coords, "random_state"):  # another state, which may be emcee's own
            log_prob, blobs, random_state = coords.log_prob, coords.blobs, coords.random_state
            coords = coords.coords
        parts = np.atleast_2d(coords), log_prob, blobs, random_state
        self.coords, self.log_prob, self.blobs, self.random_state = (
            deepcopy(parts) if copy else parts
        )

    def _items(self) -> tuple[Any, ...]:
        items = self.coords, self.log_prob, self.random_state
        return items if self.blobs is None else (*items, self.blobs)

    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items())

    def __getitem__(self, index: int | slice) -> Any:
        return self._items()[index]

    def __repr__(self) -> str:
        return f"State({self.coords}, log_prob={self.log_prob}, blobs={self.blobs})"


class Steps(NamedTuple):
    """Consecutive states, as arrays (step, walker, ...), and the generator's state after them."""

    coords: Any
    log_prob: Any
    blobs: Any
    accepted: Any
    random_state: Any

    @classmethod
    def of(cls, state: State, accepted: Any) -> "Steps":
        """One step, in arrays of its own."""
        blobs = None if state.blobs is None else np.array(state.blobs)[None]
        coords, log_prob = np.array([state.coords]), np.array([state.log_prob])
        return cls(coords, log_prob, blobs, np.array([accepted]), state.random_state)

    def last(self) -> State:
        """The last state, in arrays of its own."""
        state = State.__new__(State)
        state.coords, state.log_prob = self.coords[-1].copy(), self.log_prob[-1].copy()
        state.blobs = None if self.blobs is None else self.blobs[-1].copy()
        state.random_state = self.random_state
        return state


def as_coords(coords: Any) -> Any:
    """Positions in double precision, or in long double if they come so."""
    coords = np.asarray(coords)
    if coords.dtype.kind == "c":
        raise TypeError("the positions of the walkers must be real numbers, got complex ones")
    return coords if coords.dtype == np.longdouble else coords.astype(float, copy=False)


def walkers_independent(coords: Any) -> bool:
    """Whether the walkers span the space, whatever the scale of each parameter."""
    coords = as_coords(coords)
    if len(coords) <= coords.shape[1] or not np.isfinite(coords).all():
        return False
    offsets = coords - coords.mean(axis=0)
    reach = np.abs(offsets).max(axis=0)
    if not reach.all():
        return False
    offsets = (offsets / reach).astype(float)  # first, so that no square overflows
    singular = np.linalg.svd(offsets / np.linalg.norm(offsets, axis=0), compute_uv=False)
    return bool(singular[0] <= MOST_CONDITION * singular[-1])
