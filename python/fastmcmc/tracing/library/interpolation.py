"""`np.interp` and SciPy's interpolators, built beforehand or from the parameters."""

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Value, lookup, shape_of, where
from fastmcmc.tracing.library.filters import linear_map
from fastmcmc.tracing.library.registry import Failures, Rule, call_library, rule
from fastmcmc.tracing.library.stand_ins import ADAPTERS, StandIn
from fastmcmc.tracing.purity import words
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import any_of, either, negation, rearranged
from fastmcmc.tracing.values.traced import Traced, concrete, constant, owned, real_symbol


def _interval(knots: Value, x: Value, side: str = "right") -> Value:
    """The index of the interval that holds each `x`, or of the nearest."""
    size = shape_of(knots)[0]
    return graph.searchsorted(graph.view(knots, 1, (size - 2,)), x, side)


def _ends(table: Value) -> tuple[Value, Value]:
    return graph.element(table, 0), graph.element(table, shape_of(table)[0] - 1)


def _steps(table: Value) -> Value:
    size = shape_of(table)[0] - 1
    return graph.view(table, 1, (size,)) - graph.view(table, 0, (size,))


def _require_rising(knots: Value) -> None:
    if not graph.is_variable(knots) and not np.all(_steps(knots) >= 0):
        raise TypeError("its grid is not in rising order")
    current().assume(any_of(negation(_steps(knots) >= 0)), False)


def _line(knots: Value, heights: Value, x: Value, side: str) -> Value:
    index = _interval(knots, x, side)
    start, height = lookup(knots, index), lookup(heights, index)
    if graph.is_variable(heights) or graph.is_variable(knots):
        share = (x - start) / (lookup(knots, index + 1) - start)
        return (lookup(heights, index + 1) - height) * share + height
    return lookup(_steps(heights) / _steps(knots), index) * (x - start) + height


@rule("interp")
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Value:
    x, knots, heights = map(real_symbol, (x, xp, fp))
    _require_rising(knots)
    if not graph.is_variable(heights) and not np.isfinite(heights).all():
        raise TypeError("its table is not finite")
    (low, high), (first, last) = _ends(knots), _ends(heights)
    inside = where(x >= high, last, _line(knots, heights, x, "right"))
    if right is not None:
        inside = where(x > high, real_symbol(right), inside)
    return where(x < low, first if left is None else real_symbol(left), inside)


def _pieces(spline: Any) -> tuple[np.ndarray, np.ndarray]:
    """Its breakpoints, and for each power, from the highest, the coefficient on each interval."""
    if hasattr(spline, "x"):
        return spline.x, spline.c
    if hasattr(spline, "get_knots"):
        breaks = np.unique(spline.get_knots())
        degree = len(spline.get_coeffs()) - len(spline.get_knots()) + 1
    else:
        breaks, degree = np.unique(spline.t[spline.k : len(spline.t) - spline.k]), spline.k
    powers = range(degree, -1, -1)
    return breaks, np.array([spline(breaks[:-1], k) / math.factorial(k) for k in powers])


class Curve(StandIn):
    """An interpolator in one dimension. `rebuild(y)` makes it again for other heights."""

    methods = frozenset({"__call__"})

    def __init__(self, real: Any, x: Value = None, y: Value = None, rebuild: Any = None) -> None:
        self.real, self.x, self.y, self.rebuild = real, x, y, rebuild
        self.is_interp1d = type(real).__name__ == "interp1d"
        self.spline = getattr(real, "_spline", None) if self.is_interp1d else real
        if self.is_interp1d and self.spline is None and real._kind != "linear":
            raise Refusal(f"interp1d is not traced for the kind {real._kind!r}")

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        label, known = type(self.real).__name__, Rule(self._build, self._failures)
        if not graph.is_variable(real_symbol(args[0])):  # the heights are what varies
            args = (Traced(args[0], real_symbol(args[0])), *args[1:])
        return call_library(label, self.real, args, kwargs, known)

    def _range(self) -> tuple[Value, Value]:
        if self.x is not None or self.is_interp1d:
            return _ends(self.real.x if self.x is None else self.x)
        return _ends(_pieces(self.spline)[0])

    def _failures(self, x: Any) -> Failures:
        if not (getattr(self.real, "bounds_error", False) or getattr(self.real, "ext", 0) == 2):
            return []
        x, (low, high) = real_symbol(x), self._range()
        return [(any_of(either(x < low, x > high)), ValueError)]

    def _build(self, x: Any) -> Value:
        x, real, (low, high) = real_symbol(x), self.real, self._range()
        mode = getattr(real, "extrapolate", getattr(real, "ext", 0) == 0)
        if mode == "periodic":
            x = low + graph.apply(np.remainder, x - low, high - low)
        elif getattr(real, "ext", 0) == 3:
            x = graph.minimum(graph.maximum(x, low), high)
        result = self._inside(x)
        fills: Any = 0.0 if getattr(real, "ext", 0) == 1 else np.nan
        if self.is_interp1d:
            fills = real.fill_value
            mode = real.bounds_error or isinstance(fills, str)
        if mode or getattr(real, "ext", 0) in (2, 3):
            return result
        below, above = fills if isinstance(fills, tuple) else (fills, fills)
        x = graph.reshape(x, shape_of(x) + (1,) * (len(shape_of(result)) - len(shape_of(x))))
        return where(x < low, real_symbol(below), where(x > high, real_symbol(above), result))

    def _inside(self, x: Value) -> Value:
        real = self.real
        if self.y is not None and self.spline is None:
            return _line(self.x, self.y, x, "left")
        if self.y is not None:
            breaks = _pieces(self.spline)[0]
            table = linear_map(
                lambda y: _pieces(Curve(self.rebuild(y)).spline)[1], Traced(None, self.y)
            )
        elif self.spline is None:
            breaks, heights = real.x, np.moveaxis(real.y, real.axis, 0)
            slopes = (np.diff(heights, axis=0).T / np.diff(breaks)).T
            table = real_symbol(np.array([slopes, heights[:-1]]))
        else:
            breaks, table = _pieces(self.spline)
        columns = (
            np.shape(real.y)[: real.axis] + np.shape(real.y)[real.axis + 1 :]
            if self.is_interp1d
            else shape_of(table)[2:]
        )
        if columns and shape_of(x) and getattr(real, "axis", 0):
            raise TypeError("it interpolates along a later axis")
        index, spread = _interval(breaks, x), shape_of(x) + (1,) * len(columns)
        offset = graph.reshape(x - lookup(breaks, index), spread)
        places = graph.reshape(index, spread) * math.prod(columns) + graph.flat_indices(columns)
        powers = [rearranged(table, operator.itemgetter(k)) for k in range(shape_of(table)[0])]
        return _horner([lookup(power, places) for power in powers], offset)


@rule(
    "scipy.interpolate.interp1d scipy.interpolate.CubicSpline scipy.interpolate.make_interp_spline "
    "scipy.interpolate.InterpolatedUnivariateSpline",
    direct=True,
)
def _make_curve(function: Any, x: Any, y: Any, *args: Any, **kwargs: Any) -> Curve:
    constant((args, kwargs))
    knots, heights = owned(real_symbol(x)), owned(real_symbol(y))
    _require_rising(knots)
    if len(shape_of(heights)) != 1 or isinstance(kwargs.get("bc_type"), tuple | list):
        raise TypeError("it has several columns, or given derivatives")

    def rebuild(values: Any) -> Any:
        return function(np.array(concrete(x)), np.array(values), *args, **kwargs)

    curve = Curve(rebuild(concrete(y)), knots, heights, rebuild)
    if curve.spline is not None:
        constant(x)
        current().assume(any_of(negation(graph.isfinite(heights))), False)
    return curve


class Grid(StandIn):
    """A linear `RegularGridInterpolator`."""

    methods = frozenset({"__call__"})

    def __init__(self, real: Any) -> None:
        self.real = real

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        known = Rule(self._build, self._failures)
        return call_library("RegularGridInterpolator", self.real, args, kwargs, known)

    def _coordinates(self, xi: Any) -> list[Value]:
        count = len(self.real.grid)
        if type(xi) is tuple and len(xi) > 1:
            return [real_symbol(each) for each in xi]
        points = real_symbol(xi)
        if len(shape_of(points)) == 1:
            points = rearranged(points, lambda places: places.reshape(-1, count))
        return [
            graph.take(points, graph.flat_indices(shape_of(points))[..., k]) for k in range(count)
        ]

    def _outside(self, xi: Any) -> Value:
        pairs = zip(self._coordinates(xi), self.real.grid, strict=True)
        return functools.reduce(either, [negation(x >= g[0]) + (x > g[-1]) for x, g in pairs])

    def _failures(self, xi: Any) -> Failures:
        return (
            [(any_of(graph.truth(self._outside(xi))), ValueError)] if self.real.bounds_error else []
        )

    def _build(self, xi: Any) -> Value:
        real, coordinates = self.real, self._coordinates(xi)
        values = real_symbol(real.values)
        if real.method != "linear":
            raise TypeError(f"its method is {real.method!r}")
        columns, ones = values.shape[len(coordinates) :], (1,) * (values.ndim - len(coordinates))
        start, shares, strides = graph.flat_indices(columns), [], []
        for axis, (x, knots) in enumerate(zip(coordinates, real.grid, strict=True)):
            x = graph.reshape(x, shape_of(x) + ones)
            index = _interval(knots, x)
            strides.append(math.prod(values.shape[axis + 1 :]))
            shares.append((x - lookup(knots, index)) / lookup(np.diff(knots), index))
            start = start + index * strides[-1]
        result: Value = 0.0
        for corner in itertools.product((0, 1), repeat=len(shares)):
            weights = [s if up else 1 - s for s, up in zip(shares, corner, strict=True)]
            result = result + math.prod(weights) * lookup(
                values, start + float(np.dot(corner, strides))
            )
        if real.bounds_error or real.fill_value is None:
            return result
        outside = self._outside(xi)
        filled = where(graph.reshape(outside, shape_of(outside) + ones), real.fill_value, result)
        return where(graph.isnan(sum(shares)), np.nan, filled)


class Surface(StandIn):
    """A `RectBivariateSpline`, which is constant beyond its edges."""

    methods = frozenset({"__call__", "ev"})

    def __init__(self, real: Any) -> None:
        self.real = real

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        known = Rule(functools.partial(self._build, grid=name != "ev"))
        return call_library("RectBivariateSpline", getattr(self.real, name), args, kwargs, known)

    def _build(self, x: Any, y: Any, *, grid: bool) -> Value:
        x, y = real_symbol(x), real_symbol(y)
        if grid:
            x, y = rearranged(x, np.ravel), rearranged(y, np.ravel)
            for each in x, y:
                if shape_of(each)[0] > 1:
                    _require_rising(each)
            x = graph.reshape(x, (*shape_of(x), 1))
        (tx, ty, table), (kx, ky) = self.real.tck, self.real.degrees
        x_breaks, table = _pieces(
            scipy.interpolate.BSpline(tx, table.reshape(len(tx) - kx - 1, -1), kx)
        )
        y_breaks, table = _pieces(scipy.interpolate.BSpline(ty, np.moveaxis(table, -1, 0), ky))
        x, y = (
            graph.minimum(graph.maximum(v, b[0]), b[-1]) for v, b in ((x, x_breaks), (y, y_breaks))
        )
        i, j = _interval(x_breaks, x), _interval(y_breaks, y)
        x, y, cell = x - lookup(x_breaks, i), y - lookup(y_breaks, j), j * table.shape[3] + i
        rows = [_horner([lookup(row[:, k], cell) for k in range(kx + 1)], x) for row in table]
        return _horner(rows, y)


def _horner(coefficients: list[Value], x: Value) -> Value:
    return functools.reduce(lambda result, term: result * x + term, coefficients)


@rule("scipy.interpolate.splev")
def _splev(x: Any, tck: Any) -> Value:
    return Curve(scipy.interpolate.BSpline(*constant(tck)))._build(x)


class Polynomial(StandIn):
    methods = frozenset({"__call__"})

    def __init__(self, coefficients: Any) -> None:
        self.coefficients = coefficients

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        return call_library("numpy.polyval", np.polyval, (self.coefficients, *args), kwargs)


@rule("poly1d", direct=True)
def _poly1d(function: Any, coefficients: Any) -> Polynomial:
    return Polynomial(call_library("numpy.array", np.array, (coefficients,), {}))


@rule("numpy.polynomial.polynomial.Polynomial", direct=True)
def _series(function: Any, coef: Any) -> Polynomial:
    return _poly1d(function, call_library("numpy.flip", np.flip, (coef,), {}))


_CURVES = words(
    "interp1d CubicSpline PchipInterpolator Akima1DInterpolator CubicHermiteSpline PPoly BSpline "
    "UnivariateSpline InterpolatedUnivariateSpline LSQUnivariateSpline"
)


def _adapt(owner: Any) -> StandIn | None:
    kind = type(owner).__name__
    if kind == "poly1d":
        return Polynomial(owner.coeffs)
    if kind == "Polynomial" and np.array_equal(owner.domain, owner.window):
        return Polynomial(owner.coef[::-1])
    if kind == "RectBivariateSpline":
        return Surface(owner)
    if kind == "RegularGridInterpolator":
        return Grid(owner)
    return Curve(owner) if kind in _CURVES else None


ADAPTERS.append(_adapt)
