"""Checks of the gradient at the start: that it is finite, and that a user's own is right."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from fastmcmc.kernels.contract import Kernel
from fastmcmc.parameters.space import Space
from fastmcmc.sampling.checks import describe

MOST_CHECKED = 32  # coordinates, and as many again at the ends of the named arrays
TOLERANCE = 0.01
SHRINKING = 4.0
STEPS = SHRINKING ** -np.arange(2, 22)  # relative to the coordinate, or to 1
GAUSS_NODES = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


def check_gradient(engine: Engine, space: Space, rows: Array, kernel: Kernel) -> None:
    """`rows` are the starting points. A gradient that nobody asked for is never an error."""
    target = engine.target
    given = target.has_gradient and not target.native
    if not (given or (target.has_gradient and kernel.uses_gradient and kernel.starts_as_given)):
        return
    positions = rows[:, : target.dimension]
    gradients = engine.evaluate(positions, gradient=True)[1]
    for start, coordinate in np.argwhere(~np.isfinite(gradients)):
        raise ValueError(
            f"the gradient with respect to {label(space, coordinate)} is "
            f"{gradients[start, coordinate]} at the starting point "
            f"{describe(space, positions[start])}: start where it is finite"
        )
    if given:
        with np.errstate(all="ignore"):
            compare_with_differences(engine, space, rows[0])


def label(space: Space, coordinate: int) -> str:
    return space.layout.labels[space.parameter_of[coordinate]]


def chosen_coordinates(space: Space) -> np.ndarray:
    dimension = len(space.parameter_of)
    parts = [part for part in space.free_layout.slices.values() if part.stop > part.start]
    ends = [end for part in parts for end in (part.start, part.stop - 1)][:MOST_CHECKED]
    chosen = np.union1d(np.linspace(0, dimension - 1, MOST_CHECKED).round(), ends).astype(int)
    return chosen[~space.discrete[chosen]]


def compare_with_differences(engine: Engine, space: Space, row: Array) -> None:
    """Compare the function's rise over a step with the gradient's integral along it.

    Unlike a derivative at the start, that sees a wrong factor even at a mode, and it is accurate
    for steps long enough to drown single precision or a solver's noise. Agreement at any step
    length is a pass. A failure needs errors that shrink with the step, as noise would not.
    """
    pending, position = chosen_coordinates(space), row[: engine.target.dimension]
    rises, integrals = np.full((2, len(STEPS), engine.target.dimension), np.nan)
    lengths = np.outer(STEPS, np.maximum(np.abs(position), 1))
    for k in range(len(STEPS)):
        if not len(pending):
            return
        rise, integral = along_axes(engine, space, row, pending, lengths[k, pending])
        rises[k, pending], integrals[k, pending] = rise, integral
        pending = pending[~(np.abs(rise - integral) < TOLERANCE * np.abs(rise))]
    errors = (rises - integrals)[:, pending]
    ratios = errors[:-1] / errors[1:]
    smooth = (np.abs(ratios / SHRINKING - 1) < 0.15) | (np.abs(ratios / SHRINKING**2 - 1) < 0.15)
    for index, k in np.argwhere((smooth[:-1] & smooth[1:]).T):
        coordinate, length = pending[index], lengths[k + 2, pending[index]]
        mapped = np.isfinite([end[space.parameter_of[coordinate]] for end in space.box]).any()
        scale = " (on its unconstrained scale)" if mapped else ""
        raise ValueError(
            f"the gradient does not match the log-probability: beside {describe(space, position)}, "
            f"the slope along {label(space, coordinate)}{scale} is "
            f"{integrals[k + 2, coordinate] / length:.4g} by the gradient, but "
            f"{rises[k + 2, coordinate] / length:.4g} by finite differences. gradient= must give "
            "the derivative of log_prob itself, with its sign and without any Jacobian"
        )


def along_axes(
    engine: Engine, space: Space, row: Array, axes: np.ndarray, steps: Array
) -> tuple[Array, Array]:
    """The rise over a step along each axis: by the values, and by the gradients. NaN if unknown."""
    dimension, each = engine.target.dimension, np.arange(len(axes))
    points = np.tile(row[:dimension], (3, len(axes), 1))
    points[:, each, axes] += np.outer([1, *GAUSS_NODES], steps)
    ends = engine.evaluate(points[0], tolerant=True)
    rows, gradients = engine.evaluate(np.concatenate(points[1:]), gradient=True, tolerant=True)
    slopes = gradients.reshape(2, -1, dimension)[:, each, axes].mean(axis=0)
    rises, own = ends[:, dimension] - row[dimension], space.first_column + space.layout.size
    known = np.isfinite(rises + rows[:, dimension].reshape(2, -1).sum(axis=0) + slopes)
    known &= ends[:, own] != row[own]  # or the step was lost in rounding
    return np.where(known, rises, np.nan), steps * slopes
