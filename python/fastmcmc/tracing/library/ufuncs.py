"""Ufuncs and operators, with NumPy's dtypes, pandas' labels and Python's exceptions."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Node, Value
from fastmcmc.tracing.graph.elementwise import UFUNCS, Output, elementwise
from fastmcmc.tracing.library.complex_numbers import COMPLEX_UFUNCS
from fastmcmc.tracing.library.python_errors import or_raise, python_power
from fastmcmc.tracing.library.registry import (
    Rule,
    call_library,
)
from fastmcmc.tracing.library.special_functions import COMPOSED, hankel, line_shape, voigt
from fastmcmc.tracing.purity import is_pandas, words
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Complex, Symbol, any_of
from fastmcmc.tracing.values.traced import (
    PYTHON_NUMBERS,
    Traced,
    concrete,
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


def real_ufunc(ufunc: np.ufunc, parts: list[Value]) -> Value:
    if ufunc in _DIRECT:
        return elementwise(_DIRECT[ufunc], *parts)
    first = parts[0]
    is_square = ufunc is np.square or (ufunc is np.power and _is_constant(parts[1], 2))
    if is_square and type(first) is Node and first.op.ufunc is np.hypot:  # abs(z)**2 needs no root
        return graph.square(first.args[0]) + graph.square(first.args[1])
    if ufunc.__name__ in COMPOSED:
        return COMPOSED[ufunc.__name__](*parts)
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
        return line_shape(symbols.as_complex(parts[0]), np.min(np.imag(values[0])))
    if ufunc.__name__ in ("hankel1", "hankel2"):
        return hankel(operands[0], operands[1], 1.0 if ufunc.__name__ == "hankel1" else -1.0)
    if ufunc.__name__ == "voigt_profile" and np.result_type(*map(np.asarray, values)) == "d":
        return voigt(parts, values)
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
        result = or_raise(function, values, [(graph.equal(parts[1], 0.0), ZeroDivisionError)])
    elif is_python and ufunc is np.power:
        result = python_power(values, parts, symbol)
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
