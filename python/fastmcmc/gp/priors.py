"""Priors on positive hyperparameters."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

from fastmcmc.arguments import as_positive


class Terms(NamedTuple):
    """A log density in u = log(hyperparameter), as the core evaluates it:

    constant + slope u - ((u - center) / width)² / 2 - rate exp(power u)
    """

    constant: float = 0.0
    slope: float = 0.0
    center: float = 0.0
    width: float = math.inf
    rate: float = 0.0
    power: float = 0.0


def normal_terms(center: float, width: float) -> Terms:
    return Terms(-math.log(width * math.sqrt(2 * math.pi)), center=center, width=width)


@dataclass(frozen=True)
class Prior:
    """A distribution of one positive hyperparameter."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, as_positive(getattr(self, field.name), field.name))

    def terms(self) -> Terms:
        raise NotImplementedError

    def log_mode(self) -> float:
        """Where the density of the hyperparameter's logarithm peaks."""
        _, slope, center, _, rate, power = self.terms()
        return math.log(slope / (rate * power)) / power if rate else center


@dataclass(frozen=True)
class LogNormal(Prior):
    """The hyperparameter's logarithm is normal, with mean `log(median)` and sd `sigma`."""

    median: float
    sigma: float

    def terms(self) -> Terms:
        return normal_terms(math.log(self.median), self.sigma)


@dataclass(frozen=True)
class Gamma(Prior):
    """A density proportional to `x**(shape - 1) * exp(-rate * x)`."""

    shape: float
    rate: float

    def terms(self) -> Terms:
        constant = self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return Terms(constant, self.shape, rate=self.rate, power=1.0)


@dataclass(frozen=True)
class InverseGamma(Prior):
    """A density proportional to `x**(-shape - 1) * exp(-scale / x)`."""

    shape: float
    scale: float

    def terms(self) -> Terms:
        return Gamma(self.shape, self.scale).terms()._replace(slope=-self.shape, power=-1.0)
