"""Hoffman and Gelman (2014), "The No-U-Turn sampler"."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastmcmc.arguments import as_count
from fastmcmc.kernels.contract import Setting
from fastmcmc.kernels.hamiltonian import MOST_LEARNT_DEPTH, QUARTER_ORBIT, Hamiltonian
from fastmcmc.kernels.hamiltonian_tuner import HamiltonianTuner
from mcmc_core.hamiltonian import kernels as native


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

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> HamiltonianTuner:
        return HamiltonianTuner(self, setting, streams, memory)

    def unit(self, dimension: int, width: int, stream: np.ndarray) -> Any:
        return native.NUTS(dimension, width, stream)

    def trajectory(self, step_size: float, widest: float, gaussian: bool) -> tuple[float, int]:
        if self.max_depth or not gaussian:
            return step_size, self.max_depth or MOST_LEARNT_DEPTH
        # The draw lies about 2**(depth - 1) steps from the start.
        depth = 1 + math.ceil(math.log2(0.85 * QUARTER_ORBIT * widest / step_size))
        return step_size, min(max(depth, 2), MOST_LEARNT_DEPTH)
