"""Sliding products, recursive filters and Fourier transforms."""

import itertools
import math

import numpy as np
import scipy

from fastmcmc.tracing.graph.elementwise import isfinite, where
from fastmcmc.tracing.graph.indexing import concatenate, view
from fastmcmc.tracing.graph.instruction import Instruction
from fastmcmc.tracing.graph.node import (
    CONSTANT,
    Node,
    Operation,
    Value,
    build,
    is_variable,
    plain,
    size_of,
)
from fastmcmc.tracing.graph.products import PRODUCT_COST, matmul
from mcmc_core.program.control import inner_loop


def _slid(x: np.ndarray, weights: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    pairs = zip(weights.reshape(-1), offsets, strict=True)
    return np.asarray(sum(weight * x.reshape(-1)[start : start + size] for weight, start in pairs))


def _finite(factor: Node) -> Value:
    """For adjoints. If a NaN in a factor had been used, the value would not be finite."""
    value = factor.value if factor.op is CONSTANT else factor
    return where(isfinite(value), value, 0.0)


def _slide_adjoint(node: Node, adjoint: Value, x: Node, weights: Node) -> Value:
    offsets = node.params.value
    padded = concatenate([np.zeros(offsets.max()), adjoint, np.zeros(x.size - node.size)])
    return slide(padded, _finite(weights), offsets.max() - offsets, x.size)


def _slide_weights_adjoint(node: Node, adjoint: Value, x: Node, weights: Node) -> Value:
    offsets, known = node.params.value, _finite(x)
    if weights.size > 8 and (offsets == np.arange(weights.size)).all():
        return slide(known, adjoint, np.arange(node.size), weights.size)
    return concatenate([matmul(view(known, int(start), node.shape), adjoint) for start in offsets])


SLIDE = Operation(
    "slide",
    lambda node, x, weights: _slid(x, weights, node.params.value, node.size),
    (_slide_adjoint, _slide_weights_adjoint),
    lambda node: Instruction(
        "slide",
        (*node.args, node.params.value),
        node.size,
        (node.params.size,),
        2 * PRODUCT_COST * node.size * node.params.size,
        alone=max(0.8, 32 / max(node.size, 8)),
    ),
    masks=True,
)


def slide(x: Value, weights: Value, offsets: np.ndarray, size: int) -> Value:
    """y[i] = weights[0] x[i + offsets[0]] + weights[1] x[i + offsets[1]] + ..., all flat."""
    if (
        len(offsets) != size_of(weights)
        or not 0 <= offsets.min() <= offsets.max() <= size_of(x) - size
    ):
        raise IndexError(f"a window of {size} elements is outside an array of {size_of(x)}")
    for each in x, weights:
        if is_variable(each):
            return build(SLIDE, [x, weights], (size,), each.graph.table(offsets, np.int64))
    return _slid(plain(x), plain(weights), offsets, size)


def _recurrence_value(node: Node, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    way = -1 if node.params else 1
    return scipy.signal.lfilter([1.0], np.append(1.0, -weights), x.reshape(-1)[::way])[::way]


def _recurrence_adjoint(node: Node, adjoint: Value, x: Node, weights: Node) -> Value:
    return build(RECURRENCE, [adjoint, weights], node.shape, not node.params)


def _weights_adjoint(node: Node, adjoint: Value, x: Node, weights: Node) -> Value:
    back, n = _recurrence_adjoint(node, adjoint, x, weights), node.size
    return concatenate(
        [
            matmul(view(back, lag, (n - lag,)), view(node, 0, (n - lag,))) if lag < n else 0.0
            for lag in range(1, weights.size + 1)
        ]
    )


# Its params tell whether it runs from the end, as only an adjoint does.
RECURRENCE = Operation(
    "recurrence",
    _recurrence_value,
    (_recurrence_adjoint, _weights_adjoint),
    lambda node: Instruction(
        "recurrence",
        node.args,
        node.size,
        (node.args[1].size, node.params),
        0.2 * node.size * node.args[1].size,
        alone=8,
    ),
)


def recurrence(x: Value, weights: Value) -> Value:
    """y[t] = x[t] + weights[0] y[t - 1] + weights[1] y[t - 2] + ..., from rest, for a flat `x`."""
    return build(RECURRENCE, [x, weights], (size_of(x),), False) if size_of(weights) else x


def _lengths(kind: str, n: int) -> list[tuple[int, int]]:
    """For a row of the input and of the output: its numbers, and the doubles in each."""
    real, half = (n, 1), (n // 2 + 1, 2)
    return {"rfft": [real, half], "irfft": [half, real]}.get(kind, [(n, 2), (n, 2)])


def _fourier_value(node: Node, x: np.ndarray) -> np.ndarray:
    kind, n = node.params
    rows = np.array(x[:-1]).view(float if kind == "rfft" else complex).reshape(node.shape[0], -1)
    norm = "forward" if kind.startswith("i") else "backward"
    return getattr(np.fft, kind)(rows, n, norm=norm).view(float)


def _fourier_instruction(node: Node) -> Instruction:
    (kind, n), (x,), rows = node.params, node.args, node.shape[0]
    name = f"rfft_n_{'odd' if n % 2 else 'even'}" if kind == "rfft" else kind
    gufunc = getattr(np.fft._pocketfft_umath, name)  # type: ignore[attr-defined]
    loop = inner_loop(gufunc, next(k for k, types in enumerate(gufunc.types) if types[1] == "d"))
    (given, wide), (made, broad) = _lengths(kind, n)
    strides = 8 * np.array([given * wide, 0, made * broad, wide, broad])
    starts = itertools.accumulate([0, x.size - 1, 1, node.size])
    details = (*loop, np.array([rows, given, made]), strides, 3, *starts)
    work = 300 + 0.3 * node.size * math.log2(2 * n)
    return Instruction("gufunc", (x,), x.size, details, work, scratch=x.size + node.size)


def _fourier_adjoint(node: Node, adjoint: Value, x: Node) -> Value:
    kind, n = node.params
    # Each term of a half spectrum stands for two, unless it is its own mirror image.
    twice = np.repeat(np.where(2 * np.arange(n // 2 + 1) % n, 2.0, 1.0), 2)
    inverse = kind[1:] if kind.startswith("i") else f"i{kind}"
    back = fourier(inverse, adjoint * (1 / twice) if kind == "rfft" else adjoint, n)
    return concatenate([back * twice if kind == "irfft" else back, 0.0])


# Its argument ends with the factor that NumPy's loop wants.
FOURIER = Operation("fourier", _fourier_value, (_fourier_adjoint,), _fourier_instruction)


def fourier(kind: str, rows: Value, n: int) -> Value:
    """The unscaled `fft`, `ifft`, `rfft` or `irfft` of each row, by NumPy's own loops.

    A complex number is two neighbouring elements.
    """
    given, made = map(math.prod, _lengths(kind, n))
    return build(FOURIER, [concatenate([rows, 1.0])], (size_of(rows) // given, made), (kind, n))
