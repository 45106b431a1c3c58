"""The state machines against the textbook: a recursive tree, and a plain leapfrog loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmcmc.adaptation.metric import Metric
from fastmcmc.seeds import spawn_streams
from mcmc_core.driver import Driver
from mcmc_core.hamiltonian import kernels
from mcmc_core.random import as_generator, draw_normal_vector
from mcmc_core.targets.function import BatchTarget

STEPS = 40


def value(x):
    return -np.inf if x[0] > 1.5 else -np.sum(np.cosh(x)) - 0.5 * (x[0] - x[-1]) ** 2


def gradient(x):
    slope = -np.sinh(x)
    slope[0] -= x[0] - x[-1]
    slope[-1] += x[0] - x[-1]
    return slope


def some_metric(form, dimension):
    """The metric, and the matrix that takes a momentum to a velocity."""
    rng = np.random.default_rng(dimension)
    scales = rng.uniform(0.5, 1.5, dimension)
    if form == "diagonal":
        return Metric(scales), np.diag(scales)
    if form == "dense":
        factor = np.diag(scales) + np.triu(rng.normal(size=(dimension, dimension)), 1) / dimension
        return Metric(factor), factor
    directions = np.linalg.qr(rng.normal(size=(dimension, 6)))[0].T
    stretches = np.array([0.5, 2.0, 0.7, 1.3, 0.9, 1.5])[: len(directions)]
    root = np.eye(dimension) + directions.T @ np.diag(stretches - 1) @ directions
    return Metric(scales, directions, stretches), root * scales


class Reference:
    def __init__(self, factor, step, stream):
        self.factor, self.step, self.stream = factor, step, stream
        self.uniform = as_generator(stream).random

    def begin(self, x):
        p = draw_normal_vector(self.stream, len(x))
        self.energy, self.leapfrogs = p @ p / 2 - value(x), 0
        return x, p

    def leapfrog(self, x, p, step):
        """The next point, and its weight: None if the trajectory is given up."""
        self.leapfrogs += 1
        p = p + step / 2 * self.factor @ gradient(x)
        x = x + step * p @ self.factor
        p = p + step / 2 * self.factor @ gradient(x)
        error = p @ p / 2 - value(x) - self.energy
        return (x, p), np.exp(-error) if error < 1000 else None

    def subtree(self, end, depth, step):
        """Its points in the order of their making, or None if it turned or was given up."""
        if depth == 0:
            point, weight = self.leapfrog(*end, step)
            if weight is None:
                return None
            self.new_weight += weight
            if self.uniform() * self.new_weight < weight:
                self.candidate = point[0]
            return [point]
        older = self.subtree(end, depth - 1, step)
        newer = older and self.subtree(older[-1], depth - 1, step)
        return None if not newer or turned(older, newer) else older + newer

    def nuts(self, x, most_depth):
        tree, weight = [self.begin(x)], 1.0
        for depth in range(most_depth):
            sign, self.new_weight = 1 if self.uniform() < 0.5 else -1, 0.0
            older = tree[::sign]
            newer = self.subtree(older[-1], depth, sign * self.step)
            if newer is None:
                break
            if self.uniform() < self.new_weight / weight:
                x = self.candidate
            weight += self.new_weight
            if turned(older, newer):
                break
            tree = (older + newer)[::sign]
        return x

    def hmc(self, x, steps):
        point, step = self.begin(x), self.step * (1 - 0.3 * self.uniform())
        for _ in range(steps):
            point, weight = self.leapfrog(*point, step)
            if weight is None:
                return x
        return point[0] if self.uniform() < weight else x


def turned(older, newer):
    def turns(points):
        total = sum(p for _, p in points)
        return total @ points[0][1] <= 0 or total @ points[-1][1] <= 0

    return turns(older + newer) or turns(older + newer[:1]) or turns(older[-1:] + newer)


@pytest.mark.parametrize("form", ["diagonal", "low-rank", "dense"])
@pytest.mark.parametrize(("dimension", "step"), [(1, 0.1), (3, 0.6), (9, 0.2), (59, 0.3)])
@pytest.mark.parametrize(("kind", "length"), [("nuts", 10), ("nuts", 3), ("hmc", 5)])
def test_same_draws_as_the_reference(kind, length, dimension, step, form):
    metric, factor = some_metric(form, dimension)
    (stream,) = spawn_streams(np.random.SeedSequence(dimension), 1)
    target = BatchTarget(
        lambda points: np.array([[value(x)] for x in points]),
        dimension,
        gradients=lambda points: [gradient(x) for x in points],
    )
    shape = dimension, target.width, stream
    unit = kernels.NUTS(*shape) if kind == "nuts" else kernels.HMC(*shape, 0.3)
    unit.use(metric.build(), step, length)
    unit.place(target(np.zeros((1, dimension))))
    unit.watch(STEPS)
    with np.errstate(all="ignore"):
        Driver(target, [unit]).run(STEPS)
        reference, x = Reference(factor, step, stream), np.zeros(dimension)
        for row in unit.history:
            assert_allclose(row[:dimension], getattr(reference, kind)(x, length), atol=1e-7)
            x = row[:dimension]
            statistics = dict(zip(unit.statistic_names, row[dimension + 1 :], strict=False))
            assert statistics["leapfrogs"] == reference.leapfrogs
            assert_allclose(row[-dimension:], gradient(x))
    assert len(np.unique(unit.history[:, 0])) > STEPS / 4
