"""Calling the user's function, and reading the values and blobs that it returns."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.errors import attach_point
from fastmcmc.targets.returns import read_values

LOST_BLOBS = "the function must return blobs wherever the log-probability is finite, or nowhere"
MISSING_BLOBS = (
    "the function returns blobs, but the walkers have none: return blobs wherever the "
    "log-probability is finite, and give a starting State either both log_prob and blobs or neither"
)


class FunctionWrapper:
    """`f` with its `args` and `kwargs`, in a form that a pool can send to its workers."""

    def __init__(self, f: Callable[..., Any], args: Any = None, kwargs: Any = None) -> None:
        self.f, self.args, self.kwargs = f, [] if args is None else args, kwargs or {}

    def __call__(self, x: Any) -> Any:
        try:
            return self.f(x, *self.args, **self.kwargs)
        except Exception as error:
            note_point(error, x)
            raise


def note_point(error: BaseException, x: Any) -> None:
    if isinstance(x, np.ndarray) and x.ndim == 1:
        attach_point(error, Layout({"x": x.shape}), x)
    else:
        error.add_note(f"fastmcmc: raised by the function at {x}")


def index_by_name(names: Any, ndim: int) -> dict[str, Any]:
    """The index, or list of indices, of each name. Scripts expect `AssertionError` of bad ones."""
    if isinstance(names, Mapping):
        indices = dict(names)
    else:
        indices = {name: index for index, name in enumerate(names)}
        if len(indices) != len(names):
            raise AssertionError(f"parameter_names has duplicates: {names}")
    covered = {int(i) for index in indices.values() for i in np.ravel(index)}
    if covered != set(range(ndim)):
        raise AssertionError(f"parameter_names must cover parameters 0 to {ndim - 1}, got {names}")
    return indices


def named(x: Any, indices: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x[index] for name, index in indices.items()}


def ndarray_to_list_of_dicts(x: Any, key_map: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each row of `x` as a dict, given the index or indices of each name."""
    return [named(row, key_map) for row in x]


def refuse(position: Array, value: float) -> NoReturn:
    """Scripts match the first words of these messages."""
    if not np.isfinite(position).all():
        kind = "NaN" if np.isnan(position).any() else "infinite"
        raise ValueError(
            f"At least one parameter value was {kind}: {position}. Walkers run off like this "
            "when the posterior is improper."
        )
    raise ValueError(
        f"Probability function returned {'NaN' if np.isnan(value) else '+inf'} at {position}; it "
        "must be finite, or -inf to reject the point"
    )


def has_blobs(returned: Any) -> bool:
    if isinstance(returned, tuple | list):
        return len(returned) > 1
    return isinstance(returned, np.ndarray) and returned.ndim > 0 and len(returned) > 1


def read_results(results: Any, count: int, dtype: Any) -> tuple[Array, Any]:
    """The values and the blobs, or None, from what the function returned for `count` points."""
    if isinstance(results, np.ndarray) and results.ndim < 2 and not results.dtype.hasobject:
        return read_values(results, count), None
    results = list(results)
    if len(results) != count:
        raise ValueError(f"expected a result for each of {count} points, got {len(results)}")
    kinds = set(map(type, results))
    if kinds <= {float, np.float64}:
        return np.array(results), None
    if kinds != {tuple}:
        results = [tuple(result) if has_blobs(result) else (result,) for result in results]
    values = np.array(
        [r[0] if isinstance(r[0], float) else read_values(r[0], 1)[0] for r in results]
    )
    blobs = [result[1:] for result in results]
    return values, gather_blobs(blobs, values, dtype) if any(blobs) else None


def gather_blobs(blobs: list[tuple[Any, ...]], values: Array, dtype: Any) -> Any:
    """Rejected points often carry a placeholder or nothing, so the others set the type."""
    if math.isfinite(sum(values.tolist())) and all(blobs):
        return blob_array(blobs, dtype)
    counted = [i for i, value in enumerate(values.tolist()) if math.isfinite(value)]
    if not all(blobs[i] for i in counted):
        raise ValueError(LOST_BLOBS)
    try:
        found = blob_array([blobs[i] for i in counted] or [next(filter(None, blobs))], dtype)
    except (TypeError, ValueError, OverflowError):
        if counted:
            raise
        found = np.zeros(1, dtype)
    filler = {"f": np.nan, "O": None}.get(found.dtype.kind, 0)
    array = np.full((len(blobs), *found.shape[1:]), filler, found.dtype)
    array[counted] = found
    for i in set(range(len(blobs))).difference(counted):
        with suppress(TypeError, ValueError, OverflowError):
            array[i : i + 1] = blob_array(blobs[i : i + 1], found.dtype)
    return array


def blob_array(blobs: Sequence[Any], dtype: Any) -> Any:
    """An array (point, ...) without axes of length one. Text and ragged blobs become objects."""
    try:
        array = np.array(blobs, dtype)
    except ValueError as error:
        if dtype is not None:
            raise ValueError(f"blobs must keep their shape and fit {dtype}: {error}") from None
        array = np.array(blobs, object)
    if dtype is None and array.dtype.kind in "SU":
        array = np.array(blobs, object)
    return array.reshape(len(array), *(length for length in array.shape[1:] if length != 1))


def count_numbers(dtype: np.dtype) -> float:
    """How many real numbers make up an item; inf if it holds anything else."""
    if dtype.names:
        return sum(count_numbers(dtype[name]) for name in dtype.names)
    if dtype.shape:
        return math.prod(dtype.shape) * count_numbers(dtype.base)
    return 1 if dtype.kind in "biuf" and dtype.itemsize <= 8 else math.inf


def fill_blobs(blobs: Any, numbers: Array) -> None:
    """Set an array (point, ...) of any numeric type from a row of numbers for each point."""
    if not blobs.dtype.names:
        blobs[...] = numbers.reshape(blobs.shape)
        return
    start = 0
    for name in blobs.dtype.names:
        stop = start + int(count_numbers(blobs.dtype[name]))
        fill_blobs(blobs[name], numbers[:, start:stop])
        start = stop
