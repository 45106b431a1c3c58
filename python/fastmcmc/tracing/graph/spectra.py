"""Eigenvalues and singular values of one matrix, by the loops behind `numpy.linalg`.

So the order of the values and the signs of the vectors are NumPy's. The derivatives are those of
Giles (2008), "An extended collection of matrix derivative results".
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from fastmcmc.tracing.graph.elementwise import where
from fastmcmc.tracing.graph.indexing import flat_indices, take, transpose, view
from fastmcmc.tracing.graph.instruction import Instruction
from fastmcmc.tracing.graph.node import Node, Operation, Shape, Value, build, shape_of
from fastmcmc.tracing.graph.products import matmul
from fastmcmc.tracing.graph.reductions import reduce
from fastmcmc.tracing.graph.special import UNKNOWN
from mcmc_core.program.control import inner_loop

TIE = 1e-12  # eigenvalues that are closer than this share of the largest count as equal


def _loop(node: Node) -> tuple[Any, str]:
    """The generalised ufunc, and its types for a float64 matrix."""
    gufunc = getattr(_umath_linalg, node.params[0])
    return gufunc, next(types for types in gufunc.types if types[0] == "d")


def _value(node: Node, matrix: np.ndarray) -> np.ndarray:
    gufunc, types = _loop(node)
    results = gufunc(matrix, signature=types)
    return np.concatenate(
        [x.ravel().view(float) for x in (results if gufunc.nout > 1 else [results])]
    )


def _instruction(node: Node) -> Instruction:
    (gufunc, types), (matrix,) = _loop(node), node.args
    shapes = matrix.shape, *node.params[1]
    lengths: dict[str, int] = {}
    strides = [0] * len(shapes)
    for axes, shape in zip(gufunc.signature.split("(")[1:], shapes, strict=True):
        names = axes.partition(")")[0].split(",")
        lengths |= zip(names, shape, strict=False)
        strides += [8 * math.prod(shape[axis + 1 :]) for axis in range(len(names))]
    loop = inner_loop(gufunc, gufunc.types.index(types))
    starts = itertools.accumulate(map(math.prod, shapes), initial=0)
    details = (*loop, np.array([1, *lengths.values()]), np.array(strides), len(shapes), *starts)
    work = 500 + matrix.size * (30 + min(matrix.shape))
    return Instruction(
        "gufunc", (matrix,), matrix.size, details, work, scratch=matrix.size + node.size
    )


def _operation(name: str, rule: Any) -> Operation:
    """Its params are the name of the loop and the shapes of its results, which come flat."""
    return Operation(name, _value, (rule,), _instruction, steps=True)


def _results(op: Operation, loop: str, matrix: Value, *shapes: Shape) -> list[Value]:
    starts = list(itertools.accumulate(map(math.prod, shapes), initial=0))
    # LAPACK must not see what lanes that have left the path may hold.
    matrix = where(abs(matrix) < np.inf, matrix, 0.0)
    flat = build(op, [matrix], (starts[-1],), (loop, shapes))
    return [view(flat, start, shape) for start, shape in zip(starts, shapes, strict=False)]


def _symmetric_adjoint(node: Node, adjoint: Value, matrix: Node) -> Value:
    n = matrix.shape[0]
    both = build(SYMMETRIC, [matrix], (n + n * n,), ("eigh_lo", ((n,), (n, n))))
    values, vectors = view(both, 0, (n,)), view(both, n, (n, n))
    middle = np.eye(n) * view(adjoint, 0, (n,))
    if node is both:
        gaps = values - view(values, 0, (n, 1))
        turns = matmul(transpose(vectors), view(adjoint, n, (n, n)))
        middle = where(abs(gaps) > TIE * reduce(np.maximum, abs(values)), turns / gaps, middle)
    full = matmul(matmul(vectors, middle), transpose(vectors))
    return (np.tri(n) - np.eye(n) / 2) * (full + transpose(full))


def _singular_adjoint(node: Node, adjoint: Value, matrix: Node) -> Value:
    left, _, right = svd(matrix)
    return matmul(left * adjoint, right)


SYMMETRIC = _operation("eigh", _symmetric_adjoint)
SINGULAR_VALUES = _operation("singular_values", _singular_adjoint)
SINGULAR_VECTORS = _operation("svd", UNKNOWN)
GENERAL = _operation("eig", UNKNOWN)


def eigh(matrix: Value, *, vectors: bool = True) -> list[Value]:
    """The eigenvalues, and the vectors if asked for, from the lower triangle alone."""
    n = shape_of(matrix)[0]
    if vectors:
        return _results(SYMMETRIC, "eigh_lo", matrix, (n,), (n, n))
    return _results(SYMMETRIC, "eigvalsh_lo", matrix, (n,))


def eig(matrix: Value, *, vectors: bool = True) -> list[list[Value]]:
    """Likewise for any square matrix, as real and imaginary parts. They have no derivative."""
    n = shape_of(matrix)[0]
    shapes = [(n, 2), (n, n, 2)][: 1 + vectors]
    return [
        [take(pairs, flat_indices(shape_of(pairs))[..., part]) for part in (0, 1)]
        for pairs in _results(GENERAL, "eig" if vectors else "eigvals", matrix, *shapes)
    ]


def _svd_loop(rows: int, columns: int, suffix: str) -> str:
    """NumPy 2.0 has separate loops for wide and tall matrices."""
    return (
        "svd" + ("" if hasattr(_umath_linalg, "svd") else "_m" if rows < columns else "_n") + suffix
    )


def singular_values(matrix: Value) -> Value:
    m, n = shape_of(matrix)
    return _results(SINGULAR_VALUES, _svd_loop(m, n, ""), matrix, (min(m, n),))[0]


def svd(matrix: Value, *, full: bool = False) -> list[Value]:
    """As `np.linalg.svd`. None of the three has a derivative."""
    m, n = shape_of(matrix)
    k = min(m, n)
    shapes = (m, m if full else k), (k,), (n if full else k, n)
    return _results(SINGULAR_VECTORS, _svd_loop(m, n, "_f" if full else "_s"), matrix, *shapes)


def _pseudo_inverse_adjoint(node: Node, adjoint: Value, inverse: Node, matrix: Node) -> Value:
    """At constant rank: Golub and Pereyra (1973), theorem 4.3."""
    back, turned = transpose(inverse), transpose(adjoint)
    left, right = matmul(turned, matmul(inverse, back)), matmul(back, matmul(inverse, turned))
    return (
        (left - matmul(matrix, matmul(inverse, left)))
        + (right - matmul(right, matmul(inverse, matrix)))
        - matmul(back, matmul(adjoint, back))
    )


# Its first argument as it is; the second is the matrix, for the gradient.
PSEUDO_INVERSE = Operation(
    "pseudo_inverse",
    lambda node, inverse, matrix: inverse,
    (None, _pseudo_inverse_adjoint),
    lambda node: Instruction("copy", node.args[:1], node.size),
)


def pseudo_inverse(matrix: Value, cutoff: float) -> tuple[Value, Value]:
    """As `np.linalg.pinv`, and the rank."""
    left, values, right = svd(matrix)
    kept = values > cutoff * view(values, 0, ())
    inverse = matmul(transpose(right) * where(kept, 1.0 / values, 0.0), transpose(left))
    return build(PSEUDO_INVERSE, [inverse, matrix], shape_of(inverse)), reduce(np.add, kept)
