"""Matrix products: dense or sparse constants times a vector, and any matrix times another."""

import math

import numpy as np

from fastmcmc.tracing.graph.elementwise import MULTIPLY, elementwise
from fastmcmc.tracing.graph.indexing import broadcast_to, transpose, view
from fastmcmc.tracing.graph.instruction import Instruction
from fastmcmc.tracing.graph.node import (
    Node,
    Operation,
    Value,
    build,
    is_variable,
    plain,
    shape_of,
    size_of,
)
from fastmcmc.tracing.graph.reductions import total

PRODUCT_COST = 0.02  # of one multiplication and addition


def _columns_instruction(node: Node, contracts: bool) -> Instruction:
    short, long = node.params.shape
    return Instruction(
        "contract" if contracts else "expand",
        (node.args[0], node.params.value),
        long,
        (short, long),
        PRODUCT_COST * short * long,
        streams=(0, 1) if contracts else (1,),
        accumulates=contracts,
        alone=2.5 if short * long > 4000 else 1.5,
    )


# Both hold a constant of shape (short, long), and go through its long side in blocks.
EXPAND = Operation(
    "expand",
    lambda node, x: x.reshape(-1) @ node.params.value,
    (lambda node, adjoint, x: _times_table(CONTRACT, node.params, adjoint),),
    lambda node: _columns_instruction(node, False),
)
CONTRACT: Operation = Operation(
    "contract",
    lambda node, x: node.params.value @ x.reshape(-1),
    (lambda node, adjoint, x: _times_table(EXPAND, node.params, adjoint),),
    lambda node: _columns_instruction(node, True),
)


def _times_table(op: Operation, table: Node, x: Value) -> Value:
    """For adjoints. If a NaN in the table had been used, the value would not be finite."""
    if not np.isfinite(table.value.sum()):
        table = table.graph.wrap(np.where(np.isfinite(table.value), table.value, 0.0))
    return build(op, [x], (table.shape[op is EXPAND],), table)


def _constant_times_vector(matrix: np.ndarray, x: Node) -> Node:
    rows, columns = matrix.shape
    op, table = (EXPAND, matrix.T) if rows >= columns else (CONTRACT, matrix)
    return x.graph.node(op, (view(x, 0, (columns,)),), (rows,), x.graph.wrap(table))


def _matmul_instruction(node: Node) -> Instruction:
    batch, rows, inner, columns = node.params
    work, large = 2 * PRODUCT_COST * math.prod(node.params), math.prod(node.params) > 10_000
    return Instruction(
        "matmul",
        node.args,
        batch,
        (rows, inner, columns),
        work,
        alone=0.7 if large else 8,
        library=large,
    )


def _stacks(node: Node, a: Value, b: Value, result: Value) -> tuple[Value, Value, Value]:
    batch, rows, inner, columns = node.params
    return (
        view(a, 0, (batch, rows, inner)),
        view(b, 0, (batch, inner, columns)),
        view(result, 0, (batch, rows, columns)),
    )


def _left_adjoint(node: Node, adjoint: Value, a: Node, b: Node) -> Value:
    _, b, adjoint = _stacks(node, a, b, adjoint)
    return matmul(adjoint, transpose(b, (0, 2, 1)))


def _right_adjoint(node: Node, adjoint: Value, a: Node, b: Node) -> Value:
    a, _, adjoint = _stacks(node, a, b, adjoint)
    return matmul(transpose(a, (0, 2, 1)), adjoint)


MATMUL = Operation(
    "matmul",
    lambda node, a, b: a.reshape(node.params[:3]) @ b.reshape(node.params[:1] + node.params[2:]),
    (_left_adjoint, _right_adjoint),
    _matmul_instruction,
)


def matmul(a: Value, b: Value) -> Value:
    """As `np.matmul`, with vectors and stacks of matrices."""
    left, right = shape_of(a), shape_of(b)
    if not left or not right or left[-1] != right[-min(2, len(right))]:
        raise ValueError(f"cannot multiply matrices of shapes {left} and {right}")
    stack = np.broadcast_shapes(left[:-2], right[:-2]) if left[:-2] or right[:-2] else ()
    last = right[-1:] if len(right) > 1 else ()
    shape = stack + left[-2:-1] + last
    if not (is_variable(a) or is_variable(b)):
        with np.errstate(all="ignore"):
            return plain(a) @ plain(b)
    if size_of(a) == 0 or size_of(b) == 0:
        return np.zeros(shape)
    rows, inner, columns = math.prod(left[-2:-1]), left[-1], math.prod(last)
    if math.prod(right[:-2]) == 1:
        batch, rows = 1, size_of(a) // inner
    else:
        batch = math.prod(stack)
        a = broadcast_to(view(a, 0, (*left[:-2], rows, inner)), (*stack, rows, inner))
        b = broadcast_to(b, (*stack, inner, columns))
    if batch == rows == columns == 1:
        product = total(elementwise(MULTIPLY, view(a, 0, (inner,)), view(b, 0, (inner,))))
    elif batch == columns == 1 and not is_variable(a):
        product = _constant_times_vector(plain(a).reshape(rows, inner), b)
    elif batch == rows == 1 and not is_variable(b):
        product = _constant_times_vector(plain(b).reshape(inner, columns).T, a)
    else:
        product = build(MATMUL, [a, b], (batch, rows, columns), (batch, rows, inner, columns))
    return view(product, 0, shape)


def _sparse_value(node: Node, x: np.ndarray) -> np.ndarray:
    rows, columns, weights = (table.value for table in node.params)
    return np.bincount(rows, weights * x.reshape(-1)[columns], node.shape[0])


def _sparse_adjoint(node: Node, adjoint: Value, x: Node) -> Value:
    rows, columns, weights = (table.value for table in node.params)
    return sparse_product(columns, rows, weights, adjoint, x.size)


def _sparse_instruction(node: Node) -> Instruction:
    rows, columns, weights = (table.value for table in node.params)
    starts = np.searchsorted(rows, np.arange(node.size + 1))
    work = 0.05 * rows.size + 0.2 * node.size
    return Instruction(
        "sparse_product",
        (node.args[0], starts),
        node.size,
        (columns, weights),
        work,
        streams=(1,),
        alone=8,
    )


SPARSE_PRODUCT = Operation(
    "sparse_product", _sparse_value, (_sparse_adjoint,), _sparse_instruction, masks=True
)


def sparse_product(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, x: Value, size: int
) -> Value:
    """A constant matrix with `size` rows, given by its entries, times the flattened `x`.

    Repeated entries add up. Use it for filters, differences and interpolation at fixed places.
    """
    rows, columns = (np.asarray(part, dtype=np.int64).reshape(-1) for part in (rows, columns))
    weights = np.asarray(weights, dtype=float).reshape(-1)
    if not rows.size == columns.size == weights.size:
        raise ValueError("expected as many rows and columns as weights")
    if rows.size == 0:
        return np.zeros(size)
    if min(rows.min(), columns.min()) < 0 or rows.max() >= size or columns.max() >= size_of(x):
        raise IndexError(f"an entry is outside a matrix of shape ({size}, {size_of(x)})")
    if not is_variable(x):
        return np.bincount(rows, weights * plain(x).reshape(-1)[columns], size)
    order, graph = np.argsort(rows, kind="stable"), x.graph
    tables = graph.table(rows[order], np.int64), graph.table(columns[order], np.int64)
    return graph.node(SPARSE_PRODUCT, (x,), (size,), (*tables, graph.wrap(weights[order])))
