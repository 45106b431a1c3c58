"""The methods of SciPy's distributions that have no rule, from the formulas in SciPy's classes.

Only the private methods, such as `_cdf`, are interpreted. What the public ones add to them, at the
edges of the support and for invalid parameters, is written here with selects.
"""

from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing.language.calls import handles
from fastmcmc.tracing.language.substitutes import in_place_of, require

# What a method gives below the support and above it.
_BEYOND = {"pdf": (0.0, 0.0), "pmf": (0.0, 0.0), "cdf": (0.0, 1.0), "sf": (1.0, 0.0)}


def _is_generic(distribution: Any, method: str) -> bool:
    """Whether the public method is that of the base class, which is what is imitated here."""
    is_discrete = isinstance(distribution, scipy.stats.rv_discrete)
    base = scipy.stats.rv_discrete if is_discrete else scipy.stats.rv_continuous
    is_known = method.removeprefix("log") in _BEYOND or (
        method in ("ppf", "isf") and not is_discrete
    )
    return (
        is_known
        and isinstance(distribution, base)
        and getattr(type(distribution), method) is getattr(base, method)
        and distribution.badvalue != distribution.badvalue
    )


handles(_is_generic)(lambda run, *args: _is_generic(*args))


@in_place_of("distribution")
def _method(distribution: Any, method: str, args: Any, kwargs: Any) -> Any:
    require(_is_generic(distribution, method), "it has a public method of its own")
    names = [*(distribution.shapes or "").replace(",", " ").split(), "loc", "scale"]
    names.insert(0, "q")
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args, strict=False)) | kwargs
    require(len(given) == len(names) >= len(args), "its arguments are not the usual ones")
    arrays = [np.asarray(given[name]) for name in names]
    require(
        all(x.dtype == float or x.dtype.kind in "iu" for x in arrays), "it is given other types"
    )
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    x, *shapes, loc, scale = [np.broadcast_to(array, shape).ravel() for array in arrays]
    valid = np.logical_and(distribution._argcheck(*shapes), scale > 0)
    formula = getattr(distribution, "_" + method)
    low, high = distribution._get_support(*shapes)
    if method in ("ppf", "isf"):
        first, last = (low, high) if method == "ppf" else (high, low)
        inside = (x > 0) & (x < 1)
        inner = np.where(inside, formula(np.where(inside, x, 0.5), *shapes), np.nan)
        result = np.where(x == 0, first, np.where(x == 1, last, inner)) * scale + loc
        return np.where(valid, result, np.nan).reshape(shape)[()]
    z, kind = (x - loc) / scale, method.removeprefix("log")
    is_discrete = hasattr(distribution, "pmf")
    if kind == "pdf":
        inside = distribution._support_mask(z, *shapes)
    elif kind == "pmf":
        inside = (z >= low) & (z <= high) & distribution._nonzero(z, *shapes)
    else:
        inside = (z >= low if is_discrete else z > low) & (z < high) & np.isfinite(z)
    # A formula may raise outside the support, where SciPy never calls it.
    margin = 0.0 if is_discrete else np.minimum((high - low) / 2, 1.0)
    result = formula(np.where(inside, z, np.clip(0.0, low + margin, high - margin)), *shapes)
    if kind == "pdf":
        result = result / scale if kind == method else result - np.log(scale)
    if is_discrete and kind == method:
        result = np.clip(result, 0, 1)
    if is_discrete and method == "logcdf":
        valid = valid | (z >= high)
    below, above = _BEYOND[kind] if kind == method else np.log(_BEYOND[kind])
    result = np.where(inside, result, np.where(z >= high, above, below))
    return np.where(valid & ~np.isnan(z), result, np.nan).reshape(shape)[()]


@in_place_of("scipy._.apply_where")
def _apply_where(cond: Any, args: Any, f1: Any, f2: Any = None, *, fill_value: Any = None) -> Any:
    args = args if isinstance(args, tuple) else (args,)
    return np.where(cond, f1(*args), fill_value if f2 is None else f2(*args))


@in_place_of("scipy._._lazywhere")  # until SciPy 1.16
def _lazy_where(cond: Any, arrays: Any, f: Any, fillvalue: Any = None, f2: Any = None) -> Any:
    return _apply_where(cond, tuple(arrays), f, f2, fill_value=fillvalue)
