"""Library functions that call back into Python. These are interpreted in their place."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.language.callables import Bound
from fastmcmc.tracing.language.calls import SUBSTITUTES, Calls, handles
from fastmcmc.tracing.values.traced import Traced, concrete


def in_place_of(name: str) -> Callable[[Any], Any]:
    return lambda function: SUBSTITUTES.setdefault(name, function)


def require(condition: Any, reason: str) -> None:
    """Go on only at points where the condition holds. Others end the native run."""


@handles(require)
def _guard(run: Calls, condition: Any, reason: str) -> None:
    truth = run.test(condition)
    if not concrete(truth) and (type(truth) is not Traced or not run.control.blocker()):
        raise Refusal(reason)
    if type(truth) is Traced:
        run.control.assume(truth.symbol, True)


@handles(np.vectorize)
def _vectorize(run: Calls, pyfunc: Any, otypes: Any = None, **options: Any) -> Bound:
    if any(options.values()):
        raise Refusal("np.vectorize is not traced with options")
    return Bound(_each_element, (pyfunc, otypes))


def _each_element(function: Any, otypes: Any, *args: Any) -> Any:
    """A vectorised function gets Python numbers, and its first result fixes the dtype."""
    arrays = np.broadcast_arrays(*args)
    columns = [np.ravel(array).tolist() for array in arrays]
    results = [function(*row) for row in zip(*columns, strict=True)]
    if not otypes:
        require(isinstance(results[0], float), "np.vectorize is traced only for floats")
    return np.array(results, dtype=otypes[0] if otypes else float).reshape(arrays[0].shape)


@in_place_of("numpy.piecewise")
def _piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    x, conditions = np.asarray(x), list(condlist)
    require(np.ndim(conditions) == x.ndim + 1, "np.piecewise is traced for a list of conditions")
    if len(funclist) > len(conditions):
        conditions.append(~np.any(conditions, axis=0))
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        result[condition] = piece(x[condition]) if callable(piece) else piece
    return result


@in_place_of("numpy.apply_along_axis")
def _along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    results = [func1d(lines[index], *args, **kwargs) for index in np.ndindex(lines.shape[:-1])]
    first = np.asarray(results[0])
    require(first.ndim < 2 and first.dtype == float, "apply_along_axis is traced for floats")
    stacked = np.array(results).reshape(lines.shape[:-1] + first.shape)
    return np.moveaxis(stacked, -1, axis) if first.ndim else stacked


def _series(items: Any, index: Any, name: Any) -> Any:
    """`pd.Series`, without importing pandas."""


handles(_series)(lambda run, a, b, c: run.call(sys.modules["pandas"].Series, (a, b), {"name": c}))


@in_place_of("apply")
def _apply(table: Any, func: Any, *, axis: Any = None, args: Any = (), **kwargs: Any) -> Any:
    """`apply` and `map` of a Series, and `apply` to the rows of a DataFrame."""
    is_rows = table.ndim == 2 and axis in (1, "columns")
    is_plain = not {"raw", "result_type", "na_action", "by_row", "engine"}.intersection(kwargs)
    is_series = table.ndim == 1 and axis is None and table.dtype.name != "category"
    require(is_plain and (is_rows or is_series), "`apply` is not traced with these arguments")
    items = [row for _, row in table.iterrows()] if is_rows else table.tolist()
    results = [func(item, *args, **kwargs) for item in items]
    require(all(map(np.isscalar, results)), "`apply` is traced for functions that give numbers")
    return _series(results, table.index, None if is_rows else table.name)


@in_place_of("scipy.integrate.fixed_quad")
def _fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> Any:
    nodes, weights = scipy.special.roots_legendre(n)
    require(np.isfinite(b - a), "scipy.integrate.fixed_quad needs finite limits")
    values = func((b - a) * (nodes + 1) / 2.0 + a, *args)
    return (b - a) / 2.0 * np.sum(weights * values, axis=-1), None


@functools.cache
def _kronrod() -> tuple[tuple[float, ...], np.ndarray, np.ndarray]:
    """QUADPACK's 21 nodes, with their weights and those of the Gauss rule among them."""
    asked: list[float] = []
    scipy.integrate.quad(lambda x: asked.append(x) or 0.0, -1, 1)  # type: ignore[func-returns-value]
    nodes, gauss = tuple(sorted(asked)), np.zeros(21)
    gauss[1::2] = np.polynomial.legendre.leggauss(10)[1]
    moments = 2 * np.eye(21)[0]
    return nodes, np.linalg.solve(np.polynomial.legendre.legvander(nodes, 20).T, moments), gauss


handles(_kronrod)(lambda run: _kronrod())


@in_place_of("scipy.integrate.quad")
def _quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
) -> tuple[float, float]:
    """For integrands so smooth that QUADPACK accepts its first estimate, by its own test."""
    nodes, weights, gauss = _kronrod()
    middle, half = float(a + b) / 2, float(b - a) / 2
    require(np.isfinite(half), "scipy.integrate.quad is traced only between finite limits")
    args = args if isinstance(args, tuple) else (args,)
    values = np.array([float(func(middle + half * node, *args)) for node in nodes])
    total = values @ weights
    spread = abs(values - total / 2) @ weights * abs(half)
    gap = abs((total - values @ gauss) * half)
    error = np.where(spread > 0, spread * np.minimum(1, (200 * gap / spread) ** 1.5), gap)
    error = np.maximum(error, 50 * np.finfo(float).eps * (abs(values) @ weights) * abs(half))
    is_small = error <= np.maximum(epsabs, epsrel * abs(total * half))
    require(
        (is_small & (error != spread)) | (error == 0),
        "scipy.integrate.quad has to divide its interval, which is not traced",
    )
    return float(total * half), float(error)
