"""The rules that say how much a point promises."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from fastmcmc.arguments import Array, as_positive
from fastmcmc.bayesopt.surrogate import Surrogate
from mcmc_core.bayesopt.acquisition import Factor, Rule


@dataclass(frozen=True)
class Acquisition:
    def factor(
        self, surrogate: Surrogate, level: float, candidates: Array, random: np.random.Generator
    ) -> Factor:
        """The rule as the core takes it. `level` is the warped value to beat."""
        raise NotImplementedError


@dataclass(frozen=True)
class ExpectedImprovement(Acquisition):
    """The logarithm of the expected improvement on the best value."""

    def factor(
        self, surrogate: Surrogate, level: float, candidates: Array, random: np.random.Generator
    ) -> Factor:
        return Factor(Rule.IMPROVEMENT, surrogate.posteriors, level)


@dataclass(frozen=True)
class ProbabilityOfImprovement(Acquisition):
    """The probability of beating the best value by `margin` sds of the warped values."""

    _: KW_ONLY
    margin: float = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "margin", self.margin and as_positive(self.margin, "margin"))

    def factor(
        self, surrogate: Surrogate, level: float, candidates: Array, random: np.random.Generator
    ) -> Factor:
        return Factor(Rule.PROBABILITY, surrogate.posteriors, level - self.margin)


@dataclass(frozen=True)
class ConfidenceBound(Acquisition):
    """The posterior mean, made better by `width` posterior sds."""

    _: KW_ONLY
    width: float = 2.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", self.width and as_positive(self.width, "width"))

    def factor(
        self, surrogate: Surrogate, level: float, candidates: Array, random: np.random.Generator
    ) -> Factor:
        return Factor(Rule.BOUND, surrogate.posteriors, level, self.width)


@dataclass(frozen=True)
class ThompsonSampling(Acquisition):
    """The optimum of one random function from the posterior."""

    def factor(
        self, surrogate: Surrogate, level: float, candidates: Array, random: np.random.Generator
    ) -> Factor:
        return Factor(Rule.BOUND, [surrogate.path(candidates, random)], level)
