"""A first look at a density, before any chain runs."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.ellipse import Ellipse
from fastmcmc.engine import Engine
from fastmcmc.optimize.scales import probe_scales
from fastmcmc.parameters.space import Space


class Depth(IntEnum):
    """How much a kernel wants to know."""

    NOTHING = 0
    SCALES = 1  # along each coordinate, at the start
    MODE = 2  # the mode that the start leads to, with its curvature
    MODES = 3  # others too


@dataclass(frozen=True, eq=False)
class Peak:
    """A Gaussian picture of one region, in free coordinates."""

    position: Array
    value: float
    ellipse: Ellipse
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Survey:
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
    dimension = engine.target.dimension
    best = rows[rows[:, dimension].argmax()]
    position, value = best[:dimension], float(best[dimension])
    scales = probe_scales(engine, position, value) if depth else np.ones(dimension)
    peak = Peak(position, value, Ellipse.from_scales(scales))
    return Survey((peak,), (peak,))
