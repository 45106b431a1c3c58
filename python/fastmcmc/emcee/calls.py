"""Targets that call a sampler's function as Python.

Blobs may be any objects, so they are kept aside, and a point's output is a ticket for its own.
"""

from array import array
from functools import partial
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.emcee import function
from fastmcmc.emcee.function import FunctionWrapper
from fastmcmc.targets.returns import read_values
from mcmc_core.kernels.ensemble import StrictTarget
from mcmc_core.target import Target
from mcmc_core.targets.function import BatchTarget, FunctionTarget


class PythonCalls:
    """The core calls the function itself if it can, and otherwise `compute_log_prob`."""

    _target: Target

    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler
        self._kept: list[Any] = []  # each point's tuple, or each batch's (next ticket, array)
        self._key: Any = None

    def target(self, wrapper: FunctionWrapper, with_blobs: bool) -> Target:
        """For the sampler as it now is. Earlier tickets are void."""
        sampler = self._sampler
        self._kept.clear()
        self._is_direct = sampler.pool is None and not (
            sampler.vectorize or sampler.params_are_named or sampler._evaluates_itself
        )
        args, kwargs = (tuple(wrapper.args), dict(wrapper.kwargs)) if self._is_direct else ((), {})
        key = self._is_direct, with_blobs, *map(id, (wrapper.f, *args, *kwargs.values())), *kwargs
        if key == self._key:
            return self._target
        if self._is_direct:
            row = array("d", [0, 0])
            read = partial(read_with_blobs, self._kept, row) if with_blobs else read_value
            options = {"parts": None, "read": read, "failed": function.note_point}
            inner = FunctionTarget(
                wrapper.f, args, kwargs, sampler.ndim, outputs=int(with_blobs), **options
            )
        else:
            values = partial(compute_batch, sampler, self._kept if with_blobs else None)
            inner = BatchTarget(values, sampler.ndim, outputs=int(with_blobs))
        self._key, self._target = key, StrictTarget(inner, function.refuse)
        return self._target

    def fill_blobs(self, blobs: Any, tickets: Any) -> None:
        """Set an array (point, ...) to the blobs of these tickets."""
        kept = self._kept
        if self._is_direct:
            parts = [function.blob_array([kept[i] for i in tickets.tolist()], blobs.dtype)]
        else:
            parts = [part for _, part in kept]
        if shapes := {part.shape[1:] for part in parts} - {blobs.shape[1:]}:
            raise ValueError(f"blobs must keep their shape {blobs.shape[1:]}, got {shapes.pop()}")
        blobs[...] = parts[0] if self._is_direct else np.concatenate(parts)[tickets]


def read_value(returned: Any) -> Array:
    if not function.has_blobs(returned):
        return read_values(returned, 1)
    value = read_values(returned[0], 1)
    if np.isfinite(value[0]):
        raise ValueError(function.MISSING_BLOBS)
    return value


def read_with_blobs(kept: list[Any], row: Any, returned: Any) -> Any:
    """`row`, as [value | ticket]."""
    if type(returned) is not tuple:
        returned = tuple(returned) if function.has_blobs(returned) else (returned,)
    value, blobs = returned[0], returned[1:]
    row[0] = value if isinstance(value, float) else read_values(value, 1)[0]
    if not blobs and np.isfinite(row[0]):
        raise ValueError(function.LOST_BLOBS)
    row[1] = len(kept)
    kept.append(blobs)
    return row


def compute_batch(sampler: Any, kept: list[Any] | None, coords: Array) -> Array:
    """Rows [value], or with `kept` [value | ticket]."""
    log_prob, blobs = sampler.compute_log_prob(coords)
    rows = np.empty((len(coords), 1 + (kept is not None)))
    rows[:, 0] = log_prob
    if (kept is None and blobs is None) or max(rows[:, 0].tolist()) == -np.inf:
        return rows
    if kept is None or blobs is None:
        raise ValueError(function.MISSING_BLOBS if kept is None else function.LOST_BLOBS)
    start = kept[-1][0] if kept else 0
    rows[:, 1] = np.arange(start, start + len(coords))
    kept.append((start + len(coords), blobs))
    return rows
