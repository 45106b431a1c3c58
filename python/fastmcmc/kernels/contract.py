"""What every kernel is on the Python side: settings that never change, and a tuner for one run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.optimize.survey import Depth, Survey
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.space import Box, Space
from fastmcmc.tracing.conditionals import Conditionals
from mcmc_core.kernel import Kernel as Unit
from mcmc_core.target import Target


@dataclass(frozen=True, eq=False)
class Setting:
    """What a kernel is told about its job. A parent gives its children a changed copy."""

    target: Target  # for its dimension, width, gradient and costs; only the engine evaluates it
    space: Space
    support: Box  # of the parameters, as far as it is known
    survey: Survey
    target_ess: float
    rng: np.random.Generator  # for choices in adaptation; saved with the run
    evaluate: Callable[..., Any] | None = None  # the engine's, unless the kernel is a child
    conditionals: Conditionals | None = None  # if the density is a traced function's own


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the steps since the last warm-up show."""

    draws: Array  # (chain, draw, parameter)
    log_prob: Array
    statistics: Mapping[str, Array]  # (chain, draw)
    totals: Mapping[str, float]  # of each statistic, over all chains and steps, thinned or not
    steps: int  # of each chain
    ess: float  # the smallest, bulk or tail
    mixed: bool  # R-hat and ESS have reached their goals


class Tuner(ABC):
    """One run of a kernel: it owns the units, and sets their parameters between blocks.

    `memory` holds all that the tuner must remember once warm-up is over, as numbers, strings,
    arrays, and tuples, dicts or frozen dataclasses of those. Values are replaced, never changed
    in place. A tuner made from a copy of it, with its units restored, goes on exactly alike.
    """

    units: list[Unit]  # one for each chain; warm-up may replace them
    memory: dict[str, Any]
    period: int | None = None  # if set, `adapt` is called after every so many steps of sampling

    @abstractmethod
    def warm_up(self, steps: int | None) -> Iterator[int]:
        """Yield the length of each block, and learn from the units' histories once it has run.

        The lengths sum to `steps`; with None, the tuner decides. The run may stop asking at any
        block, so the units must be fit to sample with at each `yield`.
        """

    @abstractmethod
    def kernel(self) -> "Kernel":
        """The kernel with every tuning value fixed where it is now."""

    @property
    def efficiency(self) -> float | None:
        """Effective draws per step of one chain, if warm-up has shown it."""
        return self.memory.get("efficiency")

    def begin_sampling(self) -> None:
        """Warm-up is over, or a saved run goes on."""
        for unit in self.units:
            unit.watch(self.period or 0)

    def adapt(self) -> None:  # noqa: B027
        """One step of an adaptation that fades."""

    def try_harder(self, evidence: Evidence) -> Iterator[int] | None:
        """A further warm-up, if the draws so far are better discarded."""
        return None

    def shortfall(self, evidence: Evidence) -> float:
        """How many times longer the run must be by the kernel's own measure, if it has one."""
        return 0.0

    def doubts(self, evidence: Evidence) -> list[str]:
        """Reasons not to trust the draws, however well they have mixed."""
        return []

    def rules_out_necks(self, evidence: Evidence) -> bool:
        """Whether the chains would have given a sign, had they come to the neck of a funnel."""
        return False

    def notes(self) -> list[str]:
        """Lines for the summary, such as what was chosen."""
        return []


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """A way to move a chain. A tuning value that is given is fixed, and `None` is learnt.

    A tuned kernel remembers in `box` which intervals its coordinates were mapped onto.
    """

    box: Box | None = field(default=None, kw_only=True, repr=False, metadata={"internal": True})

    @property
    @abstractmethod
    def depth(self) -> Depth:
        """What it needs to know of the density before it starts."""

    @property
    def in_user_units(self) -> bool:
        """Whether it holds values in the parameters' own units, so that bounds must be walls."""
        return False

    def walls(self, layout: Layout) -> np.ndarray:
        """The parameters whose bounds must be walls."""
        return np.full(layout.size, self.in_user_units)

    @property
    def maps_recognised_bounds(self) -> bool:
        """Whether bounds that are read from the function count as if they were given."""
        return False

    @property
    def starts_as_given(self) -> bool:
        """Whether chains start exactly at `x0` when its points are spread, or `warmup` is 0."""
        return True

    def search_effort(self, native: bool) -> float:
        """Multiplies the search for modes. Above 1, stray draws are climbed from at every look."""
        return 1.0

    @property
    def checks_peak(self) -> bool:
        """Whether a learnt step size could keep it out of a narrow region, which a climb finds."""
        return self.depth >= Depth.MODE

    @property
    def uses_gradient(self) -> bool:
        """Whether it can make use of `gradient=`."""
        return False

    @abstractmethod
    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> Tuner:
        """A tuner with a unit for each stream, which the caller then places.

        Raises an error if the kernel cannot sample in this setting.
        """
