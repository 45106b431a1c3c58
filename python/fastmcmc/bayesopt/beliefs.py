"""The surrogates of the objective, the constraints and failure, fitted to the evidence."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.evidence import Evidence
from fastmcmc.bayesopt.surrogate import Model, Start, Surrogate
from mcmc_core.bayesopt.acquisition import Acquisition, Factor, Rule

# Where repeats have not settled it, this much fitted noise, in sds of the values, counts as real.
PLAIN_NOISE = 0.03


class Beliefs:
    """What the evidence suggests.

    Attributes:
        positions, values: Of the results that the objective's surrogate has seen.
        means: Its posterior mean at each.
        order: The feasible ones, best first.
        level: The warped value to beat; None until some point is feasible.
        starts: Where each fit ended, by name, for the next ones to go on from.
    """

    def __init__(
        self,
        model: Model,
        evidence: Evidence,
        starts: dict[str, Start],
        samples: int = 0,
        random: np.random.Generator | None = None,
    ) -> None:
        self.model, self.evidence, self.starts = model, evidence, dict(starts)
        self.samples, self.random = samples, random
        kept = evidence.distinct
        self.positions, self.values = evidence.positions[kept], evidence.values[kept]
        self.objective = self.fit("objective", self.positions, self.values)
        self.means = self.objective.means(self.positions)
        self.noisy = evidence.noisy
        if self.noisy is None:
            self.noisy = self.objective.noise_sd > PLAIN_NOISE
        feasible = np.flatnonzero(evidence.feasible[kept])
        self.order = feasible[np.argsort((self.means if self.noisy else self.values)[feasible])]
        self.level = float(self.means[feasible].min()) if len(feasible) else None
        self.limits: list[Factor] = []

    def fit(
        self,
        name: str,
        positions: Array,
        values: Array,
        level: float | None = None,
        *,
        afresh: bool = False,
    ) -> Surrogate:
        """`afresh` says that the points are others than last time, though no more in number."""
        start = self.starts.get(name)
        if start is not None and afresh:
            start = start._replace(results=len(values) + 1)
        surrogate = self.model.fit(
            positions, values, start, level=level, samples=self.samples, random=self.random
        )
        if surrogate.start is not None:
            self.starts[name] = surrogate.start
        return surrogate

    def look_ahead(self) -> None:
        """Take in the constraints, the failures and the pending points."""
        evidence, pending = self.evidence, self.evidence.pending
        violations = evidence.violations[evidence.distinct]
        outcomes = {f"constraint {i}": (self.positions, v) for i, v in enumerate(violations.T)}
        if len(evidence.failed):
            signs = np.repeat([-1.0, 1.0], [len(self.positions), len(evidence.failed)])
            outcomes["failure"] = np.vstack([self.positions, evidence.failed]), signs
        hopeful = np.ones(len(pending), bool)
        for name, (positions, values) in outcomes.items():
            surrogate = self.fit(name, positions, values, 0.0)
            level = float(surrogate.warp(np.zeros(1))[0])
            hopeful &= surrogate.means(pending) <= level
            surrogate.believe(pending)
            self.limits.append(Factor(Rule.PROBABILITY, surrogate.posteriors, level))
        if self.level is not None:
            # A failure gave no value, but its uncertainty must not lure the search back.
            self.objective.believe(evidence.failed, least=self.level)
            self.level = float(self.objective.means(pending[hopeful]).min(initial=self.level))
        self.objective.believe(pending)

    def within_limits(self, *factors: Factor) -> Acquisition:
        """The factors, weighted by the probability of a feasible result (Gardner et al. 2014)."""
        return Acquisition([*factors, *self.limits])
