"""Products, factorisations and solves."""

import collections
import functools
import math
import string
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value, shape_of, where
from fastmcmc.tracing.library.complex_numbers import (
    as_real_matrix,
    bilinear,
    first_columns,
    multiply,
)
from fastmcmc.tracing.library.registry import Failures, rule
from fastmcmc.tracing.library.spectra import singular_values
from fastmcmc.tracing.purity import is_pandas
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.arrays import same_mask
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Complex, Symbol, any_of, each_part, negation, rearranged
from fastmcmc.tracing.values.traced import Traced, concrete, constant, real_symbol, symbol_of

LinAlgError = np.linalg.LinAlgError


def _factors(a: Any, b: Any) -> tuple[Symbol, Symbol]:
    if type(a) is Traced and type(b) is Traced and same_mask(a.mask, b.mask):
        return tuple(symbols.select(a.mask.symbol, x.symbol, 0.0) for x in (a, b))  # type: ignore[union-attr]
    left, right = concrete(a), concrete(b)
    if is_pandas(left) and is_pandas(right) and not left.axes[-1].equals(right.index):
        raise TypeError("the labels of its operands differ")
    if all(np.asarray(each).dtype.kind == "b" for each in (left, right)):
        raise TypeError("both operands are boolean")
    return symbol_of(a), symbol_of(b)


@rule("matmul numpy.linalg.matmul", series=True)
def _matmul(a: Any, b: Any) -> Symbol:
    if hasattr(a, "tocoo") and np.ndim(concrete(b)) == 1:
        entries = a.tocoo()
        weights = real_symbol(entries.data)
        return graph.sparse_product(entries.row, entries.col, weights, real_symbol(b), a.shape[0])
    return bilinear(graph.matmul, *_factors(a, b))


@rule("dot", series=True)
def _dot(a: Any, b: Any) -> Symbol:
    ranks = np.ndim(concrete(a)), np.ndim(concrete(b))
    if 0 in ranks:
        return multiply(*_factors(a, b))
    return _matmul(a, b) if ranks[1] <= 2 else _tensordot(a, b, ([-1], [-2]))


@rule("inner")
def _inner(a: Any, b: Any) -> Symbol:
    if 0 in (np.ndim(concrete(a)), np.ndim(concrete(b))):
        return multiply(*_factors(a, b))
    return _tensordot(a, b, ([-1], [-1]))


@rule("vdot")
def _vdot(a: Any, b: Any) -> Symbol:
    a, b = (rearranged(each, np.ravel) for each in _factors(a, b))
    return bilinear(graph.matmul, Complex(a.real, -a.imag) if type(a) is Complex else a, b)


@rule("outer numpy.linalg.outer")
def _outer(a: Any, b: Any) -> Symbol:
    column = rearranged(symbol_of(a), lambda places: places.reshape(-1, 1))
    return multiply(column, rearranged(symbol_of(b), np.ravel))


@rule("kron")
def _kron(a: Any, b: Any) -> Symbol:
    a, b = symbol_of(a), symbol_of(b)
    return multiply(
        rearranged(a, lambda places: np.kron(places, np.ones(symbols.shape_of(b), int))),
        rearranged(b, lambda places: np.kron(np.ones(symbols.shape_of(a), int), places)),
    )


@rule("numpy.linalg.multi_dot")
def _multi_dot(arrays: Any) -> Symbol:
    return functools.reduce(functools.partial(bilinear, graph.matmul), map(symbol_of, arrays))


@rule("trace")
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Symbol:
    diagonal = rearranged(symbol_of(a), lambda places: places.diagonal(offset, axis1, axis2))
    return each_part(lambda part: graph.reduce(np.add, part, -1), diagonal)


@rule("tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Symbol:
    a, b = _factors(a, b)
    left = string.ascii_lowercase[: len(symbols.shape_of(a))]
    right = list(string.ascii_uppercase[: len(symbols.shape_of(b))])
    pairs = axes if np.iterable(constant(axes)) else (range(-axes, 0), range(axes))
    for i, j in zip(*map(np.atleast_1d, pairs), strict=True):
        right[j] = left[i]
    kept = [c for c in left if c not in right] + [c for c in right if c not in left]
    return _contract([(a, left), (b, "".join(right))], "".join(kept))


@rule("einsum")
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Symbol:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    spare, dots, terms = [c for c in string.ascii_letters if c not in subscripts], "", []
    for labels, operand in zip(inputs.split(","), operands, strict=True):
        symbol = symbol_of(operand)
        if "..." in labels:
            hidden = "".join(spare[: len(symbols.shape_of(symbol)) - len(labels) + 3][::-1])
            labels, dots = labels.replace("...", hidden), max(dots, hidden, key=len)
        terms.append((symbol, labels))
    if not arrow:
        counts = collections.Counter(inputs)
        output = "..." + "".join(sorted(c for c in counts if c.isalpha() and counts[c] == 1))
    return _contract(terms, output.replace("...", dots))


def _contract(terms: list[tuple[Symbol, str]], output: str) -> Symbol:
    """Multiply pairs, the one with the smallest result first, as stacks of matrices."""
    sizes: dict[str, int] = {}
    for symbol, labels in terms:
        for label, size in zip(labels, symbols.shape_of(symbol), strict=True):
            sizes[label] = max(size, sizes.get(label, 0))

    def arranged(term: tuple[Symbol, str], *groups: str) -> Symbol:
        """With one axis for each group of labels, and summed over the other labels."""
        symbol, labels = term
        wanted = "".join(groups)
        summed = "".join(sorted(set(labels) - set(wanted)))
        full = [sizes[label] for label in labels]
        shape = [math.prod(sizes[label] for label in group) for group in (*groups, summed)]
        symbol = rearranged(
            symbol,
            lambda i: np.einsum(f"{labels}->{wanted}{summed}", np.broadcast_to(i, full)).reshape(
                shape
            ),
        )
        return each_part(lambda part: graph.reduce(np.add, part, -1), symbol)

    def kept(pair: tuple[int, int]) -> list[str]:
        others = output + "".join(term[1] for k, term in enumerate(terms) if k not in pair)
        return [c for c in dict.fromkeys(terms[pair[0]][1] + terms[pair[1]][1]) if c in others]

    while len(terms) > 1:
        pairs = [(i, j) for j in range(len(terms)) for i in range(j)]
        pair = min(pairs, key=lambda pair: math.prod(sizes[label] for label in kept(pair)))
        left, right, labels = terms[pair[0]], terms[pair[1]], "".join(kept(pair))
        stack = "".join(c for c in labels if c in left[1] and c in right[1])
        rows = "".join(c for c in labels if c not in right[1])
        columns = "".join(c for c in labels if c not in left[1])
        inner = "".join(c for c in dict.fromkeys(left[1]) if c in right[1] and c not in labels)
        a, b = arranged(left, stack, rows, inner), arranged(right, stack, inner, columns)
        product = bilinear(graph.matmul if inner else lambda x, y: x * y, a, b)
        result = stack + rows + columns
        terms = [term for k, term in enumerate(terms) if k not in pair]
        terms.append((symbols.reshape(product, tuple(sizes[c] for c in result)), result))
    return arranged(terms[0], *output)


@rule("numpy.linalg.norm scipy.linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    symbol = symbol_of(x)
    is_vector = isinstance(axis, int) or len(symbols.shape_of(symbol)) == 1
    if constant(ord) in (None, "fro") or (ord == 2 and is_vector):
        squares = sum(map(graph.square, symbol if type(symbol) is Complex else [symbol]))
        return graph.sqrt(graph.reduce(np.add, squares, axis, keepdims))
    if ord in (2, "nuc") and axis is None and not keepdims:
        values = singular_values(x)
        return graph.element(values, 0) if ord == 2 else graph.total(values)
    if not is_vector or ord <= 0:
        raise TypeError(f"its order is {ord}")
    if ord == np.inf:
        return graph.reduce(np.maximum, abs(real_symbol(x)), axis, keepdims)
    return graph.reduce(np.add, abs(real_symbol(x)) ** ord, axis, keepdims) ** (1 / ord)


@rule("numpy.linalg.matrix_power")
def _matrix_power(a: Any, n: int) -> Symbol:
    if constant(n) < 1:
        raise TypeError(f"the power is {n}")
    if n == 1:
        return symbol_of(a)
    half = _matrix_power(a, n // 2)
    square = bilinear(graph.matmul, half, half)
    return bilinear(graph.matmul, square, symbol_of(a)) if n % 2 else square


def _stacked(function: Any, matrix: Value, *others: Any) -> Any:
    """`function` of a matrix, for each one in a stack."""
    stack = shape_of(matrix)[:-2]
    if not stack:
        return function(matrix, *others)
    results = []
    for index in np.ndindex(stack):
        pick = functools.partial(lambda places, at: places[at], at=index)
        right = [rearranged(x, pick) if len(shape_of(x)) > 2 else x for x in others]
        results.append(function(rearranged(matrix, pick), *right))
    return graph.reshape(graph.concatenate(results), stack + shape_of(results[0]))


def not_finite(check: bool, *arrays: Any) -> Failures:
    if not check:
        return []
    failed = [any_of(negation(graph.isfinite(real_symbol(array)))) for array in arrays]
    return [(functools.reduce(symbols.either, failed), ValueError)]


def _singular(a: Any, *_: Any) -> Failures:
    return [(any_of(_stacked(graph.is_singular, as_real_matrix(symbol_of(a)))), LinAlgError)]


def _factor(matrix: Value, lower: bool) -> Value:
    if lower:
        return graph.cholesky(matrix)[0]
    return graph.transpose(graph.cholesky(graph.transpose(matrix))[0])


def _indefinite(a: Any, *, upper: bool = False) -> Failures:
    # Whether a NaN in the matrix is an error differs between builds of LAPACK.
    current().assume(any_of(graph.isnan(real_symbol(a))), False)
    failed = _stacked(
        lambda m: graph.cholesky(graph.transpose(m) if upper else m)[1], real_symbol(a)
    )
    return [(any_of(failed), LinAlgError)]


@rule("numpy.linalg.cholesky", fails=_indefinite)
def _cholesky(a: Any, *, upper: bool = False) -> Value:
    return _stacked(lambda matrix: _factor(matrix, not upper), real_symbol(a))


def _scipy_indefinite(a: Any, lower: bool = False, *, check_finite: bool = True) -> Failures:
    if not check_finite:
        return _indefinite(a, upper=not lower)
    matrix = real_symbol(a)
    failed = graph.cholesky(matrix if lower else graph.transpose(matrix))[1]
    return [*not_finite(True, a), (failed, LinAlgError)]


@rule("scipy.linalg.cholesky", fails=_scipy_indefinite)
def _scipy_cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Value:
    return _factor(real_symbol(a), lower)


@rule("scipy.linalg.cho_factor", fails=_scipy_indefinite)
def _cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    """SciPy leaves the other triangle unspecified."""
    return _factor(real_symbol(a), lower), None


@rule(
    "scipy.linalg.cho_solve",
    fails=lambda c_and_lower, b, *, check_finite=True: not_finite(check_finite, c_and_lower[0], b),
)
def _cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Value:
    factor = real_symbol(c_and_lower[0])
    if not constant(c_and_lower[1]):
        factor = graph.transpose(factor)
    half = graph.solve_triangular(factor, real_symbol(b))
    return graph.solve_triangular(factor, half, transposed=True)


def _zero_pivot(a: Any, b: Any, *_: Any, check_finite: bool = True, **__: Any) -> Failures:
    pivots = rearranged(real_symbol(a), np.diagonal)
    return [*not_finite(check_finite, a, b), (any_of(graph.equal(pivots, 0.0)), LinAlgError)]


@rule("scipy.linalg.solve_triangular", fails=_zero_pivot)
def _solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, *, check_finite: bool = True
) -> Value:
    transposed = constant(trans) not in (0, "N")
    return graph.solve_triangular(
        real_symbol(a), real_symbol(b), lower=lower, transposed=transposed
    )


@rule("numpy.linalg.solve", fails=_singular)
def _solve(a: Any, b: Any) -> Symbol:
    matrix, right = symbol_of(a), symbol_of(b)
    if type(matrix) is not Complex:
        return each_part(lambda part: _stacked(graph.solve, matrix, part), right)
    if len(symbols.shape_of(right)) == 1:
        return rearranged(
            _solve(a, Traced(None, rearranged(right, lambda i: i[:, None]))), lambda i: i[..., 0]
        )
    halves = graph.flat_indices((2, *symbols.shape_of(right)))
    both = graph.take(graph.concatenate(symbols.as_complex(right)), np.concatenate(halves, -2))
    return first_columns(_stacked(graph.solve, as_real_matrix(matrix), both), halves.shape[-1])


def _scipy_singular(
    a: Any, b: Any = 0.0, lower: bool = False, *, check_finite: bool = True, assume_a: Any = None
) -> Failures:
    if assume_a in ("pos", "positive definite"):
        return [*not_finite(check_finite, a, b), _scipy_indefinite(a, lower)[1]]
    return [*not_finite(check_finite, a, b), *_singular(a)]


@rule("scipy.linalg.solve", fails=_scipy_singular)
def _scipy_solve(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: Any = None
) -> Value:
    if assume_a in ("pos", "positive definite"):
        return _cho_solve((Traced(None, _factor(real_symbol(a), lower)), lower), b)
    matrix = real_symbol(a)
    if assume_a in ("sym", "symmetric"):
        half = np.tri(matrix.shape[0])
        matrix = where(half if lower else half.T, matrix, graph.transpose(matrix))
    elif assume_a not in (None, "gen", "general"):
        raise TypeError(f"assume_a is {assume_a!r}")
    return graph.solve(matrix, real_symbol(b))


def _inverse(a: Any, *, check_finite: bool = True) -> Symbol:
    if np.iscomplexobj(concrete(a)):
        return _solve(a, np.eye(np.shape(concrete(a))[-1]))
    return _stacked(graph.inverse, real_symbol(a))


rule("numpy.linalg.inv", fails=_singular)(_inverse)
rule("scipy.linalg.inv", fails=_scipy_singular)(_inverse)


@rule("numpy.linalg.slogdet")
def _slogdet(a: Any) -> tuple[Value, Value]:
    return tuple(_stacked(lambda m, k=k: graph.slogdet(m)[k], real_symbol(a)) for k in (0, 1))


def _det(a: Any, *, check_finite: bool = True) -> Value:
    sign, size = _slogdet(a)
    return sign * graph.exp(size)


rule("numpy.linalg.det")(_det)
rule("scipy.linalg.det", fails=lambda a, *, check_finite=True: not_finite(check_finite, a))(_det)


@rule("scipy.linalg.expm")
def _expm(A: Any) -> Symbol:
    """Scaling and squaring, with the [6/6] Padé approximant, on a path for each range of norms."""
    matrix = as_real_matrix(symbol_of(A))
    norm = graph.reduce(np.maximum, graph.reduce(np.add, abs(matrix), 0))
    most = 4 * math.ceil(math.log2(max(2.0 * np.abs(concrete(A)).sum(0).max(), 2.0)) / 4) + 4
    current().assume(norm <= 2.0 ** (most - 1), True)
    # Each point squares as often as its own norm needs, so its value is the same on every path.
    squarings = graph.maximum(graph.apply(np.ceil, graph.apply(np.log2, 2 * norm)), 0.0)
    scaled = matrix / graph.apply(np.exp2, squarings)
    power = top = bottom = np.eye(matrix.shape[0])
    for k in range(1, 7):
        power = graph.matmul(power, scaled) if k > 1 else scaled
        weight = math.comb(6, k) / math.perm(12, k)
        top, bottom = top + weight * power, bottom + (-1) ** k * weight * power
    result = graph.solve(bottom, top)
    for k in range(most):
        result = where(squarings > k, graph.matmul(result, result), result)
    return first_columns(result, matrix.shape[0] // 2) if np.iscomplexobj(concrete(A)) else result


@rule("cross")
def _cross(a: Any, b: Any) -> Value:
    def turned(x: Any, by: int) -> Value:
        return rearranged(real_symbol(x), lambda places: np.roll(places, -by, axis=-1))

    if np.shape(concrete(a))[-1] != 3 or np.shape(concrete(b))[-1] != 3:
        raise TypeError("its vectors do not have three elements")
    return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)


@rule("scipy.spatial.distance.cdist")
def _distances(XA: Any, XB: Any, metric: str = "euclidean") -> Value:
    a, b = real_symbol(XA), real_symbol(XB)
    size = {"euclidean": graph.square, "sqeuclidean": graph.square, "cityblock": abs}[metric]
    total: Value = 0.0
    for k in range(shape_of(a)[1]):
        column, row = (graph.take(x, graph.flat_indices(shape_of(x))[:, k]) for x in (a, b))
        total = total + size(graph.reshape(column, (shape_of(a)[0], 1)) - row)
    # At zero the root has no derivative, and a point's distance from itself needs none.
    return where(total > 0, graph.sqrt(total), total) if metric == "euclidean" else total


@rule("scipy.spatial.distance.pdist")
def _pair_distances(X: Any, metric: str = "euclidean") -> Value:
    return rearranged(_distances(X, X, metric), lambda i: i[np.triu_indices_from(i, 1)])


@rule("scipy.spatial.distance.squareform")
def _square_form(X: Any) -> Value:
    pairs = real_symbol(X)
    (count,) = shape_of(pairs)
    places = scipy.spatial.distance.squareform(np.arange(1, count + 1))
    return graph.take(graph.concatenate([0.0, pairs]), places)
