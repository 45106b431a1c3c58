"""Laplace approximations, from differences at the probed scales."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.ellipse import MOST_DENSE, Ellipse
from fastmcmc.engine import Engine
from fastmcmc.optimize.scales import run_to_end, values_at
from mcmc_core.optimize.probe import Probe

MOST_DENSE_BY_VALUES = 100  # coordinates; without a gradient, a Hessian takes their square
BATCH = 2048  # points
# Curvatures are in units of the probed scales, where the diagonal is near 1.
FLAT = 0.01  # a diagonal entry below this says less than the probe did
WEAK = 0.3  # an eigenvalue below this may be mostly error, so its direction is probed
WIDEST = 1e5  # the width given to a flat direction; its square must leave digits for the others


@dataclass(frozen=True, eq=False)
class Peak:
    """A Gaussian picture of one region, in free coordinates."""

    position: Array
    value: float
    ellipse: Ellipse
    weight: float = 1.0

    @property
    def log_mass(self) -> float:
        """But for a constant that all peaks of a density share."""
        return self.value + self.ellipse.log_determinant


@dataclass(frozen=True, eq=False)
class Picture:
    """A peak, and what was learnt while measuring it."""

    peak: Peak
    higher: tuple[Array, float] | None = None  # a better point that was met, and its value
    repaired: bool = False  # the Hessian was not positive definite, or met a wall
    ridge: Array | None = None  # one width along a direction where the Hessian was no guide


def hessian_cost(engine: Engine) -> float:
    """In evaluations; infinite where a dense Hessian does not pay."""
    dimension = engine.target.dimension
    if engine.target.has_gradient:
        return 2 * dimension if dimension <= MOST_DENSE else np.inf
    return dimension * (dimension + 1) if dimension <= MOST_DENSE_BY_VALUES else np.inf


def derivatives(
    engine: Engine, position: Array, value: float, scales: Array, reach: float
) -> tuple[Array, Array]:
    """The gradient and minus the Hessian in units of `scales`, from steps of `reach` such units.

    Entries for which a step met a wall are not finite.
    """
    differences = by_gradients if engine.target.has_gradient else by_values
    slope, curvature = differences(engine, position, value, reach * scales)
    return slope / reach, curvature / reach**2


def laplace(
    engine: Engine, discrete: np.ndarray, position: Array, value: float, scales: Array
) -> Picture:
    """From steps that are long enough to see past kinks and a solver's noise."""
    reach = 0.1 if engine.target.has_gradient else 0.25
    slope, curvature = derivatives(engine, position, value, scales, reach)
    diagonal = curvature.diagonal()
    unusable = discrete | ~(np.isfinite(diagonal) & (diagonal > FLAT))
    if repaired := bool(unusable.any() or not np.isfinite(curvature).all()):
        curvature[~np.isfinite(curvature)] = 0
        curvature[unusable] = curvature[:, unusable] = slope[unusable] = 0
        curvature[unusable, unusable] = 1
    bends, directions = np.linalg.eigh(curvature)
    widths = np.maximum(np.abs(bends), WIDEST**-2) ** -0.5
    met, ridge = [], None
    if weak := int((bends < WEAK).sum()):
        basis = np.ascontiguousarray(directions.T[:weak]) * scales
        probe = Probe(engine.target, discrete, basis=basis, widest=WIDEST)
        probe.begin(position, value, np.minimum(widths[:weak], 1e3))
        run_to_end(engine, [probe])
        direction, offset, highest = probe.highest
        met.append((position + offset * basis[direction], highest))
        probed = np.minimum(probe.scales, WIDEST)
        wrong = np.flatnonzero((bends[:weak] <= 0) | (np.abs(np.log(probed / widths[:weak])) > 0.5))
        if len(wrong):
            widths[wrong], repaired = probed[wrong], True
            ridge = widths[wrong[0]] * basis[wrong[0]]
    factor = directions * widths
    covariance = factor @ factor.T
    newton = position + scales * (covariance @ slope)
    if np.isfinite(newton).all():
        met.append((newton, float(values_at(engine, newton[None])[0])))
    peak = Peak(position, value, Ellipse.from_covariance(covariance).scaled(scales))
    met = [point for point in met if point[1] > value + 1e-12 * (1 + abs(value))]
    higher = max(met, key=lambda point: point[1], default=None)
    return Picture(peak, higher, repaired, ridge)


def by_gradients(
    engine: Engine, position: Array, value: float, steps: Array
) -> tuple[Array, Array]:
    """From a step each way along each axis."""
    dimension, offsets = len(position), np.diag(steps)
    points = position + np.concatenate([offsets, -offsets, offsets[:1] * 0])
    rows, gradients = engine.evaluate(points, gradient=True, tolerant=True)
    gradients *= steps
    gradients[np.isinf(rows[:, dimension])] = np.nan
    falls = gradients[dimension:-1] - gradients[:dimension]
    return gradients[-1], (falls + falls.T) / 4


@cache
def pairs_of(dimension: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(dimension)


def by_values(engine: Engine, position: Array, value: float, steps: Array) -> tuple[Array, Array]:
    """From a step each way along each axis and each sum of two."""
    dimension, axes = len(position), np.diag(steps)
    first, second = pairs_of(dimension)
    single, rises = first == second, np.empty((2, len(first)))
    for start in range(0, len(first), BATCH):
        part = slice(start, start + BATCH)
        offsets = axes[first[part]] + axes[second[part]] * ~single[part, None]
        values = values_at(engine, position + np.concatenate([offsets, -offsets]))
        rises[:, part] = values.reshape(2, -1) - value
    bends = -rises.sum(axis=0)
    diagonal, curvature = bends[single], np.empty((dimension, dimension))
    entries = np.where(single, bends, (bends - diagonal[first] - diagonal[second]) / 2)
    curvature[first, second] = curvature[second, first] = entries
    return (rises[0] - rises[1])[single] / 2, curvature
