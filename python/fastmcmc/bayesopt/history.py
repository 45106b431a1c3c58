"""The record of a search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.space import Space
from fastmcmc.plotting import pyplot


class Entry(NamedTuple):
    """A trial as it is kept. Its id is its place in the list."""

    row: Array
    state: str = "pending"
    value: float = math.nan
    constraints: tuple[float, ...] = ()
    error: str = ""
    added: bool = False  # by the user, without having been asked for

    @property
    def is_finished(self) -> bool:
        return self.state in ("complete", "failed")

    @property
    def is_feasible(self) -> bool:
        return self.state == "complete" and min(self.constraints, default=0) >= 0


@dataclass(frozen=True, eq=False)
class Trial:
    """One point of a search, as it stood when this object was made.

    Attributes:
        id: Counts from 0 in the order of asking.
        x: A dict for named variables, an array for real ones, and otherwise a list.
        state: "pending", "complete", "failed" or "cancelled".
        value: Of the objective; NaN until it is known.
        constraints: The value of each.
        feasible: Whether it is complete, with no constraint below 0.
        error: Why it failed, if that is known.
    """

    id: int
    x: Any
    state: str
    value: float
    constraints: tuple[float, ...]
    feasible: bool
    error: str


class History(Sequence[Trial]):
    """The trials of a search, in the order of their ids."""

    def __init__(self, space: Space, entries: Sequence[Entry], sign: int) -> None:
        self.space, self.entries, self.sign = space, tuple(entries), sign

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        entry, number = self.entries[index], range(len(self))[index]
        x, state = self.space.x(entry.row), entry.state
        return Trial(
            number, x, state, entry.value, entry.constraints, entry.is_feasible, entry.error
        )

    def __repr__(self) -> str:
        states = [entry.state for entry in self.entries]
        counts = ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states)))
        return f"<History: {counts or 'empty'}>"

    @property
    def values(self) -> Array:
        """The objective at each trial; NaN where there is none."""
        return np.array([entry.value for entry in self.entries])

    @property
    def best_values(self) -> Array:
        """The best feasible value seen up to each trial; NaN before the first."""
        feasible = np.array([entry.is_feasible for entry in self.entries], bool)
        return self.sign * np.fmin.accumulate(np.where(feasible, self.sign * self.values, np.nan))

    def to_pandas(self) -> Any:
        """A table with a row for each trial. A variable named like another column gets `x.`."""
        import pandas

        width = max((len(entry.constraints) for entry in self.entries), default=0)
        constraints = [f"constraint[{i}]" for i in range(width)]
        others = ["value", *constraints, "feasible", "state", "error"]
        names = [f"x.{name}" if name in others else name for name in self.space.names]
        rows = [
            [
                *(trial.x.values() if self.space.is_named else trial.x),
                trial.value,
                *(trial.constraints or [math.nan] * width),
                *(trial.feasible, trial.state, trial.error),
            ]
            for trial in self
        ]
        return pandas.DataFrame(rows, columns=names + others).rename_axis("id")

    def plot(self, *, ax: Any = None) -> Any:
        """Plot each value and the best so far against the trial's id. Returns the axes."""
        ax = pyplot().subplots()[1] if ax is None else ax
        values, states = self.values, np.array([entry.state for entry in self.entries], str)
        feasible = np.array([entry.is_feasible for entry in self.entries], bool)
        ids, complete = np.arange(len(self)), states == "complete"
        ax.plot(ids[feasible], values[feasible], "o", color="0.5", markersize=4, label="value")
        if (infeasible := complete & ~feasible).any():
            ax.plot(ids[infeasible], values[infeasible], "C1x", markersize=4, label="infeasible")
        if len(failed := ids[states == "failed"]):
            edge = ax.get_xaxis_transform()
            ax.plot(failed, np.full(len(failed), 0.98), "C3|", transform=edge, label="failed")
        ax.step(ids, self.best_values, "C0", where="post", label="best so far")
        shown = values[complete]
        if self.sign > 0 and len(shown) and 0 < shown.min() < shown.max() / 100:
            ax.set_yscale("log")
        ax.set(xlabel="trial", ylabel="objective")
        ax.legend()
        return ax
