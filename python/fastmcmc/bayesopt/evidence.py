"""What the trials so far say, as arrays. From here down, lower is better."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.history import Entry
from fastmcmc.bayesopt.space import Space

# Two positions this close in every column are twins: any real gap between their values is noise.
TWIN_REACH = 1e-8
TWIN_STEP = 1e-9  # of a twin made on purpose
# A gap between twins that counts as real, as a share of the spread of the better values. It allows
# for slopes 100,000 times the average one, and for values computed in single precision.
NOISE_SHARE = 1e-4


class Evidence:
    """The trials that count, by state.

    Attributes:
        ids, positions, values, violations: Of complete trials. A violation is minus a constraint.
        failed, pending: Positions.
        taken: The positions of all those, and `taken_rows` the bytes of their rows.
        noisy: As the user said or as twins show; None if neither has.
    """

    def __init__(
        self, space: Space, entries: Sequence[Entry], sign: int, noisy: bool | None
    ) -> None:
        rows = np.array([entry.row for entry in entries]).reshape(-1, len(space.names))
        states = np.array([entry.state for entry in entries], str)
        positions = space.positions(rows)
        self.failed, self.pending = positions[states == "failed"], positions[states == "pending"]
        self.taken = positions[states != "cancelled"]
        self.taken_rows = {entry.row.tobytes() for entry in entries if entry.state != "cancelled"}
        self.ids = np.flatnonzero(states == "complete")
        complete = [entries[i] for i in self.ids.tolist()]
        self.positions = positions[self.ids]
        self.values = sign * np.array([entry.value for entry in complete])
        self.violations = -np.array([entry.constraints for entry in complete], ndmin=2)
        self.feasible = np.array([entry.is_feasible for entry in complete], bool)
        self.noisy = noisy
        self.distinct = np.ones(len(complete), bool)
        if not noisy and len(complete) > 1:
            self._compare_twins(space)

    def _compare_twins(self, space: Space) -> None:
        first, second = twins(space, self.positions)
        if not len(first):
            return
        if self.noisy is None:
            halves = self.values / 2
            spread = np.median(halves) - halves.min()
            rounding = 1e-6 * np.abs(halves[first])
            least = np.maximum(NOISE_SHARE * spread, np.minimum(rounding, 0.01 * spread))
            self.noisy = bool(np.mean(np.abs(halves[first] - halves[second]) > least) >= 0.5)
        if not self.noisy:
            # Their agreement would stop the surrogate from smoothing over small ripples.
            self.distinct[np.maximum(first, second)] = False

    @property
    def is_informative(self) -> bool:
        """Whether any outcome differs between the complete trials."""
        values, violations = self.values[self.distinct], self.violations[: len(self.ids)]
        return bool((values != values[:1]).any() or (violations != violations[:1]).any())

    def has_twins(self, space: Space) -> bool:
        return len(twins(space, self.taken)[0]) > 0

    def allows(self, space: Space, position: Array) -> bool:
        """Whether a position is new, or repeats are known to be worth having."""
        if self.noisy:
            return True
        near = np.abs(self.taken - position) <= TWIN_REACH * space.continuous
        if near.all(axis=1).any():
            return False
        return space.rows(position[None]).tobytes() not in self.taken_rows


def twins(space: Space, positions: Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pairs of indices. Twins are neighbours along almost any line, so one sort finds them."""
    order = np.argsort(positions @ np.sqrt(2.1 + np.arange(space.width)), kind="stable")
    gaps = np.abs(np.diff(positions[order], axis=0))
    close = (gaps <= TWIN_REACH * space.continuous).all(axis=1)
    return order[:-1][close], order[1:][close]
