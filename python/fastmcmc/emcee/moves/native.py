"""The base of the moves that the core's ensemble kernel makes."""

from typing import Any

import numpy as np

from fastmcmc.emcee.moves.red_blue import RedBlueMove
from fastmcmc.emcee.state import as_coords
from mcmc_core.kernels.ensemble import propose_group

Fields = tuple[int, float, float, int]  # kind, scale, jitter and helpers of the kernel's Rule


class NativeMove(RedBlueMove):
    def _fields(self, ndim: int) -> Fields:
        raise NotImplementedError

    def rule(self, nwalkers: int, ndim: int) -> tuple[float, ...]:
        """The move as the kernel takes it."""
        self._require_walkers(nwalkers, ndim)
        return *self._fields(ndim), self.nsplits, bool(self.randomize_split)

    def get_proposal(self, s: Any, c: list[Any], random: Any) -> tuple[Any, Any]:
        """The kernel's proposals, for subclasses and for lists that include Python moves."""
        s, rest = as_coords(s), np.concatenate(c)
        # Offsets from one walker keep the precision of long double positions.
        origin = 0.0 if s.dtype == float else rest[0]
        group, rest = (np.ascontiguousarray(part - origin, dtype=float) for part in (s, rest))
        proposed, log_ratios = propose_group(self._fields(s.shape[1]), group, rest, random)
        return origin + proposed, log_ratios


def is_native(move: Any) -> bool:
    """Whether the kernel does all that the move would: none of its methods has been replaced."""
    return "_fields" in vars(type(move)) and not any(map(callable, vars(move).values()))
