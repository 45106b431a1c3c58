"""From a user's forward model to a table of parameters and features."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.reading import read_parameters


def features_of(data: Any, features: Callable[[Any], Any] | None) -> Array:
    found = data if features is None else features(data)
    name = "the features" if features else "without features=, the data"
    if isinstance(found, Mapping):
        found = [found[key] for key in sorted(found)]
    if isinstance(found, list | tuple) and not all(map(np.isscalar, found)):
        return np.concatenate([as_floats(part, name, finite=False).ravel() for part in found])
    return as_floats(found, name, finite=False).ravel()


def tabulate(
    pairs: Iterable[Any], features: Callable[[Any], Any] | None, bounds: Any
) -> tuple[Layout, Constraints, Array, Array]:
    """Also gives the parameters and features, a row for each pair whose features are finite."""
    points: list[Array] = []
    rows: list[Array] = []
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"a simulation must be a pair (parameters, data), got {pair!r:.200}")
        if not points:
            layout, constraints, _ = read_parameters(pair[0], bounds)
        point = layout.pack(pair[0]) if layout.is_dict else np.array(pair[0], dtype=float).ravel()
        points.append(point)
        rows.append(features_of(pair[1], features))
        if (len(point), len(rows[-1])) != (layout.size, len(rows[0])):
            raise ValueError(
                f"simulation {len(rows) - 1} has {len(point)} parameters and {len(rows[-1])} "
                f"features, but the first had {layout.size} and {len(rows[0])}; for data of "
                "varying size, give features= that returns a fixed number of values"
            )
    if not points or not len(rows[0]):
        raise ValueError("there are no simulations, or they have no features")
    parameters, table = as_floats(points, "the simulated parameters"), np.array(rows)
    broken = (parameters < constraints.low) | (parameters > constraints.high)
    broken |= (constraints.kinds == "integer") & (parameters % 1 != 0)
    broken |= (constraints.kinds == "increment") & (parameters <= np.roll(parameters, 1, axis=1))
    for index in np.flatnonzero(broken.any(axis=1)):
        constraints.check(parameters[index], layout, f"simulation {index}: parameter")
    finite = np.isfinite(table).all(axis=1)
    if (least := 50 + 20 * layout.size) > finite.sum():
        raise ValueError(
            f"{layout.size} parameters need at least {least} simulations with finite features, "
            f"got {finite.sum()} of {len(table)}"
        )
    return layout, constraints, parameters[finite], table[finite]
