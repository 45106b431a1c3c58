"""Metropolis-Hastings steps that every walker takes by itself."""

from collections.abc import Callable
from typing import Any

from fastmcmc.emcee.model import Model
from fastmcmc.emcee.moves.move import Move, judge
from fastmcmc.emcee.state import State


class MHMove(Move):
    """`proposal_function(coords, random)` returns new positions and their log Hastings ratios.

    Each ratio is log q(old | new) - log q(new | old). Give `ndim` if it suits only that dimension.
    """

    def __init__(self, proposal_function: Callable[..., Any], ndim: int | None = None) -> None:
        self.get_proposal, self.ndim = proposal_function, ndim

    def _require_dimension(self, ndim: int) -> None:
        if self.ndim not in (None, ndim):
            raise ValueError(f"the move is for {self.ndim} dimensions, and the walkers have {ndim}")

    def propose(self, model: Model, state: State) -> tuple[State, Any]:
        """Take one step."""
        self._require_dimension(state.coords.shape[1])
        proposal = self.get_proposal(state.coords.copy(), model.random)
        new, accepted = judge(model, state.log_prob, *proposal)
        return self.update(state, new, accepted), accepted
