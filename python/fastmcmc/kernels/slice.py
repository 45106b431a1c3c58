"""The slice sampler, and how its directions are learnt.

Slicing along the axes of the covariance is from Tibbits, Groendyke, Haran and Liechty (2014),
"Automated factor slice sampling".
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.adaptation.covariance import updated_gaussian
from fastmcmc.adaptation.estimate import Estimate, spaced
from fastmcmc.arguments import Array, as_floats
from fastmcmc.kernels.contract import Kernel, Setting, Tuner
from fastmcmc.kernels.windows import Window, positions_of, watched, windows
from fastmcmc.optimize.survey import Depth
from mcmc_core.kernels.slice import Slice as Unit

# In standard deviations, or in mean jumps, which are about the same. Near this width, a normal
# slice takes the fewest evaluations.
WIDTH = 4.0
SIZING_STEPS = 200  # of all chains together, in the block that sizes the directions


@dataclass(frozen=True, eq=False)
class Slice(Kernel):
    """Slice sampling by stepping out and shrinkage, along one direction after another.

    It needs no gradient, always moves, and takes about five evaluations for each parameter.
    `width` is that of the first interval: one number, one for each parameter, or a matrix whose
    rows are the directions to slice along. If it is `None`, the directions are learnt so that
    they are uncorrelated.
    """

    width: Any = None

    @property
    def depth(self) -> Depth:
        return Depth.SCALES if self.width is None else Depth.NOTHING

    @property
    def in_user_units(self) -> bool:
        return self.width is not None

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> "SliceTuner":
        return SliceTuner(self, setting, streams, memory)


def as_widths(width: Any, dimension: int) -> Array:
    """A width for each coordinate, or a matrix of directions."""
    array = as_floats(width, "width")
    if array.shape not in ((), (dimension,), (dimension, dimension)):
        raise ValueError(
            f"width must be a number or have shape ({dimension},) or ({dimension}, {dimension}), "
            f"got shape {array.shape}"
        )
    if array.ndim < 2:
        if array.min() <= 0:
            raise ValueError(f"width must be positive, got {array.min():g}")
        return np.full(dimension, array)
    if np.linalg.matrix_rank(array / (np.abs(array).max(axis=0) + 1e-300)) < dimension:
        raise ValueError("the rows of width must be independent directions")
    return array


class SliceTuner(Tuner):
    def __init__(
        self, kernel: Slice, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None
    ) -> None:
        self.setting, self.learns, target = setting, kernel.width is None, setting.target
        if memory:
            self.memory = memory
        elif self.learns:
            start = Estimate.from_survey(setting.survey, setting.rng)
            shape = start.mean, start.ellipse
            self.memory = {"width": WIDTH * start.ellipse.forward, "shape": shape}
        else:
            self.memory = {"width": as_widths(kernel.width, target.dimension)}
        directions = self.directions()
        self.units = [Unit(target.dimension, target.width, s, directions) for s in streams]

    def directions(self) -> Array:
        return np.ascontiguousarray(np.atleast_2d(self.memory["width"]))

    def use(self, width: Array) -> None:
        self.memory["width"] = width
        directions = self.directions()
        for unit in self.units:
            unit.use(directions)

    def kernel(self) -> Slice:
        return Slice(self.memory["width"])

    def warm_up(self, steps: int | None) -> Iterator[int]:
        discrete = np.zeros(self.setting.target.dimension, dtype=bool)
        if not self.learns:
            yield from windows(self, self.memory, steps, discrete, needed=50)
            return
        sizing = max(10, SIZING_STEPS // len(self.units))
        sizing = sizing if steps is None else min(sizing, steps // 4)
        needed = 50 + 10 * len(discrete)
        yield from windows(
            self, self.memory, steps and steps - sizing, discrete, needed=needed, learn=self.learn
        )
        if sizing:
            yield watched(self, sizing)
            self.size_directions(positions_of(self))

    def learn(self, window: Window) -> None:
        kept = window.positions[:, 0 if window.settled else window.positions.shape[1] // 3 :]
        draws = spaced(kept.reshape(-1, kept.shape[2]), max(4000, 20 * kept.shape[2]))
        mean, ellipse = self.memory["shape"]
        shape = updated_gaussian(mean, ellipse, draws, float(np.median(window.ess)))
        self.memory["shape"] = shape
        self.use(WIDTH * shape[1].forward)

    def size_directions(self, positions: Array) -> None:
        """Slices are narrower than the covariance suggests in a curved density or a Gibbs block."""
        if positions.shape[1] > 4:
            ellipse = self.memory["shape"][1]
            jumps = np.abs(ellipse.whiten(np.diff(positions, axis=1))).mean(axis=(0, 1))
            widths, forward = WIDTH * jumps.clip(1e-3, 10), ellipse.forward
            self.use(forward * (widths if ellipse.is_diagonal else widths[:, None]))
