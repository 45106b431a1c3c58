"""A random choice among proposals."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

import mcmc_core.proposals.mixture as mixture
from fastmcmc.arguments import Array, as_floats
from fastmcmc.optimize.survey import Depth
from fastmcmc.parameters.space import Space
from fastmcmc.proposals.contract import Proposal, as_weights
from fastmcmc.proposals.custom import as_proposal
from mcmc_core.proposal import Proposal as NativeProposal

SHARED_FLOOR = 0.25  # of the weight is spread evenly when no floors are given


@dataclass(frozen=True, eq=False)
class Mixture(Proposal):
    """At each step, one of `proposals`, chosen with the positive `weights`.

    Without weights, they are learnt from how far each proposal moves the chains, and never fall
    below `floors`. The proposals that have a density are judged by their weighted sum, which
    accepts more often than judging each alone.
    """

    proposals: Sequence[Any]
    weights: Any = None
    _: KW_ONLY
    floors: Any = None

    def __post_init__(self) -> None:
        parts = [as_proposal(proposal) for proposal in self.proposals]
        if not parts:
            raise ValueError("a Mixture needs at least one proposal")
        if self.weights is not None and self.floors is not None:
            raise ValueError("floors are for learnt weights; leave out either weights or floors")
        weights = None if self.weights is None else as_weights(self.weights, len(parts))
        if any(isinstance(part, Mixture) for part in parts):
            inner = [part if isinstance(part, Mixture) else Mixture([part], [1]) for part in parts]
            if weights is None or any(part.weights is None for part in inner):
                raise ValueError(
                    "nested Mixtures need weights; to learn them, use one flat Mixture"
                )
            parts = [proposal for part in inner for proposal in part.proposals]
            weights = np.concatenate([w * p.weights for w, p in zip(weights, inner, strict=True)])
        object.__setattr__(self, "proposals", tuple(parts))
        object.__setattr__(self, "weights", weights)
        self.least_weights()

    def least_weights(self) -> Array:
        count = len(self.proposals)
        if self.floors is None:
            return np.full(count, SHARED_FLOOR / count)
        floors = as_floats(self.floors, "floors")
        if floors.shape != (count,) or floors.min() <= 0 or floors.sum() > 1:
            raise ValueError(f"floors must be {count} positive numbers that sum to at most 1")
        return floors

    @property
    def in_user_units(self) -> bool:
        return any(proposal.in_user_units for proposal in self.proposals)

    @property
    def depth(self) -> Depth:
        return max(proposal.depth for proposal in self.proposals)

    def check_reach(self, space: Space, low: Array, high: Array) -> None:
        """Refuse a mixture whose moves cannot get to all of the box from `low` to `high`."""
        boxes = [box for part in self.proposals if (box := part.reach(space)) is not None]
        if not boxes:
            raise ValueError(
                f"{type(self.proposals[0]).__name__} cannot explore a density by itself; put it in "
                "a Mixture with a local move, such as RandomWalk()"
            )
        if (point := uncovered(boxes, low, high)) is not None:
            raise ValueError(
                f"the proposal's support does not reach {space.layout.describe(point)}, where the "
                "density may be positive. Widen it, mix in RandomWalk(), or give narrower bounds"
            )

    def build(self, space: Space) -> NativeProposal:
        parts = [proposal.build(space) for proposal in self.proposals]
        return parts[0] if len(parts) == 1 else mixture.Mixture(parts, self.weights)

    def published(self) -> Self:
        return replace(self, proposals=[proposal.published() for proposal in self.proposals])


def uncovered(boxes: list[tuple[Array, Array]], low: Array, high: Array) -> Array | None:
    """A point of the box from `low` to `high` that lies in none of `boxes`, if there is one."""
    if any((lower <= low).all() and (upper >= high).all() for lower, upper in boxes):
        return None
    boxes = [
        (lower, upper) for lower, upper in boxes if (lower < high).all() and (upper > low).all()
    ]
    if not boxes:
        margin = np.minimum(1.0, (high - low) / 2)
        return np.clip(0.0, low + margin, high - margin)
    lower, upper = boxes[0]
    axis = np.flatnonzero((lower > low) | (upper < high))[0]
    cut = np.arange(len(low)) == axis
    edge = lower[axis] if lower[axis] > low[axis] else upper[axis]
    below = uncovered(boxes, low, np.where(cut, edge, high))
    return uncovered(boxes, np.where(cut, edge, low), high) if below is None else below
