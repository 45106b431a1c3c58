"""The three conjugate families, each with its prior written as a mean and a spread.

A spread of zero is the limit in which every group has the same parameter.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmcmc.arguments import Array
from mcmc_core.marginals import Terms


class Posterior(NamedTuple):
    mean: Array
    sd: Array
    name: str  # in scipy.stats
    arguments: dict[str, Array]


class Family:
    """`estimates` of each group's parameter, from that group alone, and their likelihood."""

    estimates: Array

    def precisions(self) -> Array:
        """Of the estimates, in the units of 1 / spread."""
        raise NotImplementedError

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.estimates, self.precisions())

    def weighted_mean(self, spread: float) -> tuple[float, float]:
        """Of the estimates, with its standard error."""
        weight, pull, _, _ = self.terms.moments(0, spread)
        return pull / weight, weight**-0.5

    def profile(self, spread: float) -> float:
        return self.log_likelihood(self.weighted_mean(spread)[0], spread)

    def likeliest(self, grid: list[float]) -> float:
        """Of these rising spreads."""
        return max(grid, key=self.profile)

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

    def posterior(self, mean: float, spread: float) -> Posterior:
        """Of every group's parameter, for a positive spread."""
        raise NotImplementedError


class Parabola(NamedTuple):
    """For one spread, -2 log likelihood is logs + squares + weight (mean - centre)²."""

    centre: float
    weight: float
    squares: float
    logs: float


class NormalNormal(Family):
    """The spread is the prior variance."""

    def __init__(self, y: Array, standard_errors: Array) -> None:
        self.estimates, self.variances = y, standard_errors**2
        self.constant = float(np.log(2 * np.pi * self.variances).sum())
        self.pooled = super().weighted_mean(0.0)[0]
        self.parabolas: dict[float, Parabola] = {}

    def parabola(self, spread: float) -> Parabola:
        if spread not in self.parabolas:
            weight, pull, squares, logs = self.terms.moments(self.pooled, spread, True)
            shift = pull / weight
            self.parabolas[spread] = Parabola(
                self.pooled + shift, weight, squares - shift * pull, self.constant + logs
            )
        return self.parabolas[spread]

    def weighted_mean(self, spread: float) -> tuple[float, float]:
        found = self.parabola(spread)
        return found.centre, found.weight**-0.5

    def likeliest(self, grid: list[float]) -> float:
        """The squares fall and the logs rise with the spread, which rules out whole stretches."""
        best, stretches = max(grid[0], grid[-1], key=self.profile), [grid]
        for part in stretches:
            bound = -0.5 * (self.parabola(part[0]).logs + self.parabola(part[-1]).squares)
            if len(part) > 2 and bound >= self.profile(best):
                half = len(part) // 2
                best = max(best, part[half], key=self.profile)
                stretches += [part[: half + 1], part[half:]]
        return best

    def precisions(self) -> Array:
        return 1 / self.variances

    def widest_spread(self) -> float:
        return float(np.ptp(self.estimates)) ** 2

    def moved(self, mean: float, step: float) -> float:
        return mean + step

    def log_likelihood(self, mean: float, spread: float) -> float:
        centre, weight, squares, logs = self.parabola(spread)
        return -0.5 * (logs + squares + weight * (mean - centre) * (mean - centre))

    def hyperparameters(self, mean: float, spread: float) -> dict[str, float]:
        return {"mean": mean, "sd": math.sqrt(spread)}

    def posterior(self, mean: float, spread: float) -> Posterior:
        trust = spread / (spread + self.variances)
        means, sds = mean + trust * (self.estimates - mean), np.sqrt(trust * self.variances)
        return Posterior(means, sds, "norm", {"loc": means.copy(), "scale": sds.copy()})


class GammaPoisson(Family):
    """The spread is 1 / shape, the prior's squared coefficient of variation."""

    def __init__(self, counts: Array, exposure: Array) -> None:
        self.counts, self.exposure, self.estimates = counts, exposure, counts / exposure
        self.tally, self.exposed = tally(counts), Terms(exposure, counts)
        self.events, self.time = float(counts.sum()), float(exposure.sum())
        self.constant = float(counts @ np.log(exposure)) - self.tally.log_rising(1)

    def precisions(self) -> Array:
        return self.exposure * (self.events / self.time)

    def moved(self, mean: float, step: float) -> float:
        return mean * math.exp(min(max(step, -50), 50))

    def log_likelihood(self, mean: float, spread: float) -> float:
        total = self.constant + self.events * math.log(mean)
        if not spread:
            return total - mean * self.time
        shape = 1 / spread
        return total + self.tally.log_rising(shape) - self.exposed.log1p(mean * spread, shape)

    def hyperparameters(self, mean: float, spread: float) -> dict[str, float]:
        shape = 1 / spread if spread else math.inf
        return {"shape": shape, "rate": shape / mean if mean else math.inf}

    def posterior(self, mean: float, spread: float) -> Posterior:
        shape, rate = self.hyperparameters(mean, spread).values()
        shapes, scales = shape + self.counts, 1 / (rate + self.exposure)
        arguments = {"a": shapes, "scale": scales}
        return Posterior(shapes * scales, np.sqrt(shapes) * scales, "gamma", arguments)


class BetaBinomial(Family):
    """The spread is 1 / (alpha + beta)."""

    def __init__(self, successes: Array, trials: Array) -> None:
        self.successes, self.failures, self.trials = successes, trials - successes, trials
        self.estimates = successes / np.maximum(trials, 1)
        self.tallies = [tally(counts) for counts in (successes, self.failures, trials)]
        *parts, whole = (counts.log_rising(1) for counts in self.tallies)
        self.constant = whole - sum(parts)
        self.totals = float(successes.sum()), float(self.failures.sum())

    def precisions(self) -> Array:
        return self.trials

    def moved(self, mean: float, step: float) -> float:
        logit = math.log(mean / (1 - mean)) + step / math.sqrt(mean * (1 - mean))
        return 1 / (1 + math.exp(-min(max(logit, -200), 35)))  # never quite 0 or 1

    def log_likelihood(self, mean: float, spread: float) -> float:
        total = self.constant + self.totals[0] * math.log(mean) + self.totals[1] * math.log1p(-mean)
        if not spread:
            return total
        successes, failures, trials = self.tallies
        total += successes.log_rising(mean / spread) + failures.log_rising((1 - mean) / spread)
        return total - trials.log_rising(1 / spread)

    def hyperparameters(self, mean: float, spread: float) -> dict[str, float]:
        shares = {"alpha": mean, "beta": 1 - mean}
        return {name: share / spread if spread else math.inf for name, share in shares.items()}

    def posterior(self, mean: float, spread: float) -> Posterior:
        alpha, beta = self.hyperparameters(mean, spread).values()
        a, b, total = alpha + self.successes, beta + self.failures, alpha + beta + self.trials
        return Posterior(a / total, np.sqrt(a * b / (total + 1)) / total, "beta", {"a": a, "b": b})


def tally(counts: Array) -> Terms:
    distinct, repeats = np.unique(counts, return_counts=True)
    return Terms(distinct, repeats.astype(float))
