"""The multivariate distributions of scipy.stats."""

import functools
import math
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Value, shape_of
from fastmcmc.tracing.library.reductions import log_sum_exp
from fastmcmc.tracing.library.registry import Failures, Rule, call_library
from fastmcmc.tracing.library.stand_ins import StandIn
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import any_of, both, either, negation, rearranged
from fastmcmc.tracing.values.traced import Traced, concrete, real_symbol

# SciPy takes a covariance to be singular if its eigenvalues are further apart than this.
_CONDITION = 1 / (1e6 * np.finfo(float).eps)


def _covariance(mean: Any, cov: Any) -> Value:
    matrix = real_symbol(cov)
    shape = shape_of(matrix)
    size = (shape[0] if shape else 1) if mean is None else np.size(concrete(mean))
    return matrix if len(shape) == 2 else np.eye(size) * matrix


def _normal_failures(
    x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
) -> Failures:
    """SciPy raises ValueError well outside the positive definite cone, and LinAlgError near it."""
    matrix = _covariance(mean, cov)
    if not graph.is_variable(matrix):
        if allow_singular and np.linalg.cond(matrix) > _CONDITION:
            raise Refusal("a singular multivariate normal is not traced")
        return []
    size = matrix.shape[0]
    diagonal = rearranged(matrix, np.diagonal)
    # The largest eigenvalue is at most the norm. Between the two tests below, only SciPy can tell.
    margin = graph.sqrt(graph.total(graph.square(matrix))) * (1.01 / _CONDITION) * np.eye(size)
    is_clear = negation(graph.cholesky(matrix - margin)[1])
    is_negative = both(graph.cholesky(matrix + margin)[1], graph.total(abs(diagonal)) > 0)
    current().assume(either(is_clear, is_negative), True)
    return [(negation(is_clear), ValueError)]


def _normal(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Value:
    factor = graph.cholesky(_covariance(mean, cov))[0]
    size, points = shape_of(factor)[0], real_symbol(x)
    shape = shape_of(points)
    if not shape or (size == 1 and len(shape) == 1):
        points = graph.reshape(points, (*shape, 1))
    gaps = points if mean is None else points - graph.reshape(real_symbol(mean), (size,))
    batch = shape_of(gaps)[:-1]
    gaps = rearranged(gaps, lambda places: places.reshape(-1, size).T)
    if graph.is_variable(factor):
        white = graph.solve_triangular(factor, gaps)
    else:
        white = graph.matmul(graph.solve_triangular(factor, np.eye(size)), gaps)
    scale = graph.total(graph.log(rearranged(factor, np.diagonal))) + size * math.log(math.tau) / 2
    result = -0.5 * graph.reduce(np.add, graph.square(white), 0) - scale
    return graph.reshape(result, tuple(length for length in batch if length != 1))


def _student(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Value:
    matrix, freedom = _covariance(loc, shape), real_symbol(df)
    current().assume(both(freedom > 0, freedom < np.inf), True)
    for failed, _ in _normal_failures(x, loc, shape):
        current().assume(failed, False)
    size = shape_of(matrix)[0]
    peak = _normal(np.zeros(size), np.zeros(size), shape)
    distance = 2 * (peak - _normal(x, loc, shape))
    gammaln = functools.partial(graph.apply, scipy.special.gammaln)
    scale = gammaln((freedom + size) / 2) - gammaln(freedom / 2) - size / 2 * graph.log(freedom / 2)
    return peak + scale - (freedom + size) / 2 * graph.log1p(distance / freedom)


class KernelDensity(StandIn):
    """A `gaussian_kde`."""

    methods = frozenset({"__call__", "evaluate", "pdf", "logpdf"})

    def __init__(self, real: Any) -> None:
        self.real = real

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        known = Rule(self._build if name == "logpdf" else lambda x: graph.exp(self._build(x)))
        return call_library("gaussian_kde", getattr(self.real, name), args, kwargs, known)

    def _build(self, x: Any) -> Value:
        real = self.real
        whiten = np.linalg.inv(np.linalg.cholesky(real.covariance))
        points = rearranged(real_symbol(x), lambda places: places.reshape(real.d, -1))
        white, centres = graph.matmul(whiten, points), whiten @ real.dataset
        gaps = graph.reshape(white, (real.d, shape_of(white)[1], 1)) - centres[:, None]
        terms = np.log(real.weights) - 0.5 * graph.reduce(np.add, graph.square(gaps), 0)
        scale = np.log(np.diag(whiten)).sum() - real.d * math.log(math.tau) / 2
        return log_sum_exp(Traced(None, terms), 1) + scale


def _simplex(x: Any, alpha: Any) -> tuple[Value, Value]:
    point, weights = real_symbol(x), real_symbol(alpha)
    if len(shape_of(point)) != 1:
        raise Refusal("the Dirichlet density is traced for one point at a time")
    if shape_of(point) != shape_of(weights):
        point = graph.concatenate([point, 1 - graph.total(point)])
    return point, weights


def _dirichlet_failures(x: Any, alpha: Any) -> Failures:
    point, weights = _simplex(x, alpha)
    outside = either(either(point < 0, point > 1), both(graph.equal(point, 0.0), weights < 1))
    failed = either(any_of(either(outside, weights <= 0)), abs(graph.total(point) - 1) > 1e-9)
    return [(failed, ValueError)]


def _dirichlet(x: Any, alpha: Any) -> Value:
    point, weights = _simplex(x, alpha)
    gammaln = scipy.special.gammaln
    scale = graph.apply(gammaln, graph.total(weights)) - graph.total(graph.apply(gammaln, weights))
    terms = graph.where(graph.equal(weights, 1.0), 0.0, (weights - 1) * graph.log(point))
    return scale + graph.total(terms)


def _multinomial(x: Any, n: Any, p: Any) -> Value:
    counts, trials, chances = real_symbol(x), real_symbol(n), real_symbol(p)
    sums = graph.reduce(np.add, chances, -1)
    is_valid = both(
        graph.reduce(np.logical_and, chances >= 0), negation(any_of(abs(sums - 1) > 1e-12))
    )
    is_counts = graph.equal(graph.apply(np.floor, abs(counts)), counts)
    fits = graph.reduce(np.logical_and, graph.equal(graph.reduce(np.add, counts, -1), trials))
    current().assume(both(is_valid, both(fits, graph.reduce(np.logical_and, is_counts))), True)
    terms = graph.where(graph.equal(counts, 0.0), 0.0, counts * graph.log(chances))
    terms = terms - graph.apply(scipy.special.gammaln, counts + 1)
    return graph.apply(scipy.special.gammaln, trials + 1) + graph.reduce(np.add, terms, -1)


def _wishart(x: Any, df: Any, scale: Any, *, is_inverse: bool = False) -> Value:
    point, freedom, matrix = real_symbol(x), real_symbol(df), real_symbol(scale)
    size = shape_of(point)[0]
    if not shape_of(point) == shape_of(matrix) == (size, size):
        raise TypeError("it is traced for one matrix, with a matrix as the scale")
    (top, top_fails), (bottom, bottom_fails) = map(
        graph.cholesky, (matrix, point) if is_inverse else (point, matrix)
    )
    is_symmetric = abs(point - graph.transpose(point)) <= 1e-13 * graph.total(abs(point))
    is_valid = both(graph.reduce(np.logical_and, is_symmetric), freedom > size - 1)
    current().assume(both(is_valid, negation(either(top_fails, bottom_fails))), True)
    above, below = (graph.total(graph.log(rearranged(f, np.diagonal))) for f in (top, bottom))
    gammas = graph.total(graph.apply(scipy.special.gammaln, (freedom - np.arange(size)) / 2))
    norm = gammas + size * (freedom * math.log(2) + (size - 1) * math.log(math.pi) / 2) / 2
    spread = graph.total(graph.square(graph.solve_triangular(bottom, top))) / 2
    return freedom * (above - below) - (size + 1) * (below if is_inverse else above) - spread - norm


def freeze(distribution: Any) -> Any:
    """Freezing a normal checks its covariance, so the exception comes here."""
    if "seed" in distribution.kwargs:
        raise Refusal("it seeds a distribution")
    distribution.call("logpdf", (0.0,), {})
    return distribution


RULES: dict[tuple[str, str], Rule] = {}
for _family, _method, _build, _fails in (
    ("multivariate_normal", "pdf", _normal, _normal_failures),
    ("multivariate_t", "pdf", _student, None),
    ("dirichlet", "pdf", _dirichlet, _dirichlet_failures),
    ("wishart", "pdf", _wishart, None),
    ("invwishart", "pdf", functools.partial(_wishart, is_inverse=True), None),
    ("multinomial", "pmf", _multinomial, None),
):
    RULES[_family, f"log{_method}"] = Rule(_build, _fails)
    RULES[_family, _method] = Rule(lambda *a, f=_build, **k: graph.exp(f(*a, **k)), _fails)
