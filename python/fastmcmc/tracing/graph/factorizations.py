"""Factorisations of one square matrix, and solves with a vector or a matrix on the right.

None of them raises. Failure is a value, which a guard can test.
"""

import numpy as np
import scipy

from fastmcmc.tracing.graph.elementwise import equal, isnan, log, where
from fastmcmc.tracing.graph.indexing import element, take, transpose, view
from fastmcmc.tracing.graph.instruction import Instruction
from fastmcmc.tracing.graph.node import Node, Operation, Value, build, shape_of, size_of
from fastmcmc.tracing.graph.products import PRODUCT_COST, matmul
from fastmcmc.tracing.graph.reductions import reduce, total
from fastmcmc.tracing.graph.special import apply


def _order(matrix: Value, right: Value = None) -> int:
    shape = shape_of(matrix)
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
        raise ValueError(f"expected a square matrix, got shape {shape}")
    if right is not None and (len(shape_of(right)) > 2 or shape_of(right)[:1] != shape[:1]):
        raise ValueError(f"cannot solve with shapes {shape} and {shape_of(right)}")
    return shape[0]


def _instruction(
    kernel: str, operands: tuple[Node, ...], n: int, products: float, *details: int
) -> Instruction:
    work = 2 * PRODUCT_COST * products + 0.3 * n * n
    alone = 8 if n <= 32 else 0.6 + 100 / n
    return Instruction(kernel, operands, n, details, work, scratch=n, alone=alone, library=n > 32)


def _as_matrix(x: Value, n: int) -> Value:
    return view(x, 0, (n, size_of(x) // n))


def _cholesky_value(node: Node, matrix: np.ndarray) -> np.ndarray:
    factor, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True)
    return np.full(node.shape, np.nan) if failed or np.isnan(factor[-1, -1]) else factor


def _cholesky_adjoint_value(node: Node, factor: np.ndarray, adjoint: np.ndarray) -> np.ndarray:
    """Murray (2016), "Differentiation of the Cholesky decomposition", equation 10."""
    middle, inverse = np.tril(factor.T @ np.tril(adjoint)), np.linalg.inv(factor)
    return inverse.T @ (middle + np.tril(middle, -1).T) @ inverse


CHOLESKY_ADJOINT = Operation(
    "cholesky_adjoint",
    _cholesky_adjoint_value,
    instruction=lambda node: _instruction(
        "cholesky_adjoint", node.args, node.shape[0], node.shape[0] ** 3 / 3
    ),
)


def _cholesky_adjoint(factor: Node, adjoint: Value, matrix: Node) -> Value:
    n = factor.shape[0]
    return (np.tri(n) - np.eye(n) / 2) * build(CHOLESKY_ADJOINT, [factor, adjoint], (n, n))


CHOLESKY = Operation(
    "cholesky",
    _cholesky_value,
    (_cholesky_adjoint,),
    lambda node: _instruction("cholesky", node.args, node.shape[0], node.shape[0] ** 3 / 6),
)


def cholesky(matrix: Value) -> tuple[Value, Value]:
    """The lower factor, from the lower triangle alone, and whether it failed and is all NaN."""
    n = _order(matrix)
    factor = build(CHOLESKY, [matrix], (n, n))
    return factor, isnan(element(factor, n * n - 1))


def _triangular_value(node: Node, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    lower, transposed = node.params
    right = right.reshape(len(matrix), -1)
    return scipy.linalg.blas.dtrsm(1.0, matrix, right, lower=lower, trans_a=transposed)


def _triangular_right_adjoint(node: Node, adjoint: Value, matrix: Node, right: Node) -> Value:
    lower, transposed = node.params
    return solve_triangular(matrix, adjoint, lower=lower, transposed=not transposed)


def _matrix_adjoint(solution: Node, right_adjoint: Value, transposed: bool) -> Value:
    n = solution.shape[0]
    first, second = (solution, right_adjoint) if transposed else (right_adjoint, solution)
    return matmul(-_as_matrix(first, n), transpose(_as_matrix(second, n)))


def _triangular_matrix_adjoint(node: Node, adjoint: Value, matrix: Node, right: Node) -> Value:
    lower, transposed = node.params
    full = _matrix_adjoint(
        node, _triangular_right_adjoint(node, adjoint, matrix, right), transposed
    )
    return where(np.tri(node.shape[0]) if lower else np.tri(node.shape[0]).T, full, 0.0)


def _solve_instruction(kernel: str, node: Node, share: float, *details: int) -> Instruction:
    n = node.shape[0]
    return _instruction(kernel, node.args[:2], n, share * n * node.size, node.size // n, *details)


SOLVE_TRIANGULAR = Operation(
    "solve_triangular",
    _triangular_value,
    (_triangular_matrix_adjoint, _triangular_right_adjoint),
    lambda node: _solve_instruction("solve_triangular", node, 0.5, *node.params),
    masks=True,
)


def solve_triangular(
    matrix: Value, right: Value, *, lower: bool = True, transposed: bool = False
) -> Value:
    """Solve with one triangle of `matrix`, or its transpose. A zero pivot gives inf or NaN."""
    _order(matrix, right)
    params = (bool(lower), bool(transposed))
    return build(SOLVE_TRIANGULAR, [matrix, right], shape_of(right), params)


def _lu_value(node: Node, matrix: np.ndarray) -> np.ndarray:
    factors, pivots, _ = scipy.linalg.lapack.dgetrf(matrix)
    return np.vstack([factors.T, pivots])


# As LAPACK holds it, column by column, then a row of pivots counted from 0. It has no derivative
# of its own: what is computed from it takes the matrix as a last argument, for the gradient.
LU = Operation(
    "lu",
    _lu_value,
    (None,),
    lambda node: _instruction("lu", node.args, node.shape[1], node.shape[1] ** 3 / 3),
)


def _lu(matrix: Value) -> Value:
    n = _order(matrix)
    return build(LU, [matrix], (n + 1, n))


def _solve_value(node: Node, lu: np.ndarray, right: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    pivots, right = lu[-1].astype(np.int32), right.reshape(len(matrix), -1)
    return scipy.linalg.lapack.dgetrs(lu[:-1].T, pivots, right, trans=node.params)[0]


def _solve_right_adjoint(node: Node, adjoint: Value, lu: Node, right: Node, matrix: Node) -> Value:
    return build(SOLVE, [lu, adjoint, matrix], node.shape, not node.params)


SOLVE = Operation(
    "solve",
    _solve_value,
    (
        None,
        _solve_right_adjoint,
        lambda node, *rest: _matrix_adjoint(node, _solve_right_adjoint(node, *rest), node.params),
    ),
    lambda node: _solve_instruction("lu_solve", node, 1.0, node.params),
)


def solve(matrix: Value, right: Value, *, transposed: bool = False) -> Value:
    """As `np.linalg.solve`, by LU with partial pivoting. See `is_singular`."""
    _order(matrix, right)
    return build(SOLVE, [_lu(matrix), right, matrix], shape_of(right), bool(transposed))


def inverse(matrix: Value) -> Value:
    """The inverse. The compiler turns a product with it into a solve."""
    return solve(matrix, np.eye(_order(matrix)))


def _pivots(matrix: Value) -> Value:
    n = _order(matrix)
    return take(_lu(matrix), np.arange(n) * (n + 1))


def is_singular(matrix: Value) -> Value:
    """Whether a pivot is exactly zero, which is when NumPy's `solve` and `inv` raise."""
    return reduce(np.logical_or, equal(_pivots(matrix), 0.0))


# Its first argument as it is; the second is the matrix, for the gradient.
LOG_DETERMINANT = Operation(
    "log_determinant",
    lambda node, value, matrix: value,
    (None, lambda node, adjoint, value, matrix: adjoint * transpose(inverse(matrix))),
    lambda node: Instruction("copy", node.args[:1], 1),
)


def slogdet(matrix: Value) -> tuple[Value, Value]:
    """As `np.linalg.slogdet`: the sign of the determinant and the log of its magnitude."""
    n, pivots = _order(matrix), _pivots(matrix)
    swaps = where(equal(view(_lu(matrix), n * n, (n,)), np.arange(n)), 1.0, -1.0)
    sign = reduce(np.multiply, apply(np.sign, pivots) * swaps)
    return sign, build(LOG_DETERMINANT, [total(log(abs(pivots))), matrix], ())
