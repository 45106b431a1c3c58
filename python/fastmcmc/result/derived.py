"""A function of the parameters, at every draw."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from fastmcmc.arguments import Array, as_count
from fastmcmc.parallel.pool import Pool
from fastmcmc.parameters.layout import Layout
from fastmcmc.seeds import Seed, private_sequence, spawn_streams
from fastmcmc.targets.errors import attach_point
from fastmcmc.targets.model import Model
from fastmcmc.tracing.mapping import NativeMap
from mcmc_core.random import as_generator
from mcmc_core.worker import Job, snapshot

# Arrays by name: a dict's own, a 1-tuple of the place in a tuple, or None for a lone one.
Parts: TypeAlias = dict[Any, np.ndarray]

BLOCK = 1000  # draws in a call of a vectorised function, and at most in a task
TRACED_DRAWS = 4000  # fewer do not pay for a trace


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
    context, arrays, done = (model, vectorized, named), None, list[Parts]()
    if len(points) >= TRACED_DRAWS and streams is None and not (vectorized or parallel):
        done.append(call_block((points[:1], None), *context))
        arrays = call_natively(points, model, done[0])
    if arrays is None:
        size = BLOCK if vectorized or not parallel else max(1, min(BLOCK, len(points) // 256))
        shares = (slice(start, start + size) for start in range(len(done), len(points), size))
        blocks = [(points[share], None if streams is None else streams[share]) for share in shares]
        if parallel:
            with Pool(Job([call_block], context, {}), executor, workers) as pool:
                arrays = collect(pool.map(blocks), len(points))
        else:
            rest = (call_block(block, *context) for block in blocks)
            arrays = collect(chain(done, rest), len(points))
    return assemble({k: v.reshape(draws.shape[:2] + v.shape[1:]) for k, v in arrays.items()})


def call_natively(points: Array, model: Model, first: Parts) -> Parts | None:
    """None unless the function can be traced, and returns nothing but floats, as it did `first`."""
    if any(part.dtype != np.float64 for part in first.values()):
        return None
    function, names, lone = model.function, tuple(first), None in first
    keys = [name[0] for name in names] if (0,) in first else names
    labels = [str(place) for place in range(len(names))]

    def by_place(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        returned = function(x, *args, **kwargs)
        if lone:
            return {"0": returned}
        assert len(returned) == len(keys)
        return {label: returned[key] for label, key in zip(labels, keys, strict=True)}

    shapes = (part.shape[1:] for part in first.values())
    outputs = Layout(dict(zip(labels, shapes, strict=True)), is_dict=True)
    found = NativeMap(replace(model, function=by_place), points[0], outputs)(points)
    if found is None:
        return None
    return dict(zip(names, map(np.ascontiguousarray, outputs.unpack(found).values()), strict=True))


def takes_rng(function: Callable[..., Any]) -> inspect.Parameter | None:
    try:
        return inspect.signature(function).parameters.get("rng")
    except (TypeError, ValueError):  # functions written in C may have no signature
        return None


def call_block(
    block: tuple[Array, np.ndarray | None], model: Model, vectorized: bool, named: Any
) -> Parts:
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
    function, returns = model.function, []
    given = model.layout.unpack(points.copy())
    if vectorized:
        given = [given]
    elif model.layout.is_dict:
        rows = zip(*given.values(), strict=True)
        given = [dict(zip(given, row, strict=True)) for row in rows]
    for i, x in enumerate(given):
        if streams is not None:
            words[:] = streams[i]
        try:
            returned = function(x, *args, **kwargs)
        except Exception as error:
            attach_point(error, model.layout, points[i])
            raise
        returns.append(returned if isinstance(returned, float) else snapshot(returned))
    if not vectorized:
        return stack(returns)
    parts = {name: as_array(part) for name, part in take_apart(returns[0]).items()}
    if any(part.shape[:1] != (len(points),) for part in parts.values()):
        raise ValueError(
            f"a vectorized function must return one row for each of its {len(points)} draws, "
            f"got shapes {[part.shape for part in parts.values()]}"
        )
    return parts


def take_apart(returned: Any) -> dict[Any, Any]:
    if isinstance(returned, tuple) and returned:
        return {(place,): part for place, part in enumerate(returned)}
    return dict(returned) if isinstance(returned, Mapping) and returned else {None: returned}


def as_array(part: Any) -> np.ndarray:
    if (array := np.asarray(part)).dtype.hasobject:
        raise TypeError(
            f"the function must return numbers, or a dict or tuple of them; got {part!r}"
        )
    return array


def assemble(parts: dict[Any, Any]) -> Any:
    return tuple(parts.values()) if (0,) in parts else parts.get(None, parts)


def stack(returns: list[Any]) -> Parts:
    """What the function returned at each draw, along a new first axis."""
    if set(map(type, returns)) <= {float, np.float64}:
        return {None: np.array(returns)}
    each = list(map(take_apart, returns))
    if set(map(len, each)) == {len(each[0])}:
        with suppress(KeyError, TypeError, ValueError):
            return {name: as_array([parts[name] for parts in each]) for name in each[0]}
    # They differ, or cannot be arrays; one at a time, the error says which.
    return collect(({k: as_array(v)[None] for k, v in parts.items()} for parts in each), len(each))


def collect(blocks: Iterable[Parts | Exception], count: int) -> Parts:
    """Blocks of rows, joined into arrays of `count` rows."""
    arrays, filled = Parts(), 0
    for parts in blocks:
        if isinstance(parts, Exception):
            raise parts
        arrays = arrays or {k: np.zeros((count, *v.shape[1:]), v.dtype) for k, v in parts.items()}
        first, now = ({k: v.shape[1:] for k, v in d.items()} for d in (arrays, parts))
        if first != now:
            raise ValueError(
                "the function must return the same names and shapes at every draw: first "
                f"{assemble(first)}, then {assemble(now)}"
            )
        for name, part in parts.items():
            # The type may widen, as from 0 at one draw to 0.5 at the next.
            arrays[name] = arrays[name].astype(np.result_type(arrays[name], part), copy=False)
            arrays[name][filled : filled + len(part)] = part
        filled += len(part)
    return arrays
