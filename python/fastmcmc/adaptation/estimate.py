"""What is believed about a density so far. Proposals take their missing values from it."""

from dataclasses import dataclass, replace

import numpy as np

from fastmcmc.adaptation.clusters import Clusters, Whitening, best_clusters, safe_freedom
from fastmcmc.adaptation.covariance import from_factor, updated_gaussian
from fastmcmc.arguments import Array
from fastmcmc.ellipse import Ellipse
from fastmcmc.optimize.survey import Peak, Survey

ARCHIVE_SIZE = 256
MOST_CLUSTERED = 5000  # draws used in fitting clusters


@dataclass(frozen=True, eq=False)
class Estimate:
    mean: Array
    ellipse: Ellipse  # of the whole density, over all its modes
    clusters: Clusters
    archive: Array  # draws from it
    modes: tuple[Peak, ...]

    @classmethod
    def from_survey(cls, survey: Survey, rng: np.random.Generator) -> "Estimate":
        regions = survey.regions
        centres = np.array([region.position for region in regions])
        # Laplace weights can be far off, and a region that is never proposed is never corrected.
        weights = np.sqrt([region.weight for region in regions])
        weights /= weights.sum()
        mean, ellipse, dimension = weights @ centres, regions[0].ellipse, centres.shape[1]
        if len(regions) > 1:
            rows = [
                np.sqrt(weight)
                * np.vstack([r.ellipse.colour(np.eye(dimension)), r.position - mean])
                for weight, r in zip(weights, regions, strict=True)
            ]
            ellipse = from_factor(np.vstack(rows))
        ellipses = tuple(region.ellipse for region in regions)
        archive = [
            r.position
            + r.ellipse.colour(rng.standard_normal((max(2, 32 // len(regions)), dimension)))
            for r in regions
        ]
        clusters = Clusters(weights, centres, ellipses, safe_freedom(6 + dimension, dimension))
        return cls(mean, ellipse, clusters, np.vstack(archive), survey.modes)

    @property
    def local(self) -> Ellipse:
        """The shape for a small step: within one mode, if there are several."""
        if len(self.modes) > 1 and len(self.clusters.weights) > 1:
            return self.clusters.ellipses[self.clusters.weights.argmax()]
        return self.ellipse

    def updated(
        self,
        draws: Array,
        effective: float,
        rng: np.random.Generator,
        *,
        cluster: bool,
        grow: bool,
    ) -> "Estimate":
        """From `draws` (count, dimension) that are worth `effective` independent ones."""
        mean, ellipse = updated_gaussian(self.mean, self.ellipse, draws, effective)
        clusters = self.clusters
        if cluster:
            some = spaced(draws, min(MOST_CLUSTERED, 300 + 4 * effective))
            whitening = Whitening(mean, ellipse)
            clusters = best_clusters(
                whitening,
                clusters,
                some,
                min(effective, len(some)),
                rng,
                grow=grow,
                modes=len(self.modes),
            )
        return Estimate(mean, ellipse, clusters, spaced(draws, ARCHIVE_SIZE), self.modes)

    def blended(self, draws: Array, gain: float, rng: np.random.Generator) -> "Estimate":
        """Moved a share `gain` of the way towards what `draws` show."""
        offsets = draws - self.mean
        if self.ellipse.is_diagonal:
            variances = (1 - gain) * self.ellipse.covariance + gain * np.mean(offsets**2, axis=0)
            ellipse, clusters = Ellipse.from_scales(np.sqrt(variances)), self.clusters
        else:
            old, new = (
                np.sqrt(1 - gain) * self.ellipse.forward,
                np.sqrt(gain / len(draws)) * offsets,
            )
            ellipse, whitening = (
                from_factor(np.vstack([old, new])),
                Whitening(self.mean, self.ellipse),
            )
            fit = whitening.fit_of(self.clusters, draws).improved(len(draws) / gain, gain)
            clusters = whitening.clusters_of(fit)
        fresh = rng.random((len(self.archive), 1)) < gain
        archive = np.where(fresh, rng.choice(draws, len(self.archive)), self.archive)
        mean = self.mean + gain * offsets.mean(axis=0)
        return replace(self, mean=mean, ellipse=ellipse, clusters=clusters, archive=archive)


def spaced(draws: Array, most: float) -> Array:
    """At most `most` of the draws, evenly spaced."""
    return np.ascontiguousarray(draws[:: int(np.ceil(len(draws) / most))])
