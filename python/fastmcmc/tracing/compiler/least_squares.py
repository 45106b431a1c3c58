"""Sums of squared residuals, at a cost that no longer depends on the amount of data."""

import numpy as np

from fastmcmc.tracing.compiler.factors import provided
from fastmcmc.tracing.graph.elementwise import (
    ADD,
    DIVIDE,
    MULTIPLY,
    NEGATIVE,
    SUBTRACT,
    elementwise,
    isfinite,
    square,
)
from fastmcmc.tracing.graph.indexing import FILL, GATHER, VIEW, concatenate, take
from fastmcmc.tracing.graph.node import CONSTANT, Node, Value, ordered
from fastmcmc.tracing.graph.products import EXPAND, matmul
from fastmcmc.tracing.graph.reductions import total

MAX_COLUMNS = 200
MAX_NODES = 2000
CHUNK = 1 << 16  # numbers factorised at a time, which bounds the memory
# Rounding errors scale with the terms, not with the residual that is left when they cancel. This
# ratio of their squares keeps the relative error near 1e-11.
MAX_CANCELLATION = 1e10

# For each coefficient, a scalar or a vector, its columns as rows of an array that broadcasts.
Columns = dict[Node, np.ndarray]


class _NotLinearError(Exception):
    pass


def sum_of_squares(residual: Node, weights: np.ndarray | None) -> Value:
    """The sum of `weights * residual**2` if that is linear in a few coefficients; otherwise None.

    With their columns A = QR, it is |A c|² = |R c|².
    """
    n = residual.size
    try:
        coefficients = list(_Reader(0, 1).columns(residual))
    except (_NotLinearError, RecursionError):
        return None
    width = sum(coefficient.size for coefficient in coefficients)
    if width > MAX_COLUMNS or 3 * width > n:
        return None
    triangle = np.empty((width, 0))
    rows = max(CHUNK // width, 8 * width)
    for start in range(0, n, rows):
        stop = min(start + rows, n)
        block = np.empty((width, triangle.shape[1] + stop - start))
        block[:, : triangle.shape[1]] = triangle
        fresh, at = block[:, triangle.shape[1] :], 0
        for coefficient, columns in _Reader(start, stop).columns(residual).items():
            fresh[at : at + coefficient.size] = columns
            at += coefficient.size
        if weights is not None:
            fresh *= np.sqrt(weights[start:stop])
        triangle = np.transpose(np.linalg.qr(block.T, mode="r"))
    norms = np.square(triangle).sum(axis=1)
    if not np.isfinite(norms).all():
        return None
    vector = concatenate(coefficients)
    result = total(square(matmul(vector, triangle)))
    terms = total(square(vector) * norms)
    return provided(result, (terms <= MAX_CANCELLATION * result) & isfinite(result))


class _Reader:
    """Finds the columns of an expression, for its elements from `start` to `stop`."""

    def __init__(self, start: int, stop: int) -> None:
        self.rows = slice(start, stop)
        self.visits = 0

    def columns(self, x: Node) -> Columns:
        self.visits += 1
        if self.visits > MAX_NODES:
            raise _NotLinearError
        op = x.op
        if op is CONSTANT:
            return {x.graph.wrap(1.0): self._values(x)}
        if x.size == 1:
            return {x: np.ones(1)}
        if op is FILL or (op is VIEW and x.size == x.args[0].size):
            return self.columns(x.args[0])
        if op is EXPAND:
            return {x.args[0]: x.params.value[:, self.rows]}
        if op is NEGATIVE:
            return {key: -value for key, value in self.columns(x.args[0]).items()}
        if op is ADD or op is SUBTRACT:
            found = self.columns(x.args[0])
            for key, value in self.columns(x.args[1]).items():
                found[key] = op.ufunc(found.get(key, 0.0), value)
            return found
        if op is MULTIPLY or op is DIVIDE:
            return self._scaled(x)
        raise _NotLinearError

    def _scaled(self, x: Node) -> Columns:
        inner, by = x.args
        if x.op is MULTIPLY and by.op is not CONSTANT and (by.size > 1 or inner.op is CONSTANT):
            inner, by = by, inner
        if by.op is CONSTANT:
            scale = self._values(by)
            return {
                key: x.op.evaluate(x, value, scale) for key, value in self.columns(inner).items()
            }
        if by.size > 1:
            raise _NotLinearError
        return {
            x.graph.wrap(elementwise(x.op, key, by)): value
            for key, value in self.columns(inner).items()
        }

    def _values(self, constant: Node) -> np.ndarray:
        return (
            constant.value.reshape(-1)[self.rows] if constant.shape else np.array([constant.value])
        )


def pooled_squares(residual: Node, weights: np.ndarray | None) -> Value:
    """The same sum if many observations share each prediction, as in groups; otherwise None.

    It is the sum of squares within the groups, a constant, plus that of the groups' means.
    """
    observed, predicted = _observed_and_predicted(residual)
    steps, inputs = _elementwise_steps(predicted)
    if observed is None or not inputs:
        return None
    groups = np.zeros(residual.size, np.int64)
    for column in inputs.values():
        sample = column[:: 1 + column.size // 4096]
        if 2 * len(np.unique(sample)) > sample.size:
            return None
        levels = np.unique(column.view(np.int64), return_inverse=True)[1]
        _, firsts, groups = np.unique(groups * (levels.max() + 1) + levels, True, True)
    weights = np.ones(residual.size) if weights is None else weights
    sizes = np.bincount(groups, weights)
    means = np.bincount(groups, weights * observed) / sizes
    within = weights @ np.square(observed - means[groups])
    if 2 * len(sizes) > residual.size or not weights @ observed**2 < MAX_CANCELLATION * within:
        return None
    pooled = {node: take(node, firsts) for node in inputs}
    for node in steps:
        pooled[node] = elementwise(node.op, *[pooled.get(arg, arg) for arg in node.args])
    return total(square(pooled[predicted] - means) * sizes) + within


def _observed_and_predicted(residual: Node) -> tuple[np.ndarray | None, Node]:
    """A constant array and the rest, whose difference is the residual up to its sign."""
    if residual.op is SUBTRACT:
        for observed, predicted in (residual.args, residual.args[::-1]):
            if observed.op is CONSTANT and observed.shape:
                return observed.value.reshape(-1), predicted
        first, second = residual.args
        if first.op is SUBTRACT and first.args[0].op is CONSTANT and first.args[0].shape:
            return first.args[0].value.reshape(-1), first.args[1] + second
    return None, residual


def _elementwise_steps(x: Node) -> tuple[list[Node], dict[Node, np.ndarray]]:
    """The element-wise nodes that make `x`, and for each array that they read, what tells its
    elements apart. There are no arrays if one of them is neither constant nor gathered.
    """
    inputs, steps, outside, stack = {}, set(), [], [x]
    while stack:
        node = stack.pop()
        if node.size == 1 or node.op is CONSTANT or node.op is GATHER:
            outside.append(node)
            if node.size > 1:
                inputs[node] = (node if node.op is CONSTANT else node.params).value.reshape(-1)
        elif not node.op.elementwise or node.op is FILL:
            return [], {}
        elif node not in steps:
            steps.add(node)
            stack += node.args
    return ordered([x], known=outside), inputs
