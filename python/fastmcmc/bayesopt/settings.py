"""How an optimiser searches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import as_count
from fastmcmc.bayesopt.acquisitions import Acquisition, ExpectedImprovement
from fastmcmc.gp import Covariance

MOST_INITIAL = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `Optimizer`, checked."""

    maximize: bool
    evaluations: int | None
    initial: int | None
    noisy: bool | None
    acquisition: Any  # an Acquisition, or None for the default
    covariance: Covariance | None
    hyperparameter_draws: int

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            name: as_count(getattr(self, name), name, least=least)
            for name, least in (("evaluations", 1), ("initial", 0), ("hyperparameter_draws", 0))
            if getattr(self, name) is not None
        }
        if checked.get("initial", 0) > MOST_INITIAL:
            raise ValueError(f"initial must be at most {MOST_INITIAL:,}, got {self.initial!r}")
        for name in ("maximize", "noisy"):
            value = getattr(self, name)
            if not isinstance(value, bool | np.bool_ | None):
                raise TypeError(f"{name} must be True or False, got {value!r}")
            checked[name] = None if value is None and name == "noisy" else bool(value)
        if self.acquisition is None:
            checked["acquisition"] = ExpectedImprovement()
        elif not isinstance(self.acquisition, Acquisition):
            raise TypeError(
                "acquisition must be ExpectedImprovement(), ProbabilityOfImprovement(), "
                "ConfidenceBound() or ThompsonSampling() from fastmcmc.bayesopt, "
                f"got {self.acquisition!r}"
            )
        if not isinstance(self.covariance, Covariance | None):
            raise TypeError(
                "covariance must be a covariance function such as fastmcmc.gp.Matern32(), "
                f"got {self.covariance!r}"
            )
        vars(self).update(checked)

    @property
    def sign(self) -> int:
        return -1 if self.maximize else 1
