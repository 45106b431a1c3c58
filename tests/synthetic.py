"""Awkward densities whose exact draws are known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

import fastmcmc as fm
from tests import idioms
from tests.posteriors import z_scores

REFERENCE_SHAPE = (4, 25_000)


@dataclass(frozen=True)
class Synthetic:
    log_prob: Callable
    x0: np.ndarray
    exact: Callable  # (rng, count) -> (count, dimension)
    bounds: list | None = None

    def sample(self, **options):
        return fm.sample(self.log_prob, self.x0, bounds=self.bounds, **options)

    @cached_property
    def reference(self):
        exact = self.exact(np.random.default_rng(0), np.prod(REFERENCE_SHAPE))
        return exact.reshape(*REFERENCE_SHAPE, -1)

    def z_scores(self, result):
        return z_scores(result.draws, self.reference)


def line():
    """A straight line with extra scatter, under a box prior. Exact draws are by rejection."""
    log_prob, x0, data = idioms.case_three_function_line()
    u, v, dv = data

    def exact(rng, count):
        def values(points):
            trend = points[:, :1] * u + points[:, 1:2]
            spread = dv**2 + np.exp(2 * points[:, 2:]) * trend**2
            return -0.5 * np.sum((v - trend) ** 2 / spread + np.log(spread), axis=1)

        fit, covariance = np.polyfit(u, v, 1, w=1 / dv, cov="unscaled")
        envelope = stats.multivariate_t(fit, 1.3 * covariance, df=5, seed=rng)
        points = np.column_stack([envelope.rvs(5 * count), rng.uniform(-8, 1, 5 * count)])
        ratios = values(points) - envelope.logpdf(points[:, :2])
        return np.resize(
            points[np.log(rng.random(len(points))) < ratios - ratios.max()], (count, 3)
        )

    return Synthetic(lambda x: log_prob(x, *data), x0, exact)


def banana(width=0.5):
    def log_prob(x):
        return -0.5 * (x[0] ** 2 + ((x[1] - x[0] ** 2) / width) ** 2)

    def exact(rng, count):
        first, second = rng.standard_normal((2, count))
        return np.column_stack([first, first**2 + width * second])

    return Synthetic(log_prob, np.array([0.3, 0.2]), exact)


def thin_banana():
    return banana(0.03)


def student():
    """Five dimensions, three degrees of freedom."""
    scales = np.array([1, 2, 0.5, 10, 0.1])

    def log_prob(x):
        return -4 * np.log1p(np.sum((x / scales) ** 2) / 3)

    def exact(rng, count):
        return scales * rng.standard_normal((count, 5)) / np.sqrt(rng.chisquare(3, (count, 1)) / 3)

    return Synthetic(log_prob, 0.5 * scales, exact)


def skewed():
    """Thirty logs of gamma variables of shape 3, scaled and mixed."""
    rotation = np.linalg.qr(np.random.default_rng(30).standard_normal((30, 30)))[0]
    mixing = np.logspace(-0.5, 0.5, 30)[:, None] * rotation
    unmixing = np.linalg.inv(mixing)

    def log_prob(x):
        y = x @ unmixing
        return np.sum(3 * y - np.exp(y))

    return Synthetic(
        log_prob, np.zeros(30), lambda rng, count: np.log(rng.gamma(3, size=(count, 30))) @ mixing
    )


def piled():
    """Two parameters are most likely on their bound at 0, and two others depend on them."""

    def log_prob(x):
        if x[0] < 0 or x[1] < 0:
            return -np.inf
        followers = (x[2] - 3 * x[0]) ** 2 + (x[3] + x[1] - x[2]) ** 2
        return -0.5 * ((x[0] + 1) ** 2 + followers) - x[1] / 0.1

    def exact(rng, count):
        first = stats.truncnorm.rvs(1, np.inf, loc=-1, size=count, random_state=rng)
        second, third = rng.exponential(0.1, count), rng.normal(3 * first)
        return np.column_stack([first, second, third, rng.normal(third - second)])

    return Synthetic(log_prob, np.array([0.5, 0.1, 1.0, 1.0]), exact)


def funnel(dimension=10):
    """Neal (2003), "Slice sampling"."""

    def log_prob(x):
        return -(x[0] ** 2) / 18 - 0.5 * np.sum(x[1:] ** 2 * np.exp(-x[0]) + x[0])

    def exact(rng, count):
        v = rng.normal(0, 3, (count, 1))
        return np.hstack([v, np.exp(v / 2) * rng.standard_normal((count, dimension - 1))])

    return Synthetic(log_prob, np.full(dimension, 0.5), exact)


def small_funnel():
    return funnel(2)
