"""Ufuncs that are built from other operations, for a derivative or for want of a loop."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Value
from fastmcmc.tracing.library.complex_numbers import faddeeva
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Complex, any_of, both, negation
from fastmcmc.tracing.values.traced import (
    concrete,
    constant,
    real_symbol,
    symbol_of,
)


def _xlog(log: Callable[[Value], Value], x: Value, y: Value) -> Value:
    return graph.where(both(graph.equal(x, 0.0), negation(graph.isnan(y))), 0.0, x * log(y))


def _hermite(scale: float, n: Value, x: Value) -> Value:
    """SciPy has no loop for a floating degree. `scale` is 2 for H, and 1 for He."""
    if graph.is_variable(n) or np.min(n) < 0:
        raise Refusal("a Hermite polynomial is traced only for constant degrees from 0 up")
    before, polynomial, result = 0.0, 1.0, graph.where(graph.isnan(x), np.nan, 1.0)
    for degree in range(1, int(np.max(n)) + 1):
        before, polynomial = polynomial, scale * (x * polynomial - (degree - 1) * before)
        result = graph.where(np.equal(n, degree), polynomial, result)
    return result


def _legendre(n: Value, x: Value) -> Value:
    """By Bonnet's recurrence, which has a derivative."""
    if graph.is_variable(n) or np.ndim(n) or n not in range(1, 31):
        return graph.apply(scipy.special.eval_legendre, n, x)
    before, polynomial = 1.0, x
    for k in range(1, int(n)):
        before, polynomial = (
            polynomial,
            (2 * k + 1) / (k + 1) * x * polynomial - k / (k + 1) * before,
        )
    return polynomial


COMPOSED: dict[str, Callable[..., Value]] = {
    "eval_hermite": functools.partial(_hermite, 2.0),
    "eval_hermitenorm": functools.partial(_hermite, 1.0),
    "eval_legendre": _legendre,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "xlogy": functools.partial(_xlog, graph.log),
    "xlog1py": functools.partial(_xlog, graph.log1p),
}


def require_positive(x: Any) -> None:
    if not np.all(np.real(concrete(x)) > 0) and not current().blocker():
        raise TypeError("it is traced for positive numbers")
    current().assume(any_of(negation(real_symbol(x) > 0)), False)


def hankel(order: Any, x: Any, sign: float) -> Complex:
    """For other orders, the real functions take longer than SciPy's complex one."""
    if np.ndim(constant(order)) or order not in range(16):
        raise TypeError("it is traced for one order from 0 to 15")
    require_positive(x)
    real, imag = (
        graph.apply(f, float(order), real_symbol(x)) for f in (scipy.special.jv, scipy.special.yn)
    )
    return Complex(real, sign * imag)


def line_shape(z: Complex, lowest: float) -> Complex:
    """w(z). Near the real axis its real part is tiny, and only SciPy's is accurate."""
    if lowest < 0 and not current().blocker():
        raise Refusal("wofz is not traced below the real axis")
    current().assume(any_of(z.imag < 0), False)
    result = faddeeva(z)
    if lowest >= 1e-4:
        current().assume(any_of(z.imag < 1e-4), False)
        return result
    exact = graph.apply(scipy.special.voigt_profile, z.real, math.sqrt(0.5), z.imag)
    near_axis = math.sqrt(math.pi) * exact
    return Complex(graph.where(z.imag < 1e-4, near_axis, result.real), result.imag)


def _is_broad(x: Value, sigma: Value, gamma: Value) -> Value:
    return both(both(sigma > 1e-100, gamma < 1e100), gamma > 1e-5 * (abs(x) + 10.0 * sigma))


def voigt(parts: list[Value], values: Any) -> Value:
    """On a path where the real part of w is not too small, by the form that has a gradient."""
    x, sigma, gamma = parts
    is_narrow = not np.all(_is_broad(*map(symbol_of, values)))
    current().assume(any_of(negation(_is_broad(*parts))), is_narrow)
    if is_narrow:
        return graph.apply(scipy.special.voigt_profile, *parts)
    scale = math.sqrt(0.5) / sigma
    return faddeeva(Complex(x * scale, gamma * scale)).real * (scale / math.sqrt(math.pi))
