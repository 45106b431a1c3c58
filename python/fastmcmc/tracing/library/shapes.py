"""Functions that make arrays, or only move their elements about.

Most are traced by calling the function itself on arrays of indices.
"""

import functools
from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.library.registry import call_library, call_on_constants, rule
from fastmcmc.tracing.purity import is_pandas
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.arrays import get_item, moved, set_item
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Complex, Symbol
from fastmcmc.tracing.values.traced import (
    Traced,
    VariableLength,
    concrete,
    constant,
    converted,
    freeze,
    pinned,
    real_symbol,
    selection,
    symbol_of,
    wrap,
)


def _call(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(*concrete(args), **concrete(kwargs))


def _copied(source: Any, value: Any) -> Any:
    """`value`, which holds the elements of `source`, maybe in another dtype or more axes."""
    if is_pandas(value) and value.ndim != 1:
        raise TypeError("it gives a DataFrame")
    is_selection = type(source) is Traced and source.mask is not None and np.ndim(value) == 1
    symbol = source.symbol if is_selection else symbol_of(source)
    symbol = converted(symbol, concrete(source), np.asarray(value).dtype)
    if is_selection:
        return selection(value, symbol, source.mask)
    return wrap(value, symbols.reshape(symbol, np.shape(value)))


@rule(
    "array asarray asanyarray ascontiguousarray asfortranarray copy astype float64 float32 int64 "
    "int32 bool complex128 atleast_1d pandas.to_numpy",
    direct=True,
)
def convert(function: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    constant((args, kwargs))
    if function is np.atleast_1d and args:
        return tuple(convert(function, each) for each in (source, *args))
    value = _call(function, source, *args, **kwargs)
    if type(source) is Traced and isinstance(value, np.ndarray):
        if value is source.value:
            return source
        if np.may_share_memory(value, source.value):
            if not is_pandas(source.value):
                return moved(source, value, lambda places: places.reshape(value.shape))
            value = value.copy()
            value.flags.writeable = False
    return _copied(source, value)


def as_array(value: Any) -> Any:
    return call_library("numpy.asarray", np.asarray, (value,), {})


@rule(
    "reshape ravel flatten squeeze transpose swapaxes moveaxis rollaxis expand_dims atleast_2d "
    "atleast_3d broadcast_to flip flipud fliplr rot90 roll tile repeat diagonal delete resize "
    "matrix_transpose compress numpy.lib.stride_tricks.sliding_window_view",
    direct=True,
)
def _move(function: Any, array: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = (
        _pinned_options(args),
        dict(zip(kwargs, _pinned_options(kwargs.values()), strict=True)),
    )
    if any(isinstance(each, str) and each in "AKak" for each in (*args, *kwargs.values())):
        raise TypeError("the order depends on the layout in memory")
    value = _call(function, array, *args, **kwargs)
    if is_pandas(value):
        raise TypeError("it gives a Series")
    if type(array) is not Traced or is_pandas(array.value):
        array = as_array(array)
    if type(array) is not Traced:
        return value
    return moved(array, value, lambda places: function(places, *args, **kwargs))


def _pinned_options(options: Any) -> tuple[Any, ...]:
    return tuple(
        type(each)(_pinned_options(each)) if type(each) in (tuple, list) else pinned(each)
        for each in options
    )


@rule("split array_split hsplit vsplit unstack", direct=True)
def _split(function: Any, array: Any, *args: Any, **kwargs: Any) -> Any:
    array = as_array(array)
    symbol_of(array)
    constant((args, kwargs))
    values, places = (function(each, *args, **kwargs) for each in (array.value, array.indices()))
    return type(values)(map(array.view, values, places))


@rule("take", direct=True)
def _take(function: Any, array: Any, indices: Any, axis: int | None = None) -> Any:
    array = as_array(array)
    if axis is None:
        array, axis = call_library("numpy.ravel", np.ravel, (array,), {}), 0
    return get_item(array, (slice(None),) * (axis % concrete(array).ndim) + (as_array(indices),))


class _Pool:
    """Numbers the elements of several arrays from 1 up. Zero stands for itself."""

    def __init__(self) -> None:
        self.parts: list[Symbol] = []
        self.size = 1

    def add(self, array: Any) -> np.ndarray:
        self.parts.append(symbol_of(array))
        places = self.size + graph.flat_indices(symbols.shape_of(self.parts[-1]))
        self.size += places.size
        return places

    def add_nested(self, blocks: Any) -> Any:
        return list(map(self.add_nested, blocks)) if type(blocks) is list else self.add(blocks)

    def take(self, places: np.ndarray, value: Any) -> Any:
        if is_pandas(value) or value.dtype.char in "efF":
            raise TypeError(f"it gives a {type(value).__name__} of {value.dtype}")
        if places.all():
            return wrap(value, symbols.take(symbols.join(self.parts), places - 1))
        return wrap(value, symbols.take(symbols.join([0.0, *self.parts]), places))


@rule("concatenate concat stack hstack vstack dstack column_stack", direct=True)
def _join(function: Any, arrays: Any, axis: Any = ..., /, **kwargs: Any) -> Any:
    axis = kwargs.pop("axis", axis)
    if kwargs:
        raise TypeError(f"{', '.join(kwargs)} is given")
    options = {} if axis is ... else {"axis": constant(axis)}
    value = _call(function, arrays, **options)
    if type(arrays) not in (list, tuple):
        arrays = [get_item(arrays, i) for i in range(len(concrete(arrays)))]
    if value.ndim == 1 and any(type(a) is Traced and a.mask is not None for a in arrays):
        return _join_selections(arrays, value)
    pool = _Pool()
    return pool.take(function([pool.add(array) for array in arrays], **options), value)


def _join_selections(arrays: Any, value: np.ndarray) -> Traced:
    parts: list[Symbol] = []
    masks: list[Any] = []
    for array in arrays:
        if type(array) is Traced and array.mask is not None:
            parts.append(array.symbol)
            masks.append(array.mask)
        else:
            parts.append(symbol_of(array))
            masks.append(np.ones(np.size(concrete(array)), dtype=bool))
    mask = Traced(np.concatenate(concrete(masks)), symbols.join([symbol_of(m) for m in masks]))
    return selection(value, symbols.join(parts), mask)


@rule("append", direct=True)
def _append(function: Any, arr: Any, values: Any, axis: int | None = None) -> Any:
    return _join(np.concatenate, [arr, values], axis)


@rule("insert", direct=True)
def _insert(function: Any, arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    value, pool = _call(function, arr, constant(obj), values, axis), _Pool()
    return pool.take(
        function(
            pool.add(arr),
            obj,
            pool.add(_copied(values, np.asarray(concrete(values), value.dtype))),
            axis,
        ),
        value,
    )


@rule("block", direct=True)
def _block(function: Any, arrays: Any) -> Any:
    pool = _Pool()
    return pool.take(function(pool.add_nested(arrays)), _call(function, arrays))


@rule("scipy.linalg.block_diag scipy.linalg.toeplitz scipy.linalg.circulant", direct=True)
def _from_parts(function: Any, *arrays: Any) -> Any:
    value, pool = _call(function, *arrays), _Pool()
    if value.dtype.kind == "c":
        raise TypeError("it is complex")
    return pool.take(function(*map(pool.add, arrays)), value)


@rule("diag diagflat tril triu", direct=True)
def _with_zeros(function: Any, array: Any, k: int = 0) -> Any:
    if function is np.diag and np.ndim(concrete(array)) == 2:
        return _move(function, array, k)
    pool = _Pool()
    return pool.take(function(pool.add(array), constant(k)), _call(function, array, k))


@rule("pad", direct=True)
def _pad(function: Any, array: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Any:
    value, pool = _call(function, array, constant(pad_width), mode, **kwargs), _Pool()
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric") or value.dtype.kind != "f":
        raise TypeError(f"the mode is {mode!r}")
    if kwargs:
        kwargs = {"constant_values": pool.add(kwargs["constant_values"])}
    return pool.take(function(pool.add(array), pad_width, mode, **kwargs), value)


@rule("meshgrid broadcast_arrays", direct=True)
def _spread(function: Any, *arrays: Any, **kwargs: Any) -> Any:
    values = _call(function, *arrays, **constant(kwargs))
    parts = [symbol_of(array) for array in arrays]
    places = function(*(graph.flat_indices(symbols.shape_of(part)) for part in parts), **kwargs)
    if function is np.broadcast_arrays or not kwargs.get("copy", True):
        for array in arrays:
            if isinstance(concrete(array), np.ndarray):
                freeze(array, Refusal("it assigns to an array that was broadcast"))
    return wrap(type(values)(map(np.array, values)), list(map(symbols.take, parts, places)))


@rule("shape ndim size isscalar iscomplexobj isrealobj result_type iterable", direct=True)
def _describe(function: Any, array: Any, *args: Any, **kwargs: Any) -> Any:
    if type(array) is Traced and array.mask is not None and function in (np.shape, np.size):
        return (length(array),) if function is np.shape else length(array)
    if function in (np.shape, np.size):
        symbol_of(array)
    return _call(function, array, *args, **kwargs)


def length(array: Traced) -> Any:
    if array.mask is None:
        return call_on_constants(len, (array.value,), {})
    return wrap(len(array.value), graph.total(array.mask.symbol))


@rule("zeros_like ones_like empty_like", direct=True)
def _blank_like(function: Any, like: Any, *args: Any, **kwargs: Any) -> Any:
    return _full_like(np.full_like, like, int(function is np.ones_like), *args, **kwargs)


@rule("full_like", direct=True)
def _full_like(function: Any, like: Any, fill_value: Any, *args: Any, **kwargs: Any) -> Any:
    value = _call(function, like, fill_value, *constant(args), **constant(kwargs))
    symbol = converted(symbol_of(fill_value), concrete(fill_value), value.dtype)
    if type(like) is Traced and like.mask is not None:
        if np.ndim(concrete(fill_value)):
            raise VariableLength
        return selection(value, symbol, like.mask)
    return wrap(value, symbol)


@rule("full", direct=True)
def _full(function: Any, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = _call(function, *_pinned_options([shape]), fill_value, dtype)
    return wrap(value, converted(symbol_of(fill_value), concrete(fill_value), value.dtype))


@rule("zeros ones empty arange eye", direct=True)
def _sized(function: Any, *args: Any, **kwargs: Any) -> Any:
    return current().made(function(*_pinned_options(args), **constant(kwargs)))


@rule("linspace")
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Symbol:
    start, stop = real_symbol(start), real_symbol(stop)
    axes = len(np.broadcast_shapes(graph.shape_of(start), graph.shape_of(stop)))
    steps = np.arange(constant(num), dtype=float).reshape(-1, *(1,) * axes)
    points = steps * ((stop - start) / max(num - bool(endpoint), 1)) + start
    return graph.where(steps == num - 1, stop, points) if endpoint and num > 1 else points


@rule("logspace")
def _logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return graph.reshape(real_symbol(base), ()) ** _linspace(start, stop, num, endpoint)


@rule("real", direct=True)
def real_part(function: Any, array: Any, part: int = 0) -> Any:
    if type(array) is not Traced:
        array = as_array(array)
    value = function(array.value)
    if type(array.symbol) is not Complex:
        return array if part == 0 else value
    if array.mask is not None:
        return selection(value.copy(), array.symbol[part], array.mask)
    if not isinstance(value, np.ndarray):
        return wrap(value, array.symbol[part])
    view = array.view(value, array.index)
    view.storage = view.storage[part]
    return view


rule("imag", direct=True)(functools.partial(real_part, part=1))


@rule("nonzero flatnonzero", direct=True)
def nonzero(function: Any, array: Any) -> Any:
    array = as_array(array)
    if function is not np.flatnonzero and array.value.ndim != 1:
        return function(pinned(array))
    size = array.value.size
    mask = Traced(array.value.ravel() != 0, graph.reshape(graph.truth(real_symbol(array)), (size,)))
    places = selection(np.flatnonzero(array.value), np.arange(size, dtype=float), mask)
    return places if function is np.flatnonzero else (places,)


@rule("fill", direct=True, mutates=True)
def _fill(function: Any, array: Any, value: Any) -> None:
    set_item(array, ..., value)


@rule("copyto", direct=True, mutates=True)
def _copy_to(function: Any, dst: Any, src: Any, *, where: Any = True) -> None:
    set_item(dst, ..., call_library("numpy.where", np.where, (where, src, dst), {}))


@rule("fill_diagonal", direct=True, mutates=True)
def _fill_diagonal(function: Any, a: Any, val: Any) -> None:
    shape = concrete(a).shape
    set_item(a, (np.arange(min(shape)),) * len(shape), val)
