"""A function of the parameters, at every draw."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_count
from fastmcmc.parameters.layout import Layout
from fastmcmc.seeds import Seed, private_sequence, spawn_streams
from fastmcmc.targets.errors import attach_point
from fastmcmc.targets.model import Model
from mcmc_core.random import as_generator

BLOCK = 1000  # draws in a call of a vectorised function, and at most in a task


def map_draws(
    function: Callable[..., Any],
    draws: Array,
    layout: Layout,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    seed: Seed = None,
    vectorized: bool = False,
    workers: int | None = None,
    executor: Any = None,
) -> Any:
    if not callable(function):
        raise TypeError(f"expected a function of the parameters, got {type(function).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, such as (data,); got {type(args).__name__}")
    workers = None if workers is None else as_count(workers, "workers")
    parallel = executor is not None or (workers or 1) > 1
    points, model = draws.reshape(-1, layout.size), Model(function, layout, (*args,), kwargs or {})
    named = takes_rng(function)
    streams = None
    if seed is not None or (named and "rng" not in model.kwargs):
        streams = spawn_streams(private_sequence(seed), len(points))
    size = BLOCK if vectorized or not parallel else max(1, min(BLOCK, len(points) // 256))
    blocks = [
        (points[start : start + size], None if streams is None else streams[start : start + size])
        for start in range(0, len(points), size)
    ]
    context, found = (model, vectorized, named), Collector(len(points))
    with ExitStack() as stack:
        outcomes: Iterator[Any] = (call_block(block, *context) for block in blocks)
        if parallel:
            from fastmcmc.parallel.pool import Job, Pool

            pool = stack.enter_context(Pool(Job([call_block], context, {}), executor, workers))
            outcomes = iter(pool.map(blocks))
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            found.add(outcome)
    shaped = {
        name: array.reshape(draws.shape[:2] + array.shape[1:])
        for name, array in found.arrays.items()
    }
    return assemble(shaped)


def takes_rng(function: Callable[..., Any]) -> inspect.Parameter | None:
    try:
        return inspect.signature(function).parameters.get("rng")
    except (TypeError, ValueError):  # functions written in C may have no signature
        return None


def call_block(
    block: tuple[Array, np.ndarray | None], model: Model, vectorized: bool, named: Any
) -> dict[Any, np.ndarray]:
    """Each draw has a random stream of its own, so the way that they are shared out is moot."""
    points, streams = block
    words = np.ones(4, dtype=np.uint64)
    args, kwargs = model.args, model.kwargs
    if streams is not None:
        rng = as_generator(words)
        second = not named or list(inspect.signature(model.function).parameters)[1:2] == ["rng"]
        if second and not (named and named.kind == named.KEYWORD_ONLY):
            args = (rng, *args)
        else:
            kwargs = {**kwargs, "rng": rng}
    found = Collector(len(points))
    for i, point in enumerate([points] if vectorized else points):
        if streams is not None:
            words[:] = streams[i]
        try:
            returned = model.function(model.layout.unpack(point.copy()), *args, **kwargs)
        except Exception as error:
            attach_point(error, model.layout, points[i])
            raise
        parts = take_apart(returned)
        if vectorized and any(part.shape[:1] != (len(points),) for part in parts.values()):
            raise ValueError(
                f"a vectorized function must return one row for each of its {len(points)} draws, "
                f"got shapes {[part.shape for part in parts.values()]}"
            )
        found.add(parts if vectorized else {name: part[None] for name, part in parts.items()})
    return found.arrays


def take_apart(returned: Any) -> dict[Any, np.ndarray]:
    """Arrays by name: a dict's own, a 1-tuple of the place in a tuple, or None for a lone one."""
    if isinstance(returned, tuple):
        returned = {(place,): part for place, part in enumerate(returned)}
    parts = returned if isinstance(returned, Mapping) else {None: returned}
    arrays = {name: np.asarray(part) for name, part in parts.items()}
    if not arrays or any(array.dtype.hasobject for array in arrays.values()):
        raise TypeError(
            f"the function must return numbers, or a dict or tuple of them; got {returned!r}"
        )
    return arrays


def assemble(arrays: dict[Any, Any]) -> Any:
    if (0,) in arrays:
        return tuple(arrays.values())
    return arrays.get(None, arrays)


class Collector:
    """Fills arrays of `count` rows, whose shapes are those of the first rows that it is given."""

    def __init__(self, count: int) -> None:
        self.count, self.filled = count, 0
        self.arrays: dict[Any, np.ndarray] = {}

    def add(self, parts: dict[Any, np.ndarray]) -> None:
        if not self.filled:
            self.arrays = {
                name: np.zeros((self.count, *part.shape[1:]), part.dtype)
                for name, part in parts.items()
            }
        for name, part in parts.items():
            array = self.arrays.get(name)
            if array is None or array.shape[1:] != part.shape[1:] or len(parts) != len(self.arrays):
                first, now = ({k: v.shape[1:] for k, v in d.items()} for d in (self.arrays, parts))
                raise ValueError(
                    "the function must return the same names and shapes at every draw: first "
                    f"{assemble(first)}, then {assemble(now)}"
                )
            if part.dtype != array.dtype:  # such as 0 at one draw and 0.5 at the next
                array = self.arrays[name] = array.astype(np.result_type(array, part), copy=False)
            array[self.filled : self.filled + len(part)] = part
        self.filled += len(part)
