"""Maximising an acquisition function: random candidates, then gradient climbs from the best."""

import math
from typing import NamedTuple

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.evidence import Evidence
from fastmcmc.bayesopt.space import Space
from mcmc_core.bayesopt.acquisition import Acquisition

CANDIDATES = 96  # of each sort: anywhere in the region, and near its anchors
WIDEST_HILL = 0.1
NEIGHBOUR_ROUNDS, NEIGHBOUR_CLIMBS = 2, 3


class Region(NamedTuple):
    """A box of positions, the good points in it (best first), and the finest scale to look on."""

    low: Array
    high: Array
    anchors: Array
    finest: float


class Found(NamedTuple):
    position: Array
    value: float


class Search:
    """Candidates in a region, from which any acquisition function can be maximised."""

    def __init__(
        self, space: Space, evidence: Evidence, region: Region, random: np.random.Generator
    ) -> None:
        self.space, self.evidence, self.region = space, evidence, region
        low, high, anchors, finest = region
        far = space.spread(random.random((CANDIDATES, len(space.free))))
        far = np.where(space.ordered, low + (high - low) * far, far)
        scales = np.exp(random.uniform(math.log(finest / 3), math.log(0.4), CANDIDATES))
        steps = random.standard_normal(far.shape) * space.ordered / math.sqrt(space.width)
        chosen = np.maximum(0, random.integers(-len(anchors), len(anchors), CANDIDATES))
        near = np.minimum(np.maximum(anchors[chosen] + scales[:, None] * steps, low), high)
        for columns in space.categories.values():
            changed = random.random(CANDIDATES) < 0.5 / len(space.categories)
            near[changed, columns] = far[changed, columns]
        self.candidates = space.snapped(np.vstack([far, near]))
        self.reaches = np.minimum(np.append(np.ones(CANDIDATES), scales), WIDEST_HILL)

    def maximize(self, acquisition: Acquisition, *, climbs: int = 2) -> Found | None:
        """The best new point found, with `climbs` climbs from each sort of candidate."""
        space, (low, high, *_) = self.space, self.region
        values = acquisition.values(self.candidates)
        best = np.argsort(-values.reshape(2, CANDIDATES), axis=1)[:, :climbs]
        chosen = np.append(best[0], CANDIDATES + best[1])
        reaches = self.reaches[chosen]
        tops = acquisition.climb(self.candidates[chosen], reaches, low, high, space.ordered)
        if not space.is_real:
            tops = acquisition.climb(space.snapped(tops), reaches, low, high, space.continuous)
            for _ in range(NEIGHBOUR_ROUNDS):
                tops = np.vstack([tops, self._climb_neighbours(acquisition, tops)])
        points = np.vstack([tops, self.candidates])
        values = np.append(acquisition.values(tops), values)
        for i in np.argsort(-values, kind="stable"):
            if self.evidence.allows(space, points[i]):
                return Found(points[i], values[i])
        return None

    def _climb_neighbours(self, acquisition: Acquisition, tops: Array) -> Array:
        space = self.space
        row = space.rows(tops[[acquisition.values(tops).argmax()]])[0]
        near = space.positions(space.neighbours(row))
        near = near[np.argsort(-acquisition.values(near))[:NEIGHBOUR_CLIMBS]]
        reaches, unit = np.full(len(near), WIDEST_HILL / 2), np.ones(space.width)
        return acquisition.climb(near, reaches, 0 * unit, unit, space.continuous)
