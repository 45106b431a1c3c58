"""The table of traced functions, by public name, and how a call goes through it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import LibraryFailure, Raised, Refusal
from fastmcmc.tracing.graph import Value
from fastmcmc.tracing.purity import is_pandas
from fastmcmc.tracing.values.arrays import same_mask, set_item
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.traced import (
    Traced,
    VariableLength,
    concrete,
    freeze,
    gather,
    loosened,
    may_be_integer,
    selection,
    with_fixed_length,
    with_integers,
    wrap,
)

Function = TypeVar("Function", bound=Callable[..., Any])
Failures = list[tuple[Value, type[Exception]]]


@dataclass(frozen=True)
class Rule:
    """How to trace one function. `build` takes the function's own arguments and gives a symbol.

    Other options than those that `build` names make the call fall back.
    """

    build: Callable[..., Any]
    # When it raises, in the order that it checks: `fails(*args)` gives (condition, exception type).
    fails: Callable[..., Failures] | None = None
    # `build(function, *args)` gives the finished value, and calls `function` itself if it wants to.
    direct: bool = False
    mutates: bool = False  # it is used even if all the arguments are constant
    elementwise: bool = False  # it applies to selections as it does to whole arrays
    series: bool = False  # it is right when the result is a pandas Series
    exact: bool = False  # it is right when the result has a narrow floating type


RULES: dict[str, Rule] = {}


class NoRule(BaseException):
    """A pure function has traced arguments, and is not in the table."""


def rule(names: str, **traits: Any) -> Callable[[Function], Function]:
    """Enter a function in the table. A name without a dot is one of NumPy's."""

    def enter(build: Function) -> Function:
        for name in names.split():
            RULES[name if "." in name else f"numpy.{name}"] = Rule(build, **traits)
        return build

    return enter


def call_library(
    name: str,
    function: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any],
    known: Rule | None = None,
) -> Any:
    """Call a pure function, whose arguments may be traced."""
    known = known or RULES.get(name)
    found: list[Traced] = []
    args = gather(tuple(args), found)
    if kwargs:
        kwargs = {
            key: gather(value, found)
            for key, value in kwargs.items()
            if not key.startswith("overwrite") and not (key == "out" and value is None)
        }
        if "output" in kwargs or "inplace" in kwargs:
            raise Refusal(f"{name} is asked to work in place")
        if "out" in kwargs:
            return _into(name, function, args, known, **kwargs)
    if not found and not (known and known.mutates):
        return call_on_constants(function, args, kwargs)
    if known is None:
        raise NoRule
    try:
        try:
            result = _apply(known, function, args, kwargs, found)
            is_loose = any(map(may_be_integer, found)) and not known.mutates
            return (
                loosened(result) if is_loose and _keeps_integers(function, args, kwargs) else result
            )
        except VariableLength:
            fixed = {key: with_fixed_length(value) for key, value in kwargs.items()}
            return call_library(name, function, with_fixed_length(args), fixed, known)
    except (Raised, graph.TooLargeError):
        raise
    except Exception as error:
        raise LibraryFailure(f"{name} is not traced with these arguments ({error})") from error


def _keeps_integers(function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> bool:
    """Whether its result is an integer when its arguments of varying type are."""
    try:
        result = function(*with_integers(args), **{k: with_integers(v) for k, v in kwargs.items()})
        return np.asarray(result).dtype.kind in "iu"
    except Exception:
        return False


def call_on_constants(function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> Any:
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        if "read-only" in str(error):
            raise Refusal("it changes an array that outlives the call") from error
        raise Raised(error) from None
    if not any(result is each for each in (*args, *kwargs.values())):
        current().made(result)
    return result


def _into(
    name: str, function: Any, args: Any, known: Any, /, out: Any, where: Any = True, **kwargs: Any
) -> Any:
    result = call_library(name, function, args, kwargs, known)
    if where is not True:
        if type(function) is not np.ufunc:
            raise Refusal(f"{name} is not traced with both `out` and `where`")
        result = call_library("numpy.where", np.where, (where, result, out), {})
    assign_result(out, result)
    return out


def assign_result(out: Any, result: Any) -> None:
    """What `out=` and the in-place operators do."""
    if not np.can_cast(np.result_type(concrete(result)), concrete(out).dtype, "same_kind"):
        raise Refusal(f"a result does not fit an array of type {concrete(out).dtype}")
    set_item(out, ..., result)


def _apply(known: Rule, function: Any, args: Any, kwargs: Any, found: list[Traced]) -> Any:
    if known.direct:
        return known.build(function, *args, **kwargs)
    try:
        value = function(*concrete(args), **(kwargs and concrete(kwargs)))
    except Exception as error:
        if known.fails:
            raise_where(known.fails(*args, **kwargs), error)
        raise
    if known.fails:
        never_where(known.fails(*args, **kwargs))
    if type(value) is not np.float64:
        value = _checked(known, value, found)
    mask = _shared_mask([*args, *kwargs.values()], found) if known.elementwise else None
    if mask is not None:
        whole = {key: _unmasked(each) for key, each in kwargs.items()}
        return selection(value, known.build(*map(_unmasked, args), **whole), mask)
    return wrap(value, known.build(*args, **kwargs))


def never_where(failures: Failures) -> None:
    for failed, _ in failures:
        current().assume(failed, False, else_raises=True)


def raise_where(failures: Failures, error: Exception) -> None:
    """Pass an exception on to the user's code, on a path that holds just where it is raised."""
    control = current()
    for failed, kind in failures:
        if type(error) is kind:
            control.must_be_live()
            control.assume(failed, True)
            raise Raised(error) from None
        control.assume(failed, False)


def _checked(known: Rule, value: Any, found: list[Traced]) -> Any:
    if is_pandas(value):
        kinds = [value.dtype] if value.ndim == 1 else list(value.dtypes)
        is_plain = all(isinstance(kind, np.dtype) and kind.char in "dl?" for kind in kinds)
        if not (known.series and is_plain and (value.ndim == 1 or known.elementwise)):
            raise TypeError(f"it gives a {type(value).__name__}")
    elif isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        raise TypeError(f"it gives a {type(value).__name__}")
    dtype = None if is_pandas(value) else getattr(value, "dtype", None)
    if (
        dtype is not None
        and dtype.char not in "dD?"
        and not (dtype.kind in "iu" or (known.exact and dtype.char == "f"))
    ):
        raise TypeError(f"it works in {dtype}")
    if type(value) is np.ndarray:
        for source in found:
            if value is source.value or (
                value.base is not None and np.may_share_memory(value, source.value)
            ):
                shared = Refusal("it assigns to an array that shares memory with another")
                value = value.copy()
                value.flags.writeable = False
                freeze(source, shared)
    return value


def _shared_mask(operands: list[Any], found: list[Traced]) -> Traced | None:
    masks = [each.mask for each in found if each.mask is not None]
    if not masks:
        return None
    labels = None
    for operand in operands:
        if type(operand) is Traced and operand.mask is not None:
            if not same_mask(operand.mask, masks[0]):
                raise VariableLength
            if is_pandas(operand.value):
                if labels is not None and not labels.equals(operand.value.index):
                    raise VariableLength
                labels = operand.value.index
        elif np.ndim(concrete(operand)):
            raise VariableLength
    return masks[0]


def _unmasked(operand: Any) -> Any:
    if type(operand) is not Traced or operand.mask is None:
        return operand
    return Traced(np.ones(operand.mask.value.shape, operand.value.dtype), operand.symbol)
