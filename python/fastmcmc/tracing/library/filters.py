"""Convolutions, recursive filters and other linear maps."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value, shape_of
from fastmcmc.tracing.library import fourier
from fastmcmc.tracing.library.complex_numbers import bilinear
from fastmcmc.tracing.library.registry import Rule, call_library, rule
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Symbol, rearranged
from fastmcmc.tracing.values.traced import concrete, constant, real_symbol, symbol_of

MOST_DIRECT = 300  # weights in a kernel that is quicker to slide than to transform
MAX_PROBED = 1024  # points, for a map that is traced as a dense matrix
_PADDING: dict[str, Any] = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def _slide(x: Value, kernel: Value, widths: Any, mode: str = "constant", fill: Any = 0.0) -> Value:
    """The product of `kernel` with each window of `x`, padded by `widths` on each axis."""
    places = np.pad(graph.flat_indices(shape_of(x)) + 1, widths, _PADDING[mode])
    padded = graph.take(graph.concatenate([real_symbol(fill), x]), places)
    # The kernel slides along the flat array. Windows that wrap round its edges are then dropped.
    flat, sizes = graph.flat_indices(places.shape), shape_of(kernel)
    offsets = flat[tuple(slice(k) for k in sizes)]
    starts = flat[tuple(slice(n - k + 1) for n, k in zip(places.shape, sizes, strict=True))]
    return graph.take(graph.slide(padded, kernel, offsets.ravel(), int(starts.max()) + 1), starts)


def _on_finite_path(in1: Any, in2: Any) -> bool:
    """Whether both are finite. A transform spreads a NaN further than a direct sum does."""
    is_finite = bool(current().blocker() or np.isfinite(sum(map(np.sum, concrete((in1, in2))))))
    both = graph.total(real_symbol(in1)) + graph.total(real_symbol(in2))
    current().assume(graph.isfinite(both), is_finite)
    return is_finite


@rule("scipy.signal.convolve")
def _convolve(in1: Any, in2: Any, mode: str = "full", method: Any = "auto") -> Value:
    x, kernel = real_symbol(in1), real_symbol(in2)
    given = [np.asarray(each) for each in concrete((in1, in2))]
    if np.result_type(*given).kind == "b":
        raise TypeError("both arrays are boolean")
    if mode != "same" and given[1].size > given[0].size:
        x, kernel = kernel, x
    if mode == "valid" and np.less(shape_of(x), shape_of(kernel)).any():
        raise TypeError("neither array covers the other")
    widths = [
        {"full": (k - 1, k - 1), "same": (k // 2, (k - 1) // 2), "valid": (0, 0)}[mode]
        for k in shape_of(kernel)
    ]
    if method == "auto":  # only a direct sum keeps small values exact
        method = scipy.signal.choose_conv_method(*given, mode)
    is_finite = method == "direct" or _on_finite_path(in1, in2)
    if not is_finite and (method == "blocks" or 1 in shape_of(x) + shape_of(kernel)):
        raise TypeError("they are not finite")
    if method == "direct" or (is_finite and min(each.size for each in given) <= MOST_DIRECT):
        return _slide(x, rearranged(kernel, np.flip), widths)
    axes = list(zip(shape_of(x), shape_of(kernel), widths, strict=True))
    wanted = tuple(slice(k - 1 - before, n + after) for n, k, (before, after) in axes)
    full = fourier.convolve(x, kernel)
    return rearranged(full, lambda places: places[wanted])


rule("scipy.signal.fftconvolve")(lambda in1, in2, mode="full": _convolve(in1, in2, mode, "fft"))
rule("scipy.signal.oaconvolve")(lambda in1, in2, mode="full": _convolve(in1, in2, mode, "blocks"))
rule("scipy.signal.convolve2d")(lambda in1, in2, mode="full": _convolve(in1, in2, mode, "direct"))


@rule("convolve")
def _numpy_convolve(a: Any, v: Any, mode: str = "full") -> Value:
    longer, shorter = sorted((a, v), key=lambda x: -len(concrete(x)))
    return _convolve(longer, shorter, mode, "direct")


@rule("correlate")
def _numpy_correlate(a: Any, v: Any, mode: str = "valid") -> Value:
    if len(concrete(v)) > len(concrete(a)):
        raise TypeError("the second array is the longer")
    return _convolve(a, call_library("numpy.flip", np.flip, (v,), {}), mode, "direct")


def _along_axis(x: Value, weights: Value, before: int, axis: int, mode: str, cval: Any) -> Value:
    shape, widths = [1] * len(shape_of(x)), [(0, 0)] * len(shape_of(x))
    shape[axis] = shape_of(weights)[0]
    widths[axis] = before, shape[axis] - 1 - before
    return _slide(x, graph.reshape(weights, tuple(shape)), widths, mode, cval)


def _floats(x: Any) -> Value:
    if np.asarray(concrete(x)).dtype != np.float64:
        raise TypeError("its input is not float64")
    return real_symbol(x)


@rule("scipy.ndimage.correlate1d")
def _correlate1d(
    input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0
) -> Value:
    before = len(concrete(weights)) // 2
    return _along_axis(_floats(input), real_symbol(weights), before, axis, mode, cval)


@rule("scipy.ndimage.convolve1d")
def _convolve1d(
    input: Any, weights: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0
) -> Value:
    before, flipped = (len(concrete(weights)) - 1) // 2, rearranged(real_symbol(weights), np.flip)
    return _along_axis(_floats(input), flipped, before, axis, mode, cval)


@rule("scipy.ndimage.convolve")
def _convolve_nd(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    kernel = rearranged(real_symbol(weights), np.flip)
    widths = [((k - 1) // 2, k // 2) for k in shape_of(kernel)]
    return _slide(_floats(input), kernel, widths, mode, cval)


@rule("scipy.ndimage.uniform_filter1d")
def _uniform(input: Any, size: int, axis: int = -1, **options: Any) -> Value:
    return _correlate1d(input, np.full(constant(size), 1 / size), axis, **options)


def _blur(
    x: Value, sigma: Any, axis: int, mode: str = "reflect", cval: Any = 0.0, truncate: float = 4.0
) -> Value:
    width, most = real_symbol(sigma), int(constant(truncate) * concrete(sigma) + 0.5)
    radius = graph.apply(np.trunc, truncate * width + 0.5)
    if graph.is_variable(width):  # one path serves all the radii up to a bound
        most = 2 << most.bit_length()
        current().assume(symbols.both(radius <= most, width > 1e-15), True)
    offsets = np.arange(-most, most + 1.0)
    bell = graph.where(abs(offsets) <= radius, graph.exp(-0.5 / width**2 * offsets**2), 0.0)
    return _along_axis(x, bell / graph.total(bell), most, axis, mode, cval)


@rule("scipy.ndimage.gaussian_filter1d")
def _gaussian1d(input: Any, sigma: Any, axis: int = -1, **options: Any) -> Value:
    return _blur(_floats(input), sigma, axis, **options)


@rule("scipy.ndimage.gaussian_filter")
def _gaussian(input: Any, sigma: Any, **options: Any) -> Value:
    x = _floats(input)
    sigmas = sigma if np.ndim(concrete(sigma)) else [sigma] * len(shape_of(x))
    for axis, each in enumerate(sigmas):
        if graph.is_variable(real_symbol(each)) or each > 1e-15:
            x = _blur(x, each, axis, **options)
    return x


@rule("scipy.signal.lfilter")
def _lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """y[n] = (b * x)[n] + zi[n] - a[1] y[n - 1] - ..., with a[0] scaled to 1."""
    signal = real_symbol(x)
    forward, back = (rearranged(real_symbol(each), np.ravel) for each in (b, a))
    (size,), order = shape_of(signal), max(shape_of(forward) + shape_of(back)) - 1
    lead = graph.element(back, 0)
    current().assume(graph.equal(lead, 0.0), False)
    forward, back = forward / lead, back / lead

    def filtered(values: Value, taps: Value) -> Value:
        """Past the end too: what is left over there is the final state."""
        return _slide(values, rearranged(taps, np.flip), [(shape_of(taps)[0] - 1, order)])

    driven = filtered(signal, forward)
    if zi is not None:
        driven = driven + graph.concatenate([real_symbol(zi), np.zeros(size)])
    lags = -graph.view(back, 1, (shape_of(back)[0] - 1,))
    result = graph.recurrence(graph.view(driven, 0, (size,)), lags)
    if zi is None:
        return result
    return result, graph.view(driven - filtered(result, back), size, (order,))


def linear_map(function: Callable[[np.ndarray], Any], x: Any) -> Symbol:
    """`function(x)`, for a vector `x`, from what the function makes of each unit vector."""
    symbol = symbol_of(x)
    (size,) = symbols.shape_of(symbol)
    if size > MAX_PROBED:
        raise TypeError(f"it is given more than {MAX_PROBED} points")
    parts = zip((1, 1j), symbol, strict=True) if type(symbol) is symbols.Complex else [(1, symbol)]
    images = [
        bilinear(
            graph.matmul, symbol_of(np.stack([function(unit * e) for e in np.eye(size)], -1)), part
        )
        for unit, part in parts
    ]
    return functools.reduce(lambda a, b: symbols.each_part(lambda p, q: p + q, a, b), images)


def _linear_in(place: int, function: Any, *args: Any, **kwargs: Any) -> Any:
    before, after = constant(args[:place]), constant(args[place + 1 :])
    if constant(kwargs).get("cval") or kwargs.get("initial"):
        raise TypeError("it adds a constant")

    def with_vector(x: Any) -> Any:
        return function(*before, x, *after, **kwargs)

    known = Rule(functools.partial(linear_map, with_vector))
    return call_library(function.__name__, with_vector, args[place : place + 1], {}, known)


for _place, _names in enumerate(
    (
        "scipy.signal.savgol_filter scipy.signal.detrend scipy.integrate.simpson "
        "scipy.integrate.cumulative_simpson",
        "scipy.signal.sosfiltfilt scipy.signal.sosfilt",
        "scipy.signal.filtfilt",
    )
):
    rule(_names, direct=True)(functools.partial(_linear_in, _place))
