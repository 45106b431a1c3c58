"""The base of moves that update groups of walkers in turn, each from the others."""

from typing import Any

import numpy as np

from fastmcmc.arguments import as_count
from fastmcmc.emcee.model import Model
from fastmcmc.emcee.moves.move import Move, judge
from fastmcmc.emcee.state import State


class RedBlueMove(Move):
    """Splits the walkers into `nsplits` groups, afresh at each step if `randomize_split`.

    A subclass defines `get_proposal`. Fewer than two walkers per dimension are refused, unless
    `live_dangerously`.
    """

    def __init__(
        self, nsplits: int = 2, randomize_split: bool = True, live_dangerously: bool = False
    ) -> None:
        self.nsplits = as_count(nsplits, "nsplits")
        self.randomize_split, self.live_dangerously = randomize_split, live_dangerously

    def setup(self, coords: Any) -> None:
        """Called at the start of each step."""

    def get_proposal(self, sample: Any, complement: list[Any], random: Any) -> tuple[Any, Any]:
        """New positions for the group `sample`, and their log Hastings ratios.

        `complement` lists the positions of the other groups.
        """
        raise NotImplementedError(f"{type(self).__name__} must define get_proposal")

    def _require_walkers(self, nwalkers: int, ndim: int) -> None:
        if nwalkers < 2 * ndim and not self.live_dangerously:
            raise RuntimeError(
                f"this move needs at least {2 * ndim} walkers in {ndim} dimensions, got "
                f"{nwalkers}; use more, or give the move live_dangerously=True"
            )

    def propose(self, model: Model, state: State) -> tuple[State, Any]:
        """Take one step."""
        self._require_walkers(*state.coords.shape)
        self.setup(state.coords)
        labels = np.arange(len(state.coords)) % self.nsplits
        if self.randomize_split:
            model.random.shuffle(labels)
        groups = [labels == label for label in range(self.nsplits)]
        accepted = np.zeros(len(labels), dtype=bool)
        for group in groups:
            others = [state.coords[other] for other in groups if other is not group]
            proposal = self.get_proposal(state.coords[group], others, model.random)
            new, accepted[group] = judge(model, state.log_prob[group], *proposal)
            state = self.update(state, new, accepted, group)
        return state, accepted
