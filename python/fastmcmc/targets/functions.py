"""Targets that call a Python function, point by point or on whole batches."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.errors import attach_point
from fastmcmc.targets.model import Model
from fastmcmc.targets.returns import read_rows
from mcmc_core.target import Target
from mcmc_core.targets.function import BatchTarget, FunctionTarget

VECTORIZED_WORK = 2e3  # nominal nanoseconds for a point that shares a call with others


def python_target(
    model: Model,
    extras: Layout,
    *,
    vectorized: bool = False,
    gradient: Callable[..., Any] | None = None,
) -> Target:
    """`gradient` is called as the function is, and returns its point's form."""
    size, outputs = model.layout.size, extras.size
    gradients = gradient and partial(call_gradient, replace(model, function=gradient), vectorized)
    if vectorized:
        return BatchTarget(
            partial(call_batch, model, extras),
            size,
            outputs=outputs,
            gradients=gradients,
            work=VECTORIZED_WORK,
            gradient_work=3 * VECTORIZED_WORK,
        )
    layout = model.layout
    target = FunctionTarget(
        model.function,
        model.args,
        dict(model.kwargs),
        size,
        parts=layout.parts,
        outputs=outputs,
        read=partial(read_rows, extras=extras),
        failed=lambda error, point: attach_point(error, layout, point),
    )
    return BatchTarget(target, size, outputs=outputs, gradients=gradients) if gradients else target


def call(model: Model, points: Array) -> Any:
    """The model at one point or a batch. An exception carries the point, or the batch's first."""
    try:
        return model(points)
    except Exception as error:
        attach_point(error, model.layout, points if points.ndim == 1 else points[0])
        if points.ndim > 1 and len(points) > 1:
            error.add_note(f"fastmcmc: or at another of the {len(points)} points of that call")
        raise


def call_batch(model: Model, extras: Layout, points: Array) -> Array:
    return read_rows(call(model, points), extras, (len(points),))


def call_gradient(model: Model, vectorized: bool, points: Array) -> Array:
    if vectorized:
        return read_gradient(call(model, points), model.layout, points.shape)
    return np.array([read_gradient(call(model, x), model.layout, x.shape) for x in points])


def read_gradient(returned: Any, layout: Layout, shape: tuple[int, ...]) -> Array:
    if type(returned) is not np.ndarray and isinstance(returned, Mapping):
        if returned.keys() != layout.shapes.keys():
            raise ValueError(f"gradient must give {list(layout.shapes)}, got {list(returned)}")
        parts = [returned[name] for name in layout.shapes]
        if len(shape) == 1:
            returned = np.concatenate(parts, axis=None)
        else:
            returned = np.hstack([np.asarray(part).reshape(shape[0], -1) for part in parts])
    if type(returned) is np.ndarray and returned.shape == shape and returned.dtype == float:
        return returned.copy()
    gradient = as_floats(returned, "the gradient", finite=False)
    if gradient.shape != shape and not gradient.size == np.prod(shape) == 1:
        raise ValueError(f"gradient must return shape {shape}, got {gradient.shape}")
    return gradient.reshape(shape)
