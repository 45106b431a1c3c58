"""The densities and tails of the one-dimensional distributions of scipy.stats."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value, apply, exp, log, log1p, square, where
from fastmcmc.tracing.values.symbols import both, either, negation

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)
_LOG_2, _LOG_PI = math.log(2), math.log(math.pi)


def _special(name: str) -> Callable[..., Value]:
    return lambda *values: apply(getattr(scipy.special, name), *values)


gammaln, betaln, ndtr, log_ndtr = map(_special, ("gammaln", "betaln", "ndtr", "log_ndtr"))
gammainc, gammaincc, betainc = map(_special, ("gammainc", "gammaincc", "betainc"))


def _times(x: Value, logarithm: Value) -> Value:
    return where(graph.equal(x, 0.0), 0.0, x * logarithm)


def _positive(*shapes: Value) -> Value:
    return all_of(*(shape > 0 for shape in shapes))


def all_of(*conditions: Value) -> Value:
    result: Value = 1.0
    for condition in conditions:
        if graph.is_variable(condition) or not np.all(condition):
            result = both(result, condition)
    return result


def is_whole(n: Value) -> Value:
    return graph.equal(n, apply(np.floor, n))


def _chance(p: Value) -> Value:
    return both(p >= 0, p <= 1)


def _log_choose(n: Value, k: Value) -> Value:
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))


def _log_normal_mass(a: Value, b: Value) -> Value:
    """Of an interval, mirrored into the left tail, where it is accurate."""
    low, high = where(a > 0, -b, a), where(a > 0, -a, b)
    return log_ndtr(high) + log(-apply(np.expm1, log_ndtr(low) - log_ndtr(high)))


def _normal_share(low: Value, high: Value, a: Value, b: Value) -> Value:
    return where(high <= low, 0.0, exp(_log_normal_mass(low, high) - _log_normal_mass(a, b)))


def _student(z: Value, df: Value) -> Value:
    scale = log(apply(scipy.special.poch, df / 2, 0.5)) - 0.5 * (log(df) + _LOG_PI)
    usual = scale - (df + 1) / 2 * log1p(square(z) / df)
    return where(graph.equal(df, np.inf), -0.5 * square(z) - _LOG_ROOT_TAU, usual)


class Family(NamedTuple):
    """In standard form. Each function takes the point, if any, and then the shape parameters."""

    log_density: Callable[..., Value]
    support: Callable[..., Value] | None = None
    valid: Callable[..., Value] = _positive
    cdf: Callable[..., Value] | None = None  # right everywhere, not only on the support
    sf: Callable[..., Value] | None = None


def _from_zero(z: Value, *_: Value) -> Value:
    return z >= 0


def _above_zero(z: Value, *_: Value) -> Value:
    return z > 0


def _unit(z: Value, *_: Value) -> Value:
    return _chance(z)


def _plus(z: Value) -> Value:
    return graph.maximum(z, 0.0)


def _clipped(z: Value) -> Value:
    return graph.minimum(_plus(z), 1.0)


def _up_to(k: Value, n: Value, *_: Value) -> Value:
    return both(k >= 0, k <= n)


_LOG_UNIFORM = Family(
    lambda z, a, b: -log(z) - log(log(b) - log(a)),
    lambda z, a, b: both(z >= a, z <= b),
    lambda a, b: both(a > 0, b > a),
)
FAMILIES = {
    "norm": Family(lambda z: -0.5 * square(z) - _LOG_ROOT_TAU, cdf=ndtr, sf=lambda z: ndtr(-z)),
    "halfnorm": Family(lambda z: -0.5 * square(z) + (_LOG_2 - _LOG_ROOT_TAU), _from_zero),
    "truncnorm": Family(
        lambda z, a, b: -0.5 * square(z) - (_LOG_ROOT_TAU + _log_normal_mass(a, b)),
        lambda z, a, b: both(z >= a, z <= b),
        lambda a, b: a < b,
        cdf=lambda z, a, b: _normal_share(a, graph.minimum(z, b), a, b),
        sf=lambda z, a, b: _normal_share(graph.maximum(z, a), b, a, b),
    ),
    "triang": Family(
        lambda z, c: log(2 * where(either(z < c, graph.equal(c, 1.0)), z / c, (1 - z) / (1 - c))),
        _unit,
        _chance,
    ),
    "skewnorm": Family(
        lambda z, a: _LOG_2 - _LOG_ROOT_TAU - 0.5 * square(z) + log_ndtr(a * z),
        valid=graph.isfinite,
    ),
    "lognorm": Family(
        lambda z, s: -0.5 * square(log(z) / s) - log(z) - (log(s) + _LOG_ROOT_TAU),
        _above_zero,
        cdf=lambda z, s: ndtr(log(_plus(z)) / s),
        sf=lambda z, s: ndtr(-log(_plus(z)) / s),
    ),
    "t": Family(
        _student,
        cdf=lambda z, df: apply(scipy.special.stdtr, df, z),
        sf=lambda z, df: apply(scipy.special.stdtr, df, -z),
    ),
    "cauchy": Family(
        lambda z: -_LOG_PI - log1p(square(z)),
        cdf=lambda z: apply(np.arctan2, 1.0, -z) / np.pi,
        sf=lambda z: apply(np.arctan2, 1.0, z) / np.pi,
    ),
    "halfcauchy": Family(lambda z: _LOG_2 - _LOG_PI - log1p(square(z)), _from_zero),
    "laplace": Family(lambda z: log(0.5 * exp(-abs(z)))),  # SciPy's underflows, too
    "logistic": Family(
        lambda z: -abs(z) - 2 * log1p(exp(-abs(z))),
        cdf=_special("expit"),
        sf=lambda z: apply(scipy.special.expit, -z),
    ),
    "gumbel_r": Family(
        lambda z: -z - exp(-z),
        cdf=lambda z: exp(-exp(-z)),
        sf=lambda z: -apply(np.expm1, -exp(-z)),
    ),
    "gumbel_l": Family(lambda z: z - exp(z)),
    "uniform": Family(lambda z: 0.0, _unit, cdf=_clipped, sf=lambda z: 1 - _clipped(z)),
    "loguniform": _LOG_UNIFORM,
    "reciprocal": _LOG_UNIFORM,
    "expon": Family(
        lambda z: -z,
        _from_zero,
        cdf=lambda z: -apply(np.expm1, -_plus(z)),
        sf=lambda z: exp(-_plus(z)),
    ),
    "gamma": Family(
        lambda z, a: _times(a - 1, log(z)) - z - gammaln(a),
        _from_zero,
        cdf=lambda z, a: gammainc(a, _plus(z)),
        sf=lambda z, a: gammaincc(a, _plus(z)),
    ),
    "invgamma": Family(lambda z, a: -(a + 1) * log(z) - gammaln(a) - 1 / z, _above_zero),
    "chi2": Family(
        lambda z, df: _times(df / 2 - 1, log(z)) - z / 2 - (gammaln(df / 2) + _LOG_2 * df / 2),
        _from_zero,
        cdf=lambda z, df: gammainc(df / 2, _plus(z) / 2),
        sf=lambda z, df: gammaincc(df / 2, _plus(z) / 2),
    ),
    "beta": Family(
        lambda z, a, b: _times(b - 1, log1p(-z)) + _times(a - 1, log(z)) - betaln(a, b),
        _unit,
        cdf=lambda z, a, b: betainc(a, b, _clipped(z)),
        sf=lambda z, a, b: apply(scipy.special.betaincc, a, b, _clipped(z)),
    ),
    "weibull_min": Family(
        lambda z, c: log(c) + _times(c - 1, log(z)) - z**c,
        _from_zero,
        cdf=lambda z, c: -apply(np.expm1, -(_plus(z) ** c)),
        sf=lambda z, c: exp(-(_plus(z) ** c)),
    ),
    "rayleigh": Family(lambda z: log(z) - 0.5 * square(z), _above_zero),
    "pareto": Family(lambda z, b: log(b * z ** (-b - 1)), lambda z, b: z >= 1),
    "powerlaw": Family(
        lambda z, a: log(a) + _times(a - 1, log(z)),
        lambda z, a: both(_chance(z), negation(both(graph.equal(z, 0.0), a < 1))),
    ),
    "invgauss": Family(
        lambda z, mu: -_LOG_ROOT_TAU - 1.5 * log(z) - square(z / mu - 1) / (2 * z), _above_zero
    ),
    "vonmises": Family(
        lambda z, kappa: (
            kappa * (apply(np.cos, z) - 1) - log(math.tau * apply(scipy.special.i0e, kappa))
        ),
        valid=lambda kappa: kappa >= 0,
    ),
    "genextreme": Family(
        lambda z, c: _extreme(where(graph.equal(c, 0.0), -z, log1p(-c * z) / c), c * z),
        lambda z, c: c * z < 1,
        graph.isfinite,
    ),
    "genpareto": Family(
        lambda z, c: where(graph.equal(c, 0.0), -z, -_times(c + 1, log1p(c * z)) / c),
        lambda z, c: both(z >= 0, c * z >= -1),
        graph.isfinite,
    ),
    "gennorm": Family(lambda z, beta: log(0.5 * beta) - gammaln(1 / beta) - abs(z) ** beta),
    "exponnorm": Family(lambda z, k: (0.5 / k - z) / k + log_ndtr(z - 1 / k) - log(k)),
    "chi": Family(
        lambda z, df: (
            _times(df - 1, log(z)) - 0.5 * square(z) + (_LOG_2 * (1 - df / 2) - gammaln(df / 2))
        ),
        _from_zero,
    ),
    "maxwell": Family(
        lambda z: 2 * log(z) - 0.5 * square(z) + (_LOG_2 - _LOG_ROOT_TAU), _above_zero
    ),
    "poisson": Family(
        lambda k, mu: _times(k, log(mu)) - gammaln(k + 1) - mu,
        _from_zero,
        lambda mu: mu >= 0,
        cdf=lambda k, mu: where(k < 0, 0.0, gammaincc(apply(np.floor, k) + 1, mu)),
        sf=lambda k, mu: where(k < 0, 1.0, gammainc(apply(np.floor, k) + 1, mu)),
    ),
    "bernoulli": Family(lambda k, p: where(k, log(p), log1p(-p)), _unit, _chance),
    "binom": Family(
        lambda k, n, p: _log_choose(n, k) + _times(k, log(p)) + _times(n - k, log1p(-p)),
        _up_to,
        lambda n, p: all_of(n >= 0, is_whole(n), _chance(p)),
    ),
    "betabinom": Family(
        lambda k, n, a, b: _log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b),
        _up_to,
        lambda n, a, b: all_of(n >= 0, is_whole(n), a > 0, b > 0),
    ),
    "nbinom": Family(
        lambda k, n, p: (
            gammaln(n + k) - gammaln(k + 1) - gammaln(n) + n * log(p) + _times(k, log1p(-p))
        ),
        _from_zero,
        lambda n, p: all_of(n > 0, p > 0, p <= 1),
    ),
    "geom": Family(
        lambda k, p: _times(k - 1, log1p(-p)) + log(p),
        lambda k, p: k >= 1,
        lambda p: both(p > 0, p <= 1),
    ),
}


def _extreme(power: Value, product: Value) -> Value:
    return power - exp(power) - log1p(-product)


# Logarithms that SciPy keeps accurate far out in a tail.
LOG_TAILS: dict[tuple[str, str], Callable[..., Value]] = {
    ("norm", "logcdf"): log_ndtr,
    ("norm", "logsf"): lambda z: log_ndtr(-z),
    ("lognorm", "logcdf"): lambda z, s: log_ndtr(log(_plus(z)) / s),
    ("lognorm", "logsf"): lambda z, s: log_ndtr(-log(_plus(z)) / s),
    ("logistic", "logcdf"): _special("log_expit"),
    ("logistic", "logsf"): lambda z: apply(scipy.special.log_expit, -z),
    ("expon", "logsf"): lambda z: -_plus(z),
    ("weibull_min", "logsf"): lambda z, c: -(_plus(z) ** c),
    ("gumbel_r", "logcdf"): lambda z: -exp(-z),
}


MEANS: dict[str, Callable[..., Value]] = {
    "norm": lambda: 0.0,
    "uniform": lambda: 0.5,
    "expon": lambda: 1.0,
    "gamma": lambda a: a,
    "poisson": lambda mu: mu,
    "beta": lambda a, b: a / (a + b),
    "lognorm": lambda s: exp(square(s) / 2),
    "weibull_min": lambda c: apply(scipy.special.gamma, 1 + 1 / c),
}
