"""A mixture of Student-t distributions fitted to draws.

The fit is by expectation-maximisation: Peel and McLachlan (2000), "Robust mixture modelling using
the t distribution". It works on whitened draws, where every scale is near 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import digamma, gammaln, zeta

from fastmcmc.adaptation.covariance import from_factor
from fastmcmc.arguments import Array
from fastmcmc.ellipse import Ellipse

FREEDOMS = np.array([2.0, 4, 9, 22, 60, 200])
ITERATIONS = 12
FEW_CLUSTERS, MOST_CLUSTERS = 3, 16


@dataclass(frozen=True, eq=False)
class Clusters:
    weights: Array
    centres: Array  # (cluster, dimension)
    ellipses: tuple[Ellipse, ...]
    freedom: float

    @classmethod
    def single(cls, mean: Array, ellipse: Ellipse, draws: Array) -> "Clusters":
        """One cluster of about this covariance, whose tails are fitted to `draws`."""
        dimension = len(mean)
        distances = np.square(ellipse.whiten(draws - mean)).sum(axis=1)
        # The log of a t's squared distance has a variance that depends on its tails alone.
        logs = np.log(np.maximum(distances, 1e-3 * distances.mean() + 1e-300))
        excess = logs.var() - trigamma(dimension / 2)
        freedom = safe_freedom(2 / max(excess, 1e-3) + 1, dimension)
        offset = digamma(dimension / 2) - digamma(freedom / 2) + np.log(freedom)
        size = np.exp(0.5 * (logs.mean() - offset))
        return cls(np.ones(1), mean[None], (ellipse.scaled(max(size, 1e-3)),), freedom)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        deviates = rng.standard_normal((count, self.centres.shape[1]))
        deviates *= np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        parts = np.split(deviates, np.cumsum(rng.multinomial(count, self.weights))[:-1])
        clusters = zip(self.centres, self.ellipses, parts, strict=True)
        return np.vstack([centre + ellipse.colour(part) for centre, ellipse, part in clusters])

    def log_density(self, points: Array) -> Array:
        terms = [
            np.log(weight)
            - ellipse.log_determinant
            + log_student(
                np.square(ellipse.whiten(points - centre)).sum(-1), len(centre), self.freedom
            )
            for weight, centre, ellipse in zip(
                self.weights, self.centres, self.ellipses, strict=True
            )
        ]
        return np.logaddexp.reduce(terms)


def log_student(distances: Array, dimension: int, freedom: float) -> Array:
    """The log density of a standard Student-t at these squared distances from its centre."""
    constant = gammaln((freedom + dimension) / 2) - gammaln(freedom / 2)
    constant -= dimension / 2 * np.log(freedom * np.pi)
    return constant - (freedom + dimension) / 2 * np.log(1 + distances / freedom)


def trigamma(x: float) -> float:
    return float(zeta(2, x))


def safe_freedom(fitted: float, dimension: int) -> float:
    """Tails somewhat heavier than fitted: too light costs far more than too heavy."""
    return float(np.clip(0.7 * fitted, 2, 6 + 1.5 * dimension))


@dataclass(frozen=True, eq=False)
class Fit:
    """A mixture in whitened coordinates, with how it explains `white` (dimension, draw)."""

    white: Array
    weights: Array
    centres: Array
    scatters: Array  # (cluster, dimension, dimension)
    freedom: float

    @cached_property
    def factors(self) -> np.ndarray:
        return np.linalg.cholesky(self.scatters)

    @cached_property
    def offsets(self) -> Array:
        return self.white - self.centres[:, :, None]

    @cached_property
    def distances(self) -> Array:
        standard = np.linalg.inv(self.factors) @ self.offsets
        return np.einsum("kdn,kdn->kn", standard, standard)

    def log_terms(self, freedom: float) -> Array:
        """(cluster, draw): the log of each weight times density."""
        volumes = np.log(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        standard = log_student(self.distances, len(self.white), freedom)
        return (np.log(self.weights) - volumes)[:, None] + standard

    def explain(self, freedom: float) -> tuple[Array, float]:
        """Each cluster's share of each draw, and the mean log density."""
        terms = self.log_terms(freedom)
        top = terms.max(axis=0)
        shares = np.exp(terms - top)
        totals = shares.sum(axis=0)
        return shares / totals, float(np.mean(top + np.log(totals)))

    def improved(self, effective: float, gain: float = 1.0) -> "Fit":
        """One EM step, or a share `gain` of one. Few effective draws move a cluster little."""
        dimension, count = self.white.shape
        shares = self.explain(self.freedom)[0]
        pulls = shares * ((self.freedom + dimension) / (self.freedom + self.distances))
        weights = shares.sum(axis=1) / count + 1e-12
        pulls /= pulls.sum(axis=1, keepdims=True) + 1e-300
        weighted = self.offsets * pulls[:, None]
        shifts = weighted.sum(axis=2)
        scatters = weighted @ self.offsets.transpose(0, 2, 1) - shifts[:, :, None] * shifts[:, None]
        # A floor, from the typical cluster, stops one from collapsing onto a repeated draw.
        typical = np.exp(weights @ np.log(np.linalg.eigvalsh(scatters).clip(1e-10))[:, 0])
        seen = (effective * weights)[:, None, None]
        scatters += typical * np.eye(dimension) * (0.5 * dimension / (seen + 0.5 * dimension))
        return Fit(
            self.white,
            self.weights + gain * (weights - self.weights),
            self.centres + gain * shifts,
            self.scatters + gain * (scatters - self.scatters),
            self.freedom,
        )

    def converged(self, effective: float) -> "Fit":
        """After EM, without the clusters that explain next to nothing, and with fitted tails."""
        fit = self
        for _ in range(ITERATIONS):
            fit = fit.improved(effective)
        kept = fit.weights >= min(2 / effective, fit.weights.max())
        weights = fit.weights[kept] / fit.weights[kept].sum()
        fit = Fit(self.white, weights, fit.centres[kept], fit.scatters[kept], self.freedom)
        best = max(FREEDOMS, key=lambda freedom: fit.explain(freedom)[1])
        freedom = safe_freedom(best, len(self.white))
        return Fit(self.white, weights, fit.centres, fit.scatters, freedom)

    def divided(self, count: int, rng: np.random.Generator) -> "Fit":
        """A start with `count` clusters, seeded far apart as k-means++ seeds them."""
        dimension, draws = self.white.shape
        centres, gaps = [self.white[:, rng.integers(draws)]], []
        while True:
            gaps.append(np.square(self.white - centres[-1][:, None]).sum(axis=0))
            if len(centres) == count:
                break
            chances = np.cumsum(np.sqrt(np.min(gaps, axis=0)))
            centres.append(self.white[:, np.searchsorted(chances, rng.random() * chances[-1])])
        spread = max(np.median(np.min(gaps, axis=0)) / dimension, 1e-6)
        scatters = np.tile(spread * np.eye(dimension), (count, 1, 1))
        return Fit(self.white, np.full(count, 1 / count), np.array(centres), scatters, 8.0)

    def score(self, effective: float) -> float:
        """Akaike's estimate of the mean log density of fresh draws."""
        parameters = len(self.weights) * parameters_per_cluster(len(self.white))
        return self.explain(self.freedom)[1] - parameters / effective


def parameters_per_cluster(dimension: int) -> float:
    return (dimension + 1) * (dimension + 2) / 2


@dataclass(frozen=True, eq=False)
class Whitening:
    """Between clusters in the kernel's coordinates and fits in whitened ones."""

    mean: Array
    ellipse: Ellipse

    def fit_of(self, clusters: Clusters, draws: Array) -> Fit:
        identity = np.eye(len(self.mean))
        factors = np.array([self.ellipse.whiten(e.colour(identity)) for e in clusters.ellipses])
        return Fit(
            np.ascontiguousarray(self.ellipse.whiten(draws - self.mean).T),
            clusters.weights,
            self.ellipse.whiten(clusters.centres - self.mean),
            factors.transpose(0, 2, 1) @ factors + 1e-14 * identity,
            clusters.freedom,
        )

    def clusters_of(self, fit: Fit) -> Clusters:
        ellipses = tuple(from_factor(self.ellipse.colour(factor.T)) for factor in fit.factors)
        centres = self.mean + self.ellipse.colour(fit.centres)
        return Clusters(fit.weights / fit.weights.sum(), centres, ellipses, fit.freedom)


def favouring_tails(draws: Array, whitening: Whitening) -> Array:
    """As many draws again, with one at 3 standard deviations counting about ten times.

    A fit by likelihood spends no cluster on the last percent of a long ridge, which is just where
    a chain must be able to go for means to come out right.
    """
    reach = np.square(whitening.ellipse.whiten(draws - whitening.mean)).max(axis=1)
    totals = np.cumsum(1 + np.minimum(reach, 16) ** 2 / 8)
    return draws[np.searchsorted(totals, (np.arange(len(draws)) + 0.5) * totals[-1] / len(draws))]


def best_clusters(
    whitening: Whitening,
    previous: Clusters,
    draws: Array,
    effective: float,
    rng: np.random.Generator,
    *,
    grow: bool,
    modes: int,
) -> Clusters:
    """The best of one cluster, the previous clusters refitted and, if `grow`, more of them.

    However few the draws, known `modes` are not merged into one cluster.
    """
    single = Clusters.single(whitening.mean, whitening.ellipse, draws)
    dimension, count = draws.shape[1], len(previous.weights)
    affordable = int(effective / parameters_per_cluster(dimension) / max(1, dimension / 4))
    more = min(2 * count + 1, affordable, MOST_CLUSTERS) if grow else 0
    if count == 1 and more < 2:
        return single
    if count > FEW_CLUSTERS:
        draws = favouring_tails(draws, whitening)
    plain = whitening.fit_of(single, draws)
    fits = [plain]
    if count > 1:
        kept = whitening.fit_of(previous, draws)
        fits.append(kept.converged(effective) if count <= affordable else kept)
    if more > count:
        fits.append(plain.divided(more, rng).converged(effective))
    best = max(fits[count >= modes > 1 :], key=lambda fit: fit.score(effective))
    return single if best is plain else whitening.clusters_of(best)
