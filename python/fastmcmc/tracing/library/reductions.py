"""Sums and their kin, differences, integrals and order statistics."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.graph import Value, where
from fastmcmc.tracing.library.complex_numbers import multiply
from fastmcmc.tracing.library.registry import RULES, Failures, call_library, rule
from fastmcmc.tracing.library.shapes import as_array
from fastmcmc.tracing.library.ufuncs import call_ufunc
from fastmcmc.tracing.purity import is_pandas
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.arrays import get_item, set_item
from fastmcmc.tracing.values.control import current
from fastmcmc.tracing.values.symbols import Symbol, both, each_part, either, negation, rearranged
from fastmcmc.tracing.values.traced import (
    Traced,
    concrete,
    constant,
    real_symbol,
    symbol_of,
)


class Terms:
    """What a reduction runs over. pandas, the `nan` functions and selections leave some out."""

    def __init__(self, skips_nan: bool, array: Any, axis: Any, keepdims: bool, wanted: Any) -> None:
        self.axis, self.keepdims = constant(axis), constant(keepdims)
        self.present: Value = None if wanted is True else real_symbol(wanted)
        if type(array) is Traced and array.mask is not None and wanted is True:
            self.symbol, self.present = array.symbol, array.mask.symbol
        else:
            self.symbol = symbol_of(array)
        self.shape = symbols.shape_of(self.symbol)
        self.skips_nan = skips_nan or is_pandas(concrete(array))
        if self.skips_nan:
            known = graph.equal(self.symbol, self.symbol)
            self.present = known if self.present is None else both(self.present, known)

    def reduce(
        self, ufunc: np.ufunc, neutral: float, of: Value = None, keep: bool = False
    ) -> Value:
        terms = self.symbol if of is None else of
        if self.present is not None:
            terms = where(self.present, terms, neutral)
        return graph.reduce(ufunc, terms, self.axis, keep or self.keepdims)

    def count(self, keep: bool = False) -> Value:
        if self.present is not None:
            present = symbols.broadcast_to(self.present, self.shape)
            return graph.reduce(np.add, present, self.axis, keep or self.keepdims)
        axes = range(len(self.shape)) if self.axis is None else self.axis
        return np.float64(
            math.prod(self.shape[k] for k in normalize_axis_tuple(axes, len(self.shape)))
        )

    def sum(self, keep: bool = False) -> Symbol:
        return each_part(lambda part: self.reduce(np.add, 0.0, part, keep), self.symbol)

    def mean(self, keep: bool = False) -> Symbol:
        return each_part(lambda part: part / self.count(keep), self.sum(keep))

    def extreme(self, ufunc: np.ufunc, neutral: float) -> Value:
        result = self.reduce(ufunc, neutral)
        return where(self.count(), result, np.nan) if self.skips_nan else result

    def variance(self, ddof: float = 0) -> Value:
        squares = self.reduce(np.add, 0.0, graph.square(self.symbol - self.mean(keep=True)))
        return squares / graph.maximum(self.count() - constant(ddof), 0.0)


_REDUCTIONS: dict[str, Callable[..., Symbol]] = {
    "sum": Terms.sum,
    "mean": Terms.mean,
    "var": Terms.variance,
    "std": lambda terms, ddof=0: graph.sqrt(terms.variance(ddof)),
    "prod": lambda terms: terms.reduce(np.multiply, 1.0),
    "max": lambda terms: terms.extreme(np.maximum, -np.inf),
    "min": lambda terms: terms.extreme(np.minimum, np.inf),
    "ptp": lambda terms: terms.extreme(np.maximum, -np.inf) - terms.extreme(np.minimum, np.inf),
    "all": lambda terms: terms.reduce(np.logical_and, 1.0),
    "any": lambda terms: terms.reduce(np.logical_or, 0.0),
    "count_nonzero": lambda terms: terms.reduce(np.add, 0.0, graph.truth(terms.symbol)),
}


def _reduction(
    name: str, skips_nan: bool, a: Any, /, axis: Any = None, *, keepdims: bool = False, **more: Any
) -> Symbol:
    if np.dtype(more.pop("dtype", None)) != np.float64:
        raise TypeError("a dtype is given")
    initial = more.pop("initial") if name in ("max", "min") and "initial" in more else None
    result = _REDUCTIONS[name](Terms(skips_nan, a, axis, keepdims, more.pop("where", True)), **more)
    return (
        result
        if initial is None
        else graph.apply(getattr(np, f"{name}imum"), result, real_symbol(initial))
    )


def _when_empty(a: Any, *_: Any, **options: Any) -> Failures:
    if "initial" in options or type(a) is not Traced or a.mask is None or is_pandas(a.value):
        return []
    return [(negation(symbols.any_of(a.mask.symbol)), ValueError)]


for _name in _REDUCTIONS:
    _fails = _when_empty if _name in ("max", "min", "ptp") else None
    rule(_name, fails=_fails, series=True)(functools.partial(_reduction, _name, False))
    rule(f"nan{_name}", fails=_fails)(functools.partial(_reduction, _name, True))
RULES.update({"numpy.amax": RULES["numpy.max"], "numpy.amin": RULES["numpy.min"]})


def along(symbol: Symbol, axis: int | None) -> tuple[Symbol, int]:
    """With `axis=None` spelt out, and the axis counted from the front."""
    shape = symbols.shape_of(symbol)
    if constant(axis) is None:
        return symbols.reshape(symbol, (math.prod(shape),)), 0
    return symbol, range(len(shape))[axis]  # type: ignore[index]


def part(symbol: Symbol, axis: int, key: Any) -> Symbol:
    return rearranged(symbol, lambda places: places[(slice(None),) * axis + (key,)])


def _running(ufunc: np.ufunc, skips_nan: bool, a: Any, axis: int | None = None) -> Symbol:
    terms, axis = along(symbol_of(a) if ufunc is np.add else real_symbol(a), axis)
    if not (skips_nan or is_pandas(concrete(a))):
        return each_part(lambda each: graph.accumulate(ufunc, each, axis), terms)
    result = graph.accumulate(ufunc, where(graph.isnan(terms), ufunc.identity, terms), axis)
    return result if skips_nan else where(graph.isnan(terms), np.nan, result)


for _name, _ufunc in ("cumsum", np.add), ("cumprod", np.multiply):
    rule(_name, series=True)(functools.partial(_running, _ufunc, False))
    rule(f"nan{_name}")(functools.partial(_running, _ufunc, True))


@rule("ufunc.reduce")
def _ufunc_reduce(a: Any, axis: Any = 0, *, keepdims: bool = False, ufunc: Any) -> Value:
    if is_pandas(concrete(a)):
        raise TypeError("it is given a Series")
    if ufunc is np.logaddexp:
        return log_sum_exp(a, axis, keepdims=keepdims)
    return graph.reduce(ufunc, real_symbol(a), axis, keepdims)


@rule("ufunc.accumulate")
def _ufunc_accumulate(a: Any, axis: int = 0, *, ufunc: Any) -> Value:
    if np.asarray(concrete(a)).dtype.kind == "b" and ufunc is not np.add:
        ufunc = {np.logical_or: np.maximum, np.logical_and: np.minimum}[ufunc]
    if ufunc is np.logaddexp:
        return _running_log_sum(real_symbol(a), axis)
    return graph.accumulate(ufunc, real_symbol(a), axis)


def _running_log_sum(terms: Value, axis: int) -> Value:
    """Each pass doubles the number of terms that an element holds."""
    for doubling in range((terms.shape[axis] - 1).bit_length()):
        reach = 1 << doubling
        places = np.moveaxis(graph.flat_indices(terms.shape) + 1, axis, 0)
        places = np.concatenate([0 * places[:reach], places[:-reach]])
        earlier = graph.take(graph.concatenate([-np.inf, terms]), np.moveaxis(places, 0, axis))
        terms = graph.apply(np.logaddexp, terms, earlier)
    return terms


def call_ufunc_method(ufunc: np.ufunc, name: str, args: Any, kwargs: Any) -> Any:
    if name == "outer":
        a, b = map(as_array, args)
        return call_ufunc(ufunc, (get_item(a, (..., *[None] * concrete(b).ndim)), b), kwargs)
    if name == "at" and ufunc is np.add:
        array, key, values = args
        shape = concrete(array).shape
        places = as_array(get_item(graph.flat_indices(shape), key))
        values = call_library(
            "numpy.broadcast_to", np.broadcast_to, (values, concrete(places).shape), {}
        )
        flat = [call_library("numpy.ravel", np.ravel, (each,), {}) for each in (places, values)]
        sums = call_library("numpy.bincount", np.bincount, (*flat, math.prod(shape)), {})
        sums = call_library("numpy.reshape", np.reshape, (sums, shape), {})
        return set_item(array, ..., call_ufunc(np.add, (array, sums), {}))
    if name not in ("reduce", "accumulate"):
        raise Refusal(f"{ufunc.__name__}.{name} is not traced")
    known = RULES[f"ufunc.{name}"]
    known = type(known)(functools.partial(known.build, ufunc=ufunc))
    return call_library(f"{ufunc.__name__}.{name}", getattr(ufunc, name), args, kwargs, known)


@rule("bincount")
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Value:
    places, size = real_symbol(x), max(constant(minlength), int(np.max(concrete(x))) + 1)
    terms = np.ones(graph.shape_of(places)) if weights is None else real_symbol(weights)
    if not graph.is_variable(places):
        return graph.scatter_add(terms, places, size)
    control = current()
    control.assume(symbols.any_of(places < 0), False)
    control.assume(
        graph.equal(graph.maximum(graph.reduce(np.maximum, places) + 1, minlength), size), True
    )
    return graph.deposit(terms, places, size)


@rule("average")
def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False) -> Any:
    terms = real_symbol(a)
    weights = np.ones(graph.shape_of(terms)) if weights is None else real_symbol(weights)
    if graph.shape_of(weights) != graph.shape_of(terms):
        weights = graph.reshape(
            weights,
            (
                *graph.shape_of(weights),
                *(1,) * (len(graph.shape_of(terms)) - along(terms, axis)[1] - 1),
            ),
        )
        weights = graph.broadcast_to(weights, graph.shape_of(terms))
    scale = graph.reduce(np.add, weights, axis)
    current().assume(symbols.any_of(graph.equal(scale, 0.0)), False)  # or NumPy raises
    mean = graph.reduce(np.add, terms * weights, axis) / scale
    return (mean, scale) if returned else mean


@rule("diff")
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Symbol:
    if np.asarray(concrete(a)).dtype.kind not in "fci":
        raise TypeError("its values are not signed numbers")
    terms, axis = along(symbol_of(a), axis)
    if prepend is not None or append is not None:
        edge = list(symbols.shape_of(terms))
        edge[axis] = 1
        pieces = [
            each
            if np.ndim(concrete(each))
            else call_library("numpy.full", np.full, (edge, each), {})
            for each in (prepend, a, append)
            if each is not None
        ]
        terms = symbol_of(call_library("numpy.concatenate", np.concatenate, (pieces, axis), {}))
    for _ in range(constant(n)):
        terms = each_part(operator.sub, part(terms, axis, np.s_[1:]), part(terms, axis, np.s_[:-1]))
    return terms


def _panels(y: Any, x: Any, dx: Any, axis: int) -> tuple[Symbol, int]:
    heights, axis = along(symbol_of(y), axis)
    if x is None:
        widths = real_symbol(dx)
    else:
        is_flat = np.ndim(concrete(x)) == 1
        widths = real_symbol(
            call_library("numpy.diff", np.diff, (x, 1, 0 if is_flat else axis), {})
        )
        if is_flat:
            ones = (1,) * (len(symbols.shape_of(heights)) - axis - 1)
            widths = graph.reshape(widths, graph.shape_of(widths) + ones)
    ends = part(heights, axis, np.s_[1:]), part(heights, axis, np.s_[:-1])
    return multiply(widths / 2, each_part(operator.add, *ends)), axis


@rule("trapezoid trapz scipy.integrate.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Symbol:
    panels, axis = _panels(y, x, dx, axis)
    return each_part(lambda each: graph.reduce(np.add, each, axis), panels)


@rule("scipy.integrate.cumulative_trapezoid")
def _running_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Value:
    panels, axis = _panels(y, x, dx, axis)
    totals = graph.accumulate(np.add, panels, axis)
    if constant(initial) is None:
        return totals
    places = np.insert(graph.flat_indices(totals.shape) + 1, 0, 0, axis)
    return graph.take(graph.concatenate([0.0, totals]), places)


def _last(symbol: Value, axis: int | None) -> tuple[Value, int]:
    symbol, axis = along(symbol, axis)
    return rearranged(symbol, lambda places: np.moveaxis(places, axis, -1)), axis


def _ordered(function: Any, a: Any, axis: int | None = -1, kind: Any = None) -> Value:
    symbol, last = _last(real_symbol(a), axis)
    return rearranged(function(symbol), lambda places: np.moveaxis(places, -1, last))


rule("sort")(functools.partial(_ordered, graph.sort))


@rule("argsort")
def _argsort(a: Any, axis: int | None = -1, kind: Any = None) -> Value:
    if kind not in ("stable", "mergesort"):  # NumPy's default leaves the order of ties open
        ordered = graph.sort(_last(real_symbol(a), axis)[0])
        last = len(ordered.shape) - 1
        rising = part(ordered, last, np.s_[1:]) > part(ordered, last, np.s_[:-1])
        current().assume(symbols.any_of(negation(rising)), False)
    return _ordered(graph.argsort, a, axis)


def _ranked(a: Any, axis: int | None) -> tuple[Callable[[int], Value], int]:
    """What gives the values of one rank, NaN if any value is, and the number of ranks."""
    if is_pandas(concrete(a)):
        raise TypeError("it is given a Series")
    ordered = graph.sort(_last(real_symbol(a), axis)[0])
    last = len(ordered.shape) - 1
    has_nan = graph.isnan(part(ordered, last, -1))
    return lambda rank: where(has_nan, np.nan, part(ordered, last, rank)), ordered.shape[-1]


@rule("quantile")
def _quantile(a: Any, q: Any, axis: int | None = None) -> Value:
    """In NumPy's own steps, which decide whether an infinite neighbour gives infinity or NaN."""
    (ranked, count), results = _ranked(a, axis), []
    for place in np.ravel(constant(q)) * (count - 1):
        low, share = ranked(int(place)), place % 1
        high = ranked(min(int(place) + 1, count - 1))
        between = low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
        results.append(low if isinstance(place, np.integer) else between)
    return graph.reshape(graph.concatenate(results), np.shape(q) + graph.shape_of(results[0]))


rule("percentile")(lambda a, q, axis=None: _quantile(a, np.divide(constant(q), 100), axis))


@rule("median")
def _median(a: Any, axis: int | None = None) -> Value:
    ranked, count = _ranked(a, axis)
    return ranked(count // 2) if count % 2 else (ranked(count // 2 - 1) + ranked(count // 2)) / 2


@rule("nanmedian")
def _median_of_known(a: Any) -> Value:
    terms = _last(real_symbol(a), None)[0]
    ordered, count = graph.sort(terms), graph.total(negation(graph.isnan(terms)))
    return (graph.lookup(ordered, (count - 1) / 2) + graph.lookup(ordered, count / 2)) / 2


def _place_of(ufunc: np.ufunc, a: Any, axis: int | None = None) -> Value:
    """The first extreme, or the first NaN."""
    if is_pandas(concrete(a)):
        raise TypeError("it is given a Series")
    terms = _last(real_symbol(a), axis)[0]
    hit = either(graph.equal(terms, graph.reduce(ufunc, terms, -1, True)), graph.isnan(terms))
    return graph.reduce(np.minimum, where(hit, np.arange(terms.shape[-1]), np.inf), -1)


rule("argmax")(functools.partial(_place_of, np.maximum))
rule("argmin")(functools.partial(_place_of, np.minimum))


@rule("searchsorted")
def _searchsorted(a: Any, v: Any, side: str = "left") -> Value:
    return graph.searchsorted(real_symbol(a), real_symbol(v), side)


@rule("digitize")
def _digitize(x: Any, bins: Any, right: bool = False) -> Value:
    edges = real_symbol(bins)
    falls = part(edges, 0, np.s_[1:]) < part(edges, 0, np.s_[:-1])
    current().assume(symbols.any_of(falls), False)
    return graph.searchsorted(edges, real_symbol(x), "left" if right else "right")


def _shifted(terms: Value, axis: Any) -> tuple[Value, Value]:
    peak = graph.reduce(np.maximum, terms, axis, True)
    peak = where(graph.isfinite(peak), peak, 0.0)
    return terms - peak, peak


@rule("scipy.special.logsumexp")
def log_sum_exp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Value:
    terms = real_symbol(a)
    if b is not None:
        terms = where(graph.equal(real_symbol(b), 0.0), -np.inf, terms)
    shifted, peak = _shifted(terms, axis)
    powers = graph.exp(shifted) if b is None else real_symbol(b) * graph.exp(shifted)
    result = graph.log(graph.reduce(np.add, powers, axis, keepdims))
    return result + graph.reshape(peak, graph.shape_of(result))


@rule("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Value:
    terms = real_symbol(x)
    powers = graph.exp(terms - graph.reduce(np.maximum, terms, axis, True))
    return powers / graph.reduce(np.add, powers, axis, True)


@rule("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Value:
    shifted, _ = _shifted(real_symbol(x), axis)
    return shifted - graph.log(graph.reduce(np.add, graph.exp(shifted), axis, True))
