"""A value that depends on the parameters.

Beside its symbol it carries the real value at the point being traced, made by the real operations.
So types, dtypes, shapes, broadcasting and the rules for views are NumPy's own.
"""

import enum
from typing import Any, NoReturn

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal, Unusable
from fastmcmc.tracing.graph import Node, Value
from fastmcmc.tracing.purity import SCALARS, is_library_object, is_pandas
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.storage import Storage
from fastmcmc.tracing.values.symbols import Complex, Symbol

PYTHON_NUMBERS = (float, int, bool)
REAL_NUMBERS = frozenset({*PYTHON_NUMBERS, np.float64, np.bool_})
_SEQUENCES = (list, tuple)
_ONE_TYPE: frozenset[type] = frozenset()


class Traced:
    """`value` is a number, an array or a pandas Series.

    An array gets a `storage` when it is first viewed or assigned to; `index` then gives a view's
    flat places in it. A selection, such as `x[x > a]`, has a length that varies: its symbol keeps
    every element, and `mask` is the traced truth of which are there. Where a number's type
    depends on the parameters, as after `0 if x < 0 else x`, `loose` holds the possible types;
    so it does for an array that takes its dtype from such a number.
    """

    __slots__ = ("_symbol", "born", "index", "loose", "mask", "storage", "value")

    def __init__(self, value: Any, symbol: Symbol, born: int = 0) -> None:
        self.value = value
        self._symbol = symbol
        self.born = born
        self.storage: Any = None
        self.index: np.ndarray | None = None
        self.mask: Traced | None = None
        self.loose: frozenset[type] = _ONE_TYPE

    @property
    def symbol(self) -> Symbol:
        return self._symbol if self.storage is None else self.read(self.index)

    def read(self, index: Any) -> Symbol:
        return symbols.each_part(lambda part: part.read(index), self.storage)

    def storages(self) -> tuple[Storage, ...]:
        """One for a real array and two for a complex one, made if need be."""
        if self.storage is None:
            self.storage = symbols.each_part(lambda part: Storage(part, self.born), self._symbol)
        return self.storage if type(self.storage) is Complex else (self.storage,)

    def indices(self) -> np.ndarray:
        return self.storages()[0].indices if self.index is None else self.index

    def view(self, value: np.ndarray, index: np.ndarray | None) -> "Traced":
        self.storages()
        view = Traced(value, None, self.born)
        view.storage, view.index, view.loose = self.storage, index, self.loose
        return view

    def replace(self, other: "Traced") -> None:
        self.value, self._symbol = other.value, other.symbol

    def _escape(self, *_: Any, **__: Any) -> NoReturn:
        raise Refusal("a value that depends on the parameters is used where a constant is needed")

    __bool__ = __float__ = __index__ = __array__ = __iter__ = __format__ = __repr__ = _escape
    __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __hash__ = _escape


class VariableLength(BaseException):
    """An operation has met a selection, and needs to know its length."""


def root_of(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def current_form(value: Any) -> Any:
    """A plain array, as a traced one if traced values were assigned to its memory."""
    if type(value) is np.ndarray and (assigned := current().assigned):
        whole = assigned.get(id(root_of(value)))
        if whole is not None:
            return whole if value is whole.value else whole.view(value, _places(value, whole))
    return value


def _places(view: np.ndarray, whole: Traced) -> np.ndarray:
    root = whole.value
    if view.dtype != root.dtype:
        raise Refusal("it assigns to an array that is also viewed with another dtype")
    places = whole.indices()
    if not root.flags.c_contiguous:
        places = np.empty_like(root, dtype=np.intp)
        places[...] = whole.indices()
    size, offset = root.itemsize, view.ctypes.data - root.ctypes.data
    strides = [stride // size * places.itemsize for stride in view.strides]
    return np.ndarray(
        view.shape, np.intp, places.ravel("K"), offset // size * places.itemsize, strides
    )


def gather(value: Any, found: list[Traced]) -> Any:
    """Check that `value` is plain data throughout, and note the traced values in it."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if kind is np.ndarray:
        if value.dtype.hasobject and not SCALARS.issuperset(map(type, value.flat)):
            raise Refusal("an array of objects is not traced")
        value = current_form(value)
    if type(value) is Traced:
        found.append(value)
    elif kind in _SEQUENCES or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        if not SCALARS.issuperset(map(type, value)):
            return (list if kind is list else tuple)([gather(item, found) for item in value])
    elif kind is slice:
        return slice(*gather((value.start, value.stop, value.step), found))
    elif kind is dict:
        return {key: gather(item, found) for key, item in value.items()}
    elif kind is Unusable:
        raise value.signal
    elif id(value) in current().tables:
        column_by_column = Refusal("a DataFrame with traced columns is traced only by the column")
        raise getattr(current().tables[id(value)][1], "signal", column_by_column)
    elif not (kind is np.ndarray or is_constant_data(value)):
        raise Refusal(f"a {describe(value)} is passed to library code")
    return value


def is_constant_data(value: Any) -> bool:
    """Whether it is of one of the rarer types that library code may be handed."""
    if isinstance(value, type):
        return value in SCALARS or value.__module__ == "numpy"
    return (
        type(value) in (np.recarray, np.void, np.record, set, frozenset)
        or isinstance(value, enum.Enum)
        or is_pandas(value)
        or is_library_object(value)
    )


def describe(value: Any) -> str:
    name = type(concrete(value)).__name__
    return "function" if name in ("Closure", "Bound", "Method") else name


def concrete(value: Any) -> Any:
    """With each traced value replaced by what it is at this point."""
    kind = type(value)
    if kind is Traced:
        return value.value
    if kind in _SEQUENCES:
        return kind([concrete(item) for item in value])
    if kind is slice:
        return slice(concrete(value.start), concrete(value.stop), concrete(value.step))
    if kind is dict:
        return {key: concrete(item) for key, item in value.items()}
    return value


def may_be_integer(value: Any) -> bool:
    """Whether it is held as floating, though at some points Python has an integer."""
    return (
        type(value) is Traced
        and any(issubclass(kind, int | np.integer | np.bool_) for kind in value.loose)
        and np.asarray(value.value).dtype.kind == "f"
    )


def with_integers(value: Any) -> Any:
    """As `concrete`, but with an integer wherever there may be one."""
    if type(value) in _SEQUENCES:
        return type(value)(map(with_integers, value))
    return np.ones(np.shape(value.value), int)[()] if may_be_integer(value) else concrete(value)


def loosened(result: Any) -> Any:
    """Note that a floating result is an integer at some points, where a write would truncate."""
    if type(result) is Traced:
        result.loose |= {np.int64, np.float64}
    if isinstance(concrete(result), np.ndarray):
        advice = "it assigns to an array that holds integers at some points; write 0.0 for 0"
        freeze(result, Refusal(advice))
    return result


def symbol_of(value: Any) -> Symbol:
    """The symbol of anything that `np.asarray` takes, after `gather`."""
    kind = type(value)
    if kind is Traced:
        if value.mask is not None:
            raise VariableLength
        return value.symbol
    if kind is float or kind is np.float64:
        return np.float64(value)  # which divides by zero as arrays do
    if kind in _SEQUENCES and not SCALARS.issuperset(map(type, value)):
        parts = [symbol_of(item) for item in value]
        return symbols.reshape(symbols.join(parts), (len(parts), *symbols.shape_of(parts[0])))
    array = np.asarray(value)
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise Refusal(f"values of type {array.dtype} are not traced")
    if array.dtype.kind == "c":
        return Complex(array.real.astype(float), array.imag.astype(float))
    # The graph shares a large read-only array, which must then not be a view of a changing one.
    may_change = (
        array.base is not None and not array.flags.writeable and root_of(array).flags.writeable
    )
    return array.astype(float, copy=may_change)


def real_symbol(value: Any) -> Value:
    symbol = symbol_of(value)
    if type(symbol) is Complex:
        raise Refusal("it is not traced for complex values")
    return symbol


def owned(symbol: Symbol) -> Symbol:
    """A symbol that does not change if an array that it was made from does."""
    if type(symbol) is Node:
        return symbol
    return symbols.each_part(lambda part: part if type(part) is Node else np.array(part), symbol)


def constant(value: Any) -> Any:
    """An option that has to be the same for all parameters."""
    found: list[Traced] = []
    gather(value, found)
    if found:
        raise Refusal("an option or a grid of it depends on the parameters")
    return value


def wrap(value: Any, symbol: Symbol) -> Any:
    """Pair what an operation gave with its symbol. A symbol of None means that it is constant."""
    if type(symbol) is Node and symbol.value is None:
        if type(value) in REAL_NUMBERS and not symbol.shape:
            return Traced(value, symbol)
        if type(value) is np.ndarray and value.shape == symbol.shape and value.dtype.kind != "c":
            return Traced(value, symbol, current().clock)
    if symbol is None:
        return value
    if isinstance(value, _SEQUENCES):
        items = [wrap(*pair) for pair in zip(value, symbol, strict=True)]
        return items if type(value) is list else getattr(type(value), "_make", tuple)(items)
    if not symbols.is_variable(symbol):
        return current().made(value)
    if np.iscomplexobj(value):
        symbol = symbols.as_complex(symbol)
    elif type(symbol) is Complex:
        raise Refusal("a complex value is made real")
    return Traced(value, owned(symbols.broadcast_to(symbol, np.shape(value))), current().clock)


def selection(value: Any, symbol: Symbol, mask: Traced) -> Traced:
    """The elements of a flat symbol where `mask` holds."""
    traced = Traced(value, owned(symbols.broadcast_to(symbol, mask.value.shape)), current().clock)
    traced.mask = mask
    return traced


def pinned(traced: Any) -> Any:
    """The value of an integer or a truth value, which this path then takes as given."""
    if type(traced) is not Traced:
        return traced
    traced = with_fixed_length(traced)
    if np.asarray(traced.value).dtype.kind not in "biu":
        traced._escape()
    current().must_be_live()
    current().assume(symbols.any_of(graph.not_equal(traced.symbol, traced.value)), False)
    return traced.value.copy() if isinstance(traced.value, np.ndarray) else traced.value


def with_fixed_length(value: Any) -> Any:
    """With each selection in it taken to hold the elements that it holds at this point."""
    kind = type(value)
    if kind in _SEQUENCES:
        return kind([with_fixed_length(item) for item in value])
    if kind is not Traced or value.mask is None:
        return value
    places = np.flatnonzero(pinned(value.mask))
    fixed = Traced(value.value.copy(), symbols.take(value.symbol, places), current().clock)
    freeze(fixed, Refusal("it assigns to a selection whose length depends on the parameters"))
    return fixed


def freeze(array: Any, signal: BaseException) -> None:
    """Make any later write to the memory of this array raise `signal`."""
    array = current_form(array)
    if type(array) is not Traced:
        current().frozen[id(root_of(array))] = root_of(array), signal
    elif array.mask is None:
        for storage in array.storages():
            storage.frozen = signal


def converted(symbol: Symbol, value: Any, dtype: np.dtype) -> Symbol:
    """The symbol of `value.astype(dtype)`."""
    if dtype.char in "dD":
        return symbol.real if type(symbol) is Complex and dtype.char == "d" else symbol
    if type(symbol) is Complex or dtype.kind not in "biuf" or dtype.char in "eg":
        raise Refusal(f"a conversion to {dtype} is not traced")
    source = np.asarray(value)
    if np.can_cast(source.dtype, dtype):
        return symbol
    if dtype.kind == "b":
        return graph.truth(symbol)
    if dtype.kind == "f":
        return graph.to_float32(symbol)
    whole = graph.apply(np.trunc, symbol) if source.dtype.kind == "f" else symbol
    require_range(whole, np.trunc(source), dtype)
    return whole


def require_range(symbol: Value, value: Any, dtype: np.dtype) -> None:
    """Integers are held as floats, which neither wrap round nor are exact past 2**53."""
    limits = np.iinfo(dtype)
    low, high = float(max(limits.min, -(2**53))), float(min(limits.max, 2**53))
    if not np.all((value >= low) & (value <= high)) and not current().blocker():
        raise Refusal(f"a value is out of the range of {dtype}")
    inside = symbols.both(symbol >= low, symbol <= high)
    current().assume(symbols.any_of(symbols.negation(inside)), False)
