"""The statistical battery that every kernel passes.

A `Case` is a density with exact draws and a known map to independent standard normal scores.
`check_invariance` starts thousands of chains at exact draws and tests that a few steps leave the
scores standard normal. `check_moments` tests the scores of ordinary long chains, with errors from
their effective sample size. Each test fails a right kernel with probability below 1e-5, whatever
the seed: it has under 100 statistics, each allowed 5.5 standard errors.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

import fastmcmc as fm

LIMIT = 5.5


@dataclass(frozen=True)
class Case:
    log_prob: Callable
    from_scores: Callable  # (count, k) standard normal deviates -> (count, size) exact draws
    to_scores: Callable
    scores: int
    options: dict = field(default_factory=dict)  # for fm.sample

    def exact(self, count, seed):
        return self.from_scores(np.random.default_rng(seed).standard_normal((count, self.scores)))


MEAN = np.array([1.0, -20.0, 0.0, 300.0, 0.05])
SCALES = np.array([1.0, 10.0, 0.1, 30.0, 0.01])
COVARIANCE = 0.6 ** np.abs(np.subtract.outer(range(5), range(5))) * np.outer(SCALES, SCALES)
FACTOR = np.linalg.cholesky(COVARIANCE).T
WHITENER = np.linalg.inv(FACTOR)


def gaussian(x):
    return -0.5 * np.sum(((x - MEAN) @ WHITENER) ** 2)


def curved(x):
    """A banana in two coordinates and a Student-t with 5 degrees of freedom in the third."""
    bend = (x[1] - 0.5 * x[0] ** 2) / 0.7
    return -0.5 * (x[0] ** 2 + bend**2) - 3 * np.log1p((x[2] / 20) ** 2 / 5)


def bounded(x):
    """Gamma, beta on (-1, 3), a reflected exponential, and a normal."""
    gamma = 1.5 * np.log(x[0]) - x[0] / 50
    beta = np.log(x[1] + 1) + 2 * np.log(3 - x[1])
    return gamma + beta + (x[2] - 2) / 0.01 - 0.5 * x[3] ** 2


def walled(x):
    """The same, with bounds that only the function knows."""
    if x[0] <= 0 or not -1 < x[1] < 3 or x[2] >= 2:
        return -np.inf
    return bounded(x)


MARGINALS = [
    stats.gamma(2.5, scale=50),
    stats.beta(2, 3, loc=-1, scale=4),
    stats.weibull_max(1, loc=2, scale=0.01),
    stats.norm(),
]


def marginals_from(z):
    return np.column_stack([m.ppf(special.ndtr(z[:, i])) for i, m in enumerate(MARGINALS)])


def marginals_to(x):
    return np.column_stack([special.ndtri(m.cdf(x[:, i])) for i, m in enumerate(MARGINALS)])


def curved_from(z):
    tail = 20 * stats.t.ppf(special.ndtr(z[:, 2]), 5)
    return np.column_stack([z[:, 0], 0.5 * z[:, 0] ** 2 + 0.7 * z[:, 1], tail])


def curved_to(x):
    tail = special.ndtri(stats.t.cdf(x[:, 2] / 20, 5))
    return np.column_stack([x[:, 0], (x[:, 1] - 0.5 * x[:, 0] ** 2) / 0.7, tail])


def structured(p):
    """Dirichlet(2, 3, 5), and two ordered standard normals."""
    return np.sum(np.array([1.0, 2.0, 4.0]) * np.log(p["w"])) - 0.5 * np.sum(p["c"] ** 2)


def structured_from(z):
    u = special.ndtr(z)
    first, share = stats.beta.ppf(u[:, 0], 2, 8), stats.beta.ppf(u[:, 1], 3, 5)
    middle, gap = z[:, 2] / np.sqrt(2), stats.halfnorm.ppf(u[:, 3]) / np.sqrt(2)
    rest = 1 - first
    return np.column_stack([first, rest * share, rest * (1 - share), middle - gap, middle + gap])


def structured_to(x):
    first, share = stats.beta.cdf(x[:, 0], 2, 8), stats.beta.cdf(x[:, 1] / (1 - x[:, 0]), 3, 5)
    gap = stats.halfnorm.cdf((x[:, 4] - x[:, 3]) / np.sqrt(2))
    middle = (x[:, 3] + x[:, 4]) / np.sqrt(2)
    return np.column_stack([special.ndtri(first), special.ndtri(share), middle, special.ndtri(gap)])


BOUNDS = [(0, None), (-1, 3), (None, 2), (None, None)]
CASES = {
    "gaussian": Case(gaussian, lambda z: MEAN + z @ FACTOR, lambda x: (x - MEAN) @ WHITENER, 5),
    "curved": Case(curved, curved_from, curved_to, 3),
    "bounded": Case(bounded, marginals_from, marginals_to, 4, {"bounds": BOUNDS}),
    "walled": Case(walled, marginals_from, marginals_to, 4),
    "structured": Case(
        structured,
        structured_from,
        structured_to,
        4,
        {"bounds": {"w": fm.Simplex(), "c": fm.Ordered()}},
    ),
}


def features(scores):
    """Functions of standard normal scores (..., k) that have mean 0 and variance 1."""
    k = scores.shape[-1]
    first, second = np.triu_indices(k, 1)
    radius = (np.sum(scores**2, axis=-1, keepdims=True) - k) / np.sqrt(2 * k)
    tails = ((np.abs(scores) > stats.norm.isf(0.025)) - 0.05) / np.sqrt(0.05 * 0.95)
    squares = (scores**2 - 1) / np.sqrt(2)
    pairs = scores[..., first] * scores[..., second]
    return np.concatenate([scores, squares, pairs, tails, radius], axis=-1)


def starts(case, points):
    if case.log_prob is structured:
        return [{"w": x[:3], "c": x[3:]} for x in points]
    return points


def run(case, points, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fm.ConvergenceWarning)
        return fm.sample(case.log_prob, starts(case, points), **(case.options | options))


def check_invariance(kernel, case, *, seed=0, chains=4000, steps=12, **options):
    """`kernel` has all its values fixed, as `result.kernel` has."""
    before = case.exact(chains, seed)
    result = run(case, before, kernel=kernel, warmup=0, draws=1, thin=steps, seed=seed, **options)
    after = result.draws[:, -1]
    moved = np.mean(np.abs(case.to_scores(after) - case.to_scores(before)) > 1e-6, axis=0)
    assert moved.min() > 0.2, f"too few chains moved for the test to mean anything: {moved}"
    z = features(case.to_scores(after)).mean(axis=0) * np.sqrt(chains)
    assert np.abs(z).max() < LIMIT, f"the distribution changed: z = {z.round(1)}"


def check_moments(kernel, case, *, seed=0, target_ess=4000, **options):
    """From a single start, with warm-up. Returns the result."""
    start = case.exact(1, seed)
    result = run(case, start, kernel=kernel, target_ess=target_ess, seed=seed, **options)
    assert result.converged, result.doubts
    draws = result.draws[:, :: max(1, result.draws.shape[1] // int(target_ess))]
    scores = case.to_scores(draws.reshape(-1, draws.shape[2])).reshape(*draws.shape[:2], -1)
    values = features(scores)
    z = values.mean(axis=(0, 1)) * np.sqrt(fm.diagnostics.ess(values, method="mean"))
    assert np.abs(z).max() < LIMIT, f"moments are off: z = {z.round(1)}"
    return result


def check_kernel(kernel, case, *, seed=0, **options):
    """The whole battery: long chains, then invariance under the kernel that they tuned."""
    result = check_moments(kernel, case, seed=seed, **options)
    options.pop("target_ess", None)
    check_invariance(result.kernel, case, seed=seed + 1, **options)
    return result
