"""A metric from draws and their gradients.

It minimises the Fisher divergence from the whitened posterior to a standard normal: Seyboldt,
Carlson and Carpenter, "Preconditioning Hamiltonian Monte Carlo by minimizing Fisher divergence".
For a Gaussian that is exact from any draws that span the space, however badly they have mixed.
"""

from dataclasses import dataclass

import numpy as np

from fastmcmc.adaptation.metric import MOST_DENSE, Metric, cheapest
from fastmcmc.arguments import Array

NEGLIGIBLE_DIVERGENCE = 0.05
SEARCH_WORK = 0.4  # nominal nanoseconds to find directions in a subspace, over its size cubed
FREE_SUBSPACE = 400  # a size that is always affordable
RIDGE, SPARSE_RIDGE = 1e-10, 1e-3  # with more draws than dimensions, and with fewer


@dataclass(frozen=True, eq=False)
class Scores:
    """Draws and their gradients, (count, dimension), each less its mean."""

    offsets: Array
    gradients: Array

    @classmethod
    def of(cls, draws: Array, gradients: Array) -> "Scores":
        return cls(draws - draws.mean(axis=0), gradients - gradients.mean(axis=0))

    def halves(self) -> tuple["Scores", "Scores"]:
        half = (len(self.offsets) + 1) // 2
        return (
            Scores.of(self.offsets[:half], self.gradients[:half]),
            Scores.of(self.offsets[half:], self.gradients[half:]),
        )

    def divergence(self, metric: Metric) -> float:
        """0 if the posterior is a Gaussian that `metric` whitens."""
        residuals = metric.whiten(self.offsets) + metric.forces(self.gradients)
        return float(np.vdot(residuals, residuals)) / len(residuals)

    def curvature(self, metric: Metric) -> float:
        """The fourth root of the summed squared whitened curvatures: about 1 / a good step."""
        forces = metric.forces(self.gradients)
        products = forces.T @ forces if forces.shape[1] < len(forces) else forces @ forces.T
        # Without the product of each draw with itself, the estimate has no bias.
        own = sum_of_squares(forces.T)
        total = max(float(np.vdot(products, products) - own @ own), 0.0)
        return (total / len(forces) ** 2) ** 0.25

    def variances(self, most_growth: float) -> Array:
        """The best variance along each axis alone, or NaN where nothing moved.

        Gradients say nothing of walls, so it is at most `most_growth` times that of the draws.
        """
        spread, pull = sum_of_squares(self.offsets), sum_of_squares(self.gradients)
        best = np.fmin(np.sqrt(spread / pull), most_growth * spread / len(self.offsets))
        return np.where((best > 1e-280) & (best < 1e280), best, np.nan)

    def log_variance_noise(self) -> Array:
        """The sampling variance of the logarithm of each, if every other draw is effective."""
        covariance = np.einsum("ij,ij->j", self.offsets, self.gradients)
        explained = covariance**2 / sum_of_squares(self.offsets) / sum_of_squares(self.gradients)
        return 2 * (1 - np.nan_to_num(explained)) / len(self.offsets)


def sum_of_squares(rows: Array) -> Array:
    return np.einsum("ij,ij->j", rows, rows)


@np.errstate(all="ignore")
def fitted_metric(
    scores: Scores, gradient_work: float, form: str | None, most_growth: float, budget: float = 0
) -> Metric | None:
    """None if some coordinate never moved. `budget` is the work that the search may take.

    One half of the draws finds the directions, and the other measures the variance along them. So
    a direction that only noise singled out is found to need no mending.
    """
    scales = np.sqrt(scores.variances(most_growth))
    if np.isnan(scales).any():
        return None
    diagonal = Metric(scales)
    if form == "diagonal" or (
        form != "dense"
        and (len(scales) == 1 or scores.divergence(diagonal) < NEGLIGIBLE_DIVERGENCE)
    ):
        return diagonal
    finding, measuring = Scores(scores.offsets / scales, scores.gradients * scales).halves()
    largest = min(max(FREE_SUBSPACE, int((budget / SEARCH_WORK) ** (1 / 3))), MOST_DENSE)
    directions = principal_directions(finding, largest)
    along = Scores(measuring.offsets @ directions.T, measuring.gradients @ directions.T)
    logs = np.nan_to_num(np.log(along.variances(most_growth)))
    logs *= np.fmax(1 - 2 * along.log_variance_noise() / (logs**2 + 1e-300), 0).clip(max=1)
    return cheapest(scales, directions, np.exp(logs), gradient_work, form)


def principal_directions(scores: Scores, largest: int) -> Array:
    """At most `largest` eigenvectors, as rows, of the S with S Cov(gradients) S = Cov(draws)."""
    offsets, gradients, basis = scores.offsets, scores.gradients, None
    count, dimension = offsets.shape
    if dimension > min(2 * count, largest):
        chosen = slice(None, None, -(-2 * count // largest))
        span = np.vstack([offsets[chosen], gradients[chosen]])
        sizes, mixes = np.linalg.eigh(span @ span.T)
        real = sizes > 1e-10 * sizes[-1]
        basis = (mixes[:, real] / np.sqrt(sizes[real])).T @ span
        offsets, gradients = offsets @ basis.T, gradients @ basis.T
    size = offsets.shape[1]
    ridge = count * (RIDGE if count > dimension + 8 else SPARSE_RIDGE) * np.eye(size)
    spreads, axes = np.linalg.eigh(offsets.T @ offsets + ridge)
    root = axes * np.sqrt(np.abs(spreads))
    pulls, turns = np.linalg.eigh(root.T @ (gradients.T @ gradients + ridge) @ root)
    factor = root @ turns * np.maximum(pulls, 1e-16 * pulls.max(initial=0)) ** -0.25
    directions = np.linalg.eigh(factor @ factor.T)[1].T
    return directions if basis is None else directions @ basis
