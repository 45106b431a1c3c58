"""Element-wise functions that are not ufuncs."""

import math
import operator
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value, apply, where
from fastmcmc.tracing.library.complex_numbers import bilinear
from fastmcmc.tracing.library.registry import Rule, call_library, rule
from fastmcmc.tracing.library.shapes import nonzero
from fastmcmc.tracing.library.special_functions import require_positive
from fastmcmc.tracing.purity import is_pandas
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Symbol, both, either
from fastmcmc.tracing.values.traced import concrete, constant, real_symbol, symbol_of


def _choose(condition: Any, x: Any, y: Any) -> Symbol:
    return symbols.select(real_symbol(condition), symbol_of(x), symbol_of(y))


_CHOOSE = Rule(_choose, elementwise=True)


@rule("where", direct=True)
def _where(function: Any, condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero(np.nonzero, condition)
    return call_library("numpy.where", function, (condition, *choices), {}, _CHOOSE)


@rule("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Symbol:
    result = symbol_of(default)
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        result = symbols.select(real_symbol(condition), symbol_of(choice), result)
    return result


@rule("clip", elementwise=True, series=True)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, **named: Any) -> Value:
    low = named.pop("min", named.pop("lower", a_min))
    high = named.pop("max", named.pop("upper", a_max))
    if named:
        raise TypeError(f"{', '.join(named)} is given")
    if is_pandas(concrete(a)) and not all(np.ndim(constant(end)) == 0 for end in (low, high)):
        raise TypeError("a Series is clipped to arrays")
    result = real_symbol(a)
    if low is not None:
        result = graph.maximum(result, real_symbol(low))
    return result if high is None else graph.minimum(result, real_symbol(high))


@rule("nan_to_num", elementwise=True)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    terms, largest = real_symbol(x), np.finfo(float).max
    high = largest if posinf is None else real_symbol(posinf)
    low = -largest if neginf is None else real_symbol(neginf)
    replaced = where(graph.isnan(terms), real_symbol(nan), where(terms > 0, high, low))
    return where(graph.isfinite(terms), terms, replaced)


@rule("round around", elementwise=True, series=True)
def _round(a: Any, decimals: int = 0) -> Value:
    scale = 10.0 ** abs(constant(decimals))
    if decimals < 0:
        return apply(np.rint, real_symbol(a) / scale) * scale
    return apply(np.rint, real_symbol(a) * scale) / scale


@rule("isclose", elementwise=True)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Value:
    a, b = real_symbol(a), real_symbol(b)
    near = abs(a - b) <= real_symbol(atol) + real_symbol(rtol) * abs(b)
    return either(both(near, graph.isfinite(b)), graph.equal(a, b))


@rule("allclose")
def _allclose(*args: Any, **kwargs: Any) -> Value:
    return graph.reduce(np.logical_and, _isclose(*args, **kwargs))


@rule("sinc scipy.special.sinc", elementwise=True)
def _sinc(x: Any) -> Value:
    angle = np.pi * real_symbol(x)
    angle = where(graph.equal(angle, 0.0), 1e-20, angle)
    return apply(np.sin, angle) / angle


@rule("angle", elementwise=True)
def _angle(z: Any, deg: bool = False) -> Value:
    real, imag = symbols.as_complex(symbol_of(z))
    return apply(np.arctan2, imag, real) * (180 / np.pi if deg else 1.0)


@rule("polyval")
def _polyval(p: Any, x: Any) -> Symbol:
    coefficients, points = symbol_of(p), symbol_of(x)
    result = symbols.each_part(lambda part: 0.0 * part, points)  # so NumPy gives NaN at infinity
    for k in range(symbols.shape_of(coefficients)[0]):
        term = symbols.rearranged(coefficients, operator.itemgetter(k))
        result = symbols.each_part(
            operator.add, bilinear(operator.mul, result, points) if k else result, term
        )
    return result


rule("isneginf", elementwise=True)(lambda x: graph.equal(real_symbol(x), -np.inf))
rule("isposinf", elementwise=True)(lambda x: graph.equal(real_symbol(x), np.inf))
rule("fix", elementwise=True)(lambda x: apply(np.trunc, real_symbol(x)))
rule("i0", elementwise=True)(lambda x: apply(scipy.special.i0, real_symbol(x)))
rule("scipy.special.softplus", elementwise=True)(lambda x: apply(np.logaddexp, 0.0, real_symbol(x)))


@rule("scipy.special.factorial", elementwise=True)
def _factorial(n: Any) -> Value:
    n = real_symbol(n)
    return where(n < 0, 0.0, apply(scipy.special.gamma, n + 1))


@rule("scipy.special.comb", elementwise=True)
def _comb(N: Any, k: Any) -> Value:
    n, k = real_symbol(N), real_symbol(k)
    return where(both(k <= n, both(n >= 0, k >= 0)), apply(scipy.special.binom, n, k), 0.0)


@rule("scipy.special.multigammaln")
def _multigammaln(a: Any, d: int) -> Value:
    a = real_symbol(a)
    current().assume(symbols.any_of(a <= (constant(d) - 1) / 2), False)  # or SciPy raises
    terms = sum(apply(scipy.special.gammaln, a - j / 2) for j in range(d))
    return d * (d - 1) / 4 * math.log(math.pi) + terms


@rule("scipy.special.polygamma", elementwise=True)
def _polygamma(n: int, x: Any) -> Value:
    if constant(n) == 0:
        return apply(scipy.special.psi, real_symbol(x))
    return (-1.0) ** (n + 1) * math.factorial(n) * _zeta(n + 1.0, x)


@rule("scipy.special.zeta", elementwise=True)
def _zeta(x: Any, q: Any = None) -> Value:
    if q is None:
        return apply(scipy.special._ufuncs._riemann_zeta, real_symbol(x))
    return apply(scipy.special._ufuncs._zeta, real_symbol(x), real_symbol(q))


@rule("math.isclose")
def _math_isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Value:
    a, b = real_symbol(a), real_symbol(b)
    limit = graph.maximum(constant(rel_tol) * graph.maximum(abs(a), abs(b)), constant(abs_tol))
    return either(both(abs(a - b) <= limit, graph.isfinite(a - b)), graph.equal(a, b))


@rule("scipy.special.lambertw", elementwise=True)
def _lambert(z: Any) -> Symbol:
    require_positive(z)
    return symbols.as_complex(apply(scipy.special.wrightomega, graph.log(real_symbol(z))))


@rule("scipy.special.spherical_jn", elementwise=True)
def _spherical_bessel(n: Any, z: Any) -> Value:
    """The upward recurrence where it is stable, as in SciPy, and else the power series."""
    if np.ndim(constant(n)) or n not in range(16):
        raise TypeError("it is traced for one order from 0 to 15")
    x, order = real_symbol(z), int(n)
    before, far = apply(np.cos, x) / x, apply(np.sin, x) / x
    for k in range(order):
        before, far = far, (2 * k + 1) / x * far - before
    near: Value = 1.0
    for k in range(10 + 2 * order, 0, -1):
        near = 1.0 - near * graph.square(x) * (1 / (2 * k * (2 * order + 2 * k + 1)))
    near = near * x**order / math.prod(range(1, 2 * order + 2, 2))
    return where(abs(x) > max(order, 0.5), where(abs(x) < np.inf, far, 0.0), near)
