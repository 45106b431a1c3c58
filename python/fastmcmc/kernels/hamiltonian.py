"""Kernels that follow the gradient."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastmcmc.adaptation.metric import FORMS, Metric
from fastmcmc.arguments import as_count, as_floats, as_positive
from fastmcmc.kernels.contract import Kernel, Setting
from fastmcmc.kernels.hamiltonian_tuner import HamiltonianTuner
from fastmcmc.optimize.survey import Depth
from mcmc_core.hamiltonian import kernels as native

MOST_LEARNT_DEPTH = 10
QUARTER_ORBIT = math.pi / 2  # of a unit Gaussian, after which a draw and its square are fresh


@dataclass(frozen=True, eq=False, kw_only=True)
class Hamiltonian(Kernel):
    """The settings that `NUTS` and `HMC` share."""

    length_name: ClassVar[str]
    step_size: float | None = None
    metric: Any = None
    target_acceptance: float | None = None

    def __post_init__(self) -> None:
        if self.step_size is not None:
            object.__setattr__(self, "step_size", as_positive(self.step_size, "step_size"))
        if self.target_acceptance is not None:
            if as_positive(self.target_acceptance, "target_acceptance") >= 1:
                raise ValueError(f"target_acceptance must be below 1, got {self.target_acceptance}")
            if self.step_size is not None:
                raise ValueError("target_acceptance tunes the step size, so give only one of them")
        if isinstance(self.metric, str):
            if self.metric not in FORMS:
                raise ValueError(
                    f"metric must be one of {FORMS} or a covariance, got {self.metric!r}"
                )
        elif self.metric is not None and not isinstance(self.metric, Metric):
            object.__setattr__(self, "metric", as_floats(self.metric, "metric"))

    @property
    def learns_metric(self) -> bool:
        return self.metric is None or isinstance(self.metric, str)

    @property
    def depth(self) -> Depth:
        return Depth.MODE if self.learns_metric else Depth.NOTHING

    @property
    def maps_recognised_bounds(self) -> bool:
        return self.learns_metric  # a metric that is given must not land in unforeseen units

    @property
    def uses_gradient(self) -> bool:
        return True

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> HamiltonianTuner:
        name = type(self).__name__
        if setting.space.discrete.any():
            raise ValueError(
                f"{name} cannot move integers: leave kernel out, or make {name} the Gibbs block "
                "of the real parameters"
            )
        if not setting.target.has_gradient:
            raise ValueError(
                f"{name} needs a gradient, and this function has none: pass gradient=, or leave "
                "kernel out. If it was meant to be traced, native=True says why it was not"
            )
        return HamiltonianTuner(self, setting, streams, memory)

    def unit(self, dimension: int, width: int, stream: np.ndarray) -> Any:
        raise NotImplementedError

    def trajectory(self, step_size: float, widest: float, gaussian: bool) -> tuple[float, int]:
        """The step size and the unit's `length`, from the longest step that is accurate enough.

        `widest` is the largest whitened standard deviation, and `gaussian` says that it is much
        the same everywhere.
        """
        raise NotImplementedError

    def tuned(self, step_size: float, length: int, metric: Metric) -> "Hamiltonian":
        fixed: dict[str, Any] = {self.length_name: length, "target_acceptance": None}
        return replace(self, step_size=step_size, metric=metric, **fixed)


@dataclass(frozen=True, eq=False, kw_only=True)
class NUTS(Hamiltonian):
    """The No-U-Turn sampler: Hamiltonian trajectories that grow until they turn back.

    Each step records `accepted` (the mean acceptance probability along the trajectory),
    `divergent`, `blocked` (it met a wall), `energy`, `leapfrogs` and `depth`.

    Args:
        step_size: Of the leapfrog integrator, in the units that the metric whitens.
        metric: The posterior's covariance (the inverse mass matrix) as a number, variances or a
            matrix, on the unconstrained scale of any `bounds`. "diagonal", "low-rank" or "dense"
            learns one of that form, and None learns whichever is cheapest for each effective draw.
        target_acceptance: What the step size is tuned to. None takes 0.72 to 0.87, the less the
            more Gaussian the posterior is, and up to 0.99 if trajectories diverge.
        max_depth: A trajectory has fewer than 2**max_depth leapfrog steps. None is 10, or less
            on a nearly Gaussian posterior, where the last doubling before a turn adds little.
    """

    length_name: ClassVar[str] = "max_depth"
    max_depth: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_depth is not None:
            object.__setattr__(self, "max_depth", as_count(self.max_depth, "max_depth"))
        if (self.max_depth or 0) > native.MOST_DEPTH:
            raise ValueError(f"max_depth must be at most {native.MOST_DEPTH}, got {self.max_depth}")

    def unit(self, dimension: int, width: int, stream: np.ndarray) -> Any:
        return native.NUTS(dimension, width, stream)

    def trajectory(self, step_size: float, widest: float, gaussian: bool) -> tuple[float, int]:
        if self.max_depth or not gaussian:
            return step_size, self.max_depth or MOST_LEARNT_DEPTH
        # The draw lies about 2**(depth - 1) steps from the start.
        depth = 1 + math.ceil(math.log2(0.85 * QUARTER_ORBIT * widest / step_size))
        return step_size, min(max(depth, 2), MOST_LEARNT_DEPTH)


@dataclass(frozen=True, eq=False, kw_only=True)
class HMC(Hamiltonian):
    """Hamiltonian Monte Carlo with a fixed number of leapfrog steps.

    It takes `step_size`, `metric` and `target_acceptance` as `NUTS` does, and records the same
    statistics but `depth`.

    Args:
        steps: In each trajectory. None makes it last a quarter of an orbit of the widest direction.
        jitter: Each trajectory's step size is cut by a random share of up to this, so that no
            orbit can bring every trajectory back to its start.
    """

    length_name: ClassVar[str] = "steps"
    steps: int | None = None
    jitter: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps is not None:
            object.__setattr__(self, "steps", as_count(self.steps, "steps"))
        if self.jitter != 0 and as_positive(self.jitter, "jitter") > 1:
            raise ValueError(f"jitter must be from 0 to 1, got {self.jitter}")

    def unit(self, dimension: int, width: int, stream: np.ndarray) -> Any:
        return native.HMC(dimension, width, stream, self.jitter)

    def trajectory(self, step_size: float, widest: float, gaussian: bool) -> tuple[float, int]:
        if self.steps:
            return step_size, self.steps
        duration = QUARTER_ORBIT * widest / (1 - self.jitter / 2)
        steps = math.ceil(min(max(duration / step_size - 0.1, 1), 2**MOST_LEARNT_DEPTH))
        return self.step_size or min(step_size, duration / steps), steps
