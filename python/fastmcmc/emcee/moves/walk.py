"""Goodman and Weare's walk move."""

from typing import Any

from fastmcmc.arguments import as_count
from fastmcmc.emcee.moves.native import Fields, NativeMove
from mcmc_core.kernels.ensemble import Kind


class WalkMove(NativeMove):
    """A normal step with the covariance of `s` walkers of the other groups, by default all."""

    def __init__(self, s: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.s = s

    def _fields(self, ndim: int) -> Fields:
        return Kind.WALK, 0.0, 0.0, 0 if self.s is None else as_count(self.s, "s", least=2)
