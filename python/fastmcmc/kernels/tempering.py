"""Non-reversible parallel tempering, and how its ladder is tuned.

Rungs are moved until every pair refuses swaps equally often, as in Syed, Bouchard-Côté,
Deligiannidis and Doucet (2022), "Non-reversible parallel tempering: a scalable highly parallel
MCMC scheme".
"""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fastmcmc.adaptation.schedules import doubling
from fastmcmc.arguments import Array, as_count, as_floats
from fastmcmc.ellipse import Ellipse
from fastmcmc.kernels.composite import CompositeTuner, Viewed, child_streams
from fastmcmc.kernels.contract import Evidence, Kernel, Setting, Tuner
from fastmcmc.kernels.default_mixture import default_mixture
from fastmcmc.kernels.metropolis import Metropolis
from fastmcmc.kernels.references import Broad, prior_target
from fastmcmc.kernels.windows import watched
from fastmcmc.optimize.survey import Depth, Peak, Survey
from fastmcmc.parameters.layout import Layout
from mcmc_core.kernels.tempering import Ladder

FIRST_RUNGS, MOST_RUNGS = 8, 200
FIRST_ROUND, LONGEST_ROUND = 40, 2000  # steps
SEARCH_EFFORT = 20  # a ladder costs about this many plain runs, and its search keeps its share
FEWEST_ROUNDS, MOST_ROUNDS = 4, 9
# Round trips of all chains together. A mode that draws one in n of the reference's points is met
# about once in n trips, so a native function gets as many as a second of counted work buys.
FEWEST_TRIPS, MOST_TRIPS, TRIP_WORK = 200, 20_000, 1e9


@dataclass(frozen=True, eq=False)
class Tempering(Kernel):
    """Runs `kernel` on a ladder of densities between an easy reference and the posterior.

    Points travel from the reference to the posterior and back, and so find every mode that the
    reference covers, each with its right weight. `fastmcmc.evidence.stepping_stone` reads the
    evidence from the result.

    Args:
        kernel: Moves each rung; by default a Metropolis mixture. A tuned ladder has one per rung.
        reference: The log prior, as a function of the parameters alone. Without it, the reference
            is uniform between bounds, and otherwise a wide Student-t around the modes found.
        rungs: Their number, or their inverse temperatures, rising from 0 to 1.
        round_trips: That the chains must make between them before the run counts as converged.
            By default 200, and a native function goes on to 20,000 if that takes about a second.
    """

    kernel: Any = None
    _: KW_ONLY
    reference: Any = None
    rungs: Any = None
    round_trips: int | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(kernel, Kernel) for kernel in self.kernels):
            raise TypeError(
                f"kernel must be a kernel; a prior goes in reference=. Got {self.kernel!r}"
            )
        if np.ndim(self.rungs):
            betas = as_floats(self.rungs, "rungs")
            if (
                betas.ndim > 1
                or len(betas) < 2
                or betas[[0, -1]].tolist() != [0, 1]
                or np.diff(betas).min() <= 0
            ):
                raise ValueError(f"rungs must rise from 0 to 1, got {self.rungs!r}")
        elif self.rungs is not None and as_count(self.rungs, "rungs", least=2) > MOST_RUNGS:
            raise ValueError(f"rungs must be at most {MOST_RUNGS}, got {self.rungs}")
        if self.round_trips is not None:
            as_count(self.round_trips, "round_trips")
        if len(self.kernels) not in (1, np.size(self.rungs)):
            raise ValueError("a kernel for each rung needs their inverse temperatures in rungs=")

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        if self.kernel is None:
            return (default_mixture(1),)
        return tuple(self.kernel) if isinstance(self.kernel, tuple | list) else (self.kernel,)

    @property
    def depth(self) -> Depth:
        if self.reference is None or not np.ndim(self.rungs):
            return Depth.MODES
        return max(kernel.depth for kernel in self.kernels)

    def search_effort(self, native: bool) -> float:
        return SEARCH_EFFORT * (10 if native and self.round_trips is None else 1)

    @property
    def in_user_units(self) -> bool:
        return self.kernels[-1].in_user_units

    def walls(self, layout: Layout) -> np.ndarray:
        return self.kernels[-1].walls(layout)

    @property
    def maps_recognised_bounds(self) -> bool:
        return not self.in_user_units

    @property
    def uses_gradient(self) -> bool:
        return self.kernels[-1].uses_gradient

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> "TemperingTuner":
        if not (
            self.reference is None or isinstance(self.reference, Broad) or callable(self.reference)
        ):
            raise TypeError(f"reference must be a log prior function, got {self.reference!r}")
        if setting.space.discrete.any() and not isinstance(self.kernels[-1], Metropolis):
            raise ValueError("with Integer() parameters, Tempering needs a Metropolis kernel")
        return TemperingTuner(self, setting, streams, memory)


class TemperingTuner(CompositeTuner):
    """Warm-up goes in rounds. After each, the rungs move, and inherit their neighbours' tuning."""

    def __init__(
        self,
        kernel: Tempering,
        setting: Setting,
        streams: np.ndarray,
        memory: dict[str, Any] | None,
    ) -> None:
        self.given, self.setting, self.streams = kernel, setting, streams
        self.prior = prior_target(kernel.reference, setting) if callable(kernel.reference) else None
        if memory:
            self.build(
                {key: memory[key] for key in memory.keys() - {"children"}}, memory["children"]
            )
            return
        broad = kernel.reference if isinstance(kernel.reference, Broad) else Broad.around(setting)
        if np.ndim(kernel.rungs):
            betas = as_floats(kernel.rungs, "rungs")
        else:
            # Between Gaussians, evenly refused swaps need precisions that rise geometrically.
            ratio = np.max(broad.widths / setting.survey.regions[0].ellipse.scales) ** 2
            precisions = np.geomspace(1, max(ratio, 2), int(kernel.rungs or FIRST_RUNGS))
            betas = (precisions - 1) / (precisions[-1] - 1)
        self.build({"betas": betas, "broad": broad, "barrier": None}, {})

    def build(self, own: dict[str, Any], memories: dict[str, Any]) -> None:
        """The children, and the ladders that are made of them."""
        betas, kernels, target = own["betas"], self.given.kernels, self.setting.target
        self.reference = self.prior or own["broad"].target()
        viewed = Viewed(target, target.dimension, target.width + 1, self.reference.has_gradient)
        streams, children = child_streams(self.streams, len(betas)), {}
        for k in range(self.prior is None, len(betas)):
            setting = replace(
                self.setting,
                target=viewed,
                survey=self.picture(betas[k], own["broad"]),
                target_ess=self.setting.target_ess / len(betas),
                evaluate=None,
                conditionals=None,
            )
            memory = memories.get(str(k))
            children[str(k)] = kernels[k % len(kernels)].tuner(
                setting, streams[k], memory and dict(memory)
            )
        super().__init__(children, own)

    def picture(self, beta: float, broad: Broad) -> Survey:
        """What a rung would be if the posterior and the reference were both Gaussian."""
        if beta == 1:
            return self.setting.survey
        region = self.setting.survey.regions[0]
        sharp, wide = beta / region.ellipse.scales**2, (1 - beta) / broad.widths**2
        centre = (sharp * region.position + wide * broad.centres) / (sharp + wide)
        peak = Peak(centre, region.value, Ellipse.from_scales((sharp + wide) ** -0.5))
        return Survey((peak,), (peak,))

    def assemble(self) -> list[Any]:
        target, betas = self.setting.target, self.own["betas"]
        direct = [None] * (self.prior is None)
        return [
            Ladder(
                target.dimension,
                target.width,
                stream,
                direct + [child.units[chain] for child in self.children.values()],
                betas,
                self.reference.fork(min(8, len(betas))),
            )
            for chain, stream in enumerate(self.streams)
        ]

    @property
    def top(self) -> Tuner:
        return self.children[str(len(self.own["betas"]) - 1)]

    def kernel(self) -> Tempering:
        kernels = [child.kernel() for child in self.children.values()]
        reference = self.own["broad"] if self.prior is None else self.given.reference
        kernels = kernels[:1] * (self.prior is None) + kernels
        return replace(
            self.given, kernel=tuple(kernels), reference=reference, rungs=self.own["betas"]
        )

    def warm_up(self, steps: int | None) -> Iterator[int]:
        rounds = list(doubling(FIRST_ROUND, LONGEST_ROUND, steps)) if steps is not None else None
        lengths = doubling(FIRST_ROUND, LONGEST_ROUND, steps)
        settled = False
        for index, length in enumerate(lengths, 1):
            histories = []
            for block in super().warm_up(length):
                yield watched(self, block)
                histories += [unit.history for unit in self.units]
            pairs, dimension = len(self.own["betas"]) - 1, self.setting.target.dimension
            refusals = np.vstack([history[:, -pairs:] for history in histories]).mean(axis=0)
            self.own["barrier"] = float(refusals.sum())
            if index == len(rounds) if rounds else settled or index == MOST_ROUNDS:
                return  # so the last round's tuning is for the rungs as they stay
            draws = np.vstack([history[:, :dimension] for history in histories])
            settled = self.move_rungs(refusals, draws) and index >= FEWEST_ROUNDS - 1

    def move_rungs(self, refusals: Array, draws: Array) -> bool:
        """Returns whether they were already about right."""
        old, broad, given = self.own["betas"], self.own["broad"], self.given
        if given.reference is None:
            broad = broad.covering(draws)
        # Swaps refused because the target is -inf at the reference's draws do not thin out.
        barrier = np.append(0, np.cumsum(refusals + 1e-3))
        wanted = min(math.ceil(2.2 * barrier[-1]) + 1, MOST_RUNGS)
        count = max(wanted, 3) if given.rungs is None and abs(wanted - len(old)) > 1 else len(old)
        betas = old if np.ndim(given.rungs) else spaced_rungs(old, barrier, count)
        nearest = np.abs(np.interp(betas, old, barrier)[:, None] - barrier[1:]).argmin(axis=1) + 1
        nearest[0], nearest[-1] = 0, len(old) - 1
        memories = {
            str(k): self.children[str(j)].memory
            for k, j in enumerate(nearest)
            if str(j) in self.children
        }
        rows = [unit.rung_rows[nearest] for unit in self.units]
        steady = bool((broad.scales <= 1.2 * self.own["broad"].scales).all())
        self.streams = np.array([unit.state["stream"] for unit in self.units])
        self.build(self.own | {"betas": betas, "broad": broad}, memories)
        for unit, rung_rows in zip(self.units, rows, strict=True):
            unit.place(rung_rows)
        even = refusals[1:].max(initial=0) < 0.15 + refusals.mean()
        return steady and (np.ndim(given.rungs) > 0 or (even and count == len(old)))

    @property
    def efficiency(self) -> float | None:
        return self.top.efficiency

    def shortfall(self, evidence: Evidence) -> float:
        trips, target = max(evidence.totals["round_trips"], 1), self.setting.target
        if self.given.round_trips or not target.native:
            return self.trips_needed / trips
        rung_steps = evidence.steps * len(self.units) * len(self.own["betas"])
        work = rung_steps * getattr(self.top, "step_work", target.work + 100)
        return max(self.trips_needed / trips, min(MOST_TRIPS / trips, TRIP_WORK / work))

    @property
    def trips_needed(self) -> int:
        return self.given.round_trips or FEWEST_TRIPS

    def doubts(self, evidence: Evidence) -> list[str]:
        doubts = self.top.doubts(evidence)
        if evidence.totals["round_trips"] < self.trips_needed:
            doubts.append(
                f"Only {evidence.totals['round_trips']:.0f} round trips between the reference and "
                f"the posterior were made, of the {self.trips_needed} that it takes to trust "
                "the weights of modes. Run for longer, or give more rungs or a closer reference."
            )
        return doubts

    def notes(self) -> list[str]:
        rungs, barrier = len(self.own["betas"]), self.own["barrier"]
        refused = (
            f"; {barrier / (rungs - 1):.0%} of swaps are refused" if barrier is not None else ""
        )
        return [f"Tempering with {rungs} rungs{refused}."]


def spaced_rungs(betas: Array, barrier: Array, count: int) -> Array:
    """`count` rungs that divide the cumulative `barrier` at `betas` evenly.

    Rungs crowd towards 0 over many orders of magnitude, so they are interpolated on a log scale.
    """
    offset = betas[1] / 3
    logs = np.interp(np.linspace(0, barrier[-1], count), barrier, np.log(betas + offset))
    return np.array([0.0, *np.maximum(np.exp(logs[1:-1]) - offset, 1e-300), 1.0])
