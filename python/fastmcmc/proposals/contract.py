"""What every proposal is on the Python side."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastmcmc.adaptation.estimate import Estimate
from fastmcmc.arguments import Array, as_floats
from fastmcmc.ellipse import Ellipse
from fastmcmc.optimize.survey import Depth
from fastmcmc.parameters.space import Box, Space, open_box
from mcmc_core.proposal import Proposal as NativeProposal


@dataclass(frozen=True, eq=False)
class Proposal(ABC):
    """Settings, some of which may be `None`. `resolved` fills those in, and `build` compiles."""

    geometry: ClassVar[tuple[str, ...]] = ()  # the fields that are in the parameters' units
    uses_clusters: ClassVar[bool] = False

    @property
    def in_user_units(self) -> bool:
        return any(getattr(self, name) is not None for name in self.geometry)

    @property
    def learns_shape(self) -> bool:
        return any(getattr(self, name) is None for name in self.geometry)

    @property
    def depth(self) -> Depth:
        return Depth.MODE if self.learns_shape else Depth.NOTHING

    def goal_acceptance(self, dimension: int) -> float | None:
        """The acceptance rate that its scale is tuned to, if that is learnt."""
        return None

    def reach(self, space: Space) -> Box | None:
        """The box of parameters that repeated moves can get to; None if they cannot fill one."""
        return open_box(space.layout.size)

    def resolved(self, estimate: Estimate, scale: float) -> Self:
        """With nothing left to learn. `scale` is 1 where theory says that it is right."""
        return self

    @abstractmethod
    def build(self, space: Space) -> NativeProposal:
        """For a resolved proposal."""

    def published(self) -> Self:
        """With plain arrays in place of ellipses, as a user would write it."""
        plain = {field.name: as_covariance(getattr(self, field.name)) for field in fields(self)}
        return replace(self, **plain)


def as_covariance(value: Any) -> Any:
    if isinstance(value, tuple) and value and isinstance(value[0], Ellipse):
        return [ellipse.covariance for ellipse in value]
    return value.covariance if isinstance(value, Ellipse) else value


def dimension_of(space: Space) -> int:
    return space.free_layout.size


def as_points(value: Any, space: Space, name: str) -> Array:
    """One point or several, flat or by name, as an array (count, dimension)."""
    if isinstance(value, dict):
        value = space.free_layout.pack(value)
    points, dimension = as_floats(value, name), dimension_of(space)
    if points.ndim < 2:
        points = points.reshape(-1, 1) if dimension == 1 else np.atleast_2d(points)
    if points.ndim != 2 or points.shape[1] != dimension or not len(points):
        raise ValueError(f"{name} must have {dimension} coordinates, got shape {np.shape(value)}")
    return points


def as_weights(value: Any, count: int) -> Array:
    """Positive weights, scaled to sum to 1; equal ones for None."""
    weights = np.ones(count) if value is None else as_floats(value, "weights")
    if weights.shape != (count,) or weights.min() <= 0:
        raise ValueError(f"weights must be {count} positive numbers, got {value!r}")
    return weights / weights.sum()
