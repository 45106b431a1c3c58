"""The M-step of Monte Carlo EM, and how far its answer can be trusted.

Near the optimum, plain EM crawls. There the same draws are reweighted instead, to the point at
which further EM steps would end: the maximum of the importance-sampling estimate of the marginal
likelihood (Geyer and Thompson 1992).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from fastmcmc import diagnostics
from fastmcmc.arguments import Array

LEAST_SHARE = 0.5  # of the draws, as the effective size of the weights, at which they are trusted
PENALTY = 3.0
STEP = 1e-3  # for differences, in units
LONGEST_STEP = 1e3  # in units


class Step(NamedTuple):
    """Where a step ended. The last two are None unless that is a maximum."""

    free: Array
    gain: float  # in log marginal likelihood; infinite if too large for the draws to measure
    covariance: Array | None = None  # the inverse of the observed information
    errors: Array | None = None  # Monte Carlo errors, in standard errors


class Maximization:
    """Works in units in which the expected log joint density has a curvature of about 1."""

    def __init__(self, joint: Callable[[Array, Array], Array], draws: Array, free: Array) -> None:
        """`draws` (chain, draw, size) are from the posterior at the hyperparameters `free`."""
        self.joint, self.start, self.chains = joint, free, len(draws)
        self.draws = draws.reshape(-1, draws.shape[2])
        self.base = joint(self.draws, free)
        self.recent: dict[bytes, Array] = {}  # each stage starts where the last one ended
        self.units = np.array([self._unit(axis) for axis in np.eye(len(free))])

    def _unit(self, axis: Array) -> float:
        every = max(1, len(self.draws) // 64)
        draws, base, unit = self.draws[::every], self.base[::every], 0.1
        for _ in range(30):
            above, below = (self.joint(draws, self.start + h * axis) for h in (unit, -unit))
            bend = abs(float(np.mean(above + below - 2 * base)))
            if 0.25 < bend < 4:
                break
            unit *= np.clip(max(bend, 1e-2) ** -0.5, 0.2, 5) if np.isfinite(bend) else 0.1
        return unit

    def log_ratios(self, z: Array) -> Array:
        if z.tobytes() not in self.recent:
            if len(self.recent) > 4 * len(z):
                del self.recent[next(iter(self.recent))]
            self.recent[z.tobytes()] = (
                self.joint(self.draws, self.start + self.units * z) - self.base
            )
        return self.recent[z.tobytes()]

    def scores(self, z: Array) -> Array:
        """(coordinate, draw): the gradients of the log ratios."""
        moves = STEP * np.eye(len(z))
        return np.array([self.log_ratios(z + h) - self.log_ratios(z - h) for h in moves]) / (
            2 * STEP
        )

    def expected_loss(self, z: Array) -> tuple[float, Array]:
        return -self.log_ratios(z).mean(), -self.scores(z).mean(axis=1)

    def marginal_loss(self, z: Array) -> tuple[float, Array]:
        """Minus the estimated gain in log marginal likelihood, plus a fence around good weights."""
        ratios, scores = self.log_ratios(z), self.scores(z)
        weights, squared = scipy.special.softmax(ratios), scipy.special.softmax(2 * ratios)
        excess = max(0.0, math.log(LEAST_SHARE / share(weights)))
        loss = PENALTY * excess**2 - scipy.special.logsumexp(ratios) + math.log(len(ratios))
        return loss, scores @ (4 * PENALTY * excess * (squared - weights) - weights)

    def trusted(self, z: Array) -> bool:
        return share(scipy.special.softmax(self.log_ratios(z))) > LEAST_SHARE

    def step(self) -> Step:
        z = descend(self.expected_loss, np.zeros(len(self.start)), 0.1)
        if not self.trusted(z):
            return Step(self.start + self.units * z, math.inf)
        z = descend(self.marginal_loss, z, 2e-3, self.trusted)
        free = self.start + self.units * z
        gain = scipy.special.logsumexp(self.log_ratios(z)) - math.log(len(self.draws))
        if not self.trusted(z):
            return Step(free, gain)

        def slope(z: Array) -> Array:
            return self.scores(z) @ scipy.special.softmax(self.log_ratios(z))

        moves = 10 * STEP * np.eye(len(z))
        information = np.array([slope(z - h) - slope(z + h) for h in moves]) / (20 * STEP)
        information = (information + information.T) / 2
        if not (np.isfinite(information).all() and np.linalg.eigvalsh(information)[0] > 0):
            return Step(free, gain)
        covariance = np.linalg.inv(information)
        weights = scipy.special.softmax(self.log_ratios(z))
        # To first order, the estimate's error is the mean of these terms.
        terms = (covariance @ self.scores(z) * weights * len(weights)).T
        errors = diagnostics.mcse(terms.reshape(self.chains, -1, len(z)))
        errors = np.nan_to_num(errors) + abs(terms.mean(axis=0))
        in_units = np.outer(self.units, self.units)
        return Step(free, gain, covariance * in_units, errors / np.sqrt(covariance.diagonal()))


def share(weights: Array) -> float:
    return 1 / (len(weights) * float(weights @ weights))


def descend(
    loss: Callable[[Array], tuple[float, Array]],
    start: Array,
    slope: float,
    go_on: Callable[[Array], bool] = lambda z: True,
) -> Array:
    """Down to where no element of the gradient exceeds `slope`, or to where `go_on` fails."""

    def guarded(z: Array) -> tuple[float, Array]:
        value, gradient = loss(z) if abs(z).max() < LONGEST_STEP else (np.inf, z)
        return (value, gradient) if np.isfinite(value + gradient.sum()) else (np.inf, z)

    def watch(z: Array) -> None:
        if not go_on(z):
            raise StopIteration

    options = {"gtol": slope, "maxiter": 40}
    found = scipy.optimize.minimize(
        guarded, start, jac=True, method="BFGS", callback=watch, options=options
    )
    return found.x if np.isfinite(found.fun) else start
