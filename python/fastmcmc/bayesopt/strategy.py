"""Where to look next, once there is a surrogate."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.acquisitions import ExpectedImprovement
from fastmcmc.bayesopt.beliefs import Beliefs
from fastmcmc.bayesopt.evidence import TWIN_STEP
from fastmcmc.bayesopt.search import Found, Region, Search
from fastmcmc.bayesopt.settings import Settings
from fastmcmc.bayesopt.space import Space
from fastmcmc.bayesopt.surrogate import Surrogate
from mcmc_core.bayesopt.acquisition import Acquisition, Factor, Rule

ANCHORS = 5
NEARBY = 0.15  # half the side of a local step's box
LEAST_LOCAL = 30  # results in a local surrogate; fewer lose the curve of a valley
LAST_SHARE = 0.1  # of a known budget, which refines the best point
# The expected gain that ends a basin, as a share of its depth. It falls to the second figure as the
# warp bends, because small gains add up when the values span orders of magnitude.
EXHAUSTED, LEAST_EXHAUSTED = 1e-2, 3e-4
BASIN, WIDEST_BASIN = 0.6, 0.2  # its radius, in length scales and in diagonals of the box
RIVALS, RIVAL_GAIN = 3, 0.02  # other basins tried in a step; the least gain, as a share of the lag
RIVAL_POINTS, RIVAL_GAP = 80, 0.1  # in its surrogate; the nearest that it comes to a better result
SUSPECT_NOISE = 0.015  # in sds of the values
LATEST_REPEAT = 30  # trials


class Strategy:
    """One step. `remaining` counts the evaluations left in the budget, this one included."""

    def __init__(
        self,
        space: Space,
        settings: Settings,
        beliefs: Beliefs,
        remaining: float,
        random: np.random.Generator,
    ) -> None:
        self.space, self.settings, self.beliefs, self.random = space, settings, beliefs, random
        self.evidence, self.remaining = beliefs.evidence, remaining
        self.step = len(self.evidence.taken)
        budget = self.step + remaining
        last = max(1, min(LAST_SHARE * budget, 5 + 3 * len(space.free)))
        self.is_ending = 0 < remaining <= last

    def choose(self) -> Array | None:
        """A position, or None if every candidate was taken."""
        beliefs = self.beliefs
        if (twin := self.twin()) is not None:
            return twin
        beliefs.look_ahead()
        if beliefs.level is None:
            worst = self.evidence.violations.max(axis=1)
            region = self.region(self.evidence.positions[np.argsort(worst)[:ANCHORS]])
            found = self.search(region).maximize(beliefs.within_limits())
        elif isinstance(self.settings.acquisition, ExpectedImprovement):
            found = self.improve(beliefs.level)
        else:
            search = self.search(self.region(beliefs.positions[beliefs.order[:ANCHORS]]))
            factor = self.settings.acquisition.factor(
                beliefs.objective, beliefs.level, search.candidates, self.random
            )
            found = search.maximize(beliefs.within_limits(factor))
        return found.position if found else None

    def twin(self) -> Array | None:
        """A hair's breadth from the best point, once, if that would tell noise from ripples."""
        space, beliefs, evidence = self.space, self.beliefs, self.evidence
        if evidence.noisy is not None or not len(beliefs.order):
            return None
        if beliefs.objective.noise_sd < SUSPECT_NOISE or evidence.has_twins(space):
            return None
        luckiest = beliefs.order[beliefs.values[beliefs.order].argmin()]
        best = beliefs.positions[luckiest]
        if not space.continuous.any():
            # Only a true repeat can tell, so it waits until the answer hangs on it.
            is_due = self.is_ending or self.step >= min(space.size, LATEST_REPEAT)
            return best if is_due and luckiest != beliefs.order[0] else None
        twin = best + np.where(best < 0.5, TWIN_STEP, -TWIN_STEP) * space.continuous
        return None if space.rows(twin[None]).tobytes() in evidence.taken_rows else twin

    def improve(self, level: float) -> Found | None:
        """Expected improvement, on every other step near the best point (Diouane et al. 2023)."""
        beliefs, evidence = self.beliefs, self.evidence
        surrogate, anchors = beliefs.objective, beliefs.positions[beliefs.order[:ANCHORS]]
        is_plain = not (beliefs.limits or len(evidence.pending))
        region = whole = self.region(anchors)
        if evidence.noisy:
            level -= surrogate.noise_sd  # or the best point would be measured again and again
        elif self.step % 2 or self.is_ending:
            count = max(LEAST_LOCAL, 3 * (self.space.width + 2))
            if is_plain and len(beliefs.values) > 1.3 * count:
                surrogate, region = self.zoom(anchors, count)
                level = float(surrogate.means(anchors[:1])[0])
            else:
                region = self.region(anchors, self.nearby())
        search = self.search(region)
        if self.is_ending and is_plain and self.space.continuous.any():
            lowest = Factor(Rule.BOUND, surrogate.posteriors, level)
            found = search.maximize(beliefs.within_limits(lowest))
            if found and (evidence.noisy or surrogate.means(found.position[None])[0] < level):
                return found
        found = search.maximize(self.improvement(surrogate, level))
        if found is None:
            return self.search(whole).maximize(self.improvement(beliefs.objective, beliefs.level))
        # Without a budget no ending will refine the best point, so some steps go on doing that.
        keeps_refining = not 0 < self.remaining < math.inf and self.step % 4 == 1
        is_late = self.is_ending or 0 < self.remaining < 2 * len(self.space.free)
        if is_late or evidence.noisy or keeps_refining:
            return found
        share = max(LEAST_EXHAUSTED, EXHAUSTED * math.exp(-max(0, beliefs.objective.warp.bend)))
        if gain(surrogate, level, found) < share * self.depth():
            return self.descend_rival() or self.scout() or found
        return found

    def zoom(self, anchors: Array, count: int) -> tuple[Surrogate, Region]:
        """A surrogate of the nearest points alone, free of the scales of the rest, and its box."""
        positions, values = self.beliefs.positions, self.beliefs.values
        near = np.argsort(distances(positions, anchors[0], self.beliefs.objective.lengths))[:count]
        surrogate = self.beliefs.fit("local", positions[near], values[near], afresh=True)
        return surrogate, self.region(anchors, np.abs(positions[near] - anchors[0]).max(axis=0))

    def basin_radius(self) -> float:
        length = math.exp(np.log(self.beliefs.objective.lengths).mean())
        return min(BASIN * length, WIDEST_BASIN * math.sqrt(len(self.space.free)))

    def depth(self) -> float:
        """How far the best value lies below the good ones outside its basin."""
        positions, values, best = self.beliefs.positions, self.beliefs.values, self.beliefs.order[0]
        outside = distances(positions, positions[best]) > self.basin_radius()
        others = np.sort(values[outside & (values > values[best])])
        good = others[len(others) // 4] if len(others) else values.max()
        return float(good) - float(values[best])

    def rivals(self) -> Iterator[int]:
        """Good results that have no better one in their basin, best first."""
        beliefs, radius = self.beliefs, self.basin_radius()
        positions, order, surrogate = beliefs.positions, beliefs.order, beliefs.objective
        for rank, i in enumerate(order[1:].tolist(), 1):
            if surrogate.warped[i] >= surrogate.posteriors[0].mean:
                return
            if distances(positions[order[:rank]], positions[i]).min() > radius:
                yield i

    def descend_rival(self) -> Found | None:
        """A local step from a rival, if one promises to catch up without joining a better basin."""
        beliefs, pending = self.beliefs, self.evidence.pending
        positions, values = beliefs.positions, beliefs.values
        for i in itertools.islice(self.rivals(), RIVALS):
            # Better results are left out, or their basins would draw the step towards them.
            worse = np.flatnonzero(values >= values[i])
            if len(worse) < 5:
                break
            near = worse[np.argsort(distances(positions[worse], positions[i]))[:RIVAL_POINTS]]
            surrogate = beliefs.fit("rival", positions[near], values[near], afresh=True)
            waiting = pending[distances(pending, positions[i]) < self.basin_radius()]
            level = float(surrogate.means(np.vstack([positions[i], waiting])).min())
            surrogate.believe(waiting)
            search = self.search(self.region(positions[[i]], self.nearby()))
            found = search.maximize(self.improvement(surrogate, level), climbs=1)
            lag = float(values[i]) - float(values[beliefs.order[0]])
            if found and gain(surrogate, level, found) > RIVAL_GAIN * lag:
                gaps = np.abs(positions[values < values[i]] - found.position).max(axis=1)
                if gaps.min(initial=1.0) > RIVAL_GAP:
                    return found
        return None

    def scout(self) -> Found | None:
        """The most promising of some random points. Climbing would only lead to the corners."""
        space, beliefs = self.space, self.beliefs
        points = space.spread(self.random.uniform(0.03, 0.97, (64, len(space.free))))
        values = self.improvement(beliefs.objective, beliefs.level).values(points)
        found = (Found(points[i], values[i]) for i in np.argsort(-values))
        return next((each for each in found if self.evidence.allows(space, each.position)), None)

    def improvement(self, surrogate: Surrogate, level: float | None) -> Acquisition:
        return self.beliefs.within_limits(Factor(Rule.IMPROVEMENT, surrogate.posteriors, level))

    def nearby(self) -> Array:
        logs = np.log(self.beliefs.objective.lengths)
        return NEARBY * np.clip(np.exp(logs - logs.mean()), 0.3, 3)

    def region(self, anchors: Array, reach: Array | float = 1.0) -> Region:
        """The box within `reach` of the first anchor. Every choice stays open."""
        reach = np.where(self.space.ordered, reach, 1.0)
        spacing = np.sort(distances(self.beliefs.positions, anchors[0]))[:3][-1]
        low, high = np.maximum(anchors[0] - reach, 0), np.minimum(anchors[0] + reach, 1)
        return Region(low, high, anchors, min(max(spacing, 1e-5), 0.1))

    def search(self, region: Region) -> Search:
        return Search(self.space, self.evidence, region, self.random)


def distances(positions: Array, centre: Array, lengths: Array | float = 1.0) -> Array:
    return np.sqrt(np.square((positions - centre) / lengths).sum(axis=1))


def gain(surrogate: Surrogate, level: float, found: Found) -> float:
    """A log expected improvement, in the objective's own units."""
    after, before = surrogate.warp.inverse(np.array([level - math.exp(found.value), level]))
    return float(before) - float(after)
