"""A proposal that the user writes in Python."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.parameters.constraints import read_constraints
from fastmcmc.parameters.space import Box, Space
from fastmcmc.proposals.contract import Proposal
from mcmc_core.proposal import Proposal as NativeProposal
from mcmc_core.proposals.callback import CallbackProposal


@dataclass(frozen=True, eq=False)
class Custom(Proposal):
    """`propose(x, rng)` returns `(x_new, log q(x | x_new) - log q(x_new | x))`.

    Points have the form that the log-probability function gets, and `rng` is the chain's own
    NumPy Generator. The move may be asymmetric or discrete. A bare function stands for
    `Custom(function)` wherever a proposal is expected.

    With `log_density(x_new, x)`, the normalised log q(x_new | x), `propose` returns only `x_new`.
    If that is a density over all the parameters, and not a probability of discrete moves, say
    `continuous=True`: a `Mixture` can then pool it with the other densities. `support`, in the form
    of `bounds`, says where the proposal can reach, so that too narrow a one is refused.
    """

    propose: Callable[..., Any]
    _: KW_ONLY
    log_density: Callable[[Any, Any], float] | None = None
    continuous: bool = False
    support: Any = None

    def __post_init__(self) -> None:
        if self.continuous and self.log_density is None:
            raise ValueError("continuous=True describes a log_density, but none was given")

    @property
    def in_user_units(self) -> bool:
        return True

    def reach(self, space: Space) -> Box:
        constraints = read_constraints(self.support, space.layout)
        return constraints.low, constraints.high

    def build(self, space: Space) -> NativeProposal:
        layout, log_density, discrete = space.layout, self.log_density, space.discrete
        # Without a simplex or an ordered vector, only rounding separates the two coordinates.
        mapped = not np.isin(space.constraints.kinds, ["real", "integer"]).all()
        plain = not mapped and not discrete.any()
        pooled = self.continuous and plain

        def density(point: Array, origin: Array) -> float:
            assert log_density is not None
            found = log_density(layout.unpack(point.copy()), layout.unpack(origin.copy()))
            return as_number(found, "log_density")

        def propose(current: Array, rng: np.random.Generator) -> tuple[Array, float]:
            returned = self.propose(layout.unpack(current.copy()), rng)
            if log_density is None and not (isinstance(returned, tuple) and len(returned) == 2):
                raise TypeError(
                    "a proposal must return (new point, log ratio), with a log ratio of 0 if it "
                    f"is symmetric; got {returned!r}"
                )
            new = returned if log_density else returned[0]
            point = layout.pack(new) if isinstance(new, Mapping) else new
            point = as_floats(point, "the proposed point").ravel()
            if len(point) != layout.size:
                raise ValueError(f"a proposal must give {layout.size} parameters, got {len(point)}")
            if log_density is None:
                return point, as_number(returned[1], "the proposal's log ratio")
            return point, 0.0 if pooled else density(current, point) - density(point, current)

        def propose_free(free: Array, rng: np.random.Generator) -> tuple[Array, float]:
            assert space.transform is not None
            (current,), (jacobian,) = space.transform.constrain(free[None])
            point, log_ratio = propose(current, rng)
            moved = space.transform.unconstrain(point[None])
            if (moved[0, discrete] % 1).any():
                raise ValueError(f"an Integer() was proposed a fraction: {layout.describe(point)}")
            # A continuous move may have left an integer anywhere in its cell; it keeps its place.
            moved[0, discrete] += free[discrete] - current[space.parameter_of][discrete]
            new_jacobian = space.transform.constrain(moved)[1][0]
            if not np.isfinite(new_jacobian):
                return free, -math.inf
            return moved[0], log_ratio + jacobian - new_jacobian

        return CallbackProposal(
            len(discrete), propose if plain else propose_free, density if pooled else None
        )


def as_number(value: Any, name: str) -> float:
    number = value if isinstance(value, float) else as_floats(value, name, finite=False)
    if np.size(number) != 1 or math.isnan(number := np.asarray(number).item()):
        raise ValueError(f"{name} must be one number, got {value!r}")
    return float(number)


def as_proposal(proposal: Any) -> Proposal:
    if isinstance(proposal, Proposal):
        return proposal
    if isinstance(proposal, type) or not callable(proposal):
        raise TypeError(
            f"expected a proposal such as RandomWalk(), or a function; got {proposal!r}"
        )
    return Custom(proposal)
