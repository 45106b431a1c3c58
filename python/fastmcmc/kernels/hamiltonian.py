"""What the kernels that follow the gradient share."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastmcmc.adaptation.metric import FORMS, Metric
from fastmcmc.arguments import as_floats, as_positive
from fastmcmc.kernels.contract import Kernel, Setting
from fastmcmc.optimize.survey import Depth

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

    def require_fit_for(self, setting: Setting) -> None:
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

    @abstractmethod
    def unit(self, dimension: int, width: int, stream: np.ndarray) -> Any: ...

    @abstractmethod
    def trajectory(self, step_size: float, widest: float, gaussian: bool) -> tuple[float, int]:
        """The step size and the unit's `length`, from the longest step that is accurate enough.

        `widest` is the largest whitened standard deviation, and `gaussian` says that it is much
        the same everywhere.
        """

    def tuned(self, step_size: float, length: int, metric: Metric) -> "Hamiltonian":
        fixed: dict[str, Any] = {self.length_name: length, "target_acceptance": None}
        return replace(self, step_size=step_size, metric=metric, **fixed)
