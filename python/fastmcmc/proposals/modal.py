"""Proposals built on the modes of the density and the curvature there."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

import mcmc_core.proposals.local as local
import mcmc_core.proposals.student as student
from fastmcmc.adaptation.estimate import Estimate
from fastmcmc.arguments import as_positive
from fastmcmc.ellipse import Ellipse, as_ellipse
from fastmcmc.optimize.survey import Depth
from fastmcmc.parameters.space import Space
from fastmcmc.proposals.contract import Proposal, as_points, dimension_of
from fastmcmc.proposals.independent import native_mixture
from fastmcmc.proposals.local import best_acceptance, best_scale
from mcmc_core.proposal import Proposal as NativeProposal


def inverse_of(hessian: Any, space: Space, scale: float) -> Ellipse:
    """The ellipse of `scale`² times the inverse Hessian."""
    try:
        factored = as_ellipse(hessian, dimension_of(space), "hessian")
    except ValueError as error:
        raise ValueError(f"{error} (it is the Hessian of minus the log density)") from None
    inverse = factored.inverse
    ellipse = (
        Ellipse.from_scales(inverse)
        if factored.is_diagonal
        else Ellipse.from_covariance(inverse @ inverse.T)
    )
    return ellipse.scaled(as_positive(scale, "scale"))


def hessian_at_mode(estimate: Estimate) -> np.ndarray:
    ellipse = estimate.modes[0].ellipse
    return ellipse.inverse**2 if ellipse.is_diagonal else ellipse.inverse @ ellipse.inverse.T


@dataclass(frozen=True, eq=False)
class Laplace(Proposal):
    """A draw from N(`mode`, `scale`² H⁻¹), wherever the chain is.

    H, `hessian`, is that of minus the log density at the mode. Both are found if not given.
    """

    mode: Any = None
    hessian: Any = None
    _: KW_ONLY
    scale: float = 1.0
    geometry = ("mode", "hessian")

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        return replace(
            self,
            mode=estimate.modes[0].position if self.mode is None else self.mode,
            hessian=hessian_at_mode(estimate) if self.hessian is None else self.hessian,
        )

    def build(self, space: Space) -> NativeProposal:
        ellipse = inverse_of(self.hessian, space, self.scale)
        return native_mixture(space, as_points(self.mode, space, "mode"), [ellipse])


@dataclass(frozen=True, eq=False)
class LaplaceRandomWalk(Proposal):
    """A Gaussian step, N(current point, `scale`² H⁻¹), with H as in `Laplace`.

    A `scale` of `None` is tuned as a `RandomWalk`'s is.
    """

    hessian: Any = None
    _: KW_ONLY
    scale: float | None = None
    geometry = ("hessian",)

    def goal_acceptance(self, dimension: int) -> float | None:
        return best_acceptance(dimension) if self.scale is None else None

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        learnt = scale * best_scale(len(estimate.mean))
        return replace(
            self,
            hessian=hessian_at_mode(estimate) if self.hessian is None else self.hessian,
            scale=learnt if self.scale is None else self.scale,
        )

    def build(self, space: Space) -> NativeProposal:
        assert self.scale is not None
        return local.RandomWalk(inverse_of(self.hessian, space, self.scale), 1.0)


@dataclass(frozen=True, eq=False)
class ModeHopping(Proposal):
    """A jump to the matching place in another mode. Use it in a `Mixture` with a local move.

    `modes` has a point in each row, and `covariances` the shape of each (the same for all, if not
    given). Without `modes`, a multi-start search finds both.
    """

    modes: Any = None
    covariances: Any = None
    geometry = ("modes",)

    def __post_init__(self) -> None:
        if self.modes is None and self.covariances is not None:
            raise ValueError("covariances need the modes that they belong to")

    @property
    def depth(self) -> Depth:
        if self.modes is None:
            return Depth.MODES
        return Depth.MODE if self.covariances is None else Depth.NOTHING

    def reach(self, space: Space) -> None:
        return None

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        if self.modes is None:
            modes = np.array([peak.position for peak in estimate.modes])
            return replace(self, modes=modes, covariances=tuple(p.ellipse for p in estimate.modes))
        if self.covariances is None:
            return replace(self, covariances=(estimate.modes[0].ellipse,) * len(self.modes))
        return self

    def build(self, space: Space) -> NativeProposal:
        modes = native_mixture(space, self.modes, self.covariances)
        # With one mode there is nowhere to hop to, and a fresh draw near it is the best use.
        return student.ModeHop(modes) if len(self.covariances) > 1 else modes
