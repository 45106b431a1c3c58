"""Reading and assigning the elements of arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Raised, Refusal
from fastmcmc.tracing.purity import is_pandas
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.storage import Storage
from fastmcmc.tracing.values.symbols import Symbol, any_of, both, either
from fastmcmc.tracing.values.traced import (
    Traced,
    concrete,
    converted,
    current_form,
    freeze,
    gather,
    loosened,
    may_be_integer,
    owned,
    pinned,
    root_of,
    selection,
    symbol_of,
    with_fixed_length,
    wrap,
)


def moved(array: Traced, value: Any, move: Callable[[np.ndarray], Any]) -> Any:
    """`value`, which is `move(array)` and only picks elements: a view if NumPy made one."""
    if not isinstance(array.value, np.ndarray):
        return wrap(value, symbols.rearranged(symbol_of(array), lambda i: np.asarray(move(i))))
    if array.mask is not None:
        return moved(with_fixed_length(array), value, move)
    if value is array.value:
        return array
    index = move(array.indices())
    if isinstance(value, np.ndarray) and np.may_share_memory(value, array.value):
        return array.view(value, np.asarray(index))
    result = wrap(value, array.read(index))
    return loosened(result) if may_be_integer(array) else result


def get_item(array: Any, key: Any, *, is_kept: bool = True) -> Any:
    """`array[key]`. `is_kept` is false if the result is dropped before the array can change."""
    array = current_form(array)
    found: list[Traced] = []
    if type(key) is not int:
        key = gather(key, found)
    if found:
        return _get_varying(array, key, is_kept)
    if type(array) is Traced and array.mask is not None:
        array = with_fixed_length(array)
    try:
        value = (array.value if type(array) is Traced else array)[key]
    except (IndexError, KeyError) as error:
        raise Raised(error) from None
    if type(array) is not Traced:
        is_new = type(value) is np.ndarray and value.base is None and array.dtype != object
        return current().made(value) if is_new else value
    if type(key) is int and type(array.value) is np.ndarray and type(value) is np.float64:
        if array.storage is None and not array.loose:  # as in `a, b = theta`, and in most loops
            return wrap(value, graph.element(array.symbol, key % len(array.value)))
    elif is_pandas(array.value):
        return moved(array, value, lambda places: _labelled(array.value, places)[key])
    return moved(array, value, lambda places: places[key])


def _labelled(series: Any, places: np.ndarray) -> Any:
    return type(series)(places, *series.axes)


def _mask_for(array: Any, key: Any) -> Traced | None:
    """A key that selects elements, in their order, as a flat traced mask; else None."""
    shape = np.shape(concrete(array))
    if is_pandas(concrete(array)) and len(shape) > 1:
        raise Refusal("a DataFrame is indexed by a value that depends on the parameters")
    if type(key) is tuple and len(key) == 1:
        key = key[0]
    if type(key) is slice and len(shape) == 1 and key.step is None:
        if any(np.asarray(concrete(end)).dtype.kind not in "iuO" for end in (key.start, key.stop)):
            return None
        places, length = np.arange(shape[0], dtype=float), shape[0]
        chosen, inside = np.zeros(shape, dtype=bool), 1.0
        chosen[concrete(key)] = True
        for end, compare in (key.start, np.greater_equal), (key.stop, np.less):
            if end is not None:
                limit = symbol_of(end)
                limit = graph.where(limit < 0, limit + length, limit)
                inside = both(inside, graph.apply(compare, places, limit))
        return Traced(chosen, inside)
    if type(key) is not Traced or np.ndim(key.value) == 0:
        return None
    if (
        is_pandas(key.value)
        and is_pandas(concrete(array))
        and not key.value.index.equals(concrete(array).index)
    ):
        raise Refusal("a mask has other labels than the Series that it selects from")
    if key.mask is None and key.value.dtype == bool and key.value.shape == shape:
        return Traced(np.array(key.value).ravel(), graph.reshape(key.symbol, (key.value.size,)))
    if key.mask is not None and key.mask.value.shape == shape and key.value.dtype.kind == "i":
        is_nonzero = not graph.is_variable(key.symbol) and np.array_equal(key.symbol, range(*shape))
        return key.mask if is_nonzero else None
    return None


def same_mask(a: Traced | None, b: Traced | None) -> bool:
    return a is not None and b is not None and a.symbol is b.symbol


def _get_varying(array: Any, key: Any, is_kept: bool) -> Any:
    data = concrete(array)
    if type(array) is Traced and array.mask is not None:
        if type(key) is Traced and same_mask(array.mask, key.mask) and key.value.dtype == bool:
            chosen = array.mask.value.copy()
            chosen[array.mask.value] = key.value
            narrower = Traced(chosen, both(array.mask.symbol, key.symbol))
            return selection(data[key.value], array.symbol, narrower)
        array = with_fixed_length(array)
    is_numeric = getattr(getattr(data, "dtype", None), "kind", "O") in "biufc"
    if is_numeric and (mask := _mask_for(array, key)) is not None:
        result = selection(
            data[concrete(key)].copy(), symbols.reshape(symbol_of(array), (data.size,)), mask
        )
        if type(key) is slice and is_kept and isinstance(data, np.ndarray):
            # NumPy makes a view, which a selection cannot be.
            freeze(array, Refusal("it assigns to an array with a slice of varying length"))
            result.born = -1
        return result
    parts = key if type(key) is tuple else (key,)
    if is_numeric and isinstance(data, np.ndarray) and all(map(_is_plain_index, parts)):
        return _look_up(array, parts, is_kept)
    return get_item(array, _pinned_key(key))


def _is_plain_index(part: Any) -> bool:
    """Whether it takes one axis, by a constant slice or by integers."""
    found: list[Traced] = []
    gather(part, found)
    if type(part) is slice:
        return not found
    is_whole = all(each.mask is None for each in found)
    return is_whole and np.asarray(concrete(part)).dtype.kind in "iu"


def _pinned_key(key: Any) -> Any:
    if type(key) is slice:
        return slice(pinned(key.start), pinned(key.stop), pinned(key.step))
    return type(key)(map(_pinned_key, key)) if type(key) in (tuple, list) else pinned(key)


def _varying_places(data: np.ndarray, parts: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    """The symbol of the flat indices that a key picks, and a key that is safe to use here."""
    control, offset, outside, is_outside = current(), 0.0, 0.0, False
    zeros, safe = list(parts), list(concrete(parts))
    for axis, part in enumerate(parts):
        if type(part) is slice:
            continue
        index, length = symbol_of(part), data.shape[axis]
        outside = either(outside, any_of(either(index < -length, index >= length)))
        offset = offset + graph.where(index < 0, index + length, index) * np.prod(
            data.shape[axis + 1 :]
        )
        value = np.asarray(safe[axis])
        is_outside |= bool(((value < -length) | (value >= length)).any())
        zeros[axis], safe[axis] = np.zeros_like(value), np.clip(value, -length, length - 1)
    if is_outside and not control.blocker():
        control.assume(outside, True)
        raise Raised(IndexError("index out of bounds"))
    control.assume(outside, False, else_raises=True)
    # The axes of the indices stay where they are if they are neighbours, and otherwise go first.
    axes = [axis for axis, part in enumerate(parts) if type(part) is not slice]
    starts = graph.flat_indices(data.shape)[tuple(zeros)]
    shape = graph.shape_of(offset)
    before = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    offset = graph.reshape(offset, shape + (1,) * (np.ndim(starts) - before - len(shape)))
    return offset + starts, tuple(safe)


def _look_up(array: Any, parts: tuple[Any, ...], is_kept: bool) -> Any:
    data = concrete(array)
    places, safe = _varying_places(data, parts)
    value = data[safe]
    is_view = isinstance(value, np.ndarray) and np.may_share_memory(value, data)
    symbol = symbols.each_part(lambda part: graph.lookup(part, places), symbol_of(array))
    result = wrap(value.copy() if is_view else value, symbol)
    if is_view and is_kept:
        for each in array, result:
            freeze(each, Refusal("it assigns to an array with a view at a varying index"))
    return result


def stays_plain(array: Any) -> bool:
    """Check that an array may be changed now, and say if constants may go straight into it."""
    control = current()
    if type(array) is Traced:
        return False
    root = root_of(array)
    if not array.flags.writeable:
        for candidate in array, root:
            if control.outside.original(candidate) is not None:
                raise control.outside.use_as_buffer(candidate)
        raise Refusal("it changes an array that is read-only or outlives the call")
    if id(root) in control.frozen:
        raise control.frozen[id(root)][1]
    return not control.change_is_conditional(control.birth(root))


def as_target(array: Any) -> Traced:
    """The traced form of an array that is about to be assigned traced values."""
    if type(array) is not Traced:
        stays_plain(array)
        root = root_of(array)
        if type(array) is not np.ndarray or type(root) is not np.ndarray:
            raise Refusal(f"assignment to a {type(array).__name__} is not traced")
        current().assigned[id(root)] = Traced(root, owned(symbol_of(root)), current().birth(root))
        array = current_form(array)
    if array.mask is not None or not isinstance(array.value, np.ndarray):
        raise Refusal("assignment to a Series or to a selection of varying length is not traced")
    if frozen := array.storages()[0].frozen:
        raise frozen
    return array


def open_buffer(buffer: Any) -> Traced:
    """This run's version of an outside array that the function assigns to."""
    array = Traced(np.array(buffer.copy), None)
    array.storage = symbols.each_part(lambda part: Storage(part, 0, buffer), symbol_of(buffer.copy))
    return array


def set_item(array: Any, key: Any, value: Any) -> None:
    array = current_form(array)
    in_key: list[Traced] = []
    in_value: list[Traced] = []
    key, value = gather(key, in_key), gather(value, in_value)
    if not (in_key or in_value) and stays_plain(array):
        array[key] = value
        return
    array = as_target(array)
    if not in_key:
        value = with_fixed_length(value)
        index = array.index if key is Ellipsis else array.indices()[key]
        return store(array, index, _stored(array, symbol_of(value), value), key, concrete(value))
    mask = _mask_for(array, key)
    parts = key if type(key) is tuple else (key,)
    is_number = np.ndim(concrete(value)) == 0
    if mask is not None and (is_number or (type(value) is Traced and same_mask(value.mask, mask))):
        chosen = graph.reshape(mask.symbol, array.value.shape)
        new = symbol_of(value) if is_number else symbols.reshape(value.symbol, array.value.shape)
        key = concrete(key)
    elif is_number and len(parts) == array.value.ndim and all(map(_is_one_integer, parts)):
        place, key = _varying_places(array.value, parts)
        chosen, new = graph.equal(graph.flat_indices(array.value.shape), place), symbol_of(value)
    else:
        return set_item(array, _pinned_key(key), value)
    new = _stored(array, symbols.select(chosen, new, array.symbol), value)
    store(array, array.index, new, key, concrete(value))


def _is_one_integer(part: Any) -> bool:
    return isinstance(concrete(part), int | np.integer) and not isinstance(concrete(part), bool)


def _stored(array: Traced, symbol: Symbol, value: Any) -> Symbol:
    return converted(symbol, concrete(value), array.value.dtype)


def store(array: Traced, index: Any, symbol: Symbol, key: Any, value: Any) -> None:
    """Write `symbol` at flat places of the storage, and `value` at `key` of the real array."""
    control, storages = current(), array.storages()
    shape = symbols.shape_of(symbol)
    extra = len(shape) - (array.value.ndim if index is None else np.ndim(index))
    if extra > 0:
        symbol = symbols.reshape(symbol, shape[extra:])
    holds = True
    if control.change_is_conditional(storages[0].born):
        reached = control.reached()
        symbol, holds = symbols.select(reached.node, symbol, array.read(index)), reached.holds
    parts = symbols.as_complex(symbol) if len(storages) == 2 else (symbol,)
    for storage, part in zip(storages, parts, strict=True):
        storage.write(index, owned(part))
    if holds:
        array.value[key] = value
