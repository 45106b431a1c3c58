"""Inverse transform sampling: a uniform draw, passed through the quantile function."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmcmc.arguments import Array, as_pmf
from fastmcmc.direct.batches import BATCH_VALUES, Batched, as_shape
from fastmcmc.direct.quantiles import invert_cdf
from fastmcmc.seeds import Seed, as_generator
from mcmc_core.finite.uniforms import draw_indices


def inverse_transform(
    size: int | tuple[int, ...],
    *,
    quantile: Callable[..., Any] | None = None,
    cdf: Callable[..., Any] | None = None,
    pmf: ArrayLike | None = None,
    support: Any = None,
    seed: Seed = None,
) -> NDArray[Any]:
    """An array of `size` independent draws from a distribution, given in one of three ways.

    - `quantile` is the inverse of the CDF.
    - `cdf` is inverted numerically, to about 12 digits of the tail probability. It may have jumps
      and flat stretches. It is called only inside `support`, a pair `(low, high)` in which `None`
      leaves a side open.
    - `pmf` is a vector of weights, which need not sum to 1. The draws are its indices, or the
      matching entries of `support`.

    A function may be written for arrays, which is quicker, or for one number.
    """
    given = {"quantile": quantile, "cdf": cdf, "pmf": pmf}
    names = [name for name, value in given.items() if value is not None]
    if len(names) != 1:
        raise TypeError(f"give exactly one of quantile, cdf and pmf; got {names or 'none'}")
    shape, rng = as_shape(size), as_generator(seed)
    count = math.prod(shape)
    if quantile is not None:
        if support is not None:
            raise TypeError("support goes with cdf or pmf; a quantile function sets its own")
        draws = _from_quantile(Batched(quantile, "quantile"), count, rng)
    elif cdf is not None:
        draws = invert_cdf(Batched(cdf, "cdf"), _open_uniforms(rng, count), *_as_interval(support))
    else:
        draws = _from_pmf(as_pmf(pmf, "pmf"), support, count, rng)
    return draws.reshape(shape + draws.shape[1:])


def _open_uniforms(rng: np.random.Generator, count: int) -> Array:
    """Uniform draws that are never 0, where a quantile may be infinite."""
    uniforms = rng.random(count)
    return np.maximum(uniforms, 2.0**-54, out=uniforms)


def _from_quantile(quantile: Batched, count: int, rng: np.random.Generator) -> Array:
    draws = np.empty(count)
    for start in range(0, count, BATCH_VALUES):
        batch = draws[start : start + BATCH_VALUES]
        uniforms = _open_uniforms(rng, len(batch))
        batch[:] = quantile(uniforms)
        if np.isnan(batch).any():
            raise ValueError(
                f"quantile({uniforms[np.isnan(batch)][0]}) is nan; it must give a number for every "
                "probability between 0 and 1"
            )
    return draws


def _as_interval(support: Any) -> tuple[float, float]:
    ends: Any = (None, None) if support is None else support
    if np.shape(ends) == (2,):
        low = -math.inf if ends[0] is None else float(ends[0])
        high = math.inf if ends[1] is None else float(ends[1])
        if low < high:
            return low, high
    raise ValueError(f"support must be a pair (low, high) with low < high, got {support!r}")


def _from_pmf(pmf: Array, support: Any, count: int, rng: np.random.Generator) -> NDArray[Any]:
    if support is None:
        return draw_indices(rng, pmf, count)
    if (values := np.asarray(support)).shape[:1] != pmf.shape:
        raise ValueError(f"pmf has {len(pmf)} entries, but support has shape {values.shape}")
    return values[draw_indices(rng, pmf, count)]
