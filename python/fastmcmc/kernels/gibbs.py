"""The Gibbs kernel: a sweep over blocks of parameters, each with an update of its own."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.blocks import Block, Conditional
from fastmcmc.blocks.check import Joint
from fastmcmc.blocks.site import Site, indices_of, site_of
from fastmcmc.kernels.composite import CompositeTuner, child_streams
from fastmcmc.kernels.contract import Evidence, Kernel, Setting, Tuner
from fastmcmc.kernels.partition import block_evidence, block_setting, default_blocks, left_out
from fastmcmc.kernels.scanning import scanned, with_peaks
from fastmcmc.kernels.windows import windows
from fastmcmc.optimize.survey import Depth
from fastmcmc.parameters.layout import Layout
from mcmc_core.kernel import Kernel as Unit
from mcmc_core.kernels.gibbs import Gibbs as Sweep
from mcmc_core.kernels.view import View
from mcmc_core.random import as_generator

CHECKED_POINTS = 3  # of the posterior, at which conditionals are checked after the start


@dataclass(frozen=True, eq=False)
class Gibbs(Kernel):
    """Updates blocks of parameters in turn, each with the others held where they are.

    `blocks` maps parameters to their update. A key is a name, an element such as `"beta[0]"`, a
    position in a flat `x0`, or a tuple or range of those. An update is one of

    - a function `draw(parameters, rng)`, the block's exact conditional;
    - one of `fastmcmc.blocks`, such as `GammaPoisson(...)`, which runs as native code;
    - another kernel, such as `Metropolis()`, `Slice()`, `NUTS()` or `Enumerate()`, tuned by itself.

    Parameters that are left out get the updates that `kernel=None` would give them. Conditionals
    are checked against the log-probability function, and a wrong one raises `ConditionalError`.

    A step is one sweep. With `scan="random"` it is as many updates, each of a block picked at
    random; warm-up always takes them in order.
    """

    blocks: Mapping[Any, Any] = field(default_factory=dict)
    _: KW_ONLY
    scan: str = "fixed"

    def __post_init__(self) -> None:
        if not isinstance(self.blocks, Mapping):
            raise TypeError(
                f"blocks must be a dict from parameters to updates, got {self.blocks!r}"
            )
        if self.scan not in ("fixed", "random"):
            raise ValueError(f"scan must be 'fixed' or 'random', got {self.scan!r}")
        blocks = {
            tuple(key) if isinstance(key, range) else key: as_update(key, update)
            for key, update in self.blocks.items()
        }
        object.__setattr__(self, "blocks", blocks)

    @property
    def depth(self) -> Depth:
        depths = [update.depth for update in self.blocks.values() if isinstance(update, Kernel)]
        deepest = max([Depth.SCALES, *depths]) if self.blocks else Depth.MODES
        # Models with exact conditionals are mostly hierarchies, whose joint mode is degenerate.
        return Depth.SCALES if deepest == Depth.MODE and len(depths) < len(self.blocks) else deepest

    @property
    def checks_peak(self) -> bool:
        """Exact conditionals and slices do enter the neck of a funnel."""
        return all(isinstance(u, Kernel) and u.checks_peak for u in self.blocks.values())

    @property
    def maps_recognised_bounds(self) -> bool:
        return True

    @property
    def starts_as_given(self) -> bool:
        """Without blocks, it is the default kernel for a model with integers."""
        return bool(self.blocks)

    @property
    def uses_gradient(self) -> bool:
        kernels = [update for update in self.blocks.values() if isinstance(update, Kernel)]
        return not self.blocks or any(kernel.uses_gradient for kernel in kernels)

    def walls(self, layout: Layout) -> np.ndarray:
        walls = np.zeros(layout.size, dtype=bool)
        for key, update in self.blocks.items():
            indices = indices_of(key, layout)
            if isinstance(update, Block):
                walls[indices] = True
            elif update.box is not None and len(update.box[0]) == len(indices):
                walls[indices] |= np.isinf(update.box).all(axis=0)
            else:
                walls[indices] |= update.in_user_units
        return walls

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> "GibbsTuner":
        return GibbsTuner(self, setting, streams, memory)


def as_update(key: Any, update: Any) -> Kernel | Block:
    if isinstance(update, Gibbs):
        raise TypeError(f"block {key!r} is a Gibbs kernel itself; list its blocks with the others")
    if isinstance(update, Kernel | Block):
        return update
    if isinstance(update, type) or not callable(update):
        raise TypeError(
            f"block {key!r} needs a function (parameters, rng), one of fastmcmc.blocks, or a "
            f"kernel such as Slice() or Metropolis(proposal); got {update!r}"
        )
    return Conditional(update)


class GibbsTuner(CompositeTuner):
    def __init__(
        self, kernel: Gibbs, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None
    ) -> None:
        # A resumed run must choose the same blocks, even if its target now costs more or less.
        own: dict[str, Any] = dict(memory or {"work": setting.target.work})
        left, listed, walked = left_out(setting, kernel.blocks, own["work"])
        if not memory:
            own["peaks"] = scanned(setting, walked)
        setting = replace(setting, survey=with_peaks(setting.survey, own["peaks"]))
        self.given, self.setting, self.streams = kernel, setting, streams
        self.blocks = {**kernel.blocks, **default_blocks(setting, left, listed, walked)}
        self.sites: dict[str, Site] = {}
        self.exact: dict[str, tuple[Block, list[Any]]] = {}
        children: dict[str, Tuner] = {}
        memories = own.pop("children", {})
        point = setting.space.to_parameters(setting.survey.regions[0].position[None])[0]
        spawned = child_streams(streams, len(self.blocks))
        for (key, update), block_streams in zip(self.blocks.items(), spawned, strict=True):
            site = site_of(key, setting.space, setting.support, self.sites)
            self.sites[site.label] = site
            if isinstance(update, Kernel):
                saved = dict(memories[site.label]) if memory else None
                children[site.label] = update.tuner(
                    block_setting(setting, site), block_streams, saved
                )
            elif setting.evaluate is None:
                raise ValueError(
                    f"block {site.label!r} draws from a conditional of the posterior itself, so it "
                    "cannot run inside another kernel; give it a kernel, such as Slice()"
                )
            else:
                updates = update.updates(site, len(streams), point, setting.target.native)
                self.exact[site.label] = update, updates
        super().__init__(children, own)

    def assemble(self) -> list[Unit]:
        target, space = self.setting.target, self.setting.space
        dimension, width = target.dimension, target.width

        def member(label: str, chain: int) -> Any:
            if label in self.exact:
                return self.exact[label][1][chain]
            child = self.children[label].units[chain]
            return View(child, self.sites[label].coordinates, dimension, width)

        return [
            Sweep(
                dimension,
                width,
                stream,
                {label: member(label, chain) for label in self.sites},
                space.first_column,
                space.layout.describe,
            )
            for chain, stream in enumerate(self.streams)
        ]

    def kernel(self) -> Gibbs:
        blocks = dict(self.blocks)
        for key, (label, site) in zip(self.blocks, self.sites.items(), strict=True):
            if label in self.children:
                blocks[key] = replace(self.children[label].kernel(), box=site.own.box)
        return Gibbs(blocks, scan=self.given.scan)

    def warm_up(self, steps: int | None) -> Iterator[int]:
        self.verify(self.points(1))
        yield from self.settle([child.warm_up(steps) for child in self.children.values()], steps)
        if steps != 0:
            self.verify(self.points(CHECKED_POINTS))
            self.own["checked"] = True

    def settle(self, schedules: list[Iterator[int]], steps: int | None) -> Iterator[int]:
        """Run the children's warm-ups, and go on until all the parameters have settled."""
        for unit in self.units:
            unit.random_scan = False  # so that each child takes the steps that it asked for

        def give_up() -> None:
            """The children would wait in vain too."""
            for schedule in schedules:
                if isinstance(schedule, Generator):
                    schedule.close()

        discrete = self.setting.space.discrete
        own = windows(self, self.own, steps, discrete, needed=50, give_up=give_up)
        return self.run_together([*schedules, own])

    def begin_sampling(self) -> None:
        super().begin_sampling()
        for unit in self.units:
            unit.random_scan = self.given.scan == "random"

    def points(self, count: int) -> Array:
        """The parameters of the last `count` chains."""
        space = self.setting.space
        rows = np.array([unit.rows[0] for unit in self.units[-count:]])
        return rows[:, space.first_column :][:, : space.layout.size]

    def verify(self, points: Array) -> None:
        """Check each exact block, with the other parameters held at each of `points`."""
        stream, target = self.streams[0][[1, 2, 0, 3]], self.setting.target
        for label, (block, updates) in self.exact.items():
            for point in points if block.check else ():
                assert self.setting.evaluate is not None
                joint = Joint(
                    self.sites[label],
                    np.array(point),
                    self.setting.evaluate,
                    stream,
                    as_generator(stream),
                    target.native,
                )
                block.verify(updates[0], joint)

    def try_harder(self, evidence: Evidence) -> Iterator[int] | None:
        wishes = [
            child.try_harder(block_evidence(evidence, self.sites[label]))
            for label, child in self.children.items()
        ]
        schedules = [schedule for schedule in wishes if schedule is not None]
        return self.settle(schedules, None) if schedules else None

    def doubts(self, evidence: Evidence) -> list[str]:
        if not self.own.get("checked"):
            self.verify(evidence.draws[-CHECKED_POINTS:, -1])
            self.own["checked"] = True
        return [
            f"In block {label!r}: {doubt}"
            for label, child in self.children.items()
            for doubt in child.doubts(block_evidence(evidence, self.sites[label]))
        ]

    def notes(self) -> list[str]:
        labels = list(self.sites)[len(self.given.blocks) :]
        chosen = [f"{type(self.children[name].kernel()).__name__} for {name}" for name in labels]
        notes = [f"Gibbs blocks were chosen: {'; '.join(chosen)}."] if chosen else []
        for label, child in self.children.items():
            notes += [f"In block {label!r}: {note}" for note in child.notes()]
        return notes
