"""From `x0`, `names` and `bounds`, as users give them, to a layout, constraints and points."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.parameters.constraints import Constraints, bound_pairs, read_constraints
from fastmcmc.parameters.layout import Layout


def read_parameters(
    x0: Any, bounds: Any = None, names: Sequence[str] | None = None, layout: Layout | None = None
) -> tuple[Layout, Constraints, Array]:
    """Also gives the starting points, of shape (count, size); none if `x0` is None.

    `layout` is for a density that names its own parameters.
    """
    dicts = as_dicts(x0)
    if layout is not None or dicts or (x0 is None and isinstance(bounds, Mapping) and not names):
        if names is not None:
            raise ValueError("names is for a flat x0; these parameters have names already")
        layout = layout or dict_layout(dicts[0] if dicts else dict.fromkeys(bounds, 0.0))
    if x0 is None:
        if layout is None and bounds is None:
            raise ValueError("give a starting point x0, or bounds in which to look for one")
        layout = layout or flat_layout(len(names or bound_pairs(bounds)), names)
        points = np.empty((0, layout.size))
    elif dicts and layout:
        points = np.array([layout.pack(point) for point in dicts])
    else:
        points = np.atleast_2d(as_floats(x0, "x0"))
        if points.ndim > 2:
            raise ValueError(f"x0 must be a point or one point per row, got shape {points.shape}")
        layout = layout or flat_layout(points.shape[1], names)
        if points.shape[1] != layout.size:
            raise ValueError(f"x0 must have {layout.size} parameters, got {points.shape[1]}")
    if layout.size == 0:
        raise ValueError("x0 is empty: there are no parameters")
    constraints = read_constraints(bounds, layout)
    for i, point in enumerate(points):
        constraints.check(point, layout, "x0" if len(points) == 1 else f"x0[{i}]")
    whole = constraints.kinds == "integer"
    if whole.any():
        integers = frozenset(name for name, part in layout.slices.items() if whole[part].all())
        layout = replace(layout, integers=integers)
    return layout, constraints, points


def as_dicts(x0: Any) -> list[dict[str, Array]]:
    """`x0` as one dict for each point; empty if it is not made of dicts."""
    points = x0 if isinstance(x0, list | tuple) else [x0]
    if not all(isinstance(point, Mapping) for point in points):
        return []
    return [{name: as_floats(x, f"x0[{name!r}]") for name, x in point.items()} for point in points]


def dict_layout(point: Mapping[str, Any]) -> Layout:
    check_names(list(point))
    return Layout({name: np.shape(value) for name, value in point.items()}, is_dict=True)


def flat_layout(size: int, names: Sequence[str] | None) -> Layout:
    if names is None:
        return Layout({"x": (size,)})
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != size:
        raise ValueError(f"names has {len(names)} entries, but there are {size} parameters")
    check_names(names)
    return Layout({str(name): () for name in names})


def check_names(names: list[Any]) -> None:
    if others := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"parameter names must be strings, got {others[0]!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"parameter names must differ, got {names}")
