"""The base of the moves that the core's ensemble kernel makes."""

from typing import Any

import numpy as np

from fastmcmc.emcee.moves.red_blue import RedBlueMove
from fastmcmc.emcee.state import as_coords
from mcmc_core.kernels.ensemble import propose_group

Fields = tuple[Any, ...]  # the first of the kernel's Rule


class NativeMove(RedBlueMove):
    def _fields(self, ndim: int) -> Fields:
        raise NotImplementedError

    def _settings(self) -> Any:
        """What the rule depends on."""
        return vars(self).copy()

    def rule(self, nwalkers: int, ndim: int) -> tuple[Any, ...]:
        """The move as the kernel takes it."""
        self._require_walkers(nwalkers, ndim)
        return self._fields(ndim), self.nsplits, bool(self.randomize_split)

    def get_proposal(self, s: Any, c: list[Any], random: Any) -> tuple[Any, Any]:
        """The kernel's proposals, for subclasses and for lists that include Python moves."""
        return proposals(self._fields(np.shape(s)[1]), s, np.concatenate(c), random)


def proposals(fields: Fields, group: Any, rest: Any, random: Any) -> tuple[Any, Any]:
    # Offsets from one walker keep the precision of long double positions.
    origin = 0.0 if as_coords(group).dtype == float else rest[0]
    group, rest = (np.ascontiguousarray(part - origin, dtype=float) for part in (group, rest))
    proposed, log_ratios = propose_group(fields, group, rest, random)
    return origin + proposed, log_ratios


def is_native(move: Any) -> bool:
    """Whether the kernel does all that the move would: none of its methods has been replaced."""
    replaced = [value for value in vars(move).values() if callable(value)]
    return "_fields" in vars(type(move)) and all("_fields" in vars(type(f)) for f in replaced)
