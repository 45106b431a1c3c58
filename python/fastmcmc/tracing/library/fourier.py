"""The discrete Fourier transforms of NumPy and SciPy."""

import functools
import math
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value
from fastmcmc.tracing.library.complex_numbers import multiply
from fastmcmc.tracing.library.registry import rule
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.symbols import Complex, Symbol
from fastmcmc.tracing.values.traced import constant, symbol_of

MOST_DENSE = 1 << 15  # products in a transform that is quicker as a matrix, across the lanes


def _transform(kind: str, x: Symbol, n: int | None, axis: int, norm: str | None = None) -> Symbol:
    places = np.moveaxis(graph.flat_indices(symbols.shape_of(x)), axis, -1) + 1
    *stack, length = places.shape
    n = n or (2 * (length - 1) if kind == "irfft" else length)
    wanted = n // 2 + 1 if kind == "irfft" else n
    places = np.pad(places[..., :wanted], [(0, 0)] * len(stack) + [(0, max(wanted - length, 0))])
    parts = [x] if kind == "rfft" else symbols.as_complex(x)
    if kind != "rfft":
        places = np.stack([places, np.where(places, places + math.prod(stack) * length, 0)], -1)
    rows = graph.take(graph.concatenate([0.0, *parts]), places.reshape(math.prod(stack), -1))
    width = graph.shape_of(rows)[1]
    if places.size * width <= MOST_DENSE:
        result = graph.matmul(rows, graph.fourier(kind, np.eye(width), n))
    else:
        result = graph.fourier(kind, rows, n)
    if norm == "ortho" or (norm == "forward") != kind.startswith("i"):
        result = result * (n**-0.5 if norm == "ortho" else 1 / n)
    places = graph.flat_indices(graph.shape_of(result)).reshape(*stack, -1)
    if kind == "irfft":
        return graph.take(result, np.moveaxis(places, -1, axis))
    return Complex(*(graph.take(result, np.moveaxis(places[..., k::2], -1, axis)) for k in (0, 1)))


def _transform_axes(kind: str, x: Symbol, s: Any, axes: Any, norm: str | None = None) -> Symbol:
    """The last axis is the real one, if any is."""
    axes = range(-len(s or symbols.shape_of(x)), 0) if axes is None else axes
    steps: list[list[Any]] = [
        [kind.replace("r", ""), n, axis]
        for n, axis in zip(s or [None] * len(axes), axes, strict=True)
    ]
    steps[-1][0] = kind
    for step, n, axis in steps if kind == "irfft" else steps[::-1]:
        x = _transform(step, x, n, axis, norm)
    return x


def convolve(x: Value, kernel: Value) -> Value:
    """The full convolution, followed on each axis by some zeros."""
    pairs = zip(graph.shape_of(x), graph.shape_of(kernel), strict=True)
    sizes = [scipy.fft.next_fast_len(n + k - 1, real=True) for n, k in pairs]
    spectra = [_transform_axes("rfft", each, sizes, None) for each in (x, kernel)]
    return _transform_axes("irfft", multiply(*spectra), sizes, None)


def _along_one(kind: str, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Symbol:
    return _transform(kind, symbol_of(a), *constant((n, axis, norm)))


def _along_several(kind: str, a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Symbol:
    if s is not None and min(constant(s)) < 1:
        raise TypeError("a length is not positive")
    return _transform_axes(kind, symbol_of(a), s if s is None else list(s), *constant((axes, norm)))


def _along_two(kind: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Symbol:
    return _along_several(kind, a, s, axes, norm)


for _kind in "fft", "ifft", "rfft", "irfft":
    for _suffix, _build in {"": _along_one, "2": _along_two, "n": _along_several}.items():
        _names = f"numpy.fft.{_kind}{_suffix} scipy.fft.{_kind}{_suffix}"
        rule(_names)(functools.partial(_build, _kind))
