"""How wide a density is along each coordinate, measured from one point."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine

MOST_ROUNDS = 30
WIDEST = 1e12  # times the coordinate's size: the scale given to a flat direction
BATCH_BYTES = 2**24


def probe_scales(
    engine: Engine, position: Array, value: float, guess: Array | None = None
) -> Array:
    """The conditional standard deviation that the curvature along each coordinate implies.

    A step is grown or shrunk until the log density bends by about 1 over it, so that neither the
    units of a parameter nor a solver's noise matter. Beside a wall, the slope is used instead.
    """
    size = np.abs(position)
    steps = np.where(size > 0, 0.1 * size, 0.1) if guess is None else guess.copy()
    short, long = np.zeros_like(steps), np.full_like(steps, np.inf)
    widest = WIDEST * np.maximum(size, 1)
    pending = np.arange(len(position))
    for _ in range(MOST_ROUNDS):
        step = steps[pending]
        up, down = along_axes(engine, position, pending, step) - value
        walled = np.isinf(up) | np.isinf(down)
        bend = np.abs(np.where(walled, np.maximum(up, down), up + down))
        done = (bend > 0.05) & (bend < 5)
        short[pending] = np.where(bend <= 0.05, step, short[pending])
        long[pending] = np.where(bend >= 5, step, long[pending])
        step = step / np.sqrt(bend.clip(1e-6, np.where(np.isinf(bend), 1e2, 1e6)))
        lower, upper = short[pending], long[pending]
        bracketed = ~done & (lower > 0) & (upper < np.inf)
        if bracketed.any():
            step[bracketed] = np.sqrt(lower[bracketed] * upper[bracketed])
            # A plateau between walls is about as wide as the longest step that stays on it.
            done |= bracketed & (upper < 2 * lower)
        steps[pending] = np.minimum(step, widest[pending])
        pending = pending[~done & (step < widest[pending])]
        if not len(pending):
            break
    return steps


def along_axes(engine: Engine, position: Array, axes: np.ndarray, steps: Array) -> Array:
    """The values (2, len(axes)) one step up and one step down each of `axes`."""
    dimension, values = len(position), np.empty((2, len(axes)))
    chunk = max(1, BATCH_BYTES // (16 * engine.target.width))
    for start in range(0, len(axes), chunk):
        part = slice(start, start + chunk)
        count = len(axes[part])
        points = np.tile(position, (2, count, 1))
        points[:, np.arange(count), axes[part]] += [steps[part], -steps[part]]
        rows = engine.evaluate(points.reshape(-1, dimension), tolerant=True)
        values[:, part] = rows[:, dimension].reshape(2, count)
    return values
