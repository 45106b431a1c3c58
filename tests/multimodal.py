"""Densities whose modes have known weights, and models whose evidence has a closed form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import fastmcmc as fm


@dataclass(frozen=True)
class Known:
    log_prob: Callable
    x0: np.ndarray
    bounds: list | None
    log_evidence: float
    weights: np.ndarray | None = None
    mode_of: Callable | None = None  # draws -> index of the mode

    def sample(self, **options):
        return fm.sample(self.log_prob, self.x0, bounds=self.bounds, **options)

    def weight_scores(self, result):
        """The error of each mode's weight, in Monte Carlo errors. A missed mode's is infinite."""
        inside = self.mode_of(result.draws)[..., None] == np.arange(len(self.weights))
        with np.errstate(divide="ignore"):
            return (inside.mean(axis=(0, 1)) - self.weights) / fm.diagnostics.mcse(inside)


def gaussian_mixture(weights, centres, widths, box):
    weights, centres, widths = map(np.array, (weights, centres, widths))
    dimension = centres.shape[1]
    heights = np.log(weights) - dimension * np.log(np.sqrt(2 * np.pi) * widths)

    def terms(x):
        return heights - 0.5 * np.sum((x[..., None, :] - centres) ** 2, axis=-1) / widths**2

    def log_prob(x):
        return special.logsumexp(terms(x))

    bounds = box and [box] * dimension
    return Known(log_prob, centres[0], bounds, 0.0, weights, lambda x: terms(x).argmax(axis=-1))


def twenty_components():
    rng = np.random.default_rng(20)
    cells = rng.permutation(36)[:20]
    centres = 1.5 * np.column_stack(np.divmod(cells, 6)) + rng.uniform(1, 1.5, (20, 2))
    return gaussian_mixture(rng.dirichlet(np.full(20, 8)), centres, np.full(20, 0.1), (0, 10))


def narrow_and_heavy(dimension=5):
    """The heavier mode is five times narrower, so few climbs end in it."""
    centres = np.outer([-3, 4], np.ones(dimension))
    return gaussian_mixture([0.3, 0.7], centres, [1, 0.2], (-10, 10))


def aliased_frequency():
    """A sinusoid seen almost once a day. Weights and evidence are by quadrature."""
    rng = np.random.default_rng(3)
    times = np.sort(rng.choice(120, 40, replace=False)) + rng.normal(0, 0.008, 40)
    seen = np.sin(2 * np.pi * 1.23 * times + 0.4) + 0.5 * rng.standard_normal(40)

    def log_prob(x):
        angles = 2 * np.pi * x[0] * times
        misfit = seen - x[1] * np.sin(angles) - x[2] * np.cos(angles)
        return -0.5 * (np.sum(misfit**2) / 0.25 + x[1] ** 2 + x[2] ** 2)

    grid, step = np.linspace(0, 2.5, 25_001, retstep=True)
    angles = 2 * np.pi * grid[:, None] * times
    design = np.stack([np.sin(angles), np.cos(angles)], axis=1) / 0.5
    precision, pull = design @ design.transpose(0, 2, 1) + np.eye(2), design @ (seen / 0.5)
    fitted = np.sum(pull * np.linalg.solve(precision, pull[..., None])[..., 0], axis=1)
    logs = 0.5 * (fitted - seen @ seen / 0.25 - np.linalg.slogdet(precision)[1]) + np.log(2 * np.pi)

    def mode_of(x):
        return np.minimum(2 * x[..., 0], 4).astype(int)

    weights = np.bincount(mode_of(grid[:, None]), special.softmax(logs))
    bounds = [(0, 2.5), (None, None), (None, None)]
    log_evidence = special.logsumexp(logs) + np.log(step)
    return Known(log_prob, np.array([0.23, 1, 0.3]), bounds, log_evidence, weights, mode_of)


def regression_prior(beta):
    return -0.5 * np.sum((beta / 3) ** 2) - len(beta) * np.log(3 * np.sqrt(2 * np.pi))


def regression(dimension=5, count=60):
    rng = np.random.default_rng(7)
    design = rng.standard_normal((count, dimension)) + 1
    y = design @ rng.standard_normal(dimension) + rng.standard_normal(count)

    def log_prob(beta):
        misfit = np.sum((y - design @ beta) ** 2)
        return regression_prior(beta) - 0.5 * (misfit + count * np.log(2 * np.pi))

    exact = stats.multivariate_normal(cov=9 * design @ design.T + np.eye(count)).logpdf(y)
    return Known(log_prob, np.zeros(dimension), None, exact)
