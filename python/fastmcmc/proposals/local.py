"""Proposals that step away from the current point.

The scale 2.38 / sqrt(dimension) and the acceptance rates that go with it are from Gelman, Roberts
and Gilks (1996), "Efficient Metropolis jumping rules".
"""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

import mcmc_core.proposals.local as local
from fastmcmc.adaptation.estimate import Estimate
from fastmcmc.arguments import as_positive
from fastmcmc.ellipse import Ellipse, as_ellipse
from fastmcmc.parameters.space import Box, Space
from fastmcmc.proposals.contract import Proposal, as_points, dimension_of
from mcmc_core.proposal import Proposal as NativeProposal


def best_scale(dimension: int) -> float:
    return 2.38 / math.sqrt(dimension)


def best_acceptance(dimension: int) -> float:
    """Efficiency is nearly flat about its optimum, so these keep clear of the edges of 25-40%."""
    return {1: 0.46, 2: 0.43, 3: 0.33}.get(dimension, 0.3)


@dataclass(frozen=True, eq=False)
class RandomWalk(Proposal):
    """A Gaussian step, N(current point, `covariance`).

    `covariance` is one variance, one for each parameter, or a matrix. If it is `None`, its shape
    is learnt from the draws and its size is tuned to accept 25 to 40% of proposals (about 45% in
    one or two dimensions).
    """

    covariance: Any = None
    geometry = ("covariance",)

    def goal_acceptance(self, dimension: int) -> float | None:
        return best_acceptance(dimension) if self.covariance is None else None

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        if self.covariance is not None:
            return self
        return replace(
            self, covariance=estimate.local.scaled(scale * best_scale(len(estimate.mean)))
        )

    def build(self, space: Space) -> NativeProposal:
        return local.RandomWalk(as_ellipse(self.covariance, dimension_of(space)), 1.0)


@dataclass(frozen=True, eq=False)
class DifferentialEvolution(Proposal):
    """A step along the difference of two points of `archive`, times `scale`, with a small jitter.

    One step in ten is a whole difference, which can carry a chain between modes. The archive,
    of shape (count, dimension), is by default a sample of the warm-up draws.
    """

    archive: Any = None
    _: KW_ONLY
    scale: float | None = None
    geometry = ("archive",)

    def goal_acceptance(self, dimension: int) -> float | None:
        return 0.25 if self.scale is None else None

    def reach(self, space: Space) -> Box | None:
        if self.archive is not None:
            archive = as_points(self.archive, space, "archive")
            steps = archive - archive[0]
            steps /= np.maximum(np.abs(steps).max(axis=0), 1e-300)
            # Only the jitter would leave the archive's plane, too slowly for R-hat to see.
            if len(steps) > 1 and np.linalg.matrix_rank(steps, rtol=1e-9) < steps.shape[1]:
                return None
        return super().reach(space)

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        learnt = scale * best_scale(2 * len(estimate.mean))
        return replace(
            self,
            archive=estimate.archive if self.archive is None else self.archive,
            scale=learnt if self.scale is None else self.scale,
        )

    def build(self, space: Space) -> NativeProposal:
        archive = as_points(self.archive, space, "archive")
        if len(archive) < 2:
            raise ValueError("archive must hold at least two points")
        floor = 1e-8 * np.abs(archive[0]) + 1e-150
        jitter = Ellipse.from_scales(np.maximum(archive.std(axis=0), floor))
        return local.DifferentialEvolution(archive, as_positive(self.scale, "scale"), jitter)
