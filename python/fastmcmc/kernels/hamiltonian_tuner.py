"""The warm-up of Hamiltonian kernels: short windows, each pooled over the chains."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri

from fastmcmc.adaptation.fisher import Scores, fitted_metric
from fastmcmc.adaptation.metric import MOST_DENSE, Metric, from_ellipse
from fastmcmc.adaptation.schedules import doubling
from fastmcmc.arguments import Array
from fastmcmc.diagnostics import mixing
from fastmcmc.ellipse import as_ellipse
from fastmcmc.kernels import divergences
from fastmcmc.kernels.contract import Evidence, Setting, Tuner
from fastmcmc.kernels.hamiltonian import Hamiltonian

GAUSSIAN_GOAL, USUAL_GOAL, CURVED_GOAL = 0.72, 0.8, 0.87  # of acceptance
CAUTIOUS_GOALS = (0.95, 0.99)  # tried after divergences
GAUSSIAN_MISFIT = 0.6  # the Fisher divergence up to which a posterior counts as nearly Gaussian
CURVED_MISFIT = 0.15  # and, for each dimension, that from which its curvature varies much
EARLY_DEPTHS = (4, 5, 6, 8)  # long trajectories under a poor metric teach no more than short ones
FIRST_DRAWS = 96  # of all chains, in the first window
FEWEST_DRAWS = 16  # that a metric is fitted to
MOST_WINDOWS = 8
WINDOW_SHARE = 0.06  # of the steps of sampling: so short a window repays a slightly better metric
WINDOW_BYTES = 2**27
GAUSSIAN_EFFICIENCY = 0.55  # known better than a short window can measure it
BRISK_EFFICIENCY = 0.04
MOST_RETUNINGS = 2


class Window:
    """The units' histories by name, each (chain, step, ...). Chains are cut to the shortest."""

    def __init__(self, units: list[Any]) -> None:
        histories, dimension = [unit.history for unit in units], units[0].dimension
        self.steps = min(map(len, histories))
        self.table = np.array([history[: self.steps] for history in histories])
        self.columns = {name: dimension + 1 + i for i, name in enumerate(units[0].statistic_names)}
        self.columns["step_size"] = -dimension - 1
        self.dimension = dimension

    def later(self, name: str) -> Array:
        """Without the first steps, in which chains and step sizes are still settling."""
        return self.table[:, self.steps // 3 :, self.columns[name]]


class HamiltonianTuner(Tuner):
    """Within a window each chain steers its own step size, so that none can stay stuck."""

    def __init__(
        self,
        kernel: Hamiltonian,
        setting: Setting,
        streams: np.ndarray,
        memory: dict[str, Any] | None,
    ) -> None:
        kernel.require_fit_for(setting)
        self.given, self.setting, self.dimension = kernel, setting, setting.target.dimension
        self.form = kernel.metric if kernel.learns_metric else None
        self.memory = memory or {
            "metric": self.first_metric(),
            "step_size": kernel.step_size or min(0.9, 1.3 * self.dimension**-0.25),
            "goal": kernel.target_acceptance or USUAL_GOAL,
            "widest": 1.0,
            "gaussian": False,
            "walled": False,
            "leapfrogs": 7.0,
            "windows": 0,
            "retunings": 0,
            "divergence_rate": 0.0,
            "undefined_rate": 0.0,
            "stiffness": 1.0,
        }
        width = setting.target.width
        self.units = [kernel.unit(self.dimension, width, stream) for stream in streams]
        self.apply()

    def first_metric(self) -> Metric:
        given, dimension = self.given.metric, self.dimension
        if self.form == "dense" and dimension > MOST_DENSE:
            raise ValueError(
                f"a dense metric is learnt for at most {MOST_DENSE:,} dimensions, not "
                f'{dimension:,}; use "low-rank"'
            )
        if self.given.learns_metric:
            ellipse = self.setting.survey.regions[0].ellipse
            return from_ellipse(ellipse, self.setting.target.gradient_work, self.form)
        if not isinstance(given, Metric):
            return Metric(as_ellipse(given, dimension, "metric").forward)
        if len(given.factor) != dimension:
            raise ValueError(f"the metric has {len(given.factor)} dimensions, not {dimension}")
        return given

    def apply(self) -> None:
        metric, (step_size, length) = self.memory["metric"].build(), self.trajectory()
        for unit in self.units:
            unit.use(metric, step_size, length)

    def kernel(self) -> Hamiltonian:
        return self.given.tuned(*self.trajectory(), self.memory["metric"])

    def trajectory(self) -> tuple[float, int]:
        memory = self.memory
        return self.given.trajectory(memory["step_size"], memory["widest"], memory["gaussian"])

    @property
    def step_work(self) -> float:
        """Nominal nanoseconds for one step of one chain."""
        leapfrog = self.setting.target.gradient_work + self.memory["metric"].work
        return self.memory["leapfrogs"] * leapfrog + 30 + 4 * self.dimension

    @property
    def is_misled(self) -> bool:
        """Whether gradients are NaN, or jumps keep steps far shorter than gradients call for."""
        return self.memory["stiffness"] < 0.05 or self.memory["undefined_rate"] > 0.01

    def block(self, steps: int) -> Iterator[int]:
        windows, goal = self.memory["windows"], 0 if self.given.step_size else self.memory["goal"]
        early = self.given.learns_metric and windows < len(EARLY_DEPTHS)
        for unit in self.units:
            unit.learn(steps, goal, EARLY_DEPTHS[windows] if early else 1000)
        yield steps

    def warm_up(self, steps: int | None) -> Iterator[int]:
        first = max(12, -(-FIRST_DRAWS // len(self.units)))
        longest = max(2 * first, WINDOW_BYTES // (16 * len(self.units) * (self.dimension + 4)))
        first = min(longest, first << min(self.memory["windows"], 3))
        settling = (steps or 0) // 5
        pool: list[Array] = []
        for count, length in enumerate(doubling(first, longest, steps and steps - settling), 1):
            yield from self.block(length)
            with np.errstate(all="ignore"):
                finished = self.learn(Window(self.units), pool)
            self.apply()
            if steps is None and (finished or count == MOST_WINDOWS):
                break
        if settling:
            yield from self.block(settling)
            self.tune_step(Window(self.units))
            self.apply()

    def tune_step(self, window: Window) -> None:
        """Pool the chains' step sizes, then allow for the acceptance that they gave."""
        if self.given.step_size or not window.steps:
            return
        rate = min(max(float(window.later("accepted").mean()), 1e-3), 1 - 1e-6)
        factor = min(max(step_factor(rate, self.memory["goal"]), 0.25), 2)
        pooled = math.exp(np.log(window.later("step_size")).mean())
        self.memory["step_size"] = min(max(factor * pooled, 1e-100), 1e100)

    def learn(self, window: Window, pool: list[Array]) -> bool:
        """Learn from one window, and say whether it was enough. `pool` keeps earlier draws."""
        memory, dimension = self.memory, self.dimension
        memory["windows"] += 1
        self.tune_step(window)
        if window.steps < 4:
            return False
        memory["leapfrogs"] = float(window.later("leapfrogs").mean())
        divergent, blocked = window.later("divergent"), window.later("blocked")
        memory["undefined_rate"] = float((divergent * blocked).mean())
        usual = window.later("step_size") < 1.25 * memory["step_size"]  # not just tried out
        memory["divergence_rate"] = float((divergent * (1 - blocked) * usual).mean())
        settled = memory["windows"] > 1 and self.judge_mixing(window)
        pool.append(window.table if settled else window.table[:, window.steps // 3 :])
        rows = np.concatenate(pool, axis=1).reshape(-1, window.table.shape[2])
        pool[:] = pool[-1:] * (memory["windows"] > 1)
        rows = typical(rows, dimension)
        if len(rows) < FEWEST_DRAWS:
            return False
        scores = Scores.of(rows[:, :dimension], rows[:, -dimension:])
        memory["walled"] = bool(blocked.mean() > 0.02)
        curvature = scores.curvature(memory["metric"])
        memory["stiffness"] = memory["step_size"] * curvature
        unseen = scores.halves()[1]
        before = misfit = unseen.divergence(memory["metric"])
        if self.given.learns_metric:
            misfit = self.refit(scores, unseen, curvature, before)
        self.plan_trajectories(scores, misfit)
        sampling = self.setting.target_ess / (self.efficiency or 1) / len(self.units)
        worthwhile = not memory["gaussian"] and 2 * window.steps < WINDOW_SHARE * sampling
        return settled and before - misfit < 0.3 * misfit + 0.3 and not worthwhile

    def plan_trajectories(self, scores: Scores, misfit: float) -> None:
        memory = self.memory
        smooth = not (memory["walled"] or memory["divergence_rate"] or self.is_misled)
        memory["gaussian"] = smooth and misfit < GAUSSIAN_MISFIT and not memory["retunings"]
        if memory["gaussian"]:  # a direction of width w adds (w - 1/w)² to the misfit
            memory["widest"] = (math.sqrt(misfit) + math.sqrt(misfit + 4)) / 2
            if memory["windows"] > 1:
                memory["efficiency"] = GAUSSIAN_EFFICIENCY
        elif memory["walled"]:  # a longer trajectory would only be rejected more often
            memory["widest"] = min(1.0, memory["step_size"] * memory["leapfrogs"] / 2)
        else:
            widest = float(memory["metric"].whiten(scores.offsets).std(axis=0).max())
            memory["widest"] = widest if 0 < widest < math.inf else 1.0
        if self.tunes_goal and memory["goal"] not in CAUTIOUS_GOALS:
            curved = memory["divergence_rate"] or misfit > CURVED_MISFIT * self.dimension
            curved = curved and not memory["walled"]
            self.aim(GAUSSIAN_GOAL if memory["gaussian"] else CURVED_GOAL if curved else USUAL_GOAL)

    @property
    def tunes_goal(self) -> bool:
        return self.given.step_size is None and self.given.target_acceptance is None

    def aim(self, goal: float) -> None:
        self.memory["step_size"] *= step_factor(self.memory["goal"], goal)
        self.memory["goal"] = goal

    def judge_mixing(self, window: Window) -> bool:
        """Sets `efficiency`, and says whether the chains have forgotten where they began."""
        rhat, bulk, tail = mixing(window.table[..., : self.dimension + 1])
        ess = np.where(np.isnan(rhat), 1.0, np.fmin(bulk, tail))[:-1]
        draws = len(self.units) * window.steps
        # The least of many noisy estimates is too low, and their median too high.
        self.memory["efficiency"] = min(1.0, math.sqrt(ess.min() * np.median(ess)) / draws)
        return bool(not np.isnan(rhat[:-1]).any() and np.nanmax(rhat) < 1.25)

    def refit(self, scores: Scores, unseen: Scores, curvature: float, misfit: float) -> float:
        """Take a metric that fits `unseen` better, if there is one. Returns the new misfit."""
        memory, work = self.memory, self.setting.target.gradient_work
        growth, spent = 2 if memory["walled"] else 1e3, len(scores.offsets) * self.step_work
        metric = fitted_metric(scores, work, self.form, growth, budget=spent)
        if metric is None:
            return misfit
        new_misfit = unseen.divergence(metric)
        if new_misfit >= misfit and not memory["walled"]:  # gradients do not see a wall
            return misfit
        change = curvature / (scores.curvature(metric) or math.inf)
        if not self.given.step_size and 0 < change < math.inf:
            memory["step_size"] = min(memory["step_size"] * change, max(memory["step_size"], 1.0))
        memory["metric"] = metric
        return new_misfit

    def try_harder(self, evidence: Evidence) -> Iterator[int] | None:
        """Take smaller steps after divergences; learn again if mixing is far worse than it was."""
        memory, given = self.memory, self.given
        higher = [goal for goal in CAUTIOUS_GOALS if goal > memory["goal"]]
        if divergences.cast_doubt(evidence) and divergences.mostly_undefined(evidence):
            return None  # no step is small enough for that
        if divergences.call_for_smaller_steps(evidence) and self.tunes_goal and higher:
            self.aim(higher[0])
            self.apply()
            return self.warm_up(None)
        expected = (self.efficiency or 0) * len(self.units) * evidence.steps
        share = 0.15 if memory["gaussian"] else 0.03
        disappointed = expected > 500 and evidence.ess < share * expected and not evidence.mixed
        if disappointed and given.learns_metric and memory["retunings"] < MOST_RETUNINGS:
            memory["retunings"] += 1
            return self.warm_up(None)
        return None

    def doubts(self, evidence: Evidence) -> list[str]:
        if not divergences.cast_doubt(evidence):
            return []
        return [divergences.describe(evidence, self.setting.space.layout.labels)]

    def rules_out_necks(self, evidence: Evidence) -> bool:
        """Every centred hierarchy has a neck. Where it holds mass, chains slow down or diverge.

        Small steps make divergences too rare to be relied on, so they rule nothing out.
        """
        bold = self.given.step_size is None and self.memory["goal"] <= CURVED_GOAL
        brisk = evidence.ess > BRISK_EFFICIENCY * len(self.units) * evidence.steps
        return bold and brisk and not evidence.totals["divergent"]

    def notes(self) -> list[str]:
        goal = self.memory["goal"]
        if not self.tunes_goal or goal not in CAUTIOUS_GOALS:
            return []
        return [f"Trajectories diverged, so the target acceptance was raised to {goal}."]


def step_factor(acceptance: float, goal: float) -> float:
    """The change of step size that reaches `goal`, if acceptance falls as 2 Φ(-c · step²)."""
    return math.sqrt(ndtri(goal / 2) / ndtri(acceptance / 2))


def typical(rows: Array, dimension: int) -> Array:
    """Without draws far below the rest, whose gradients would swamp all the others."""
    values = np.sort(rows[:, dimension])
    middle, upper = values[len(values) // 2], values[3 * len(values) // 4]
    usual = rows[:, dimension] >= middle - 10 * (1 + upper - middle)
    usual &= np.isfinite(rows[:, -dimension:].sum(axis=1))
    return rows if usual.all() else rows[usual]
