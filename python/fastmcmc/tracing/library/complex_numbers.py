"""Ufuncs of complex values, in terms of real ones."""

from collections.abc import Callable

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value, apply
from fastmcmc.tracing.values.symbols import Complex, Symbol, as_complex, both, either


def _is_zero(part: Value) -> bool:
    return not graph.is_variable(part) and not np.any(part)


def _times(a: Value, b: Value) -> Value:
    """Real and imaginary numbers have a zero part, which needs no work."""
    return 0.0 if _is_zero(a) or _is_zero(b) else a * b


def bilinear(product: Callable[[Value, Value], Value], a: Symbol, b: Symbol) -> Symbol:
    """Any product of real values, extended to complex ones."""
    if type(a) is not Complex:
        return product(a, b) if type(b) is not Complex else Complex(*(product(a, x) for x in b))
    if type(b) is not Complex:
        return Complex(*(product(x, b) for x in a))
    return Complex(
        product(a.real, b.real) - product(a.imag, b.imag),
        product(a.real, b.imag) + product(a.imag, b.real),
    )


def multiply(a: Symbol, b: Symbol) -> Symbol:
    return bilinear(_times, a, b)


def as_real_matrix(matrix: Symbol) -> Value:
    """A complex matrix, or each in a stack, as the real one [[re, -im], [im, re]]."""
    if type(matrix) is not Complex:
        return matrix
    real, imag, negated = graph.flat_indices((3, *graph.shape_of(matrix.real)))
    places = np.block([[real, negated], [imag, real]])
    return graph.take(graph.concatenate([*matrix, -matrix.imag]), places)


def first_columns(matrix: Value, count: int) -> Complex:
    """Back from that form."""
    halves = np.split(graph.flat_indices(graph.shape_of(matrix))[..., :count], 2, axis=-2)
    return Complex(*(graph.take(matrix, places) for places in halves))


def _divide(a: Complex, b: Complex) -> Complex:
    if _is_zero(b.imag):
        return Complex(a.real / b.real, a.imag / b.real)
    scale = graph.maximum(abs(b.real), abs(b.imag))  # so that the squares stay in range
    real, imag = b.real / scale, b.imag / scale
    top, bottom = multiply(a, Complex(real, -imag)), (real * real + imag * imag) * scale
    return Complex(top.real / bottom, top.imag / bottom)


def _polar(size: Value, angle: Value) -> Complex:
    return Complex(size * apply(np.cos, angle), size * apply(np.sin, angle))


def _log(z: Complex) -> Complex:
    return Complex(graph.log(apply(np.hypot, *z)), apply(np.arctan2, z.imag, z.real))


def _sqrt(z: Complex) -> Complex:
    large = graph.sqrt((abs(z.real) + apply(np.hypot, *z)) / 2)
    small = graph.where(graph.equal(large, 0.0), 0.0, z.imag / (2 * large))
    right = z.real >= 0
    return Complex(
        graph.where(right, large, abs(small)),
        graph.where(right, small, apply(np.copysign, large, z.imag)),
    )


def _power(z: Complex, exponent: Complex) -> Complex:
    count = exponent.real
    if not graph.is_variable(count) and np.ndim(count) == 0 and _is_zero(exponent.imag):
        if count == 0.5:
            return _sqrt(z)
        if count in range(-16, 17) and count != 0:
            result = z
            for _ in range(abs(int(count)) - 1):
                result = multiply(result, z)
            return result if count > 0 else _divide(as_complex(1.0), result)
    logarithm = multiply(exponent, _log(z))
    result = _polar(graph.exp(logarithm.real), logarithm.imag)
    at_zero = both(graph.equal(z.real, 0.0), both(graph.equal(z.imag, 0.0), count > 0))
    return Complex(*(graph.where(at_zero, 0.0, part) for part in result))


def _sinh(z: Complex) -> Complex:
    return Complex(
        apply(np.sinh, z.real) * apply(np.cos, z.imag),
        apply(np.cosh, z.real) * apply(np.sin, z.imag),
    )


def _cosh(z: Complex) -> Complex:
    return Complex(
        apply(np.cosh, z.real) * apply(np.cos, z.imag),
        apply(np.sinh, z.real) * apply(np.sin, z.imag),
    )


def _tanh(z: Complex) -> Complex:
    """Kahan's form, which does not overflow."""
    real, imag = apply(np.tanh, z.real), apply(np.tan, z.imag)
    bottom = 1 + graph.square(real * imag)
    return Complex(
        real * (1 + imag * imag) / bottom, imag / graph.square(apply(np.cosh, z.real)) / bottom
    )


def _turned(z: Complex, sign: int) -> Complex:
    """z times i, or -i."""
    return Complex(-sign * z.imag, sign * z.real)


def faddeeva(z: Complex, terms: int = 44) -> Complex:
    """w(z) in the upper half-plane, to about 1e-15 of its size.

    Weideman (1994), "Computation of the complex error function", equation 38.
    """
    length = np.sqrt(terms / np.sqrt(2))
    angles = np.arange(1 - 2 * terms, 2 * terms) * np.pi / (2 * terms)
    points = length * np.tan(angles / 2)
    heights = np.exp(-(points**2)) * (length**2 + points**2)
    inverse = _divide(as_complex(1.0), Complex(length + z.imag, -z.real))
    ratio, series = multiply(Complex(length - z.imag, z.real), inverse), Complex(0.0, 0.0)
    for k in range(terms, 0, -1):
        series = multiply(series, ratio)
        series = Complex(series.real + heights @ np.cos(k * angles) / (2 * terms), series.imag)
    series = multiply(series, inverse)
    return multiply(Complex(series.real + 1 / np.sqrt(np.pi), series.imag), inverse)


COMPLEX_UFUNCS: dict[np.ufunc, Callable[..., Symbol]] = {
    np.add: lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    np.subtract: lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    np.multiply: multiply,
    np.divide: _divide,
    np.reciprocal: lambda z: _divide(as_complex(1.0), z),
    np.negative: lambda z: Complex(-z.real, -z.imag),
    np.positive: lambda z: z,
    np.conjugate: lambda z: Complex(z.real, -z.imag),
    np.absolute: lambda z: apply(np.hypot, *z),
    np.square: lambda z: multiply(z, z),
    np.power: _power,
    np.sqrt: _sqrt,
    np.exp: lambda z: _polar(graph.exp(z.real), z.imag),
    np.log: _log,
    np.log10: lambda z: multiply(_log(z), 1 / np.log(10)),
    np.sinh: _sinh,
    np.cosh: _cosh,
    np.tanh: _tanh,
    np.sin: lambda z: _turned(_sinh(_turned(z, 1)), -1),
    np.cos: lambda z: _cosh(_turned(z, 1)),
    np.tan: lambda z: _turned(_tanh(_turned(z, 1)), -1),
    np.isnan: lambda z: either(*map(graph.isnan, z)),
    np.isinf: lambda z: either(apply(np.isinf, z.real), apply(np.isinf, z.imag)),
    np.isfinite: lambda z: both(*map(graph.isfinite, z)),
    np.equal: lambda a, b: both(*map(graph.equal, a, b)),
    np.not_equal: lambda a, b: either(*map(graph.not_equal, a, b)),
}
