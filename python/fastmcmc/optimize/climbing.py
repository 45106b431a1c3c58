"""From a start to the top of its hill, and to the part of the hill that holds the mass."""

from dataclasses import dataclass, replace

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.ellipse import Ellipse
from fastmcmc.engine import Engine
from fastmcmc.optimize.peaks import Peak, Picture, hessian_cost, laplace
from fastmcmc.optimize.scales import guess_scales, probe_scales, quietly, run_to_end, values_at
from fastmcmc.parameters.space import Space
from mcmc_core.optimize.basins import Basins
from mcmc_core.optimize.climb import Climb, Outcome
from mcmc_core.optimize.probe import Probe

MOST_RESTARTS = 3  # of a climb that stopped on a saddle or a long ridge
PULLS = (0.5, 0.5, 0.25, 0.1)  # towards a mode, in turn, for a start outside the support
LEVELS = np.linspace(0, 1, 7)[1:] ** 2  # of the way down a path, evenly spaced in distance


@dataclass(frozen=True, eq=False)
class Hill:
    mode: Peak
    region: Peak  # the mode, unless that misleads
    reached: bool  # the climb came to a top
    ridge: Array | None  # see `Picture`

    @property
    def misleads(self) -> bool:
        return self.region is not self.mode or not self.reached


class Climber:
    """Climbs and measures, until the engine has made about `limit` evaluations."""

    def __init__(
        self, engine: Engine, discrete: np.ndarray, limit: float, *, enters_necks: bool = False
    ) -> None:
        self.engine, self.discrete, self.limit = engine, discrete, limit
        self.enters_necks = enters_necks
        self.units: list[Climb] = []

    @property
    def left(self) -> float:
        return max(0, self.limit - self.engine.evaluations)

    def climb(
        self,
        positions: Array,
        values: Array,
        scales: Array,
        most: float = np.inf,
        basins: Basins | None = None,
    ) -> list[Climb]:
        """A finished unit for each start, valid until the next call. Each may spend `most`."""
        while len(self.units) < len(positions):
            self.units.append(Climb(self.engine.target, self.discrete))
            if self.enters_necks:
                self.units[-1].narrowing = np.inf
        units, most = self.units[: len(positions)], min(most, self.left / len(positions))
        for unit, position, value in zip(units, positions, values.tolist(), strict=True):
            unit.most_evaluations, unit.basins = most, basins
            unit.begin(position, value, scales)
        run_to_end(self.engine, units)
        return units

    def supported(self, points: Array, anchor: Array) -> tuple[Array, Array]:
        """The points that have a finite value, or get one nearer `anchor`; and the values."""
        values = values_at(self.engine, points)
        for pull in PULLS:
            outside = np.isinf(values)
            if not outside.any():
                return points, values
            moved = anchor + pull * (points[outside] - anchor)
            points[outside] = np.where(self.discrete, moved.round(), moved)
            values[outside] = values_at(self.engine, points[outside])
        return points[values > -np.inf], values[values > -np.inf]

    def go_on(
        self, unit: Climb, position: Array, value: float, basins: Basins | None = None
    ) -> None:
        unit.most_evaluations, unit.basins = self.left, basins
        unit.begin(position, value, unit.scales)
        run_to_end(self.engine, [unit])

    def picture(self, position: Array, value: float, scales: Array) -> Picture:
        if hessian_cost(self.engine) > self.left or self.discrete.all():
            return Picture(Peak(position, value, Ellipse.from_scales(scales.copy())))
        return laplace(self.engine, self.discrete, position, value, scales)

    def hill(self, unit: Climb) -> Hill:
        """What a finished climb found. The unit may be used to climb on."""
        path, largest_volume = unit.history.copy(), unit.largest_volume
        for restarts in range(MOST_RESTARTS + 1):
            if unit.outcome == Outcome.RUNAWAY:
                start, value = path[0, :-1], float(path[0, -1])
                peak = Peak(start, value, Ellipse.from_scales(guess_scales(start)))
                return Hill(peak, peak, False, None)
            if unit.outcome == Outcome.NARROWING:
                break
            picture = self.picture(unit.position, unit.value, unit.scales)
            position, value = picture.higher or (unit.position, unit.value)
            enough = 0.02 if picture.repaired else 0.5  # the slightest rise betrays a saddle
            if value < unit.value + enough or restarts == MOST_RESTARTS or not self.left:
                break
            self.go_on(unit, position, value)
            path = np.concatenate([path, unit.history])
            largest_volume = max(largest_volume, unit.largest_volume)
        roomier = self.walk_back(unit, path, largest_volume)
        if unit.outcome == Outcome.NARROWING:
            if roomier is None:
                row = path[np.abs(path[:, -1] - unit.heaviest_value).argmin()]
                roomier = row[:-1], float(row[-1]), unit.heaviest_scales
            region = self.picture(*roomier).peak
            return Hill(region, region, False, None)
        mode = replace(picture.peak, position=position, value=value)
        region = self.picture(*roomier).peak if roomier else mode
        return Hill(mode, region, unit.outcome == Outcome.TOP, picture.ridge)

    def walk_back(
        self, unit: Climb, path: Array, largest_volume: float
    ) -> tuple[Array, float, Array] | None:
        """The position, value and scales on `path` where the local mass is clearly the largest.

        Local mass is the value plus the log scales. It peaks at the top of a Gaussian, but at the
        mouth of a funnel, whose top is in the neck.
        """
        volume, dimension = float(np.log(unit.scales).sum()), len(unit.scales)
        mass, deepest = unit.value + volume, min(unit.value - path[0, -1], largest_volume - volume)
        if unit.outcome == Outcome.NARROWING:  # the top's own scales may be out of reach
            mass = -np.inf
        if (deepest < 1 and mass > -np.inf) or self.left < 30 * dimension * (
            not self.engine.target.has_gradient
        ):
            return None

        def along(depths: Array) -> Array:
            points = on_path(path, unit.value - depths)
            return np.where(self.discrete, points.round(), points)

        if unit.largest_mass < mass + 0.5:  # nothing measured so far speaks against the top
            point = along(np.array([min(deepest, 1 + dimension / 4)]))
            value = values_at(self.engine, point)[0]
            if value == -np.inf:
                return None
            scales = probe_scales(self.engine, self.discrete, point[0], value, unit.scales)
            if value + np.log(scales).sum() < mass:
                return None
        points = along(np.append(deepest * LEVELS, unit.value - unit.heaviest_value))
        guess, probes = unit.scales, []
        if unit.outcome == Outcome.NARROWING:
            points, guess = np.concatenate([points, reopened(unit, path)]), unit.heaviest_scales
        for point, value in zip(points, values_at(self.engine, points), strict=True):
            if value > -np.inf:
                probes.append(Probe(self.engine.target, self.discrete))
                probes[-1].begin(point, value, guess)
        run_to_end(self.engine, probes)
        probes = [probe for probe in probes if not probe.unresolved]
        masses = [probe.value + np.log(probe.scales).sum() for probe in probes]
        if not probes or max(masses) < mass + 0.5:
            return None
        best = probes[int(np.argmax(masses))]
        return best.position, best.value, best.scales

    def is_isolated(self, mode: Peak, ridge: Array | None) -> bool:
        """Whether climbs from a little way along `ridge` come back, as they do to a true mode."""
        if ridge is None:
            return True
        asides = mode.position + np.outer([2, -2], ridge)
        values = values_at(self.engine, asides)
        if not (inside := values > -np.inf).any():
            return True
        units = self.climb(asides[inside], values[inside], mode.ellipse.scales)
        offsets = np.array([unit.position for unit in units]) - mode.position
        return bool(np.square(mode.ellipse.whiten(offsets)).sum(axis=1).max() < 0.5)


def reopened(unit: Climb, path: Array) -> Array:
    """The end of a climb into a neck, with one coordinate put back to where it started.

    What closes a neck is a log scale: it moves far, and stays wide while the others collapse.
    """
    start, end = path[0, :-1], unit.position
    moved = np.flatnonzero(np.abs(end - start) > 2)
    suspects = moved[np.argsort(-unit.scales[moved], kind="stable")[:3]]
    return np.where(np.arange(len(end)) == suspects[:, None], start, end)


def on_path(path: Array, values: Array) -> Array:
    """About where a rising path, of rows [position | value], passes each of `values`."""
    places = np.interp(values, path[:, -1], np.arange(len(path)))
    before = np.minimum(places.astype(int), len(path) - 2)
    share = (places - before)[:, None]
    return (1 - share) * path[before, :-1] + share * path[before + 1, :-1]


def climb_height(
    engine: Engine, space: Space, position: Array, scales: Array, enough: float
) -> tuple[Array, float]:
    """Climb from `position`, roughly, until the value exceeds `enough` or little is left to gain.

    All is in free coordinates, Jacobian included. `scales` need only be a guess.
    """
    value = float(values_at(engine, position[None])[0])
    if not -np.inf < value <= enough:
        return position, value
    unit = Climb(engine.target, space.discrete)
    unit.enough, unit.narrowing, unit.tolerance, unit.rough = enough, np.inf, 0.02, True
    unit.most_iterations //= 2
    unit.begin(position, value, scales)
    with quietly():
        run_to_end(engine, [unit])
    return unit.position, unit.value
