"""Kernels that follow the gradient."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmcmc.adaptation.metric import FORMS, Metric
from fastmcmc.arguments import as_count, as_floats, as_positive
from fastmcmc.kernels.contract import Kernel, Setting
from fastmcmc.kernels.hamiltonian_tuner import HamiltonianTuner
from fastmcmc.optimize.survey import Depth
from mcmc_core.hamiltonian import kernels as native

MOST_LEARNT_STEPS = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class Hamiltonian(Kernel):
    """The settings that `NUTS` and `HMC` share."""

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

    def length_for(self, step_size: float, duration: float) -> int:
        """The unit's `length`, where a trajectory should last about `duration`."""
        raise NotImplementedError

    def tuned(self, step_size: float, metric: Metric, duration: float) -> "Hamiltonian":
        return replace(self, step_size=step_size, metric=metric, target_acceptance=None)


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
        target_acceptance: What the step size is tuned to. None begins at 0.8, and raises it if
            trajectories diverge.
        max_depth: A trajectory has fewer than 2**max_depth leapfrog steps.
    """

    max_depth: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "max_depth", as_count(self.max_depth, "max_depth"))
        if self.max_depth > native.MOST_DEPTH:
            raise ValueError(f"max_depth must be at most {native.MOST_DEPTH}, got {self.max_depth}")

    def unit(self, dimension: int, width: int, stream: np.ndarray) -> Any:
        return native.NUTS(dimension, width, stream)

    def length_for(self, step_size: float, duration: float) -> int:
        return self.max_depth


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

    def length_for(self, step_size: float, duration: float) -> int:
        steps = duration / (step_size * (1 - self.jitter / 2))
        return self.steps or round(min(max(steps, 1), MOST_LEARNT_STEPS))

    def tuned(self, step_size: float, metric: Metric, duration: float) -> Hamiltonian:
        fixed = replace(self, steps=self.length_for(step_size, duration))
        return Hamiltonian.tuned(fixed, step_size, metric, duration)
