"""The kernel that `sample` uses when none is given: NUTS or the Metropolis mixture.

The choice rests on counted work in nominal nanoseconds, never on the clock, so a seed fixes it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.adaptation.metric import rank_work
from fastmcmc.kernels import divergences
from fastmcmc.kernels.contract import Evidence, Kernel, Setting, Tuner
from fastmcmc.kernels.default_mixture import default_mixture
from fastmcmc.kernels.hamiltonian import NUTS
from fastmcmc.optimize.survey import Depth

GRADIENT, MIXTURE = "NUTS", "the Metropolis mixture"
MANY_DIMENSIONS = 40  # above which NUTS is tried first
SHORTEST_TRIALS = 200  # steps of a warm-up of given length that has room to try both
BLOCK_WORK = 5e5  # nominal nanoseconds of learning after a block
TRIAL_SHARE = 0.25  # of the work that one kernel would need, which a trial of the other may take
# Effective draws per step that the mixture reaches only where its fit is close. In a funnel it
# stays well below, and can be wrong with no sign; NUTS gives one, by diverging.
NEAR_GAUSSIAN = 0.1
ALARMING_RATE = 0.02  # of divergences in a trial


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

    @property
    def uses_gradient(self) -> bool:
        return True

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> Tuner:
        if setting.space.discrete.any():
            from fastmcmc.kernels.gibbs import Gibbs  # which leaves its real parameters to this

            return Gibbs().tuner(setting, streams, memory)
        return AutomaticTuner(setting, streams, memory)


class Trial:
    """A kernel's warm-up, which can be left off and taken up again."""

    def __init__(self, tuner: Any) -> None:
        self.tuner, self.blocks = tuner, tuner.warm_up(None)
        self.pending: int | None = None
        self.finished, self.spent = False, 0.0

    @property
    def draw_work(self) -> float:
        """For each effective draw."""
        efficiency = self.tuner.efficiency
        return self.tuner.step_work / efficiency if efficiency else math.inf


class AutomaticTuner(Tuner):
    """Stands for the tuner of whichever kernel is running."""

    def __init__(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None
    ) -> None:
        self.setting, self.streams = setting, streams
        self.trials: dict[str, Trial] = {}
        self.room = math.inf  # steps that trials may still take
        # "open": the mixture was chosen without a trial of NUTS, which may yet take over.
        self.own: dict[str, Any] = {
            "name": MIXTURE,
            "reason": None,
            "open": True,
            "divergence_rate": 0.0,
        }
        if memory:
            self.own = {key: memory[key] for key in self.own}
        elif not setting.target.has_gradient:
            self.own |= {"reason": "there is no gradient", "open": False}
        elif len(setting.survey.modes) > 1:
            self.own |= {"reason": "it hops between the modes that were found", "open": False}
        elif setting.target.dimension > MANY_DIMENSIONS:
            self.own["name"] = GRADIENT
        self.add_trial(self.own["name"], dict(memory["chosen"]) if memory else None)

    def add_trial(self, name: str, memory: dict[str, Any] | None = None) -> None:
        kernel = NUTS() if name == GRADIENT else default_mixture(len(self.setting.survey.modes))
        self.trials[name] = Trial(kernel.tuner(self.setting, self.streams, memory))

    @property
    def chosen(self) -> Any:
        return self.trials[self.own["name"]].tuner

    @property
    def units(self) -> list[Any]:  # type: ignore[override]
        return self.chosen.units

    @property
    def memory(self) -> dict[str, Any]:  # type: ignore[override]
        return self.own | {"chosen": dict(self.chosen.memory)}

    @property
    def efficiency(self) -> float | None:
        return self.chosen.efficiency

    def kernel(self) -> Kernel:
        return self.chosen.kernel()

    def switch(self, name: str, reason: str | None = None) -> Trial:
        """Go on with the other kernel, from where the chains are."""
        earlier = self.units
        if name not in self.trials:
            self.add_trial(name)
        self.own |= {"name": name, "reason": reason}
        for old, new in zip(earlier, self.units, strict=True):
            if new is not old:
                new.state["stream"][:] = old.state["stream"]
                new.place(old.rows)
        return self.trials[name]

    def run(self, name: str, enough: Callable[[Trial], bool]) -> Iterator[int]:
        """Go on with a trial until it is over, or has shown `enough`."""
        trial = self.switch(name)
        while not trial.finished and not enough(trial):
            steps = trial.pending or next(trial.blocks)
            if steps > self.room:
                trial.pending = steps
                return
            self.room -= steps
            yield steps
            trial.pending = next(trial.blocks, None)
            trial.finished = trial.pending is None
            trial.spent += BLOCK_WORK + steps * len(self.units) * trial.tuner.step_work

    def warm_up(self, steps: int | None) -> Iterator[int]:
        if self.own["reason"] is None and steps is not None and steps < SHORTEST_TRIALS:
            self.switch(GRADIENT, "warm-up was too short to compare kernels")
        elif self.own["reason"] is None:
            self.room = room = math.inf if steps is None else 2 * steps // 3
            yield from self.compare()
            if steps is None:
                reason = self.own["reason"]
                yield from self.run(self.own["name"], lambda _: False)
                self.own["reason"] = reason
                return
            steps -= int(room - self.room)
        yield from self.chosen.warm_up(steps)

    def least_gradient_work(self) -> float:
        """What NUTS would need in all if the posterior were Gaussian."""
        target = self.setting.target
        leapfrog = target.gradient_work + rank_work(target.dimension, 0)
        step = 3 * target.dimension**0.25 * leapfrog
        return 3 * BLOCK_WORK + step * (2 * self.setting.target_ess + 40 * len(self.units))

    def compare(self) -> Iterator[int]:
        goal, dimension = self.setting.target_ess, self.setting.target.dimension
        rival = math.inf  # what the mixture would need
        if dimension <= MANY_DIMENSIONS:
            least = self.least_gradient_work()
            yield from self.run(MIXTURE, lambda t: t.spent > TRIAL_SHARE * least and not close(t))
            mixture = self.trials[MIXTURE]
            rival = goal * mixture.draw_work
            if close(mixture) and rival < least:
                self.switch(MIXTURE, "it fits the posterior so closely that gradients cannot pay")
                return

        yield from self.run(GRADIENT, is_misled)
        nuts, self.own["open"] = self.trials[GRADIENT], False
        rate, needed = nuts.tuner.memory["divergence_rate"], goal * nuts.draw_work
        if is_misled(nuts):
            self.own["divergence_rate"] = rate
            self.switch(MIXTURE, "the gradient misleads, as it does at steps and on plateaus")
        elif MIXTURE not in self.trials:
            self.switch(GRADIENT, f"in {dimension:,} dimensions, gradients pay")
        elif rate > 0 and not close(mixture):
            self.switch(GRADIENT, "the posterior is hard, and its divergences can reveal a bias")
        else:
            if rival < 4 * needed:
                yield from self.run(MIXTURE, lambda t: t.spent > TRIAL_SHARE * needed)
            ratio = mixture.draw_work / nuts.draw_work
            if ratio < 1 and close(mixture) and rate < ALARMING_RATE:
                self.switch(MIXTURE, f"in warm-up, NUTS took {1 / ratio:.1f} times the work")
            elif 1 <= ratio < math.inf:
                self.switch(GRADIENT, f"in warm-up, Metropolis took {ratio:.1f} times the work")
            else:
                self.switch(GRADIENT, "in warm-up, no proposal fitted the posterior closely")

    def begin_sampling(self) -> None:
        self.trials = {self.own["name"]: self.trials[self.own["name"]]}
        self.chosen.begin_sampling()

    def try_harder(self, evidence: Evidence) -> Iterator[int] | None:
        if self.own["name"] == GRADIENT:
            if not (divergences.cast_doubt(evidence) and divergences.mostly_undefined(evidence)):
                return self.chosen.try_harder(evidence)
            self.switch(MIXTURE, "the gradient is not finite in part of the posterior")
        elif self.own["open"] and evidence.ess < NEAR_GAUSSIAN / 4 * evidence.log_prob.size:
            self.switch(GRADIENT, "the Metropolis mixture fitted worse than warm-up had shown")
        else:
            return self.chosen.try_harder(evidence)
        self.own["open"] = False
        return self.chosen.warm_up(None)

    def doubts(self, evidence: Evidence) -> list[str]:
        doubts, rate = self.chosen.doubts(evidence), self.own["divergence_rate"]
        if rate >= ALARMING_RATE:
            doubts.append(
                f"In warm-up, {rate:.0%} of the trajectories of NUTS diverged, and the kernel that "
                "took over may miss the same narrow region. Reparameterise the model: write a "
                "hierarchy in non-centred form (theta = mu + tau * z)."
            )
        return doubts

    def notes(self) -> list[str]:
        name, reason = self.own["name"], self.own["reason"]
        if name == GRADIENT:
            name = f"{name} with a {self.chosen.memory['metric'].form} metric"
        return [f"Chose {name}: {reason or 'warm-up was cut short'}.", *self.chosen.notes()]


def close(mixture: Trial) -> bool:
    return (mixture.tuner.efficiency or 0) >= NEAR_GAUSSIAN


def is_misled(nuts: Trial) -> bool:
    return nuts.tuner.memory["windows"] >= 3 and nuts.tuner.is_misled
