"""The kernel that `sample` uses when none is given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.kernels.contract import Kernel, Setting, Tuner
from fastmcmc.kernels.metropolis import Metropolis
from fastmcmc.optimize.survey import Depth
from fastmcmc.proposals import (
    CrankNicolson,
    DifferentialEvolution,
    Independence,
    Mixture,
    ModeHopping,
    Proposal,
    RandomWalk,
    StudentMixture,
)


def default_mixture(modes: int) -> Metropolis:
    """Chains that share a fitted proposal agree with each other even where the fit misses mass.

    So a wide, heavy-tailed component and the local moves keep a share whatever warm-up shows.
    """
    floors: dict[Proposal, float] = {
        StudentMixture(): 0.05,
        Independence(degrees_of_freedom=2, scale=2): 0.1,
        CrankNicolson(): 0.04,
        RandomWalk(): 0.04,
        DifferentialEvolution(): 0.02,
    }
    if modes > 1:
        floors[ModeHopping()] = 0.1
    return Metropolis(Mixture(list(floors), floors=list(floors.values())))


@dataclass(frozen=True, eq=False)
class Automatic(Kernel):
    @property
    def depth(self) -> Depth:
        return Depth.MODES

    @property
    def maps_recognised_bounds(self) -> bool:
        return True

    @property
    def starts_as_given(self) -> bool:
        return False

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> Tuner:
        return default_mixture(len(setting.survey.modes)).tuner(setting, streams, memory)
