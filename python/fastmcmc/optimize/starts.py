"""Points to climb from, in the search for more modes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from fastmcmc.arguments import Array
from fastmcmc.optimize.peaks import Peak
from fastmcmc.parameters.space import Space

CHOICES = 8  # random points of a box, of which the one farthest from all earlier ones is a start
REMEMBERED = 64  # earlier points that a new one keeps away from
# Distances of successive starts on an open side, in standard deviations of a known mode. At 0, the
# start is about the origin instead, and as large as the mode's own coordinates.
DISTANCES = (60, 0, 15, 100, 0, 5, 30, 0)
LOG_DISTANCE = 1.5  # at most, for a coordinate that is a logarithm: slow solvers lie beyond


class Starts:
    """Pairs of points that mirror each other, so that any plane through their centre parts them.

    They cover a closed interval evenly. On an open side they lie at various distances from a mode.
    """

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self.space, self.rng, self.discrete, self.count = space, rng, space.discrete, 0
        constraints, chief = space.constraints, space.parameter_of
        kinds, self.low, self.high = (
            constraints.kinds[chief],
            constraints.low[chief],
            constraints.high[chief],
        )
        plain = self.discrete | (kinds == "real")
        bounded = np.isfinite(self.low) | np.isfinite(self.high)
        self.mapped = np.isfinite(space.box[0][chief]) | np.isfinite(space.box[1][chief])
        self.mapped |= ~plain & (bounded | (kinds != "first"))
        self.closed = (plain | ~self.mapped) & (self.high / 2 - self.low / 2 < 1e300)
        self.low, self.high = self.low - self.discrete / 2, self.high + self.discrete / 2
        self.earlier = np.empty((0, int(self.closed.sum())))  # as shares of the closed intervals

    def pairs(self, count: int, peaks: Sequence[Peak]) -> Array:
        """(2 * count, dimension)."""
        turns = range(self.count, self.count + count)
        self.count += count
        around = [peaks[turn % len(peaks)] for turn in turns]
        centres = np.array([peak.position for peak in around])
        scales = np.array([peak.ellipse.scales for peak in around])
        scales = np.where(scales < np.maximum(1e11, 100 * abs(centres)), scales, 0.01)  # if flat
        distances = np.array([[DISTANCES[turn % len(DISTANCES)]] for turn in turns])
        about_origin = (distances == 0) & ~self.mapped
        sizes = np.where(
            distances == 0, np.where(self.mapped, 1, abs(centres) + scales), distances * scales
        )
        sizes = np.where(self.mapped, np.minimum(sizes, LOG_DISTANCE + scales), sizes)
        # A count has no natural size, and costs a climb little to cross.
        counts = 10 ** self.rng.uniform(-1, 2.5, centres.shape) * (abs(centres) + scales)
        sizes = np.where(self.discrete & (distances >= 30), counts, sizes)
        # No coordinate stays near the centre, where it could tell nothing new.
        offsets = self.rng.uniform(-1, 1, centres.shape)
        offsets = sizes * (offsets + np.copysign(0.3, offsets))
        centres = np.where(about_origin, 0, centres)
        points = np.stack([centres + offsets, centres - offsets], axis=1)
        if self.closed.any():
            # Every fourth pair stays near a mode, as the box may be far wider than the posterior.
            wide = [k for k, turn in enumerate(turns) if turn % 4 < 3]
            boxed = points[..., self.closed]
            boxed[wide] = self.in_box(self.spread(len(wide), peaks))
            points[..., self.closed] = boxed
        return self.inside(points.reshape(2 * count, -1))

    def spread(self, count: int, peaks: Sequence[Peak]) -> Array:
        """Mirrored shares (count, 2, closed coordinates), far from earlier ones and the peaks."""
        mapped, low, high = self.mapped[self.closed], self.low[self.closed], self.high[self.closed]
        known = np.array([peak.position[self.closed] for peak in peaks])
        known = np.where(mapped, expit(known), (known - low) / (high - low))
        shares = np.empty((count, 2, len(low)))
        for pair, choices in zip(
            shares, self.rng.uniform(0.005, 0.995, (count, CHOICES, len(low))), strict=True
        ):
            avoided = np.concatenate([self.earlier[-REMEMBERED:], known, 1 - known])
            gaps = np.square(choices[:, None] - avoided).sum(axis=2).min(axis=1)
            pair[0] = choices[gaps.argmax()]
            pair[1] = 1 - pair[0]
            self.earlier = np.concatenate([self.earlier[-REMEMBERED:], pair])
        return shares

    def in_box(self, shares: Array) -> Array:
        mapped, low, high = self.mapped[self.closed], self.low[self.closed], self.high[self.closed]
        return np.where(mapped, logit(shares), low + shares * (high - low))

    def inside(self, points: Array) -> Array:
        """Reflected in the walls, and with whole integers."""
        folded = np.where(points < self.low, 2 * self.low - points, points)
        folded = np.where(folded > self.high, 2 * self.high - folded, folded)
        folded = folded.clip(self.low + self.discrete / 2, self.high - self.discrete / 2)
        return np.where(self.mapped, points, np.where(self.discrete, folded.round(), folded))
