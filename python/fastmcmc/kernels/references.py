"""The easy density at the foot of a tempering ladder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.kernels.contract import Setting
from fastmcmc.problem import NO_EXTRAS
from fastmcmc.targets.functions import python_target
from fastmcmc.targets.model import Model
from fastmcmc.tracing import trace_model
from mcmc_core.target import Target
from mcmc_core.targets.reference import BroadTarget

MODE_WIDTHS = 10  # the least scale of a fitted reference, in standard deviations of a mode
SPREADS = 2  # and in standard deviations of all that has been found


@dataclass(frozen=True, eq=False)
class Broad:
    """A fitted reference in free coordinates. A scale of 0 means uniform between two bounds."""

    centres: Array
    scales: Array

    @classmethod
    def around(cls, setting: Setting) -> "Broad":
        space, regions = setting.space, setting.survey.regions
        low, high = (side[space.parameter_of] for side in setting.support)
        alone = np.isin(space.constraints.kinds, ["real", "integer"])[space.parameter_of]
        mapped = np.any(np.isfinite(space.box), axis=0)[space.parameter_of]
        uniform = np.all(np.isfinite(space.box), axis=0)[space.parameter_of]
        positions = np.array([region.position for region in regions])
        widths = MODE_WIDTHS * np.max([region.ellipse.scales for region in regions], axis=0)
        widths = np.where(mapped | ~alone, np.minimum(widths, 2), widths)  # these are logarithms
        centres = positions.mean(axis=0)
        scales = np.maximum(widths, SPREADS * positions.std(axis=0))
        walled = alone & ~mapped & np.isfinite(low) & np.isfinite(high)
        walled[walled] = high[walled] - low[walled] < 1e4 * scales[walled]
        centres[walled] = (low[walled] + high[walled]) / 2
        scales[walled] = (high[walled] - low[walled]) / 3
        return cls(np.where(uniform, 0.0, centres), np.where(uniform, 0.0, scales))

    def covering(self, draws: Array) -> "Broad":
        """Widened, where it must be, to hold `draws` comfortably."""
        spreads = SPREADS * np.sqrt(np.mean(np.square(draws - self.centres), axis=0))
        return Broad(self.centres, np.where(self.scales > 0, np.maximum(self.scales, spreads), 0.0))

    @property
    def widths(self) -> Array:
        """Standard deviations."""
        return np.where(self.scales > 0, 2**0.5 * self.scales, np.pi / 3**0.5)

    def target(self) -> Target:
        return BroadTarget(self.centres, self.scales)


def prior_target(log_prior: Callable[[Any], Any], setting: Setting) -> Target:
    """The user's function of the parameters, on free coordinates; native if it can be traced."""
    space = setting.space
    model = Model(log_prior, space.layout)
    plain = python_target(model, NO_EXTRAS)
    points = space.to_parameters(np.array([region.position for region in setting.survey.regions]))
    if not np.isfinite(plain(points)[:, -1]).all():
        raise ValueError(
            "the reference must be finite wherever the posterior is, but is not at "
            f"{space.layout.describe(points[plain(points)[:, -1].argmin()])}"
        )
    traced = trace_model(model, points[0], NO_EXTRAS)
    if traced.target is None:
        return space.wrap(plain)
    traced.verify(traced.target(points))
    return space.wrap(traced.target)
