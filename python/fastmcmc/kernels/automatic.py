"""The kernel for real parameters when none is given: NUTS or the Metropolis mixture.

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
from fastmcmc.kernels.metropolis import TAIL_ESS
from fastmcmc.kernels.nuts import NUTS
from fastmcmc.optimize.survey import Depth

GRADIENT, MIXTURE = "NUTS", "the Metropolis mixture"
SHORTEST_TRIALS = 200  # steps of a warm-up of given length that has room to try both
BLOCK_WORK = 5e5  # nominal nanoseconds of learning after a block
JUDGING_WORK = 30  # to store one number of a draw, and to find its R-hat and ESS
CURVED_HOPE = 0.4  # of its efficiency on a Gaussian, the most that the mixture keeps elsewhere
SKEW_COST = 2.2  # how much more a skewed posterior slows NUTS than it slows the mixture
SKEW_DIMENSIONS = 5  # in more, the mixture seldom fits a skewed posterior closely
SKEW_DRAWS, SKEW_REACH = 256, 1.3  # points that look for skew, and their spread in Laplace widths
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
        return AutomaticTuner(setting, streams, memory)


class Trial:
    """A kernel's warm-up, which can be left off and taken up again."""

    def __init__(self, tuner: Any) -> None:
        self.tuner, self.blocks = tuner, tuner.warm_up(None)
        self.pending: int | None = None
        self.finished, self.spent = False, 0.0

    def restart(self) -> None:
        """Warm up once more, from what was learnt."""
        self.blocks, self.finished = self.tuner.warm_up(None), False

    @property
    def draw_work(self) -> float:
        """For each effective draw."""
        efficiency = self.tuner.efficiency
        work = self.tuner.step_work + JUDGING_WORK * self.tuner.dimension
        return work / efficiency if efficiency else math.inf

    @property
    def is_plain(self) -> bool:
        """Whether NUTS found the posterior nearly Gaussian, or slowed by walls alone."""
        return self.tuner.memory["gaussian"] or self.tuner.memory["walled"]


class AutomaticTuner(Tuner):
    """Stands for the tuner of whichever kernel is running."""

    def __init__(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None
    ) -> None:
        self.setting, self.streams = setting, streams
        self.hopes = work_on_a_gaussian(setting)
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
        elif self.hopes[GRADIENT] <= self.hopes[MIXTURE]:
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

    def switch(self, name: str) -> Trial:
        """Go on with this kernel, from where the chains are."""
        earlier = self.units
        if name not in self.trials:
            self.add_trial(name)
        self.own["name"] = name
        for old, new in zip(earlier, self.units, strict=True):
            if new is not old:
                new.state["stream"][:] = old.state["stream"]
                new.place(old.rows)
        return self.trials[name]

    def choose(self, name: str, reason: str) -> None:
        self.switch(name)
        self.own["reason"] = reason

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
            self.choose(GRADIENT, "warm-up was too short to compare kernels")
        elif self.own["reason"] is None and steps is not None:
            self.room = room = 2 * steps // 3
            yield from self.compare()
            steps -= int(room - self.room)
        elif self.own["reason"] is None:
            yield from self.compare()
            if self.own["name"] == GRADIENT:
                yield from self.run(GRADIENT, is_misled)
                self.fall_back_if_misled()
            yield from self.run(self.own["name"], lambda _: False)
            return
        yield from self.chosen.warm_up(steps)

    def fall_back_if_misled(self) -> bool:
        nuts = self.trials[GRADIENT]
        if is_misled(nuts):
            self.own["divergence_rate"] = nuts.tuner.memory["divergence_rate"]
            self.choose(MIXTURE, "the gradient misleads, as it does at steps and on plateaus")
        return is_misled(nuts)

    def compare(self) -> Iterator[int]:
        """Try first the kernel that should need less work, and the other only if it could win."""
        goal, hopes = self.setting.target_ess, self.hopes
        is_small = self.setting.target.dimension <= SKEW_DIMENSIONS
        could_tip = is_small and hopes[MIXTURE] < SKEW_COST * hopes[GRADIENT]
        cost = SKEW_COST if could_tip and is_skewed(self.setting) else 1
        if hopes[MIXTURE] < cost * hopes[GRADIENT]:
            yield from self.try_mixture(cost * hopes[MIXTURE] / 2)
            mixture = self.trials[MIXTURE]
            if close(mixture) and goal * mixture.draw_work < cost * hopes[GRADIENT]:
                self.choose(MIXTURE, "it fits the posterior so closely that gradients cannot pay")
                return

        yield from self.run(GRADIENT, lambda trial: is_misled(trial) or self.is_outdone(trial))
        nuts, self.own["open"] = self.trials[GRADIENT], False
        rate, needed = nuts.tuner.memory["divergence_rate"], goal * nuts.draw_work
        tried = self.trials.get(MIXTURE)
        if self.fall_back_if_misled():
            return
        if not tried and needed < hopes[MIXTURE] / (1 if nuts.is_plain else CURVED_HOPE):
            self.choose(GRADIENT, "it needs less work than the Metropolis mixture could")
        elif rate >= ALARMING_RATE or (rate and not (tried and close(tried))):
            self.choose(GRADIENT, "it diverged in warm-up, and only it can show if that matters")
        else:
            if not tried or goal * tried.draw_work < 4 * needed:
                yield from self.challenge(nuts)
            mixture = self.trials[MIXTURE]
            ratio = mixture.draw_work / nuts.draw_work
            if ratio < 1 and (close(mixture) or nuts.tuner.memory["walled"]):
                self.choose(MIXTURE, f"in warm-up, NUTS took {1 / ratio:.1f} times the work")
            elif 1 <= ratio < math.inf:
                self.choose(GRADIENT, f"in warm-up, Metropolis took {ratio:.1f} times the work")
            else:
                self.choose(GRADIENT, "in warm-up, no proposal fitted the posterior closely")

    def try_mixture(self, most: float) -> Iterator[int]:
        """Until it has spent `most` without a close fit. A near miss may be one stuck chain."""
        yield from self.run(MIXTURE, lambda trial: trial.spent > most and not close(trial))
        mixture = self.trials[MIXTURE]
        if mixture.finished and not close(mixture) and close(mixture, share=0.5):
            mixture.restart()
            most += mixture.spent
            yield from self.run(MIXTURE, lambda trial: trial.spent > most)

    def is_outdone(self, nuts: Trial) -> bool:
        """Whether it is so slow that the mixture is worth a trial before it is tuned further."""
        memory, needed = nuts.tuner.memory, self.setting.target_ess * nuts.draw_work
        if nuts.tuner.is_misled and not memory["walled"]:
            return False  # one more window settles that, and then no comparison is needed
        # No tuning removes a wall. Otherwise, divergences are reason enough to see it through.
        margin = (
            2 if memory["walled"] else math.inf if memory["divergence_rate"] else 1 / CURVED_HOPE
        )
        return memory["windows"] >= 2 and needed > margin * self.hopes[MIXTURE]

    def challenge(self, nuts: Trial) -> Iterator[int]:
        """Try the mixture. One chain that sticks in a tail spoils a trial, so it may get two."""
        most = TRIAL_SHARE * self.setting.target_ess * nuts.draw_work
        mixture = self.switch(MIXTURE)
        if not nuts.tuner.memory["gaussian"]:
            mixture.tuner.least_ess = TAIL_ESS
        yield from self.run(MIXTURE, lambda trial: trial.spent > most)
        if mixture.finished and mixture.draw_work > nuts.draw_work and self.is_outdone(nuts):
            mixture.restart()
            yield from self.run(MIXTURE, lambda trial: trial.spent > most)

    def begin_sampling(self) -> None:
        self.trials = {self.own["name"]: self.trials[self.own["name"]]}
        self.chosen.begin_sampling()

    def try_harder(self, evidence: Evidence) -> Iterator[int] | None:
        steps = len(self.units) * evidence.steps
        if self.own["name"] == GRADIENT:
            if not (divergences.cast_doubt(evidence) and divergences.mostly_undefined(evidence)):
                return self.chosen.try_harder(evidence)
            real = evidence.statistics["divergent"] * (1 - evidence.statistics["blocked"])
            self.own["divergence_rate"] = float(real.mean())
            self.choose(MIXTURE, "the gradient is not finite in part of the posterior")
        elif self.own["open"] and evidence.ess < NEAR_GAUSSIAN / 4 * steps:
            self.choose(GRADIENT, "the Metropolis mixture fitted worse than warm-up had shown")
        else:
            return self.chosen.try_harder(evidence)
        self.own["open"] = False
        return self.chosen.warm_up(None)

    def doubts(self, evidence: Evidence) -> list[str]:
        doubts, rate = self.chosen.doubts(evidence), self.own["divergence_rate"]
        if rate >= ALARMING_RATE:
            doubts.append(
                f"{rate:.0%} of the trajectories of NUTS diverged, and the kernel that took over "
                "may miss the same narrow region. Reparameterise the model: write a hierarchy in "
                "non-centred form (theta = mu + tau * z)."
            )
        return doubts

    def rules_out_necks(self, evidence: Evidence) -> bool:
        return self.chosen.rules_out_necks(evidence)

    def notes(self) -> list[str]:
        name, reason = self.own["name"], self.own["reason"]
        if name == GRADIENT:
            name = f"{name} with a {self.chosen.memory['metric'].form} metric"
        return [f"Chose {name}: {reason or 'warm-up was cut short'}.", *self.chosen.notes()]


def work_on_a_gaussian(setting: Setting) -> dict[str, float]:
    """What each kernel needs, warm-up included, where it does best. The constants are fitted."""
    target, size, goal = setting.target, setting.target.dimension, setting.target_ess
    leapfrogs = 3 if size < 50 else 2.2 * size**0.25
    trajectory = leapfrogs * (target.gradient_work + rank_work(size, 0)) + JUDGING_WORK * size
    proposal = target.work + 60 + (8 + JUDGING_WORK) * size + 0.35 * size**2
    proposals = (goal + 100 + 20 * size) * (1.8 + size / 14)
    return {
        GRADIENT: 2 * BLOCK_WORK + (1.5 * goal + 300) * trajectory,
        MIXTURE: 6 * BLOCK_WORK + 1e4 * size**2 + proposals * proposal,
    }


def is_skewed(setting: Setting) -> bool:
    """Whether the log density strays by over 1 from its Laplace approximation, if cheap to see."""
    if setting.evaluate is None or not setting.target.native:
        return False
    peak, size = setting.survey.regions[0], setting.target.dimension
    deviates = SKEW_REACH * setting.rng.standard_normal((SKEW_DRAWS, size))
    values = setting.evaluate(peak.position + peak.ellipse.colour(deviates), tolerant=True)[:, size]
    errors = values + np.square(deviates).sum(axis=1) / 2
    return not np.abs(errors).max() < 1e100 or errors.std() > 1


def close(mixture: Trial, share: float = 1) -> bool:
    return (mixture.tuner.efficiency or 0) >= share * NEAR_GAUSSIAN


def is_misled(nuts: Trial) -> bool:
    return nuts.tuner.memory["windows"] >= 3 and nuts.tuner.is_misled
