"""Goodman and Weare's stretch move."""

from typing import Any

from fastmcmc.arguments import as_positive
from fastmcmc.emcee.moves.native import Fields, NativeMove
from mcmc_core.kernels.ensemble import Kind


class StretchMove(NativeMove):
    """Scales a walker's offset from another by a factor from `1 / a` to `a`. The default move."""

    def __init__(self, a: float = 2.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.a = a

    def _fields(self, ndim: int) -> Fields:
        return Kind.STRETCH, as_positive(self.a, "a"), 0.0, 1
