"""Reductions and running totals along axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fastmcmc.tracing.graph.elementwise import equal, not_equal, truth, where
from fastmcmc.tracing.graph.indexing import (
    broadcast_to,
    deposit,
    flat_indices,
    transpose,
    view,
)
from fastmcmc.tracing.graph.instruction import Instruction
from fastmcmc.tracing.graph.node import Node, Operation, Value, build, is_variable, plain, shape_of

# The sum of all elements, of shape (). The compiler rearranges and fuses these.
SUM = Operation(
    "sum",
    lambda node, x: x.sum(),
    instruction=lambda node: summing("sum", node, 0.03),
)


def summing(kernel: str, node: Node, cost: float) -> Instruction:
    size, streams = node.args[0].size, tuple(range(len(node.args)))
    return Instruction(kernel, node.args, size, (), cost * size, streams, accumulates=True)


def total(x: Value) -> Value:
    """The sum of all elements."""
    return view(x, 0, ()) if is_variable(x) and x.size == 1 else build(SUM, [x], ())


# The others see their argument in the shape `params`, (outer, length, inner), and act on axis 1.
_KINDS: list[np.ufunc] = [np.add, np.multiply, np.maximum, np.minimum]


def _along(
    method: str, ufunc: np.ufunc, rule: Any, masks: bool = False, backwards: bool = False
) -> Operation:
    order = np.s_[:, :: -1 if backwards else 1]

    def evaluate(node: Node, x: np.ndarray) -> np.ndarray:
        return getattr(ufunc, method)(x.reshape(node.params)[order], axis=1)[order]

    def instruction(node: Node) -> Instruction:
        _, length, inner = node.params
        vectorises = method == "reduce" and (inner >= 8 or (inner == 1 and length > 32))
        details = (*node.params, _KINDS.index(ufunc), backwards)
        work = 0.08 * node.args[0].size
        return Instruction(method, node.args, 1, details, work, alone=1.5 if vectorises else 6)

    return Operation(f"{ufunc.__name__}.{method}", evaluate, (rule,), instruction, masks=masks)


def _repeated(node: Node, reduced: Value) -> Value:
    outer, _, inner = node.params
    return broadcast_to(view(reduced, 0, (outer, 1, inner)), node.params)


def _product_adjoint(node: Node, adjoint: Value, x: Node) -> Value:
    """The product of the other elements, right where some are zero too."""
    x = view(x, 0, node.params)
    zero = equal(x, 0.0)
    safe = where(zero, 1.0, x)
    others = _repeated(node, adjoint * view(reduce(np.multiply, safe, 1), 0, node.shape)) / safe
    return where(equal(_repeated(node, reduce(np.add, zero, 1)), zero), others, 0.0)


def _extreme_adjoint(node: Node, adjoint: Value, x: Node) -> Value:
    """Ties share it equally."""
    hit = equal(view(x, 0, node.params), _repeated(node, node))
    return where(hit, _repeated(node, adjoint / view(reduce(np.add, hit, 1), 0, node.shape)), 0.0)


_FROM_THE_END = _along("accumulate", np.add, None, backwards=True)


def _sums_from_the_end(node: Node, x: Value) -> Value:
    return build(_FROM_THE_END, [x], node.params, node.params)


def _running_product_adjoint(node: Node, adjoint: Value, x: Node) -> Value:
    x, adjoint = view(x, 0, node.params), view(adjoint, 0, node.params)
    zero = equal(x, 0.0)
    first_zero = zero & equal(accumulate(np.add, zero, 1), 1.0)
    without_it = accumulate(np.multiply, where(first_zero, 1.0, x), 1)
    usual = _sums_from_the_end(node, adjoint * view(node, 0, node.params)) / where(zero, 1.0, x)
    return where(first_zero, _sums_from_the_end(node, adjoint * without_it), usual)


def _running_extreme_adjoint(node: Node, adjoint: Value, x: Node) -> Value:
    leads = equal(view(x, 0, node.params), view(node, 0, node.params))
    leader = accumulate(np.maximum, where(leads, flat_indices(node.params), 0.0), 1)
    return deposit(adjoint, leader, x.size)


_REDUCE: dict[np.ufunc, Operation] = {
    np.add: _along("reduce", np.add, lambda node, adjoint, x: _repeated(node, adjoint)),
    np.multiply: _along("reduce", np.multiply, _product_adjoint),
    np.maximum: _along("reduce", np.maximum, _extreme_adjoint, masks=True),
    np.minimum: _along("reduce", np.minimum, _extreme_adjoint, masks=True),
}
_ACCUMULATE: dict[np.ufunc, Operation] = {
    np.add: _along(
        "accumulate", np.add, lambda node, adjoint, x: _sums_from_the_end(node, adjoint)
    ),
    np.multiply: _along("accumulate", np.multiply, _running_product_adjoint),
    np.maximum: _along("accumulate", np.maximum, _running_extreme_adjoint, masks=True),
    np.minimum: _along("accumulate", np.minimum, _running_extreme_adjoint, masks=True),
}


def reduce(
    ufunc: np.ufunc, x: Value, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Value:
    """`ufunc.reduce`, for add, multiply, maximum, minimum, logical_and and logical_or."""
    shape = shape_of(x)
    axes = range(len(shape)) if axis is None else sorted(normalize_axis_tuple(axis, len(shape)))
    if not is_variable(x):
        with np.errstate(all="ignore"):
            return plain(ufunc.reduce(plain(x), tuple(axes), keepdims=keepdims))
    if ufunc is np.logical_or:
        return not_equal(reduce(np.add, truth(x), axis, keepdims), 0.0)
    if ufunc is np.logical_and:
        return equal(reduce(np.add, ~x, axis, keepdims), 0.0)
    kept = [k for k in range(len(shape)) if k not in axes]
    result = tuple(1 if k in axes else n for k, n in enumerate(shape) if keepdims or k in kept)
    length = math.prod(shape[k] for k in axes)
    if length == 1:
        return view(x, 0, result)
    if ufunc is np.add and length == x.size:
        return view(total(x), 0, result)
    inner = math.prod(shape[axes[-1] + 1 :])
    if axes[-1] - axes[0] >= len(axes):
        x, inner = transpose(x, [*kept, *axes]), 1
    return build(_REDUCE[ufunc], [x], result, (x.size // length // inner, length, inner))


def accumulate(ufunc: np.ufunc, x: Value, axis: int = 0) -> Value:
    """`ufunc.accumulate`, for add, multiply, maximum and minimum."""
    shape = shape_of(x)
    axis = normalize_axis_index(axis, len(shape))
    layout = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    return x if shape[axis] == 1 else build(_ACCUMULATE[ufunc], [x], shape, layout)
