"""The functions of `math` and `cmath`, and the builtins that round."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value
from fastmcmc.tracing.library.complex_numbers import COMPLEX_UFUNCS
from fastmcmc.tracing.library.python_errors import all_of, or_raise, power_failures
from fastmcmc.tracing.library.registry import (
    Failures,
    call_library,
    rule,
)
from fastmcmc.tracing.library.ufuncs import call_ufunc
from fastmcmc.tracing.purity import words
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import both, is_infinite
from fastmcmc.tracing.values.traced import (
    concrete,
    real_symbol,
    symbol_of,
    wrap,
)


def _overflows(x: Value, result: Value) -> Failures:
    return [(both(is_infinite(result), graph.isfinite(x)), OverflowError)]


def _outside(test: Callable[[Value], Value]) -> Callable[..., Failures]:
    return lambda x, *_: [(test(x), ValueError)]


def _at_poles(x: Value, result: Value) -> Failures:
    pole = both(x <= 0, graph.equal(x, graph.apply(np.floor, x)))
    return [(both(pole, graph.isfinite(x)), ValueError), *_overflows(x, result)]


def _pow_failures(base: Value, exponent: Value, result: Value) -> Failures:
    of_zero, is_complex, overflow = power_failures(base, exponent, result)
    return [(symbols.either(of_zero, is_complex), ValueError), (overflow, OverflowError)]


def _fmod_failures(x: Value, y: Value, result: Value) -> Failures:
    return [(all_of(graph.isnan(result), graph.equal(x, x), graph.equal(y, y)), ValueError)]


def _not_finite(x: Value, _: Value) -> Failures:
    return [(graph.isnan(x), ValueError), (is_infinite(x), OverflowError)]


# The functions of `math`, as "name" or "name:ufunc", by what makes them raise.
_MATH: dict[str, Callable[..., Failures]] = {
    "atan:arctan atan2:arctan2 asinh:arcsinh tanh fabs copysign hypot cbrt degrees radians isnan "
    "isinf isfinite erf erfc": lambda *_: [],
    "exp exp2 expm1 sinh cosh": _overflows,
    "log log2 log10": _outside(lambda x: x <= 0),
    "log1p": _outside(lambda x: x <= -1),
    "sqrt": _outside(lambda x: x < 0),
    "sin cos tan": _outside(is_infinite),
    "asin:arcsin acos:arccos": _outside(lambda x: abs(x) > 1),
    "acosh:arccosh": _outside(lambda x: x < 1),
    "atanh:arctanh": _outside(lambda x: abs(x) >= 1),
    "gamma lgamma:gammaln": _at_poles,
    "pow:power": _pow_failures,
    "fmod": _fmod_failures,
    "floor ceil trunc": _not_finite,
}


def call_math(name: str, failures: Callable[..., Failures], function: Any, *args: Any) -> Any:
    if name == "log" and len(args) == 2:
        logs = [call_library("math.log", math.log, (each,), {}) for each in args]
        return call_ufunc(np.divide, logs, {}, operator.truediv)
    ufunc = getattr(np, name, None) or getattr(scipy.special, name)
    parts = [graph.reshape(real_symbol(each), ()) for each in args]
    symbol = graph.apply(ufunc, *parts)
    return wrap(or_raise(function, concrete(args), failures(*parts, symbol)), symbol)


for _names, _failures in _MATH.items():
    for _name in _names.split():
        _short = _name.partition(":")[0]
        _build_math = functools.partial(call_math, _name.rpartition(":")[2], _failures)
        rule(f"math.{_short}", direct=True)(_build_math)


def _call_cmath(name: str, function: Any, z: Any) -> Any:
    """Only where it gives a finite number, and so cannot raise."""
    symbol = COMPLEX_UFUNCS[getattr(np, name)](symbols.as_complex(symbol_of(z)))
    current().assume(both(*map(graph.isfinite, symbol)), True)
    return wrap(function(concrete(z)), symbol)


for _name in words("exp sqrt log sin cos tan sinh cosh tanh"):
    rule(f"cmath.{_name}", direct=True)(functools.partial(_call_cmath, _name))
rule("cmath.phase")(lambda z: graph.apply(np.arctan2, *symbols.as_complex(symbol_of(z))[::-1]))


def truncate(value: Any) -> Any:
    """The builtin `int`."""
    return call_math("trunc", _not_finite, int, value)


def round_to_integer(value: Any) -> Any:
    """The builtin `round`."""
    return call_math("rint", _not_finite, round, value)
