"""Algebra that saves work, done before the gradient is taken so that the gradient saves it too."""

import itertools

import numpy as np
import scipy

from fastmcmc.tracing.compiler.factors import is_moderate, is_one, provided, split_factor
from fastmcmc.tracing.compiler.least_squares import pooled_squares, sum_of_squares
from fastmcmc.tracing.compiler.rewriting import Rules
from fastmcmc.tracing.graph.elementwise import (
    ADD,
    DIVIDE,
    MULTIPLY,
    SQUARE,
    SUBTRACT,
    WHERE,
    elementwise,
    equal,
    isfinite,
    log1p,
    minimum,
    number,
    where,
)
from fastmcmc.tracing.graph.factorizations import SOLVE, solve, solve_triangular
from fastmcmc.tracing.graph.indexing import FILL, VIEW, transpose, view
from fastmcmc.tracing.graph.node import CONSTANT, Node, Operation, Value, build, is_variable, plain
from fastmcmc.tracing.graph.products import EXPAND, matmul
from fastmcmc.tracing.graph.reductions import summing, total
from fastmcmc.tracing.graph.special import apply

MAX_DEPTH = 10
MAX_TERMS = 40


class _Sum:
    """Sums an expression term by term, with scalars outside the sums."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.terms = 0

    def of(self, x: Value, depth: int = MAX_DEPTH) -> Value:
        self.terms += 1
        x = plain(x)
        if x.size == 1:
            return view(x, 0, ()) * float(self.size)
        if not is_variable(x) or depth == 0 or self.terms > MAX_TERMS:
            return total(x)
        op, args = x.op, x.args
        if op is FILL or (op is VIEW and args[0].size == x.size):
            return self.of(args[0], depth)
        # A difference of exact inputs, such as times from an epoch, is exact: it stays whole.
        if (op is ADD or op is SUBTRACT) and any(arg.shape and arg.op.elementwise for arg in args):
            return elementwise(op, self.of(args[0], depth - 1), self.of(args[1], depth - 1))
        if op is WHERE and args[0].size == 1:
            return where(args[0], self.of(args[1], depth - 1), self.of(args[2], depth - 1))
        factor, rest = split_factor(x)
        if is_variable(factor):
            return provided(factor, is_moderate(factor)) * self.of(rest, depth - 1)
        if not is_one(factor) and is_moderate(factor):
            return factor * self.of(rest, depth - 1)
        for shortcut in (_squares, _quadratic_form):
            if (quick := shortcut(x)) is not None:
                return quick
        return total(x)


def _squares(x: Node) -> Value:
    weights = None
    if x.op is MULTIPLY or x.op is DIVIDE:
        squares, by = x.args[::-1] if x.op is MULTIPLY and x.args[0].op is CONSTANT else x.args
        if squares.op is not SQUARE or by.op is not CONSTANT or by.shape != squares.shape:
            return None
        x, weights = squares, (by.value if x.op is MULTIPLY else 1 / by.value).reshape(-1)
    if x.op is not SQUARE or x.size < 24 or (weights is not None and not weights.min() > 0):
        return None
    quick = sum_of_squares(x.args[0], weights)
    return pooled_squares(x.args[0], weights) if quick is None else quick


# The product of x and S x for a symmetric S, whose gradient needs no second matrix product.
QUADRATIC_FORM = Operation(
    "quadratic_form",
    lambda node, x, product: x.reshape(-1) @ product.reshape(-1),
    (lambda node, adjoint, x, product: 2.0 * adjoint * product, None),
    lambda node: summing("sum_products", node, 0.04),
)


def _quadratic_form(x: Node) -> Value:
    if x.op is not MULTIPLY:
        return None
    for vector, product in itertools.permutations(map(_flat, x.args)):
        if product.op is EXPAND and product.params.shape == (x.size, x.size):
            factor, inner = split_factor(product.args[0])
            matrix = product.params.value
            if is_variable(factor) or not is_moderate(factor) or _flat(inner) is not vector:
                continue
            product = matmul((matrix + matrix.T) / 2, inner)
            form = build(QUADRATIC_FORM, [inner, product], ())
            return factor * provided(form, isfinite(form))
    return None


def _flat(x: Node) -> Node:
    """`x` before any reshaping."""
    while x.op is VIEW and x.size == x.args[0].size:
        x = x.args[0]
    return x


def _inverted(x: Node) -> Node | None:
    """The matrix that `x` is the inverse of."""
    x = _flat(x)
    if x.op is SOLVE and not x.params and np.array_equal(x.args[1].value, np.eye(x.shape[0])):
        return x.args[2]
    return None


def _product_with_inverse(node: Node, a: Node, b: Node) -> Value:
    batch, rows, inner, columns = node.params
    if batch == 1 and rows == inner > columns and (matrix := _inverted(a)) is not None:
        return view(solve(matrix, view(b, 0, (inner, columns))), 0, node.shape)
    if batch == 1 and columns == inner > rows and (matrix := _inverted(b)) is not None:
        solution = solve(matrix, transpose(view(a, 0, (rows, inner))), transposed=True)
        return view(transpose(solution), 0, node.shape)
    return None


def _constant_triangle(node: Node, matrix: Node, right: Node) -> Value:
    if matrix.op is not CONSTANT:
        return None
    lower, transposed = node.params
    inverse = solve_triangular(matrix, np.eye(node.shape[0]), lower=lower, transposed=transposed)
    return _by_inverse(inverse, matrix, right)


def _constant_matrix(node: Node, lu: Node, right: Node, matrix: Node) -> Value:
    if matrix.op is not CONSTANT:
        return None
    return _by_inverse(solve(matrix, np.eye(node.shape[0]), transposed=node.params), matrix, right)


def _by_inverse(inverse: np.ndarray, matrix: Node, right: Node) -> Value:
    """A product is quicker than a solve, and as accurate if the matrix is well conditioned."""
    condition = np.abs(inverse).sum(axis=0).max() * np.abs(matrix.value).sum(axis=0).max()
    return matmul(inverse, right) if condition < 1e5 else None


def _bessel(node: Node, order: Node, x: Node) -> Value:
    """Orders 0 and 1 have their own functions, which are ten times quicker."""
    if number(order) not in (0, 1):
        return None
    return apply(scipy.special.j1 if order.value else scipy.special.j0, x)


def _log_beta(node: Node, a: Node, b: Node) -> Value:
    """Log-gammas are vectorised. SciPy takes their difference too, short of large arguments."""
    if node.size < 8:
        return None
    is_unusual = total(where(minimum(a, b) <= 1e-30, 1.0, a + b > 1e5))
    terms = [apply(scipy.special.gammaln, x) for x in (a, b, a + b)]
    return (terms[0] - terms[2]) + (terms[1] + provided(0.0, equal(is_unusual, 0.0)))


RULES: Rules = {
    "special.betaln": _log_beta,
    "special.jv": _bessel,
    "sum": lambda node, x: _Sum(x.size).of(x),
    "matmul": _product_with_inverse,
    "solve_triangular": _constant_triangle,
    "solve": _constant_matrix,
    "special.log1p": lambda node, x: log1p(x),
    "special.expm1": lambda node, x: apply(np.expm1, x),
    "special.log_expit": lambda node, x: -apply(np.logaddexp, 0.0, -x),
}
