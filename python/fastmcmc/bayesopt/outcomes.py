"""Reading values and constraints as users give them."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.bayesopt.history import Entry, Trial
from fastmcmc.bayesopt.space import Space


def as_numbers(value: Any, name: str) -> Array:
    # NumPy would read None as NaN and True as 1, which hides a missing return or a comparison.
    if isinstance(value, list | tuple):
        return np.concatenate([np.empty(0), *(as_numbers(each, name) for each in value)])
    if value is None or isinstance(value, Mapping) or np.asarray(value).dtype.kind in "bUS":
        raise TypeError(f"{name} must be a number, got {value!r}")
    return as_floats(value, name, finite=False).ravel()


def finished(entry: Entry, value: Any, constraints: Any = (), error: str = "") -> Entry:
    """The entry with its outcome."""
    values = as_numbers(value, "the objective's value")
    if values.size != 1:
        raise ValueError(f"the objective's value must be one number, got {values.size}: {value!r}")
    number, limits = float(values[0]), as_numbers(constraints, "a constraint's value").tolist()
    if not math.isfinite(number):
        error = error or f"a value of {number}"
    elif not all(map(math.isfinite, limits)):
        error = error or f"constraint values of {limits}"
    if error:
        return entry._replace(state="failed", value=number, error=str(error))
    return entry._replace(state="complete", value=number, constraints=tuple(limits))


def read_earlier(space: Space, earlier: Iterable[Any]) -> list[Entry]:
    entries = []
    for i, result in enumerate(earlier):
        if isinstance(result, Trial):
            if result.state not in ("complete", "failed"):
                continue
            result = result.x, result.value, result.constraints, result.error
        elif not isinstance(result, tuple | list) or len(result) not in (2, 3):
            raise TypeError(
                "earlier must be a History, such as result.history, or a list of (x, value) or "
                f"(x, value, constraints); its item {i} is {result!r}"
            )
        try:
            entries.append(finished(Entry(space.row(result[0]), added=True), *result[1:]))
        except (TypeError, ValueError) as error:
            raise type(error)(f"earlier[{i}]: {error}") from None
    return entries


@dataclass(frozen=True)
class Constraint:
    """Holds `function(x, *args)` between `low` and `high`."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    low: Any = 0.0
    high: Any = math.inf

    def __call__(self, x: Any) -> Array:
        values = as_numbers(self.function(x, *self.args), "a constraint's value")
        values, low, high = np.broadcast_arrays(values, self.low, self.high)
        above, below = np.isfinite(low), np.isfinite(high)
        return np.append(values[above] - low[above], high[below] - values[below])


def read_constraints(given: Any) -> list[Constraint]:
    """From functions, and from SciPy's dicts and constraint objects."""
    constraints = []
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, Mapping) and each.get("type") in ("ineq", "eq") and "fun" in each:
            high = math.inf if each["type"] == "ineq" else 0.0
            constraint = Constraint(each["fun"], tuple(each.get("args", ())), high=high)
        elif hasattr(each, "lb") and (hasattr(each, "fun") or hasattr(each, "A")):
            function = each.fun if hasattr(each, "fun") else each.A.dot
            constraint = Constraint(function, low=each.lb, high=each.ub)
        elif callable(each):
            constraint = Constraint(each)
        else:
            raise TypeError(
                "each constraint must be a function that is 0 or above where x is feasible, or "
                f"one of SciPy's constraints, got {each!r}"
            )
        if np.any(np.greater_equal(constraint.low, constraint.high)):
            raise ValueError(
                "no trial can meet an equality constraint exactly; solve it for one variable, or "
                "allow a tolerance with `lambda x: tolerance - abs(g(x))`"
            )
        constraints.append(constraint)
    return constraints
