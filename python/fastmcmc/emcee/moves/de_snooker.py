"""Ter Braak and Vrugt's snooker move."""

from typing import Any

from fastmcmc.emcee.moves.native import Fields, NativeMove
from mcmc_core.kernels.ensemble import Kind


class DESnookerMove(NativeMove):
    """Moves along the line to one walker, by `gammas` times the projected offset of two more."""

    def __init__(self, gammas: float = 1.7, *, nsplits: int = 4, **kwargs: Any) -> None:
        super().__init__(nsplits, **kwargs)
        self.gammas = gammas

    def _fields(self, ndim: int) -> Fields:
        return Kind.SNOOKER, self.gammas, 0.0, 3
