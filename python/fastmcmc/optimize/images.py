"""Where a mode would recur if the model had one of the usual symmetries."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from fastmcmc.optimize.peaks import Peak
from fastmcmc.optimize.scales import values_at
from fastmcmc.parameters.space import Space
from mcmc_core.optimize.basins import Basins

MOST_LABELS = 8  # components of a mixture
MOST_COORDINATES = 24  # that are tried one at a time, or in pairs
SURPRISE = 0.1  # of the fall that a mode's Gaussian predicts; a smaller one hints at another mode


def likely_images(engine: Engine, space: Space, mode: Peak, basins: Basins) -> tuple[Array, Array]:
    """New images that are about as high as `mode`, and the most surprising other; and values."""
    points = images(space, mode)
    expected = np.square(mode.ellipse.whiten(points - mode.position)).sum(axis=1) / 2
    distinct = expected > len(mode.position) + 5
    points, expected = points[distinct], expected[distinct]
    if not len(points):
        return points, expected
    values = values_at(engine, points)
    for k, point in enumerate(points):
        if basins.holding(point, values[k]) >= 0:
            values[k] = -np.inf
    surprises = (mode.value - values) / expected
    likely = values > mode.value - 3
    likely[surprises.argmin()] |= surprises.min() < SURPRISE
    return points[likely], values[likely]


def images(space: Space, peak: Peak) -> Array:
    """Points (count, dimension) with labels switched, two values swapped, or signs changed."""
    position, constraints, chief = peak.position, space.constraints, space.parameter_of
    low, high, kinds = constraints.low[chief], constraints.high[chief], constraints.kinds[chief]
    signed = (low == -high) & (kinds == "real")
    found = [np.where(signed, -position, position)[None], relabelled(space, position)]
    if (dimension := len(position)) <= MOST_COORDINATES:
        found.append(np.where(np.diag(signed)[signed], -position, position))
        alike = (low == low[:, None]) & (high == high[:, None]) & (kinds == kinds[:, None])
        first, second = np.nonzero(np.tril(alike, -1))
        # Parameters that play the same part are known about equally well.
        logs = np.log(peak.ellipse.scales)
        chosen = np.abs(logs[first] - logs[second]).argsort(kind="stable")[:dimension]
        first, second, rows = first[chosen], second[chosen], np.arange(len(chosen))
        found.append(np.tile(position, (len(chosen), 1)))
        found[-1][rows, first], found[-1][rows, second] = position[second], position[first]
    return np.concatenate(found)


def relabelled(space: Space, position: Array) -> Array:
    """With two neighbouring components of a mixture swapped.

    Any named arrays of one length may be its components. With two, a share becomes 1 - share.
    """
    layout, constraints = space.layout, space.constraints
    lengths: dict[int, list[str]] = {}
    for name, shape in layout.shapes.items():
        if layout.is_dict and shape and 2 <= shape[0] <= MOST_LABELS:
            lengths.setdefault(shape[0], []).append(name)
    if not lengths:
        return np.empty((0, len(position)))
    point = space.to_parameters(position[None])[0]
    shares, swaps = (constraints.low == 0) & (constraints.high == 1), []
    for length, names in lengths.items():
        for first in range(length - 1):
            order = np.arange(length)
            order[first : first + 2] = first + 1, first
            swaps.append(np.where(shares & (length == 2), 1 - point, point))
            for name in names:
                swaps[-1][layout.slices[name]] = layout.select(point, name)[order].ravel()
    free = space.to_free(np.array(swaps))
    return free[np.isfinite(free).all(axis=1)]
