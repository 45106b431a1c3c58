"""Checks for what R-hat and ESS cannot see."""

import re

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from fastmcmc.kernels.contract import Evidence
from fastmcmc.optimize.climbing import climb_height
from fastmcmc.optimize.scales import probe_scales
from fastmcmc.optimize.survey import Survey
from fastmcmc.parameters.space import Space

PEAK_DRAWS, FURTHER_CLIMBS = 500, 5
EDGE_DRAWS = 1000
RUNAWAY = 1e19  # times the start: ten million times the scale that a flat direction is given
FAR_OUT = 5  # standard deviations, along any one coordinate
# How math, NumPy and SciPy word a ValueError that rounding or overflow can bring about.
BREAKDOWN = re.compile(
    r"math domain|expected a (positive|nonnegative)|infs or NaNs|positive (semi)?definite"
)
BISECTIONS = 12
BULK_QUANTILE = 0.01  # of the sampled log-probability; above it, a point is in the bulk


def is_breakdown_far_out(survey: Survey, error: Exception, positions: Array) -> bool:
    """Whether `error` is of arithmetic breaking down, and one of `positions` is far from the bulk.

    Wide proposals and long trajectories go where the user never meant the function to work. Such
    a point counts as NaN, so `not_a_number_doubts` still finds out if it matters.
    """
    numerical = isinstance(error, ArithmeticError | np.linalg.LinAlgError) or (
        isinstance(error, ValueError) and BREAKDOWN.search(str(error)) is not None
    )
    near = [
        (np.abs(positions - region.position) <= FAR_OUT * region.ellipse.scales).all(axis=1)
        for region in survey.regions
    ]
    return numerical and not np.any(near, axis=0).all()


def not_a_number_doubts(engine: Engine, space: Space, evidence: Evidence) -> list[str]:
    """Rejecting NaN is harmless far out, but where it cuts into the bulk it hides mass."""
    if not engine.not_a_number_rows:
        return []
    dimension, first, size = engine.target.dimension, space.first_column, space.layout.size
    stride = max(1, evidence.log_prob.shape[1] // 250)
    draws = space.to_free(evidence.draws[:, ::stride].reshape(-1, size))
    spreads = draws.std(axis=0) + 1e-300
    outer = np.array(engine.not_a_number_rows)[:, :dimension]
    nearest = [np.square((draws - point) / spreads).sum(axis=1).argmin() for point in outer]
    centre = draws[evidence.log_prob[:, ::stride].argmax()]
    inner, outer = np.vstack([draws[nearest], [centre] * len(outer)]), np.vstack([outer, outer])
    heights = np.full(len(inner), -np.inf)
    for _ in range(BISECTIONS):
        middle = (inner + outer) / 2
        rows = engine.evaluate(middle, tolerant=True)
        finite = np.isfinite(rows[:, dimension])
        inner[finite], outer[~finite] = middle[finite], middle[~finite]
        heights[finite] = rows[finite, first + size]
    heights[np.isinf(heights)] = engine.evaluate(inner[np.isinf(heights)])[:, first + size]
    edges = outer[heights > np.quantile(evidence.log_prob[:, ::stride], BULK_QUANTILE)]
    for point in edges[np.isnan(engine.evaluate(edges)[:, dimension])]:
        return [
            "The function gives NaN right beside the bulk of the posterior, for example at "
            f"{describe(space, point)}, so some of it may be missing. If that is the edge of the "
            "support, give bounds or return -inf there; otherwise mend the function."
        ]
    return []


def runaway_doubts(space: Space, evidence: Evidence, start: Array) -> list[str]:
    """An improper posterior lets chains drift for ever, or until floating point stops them."""
    draws = evidence.draws[:, :: max(1, evidence.log_prob.size // EDGE_DRAWS)]
    lowest, highest = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    reach, labels = np.maximum(-lowest, highest), space.layout.labels
    is_stuck = not evidence.mixed and evidence.ess < max(100, 5 * len(draws))
    drifting = (reach > RUNAWAY * (1 + np.abs(start))) & is_stuck
    for i in np.flatnonzero(drifting | (reach > 1e290)):
        return [
            f"{labels[i]} wanders without limit, as far as {reach[i]:.3g}: the posterior looks "
            "flat (improper) along it. Give it bounds or a proper prior."
        ]
    for bound, nearest in zip(space.box, (lowest, highest), strict=True):
        resolution = np.maximum(1e-290, 4e-16 * np.abs(np.nan_to_num(bound, posinf=0, neginf=0)))
        for i in np.flatnonzero(np.abs(nearest - bound) < resolution):
            if np.mean(np.abs(draws[..., i] - bound[i]) < 10 * resolution[i]) > 0.005:
                return [
                    f"{labels[i]} piles up closer to its bound {bound[i]:g} than floating point "
                    "resolves: the posterior may be improper there. Give it a proper prior, or "
                    "sample the log of its distance from the bound."
                ]
    return []


def peak_doubts(engine: Engine, space: Space, evidence: Evidence) -> list[str]:
    """Chains that all miss the neck of a funnel agree with each other. A climb finds the neck.

    The peak of a log-concave density is at most its dimension above the mean log density. Heavy
    tails widen that gap, but then some draws still come near the peak; so both are tested.
    """
    dimension, stride = engine.target.dimension, max(1, evidence.log_prob.size // PEAK_DRAWS)
    best = np.unravel_index(evidence.log_prob.argmax(), evidence.log_prob.shape)
    points = np.vstack([evidence.draws[best], *evidence.draws[:, ::stride]])
    values = np.append(evidence.log_prob[best], evidence.log_prob[:, ::stride])
    draws = space.to_free(points)
    if space.transform is not None:
        values += space.transform.constrain(draws)[1]
    enough = max(values.mean() + 2 * dimension + 6, values.max() + dimension)
    start, scales = draws[values.argmax()], np.maximum(draws.std(axis=0), 1e-300)
    position, value = climb_height(engine, space, start, scales, enough)
    for _ in range(FURTHER_CLIMBS):
        if not values.mean() + dimension < value <= enough:
            break
        # Higher than a log-concave peak. A neck may just have grown too narrow for these scales.
        reached, local = value, probe_scales(engine, space.discrete, position, value)
        position, value = climb_height(engine, space, position, local, enough)
        if value < reached + 0.5:
            break
    if not value > enough:
        return []
    farthest = space.parameter_of[np.abs((position - draws.mean(axis=0)) / scales).argmax()]
    label, reached = space.layout.labels[farthest], space.to_parameters(position[None])[0, farthest]
    return [
        f"The density rises far above every draw, towards {label}={reached:.3g}, in a narrow "
        "region such as the neck of a funnel, which the chains do not enter. Reparameterise: in a "
        "hierarchical model, use the non-centred form."
    ]


def describe(space: Space, position: Array) -> str:
    return space.layout.describe(space.to_parameters(position[None])[0])
