"""Checks draws and passes them, in batches of columns, to the core."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from mcmc_core.diagnostics.columns import MOST_DRAWS, ROWS, Columns

FEWEST_DRAWS = 4  # each half of a chain needs a variance
BATCH_VALUES = 1 << 23  # about a tenth of a second, after which Ctrl-C is heard
THREAD_VALUES = 1 << 17  # about 2 ms; less work does not pay for a thread and its fresh memory


def as_draws(draws: Any, name: str = "draws") -> Array:
    """Draws as float64 of shape (chain, draw, *shape), without a copy where they already are."""
    if not (type(draws) is np.ndarray and draws.dtype == np.float64 and draws.flags.aligned):
        draws = as_floats(draws, name, finite=False)
    if draws.ndim == 0:
        raise ValueError(f"{name} must have shape (chain, draw, ...), got a single number")
    if math.prod(draws.shape[:2]) > MOST_DRAWS:
        raise ValueError(
            f"{name} has shape {draws.shape}, but at most {MOST_DRAWS:,} draws of a parameter can "
            "be diagnosed; thin them"
        )
    return draws[None] if draws.ndim == 1 else draws


def diagnose(
    draws: Array,
    *,
    rhat: bool = False,
    bulk: bool = False,
    moments: bool = False,
    quantiles: Sequence[float] = (),
    quantile_sizes: int = 0,
    workers: int = 1,
) -> dict[str, Array]:
    """The wanted statistics of each parameter, by name; NaN where they are undefined.

    "quantiles" and "ess_quantiles" have a leading axis. Only the first `quantile_sizes` quantiles
    get an effective sample size.
    """
    chains, length, *shape = draws.shape
    size, dimension = chains * length, math.prod(shape)
    out = np.full((len(ROWS) + 2 * len(quantiles), dimension), np.nan)
    if length >= FEWEST_DRAWS and size * dimension:
        flat = draws.reshape(chains, length, dimension)
        probabilities = np.array(quantiles, dtype=float)
        workers = max(1, min(workers, dimension, size * dimension // THREAD_VALUES))
        width = min(math.ceil(dimension / workers), math.ceil(BATCH_VALUES / size))

        def run(start: int) -> None:
            batch = slice(start, start + width)
            columns = Columns(flat[..., batch], probabilities, quantile_sizes, rhat, bulk, moments)
            columns.diagnose(out[:, batch])

        if workers == 1:
            for start in range(0, dimension, width):
                run(start)
        else:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(run, range(0, dimension, width)))
    out = out.reshape(len(out), *shape)
    found = dict(zip(ROWS, out, strict=False))
    return found | {"quantiles": out[len(ROWS) :: 2], "ess_quantiles": out[len(ROWS) + 1 :: 2]}
