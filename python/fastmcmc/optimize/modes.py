"""Multi-start search for the modes of a density, in its parameters' own units."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy
from scipy.special import logsumexp

from fastmcmc.arguments import Array, as_count
from fastmcmc.engine import Engine
from fastmcmc.optimize.climbing import MOST_RESTARTS, Climber
from fastmcmc.optimize.images import likely_images
from fastmcmc.optimize.merging import basins_of, joined_peak
from fastmcmc.optimize.objective import solve
from fastmcmc.optimize.peaks import Picture
from fastmcmc.optimize.polishing import check_method, describe_top, polished
from fastmcmc.optimize.scales import guess_scales, probe_scales, values_at
from fastmcmc.optimize.starts import Starts
from fastmcmc.parameters.space import Space
from fastmcmc.seeds import Seed, private_sequence
from mcmc_core.optimize.climb import Outcome

ROUND = 16  # starts that climb together
SAME = 0.1  # standard deviations within which two tops are one, without a look between them
DIP = 1e-4  # of the log density: the shallowest valley that parts two modes
SETTLED = 1e-3  # a top is one if nothing nearby is higher by more than this


def find_modes(
    log_prob: Any,
    x0: Any = None,
    *,
    bounds: Any = None,
    starts: int = 64,
    method: str | None = None,
    gradient: Callable[..., Any] | None = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    vectorized: bool = False,
    native: bool | None = None,
    seed: Seed = None,
) -> scipy.optimize.OptimizeResult:
    """The local maxima of `log_prob` that climbs from many starts reach, with their weights.

    No search can promise to find them all. A mode that few starts reached hints at more.

    Args:
        x0: A point, a dict or several of either, as for `fastmcmc.sample`. Each is a start.
        bounds: `(low, high)` or `Integer(low, high)` for each parameter, or a dict of them. A box
            prior that the function spells out with `if` counts too. No Jacobian is added.
        starts: How many in all. They cover the bounds, and lie at various distances from the
            modes on an open side. With 1, only `x0` is climbed.
        method: One of `scipy.optimize.minimize`, to climb with. By default a native
            L-BFGS climbs, with hill climbing for integers. SciPy's L-BFGS-B then finishes at
            each distinct top.
        gradient: Called as `log_prob` is. Without it, the gradient is derived from a trace or,
            failing that, from differences.
        vectorized, native, seed: As for `fastmcmc.sample`.

    Returns:
        SciPy's `OptimizeResult`. `modes` lists one for each mode, highest first, with `x`, `fun`,
        `hess` (of minus `log_prob`, and always positive definite), `hess_inv`, `repaired`
        (whether the Hessian had to be mended), `log_mass`, `weight` and `starts` (that reached
        it). The result itself has the `x`, `fun` and `hess` of the first, and `weights`,
        `log_evidence` (Laplace's, over all modes), `starts`, `nfev`, `success` and `message`.
        `average(function)` is the weighted mean of `function(x)` over the modes.
    """
    starts, sequence = as_count(starts, "starts"), private_sequence(seed)
    check_method(method)

    def job(engine: Engine, space: Space, given: Array) -> tuple[Any, Array]:
        if method is not None and space.discrete.any():
            raise ValueError(f"method={method!r} cannot move an Integer(); leave it out")
        finder = Finder(engine, space, method)
        finder.search(given, starts, np.random.default_rng(sequence))
        tops = finder.distinct_tops()
        return report(finder, tops), np.array([top.picture.peak.position for top in tops[:8]])

    options = {"args": args, "kwargs": kwargs, "gradient": gradient, "native": native}
    rng = np.random.default_rng(sequence)
    return solve(job, x0, bounds, rng, log_prob=log_prob, vectorized=vectorized, **options)


@dataclass(eq=False)
class Top:
    picture: Picture
    scales: Array
    settled: bool
    starts: int = 1

    @property
    def is_gaussian(self) -> bool:
        return not self.picture.repaired and not self.picture.peak.ellipse.is_diagonal


@dataclass(eq=False)
class Finder:
    engine: Engine
    space: Space
    method: str | None
    tops: list[Top] = field(default_factory=list)
    starts: int = 0

    def __post_init__(self) -> None:
        self.discrete = self.space.discrete
        self.climber = Climber(self.engine, self.discrete, np.inf, enters_necks=True)

    def search(self, given: Array, count: int, rng: np.random.Generator) -> None:
        values = values_at(self.engine, given)
        self.climb_from(given[values > -np.inf], values[values > -np.inf], guess_scales(given[0]))
        self.starts, source, mirrored = len(given), Starts(self.space, rng), 0
        while (left := count - self.starts) > 0:
            highest = sorted(self.tops, key=lambda top: -top.picture.peak.value)
            peaks = [top.picture.peak for top in highest]
            # Symmetries may take up to half of the starts, and the rest are spread.
            if mirrored < len(self.tops) and self.starts - 2 * source.count < count / 2:
                peak, mirrored = self.tops[mirrored].picture.peak, mirrored + 1
                points, values = likely_images(self.engine, self.space, peak, basins_of(peaks))
                self.starts += len(points[:left])
            else:
                points = source.pairs((min(left, ROUND) + 1) // 2, peaks[:ROUND])[:left]
                self.starts += len(points)
                points, values = self.climber.supported(points, peaks[0].position)
            self.climb_from(points[:left], values[:left], highest[0].scales)

    def climb_from(self, points: Array, values: Array, guess: Array) -> None:
        if len(points):
            for end in self.ends(points, values, guess):
                self.consider(*end)

    def ends(self, points: Array, values: Array, guess: Array) -> list[tuple[Array, float, Array]]:
        """The position, value and scales where each start leads, highest first."""
        if self.method is not None:
            ends = []
            for point, value in zip(points, values, strict=True):
                scales = probe_scales(self.engine, self.discrete, point, value, guess)
                ends.append(self.polish(point, value, scales, self.method))
        else:
            # A repaired picture, as any of integers is, may reach over a lower mode.
            known = [top for top in self.tops if top.settled and top.is_gaussian]
            basins = basins_of([top.picture.peak for top in known]) if known else None
            units = self.climber.climb(points, values, guess, basins=basins)
            for unit in units:
                if basins is not None and unit.outcome == Outcome.KNOWN:
                    known[basins.holding(unit.position, unit.value)].starts += 1
            sound = [unit for unit in units if unit.outcome not in (Outcome.KNOWN, Outcome.RUNAWAY)]
            units = sound if self.tops else sound or units[:1]
            ends = [(unit.position, unit.value, unit.scales.copy()) for unit in units]
        return sorted(ends, key=lambda end: -end[1])

    def polish(
        self, position: Array, value: float, scales: Array, method: str | None = None
    ) -> tuple[Array, float, Array]:
        moved, higher = polished(self.engine, self.space, position, value, scales, method)
        if higher > value + 0.1:
            scales = probe_scales(self.engine, self.discrete, moved, higher, scales)
        return moved, higher, scales

    def consider(self, position: Array, value: float, scales: Array) -> None:
        for _ in range(MOST_RESTARTS):
            if (known := self.top_at(position, value)) is None:
                position, value, scales = self.polish(position, value, scales)
                known = self.top_at(position, value) or self.top_beside(position, value, scales)
            if known is not None and value < known.picture.peak.value + SETTLED:
                known.starts += 1
                return
            picture = self.climber.picture(position, value, scales)
            top = Top(picture, scales, not picture.higher or picture.higher[1] < value + SETTLED)
            if top.settled or picture.higher is None:
                break
            ends = self.ends(picture.higher[0][None], np.array([picture.higher[1]]), scales)
            if not ends:  # it went on to a known top, or to none
                return
            position, value, scales = ends[0]
        top.settled &= value < 1e15 and not self.beside_pole(position, scales)
        if known is not None:
            top.starts += known.starts
            self.tops.remove(known)
        self.tops.append(top)

    def beside_pole(self, position: Array, scales: Array) -> bool:
        """Whether it is only rounding that stops a climb towards +inf on a bound."""
        low, high = self.space.constraints.low, self.space.constraints.high
        nearest = np.where(position - low < high - position, low, high)
        gaps = np.abs(nearest - position)
        close = ~self.discrete & (gaps > 0) & (gaps < 10 * scales + 1e-12)
        if not close.any():
            return False
        try:
            row = self.engine.evaluate(np.where(close, nearest, position)[None])[0]
        except (ArithmeticError, ValueError):  # such as the logarithm of 0
            return False
        return bool(row[len(position)] == np.inf)

    def top_at(self, position: Array, value: float) -> Top | None:
        for top in self.tops:
            peak = top.picture.peak
            if abs(value - peak.value) < SAME:
                offset = position - peak.position
                if np.square(peak.ellipse.whiten(offset)).sum() < SAME**2:
                    return top
        return None

    def top_beside(self, position: Array, value: float, scales: Array) -> Top | None:
        """A known top that no valley parts from this one. Other integers need an equal value."""
        tops = [
            top
            for top in self.tops
            if abs(top.picture.peak.value - value) < 1e-9
            or (top.picture.peak.position == position)[self.discrete].all()
        ]
        peaks = [top.picture.peak for top in tops]
        index = joined_peak(self.engine, peaks, position, value, scales, DIP)
        return None if index is None else tops[index]

    def distinct_tops(self) -> list[Top]:
        """Highest first. Of those that lie along ridges, one stands for all of the same height."""
        tops = sorted(self.tops, key=lambda top: -top.picture.peak.value)
        kept: list[Top] = []
        for top in [top for top in tops if top.settled] or tops[:1]:
            peak, last = top.picture.peak, kept[-1].picture if kept else None
            level = last and last.ridge is not None and last.peak.value < peak.value + SAME
            if level and not self.climber.is_isolated(peak, top.picture.ridge):
                kept[-1].starts += top.starts
            else:
                kept.append(top)
        return kept


@dataclass(frozen=True, eq=False)
class Average:
    """The weighted mean of `function(x)` over the modes; without a function, that of `x`."""

    points: list[Any] = field(repr=False)
    weights: Array = field(repr=False)

    def __call__(self, function: Callable[[Any], Any] = lambda x: x) -> Any:
        found = [function(point) for point in self.points]
        if isinstance(found[0], Mapping):
            return {name: self.mean([each[name] for each in found]) for name in found[0]}
        return self.mean(found)

    def mean(self, values: list[Any]) -> Any:
        return np.average(np.array(values, dtype=float), axis=0, weights=self.weights)


def report(finder: Finder, tops: list[Top]) -> scipy.optimize.OptimizeResult:
    modes = [describe_top(finder.engine, finder.space, top.picture, top.scales) for top in tops]
    log_evidence = float(logsumexp([mode.log_mass for mode in modes]))
    for mode, top in zip(modes, tops, strict=True):
        mode.weight, mode.starts = float(np.exp(mode.log_mass - log_evidence)), top.starts
    weights, reached = np.array([mode.weight for mode in modes]), sum(top.starts for top in tops)
    message = f"{reached} of {finder.starts} starts reached {len(modes)} mode"
    return scipy.optimize.OptimizeResult(
        x=modes[0].x,
        fun=modes[0].fun,
        hess=modes[0].hess,
        modes=modes,
        weights=weights,
        log_evidence=log_evidence,
        average=Average([mode.x for mode in modes], weights),
        starts=finder.starts,
        nfev=finder.engine.evaluations,
        success=tops[0].settled,
        message=message + "s" * (len(modes) > 1)
        if tops[0].settled
        else "no climb came to a top, so the density may be unbounded; x is the highest point met",
    )
