"""Empirical Bayes where the marginal likelihood has a closed form."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array, as_floats
from fastmcmc.empirical_bayes.marginals import (
    BetaBinomial,
    Family,
    GammaPoisson,
    NormalNormal,
    Posterior,
)
from fastmcmc.notices import ConvergenceWarning

STEP = 1e-2  # for differences, in standard errors
NEWTON_STEPS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage:
    """The likeliest prior, and each group's posterior under it.

    Attributes:
        hyperparameters: Of the prior, by name.
        log_likelihood: The log marginal likelihood at them.
        mean, sd: Of each group's posterior.
    """

    hyperparameters: dict[str, float]
    log_likelihood: float
    mean: Array
    sd: Array
    _posterior: Posterior | None

    @cached_property
    def posterior(self) -> Any:
        """Those of all groups as one frozen SciPy distribution; None if the prior has no spread."""
        found = self._posterior
        return found and getattr(scipy.stats, found.name)(**found.arguments)

    def interval(self, probability: float = 0.95) -> tuple[Array, Array]:
        """The low and high ends of each group's central interval."""
        if not 0 < probability < 1:
            raise ValueError(f"probability must be between 0 and 1, got {probability!r}")
        return self.posterior.interval(probability) if self.posterior else (self.mean, self.mean)

    def __repr__(self) -> str:
        prior = ", ".join(f"{name}={value:.6g}" for name, value in self.hyperparameters.items())
        return (
            f"Shrinkage({len(self.mean)} groups, {prior}, log_likelihood={self.log_likelihood:.3f})"
        )


def normal_normal(y: Any, standard_errors: Any) -> Shrinkage:
    """y[i] ~ Normal(θ[i], standard_errors[i]), with θ[i] ~ Normal(mean, sd)."""
    y, errors = groups(y=y, standard_errors=standard_errors)
    require(errors > 0, errors, "standard_errors", "positive")
    return shrink(NormalNormal(y, errors))


def gamma_poisson(counts: Any, exposure: Any = 1.0) -> Shrinkage:
    """counts[i] ~ Poisson(θ[i] exposure[i]), with θ[i] ~ Gamma(shape, rate)."""
    counts, exposure = groups(counts=counts, exposure=exposure)
    require_counts(counts, "counts")
    require(exposure > 0, exposure, "exposure", "positive")
    if not counts.any():
        raise ValueError("every count is 0, which says nothing about how the rates are spread")
    return shrink(GammaPoisson(counts, exposure))


def beta_binomial(successes: Any, trials: Any) -> Shrinkage:
    """successes[i] ~ Binomial(trials[i], θ[i]), with θ[i] ~ Beta(alpha, beta)."""
    successes, trials = groups(successes=successes, trials=trials)
    require_counts(successes, "successes")
    require_counts(trials, "trials")
    require(successes <= trials, successes, "successes", "at most its number of trials")
    if not ((successes > 0) & (successes < trials)).any():
        raise ValueError(
            "no group has both a success and a failure, so the marginal likelihood has no single "
            "maximum; pool the trials into larger groups"
        )
    return shrink(BetaBinomial(successes, trials))


def groups(**given: Any) -> tuple[Array, Array]:
    """Two arrays with a value for each group. The second may be one number for all."""
    (name, first), (other, second) = ((k, as_floats(v, k)) for k, v in given.items())
    if first.ndim != 1 or len(first) < 2:
        raise ValueError(f"{name} must list two or more groups, got shape {first.shape}")
    if second.ndim and second.shape != first.shape:
        raise ValueError(
            f"{other} must be one number or one for each of the {len(first)} groups, "
            f"got shape {second.shape}"
        )
    return np.ascontiguousarray(first), np.full(first.shape, second)


def require(valid: Any, values: Array, name: str, expected: str) -> None:
    if not valid.all():
        index = np.argmin(valid)
        raise ValueError(f"{name}[{index}] is {values[index]:g}; it must be {expected}")


def require_counts(values: Array, name: str) -> None:
    require((values >= 0) & (values == np.floor(values)), values, name, "a whole number, 0 or more")


def shrink(family: Family) -> Shrinkage:
    mean, spread = maximize(family)
    summary = family.hyperparameters(mean, spread), float(family.log_likelihood(mean, spread))
    if spread:
        posterior = family.posterior(mean, spread)
        return Shrinkage(*summary, posterior.mean, posterior.sd, posterior)
    warnings.warn(
        "the groups differ no more than their noise explains, so the likeliest prior has no "
        "spread: every group gets the pooled estimate, with an sd of 0 that is too confident. For "
        "intervals, give the hyperparameters a prior and sample them with fastmcmc.sample",
        ConvergenceWarning,
        stacklevel=3,
    )
    count = len(family.estimates)
    return Shrinkage(*summary, np.full(count, mean), np.zeros(count), None)


def maximize(family: Family) -> tuple[float, float]:
    """The likeliest mean and spread. There can be several peaks, so a grid comes first."""
    precisions = family.precisions()
    informed, weighted_mean = precisions[precisions > 0], family.weighted_mean
    least = 1e-2 / float(informed.max()) / math.sqrt(len(informed))
    most = 10 * max(family.widest_spread(), 1 / informed.min())
    grid = [least * math.exp(k / 1.5) for k in range(2 + int(1.5 * math.log(most / least)))]
    start = family.likeliest(grid)
    center, error = weighted_mean(start)

    # Both coordinates are in rough standard errors.
    def point(z: Any) -> tuple[float, float]:
        return family.moved(center, error * z[0]), start * math.exp(z[1] / root)

    root, base = math.sqrt(len(informed)), family.log_likelihood(center, start)

    def loss(z: Any) -> float:
        return base - family.log_likelihood(*point(z))

    best = newton(loss, 3 * root)
    if best is None:
        options = {"initial_simplex": [[0, 0], [1, 0], [0, 1]], "xatol": 1e-6, "fatol": np.inf}
        box = [(-20 * root, 20 * root)] * 2
        best = scipy.optimize.minimize(
            loss, [0, 0], method="Nelder-Mead", bounds=box, options=options
        ).x
    pooled, (mean, spread) = weighted_mean(0.0)[0], point(best)
    gain = base - loss(best) - family.log_likelihood(pooled, 0.0)
    if spread < 1e-3 * least or gain <= 1e-12 * abs(base):
        return pooled, 0.0
    return mean, spread


def newton(loss: Callable[[Any], float], reach: float) -> Any:
    """The minimum near (0, 0), where the loss is 0. None if it is too flat or rough to settle."""
    x = y = 0.0
    for _ in range(NEWTON_STEPS):
        moves = (0, 0), (STEP, 0), (-STEP, 0), (0, STEP), (0, -STEP), (STEP, STEP)
        here, east, west, north, south, corner = (loss((x + i, y + j)) for i, j in moves)
        xx, yy, xy = east + west - 2 * here, north + south - 2 * here, corner - east - north + here
        if not (xx > 0 and (determinant := xx * yy - xy**2) > 0):
            return None
        dx = STEP / 2 * (xy * (north - south) - yy * (east - west)) / determinant
        dy = STEP / 2 * (xy * (east - west) - xx * (north - south)) / determinant
        x, y = x + dx, y + dy
        if not max(abs(x), abs(y)) < reach:
            return None
        if max(abs(dx), abs(dy)) < STEP / 10:
            return (x, y) if here <= 0 else None
    return None
