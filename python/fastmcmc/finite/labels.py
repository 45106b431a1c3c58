"""Between users' names for states and their indices."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmcmc.finite.moves import Indices


class Labels:
    """The labels of `size` states; without any, a state's label is its index."""

    def __init__(self, labels: Iterable[Any] | None, size: int) -> None:
        self.size = size
        self.places: dict[Any, int] | None = None
        self.values: NDArray[Any] = np.arange(size)
        if labels is not None:
            given = list(labels)
            self.places = {label: place for place, label in enumerate(given)}
            if len(given) != size or len(self.places) != size:
                raise ValueError(
                    f"expected {size} different labels, one for each state; got {len(given)}, of "
                    f"which {len(self.places)} differ"
                )
            # NumPy would spread tuples over an axis, and turn numbers among strings into strings.
            is_plain = len(set(map(type, given))) == 1 and np.isscalar(given[0])
            self.values = np.array(given) if is_plain else np.fromiter(given, object, size)
        self.values.flags.writeable = False

    def of(self, indices: Indices) -> NDArray[Any]:
        return indices if self.places is None else self.values[indices]

    def describe(self, indices: Indices, most: int = 10) -> str:
        """Some states, for a message."""
        shown = ", ".join(map(repr, self.values[indices[:most]].tolist()))
        return shown + (f" and {len(indices) - most} more" if len(indices) > most else "")

    def starts(self, start: Any, chains: int) -> NDArray[np.int64]:
        """The index for each chain, from one state or one state per chain."""
        if (place := self._find(start)) is not None:
            return np.full(chains, place, dtype=np.int64)
        states = list(start) if np.iterable(start) and not isinstance(start, str) else [start]
        places = [self._find(state) for state in states]
        if None in places:
            raise ValueError(
                f"start has {states[places.index(None)]!r}, which is not a state; the states are "
                f"{self.describe(np.arange(self.size))}"
            )
        if len(places) != chains:
            raise ValueError(
                f"start must be one state, or one for each of the {chains} chains; "
                f"got {len(places)}"
            )
        return np.array(places, dtype=np.int64)

    def _find(self, state: Any) -> int | None:
        if self.places is None:
            is_index = isinstance(state, int | float | np.number) and float(state).is_integer()
            return int(state) if is_index and 0 <= int(state) < self.size else None
        try:
            return self.places.get(state)
        except TypeError:  # a list or an array, which no label is
            return None
