"""Where arithmetic on Python's own numbers raises, though NumPy's gives NaN or infinity."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Value
from fastmcmc.tracing.library.registry import (
    Failures,
    never_where,
    raise_where,
)
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import both, is_infinite


def or_raise(function: Callable[..., Any], values: Any, failures: Failures) -> Any:
    try:
        result = function(*values)
    except (ArithmeticError, ValueError) as error:
        if not current().blocker():
            raise_where(failures, error)
            raise
        result = math.nan
    never_where(failures)
    return result


def power_failures(base: Value, exponent: Value, result: Value) -> tuple[Value, Value, Value]:
    """A negative power of zero, a fractional power of a negative number, and overflow."""
    finite = both(graph.isfinite(base), graph.isfinite(exponent))
    is_fraction = graph.not_equal(exponent, graph.apply(np.floor, exponent))
    return (
        all_of(exponent < 0, graph.equal(base, 0.0), finite),
        all_of(is_fraction, base < 0, finite),
        all_of(is_infinite(result), finite),
    )


def all_of(*conditions: Value) -> Value:
    if any(not graph.is_variable(each) and not each for each in conditions):
        return 0.0
    return functools.reduce(both, conditions)


def python_power(values: list[Any], parts: list[Value], symbol: Value) -> Any:
    of_zero, is_complex, overflow = power_failures(parts[0], parts[1], symbol)
    result = or_raise(pow, values, [(of_zero, ZeroDivisionError), (overflow, OverflowError)])
    if type(result) is complex:
        if not current().blocker():
            raise Refusal("a fractional power of a negative Python float is complex")
        result = math.nan
    current().assume(is_complex, False)
    return result
