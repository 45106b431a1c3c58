"""The differential evolution move."""

import math
from typing import Any

from fastmcmc.emcee.moves.native import Fields, NativeMove
from mcmc_core.kernels.ensemble import Kind


class DEMove(NativeMove):
    """Adds gamma times the difference of two other walkers.

    Gamma is normal, with mean `gamma0` (by default 2.38 / sqrt(2 ndim)) and relative standard
    deviation `sigma`.
    """

    def __init__(self, sigma: float = 1e-5, gamma0: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sigma, self.gamma0 = sigma, gamma0

    def setup(self, coords: Any) -> None:
        """Set `g0`, the mean of gamma, for subclasses that make their own proposals."""
        self.g0 = self._fields(coords.shape[1])[1]

    def _fields(self, ndim: int) -> Fields:
        gamma = 2.38 / math.sqrt(2 * ndim) if self.gamma0 is None else self.gamma0
        return Kind.DIFFERENTIAL, gamma, self.sigma, 2
