"""Checks for what R-hat and ESS cannot see."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from fastmcmc.kernels.contract import Evidence
from fastmcmc.parameters.space import Space

BISECTIONS = 12
BULK_QUANTILE = 0.01  # of the sampled log-probability; above it, a point is in the bulk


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


def describe(space: Space, position: Array) -> str:
    return space.layout.describe(space.to_parameters(position[None])[0])
