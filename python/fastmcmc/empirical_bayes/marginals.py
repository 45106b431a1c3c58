"""The three conjugate families, each with its prior written as a mean and a spread.

A spread of zero is the limit in which every group has the same parameter.
"""

import math
from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array


class Family:
    """`estimates` of each group's parameter, from that group alone, and their likelihood."""

    estimates: Array

    def precisions(self) -> Array:
        """Of the estimates, in the units of 1 / spread."""
        raise NotImplementedError

    def widest_spread(self) -> float:
        """About the largest that these data could favour."""
        return float(len(self.estimates))

    def moved(self, mean: float, step: float) -> float:
        """`mean` after a step, in units in which the spread is about a variance."""
        raise NotImplementedError

    def log_likelihood(self, mean: float, spread: float) -> float:
        """The log marginal likelihood of all the groups."""
        raise NotImplementedError

    def hyperparameters(self, mean: float, spread: float) -> dict[str, float]:
        raise NotImplementedError

    def posterior(self, mean: float, spread: float) -> Any:
        """A frozen SciPy distribution of every group's parameter, for a positive spread."""
        raise NotImplementedError


class NormalNormal(Family):
    """The spread is the prior variance."""

    def __init__(self, y: Array, standard_errors: Array) -> None:
        self.estimates, self.variances = y, standard_errors**2

    def precisions(self) -> Array:
        return 1 / self.variances

    def widest_spread(self) -> float:
        return float(np.ptp(self.estimates)) ** 2

    def moved(self, mean: float, step: float) -> float:
        return mean + step

    def log_likelihood(self, mean: float, spread: float) -> float:
        total = self.variances + spread
        return -0.5 * float(
            np.sum((self.estimates - mean) ** 2 / total + np.log(2 * np.pi * total))
        )

    def hyperparameters(self, mean: float, spread: float) -> dict[str, float]:
        return {"mean": mean, "sd": math.sqrt(spread)}

    def posterior(self, mean: float, spread: float) -> Any:
        trust = spread / (spread + self.variances)
        return scipy.stats.norm(
            mean + trust * (self.estimates - mean), np.sqrt(trust * self.variances)
        )


class GammaPoisson(Family):
    """The spread is 1 / shape, the prior's squared coefficient of variation."""

    def __init__(self, counts: Array, exposure: Array) -> None:
        self.counts, self.exposure, self.estimates = counts, exposure, counts / exposure
        self.distinct, self.repeats = np.unique(counts, return_counts=True)
        self.constant = counts @ np.log(exposure) - log_factorial(self.distinct) @ self.repeats

    def precisions(self) -> Array:
        return self.exposure * self.counts.sum() / self.exposure.sum()

    def moved(self, mean: float, step: float) -> float:
        return mean * math.exp(min(max(step, -50), 50))

    def log_likelihood(self, mean: float, spread: float) -> float:
        total = self.constant + scipy.special.xlogy(self.counts.sum(), mean)
        if not spread:
            return total - mean * self.exposure.sum()
        total += log_rising_ratio(1 / spread, self.distinct) @ self.repeats
        return total - (self.counts + 1 / spread) @ np.log1p(mean * spread * self.exposure)

    def hyperparameters(self, mean: float, spread: float) -> dict[str, float]:
        shape = 1 / spread if spread else math.inf
        return {"shape": shape, "rate": shape / mean if mean else math.inf}

    def posterior(self, mean: float, spread: float) -> Any:
        shape, rate = self.hyperparameters(mean, spread).values()
        return scipy.stats.gamma(shape + self.counts, scale=1 / (rate + self.exposure))


class BetaBinomial(Family):
    """The spread is 1 / (alpha + beta)."""

    def __init__(self, successes: Array, trials: Array) -> None:
        self.successes, self.failures, self.trials = successes, trials - successes, trials
        self.estimates = successes / np.maximum(trials, 1)
        self.tallies = [
            np.unique(counts, return_counts=True) for counts in (successes, self.failures, trials)
        ]
        *parts, whole = (log_factorial(distinct) @ repeats for distinct, repeats in self.tallies)
        self.constant = whole - sum(parts)
        self.totals = successes.sum(), self.failures.sum()

    def precisions(self) -> Array:
        return self.trials

    def moved(self, mean: float, step: float) -> float:
        logit = scipy.special.logit(mean) + step / math.sqrt(mean * (1 - mean))
        return float(scipy.special.expit(np.clip(logit, -200, 35)))  # never quite 0 or 1

    def log_likelihood(self, mean: float, spread: float) -> float:
        total = self.constant + scipy.special.xlogy(self.totals, [mean, 1 - mean]).sum()
        if not spread:
            return total
        successes, failures, trials = (
            log_rising_ratio(share / spread, distinct) @ repeats
            for share, (distinct, repeats) in zip((mean, 1 - mean, 1), self.tallies, strict=True)
        )
        return total + successes + failures - trials

    def hyperparameters(self, mean: float, spread: float) -> dict[str, float]:
        shares = {"alpha": mean, "beta": 1 - mean}
        return {name: share / spread if spread else math.inf for name, share in shares.items()}

    def posterior(self, mean: float, spread: float) -> Any:
        alpha, beta = self.hyperparameters(mean, spread).values()
        return scipy.stats.beta(alpha + self.successes, beta + self.failures)


def log_factorial(counts: Array) -> Array:
    return scipy.special.gammaln(counts + 1)


def log_rising_ratio(a: float, k: Array) -> Array:
    """log(a (a + 1) ... (a + k - 1) / a^k)."""
    if a < 100:
        return scipy.special.gammaln(a + k) - scipy.special.gammaln(a) - k * np.log(a)
    # Stirling's series, because the difference above loses every digit as `a` grows.
    tails = [(1 / 12 - 1 / (360 * z**2)) / z for z in (a + k, a)]
    return (a + k - 0.5) * np.log1p(k / a) - k + tails[0] - tails[1]
