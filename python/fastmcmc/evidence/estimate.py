"""What both estimators return, and the error of a log of means."""

import warnings
from dataclasses import dataclass

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.notices import ConvergenceWarning
from fastmcmc.result.result import Result

FEWEST_DRAWS = 20


@dataclass(frozen=True)
class LogEvidence:
    """An estimate of the log evidence, and its Monte Carlo standard error."""

    value: float
    error: float

    def __str__(self) -> str:
        digits = max(1, 1 - int(np.floor(np.log10(self.error)))) if 0 < self.error < np.inf else 3
        return f"{self.value:.{digits}f} ± {self.error:.{digits}f}"


def require_draws(result: Result) -> None:
    if not isinstance(result, Result):
        raise TypeError(f"expected the result of fastmcmc.sample, got {type(result).__name__}")
    if result.draws.shape[1] < FEWEST_DRAWS:
        raise ValueError(
            f"the evidence needs {FEWEST_DRAWS} draws a chain, got {result.draws.shape[1]}"
        )
    if not result.converged:
        message = "The run did not converge, so the evidence and its error cannot be trusted."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def log_mean(logs: Array) -> tuple[float, Array]:
    """The log of the mean of exp(`logs`), and each term divided by that mean.

    To first order, the error of the former is that of the mean of the latter.
    """
    top = logs.max()
    terms = np.exp(logs - top)
    return float(top + np.log(terms.mean())), terms / terms.mean()
