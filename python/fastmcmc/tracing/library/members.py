"""The attributes and methods of arrays, numbers, Series and other library objects."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Raised, Refusal
from fastmcmc.tracing.library.frames import Groups, as_table, is_frame, rearranged_series
from fastmcmc.tracing.library.registry import RULES, NoRule, Rule, call_library, call_on_constants
from fastmcmc.tracing.library.shapes import as_array, real_part
from fastmcmc.tracing.library.stand_ins import ADAPTERS, StandIn
from fastmcmc.tracing.library.ufuncs import call_ufunc
from fastmcmc.tracing.purity import is_pandas, is_pure_method
from fastmcmc.tracing.values import arrays
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import negation
from fastmcmc.tracing.values.traced import (
    Traced,
    concrete,
    constant,
    current_form,
    describe,
    gather,
    may_be_integer,
    real_symbol,
    with_fixed_length,
    wrap,
)


def truth(value: Traced) -> Any:
    if type(value.value) in (bool, np.bool_):
        return wrap(bool(value.value), value.symbol)
    holds = call_on_constants(bool, (value.value,), {})
    return wrap(holds, graph.truth(graph.reshape(real_symbol(value), ())))


def negated(flag: Any) -> Any:
    return wrap(not flag.value, negation(flag.symbol)) if type(flag) is Traced else not flag


def _read_only(value: Any) -> Any:
    """An array that belongs to a library object must not be assigned to."""
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.view()
        value.flags.writeable = False
    return value


def get_attribute(owner: Any, name: str, method: Callable[[Any, str], Any]) -> Any:
    """`method(owner, name)` makes the interpreter's form of a bound method."""
    owner = current_form(owner)
    data = concrete(owner)
    try:
        value = getattr(data, name)
    except AttributeError as error:
        if type(owner) is Traced and owner.loose:
            raise Refusal(f"whether a number has {name!r} depends on the parameters") from None
        raise Raised(error) from None
    if name == "dtype" and may_be_integer(owner):
        raise Refusal("it asks for a dtype that depends on the parameters")
    member = getattr(type(data), name, None)
    if callable(member) and not isinstance(member, type):
        return method(owner, name)
    if name == "flat" and type(data) is np.ndarray and data.ndim:
        return _Flat(with_fixed_length(owner))
    if name in ("flat", "base", "data", "ctypes", "flags") and isinstance(data, np.ndarray):
        raise Refusal(f"the attribute {name!r} of an array is not traced")
    if type(owner) is not Traced:
        if isinstance(data, np.ndarray | np.generic) or is_pandas(data):
            return _read_only(value) if is_pandas(data) else value
        return current().outside.adopt(value)
    if is_pandas(data) and name in data.axes[-1] and not hasattr(type(data), name):
        return arrays.get_item(owner, name)
    if name in ("dtype", "ndim", "itemsize", "name", "__class__"):
        return value
    if name in ("shape", "size"):
        return call_library(f"numpy.{name}", getattr(np, name), (owner,), {})
    if name in ("real", "imag"):
        return real_part(getattr(np, name), owner, int(name == "imag"))
    if name == "T":
        return owner if np.ndim(data) < 2 else call_method(owner, "transpose", (), {})
    if name == "values":
        return as_array(owner)
    if name in ("iloc", "loc") and data.ndim == 1:
        return _Indexer(owner, name)
    if name == "index" and owner.mask is None:
        return value
    raise Refusal(f"the attribute {name!r} of a traced {describe(owner)} is not supported")


class _Flat(StandIn):
    """As in `K.flat[:: n + 1] += noise`."""

    methods = frozenset({"__getitem__", "__setitem__"})

    def __init__(self, array: Any) -> None:
        self.array = array

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        data = concrete(self.array)
        key = np.unravel_index(np.arange(data.size)[constant(args[0])], data.shape)
        if name == "__getitem__":
            return arrays.get_item(self.array, key)
        return arrays.set_item(self.array, key, args[1])


class _Indexer(StandIn):
    """The `iloc` or `loc` of a Series."""

    methods = frozenset({"__getitem__"})

    def __init__(self, series: Any, kind: str) -> None:
        self.series, self.kind = series, kind

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        if self.kind == "iloc" and isinstance(concrete(args[0]), int | np.integer):
            return arrays.get_item(as_array(self.series), args[0])
        if type(args[0]) is Traced and np.asarray(args[0].value).dtype == bool:
            return arrays.get_item(self.series, args[0])

        def pick(series: Any, key: Any) -> Any:
            return getattr(series, self.kind)[key]

        moving = Rule(rearranged_series, direct=True)
        return call_library(f"Series.{self.kind}", pick, (self.series, *args), {}, moving)


def get_item(owner: Any, key: Any) -> Any:
    """Of anything but an array or a builtin container."""
    found: list[Traced] = []
    key = gather(key, found)
    if not found:
        return _read_only(call_on_constants(lambda: owner[key], (), {}))
    if owner is np.r_ or owner is np.c_:
        parts = key if type(key) is tuple else (key,)
        if any(type(part) in (str, slice) for part in parts):
            raise Refusal("np.r_ and np.c_ are not traced with strings and slices")
        join = np.column_stack if owner is np.c_ else np.concatenate
        vectors = [call_library("numpy.atleast_1d", np.atleast_1d, (part,), {}) for part in parts]
        return call_library(f"numpy.{join.__name__}", join, (vectors,), {})
    if is_pandas(owner) and getattr(owner, "ndim", 0) == 1 and hasattr(owner, "iloc"):
        return arrays.get_item(owner, key) if found[0].value.dtype == bool else _refuse(owner)
    return _refuse(owner)


def _refuse(owner: Any) -> Any:
    raise Refusal(f"a {describe(owner)} is indexed by a value that depends on the parameters")


_AS_UFUNCS = {"abs": np.absolute, "conj": np.conjugate, "conjugate": np.conjugate, "isna": np.isnan}
_AS_OPERATORS = {
    "pow": np.power,
    "mul": np.multiply,
    "div": np.divide,
    "sub": np.subtract,
    "add": np.add,
}


def call_method(owner: Any, name: str, args: Any, kwargs: Any) -> Any:
    owner = current_form(owner)
    data = concrete(owner)
    if name == "fill" and isinstance(data, np.ndarray):
        return arrays.set_item(owner, ..., *args)
    if name == "sort" and isinstance(data, np.ndarray):
        return arrays.set_item(
            owner, ..., call_library("numpy.sort", np.sort, (owner, *args), kwargs)
        )
    if not is_pure_method(data, name):
        raise Refusal(f"it calls {describe(owner)}.{name}, which is not known to be pure")

    def function(receiver: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(receiver, name)(*args, **kwargs)

    label = f"{describe(owner)}.{name}"
    known = RULES.get(f"numpy.{name}")
    if is_pandas(data):
        known = RULES.get(f"pandas.{name}", known)
        if is_frame(data) and name in ("sum", "mean", "std", "var", "prod", "max", "min"):
            kwargs = kwargs if args else {"axis": 0, **kwargs}
        if name in ("std", "var"):
            kwargs = {"ddof": 1, **kwargs}
    elif not isinstance(data, np.ndarray | np.generic | int | float | complex) and name != "dot":
        known = None
    try:
        return call_library(label, function, (owner, *args), kwargs, known)
    except NoRule:
        pass
    if name in ("item", "tolist", "to_list") and not args:
        owner = as_array(with_fixed_length(owner))
        return _as_python(call_method(owner, "reshape", ((),), {}) if name == "item" else owner)
    if name == "assign":
        return as_table(owner).call(name, args, kwargs)
    if name == "groupby" and len(args) == 1 and data.ndim == 1:
        return Groups(owner, args[0], kwargs)
    if (ufunc := (_AS_UFUNCS | _AS_OPERATORS).get(name)) and not kwargs:
        return call_ufunc(ufunc, (owner, *args), {})
    for adapt in ADAPTERS:
        if (stand_in := adapt(data)) and name in stand_in.methods:
            return stand_in.call(name, args, kwargs)
    raise Refusal(f"{label} is not traced")


def _as_python(array: Any) -> Any:
    if type(array) is not Traced:
        return array.tolist()
    if np.ndim(array.value) == 0:
        return wrap(array.value.item(), array.symbol)
    return current().made([_as_python(arrays.get_item(array, i)) for i in range(len(array.value))])
