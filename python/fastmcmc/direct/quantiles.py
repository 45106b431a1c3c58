"""Quantiles from a CDF alone: the least x with cdf(x) >= p, for many p at once.

SciPy's numerical inversions need a density or a continuous CDF; this needs neither.
"""

import itertools
import math

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.direct.batches import BATCH_VALUES, Batched

SPACING = 16  # every so many quantiles are found first, and bracket those between them
ROUNDING = 1e-9  # how far a CDF may stray from being one


def invert_cdf(cdf: Batched, levels: Array, low: float, high: float) -> Array:
    """The quantiles at `levels`, for a distribution that lies between `low` and `high`."""
    quantiles = np.empty_like(levels)
    inside = math.nextafter(low, high)  # many a formula fails at the edge itself, as log(0) does
    if len(levels):
        order = levels.argsort()
        with np.errstate(all="ignore"):  # the search visits extreme points
            ends = _enclose(cdf, levels[order[0]], levels[order[-1]], inside, high)
            quantiles[order] = _invert_ascending(cdf, levels[order], ends)
    return np.where(quantiles == inside, low, quantiles)


def _evaluate(cdf: Batched, points: Array) -> Array:
    values = cdf(points)
    is_valid = abs(values - 0.5) <= 0.5 + ROUNDING
    if not is_valid.all():
        bad = is_valid.argmin()
        raise ValueError(
            f"cdf({points[bad]}) is {values[bad]}, not a probability. If its formula holds only on "
            "an interval, pass that as support=(low, high)"
        )
    return values


def _enclose(cdf: Batched, least: float, most: float, low: float, high: float) -> Array:
    """Two points with the quantiles from `least` to `most` between them."""
    ends = []
    for sign, level, limit in ((-1, least, low), (1, most, high)):
        point, step = min(max(0.0, low), high), 1.0
        while sign * ((value := _evaluate(cdf, np.array([point]))[0]) - level) < 0:
            if point == limit and (sign < 0 or value > 1 - ROUNDING):  # an atom, or rounding
                break
            beyond = min(max(point + sign * step, low), high)
            if point == limit or math.isinf(beyond):
                raise ValueError(f"cdf must rise from 0 to 1, but cdf({point:.6g}) is {value:.6g}")
            point, step = beyond, 2 * step
        ends.append(point)
    if math.isfinite(high) and (top := _evaluate(cdf, np.array([high]))[0]) < 1 - ROUNDING:
        raise ValueError(f"cdf must rise from 0 to 1, but cdf({high:.6g}) is {top:.6g}")
    return np.array(ends)


def _invert_ascending(cdf: Batched, levels: Array, ends: Array) -> Array:
    if len(levels) > 4 * SPACING:
        inner = _invert_ascending(cdf, levels[SPACING::SPACING], ends)
        knots, spacing = np.concatenate([ends[:1], inner, ends[1:]]), SPACING
    else:
        knots, spacing = ends, len(levels)
    values = _evaluate(cdf, knots)
    quantiles = np.empty_like(levels)
    for start in range(0, len(levels), BATCH_VALUES):
        block = slice(start, start + BATCH_VALUES)
        left = np.arange(start, min(start + BATCH_VALUES, len(levels))) // spacing
        brackets = knots[left], knots[left + 1], values[left], values[left + 1]
        quantiles[block] = _refine(cdf, levels[block], *brackets)
    return quantiles


def _refine(
    cdf: Batched, level: Array, low: Array, high: Array, at_low: Array, at_high: Array
) -> Array:
    """Narrow each bracket by interpolation, with every third step a bisection so that it ends."""
    quantiles = np.where(at_low >= level, low, high)
    places = np.arange(len(level))
    is_open = (at_low < level) & (level <= at_high)
    for step in itertools.count(1):
        if not is_open.all():
            kept = np.flatnonzero(is_open)
            places, level = places[kept], level[kept]
            low, high, at_low, at_high = low[kept], high[kept], at_low[kept], at_high[kept]
        if not len(places):
            break
        if step % 3:
            point = (low + (high - low) * ((level - at_low) / (at_high - at_low))).clip(low, high)
        else:
            point = _halfway(low, high)
        value = _evaluate(cdf, point)
        falls = (value < at_low - ROUNDING) | (value > at_high + ROUNDING)
        if falls.any():
            bad = falls.argmax()
            raise ValueError(f"cdf must never fall, but does between {low[bad]} and {high[bad]}")
        is_below = value < level
        low, at_low = np.where(is_below, point, low), np.where(is_below, value, at_low)
        high, at_high = np.where(is_below, high, point), np.where(is_below, at_high, value)
        is_close = abs(value - level) <= 1e-12 * np.minimum(level, 1 - level) + 4e-16 * level
        quantiles[places] = np.where(is_close, point, high)
        is_open = ~is_close
        if step % 3 == 0:
            is_open &= np.nextafter(low, high) < high
    return quantiles


def _halfway(low: Array, high: Array) -> Array:
    """The middle one of the floats between, so that 64 halvings reach neighbours at any scale."""
    first, last = (np.sign(x).astype(np.int64) * abs(x).view(np.int64) for x in (low, high))
    middle = (first >> 1) + (last >> 1) + (first & last & 1)
    return np.sign(middle) * abs(middle).view(np.float64)
