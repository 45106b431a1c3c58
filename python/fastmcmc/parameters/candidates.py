"""Points to start from, when all that is known is where they may lie."""

from collections.abc import Iterator

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.space import Space, smooth_box

MOST_TRIES = 10_000


def candidates(
    layout: Layout, constraints: Constraints, rng: np.random.Generator
) -> Iterator[Array]:
    """Allowed points: the middle of the bounds, then random ones.

    They are uniform over a closed interval, and of every size from 0.001 to 1e6 on an open side.
    """
    space = Space(layout, constraints, smooth_box(constraints, np.zeros(layout.size)))
    low, high = constraints.low[space.parameter_of], constraints.high[space.parameter_of]
    mapped = (np.isfinite(space.box[0]) | np.isfinite(space.box[1]))[space.parameter_of]
    mapped |= ~np.isin(constraints.kinds[space.parameter_of], ["real", "integer"])
    closed = np.isfinite(low) & np.isfinite(high)
    for attempt in range(MOST_TRIES):
        shares = rng.random(len(low)) if attempt else np.full(len(low), 0.5)
        free = np.log(shares / (1 - shares))
        reach = min(1, attempt / 100) * rng.uniform(-3, 6, rng.choice([1, len(low)]))
        free = np.where(closed, free, np.where(mapped, free + reach * np.log(10), free * 10**reach))
        with np.errstate(invalid="ignore"):
            walled = np.where(
                free < low, low + abs(free), np.where(free > high, high - abs(free), free)
            )
            walled = np.where(closed, low + shares * (high - low), walled)
        yield space.to_parameters(np.where(mapped, free, walled)[None])[0]
