"""What kernels made of kernels share: a child's setting and streams, and tuning them together."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastmcmc.kernels.contract import Setting, Tuner
from fastmcmc.seeds import spawn_streams
from mcmc_core.kernel import Kernel as Unit
from mcmc_core.target import Target


class Viewed(Target):
    """The shape and costs of what a child sees through a `View`. It cannot be evaluated."""

    def __init__(self, parent: Target, dimension: int, outputs: int, smooth: bool = True) -> None:
        super().__init__(
            dimension,
            outputs=outputs,
            has_gradient=parent.has_gradient and smooth,
            native=parent.native,
            lanes=parent.lanes,
            work=parent.work,
            gradient_work=parent.gradient_work,
        )


def child_setting(setting: Setting, dimension: int, **changes: Any) -> Setting:
    """For a child that moves `dimension` coordinates, and whose rows end in its parent's."""
    target = Viewed(setting.target, dimension, setting.target.width)
    return replace(setting, target=target, evaluate=None, **changes)


def child_streams(streams: np.ndarray, children: int) -> np.ndarray:
    """New streams, of shape (children, chains, 4), that depend on `streams` alone."""
    sequence = np.random.SeedSequence(streams[0].tolist())
    return spawn_streams(sequence, children * len(streams)).reshape(children, -1, 4)


def together(schedules: Iterable[Iterator[int]]) -> Iterator[int]:
    """Blocks that end wherever one of several warm-ups ends a block, until all have finished."""
    left = dict.fromkeys(schedules, 0)
    while True:
        left = {
            schedule: steps or next(filter(None, schedule), 0) for schedule, steps in left.items()
        }
        left = {schedule: steps for schedule, steps in left.items() if steps}
        if not left:
            return
        length = min(left.values())
        yield length
        left = {schedule: steps - length for schedule, steps in left.items()}


class CompositeTuner(Tuner):
    """Tunes `children`, each of which takes one step for each step of its parent.

    A subclass makes each child from `memory["children"][label]`, if it was given a memory. It
    keeps what it must remember itself in `own`, and calls this `__init__` last.
    """

    def __init__(self, children: Mapping[str, Tuner], own: dict[str, Any]) -> None:
        self.children = children
        self.own: dict[str, Any] = {"adapted": 0} | own
        self.period = math.gcd(*(child.period or 0 for child in children.values())) or None
        self.units, self.parts = self.assemble(), self.child_units()

    @abstractmethod
    def assemble(self) -> list[Unit]:
        """A unit for each chain, made of the units that the children have now."""

    @property
    def memory(self) -> dict[str, Any]:  # type: ignore[override]
        children = {label: dict(child.memory) for label, child in self.children.items()}
        return self.own | {"children": children}

    def child_units(self) -> list[Unit]:
        return [child.units[0] for child in self.children.values()]

    def follow(self) -> None:
        """If a child has replaced its units, go on from the same points with new ones."""
        if self.parts == self.child_units():
            return
        earlier, self.units, self.parts = self.units, self.assemble(), self.child_units()
        for old, new in zip(earlier, self.units, strict=True):
            for name in old.state.keys() & new.state.keys():
                if new.state[name].shape == old.state[name].shape:
                    new.state[name][...] = old.state[name]
            new.place(old.rows)

    def run_together(self, schedules: Iterable[Iterator[int]]) -> Iterator[int]:
        for length in together(schedules):
            self.follow()
            yield length
        self.follow()

    def warm_up(self, steps: int | None) -> Iterator[int]:
        return self.run_together([child.warm_up(steps) for child in self.children.values()])

    def begin_sampling(self) -> None:
        for child in self.children.values():
            child.begin_sampling()
        self.follow()
        for unit in self.units:
            unit.watch(0)

    def adapt(self) -> None:
        assert self.period is not None
        self.own["adapted"] += self.period
        for child in self.children.values():
            if child.period and self.own["adapted"] % child.period == 0:
                child.adapt()
