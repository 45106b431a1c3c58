"""Points that need no surrogate: the first ones, and those for when nothing is known."""

import itertools
import math

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.evidence import Evidence
from fastmcmc.bayesopt.space import Space

MARGIN = 0.1  # points on the edge of the box teach less than those inside it
CANDIDATES = 64


class SpaceExhausted(LookupError):
    """Every point of a finite space has been evaluated, or is pending."""


def default_count(space: Space, evaluations: int | None) -> int:
    return max(3, min(5 + len(space.free), (evaluations or 1000) // 4))


def first_points(space: Space, count: int, random: np.random.Generator) -> Array:
    """A Latin hypercube, whose first point is moved to the middle of the box."""
    strata = random.permuted(np.tile(np.arange(count), (len(space.free), 1)), axis=1).T
    shares = (strata + random.random(strata.shape)) / count
    numbers = shares[:, : len(space.numbers)]
    numbers[:] = MARGIN + (1 - 2 * MARGIN) * numbers
    numbers[:1] = 0.5
    return space.spread(shares)


def lonely_point(space: Space, evidence: Evidence, random: np.random.Generator) -> Array:
    """A new point, far from the others."""
    points = space.spread(random.random((CANDIDATES, len(space.free))))
    gaps = [np.min(np.sum((evidence.taken - x) ** 2, axis=1), initial=math.inf) for x in points]
    for i in np.argsort(gaps)[::-1]:
        if evidence.allows(space, points[i]):
            return points[i]
    if space.size < math.inf:
        # Among any n + 1 points one is free, so this ends soon however large the space is.
        counts = [range(min(int(n), len(evidence.taken) + 1)) for n in space.counts]
        for steps in itertools.product(*counts):
            position = space.positions(space.lowest[None] + steps)[0]
            if evidence.allows(space, position):
                return position
    raise SpaceExhausted(
        "every point of the space has been evaluated or is pending; if the objective is noisy, "
        "pass noisy=True to allow repeats"
    )
