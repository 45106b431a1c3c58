"""The variables of a search, and the three forms that a point takes.

An `x` is what the user sees. A row has one float for each variable, with a choice as its index.
A position is what the surrogate sees: a column in [0, 1] for each number that can vary, then a
column of 0 or 1 for each choice.
"""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.variables import Categorical, Integer, Real, Variable, as_variable

MOST_COLUMNS = 500


class Space:
    def __init__(self, bounds: Any) -> None:
        if hasattr(bounds, "lb") and isinstance(bounds, scipy.optimize.Bounds):
            bounds = np.transpose(np.broadcast_arrays(bounds.lb, bounds.ub))
        if isinstance(bounds, str) or not isinstance(bounds, Iterable):
            raise TypeError(f"bounds must be a list or a dict of variables, got {bounds!r}")
        self.is_named = isinstance(bounds, Mapping)
        given = dict(bounds) if self.is_named else {f"x[{i}]": b for i, b in enumerate(bounds)}
        if not given:
            raise ValueError("bounds must hold at least one variable")
        if not all(isinstance(name, str) for name in given):
            raise TypeError(f"the names of variables must be strings, got {list(given)}")
        self.names = list(given)
        self.variables = [as_variable(bound, name) for name, bound in given.items()]
        self.is_real = all(isinstance(variable, Real) for variable in self.variables)
        self.counts = [count_of(variable) for variable in self.variables]
        self.size = math.inf if math.inf in self.counts else math.prod(self.counts)
        self.free = [i for i, count in enumerate(self.counts) if count > 1]
        self._lay_out()

    def _lay_out(self) -> None:
        ranges = {i: v for i, v in enumerate(self.variables) if not isinstance(v, Categorical)}
        self.lowest = np.zeros(len(self.variables))
        self.lowest[list(ranges)] = [variable.low for variable in ranges.values()]
        self.numbers = [i for i in self.free if i in ranges]
        self.width = len(self.numbers)
        self.categories: dict[int, slice] = {}
        for i in self.free:
            if i not in ranges:
                self.categories[i] = slice(self.width, self.width + int(self.counts[i]))
                self.width = self.categories[i].stop
        if self.width > MOST_COLUMNS:
            raise ValueError(
                f"the space has {self.width:,} numbers and choices, but at most {MOST_COLUMNS} "
                "can be searched; fix some variables, or use Integer for choices with an order"
            )
        varied = [ranges[i] for i in self.numbers]
        self._low = np.array([variable.low for variable in varied], float)
        self._high = np.array([variable.high for variable in varied], float)
        self._logs = np.flatnonzero([variable.log for variable in varied])
        whole = np.array([isinstance(variable, Integer) for variable in varied], bool)
        self._integers = np.flatnonzero(whole)
        self._origin = self._scaled(self._low - whole / 2)
        self._span = self._scaled(self._high + whole / 2) - self._origin
        self._span[self._span == 0] = 1  # close bounds can have the same logarithm
        self.ordered = np.arange(self.width) < len(varied)
        self.continuous = self.ordered.copy()
        self.continuous[self._integers] = False

    def _scaled(self, values: Array) -> Array:
        values[..., self._logs] = np.log(values[..., self._logs])
        return values

    def positions(self, rows: Array) -> Array:
        positions = np.zeros((len(rows), self.width))
        scaled = self._scaled(rows[:, self.numbers])
        positions[:, : len(self.numbers)] = (scaled - self._origin) / self._span
        for i, columns in self.categories.items():
            positions[np.arange(len(rows)), columns.start + rows[:, i].astype(int)] = 1
        return positions

    def rows(self, positions: Array) -> Array:
        """The nearest points of the space."""
        shares = positions[:, : len(self.numbers)]
        values = self._origin + self._span * shares
        values[:, self._logs] = np.exp(values[:, self._logs])
        values[:, self._integers] = np.rint(values[:, self._integers])
        values = np.minimum(np.maximum(values, self._low), self._high)
        rows = np.repeat(self.lowest[None], len(positions), axis=0)
        rows[:, self.numbers] = np.where(
            shares <= 0, self._low, np.where(shares >= 1, self._high, values)
        )
        for i, columns in self.categories.items():
            rows[:, i] = positions[:, columns].argmax(axis=1)
        return rows + 0.0  # no negative zeros, so that equal rows have equal bytes

    def snapped(self, positions: Array) -> Array:
        return positions if self.is_real else self.positions(self.rows(positions))

    def spread(self, shares: Array) -> Array:
        """Positions from a number in [0, 1) for each free variable, evenly for even numbers."""
        positions = np.zeros((len(shares), self.width))
        positions[:, : len(self.numbers)] = shares[:, : len(self.numbers)]
        for share, (i, columns) in zip(
            shares.T[len(self.numbers) :], self.categories.items(), strict=True
        ):
            chosen = (share * self.counts[i]).astype(int)
            positions[np.arange(len(shares)), columns.start + chosen] = 1
        return self.snapped(positions)

    def neighbours(self, row: Array) -> Array:
        """The rows that differ from this by one choice, or by one in an integer."""
        changes = [(i, k) for i in self.categories for k in range(int(self.counts[i]))]
        for column in self._integers:
            i, low, high = self.numbers[column], self._low[column], self._high[column]
            changes += [(i, k) for k in (row[i] - 1, row[i] + 1) if low <= k <= high]
        changes = [(i, k) for i, k in changes if k != row[i]]
        rows = np.repeat(row[None], len(changes), axis=0)
        for changed, (i, k) in zip(rows, changes, strict=True):
            changed[i] = k
        return rows

    def x(self, row: Array) -> Any:
        """A dict for named variables, an array for real ones, and otherwise a list."""
        if self.is_real and not self.is_named:
            return row.copy()
        values = [value_of(v, entry) for v, entry in zip(self.variables, row.tolist(), strict=True)]
        return dict(zip(self.names, values, strict=True)) if self.is_named else values

    def row(self, x: Any) -> Array:
        """A user's point, checked."""
        if self.is_named:
            if not hasattr(x, "keys") or any(name not in x for name in self.names):
                raise ValueError(f"x must be a dict with a value for each of {self.names}: {x!r}")
            values = [x[name] for name in self.names]
        else:
            values = [x] if isinstance(x, str) or not np.iterable(x) else list(x)
            if isinstance(x, Mapping) or len(values) != len(self.names):
                raise ValueError(f"x must be a list of {len(self.names)} values, got {x!r}")
        return np.array(list(map(entry_of, self.variables, values, self.names))) + 0.0


def count_of(variable: Variable) -> float:
    if isinstance(variable, Categorical):
        return len(variable.choices)
    if isinstance(variable, Integer):
        return variable.high - variable.low + 1
    return 1 if variable.low == variable.high else math.inf


def value_of(variable: Variable, entry: float) -> Any:
    if isinstance(variable, Categorical):
        return variable.choices[int(entry)]
    return int(entry) if isinstance(variable, Integer) else entry


def entry_of(variable: Variable, value: Any, name: str) -> float:
    if isinstance(variable, Categorical):
        index = variable.index(value)
        if index is None:
            raise ValueError(f"{name} is {value!r}, which is not one of {list(variable.choices)}")
        return index
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number: Any = value
    if not variable.low <= number <= variable.high:
        raise ValueError(
            f"{name} is {value}, outside its bounds ({variable.low}, {variable.high}); "
            "widen them, or leave this point out"
        )
    if isinstance(variable, Integer) and value % 1:
        raise ValueError(f"{name} is {value}, but it must be a whole number")
    return min(max(float(value), variable.low), variable.high)  # float32 compares coarsely
