"""A first look at a density, before any chain runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.ellipse import Ellipse
from fastmcmc.engine import Engine
from fastmcmc.optimize.climbing import Climber, Hill, climb_height
from fastmcmc.optimize.peaks import Peak
from fastmcmc.optimize.scales import guess_scales, probe_scales, quietly
from fastmcmc.optimize.search import Search
from fastmcmc.parameters.space import Space

__all__ = ["Depth", "Peak", "Survey", "climb_height", "survey"]


class Depth(IntEnum):
    """How much a kernel wants to know."""

    NOTHING = 0
    SCALES = 1  # along each coordinate, at the start
    MODE = 2  # the mode that the start leads to, with its curvature
    MODES = 3  # others too


@dataclass(frozen=True, eq=False)
class Survey:
    """There may be more regions than modes: the points that climbs reach on a ridge are one mode.

    Where a density has no top worth the name, as in a funnel, its region stands in for the mode.
    """

    modes: tuple[Peak, ...]  # Laplace approximations, heaviest first; the weights sum to 1
    regions: tuple[Peak, ...]  # where chains should start: the modes, unless those mislead
    starts: int = 0  # climbs that were made


def survey(
    engine: Engine,
    space: Space,
    rows: Array,
    depth: Depth,
    rng: np.random.Generator,
    *,
    target_ess: float,
    effort: float,
    most_evaluations: float,
) -> Survey:
    """`rows` are the evaluated starting points, and `effort` multiplies the search's budget."""
    dimension, discrete = engine.target.dimension, space.discrete
    rows = rows[np.argsort(-rows[:, dimension], kind="stable"), : dimension + 1]
    position, value = rows[0, :-1], float(rows[0, -1])
    with quietly():
        if depth < Depth.MODE:
            scales = (
                probe_scales(engine, discrete, position, value) if depth else np.ones(dimension)
            )
            peak = Peak(position, value, Ellipse.from_scales(scales))
            return Survey((peak,), (peak,))
        climber = Climber(engine, discrete, engine.evaluations + most_evaluations)
        (first,) = climber.climb(rows[:1, :-1], rows[:1, -1], guess_scales(position))
        search = Search(climber, space, first)
        if depth == Depth.MODES:
            others = [row for row in distinct(rows)[1:] if search.basins.holding(row, row[-1]) < 0]
            given = np.reshape(others, (-1, dimension + 1))
            search.climb_from(given[:, :-1], given[:, -1])
            if effort:
                search.explore(rng, target_ess, effort)
        hills = search.heavy()
        on_ridges = [
            hill
            for hill in hills
            if len(hills) > 1 and not (hill.reached and climber.is_isolated(hill.mode, hill.ridge))
        ]
    # One stands for all, unless they are unfinished climbs down a funnel whose top is known.
    explained = any(hill.misleads and hill not in on_ridges for hill in hills)
    tops = [hill for hill in hills if hill not in on_ridges[0 if explained else 1 :]]
    modes = weighted([hill.mode for hill in tops], tops)
    return Survey(modes, weighted([hill.region for hill in hills], hills), search.starts)


def distinct(rows: Array) -> list[Array]:
    return list({row.tobytes(): row for row in rows}.values())


def weighted(peaks: Sequence[Peak], hills: Sequence[Hill]) -> tuple[Peak, ...]:
    weights = np.exp([hill.region.log_mass - hills[0].region.log_mass for hill in hills])
    weights /= weights.sum()
    return tuple(replace(p, weight=w) for p, w in zip(peaks, weights.tolist(), strict=True))
