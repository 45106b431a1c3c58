"""Which parameters a block holds, and where they sit."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.space import Box, Space
from mcmc_core.transform import Transform

MOST_NAMED = 4  # in a block's label


@dataclass(frozen=True, eq=False)
class Site:
    """`indices` are the block's flat parameters in `space`, and `layout` names them."""

    label: str
    space: Space
    indices: np.ndarray
    layout: Layout
    support: Box  # of the block's parameters

    @cached_property
    def own(self) -> Space:
        """The space of the block alone."""
        kept, whole, box = self.indices, self.space.constraints, self.space.box
        constraints = Constraints(whole.kinds[kept], whole.low[kept], whole.high[kept])
        return Space(self.layout, constraints, (box[0][kept], box[1][kept]))

    @cached_property
    def coordinates(self) -> np.ndarray:
        """Of the block, among the free coordinates of `space`."""
        return np.searchsorted(self.space.parameter_of, self.indices[self.own.parameter_of])

    @cached_property
    def transform(self) -> Transform | None:
        """None if the block's coordinates are its parameters."""
        plain = np.isin(self.own.constraints.kinds, ["real", "integer"]).all()
        return None if plain and np.isinf(self.own.box).all() else self.own.transform

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """That of its one name; flat, if it has several."""
        shapes = list(self.layout.shapes.values())
        return shapes[0] if len(shapes) == 1 else (len(self.indices),)


def parts_of(key: Any, layout: Layout) -> dict[str, np.ndarray]:
    """The flat indices, in their own shape, of each name, element or position in `key`."""
    parts = {}
    for part in key if isinstance(key, tuple) else [key]:
        if isinstance(part, str) and part in layout.shapes:
            place = layout.slices[part]
            parts[part] = np.arange(place.start, place.stop).reshape(layout.shapes[part])
        elif isinstance(part, str) and part in layout.labels:
            parts[part] = np.array(layout.labels.index(part))
        elif isinstance(part, Integral) and 0 <= int(part) < layout.size:
            parts[layout.labels[int(part)]] = np.array(int(part))
        else:
            raise ValueError(
                f"{part!r} is not a parameter: expected one of {list(layout.shapes)}, an element "
                f"such as {layout.labels[-1]!r}, or a position from 0 to {layout.size - 1}"
            )
    return parts


def indices_of(key: Any, layout: Layout) -> np.ndarray:
    parts = [part.ravel() for part in parts_of(key, layout).values()]
    indices = np.concatenate(parts) if parts else np.empty(0, dtype=int)
    if not len(indices) or len(np.unique(indices)) < len(indices):
        raise ValueError(f"a block must name at least one parameter, and none twice; got {key!r}")
    return indices


def key_of(chosen: np.ndarray, layout: Layout) -> Any:
    """The key for a mask of the parameters, by whole names where it can be."""
    parts: list[str] = []
    for name, place in layout.slices.items():
        some = np.flatnonzero(chosen[place]) + place.start
        parts += [name] if len(some) and chosen[place].all() else [layout.labels[i] for i in some]
    return parts[0] if len(parts) == 1 else tuple(parts)


def site_of(key: Any, space: Space, support: Box, taken: Any = ()) -> Site:
    """Its label differs from those in `taken`."""
    layout, kinds = space.layout, space.constraints.kinds
    indices, parts = indices_of(key, layout), parts_of(key, layout)
    names = list(parts)
    label = ", ".join(names if len(names) <= MOST_NAMED else [names[0], "...", names[-1]])
    while label in taken:
        label += "'"
    tied = np.append(np.isin(kinds, ["share", "increment"]), False)  # to the parameter before
    follows = np.append(False, np.diff(indices) == 1)
    if (tied[indices] & ~follows).any() or (tied[indices + 1] & ~np.roll(follows, -1)).any():
        raise ValueError(f"block {label!r} must hold the whole of a Simplex() or Ordered() vector")
    integers = frozenset(name for name, part in parts.items() if np.all(kinds[part] == "integer"))
    own = Layout({name: part.shape for name, part in parts.items()}, layout.is_dict, integers)
    return Site(label, space, indices, own, (support[0][indices], support[1][indices]))
