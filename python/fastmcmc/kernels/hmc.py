"""Neal (2011), "MCMC using Hamiltonian dynamics"."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastmcmc.arguments import as_count, as_positive
from fastmcmc.kernels.contract import Setting
from fastmcmc.kernels.hamiltonian import MOST_LEARNT_DEPTH, QUARTER_ORBIT, Hamiltonian
from fastmcmc.kernels.hamiltonian_tuner import HamiltonianTuner
from mcmc_core.hamiltonian import kernels as native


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

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> HamiltonianTuner:
        return HamiltonianTuner(self, setting, streams, memory)

    def unit(self, dimension: int, width: int, stream: np.ndarray) -> Any:
        return native.HMC(dimension, width, stream, self.jitter)

    def trajectory(self, step_size: float, widest: float, gaussian: bool) -> tuple[float, int]:
        if self.steps:
            return step_size, self.steps
        duration = QUARTER_ORBIT * widest / (1 - self.jitter / 2)
        steps = math.ceil(min(max(duration / step_size - 0.1, 1), 2**MOST_LEARNT_DEPTH))
        return self.step_size or min(step_size, duration / steps), steps
