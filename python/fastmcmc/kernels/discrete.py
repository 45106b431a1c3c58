"""Kernels for `Integer()` parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.kernels.contract import Kernel, Setting, Tuner
from fastmcmc.kernels.windows import FEWEST_STEPS, Window, positions_of, watched, windows
from fastmcmc.optimize.survey import Depth
from fastmcmc.tracing.compiler.program import Program
from mcmc_core.kernels.discrete import DiscreteWalk as WalkUnit
from mcmc_core.kernels.discrete import Enumerate as EnumerateUnit

MOST_VALUES = 1_000_000  # of one integer, to enumerate
FEWEST_SAVED = 16  # evaluations in a sweep, for a table to be worth compiling
MOST_NAMES = 8  # in a block, for each to be tried alone
OPEN_REACH = 100  # times its scale: the longest step of an integer with an open side
SIZING_BLOCKS, SIZING_STEPS = 4, 200  # at the end of warm-up; and of all chains together in each
LARGEST_STEP = 2.0**40  # so that walks stay far from where doubles stop counting


def whole_range(setting: Setting, kernel: Kernel) -> tuple[Array, Array]:
    """The least and greatest value of each parameter, all of which must be integers."""
    space = setting.space
    for i in np.flatnonzero(space.constraints.kinds != "integer"):
        raise ValueError(
            f"{type(kernel).__name__} is for Integer() parameters, but {space.layout.labels[i]} is "
            "not one. Declare it in bounds, or give it another block of a Gibbs kernel"
        )
    return np.ceil(setting.support[0]), np.floor(setting.support[1])


@dataclass(frozen=True, eq=False)
class Enumerate(Kernel):
    """Draws each integer in turn from its exact conditional, by evaluating all its values.

    Where the traced function shows that labels are independent given the other parameters, or that
    an integer is a change point, one pass over the data gives the weights of all the values.
    """

    @property
    def depth(self) -> Depth:
        return Depth.SCALES

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> Tuner:
        return EnumerateTuner(self, setting, streams, memory)


def tables_of(setting: Setting, low: Array, high: Array) -> dict[int, tuple[int, Program]]:
    """By their first integer, with their number: one for the whole block, or some for its names."""
    known, names = setting.conditionals, list(setting.space.layout.slices.values())
    for parts in [slice(0, len(low))], names if 1 < len(names) <= MOST_NAMES else []:
        tables = {
            part.start: (part.stop - part.start, table)
            for part in parts
            if known and (high - low)[part].sum() >= FEWEST_SAVED
            if (table := known.table(part, low[part], high[part])) is not None
        }
        if tables:
            break
    return tables


class EnumerateTuner(Tuner):
    def __init__(
        self,
        kernel: Enumerate,
        setting: Setting,
        streams: np.ndarray,
        memory: dict[str, Any] | None,
    ) -> None:
        (low, high), target = whole_range(setting, kernel), setting.target
        for i in np.flatnonzero(high - low >= MOST_VALUES):
            raise ValueError(
                f"Enumerate takes at most {MOST_VALUES:,} values, but "
                f"{setting.space.layout.labels[i]} runs from {low[i]:g} to {high[i]:g}. Give it "
                "narrower bounds, or use DiscreteWalk()"
            )
        self.memory, self.discrete = memory or {}, setting.space.discrete
        known, tables = setting.conditionals, tables_of(setting, low, high)
        first_column = target.width - known.program.width if known else 0

        def unit(stream: np.ndarray) -> EnumerateUnit:
            own = {first: (count, table.fork(1)) for first, (count, table) in tables.items()}
            return EnumerateUnit(len(low), target.width, stream, low, high, own, first_column)

        self.units = list(map(unit, streams))

    def warm_up(self, steps: int | None) -> Iterator[int]:
        return windows(self, self.memory, steps, self.discrete, needed=0)

    def kernel(self) -> Enumerate:
        return Enumerate()


@dataclass(frozen=True, eq=False)
class DiscreteWalk(Kernel):
    """A Metropolis step of each integer in turn, for ranges that are wide or open.

    Three steps in four are of about `scale`: one number, or one for each parameter, and learnt if
    it is `None`. The others are of any length up to the whole range, or 100 scales if that is open.
    """

    scale: Any = None

    @property
    def depth(self) -> Depth:
        return Depth.SCALES

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> Tuner:
        return WalkTuner(self, setting, streams, memory)


class WalkTuner(Tuner):
    def __init__(
        self,
        kernel: DiscreteWalk,
        setting: Setting,
        streams: np.ndarray,
        memory: dict[str, Any] | None,
    ) -> None:
        (low, high), target = whole_range(setting, kernel), setting.target
        self.range, self.learns = np.maximum(high - low, 1), kernel.scale is None
        if self.learns:
            scale = self.limited(2.4 * setting.survey.regions[0].ellipse.scales)
        else:
            scale = as_floats(kernel.scale, "scale")
            if scale.shape not in ((), low.shape) or scale.min() <= 0:
                raise ValueError(f"scale must be one or {len(low)} positive numbers, got {scale}")
        self.memory = memory or {"scale": np.full(len(low), scale)}
        steps = self.steps()
        self.units = [
            WalkUnit(target.dimension, target.width, stream, *steps) for stream in streams
        ]

    def limited(self, scale: Array) -> Array:
        return scale.clip(0.5, np.minimum(self.range, LARGEST_STEP))

    def steps(self) -> tuple[Array, Array]:
        scale = self.memory["scale"]
        reach = np.where(np.isinf(self.range), OPEN_REACH * np.maximum(scale, 1), self.range)
        return scale, np.minimum(reach, LARGEST_STEP)

    def warm_up(self, steps: int | None) -> Iterator[int]:
        whole = np.ones(len(self.range), dtype=bool)
        block = max(FEWEST_STEPS, SIZING_STEPS // len(self.units))
        blocks = self.learns * (SIZING_BLOCKS if steps is None else steps // (4 * block))
        blocks = min(blocks, SIZING_BLOCKS)
        rest = steps and steps - blocks * block
        yield from windows(self, self.memory, rest, whole, needed=50, learn=self.learn)
        for _ in range(blocks):
            yield watched(self, block)
            self.resize(np.floor(positions_of(self) + 0.5))
            self.memory["efficiency"] = None  # it was that of another scale

    def learn(self, window: Window) -> None:
        """Chains that are still on their way need long steps."""
        positions = window.positions
        travel = np.abs(np.median(positions[:, -1] - positions[:, 0], axis=0))
        if self.learns:
            self.resize(positions, 0 if window.settled else travel / np.sqrt(positions.shape[1]))

    def resize(self, positions: Array, least: Any = 0) -> None:
        """At the best scale, 2.4 standard deviations, the longer accepted steps are about 1.5."""
        if positions.shape[1] < FEWEST_STEPS:
            return
        jumps = np.abs(np.diff(positions, axis=1)).reshape(-1, len(self.range))
        longer = [np.quantile(moves[moves > 0], 0.85) if moves.any() else 0 for moves in jumps.T]
        # Accepted steps are never much longer than those tried, so the rate says when to grow.
        growth = np.where((jumps > 0).mean(axis=0) > 0.8, 3, 1)
        scale = 1.6 * growth * (np.array(longer) - 0.5)
        self.memory["scale"] = self.limited(np.maximum(scale, least))
        steps = self.steps()
        for unit in self.units:
            unit.use(*steps)

    def kernel(self) -> DiscreteWalk:
        return DiscreteWalk(self.memory["scale"])
