"""Integrated autocorrelation times.

The window is that of Sokal (1997), "Monte Carlo methods in statistical mechanics".
"""

from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array
from fastmcmc.notices import logger

__all__ = ["AutocorrError", "function_1d", "integrated_time"]

PIECE = 2**16  # values that are transformed at once


class AutocorrError(Exception):
    """The chain is too short for its estimate, `tau`, to be trusted."""

    def __init__(self, tau: Any, *args: Any) -> None:
        super().__init__(*args)
        self.tau = tau

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tau, *self.args)


def next_pow_two(n: int) -> int:
    """The least power of two that is not below `n`."""
    return 1 << max(int(n) - 1, 0).bit_length()


def mean_autocorrelation(series: Any) -> Array:
    """The mean over the rows of their autocorrelation functions; NaN if a row is constant."""
    count, length = series.shape
    padded = scipy.fft.next_fast_len(2 * length, real=True)
    power, rows = np.zeros(padded // 2 + 1), max(1, PIECE // length)
    for start in range(0, count, rows):
        piece = np.array(series[start : start + rows], np.result_type(series, float), order="C")
        piece -= piece.mean(axis=1, keepdims=True)
        spectra = scipy.fft.rfft(piece.astype(float, copy=False), padded)
        with np.errstate(divide="ignore", invalid="ignore"):
            power += (1 / np.vecdot(piece, piece)) @ (spectra.real**2 + spectra.imag**2)
    return scipy.fft.irfft(power / count, padded)[:length]


def function_1d(x: Any) -> Array:
    """The autocorrelation of one series at every lag."""
    x = np.atleast_1d(x)
    if x.ndim != 1:
        raise ValueError(f"expected a series with one axis, got shape {x.shape}")
    return mean_autocorrelation(x[None])


def auto_window(taus: Array, c: float) -> int:
    """The first lag that is at least `c` times the estimate up to it, or else the last."""
    reached = np.arange(len(taus)) >= c * taus
    return int(reached.argmax()) if reached.any() else len(taus) - 1


def integrated_time(
    x: Any, c: float = 5, tol: float = 50, quiet: bool = False, has_walkers: bool = True
) -> Array:
    """The integrated autocorrelation time of each parameter, in steps.

    `x` has axes (step, walker, parameter), or the first one or two of those; without
    `has_walkers`, two axes are (step, parameter). The window is `c` times the estimate. A chain
    shorter than `tol` times the estimate raises `AutocorrError`, or with `quiet` logs a warning.
    """
    x = np.atleast_1d(x)
    if x.ndim > 3 or not x.size:
        raise ValueError(f"expected a chain with axes (step, walker, parameter), got {x.shape}")
    if x.ndim < 3:
        x = x.reshape((len(x), -1, 1) if has_walkers else (len(x), 1, -1))
    sums = [2 * np.cumsum(mean_autocorrelation(series)) - 1 for series in x.T]
    tau = np.array([taus[auto_window(taus, c)] for taus in sums])
    if short := np.count_nonzero(tol * tau > len(x)):
        message = (
            f"The chain is shorter than {tol} times the autocorrelation time of {short} "
            f"parameter(s), so the estimate is unreliable: it has {len(x)} steps, and tau is "
            f"{tau}. Run it for longer."
        )
        if not quiet:
            raise AutocorrError(tau, message)
        logger.warning(message)
    return tau
