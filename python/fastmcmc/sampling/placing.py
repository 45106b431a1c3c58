"""Where the chains begin."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from fastmcmc.optimize.survey import Survey
from fastmcmc.parameters.space import Space

MOST_HALVINGS = 8


def are_spread(rows: Array, survey: Survey) -> bool:
    """Whether starts are far enough apart for their agreement to mean something."""
    ellipse = survey.regions[0].ellipse
    return bool((rows[:, : len(ellipse.forward)].std(axis=0) > 0.1 * ellipse.scales).all())


def scatter(
    engine: Engine, space: Space, survey: Survey, chains: int, rng: np.random.Generator
) -> Array:
    """Rows of random points, shared out among the regions so that R-hat sees any that are stuck.

    A point that falls outside the support, or far lower than its region would have it, is drawn
    again closer in.
    """
    dimension = engine.target.dimension
    regions = [survey.regions[chain % len(survey.regions)] for chain in range(chains)]
    centres = np.array([region.position for region in regions])
    lowest = np.array([region.value for region in regions]) - (10 + 2 * dimension)
    rows, pending = np.empty((chains, engine.target.width)), np.arange(chains)
    for size in [*0.5 ** np.arange(MOST_HALVINGS), 0]:
        deviates = size * rng.standard_normal((len(pending), dimension))
        offsets = [regions[i].ellipse.colour(z) for i, z in zip(pending, deviates, strict=True)]
        points = centres[pending] + offsets
        rows[pending] = engine.evaluate(
            np.where(space.discrete, points.round(), points), tolerant=True
        )
        pending = pending[rows[pending, dimension] < lowest[pending]]
        if not len(pending):
            break
    return rows
