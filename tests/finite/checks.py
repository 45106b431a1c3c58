"""What the tests of finite chains share."""

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-6  # of each statistical check


def assert_follows(paths, matrix):
    """Given the state, each next one is an independent draw from its row: a chi-squared test."""
    counts = np.zeros_like(matrix)
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), 1)
    expected = counts.sum(axis=1, keepdims=True) * matrix
    assert not counts[matrix == 0].any()
    used = expected > 20
    statistic = ((counts - expected)[used] ** 2 / expected[used]).sum()
    assert used.sum() >= (matrix > 0).sum() / 2
    assert statistic < stats.chi2.isf(FALSE_ALARM, used.sum())


def random_matrix(rng, states, density):
    """An irreducible transition matrix with zeros in it."""
    weights = (0.2 + rng.random((states, states))) * (rng.random((states, states)) < density)
    weights += np.roll(np.eye(states), 1, axis=1)
    return weights / weights.sum(axis=1, keepdims=True)
