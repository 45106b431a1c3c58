"""Monte Carlo estimates from independent draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from fastmcmc.arguments import as_floats, as_positive


@dataclass(frozen=True, eq=False)
class Estimate:
    """The mean `value` of `size` draws, with its `standard_error`."""

    value: Any
    standard_error: Any
    size: int

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """A Student-t confidence interval. For a rare event it needs some dozens of hits."""
        if as_positive(level, "level") >= 1:
            raise ValueError(f"level must be between 0 and 1, got {level!r}")
        reach = scipy.special.stdtrit(self.size - 1, (1 + level) / 2) * self.standard_error
        return self.value - reach, self.value + reach

    def __str__(self) -> str:
        if np.ndim(self.value):
            return f"{self.value} ± {self.standard_error}"
        return f"{self.value:.6g} ± {self.standard_error:.2g}"


def estimate(values: ArrayLike) -> Estimate:
    """The expectation of a quantity, from independent `values` of it along the first axis.

    Pass `f(draws)` for the mean of `f`, or `draws > 2` for a probability. The draws of a Markov
    chain are not independent: use `fastmcmc.diagnostics.mcse` for those.
    """
    deviations = as_floats(values, "values")
    if deviations.ndim == 0 or (size := len(deviations)) < 2:
        raise ValueError(
            "a standard error needs at least 2 values on the first axis, got shape "
            f"{deviations.shape}"
        )
    mean = deviations.sum(axis=0) / size
    deviations -= mean
    scale, squares = 1.0, np.einsum("i...,i...", deviations, deviations)
    if not ((squares > 1e-250) & (squares < np.inf)).all():  # they have vanished or overflowed
        scale = np.maximum(abs(deviations).max(axis=0), np.finfo(float).tiny)
        squares = np.square(deviations / scale).sum(axis=0)
    return Estimate(mean, scale * np.sqrt(squares / (size * (size - 1))), size)
