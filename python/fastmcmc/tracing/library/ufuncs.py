"""Ufuncs and operators, with NumPy's dtypes, pandas' labels and Python's exceptions."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Node, Value
from fastmcmc.tracing.graph.elementwise import UFUNCS, Output, elementwise
from fastmcmc.tracing.library.complex_numbers import COMPLEX_UFUNCS, faddeeva
from fastmcmc.tracing.library.registry import (
    Failures,
    Rule,
    call_library,
    never_where,
    raise_where,
    rule,
)
from fastmcmc.tracing.purity import is_pandas, words
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Complex, Symbol, any_of, both, is_infinite, negation
from fastmcmc.tracing.values.traced import (
    PYTHON_NUMBERS,
    Traced,
    concrete,
    constant,
    current_form,
    may_be_integer,
    real_symbol,
    require_range,
    symbol_of,
    wrap,
)

OPERATORS: dict[Callable[..., Any], np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
    operator.matmul: np.matmul,
}
_LOGICAL = {
    np.add: np.logical_or,
    np.multiply: np.logical_and,
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}
# Rounding their double-precision result gives exactly the single-precision one.
_EXACT_IN_FLOAT32 = words(
    "add subtract multiply divide sqrt square negative positive absolute maximum minimum "
    "floor ceil rint trunc sign"
)
_DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.fmod)
_TYPE_DEPENDENT = frozenset({np.add, np.subtract, np.negative, np.reciprocal})
_DIRECT = {ufunc: op for ufunc, op in UFUNCS.items() if ufunc not in (np.square, np.power)}
_FLOATS = frozenset({float, np.float64})
_NUMBERS = (float, np.float64, int, bool)


def _xlog(log: Callable[[Value], Value], x: Value, y: Value) -> Value:
    return graph.where(both(graph.equal(x, 0.0), negation(graph.isnan(y))), 0.0, x * log(y))


def _hermite(scale: float, n: Value, x: Value) -> Value:
    """SciPy has no loop for a floating degree. `scale` is 2 for H, and 1 for He."""
    if graph.is_variable(n) or np.min(n) < 0:
        raise Refusal("a Hermite polynomial is traced only for constant degrees from 0 up")
    before, polynomial, result = 0.0, 1.0, graph.where(graph.isnan(x), np.nan, 1.0)
    for degree in range(1, int(np.max(n)) + 1):
        before, polynomial = polynomial, scale * (x * polynomial - (degree - 1) * before)
        result = graph.where(np.equal(n, degree), polynomial, result)
    return result


def _legendre(n: Value, x: Value) -> Value:
    """By Bonnet's recurrence, which has a derivative."""
    if graph.is_variable(n) or np.ndim(n) or n not in range(1, 31):
        return graph.apply(scipy.special.eval_legendre, n, x)
    before, polynomial = 1.0, x
    for k in range(1, int(n)):
        before, polynomial = (
            polynomial,
            (2 * k + 1) / (k + 1) * x * polynomial - k / (k + 1) * before,
        )
    return polynomial


_COMPOSED: dict[str, Callable[..., Value]] = {
    "eval_hermite": functools.partial(_hermite, 2.0),
    "eval_hermitenorm": functools.partial(_hermite, 1.0),
    "eval_legendre": _legendre,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "xlogy": functools.partial(_xlog, graph.log),
    "xlog1py": functools.partial(_xlog, graph.log1p),
}


def real_ufunc(ufunc: np.ufunc, parts: list[Value]) -> Value:
    if ufunc in _DIRECT:
        return elementwise(_DIRECT[ufunc], *parts)
    first = parts[0]
    is_square = ufunc is np.square or (ufunc is np.power and _is_constant(parts[1], 2))
    if is_square and type(first) is Node and first.op.ufunc is np.hypot:  # abs(z)**2 needs no root
        return graph.square(first.args[0]) + graph.square(first.args[1])
    if ufunc.__name__ in _COMPOSED:
        return _COMPOSED[ufunc.__name__](*parts)
    if not graph.supports(ufunc):
        raise Refusal(f"the ufunc {ufunc.__name__} has no loop that is traced")
    return graph.apply(ufunc, *parts)


def _is_constant(part: Value, number: float) -> bool:
    return type(part) is not Node and np.ndim(part) == 0 and part == number


def _aligned(operands: tuple[Any, ...], parts: list[Symbol]) -> list[Symbol]:
    """Two Series meet by label, over the union of their labels."""
    left, right = concrete(operands)
    if left.ndim + right.ndim > 2:
        axes = zip(left.axes[::-1], right.axes[::-1], strict=False)
        if not all(a.equals(b) for a, b in axes):
            raise Refusal("a DataFrame meets other labels than its own")
        return parts
    a, b = left.index, right.index
    if a.equals(b):
        return parts
    labels = left.align(right)[0].index
    return [
        symbols.take(symbols.join([np.nan, part]), index.get_indexer(labels) + 1)
        for part, index in zip(parts, (a, b), strict=True)
    ]


def _build(ufunc: np.ufunc, *operands: Any) -> Symbol:
    values, parts = concrete(operands), [symbol_of(operand) for operand in operands]
    if sum(map(is_pandas, values)) > 1:
        parts = _aligned(operands, parts)
    if ufunc.__name__ == "wofz":
        return _line_shape(symbols.as_complex(parts[0]), np.min(np.imag(values[0])))
    if ufunc.__name__ in ("hankel1", "hankel2"):
        return _hankel(operands[0], operands[1], 1.0 if ufunc.__name__ == "hankel1" else -1.0)
    if ufunc.__name__ == "voigt_profile" and np.result_type(*map(np.asarray, values)) == "d":
        return _voigt(parts, values)
    if Complex in map(type, parts):
        if ufunc not in COMPLEX_UFUNCS:
            raise Refusal(f"{ufunc.__name__} is not traced for complex values")
        return COMPLEX_UFUNCS[ufunc](*map(symbols.as_complex, parts))
    dtype = np.result_type(*(v if type(v) in PYTHON_NUMBERS else np.asarray(v) for v in values))
    if dtype.char == "d":
        return real_ufunc(ufunc, parts)
    if dtype.kind == "b":
        return real_ufunc(_LOGICAL.get(ufunc, ufunc), parts)
    loop = ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
    if loop[0].char == "f":
        if ufunc is np.power and _is_constant(parts[1], 2):
            ufunc, parts = np.square, parts[:1]
        if loop[-1].kind != "b" and ufunc.__name__ not in _EXACT_IN_FLOAT32:
            raise Refusal(f"{ufunc.__name__} is not traced in float32")
        return graph.to_float32(real_ufunc(ufunc, [graph.to_float32(part) for part in parts]))
    result = real_ufunc(ufunc, parts)
    if loop[-1].kind in "iu":
        if ufunc is np.reciprocal:
            raise Refusal("reciprocal is not traced for integers")
        if ufunc in _DIVISIONS:
            result = graph.where(graph.equal(parts[1], 0.0), 0.0, result)
        if ufunc is np.power:
            current().assume(any_of(parts[1] < 0), False)
        if ufunc in (np.power, np.multiply) or loop[-1] != np.int64:
            require_range(result, 0, loop[-1])
    return result


def require_positive(x: Any) -> None:
    if not np.all(np.real(concrete(x)) > 0) and not current().blocker():
        raise TypeError("it is traced for positive numbers")
    current().assume(any_of(negation(real_symbol(x) > 0)), False)


def _hankel(order: Any, x: Any, sign: float) -> Complex:
    """For other orders, the real functions take longer than SciPy's complex one."""
    if np.ndim(constant(order)) or order not in range(16):
        raise TypeError("it is traced for one order from 0 to 15")
    require_positive(x)
    real, imag = (
        graph.apply(f, float(order), real_symbol(x)) for f in (scipy.special.jv, scipy.special.yn)
    )
    return Complex(real, sign * imag)


def _line_shape(z: Complex, lowest: float) -> Complex:
    """w(z). Near the real axis its real part is tiny, and only SciPy's is accurate."""
    if lowest < 0 and not current().blocker():
        raise Refusal("wofz is not traced below the real axis")
    current().assume(any_of(z.imag < 0), False)
    result = faddeeva(z)
    if lowest >= 1e-4:
        current().assume(any_of(z.imag < 1e-4), False)
        return result
    exact = graph.apply(scipy.special.voigt_profile, z.real, math.sqrt(0.5), z.imag)
    near_axis = math.sqrt(math.pi) * exact
    return Complex(graph.where(z.imag < 1e-4, near_axis, result.real), result.imag)


def _is_broad(x: Value, sigma: Value, gamma: Value) -> Value:
    return both(both(sigma > 1e-100, gamma < 1e100), gamma > 1e-5 * (abs(x) + 10.0 * sigma))


def _voigt(parts: list[Value], values: Any) -> Value:
    """On a path where the real part of w is not too small, by the form that has a gradient."""
    x, sigma, gamma = parts
    is_narrow = not np.all(_is_broad(*map(symbol_of, values)))
    current().assume(any_of(negation(_is_broad(*parts))), is_narrow)
    if is_narrow:
        return graph.apply(scipy.special.voigt_profile, *parts)
    scale = math.sqrt(0.5) / sigma
    return faddeeva(Complex(x * scale, gamma * scale)).real * (scale / math.sqrt(math.pi))


def _build_several(ufunc: np.ufunc, *operands: Any) -> list[Value]:
    values = concrete(operands)
    if any(np.result_type(result).char != "d" for result in ufunc(*values)):
        raise TypeError("its results are not float64")
    if sum(map(is_pandas, values)) > 1:
        raise TypeError("several of them have labels")
    parts = [real_symbol(operand) for operand in operands]
    return [graph.apply(Output(ufunc, index), *parts) for index in range(ufunc.nout)]


@functools.cache
def _ufunc_rule(ufunc: np.ufunc) -> Rule | None:
    if ufunc.signature:
        return None
    if ufunc.nout > 1:
        return Rule(functools.partial(_build_several, ufunc))
    return Rule(functools.partial(_build, ufunc), elementwise=True, series=True, exact=True)


def call_ufunc(ufunc: np.ufunc, args: Any, kwargs: Any, function: Any = None) -> Any:
    """`function` is the operator, if that is how the ufunc was reached."""
    if ufunc in _TYPE_DEPENDENT and _depends_on_type(ufunc, args):
        raise Refusal(f"{ufunc.__name__} is given a type that depends on the parameters")
    is_plain = function or (graph.supports(ufunc) and ufunc.__name__ != "voigt_profile")
    if is_plain and not kwargs and len(args) == ufunc.nin:
        quick = None if ufunc.signature else _call_on_floats(ufunc, function or ufunc, args)
        if quick is not None:
            return quick
    if len(args) == ufunc.nin + 1:
        args, kwargs = args[:-1], {**kwargs, "out": args[-1]}
    name = f"numpy.{ufunc.__name__}" if hasattr(np, ufunc.__name__) else ufunc.__name__
    return call_library(name, function or ufunc, args, kwargs, _ufunc_rule(ufunc))


def _depends_on_type(ufunc: np.ufunc, args: Any) -> bool:
    """In NumPy, True + True is True, -True raises, and the reciprocal of 2 is 0."""
    for each in args:
        if type(each) is Traced and not each.loose <= _FLOATS:
            break
    else:
        return False
    if ufunc is np.reciprocal:
        return any(map(may_be_integer, args))
    widened = [
        type(each) is Traced and np.bool_ in each.loose and np.result_type(each.value).kind != "b"
        for each in args
    ]
    return any(widened) and all(
        is_widened or np.asarray(concrete(each)).dtype.kind == "b"
        for is_widened, each in zip(widened, args, strict=True)
    )


def _call_on_floats(ufunc: np.ufunc, function: Any, operands: Any) -> Any:
    """For numbers and plain float64 arrays; else None. Only here can Python's arithmetic raise."""
    values, parts = [], []
    is_python, has_float, has_traced = function is not ufunc, False, False
    loose: frozenset[type] = frozenset()
    for operand in operands:
        if type(operand) is np.ndarray:
            operand = current_form(operand)
        value = part = operand
        if type(operand) is Traced:
            if operand.mask is not None:
                return None
            value, part, has_traced = operand.value, operand.symbol, True
            if operand.loose:
                loose |= operand.loose
        kind = type(value)
        if kind is np.ndarray:
            if value.dtype.char != "d" or (value is not operand and operand.loose):
                return None
            is_python, part = False, symbol_of(value) if value is operand else part
        elif kind not in _NUMBERS:
            return None
        elif kind is np.float64 and (value is operand or operand.loose.isdisjoint(PYTHON_NUMBERS)):
            is_python = False
        has_float |= kind is not int and kind is not bool
        values.append(value)
        parts.append(part)
    if not has_traced or ufunc.nout != 1 or not (has_float or is_python):
        return None
    if not has_float and ufunc in _LOGICAL and ufunc not in (np.add, np.multiply):
        if ufunc is np.invert or int in map(type, values):
            raise Refusal("bitwise arithmetic on integers is not traced")
        ufunc = _LOGICAL[ufunc]
    symbol = real_ufunc(ufunc, parts)
    if is_python and ufunc in _DIVISIONS:
        result = _or_raise(function, values, [(graph.equal(parts[1], 0.0), ZeroDivisionError)])
    elif is_python and ufunc is np.power:
        result = _python_power(values, parts, symbol)
    else:
        result = function(*values)
    result = wrap(result, symbol)
    if loose and is_python and type(result) is Traced:
        is_truth = isinstance(result.value, bool | np.bool_)
        if is_truth:
            loose = frozenset({bool, np.bool_})
        elif ufunc is np.divide or any(map(_is_always_float, operands)):
            loose = frozenset(float if kind in (int, bool) else kind for kind in loose)
        result.loose = loose
    return result


def _is_always_float(operand: Any) -> bool:
    return isinstance(concrete(operand), float) and not may_be_integer(operand)


def _or_raise(function: Callable[..., Any], values: Any, failures: Failures) -> Any:
    try:
        result = function(*values)
    except (ArithmeticError, ValueError) as error:
        if not current().blocker():
            raise_where(failures, error)
            raise
        result = math.nan
    never_where(failures)
    return result


def _power_failures(base: Value, exponent: Value, result: Value) -> tuple[Value, Value, Value]:
    """A negative power of zero, a fractional power of a negative number, and overflow."""
    finite = both(graph.isfinite(base), graph.isfinite(exponent))
    is_fraction = graph.not_equal(exponent, graph.apply(np.floor, exponent))
    return (
        _all(exponent < 0, graph.equal(base, 0.0), finite),
        _all(is_fraction, base < 0, finite),
        _all(is_infinite(result), finite),
    )


def _all(*conditions: Value) -> Value:
    if any(not graph.is_variable(each) and not each for each in conditions):
        return 0.0
    return functools.reduce(both, conditions)


def _python_power(values: list[Any], parts: list[Value], symbol: Value) -> Any:
    of_zero, is_complex, overflow = _power_failures(parts[0], parts[1], symbol)
    result = _or_raise(pow, values, [(of_zero, ZeroDivisionError), (overflow, OverflowError)])
    if type(result) is complex:
        if not current().blocker():
            raise Refusal("a fractional power of a negative Python float is complex")
        result = math.nan
    current().assume(is_complex, False)
    return result


def _overflows(x: Value, result: Value) -> Failures:
    return [(both(is_infinite(result), graph.isfinite(x)), OverflowError)]


def _outside(test: Callable[[Value], Value]) -> Callable[..., Failures]:
    return lambda x, *_: [(test(x), ValueError)]


def _at_poles(x: Value, result: Value) -> Failures:
    pole = both(x <= 0, graph.equal(x, graph.apply(np.floor, x)))
    return [(both(pole, graph.isfinite(x)), ValueError), *_overflows(x, result)]


def _pow_failures(base: Value, exponent: Value, result: Value) -> Failures:
    of_zero, is_complex, overflow = _power_failures(base, exponent, result)
    return [(symbols.either(of_zero, is_complex), ValueError), (overflow, OverflowError)]


def _fmod_failures(x: Value, y: Value, result: Value) -> Failures:
    return [(_all(graph.isnan(result), graph.equal(x, x), graph.equal(y, y)), ValueError)]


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
    return wrap(_or_raise(function, concrete(args), failures(*parts, symbol)), symbol)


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
