"""Eigenvalues, singular values and least squares."""

from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value, shape_of, spectra
from fastmcmc.tracing.library.complex_numbers import as_real_matrix
from fastmcmc.tracing.library.registry import rule
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Complex, Symbol, any_of, each_part, negation, rearranged
from fastmcmc.tracing.values.traced import concrete, constant, real_symbol, symbol_of

_EPSILON = np.finfo(float).eps
_MOST_CONDITION = 1e6  # two passes of Cholesky QR are accurate up to about 1e7


def finite_matrix(symbol: Value) -> Value:
    """What LAPACK makes of NaN and infinity is left to Python."""
    if len(shape_of(symbol)) != 2:
        raise TypeError("it is traced for one matrix at a time")
    current().assume(any_of(negation(graph.isfinite(symbol))), False)
    return symbol


@rule("numpy.linalg.eigvalsh")
def _eigvalsh(a: Any, UPLO: str = "L") -> Value:
    matrix = symbol_of(a)
    if UPLO.upper() == "U":
        matrix = each_part(graph.transpose, matrix)
    if type(matrix) is not Complex:
        return spectra.eigh(finite_matrix(matrix), vectors=False)[0]
    below = np.tri(shape_of(matrix.real)[0], k=-1) * matrix.imag
    real_form = as_real_matrix(Complex(matrix.real, below - graph.transpose(below)))
    doubled = spectra.eigh(finite_matrix(real_form), vectors=False)[0]
    return rearranged(doubled, lambda places: places[::2])


@rule("numpy.linalg.eigh")
def _eigh(a: Any, UPLO: str = "L") -> list[Value]:
    if UPLO.upper() != "L":
        raise TypeError("it is traced for the lower triangle")
    return spectra.eigh(finite_matrix(real_symbol(a)))


@rule("scipy.linalg.eigvalsh")
def _scipy_eigvalsh(a: Any, *, lower: bool = True, check_finite: bool = True) -> Value:
    return _eigvalsh(a, "L" if lower else "U")


@rule("scipy.linalg.eigh")
def _scipy_eigh(a: Any, *, eigvals_only: bool = False, **options: Any) -> Value:
    if not eigvals_only:
        raise TypeError("the signs of its vectors are SciPy's own; np.linalg.eigh is traced")
    return _scipy_eigvalsh(a, **options)


@rule("numpy.linalg.eig")
def _eig(a: Any, vectors: bool = True) -> list[Symbol]:
    """NumPy may give real arrays if it can, so each dtype has its own path."""
    results = spectra.eig(finite_matrix(real_symbol(a)), vectors=vectors)
    values = np.linalg.eig(concrete(a))[0] if vectors else np.linalg.eigvals(concrete(a))
    current().assume(any_of(graph.truth(results[0][1])), bool(values.imag.any()))
    return [Complex(*parts) if np.iscomplexobj(values) else parts[0] for parts in results]


rule("numpy.linalg.eigvals")(lambda a: _eig(a, False)[0])


@rule("numpy.linalg.svdvals scipy.linalg.svdvals")
def singular_values(a: Any) -> Value:
    return spectra.singular_values(finite_matrix(real_symbol(a)))


@rule("numpy.linalg.cond")
def _condition_number(x: Any, p: int | None = None) -> Value:
    if constant(p) not in (None, 2):
        raise TypeError(f"its order is {p}")
    values = singular_values(x)
    least = graph.element(values, shape_of(values)[0] - 1)
    return graph.where(least > 0, graph.element(values, 0) / least, np.inf)


@rule("numpy.linalg.svd scipy.linalg.svd")
def _svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, *, hermitian: bool = False
) -> Any:
    if constant(hermitian):
        raise TypeError("hermitian is set")
    values = singular_values(a)
    if not constant(compute_uv):
        return values
    left, _, right = spectra.svd(real_symbol(a), full=constant(full_matrices))
    return left, values, right


def _whitening(rows: Value) -> Value:
    """The triangle that makes them orthonormal."""
    factor = graph.cholesky(graph.matmul(rows, graph.transpose(rows)))[0]
    return graph.solve_triangular(factor, np.eye(shape_of(rows)[0]))


def _pseudo_inverse(a: Any, cutoff: float) -> tuple[Value, Value]:
    """And the rank. A tall, well-conditioned matrix has a path that needs no SVD."""
    matrix = finite_matrix(real_symbol(a))
    rows, columns = shape_of(matrix)
    if graph.is_variable(matrix) and rows >= columns and cutoff < 0.1 / _MOST_CONDITION:
        first = _whitening(graph.transpose(matrix))
        white = graph.matmul(first, graph.transpose(matrix))
        second = _whitening(white)
        back = graph.matmul(graph.transpose(graph.matmul(second, first)), second)
        inverse = graph.matmul(back, white)
        condition = graph.total(graph.square(matrix)) * graph.total(graph.square(inverse))
        values = np.linalg.svd(concrete(a), compute_uv=False)
        is_tame = bool(np.sum(values**2) * np.sum(values**-2) < _MOST_CONDITION**2)
        current().assume(condition < _MOST_CONDITION**2, is_tame)
        if is_tame:
            return inverse, float(columns)
    return spectra.pseudo_inverse(matrix, cutoff)


@rule("numpy.linalg.pinv")
def _pinv(a: Any, rcond: float | None = None) -> Value:
    return _pseudo_inverse(a, 1e-15 if rcond is None else float(constant(rcond)))[0]


@rule("scipy.linalg.pinv")
def _scipy_pinv(a: Any) -> Value:
    return _pseudo_inverse(a, _EPSILON * max(np.shape(concrete(a))))[0]


@rule("numpy.linalg.lstsq")
def _least_squares(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, ...]:
    matrix, data = real_symbol(a), real_symbol(b)
    rows, columns = shape_of(matrix)
    cutoff = _EPSILON * max(rows, columns) if rcond is None else float(constant(rcond))
    inverse, rank = _pseudo_inverse(a, cutoff if 0 < cutoff < 1 else _EPSILON / 2)
    current().assume(any_of(negation(graph.isfinite(data))), False)
    solution = graph.matmul(inverse, data)
    # A product with the inverse leaves a residual that grows with the condition number.
    solution = solution + graph.matmul(inverse, data - graph.matmul(matrix, solution))
    misfit = graph.reduce(np.add, graph.square(data - graph.matmul(matrix, solution)), 0)
    is_full = np.linalg.lstsq(concrete(a), np.zeros(rows), rcond)[2] == columns
    current().assume(graph.equal(rank, columns), bool(is_full))  # which decides the misfit's shape
    misfit = graph.reshape(misfit, shape_of(data)[1:] or (1,))
    return solution, misfit if is_full and rows > columns else None, rank, singular_values(a)


@rule("scipy.linalg.lstsq")
def _scipy_least_squares(a: Any, b: Any, cond: float | None = None) -> tuple[Any, ...]:
    solution, misfit, rank, values = _least_squares(a, b, _EPSILON if cond is None else cond)
    if misfit is None:
        raise TypeError("it is traced for tall matrices of full rank")
    return solution, graph.reshape(misfit, np.shape(concrete(b))[1:]), rank, values
