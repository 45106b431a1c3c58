"""The Metropolis-Hastings kernel, and how its proposal is learnt."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from fastmcmc.adaptation.clusters import FEW_CLUSTERS
from fastmcmc.adaptation.estimate import Estimate, spaced
from fastmcmc.adaptation.schedules import Fading, Windowed, doubling, split
from fastmcmc.arguments import Array
from fastmcmc.diagnostics import mixing
from fastmcmc.kernels.contract import Evidence, Kernel, Setting, Tuner
from fastmcmc.kernels.windows import FEWEST_STEPS, history_of, longest_window, watched
from fastmcmc.optimize.survey import Depth
from fastmcmc.proposals import Laplace, Mixture, ModeHopping, RandomWalk
from fastmcmc.proposals.custom import as_proposal
from mcmc_core.kernels.metropolis import Metropolis as Unit

ACCEPTANCE, CHOICE = -2, -1  # columns of a unit's history
SCALE_TRIALS = 600  # proposals in each of the last blocks: their acceptance rate is known to 0.02
CLUSTERING_WORK = 3e7  # nominal nanoseconds of sampling that it takes to repay a larger mixture
CLOSE_FIT = 0.25  # effective draws a step; a fit that gives fewer may be missing a tail
TAIL_ESS = 500  # that it takes for a window to show such a tail reliably
PATIENCE = 10  # warm-up steps of a fitted mixture, for each dimension and effective draw wanted
LEAST_WINDOW_WORK = 2e5  # nominal nanoseconds; learning from a window costs more than that
MOST_REFITS = 3
MOST_GROWTH = 1e8


@dataclass(frozen=True, eq=False)
class Metropolis(Kernel):
    """Metropolis-Hastings with `proposal`, by default an adaptive Gaussian random walk.

    `adaptation` says when the proposal's missing values are learnt: `Windowed()` or `Fading()`.
    """

    proposal: Any = field(default_factory=RandomWalk)
    _: KW_ONLY
    adaptation: Windowed = field(default_factory=Windowed)

    def __post_init__(self) -> None:
        object.__setattr__(self, "proposal", as_proposal(self.proposal))
        if not isinstance(self.adaptation, Windowed):
            raise TypeError(
                "adaptation must be fastmcmc.adaptation.Windowed() or Fading(), the schedules that "
                f"are known to fade; got {self.adaptation!r}"
            )

    @property
    def depth(self) -> Depth:
        return self.proposal.depth

    @property
    def in_user_units(self) -> bool:
        return self.proposal.in_user_units

    def tuner(
        self, setting: Setting, streams: np.ndarray, memory: dict[str, Any] | None = None
    ) -> "MetropolisTuner":
        return MetropolisTuner(self, setting, streams, memory)


class MetropolisTuner(Tuner):
    """Tunes scales after every block, and shapes and weights after every window of blocks."""

    least_ess = 0  # to learn from; raised by a caller that knows the posterior to be hard

    def __init__(
        self,
        kernel: Metropolis,
        setting: Setting,
        streams: np.ndarray,
        memory: dict[str, Any] | None,
    ) -> None:
        self.given, self.setting, self.schedule = kernel, setting, kernel.adaptation
        proposal, self.dimension = kernel.proposal, setting.target.dimension
        self.mixture = proposal if isinstance(proposal, Mixture) else Mixture([proposal], [1])
        self.mixture.check_reach(setting.space, *setting.support)
        parts = self.mixture.proposals
        self.goals = np.array([part.goal_acceptance(self.dimension) or np.nan for part in parts])
        self.learns_shape = any(part.learns_shape for part in parts)
        self.clusters = len(setting.survey.modes) > 1 or any(
            part.uses_clusters and part.learns_shape for part in parts
        )
        learns = self.learns_shape or self.mixture.weights is None or np.isfinite(self.goals).any()
        if not learns and self.schedule != Windowed():
            raise ValueError(f"{self.schedule} has nothing to adapt: the proposal is fixed")
        # These take all from the survey, and a child's parent waits for the chains to settle.
        surveyed = all(isinstance(part, Laplace | ModeHopping) for part in parts)
        self.is_ready = surveyed and self.mixture.weights is not None and setting.evaluate is None
        if isinstance(self.schedule, Fading):
            self.period = self.schedule.period
        self.memory = memory or {
            "estimate": Estimate.from_survey(setting.survey, setting.rng),
            "scales": np.ones(len(parts)),
            "weights": self.weights_for(np.ones(len(parts))),
            "windows": 0,
            "updates": 0,
            "refits": 0,
        }
        self.native = self.resolved().build(setting.space)
        width = setting.target.width
        self.units = [Unit(self.dimension, width, stream, self.native) for stream in streams]

    def resolved(self) -> Mixture:
        estimate, widening = self.memory["estimate"], self.schedule.widening(self.memory["windows"])
        scales = (widening * self.memory["scales"]).tolist()
        parts = [
            p.resolved(estimate, s) for p, s in zip(self.mixture.proposals, scales, strict=True)
        ]
        return Mixture(parts, self.memory["weights"])

    def kernel(self) -> Metropolis:
        proposal = self.resolved().published()
        alone = not isinstance(self.given.proposal, Mixture)
        return Metropolis(proposal.proposals[0] if alone else proposal)

    @property
    def step_work(self) -> float:
        """Nominal nanoseconds for one step of one chain."""
        return self.setting.target.work + self.native.work + 20

    def apply(self) -> None:
        self.native = self.resolved().build(self.setting.space)
        for unit in self.units:
            unit.use(self.native)

    def warm_up(self, steps: int | None) -> Iterator[int]:
        if self.is_ready and steps is None:
            return
        chains = len(self.units)
        settling = 0 if steps is None else steps // 5 if self.needs_settling else 0
        first = max(20, -(-(160 + 12 * self.dimension) // chains))
        if steps is None and self.setting.evaluate is not None:  # a child's steps bring others
            first = max(first, int(LEAST_WINDOW_WORK / (chains * self.step_work)))
        longest = longest_window(first, chains, self.dimension)
        pool: list[tuple[Array, float]] = []
        spent, ess = 0, max(self.setting.target_ess, 1000, 25 * chains)
        patience = PATIENCE * ess * max(self.dimension, 5)
        for length in doubling(first, longest, steps and steps - settling):
            blocks = []
            for block in split(length, 3 if self.needs_settling else 1):
                yield watched(self, block)
                blocks.append(history_of(self))
                self.tune_scales(blocks[-1])
                if self.needs_settling:
                    self.apply()
            finished = self.learn(np.concatenate(blocks, axis=1), pool)
            self.apply()
            spent += chains * length
            # A density that no mixture fits is better found out by the checks than warmed up on.
            if steps is None and (finished or (self.clusters and spent > patience)):
                break
        if steps is None and self.needs_settling:
            settling = 4 * -(-SCALE_TRIALS // chains)
        for index, block in enumerate(split(settling, 4)):
            yield watched(self, block)
            self.tune_scales(history_of(self), 1 / max(1, index))
            self.apply()

    @property
    def needs_settling(self) -> bool:
        """Whether a tuned scale carries enough of the weight to be worth blocks of its own."""
        return bool(self.memory["weights"][np.isfinite(self.goals)].sum() > 0.8)

    def tune_scales(self, history: Array, gain: float = 1.0) -> None:
        """A Gaussian random walk accepts 2 Φ(-c · scale) of the time; this solves for the scale."""
        if self.schedule.widening(self.memory["windows"]) > 1:
            return
        choices, count = history[..., CHOICE].ravel().astype(int), len(self.goals)
        trials = np.bincount(choices, minlength=count)
        accepted = np.bincount(choices, history[..., ACCEPTANCE].ravel(), count)
        rates = (accepted + self.goals) / (trials + 1)
        # In few dimensions, and between walls, the rate falls off far more slowly than that.
        factors = np.minimum(
            ndtri(self.goals / 2) / ndtri(rates / 2), np.maximum(3 * rates / self.goals, 0.02)
        )
        scales = self.memory["scales"] * np.minimum(factors, 10) ** (gain * trials / (trials + 5))
        self.memory["scales"] = np.where(np.isnan(self.goals), 1.0, scales.clip(1e-12, 1e3))

    def learn(self, history: Array, pool: list[tuple[Array, float]]) -> bool:
        """Learn from one window, and say whether it was enough. `pool` keeps earlier draws."""
        memory, (chains, steps) = self.memory, history.shape[:2]
        narrow = self.schedule.widening(memory["windows"]) == 1
        memory["windows"] += 1
        if steps < FEWEST_STEPS:
            return False
        positions = history[..., : self.dimension]
        rhat, bulk, tail = mixing(positions)
        bulk = np.where(np.isnan(rhat), 1.0, bulk)  # a coordinate that never moved
        least, settled = float(bulk.min()), bool((rhat < 1.25).all())
        memory["efficiency"] = min(least, float(np.nan_to_num(tail, nan=1).min())) / (
            chains * steps
        )
        if self.learns_shape:
            if self.clusters and not settled:
                # Chains that sit in different modes have each still measured their own.
                bulk = mixing(positions - positions.mean(axis=1, keepdims=True))[1]
            kept = positions if settled else positions[:, steps // 3 :]
            pool[:] = [*pool[-1:], (kept.reshape(-1, self.dimension), float(np.median(bulk)))]
            self.refit(np.vstack([draws for draws, _ in pool]), sum(worth for _, worth in pool))
            if not settled:
                pool.clear()
                memory["scales"] = np.where(
                    memory["scales"] > 1, np.sqrt(memory["scales"]), memory["scales"] ** 0.75
                )
        if self.mixture.weights is None:
            memory["weights"] = self.weights_for(self.mean_jumps(history))
        growth = memory["estimate"].ellipse.scales / self.setting.survey.regions[0].ellipse.scales
        if not settled and np.abs(positions).max() > 1e20 and growth.max() > MOST_GROWTH:
            return True  # a flat direction, which no warm-up would settle
        return narrow and settled and least >= self.ess_to_learn_from(chains)

    def ess_to_learn_from(self, chains: int) -> float:
        """A covariance needs some ten effective draws a dimension; a fitted density repays more."""
        needed = 50 + 10 * self.dimension * self.learns_shape
        if self.clusters:
            needed = max(needed, min(self.setting.target_ess / 8, 200 + 50 * self.dimension))
            # A density that needs many clusters has thin, curved tails, which few draws show.
            needed *= 4 if len(self.memory["estimate"].clusters.weights) > FEW_CLUSTERS else 1
            if self.memory["efficiency"] < CLOSE_FIT:
                needed = max(needed, TAIL_ESS)
        return max(needed, 4 * chains, self.least_ess)

    def refit(self, draws: Array, effective: float) -> None:
        efficiency = self.memory["efficiency"]
        remaining = self.setting.target_ess / efficiency * self.step_work
        self.memory["estimate"] = self.memory["estimate"].updated(
            spaced(draws, max(4000, 8 * effective)),
            effective,
            self.setting.rng,
            cluster=self.clusters,
            grow=efficiency < 0.4 and remaining > CLUSTERING_WORK,
        )

    def mean_jumps(self, history: Array) -> Array:
        """How far each proposal moves a chain: in the coordinates, and from centre to tail."""
        places, count = history[..., : self.dimension + 1], len(self.goals)
        spreads = places.std(axis=(0, 1)) + 1e-300
        squares = np.minimum(np.square(np.diff(places, axis=1) / spreads), 6)
        jumps = (squares[..., :-1].mean(axis=2) + squares[..., -1]).ravel()
        choices = history[:, 1:, CHOICE].ravel().astype(int)
        return np.bincount(choices, jumps, count) / (np.bincount(choices, minlength=count) + 2)

    def weights_for(self, jumps: Array) -> Array:
        if self.mixture.weights is not None:
            return self.mixture.weights
        floors = self.mixture.least_weights()
        merits = ((jumps + 1e-12) / (jumps.max() + 1e-12)) ** 5
        return floors + (1 - floors.sum()) * merits / merits.sum()

    def adapt(self) -> None:
        assert isinstance(self.schedule, Fading)
        memory, history = self.memory, history_of(self)
        gain = self.schedule.gain(memory["updates"])
        memory["updates"] += 1
        if history.shape[1] > 1:
            self.tune_scales(history, gain)
            draws = history[..., : self.dimension].reshape(-1, self.dimension)
            memory["estimate"] = memory["estimate"].blended(draws, gain, self.setting.rng)
            weights = self.weights_for(self.mean_jumps(history))
            memory["weights"] = memory["weights"] + gain * (weights - memory["weights"])
            self.apply()
        self.begin_sampling()

    def try_harder(self, evidence: Evidence) -> Iterator[int] | None:
        """Chains that mix far worse than in warm-up have met a region that the fit missed."""
        refits = self.clusters and not self.is_ready and self.memory["refits"] < MOST_REFITS
        if evidence.mixed or not refits:
            return None
        chains, goal = len(self.units), self.setting.target_ess
        expected = (self.efficiency or 0) * chains * evidence.steps
        if expected < 2 * goal or evidence.ess > 0.4 * goal:
            return None
        self.memory["refits"] += 1
        self.memory["efficiency"] = max(evidence.ess, 1) / (chains * evidence.steps)
        draws = spaced(evidence.draws.reshape(-1, evidence.draws.shape[-1]), 20_000)
        self.refit(
            self.setting.space.to_free(draws), float(np.sqrt(expected * max(evidence.ess, 1)))
        )
        self.apply()
        return iter(())  # the discarded draws were the warm-up
