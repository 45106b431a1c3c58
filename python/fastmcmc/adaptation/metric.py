"""The metric of a Hamiltonian kernel, and the choice of its form by what it costs and saves."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fastmcmc.arguments import Array
from fastmcmc.ellipse import Ellipse
from mcmc_core.hamiltonian.kernels import Metric as NativeMetric

FORMS = ("diagonal", "low-rank", "dense")
MOST_DENSE = 2000  # dimensions


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """A covariance (an inverse mass matrix), as the map from standard normal rows to offsets.

    `factor` is an upper-triangular matrix, or a vector of scales. Before those apply, rows are
    stretched by `stretches` along the orthonormal `directions`.
    """

    factor: Array
    directions: Array = field(default_factory=lambda: np.empty((0, 0)))
    stretches: Array = field(default_factory=lambda: np.empty(0))

    @property
    def form(self) -> str:
        """One of "diagonal", "low-rank" and "dense"."""
        return FORMS[2 if self.factor.ndim == 2 else len(self.stretches) > 0]

    @property
    def covariance(self) -> Array:
        """The whole matrix."""
        factor = self.factor
        if factor.ndim == 1:
            factor = self.stretched(np.eye(len(factor)), self.stretches) * factor
        return factor.T @ factor

    @property
    def work(self) -> float:
        """Nominal nanoseconds for a leapfrog step, apart from its gradient."""
        size = len(self.factor)
        return dense_work(size) if self.factor.ndim == 2 else rank_work(size, len(self.stretches))

    def __repr__(self) -> str:
        rank = f" ({len(self.stretches)})" if len(self.stretches) else ""
        return f"<{self.form}{rank} metric>"

    def stretched(self, rows: Array, stretches: Array) -> Array:
        if not len(stretches):
            return rows
        return rows + (rows @ self.directions.T * (stretches - 1)) @ self.directions

    def whiten(self, offsets: Array) -> Array:
        if self.factor.ndim == 2:
            return offsets @ lapack.dtrtri(self.factor)[0]
        return self.stretched(offsets / self.factor, 1 / self.stretches)

    def forces(self, gradients: Array) -> Array:
        """Gradients with respect to the whitened coordinates."""
        if self.factor.ndim == 2:
            return gradients @ self.factor.T
        return self.stretched(gradients * self.factor, self.stretches)

    def build(self) -> Any:
        directions = self.directions.reshape(len(self.stretches), len(self.factor))
        return NativeMetric(self.factor, directions, self.stretches)


def rank_work(dimension: int, rank: Any) -> Any:
    groups = -(-rank // 4)  # of directions, which the kernel applies together
    return 40 + 0.9 * dimension + (groups + rank / 8) * (15 + 0.5 * dimension)


def dense_work(dimension: int) -> float:
    each = 0.05 if dimension < 350 else 0.12  # while the matrix fits in the cache, and beyond
    return 45 + 2 * dimension + each * dimension**2


def cheapest(
    scales: Array, directions: Array, variances: Array, gradient_work: float, form: str | None
) -> Metric:
    """The metric that gives an effective draw for the least work, in `form` if that is given.

    Once divided by `scales`, the posterior has `variances` along `directions`, and 1 elsewhere. A
    trajectory must be as long as the widest direction that the metric leaves unmended, in steps
    that shrink as the fourth root of the summed squared curvatures (Langmore, Dikovsky, Geraedts,
    Norgaard and von Behren 2019, "A condition number for Hamiltonian Monte Carlo").
    """
    dimension, count = len(scales), len(variances)
    order = np.argsort(np.abs(np.log(variances)))
    left = np.append(1.0, variances[order])  # with the first k of them unmended, for each k
    ranks = count - np.arange(count + 1)
    curvatures = dimension + np.cumsum(left**-2 - 1)
    leapfrogs = np.sqrt(np.maximum.accumulate(left)) * curvatures**0.25
    costs = leapfrogs * (gradient_work + rank_work(dimension, ranks))
    dense_cost = leapfrogs[0] * (gradient_work + dense_work(dimension))
    dense = form == "dense" or (form is None and dense_cost < costs.min())
    kept = order if dense else order[costs.argmin() :]
    metric = Metric(scales, directions[kept], np.sqrt(variances[kept]))
    if not dense:
        return metric
    root = metric.stretched(np.eye(dimension), metric.stretches)
    return Metric(np.triu(lapack.dgeqrf(root)[0]) * scales)


def from_ellipse(ellipse: Ellipse, gradient_work: float, form: str | None) -> Metric:
    """The cheapest metric for a Gaussian posterior of this shape."""
    if ellipse.is_diagonal:
        return Metric(np.diag(ellipse.forward) if form == "dense" else ellipse.forward)
    scales = np.sqrt(ellipse.scales / np.linalg.norm(ellipse.inverse, axis=1))
    if form == "diagonal":
        return Metric(scales)
    scaled = ellipse.forward / scales
    variances, directions = np.linalg.eigh(scaled.T @ scaled)
    variances = np.maximum(variances, 1e-15 * variances[-1])
    return cheapest(scales, directions.T, variances, gradient_work, form)
