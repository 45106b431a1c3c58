"""Proposals built on a fixed approximation of the whole density."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from fastmcmc.adaptation.estimate import Estimate
from fastmcmc.arguments import as_positive
from fastmcmc.ellipse import as_ellipse
from fastmcmc.parameters.space import Space
from fastmcmc.proposals.contract import Proposal, as_points, as_weights, dimension_of
from fastmcmc.proposals.local import best_scale
from mcmc_core.proposal import Proposal as NativeProposal
from mcmc_core.proposals import student


def native_mixture(
    space: Space,
    means: Any,
    covariances: Any,
    weights: Any = None,
    freedom: float | None = None,
    scale: float = 1.0,
) -> student.StudentMixture:
    """Student-t components, or Gaussian ones if `freedom` is None or infinite."""
    centres = as_points(means, space, "means")
    if len(covariances) != len(centres):
        raise ValueError(f"got {len(centres)} means but {len(covariances)} covariances")
    ellipses = [as_ellipse(covariance, dimension_of(space)) for covariance in covariances]
    if as_positive(scale, "scale") != 1:
        ellipses = [ellipse.scaled(scale) for ellipse in ellipses]
    gaussian = freedom is None or freedom == np.inf
    freedom = np.inf if gaussian else as_positive(freedom, "degrees_of_freedom")
    return student.StudentMixture(
        as_weights(weights, len(centres)), centres, ellipses, [freedom] * len(centres)
    )


@dataclass(frozen=True, eq=False)
class Independence(Proposal):
    """A draw from N(`mean`, `scale`² `covariance`), wherever the chain is.

    With finite `degrees_of_freedom` it is a Student-t with that scale matrix, which is safer: the
    chain sticks wherever the proposal's tails are lighter than the density's.
    """

    mean: Any = None
    covariance: Any = None
    _: KW_ONLY
    degrees_of_freedom: float = np.inf
    scale: float = 1.0
    geometry = ("mean", "covariance")

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        return replace(
            self,
            mean=estimate.mean if self.mean is None else self.mean,
            covariance=estimate.ellipse.scaled(scale)
            if self.covariance is None
            else self.covariance,
        )

    def build(self, space: Space) -> NativeProposal:
        mean = as_points(self.mean, space, "mean")
        return native_mixture(
            space, mean, [self.covariance], None, self.degrees_of_freedom, self.scale
        )


@dataclass(frozen=True, eq=False)
class StudentMixture(Proposal):
    """A draw from a mixture of Student-t distributions, wherever the chain is.

    Give `means` and `covariances` (the scale matrices), one for each component, or neither: then
    the components, their number and their weights are fitted to the warm-up draws. `scale`
    widens every component.
    """

    means: Any = None
    covariances: Any = None
    _: KW_ONLY
    weights: Any = None
    degrees_of_freedom: float | None = None
    scale: float = 1.0
    geometry = ("means", "covariances")
    uses_clusters = True

    def __post_init__(self) -> None:
        if (self.means is None) != (self.covariances is None):
            raise ValueError("give both means and covariances, or neither")
        if self.means is None and self.weights is not None:
            raise ValueError("weights need means and covariances; without them all are fitted")

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        clusters, given = estimate.clusters, self.degrees_of_freedom
        filled = replace(self, degrees_of_freedom=clusters.freedom if given is None else given)
        if self.means is not None:
            return filled
        ellipses = clusters.ellipses
        return replace(
            filled,
            means=clusters.centres,
            covariances=ellipses if scale == 1 else tuple(e.scaled(scale) for e in ellipses),
            weights=clusters.weights,
        )

    def build(self, space: Space) -> NativeProposal:
        return native_mixture(
            space, self.means, self.covariances, self.weights, self.degrees_of_freedom, self.scale
        )


@dataclass(frozen=True, eq=False)
class CrankNicolson(StudentMixture):
    """A local move that would always be accepted if the density were the Student-t mixture.

    It keeps a share sqrt(1 - `step`²) of the offset from a nearby component's mean. Unlike a random
    walk's, its step need not shrink as the dimension grows, only as the fit gets worse.
    """

    _: KW_ONLY
    step: float | None = None

    def goal_acceptance(self, dimension: int) -> float | None:
        return 0.35 if self.step is None else None

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        odds = scale * best_scale(len(estimate.mean))
        step = odds / np.hypot(1, odds) if self.step is None else self.step
        return replace(super().resolved(estimate, 1.0), step=step)

    def build(self, space: Space) -> NativeProposal:
        if (step := as_positive(self.step, "step")) > 1:
            raise ValueError(f"step must be at most 1, got {step}")
        return student.CrankNicolson(super().build(space), step)
