"""The search for other modes: climbs from many starts, within a budget."""

from dataclasses import replace

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.optimize.climbing import Climber, Hill, on_path
from fastmcmc.optimize.images import likely_images
from fastmcmc.optimize.merging import basins_of, joined_peak
from fastmcmc.optimize.peaks import Peak
from fastmcmc.optimize.starts import Starts
from fastmcmc.parameters.space import Space
from mcmc_core.optimize.climb import Climb, Outcome

SHARE = 0.15  # of the work that the run is expected to take
LEAST_WORK = 1.5e6  # nominal nanoseconds that a native search may take, however short the run
ROUND_WORK = 4e5  # of Python, for a round of climbs
MOST_STARTS = 32  # while no other mode turns up, however cheap they are
NATIVE_PAIRS = 8  # of starts in a round; a Python function gets few, so that it stops in time
MOST_HILLS = 32
NEGLIGIBLE = np.log(1e-4)  # of the heaviest weight
DIP = 0.5  # of the log density; a shallower valley stops no chain


class Search:
    """`hills` begins with the one that `first` climbed, and `scales` are those at its top."""

    def __init__(self, climber: Climber, space: Space, first: Climb) -> None:
        self.climber, self.engine, self.space = climber, climber.engine, space
        self.scales, self.starts = first.scales.copy(), 1
        self.first_evaluations = first.evaluations
        self.allowance = np.inf  # evaluations for one climb
        self.hills = [climber.hill(first)]
        self.basins = basins_of([self.hills[0].mode])

    @property
    def work(self) -> float:
        """Nominal nanoseconds so far, in the target and in the climbs."""
        engine, dimension = self.engine, self.engine.target.dimension
        return (
            engine.work + engine.evaluations * (20 + dimension) + engine.gradients * 30 * dimension
        )

    def budget(self, target_ess: float) -> float:
        """The default kernels' work for an effective draw grows about so with the dimension."""
        target = self.engine.target
        draw = (2.5 + 0.5 * target.dimension) * target.work
        if target.has_gradient:
            draw = min(draw, (10 + 2 * target.dimension**0.5) * target.gradient_work)
        return max(SHARE * target_ess * draw, LEAST_WORK * target.native)

    def explore(self, rng: np.random.Generator, target_ess: float, effort: float) -> None:
        """Each of the first few modes that it finds buys as much search again."""
        target, starts, begun = self.engine.target, Starts(self.space, rng), self.work
        budget, most_starts = effort * self.budget(target_ess), effort * MOST_STARTS
        mirrored: set[Peak] = set()
        round_work, affordable = 0.0, budget * self.engine.evaluations / begun
        most_pairs = NATIVE_PAIRS * np.clip(effort / 4, 1, 5)  # a long search takes larger rounds
        pairs = int(np.clip(affordable / (4 * self.first_evaluations + 1), 1, most_pairs))
        if not target.native:  # many chains are there to keep many workers busy
            pairs = int(np.clip(self.engine.chains // 4 - 1, 1, 16))
        # One climb that goes astray must not use up the search.
        self.allowance = max(
            200 + 30 * min(target.dimension, 100), min(3 * self.first_evaluations, affordable / 2)
        )
        while len(self.hills) < MOST_HILLS and self.climber.left > 4 * target.dimension:
            fresh = [hill.mode for hill in self.heavy() if hill.mode not in mirrored]
            if fresh and self.work - begun < budget * len(self.hills):
                mirrored.add(fresh[0])
                self.climb_from(*likely_images(self.engine, self.space, fresh[0], self.basins))
                continue
            before, regions = self.work, [hill.region for hill in self.heavy()]
            spent = max((before - begun + round_work / 2) / budget, 2 * starts.count / most_starts)
            if round_work and spent >= min(len(regions), 4):
                break
            points = starts.pairs(pairs, regions)
            self.climb_from(*self.climber.supported(points, regions[0].position))
            begun -= ROUND_WORK * target.native
            round_work = self.work - before + ROUND_WORK * target.native + 1

    def climb_from(self, points: Array, values: Array) -> None:
        if not len(points):
            return
        self.starts += len(points)
        units = self.climber.climb(points, values, self.scales, self.allowance, self.basins)
        for unit in sorted(units, key=lambda unit: -unit.largest_mass):
            if (
                unit.outcome not in (Outcome.KNOWN, Outcome.RUNAWAY)
                and len(self.hills) < MOST_HILLS
            ):
                self.consider(unit)

    def consider(self, unit: Climb, *, finished: bool = False) -> None:
        """Keep what a climb found, if it is a new hill or a better view of a known one."""
        heaviest = self.heavy()[0].region
        # Correlations, which the scales do not show, may make a hill heavier than it looks.
        least = heaviest.value + np.log(self.scales).sum() - len(self.scales) / 2
        least = min(least, heaviest.log_mass) + NEGLIGIBLE - 5
        if unit.largest_mass < least or self.basins.holding(unit.position, unit.value) >= 0:
            return
        index = self.joined_hill(unit)
        if index is None and unit.outcome == Outcome.SPENT and not finished:
            self.climber.go_on(unit, unit.position, unit.value, self.basins)
            if unit.outcome != Outcome.RUNAWAY:
                self.consider(unit, finished=True)
            return
        if index is None:
            self.hills.append(self.climber.hill(unit))
        else:
            known = self.hills[index]
            higher = unit.outcome == Outcome.TOP and unit.value > known.mode.value + 1
            if not higher and unit.largest_mass < known.region.log_mass + 1:
                return
            hill = self.climber.hill(unit)
            region = max(known.region, hill.region, key=lambda peak: peak.log_mass)
            self.hills[index] = replace(
                hill if higher or not known.reached else known, region=region
            )
        self.basins = basins_of([hill.mode for hill in self.hills])

    def joined_hill(self, unit: Climb) -> int | None:
        """The index of the known hill that a finished climb is on, if any."""
        modes, scales = [hill.mode for hill in self.hills], unit.scales
        index = joined_peak(self.engine, modes, unit.position, unit.value, scales, DIP)
        funnels = [k for k, hill in enumerate(self.hills) if hill.misleads]
        in_neck = unit.unresolved or unit.largest_mass > unit.value + np.log(scales).sum() + 1
        if index is None and funnels and in_neck:
            # No straight path stays inside a funnel's neck, so the mouths are compared.
            regions, value = [self.hills[k].region for k in funnels], unit.heaviest_value
            mouth, dip = on_path(unit.history, np.array([value]))[0], 3 + len(scales) / 2
            index = joined_peak(self.engine, regions, mouth, value, regions[0].ellipse.scales, dip)
            return None if index is None else funnels[index]
        return index

    def heavy(self) -> list[Hill]:
        """The hills whose weight is not negligible, heaviest first."""
        hills = sorted(self.hills, key=lambda hill: -hill.region.log_mass)
        heaviest = hills[0].region.log_mass
        # A light climb that came to no top is mostly a poor view of a heavier one's funnel.
        return hills[:1] + [
            hill
            for hill in hills[1:]
            if hill.region.log_mass - heaviest
            > (NEGLIGIBLE if hill.reached or not hills[0].misleads else NEGLIGIBLE / 2)
        ]
