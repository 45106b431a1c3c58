"""Classes, periods, stationary distributions and gaps, against closed forms and brute force."""

import math

import numpy as np
import pytest
from scipy import sparse, special

from fastmcmc.finite import MarkovChain, graph_proposal, stationary
from tests.finite.checks import random_matrix


def birth_and_death(up, down):
    """The chain and its stationary distribution."""
    stay = 1 - np.append(up, 0) - np.append(0, down)
    matrix = sparse.diags_array([down, stay.clip(0), up], offsets=[-1, 0, 1]).tocsr()
    return matrix, special.softmax(np.append(0, np.log(up / down).cumsum()))


@pytest.mark.parametrize("seed", range(40))
def test_small_chains_against_matrix_powers(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 9)
    matrix = np.eye(n)[rng.integers(n, size=n)] + (rng.random((n, n)) < 0.1)
    matrix /= matrix.sum(axis=1, keepdims=True)
    chain = MarkovChain(sparse.csr_array(matrix) if seed % 2 else matrix)
    powers = np.array([np.linalg.matrix_power(matrix, k) for k in range(3 * n + 1)])
    reaches = powers.any(axis=0)
    classes = sorted({tuple(np.flatnonzero(row)) for row in reaches & reaches.T})
    closed = [members for members in classes if reaches[members[0]].sum() == len(members)]
    periods = [math.gcd(*np.flatnonzero(powers[:, i, i])) for i, *_ in closed]
    assert list(map(tuple, chain.communicating_classes)) == classes
    assert list(map(tuple, chain.recurrent_classes)) == closed
    assert set(chain.transient_states) == set(range(n)).difference(*closed)
    assert chain.period == math.lcm(*periods)
    assert chain.is_ergodic == np.linalg.matrix_power(matrix, n * n).all()
    for members, pmf in zip(closed, chain.stationary_distributions, strict=True):
        assert tuple(np.flatnonzero(pmf)) == members
        assert pmf.sum() == pytest.approx(1)
        np.testing.assert_allclose(pmf @ matrix, pmf, rtol=1e-13)
    second = np.sort(np.append(0, abs(np.linalg.eigvals(matrix))))[-2]
    assert chain.spectral_gap == pytest.approx(1 - second, abs=0.02 if second < 0.02 else 1e-4)
    for steps in (0, 3, 1001):
        expected = np.linalg.matrix_power(matrix, steps)[0]
        np.testing.assert_allclose(
            chain.distribution_after(steps, np.eye(n)[0]), expected, atol=1e-12
        )


def test_identity_has_a_distribution_for_each_state():
    chain = MarkovChain(np.eye(3))
    np.testing.assert_array_equal(chain.stationary_distributions, np.eye(3))
    with pytest.raises(ValueError, match="3 recurrent classes"):
        _ = chain.stationary_distribution


def test_nearly_separate_states_keep_all_digits():
    chain = MarkovChain([[1, 1e-30], [3e-30, 1]])
    np.testing.assert_allclose(chain.stationary_distribution, [0.75, 0.25], rtol=1e-15)


@pytest.mark.parametrize("states", [49, 50, 700])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_irreversible_chains_are_balanced_globally_only(states, form):
    matrix = random_matrix(np.random.default_rng(states), states, 3 / states)
    chain = MarkovChain(form(matrix))
    pmf = chain.stationary_distribution
    np.testing.assert_allclose(pmf @ matrix, pmf, rtol=1e-12)
    assert chain.has_global_balance(7 * pmf)
    assert not chain.has_global_balance(np.ones(states))
    assert not chain.has_detailed_balance(pmf)
    assert not chain.is_reversible


@pytest.mark.parametrize(("states", "is_sparse"), [(600, False), (600, True), (50_000, True)])
@pytest.mark.parametrize("up", [0.001, 0.4, 0.5])
def test_queues_in_any_order_keep_tiny_probabilities(states, is_sparse, up):
    matrix, expected = birth_and_death(np.full(states - 1, up), np.full(states - 1, 0.5))
    forwards = np.arange(states)
    for order in (forwards, forwards[::-1], np.random.default_rng(0).permutation(states)):
        shuffled = matrix[order][:, order]
        chain = MarkovChain(shuffled if is_sparse else shuffled.toarray())
        found = chain.stationary_distribution
        np.testing.assert_allclose(found, expected[order], rtol=1e-9, atol=1e-280)
        assert chain.is_reversible


@pytest.mark.parametrize("states", [400, 4000])
def test_modes_beyond_a_valley_too_deep_for_floats_keep_their_mass(states):
    height = -2000 * (np.linspace(-1.5, 1.5, states) ** 2 - 1) ** 2
    rises = np.diff(height)
    matrix, expected = birth_and_death(*np.exp(np.minimum([rises, -rises], 0)) / 2)
    found = MarkovChain(matrix if states > 1000 else matrix.toarray()).stationary_distribution
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-280)


def test_a_sparse_grid_agrees_with_its_dense_form():
    line = sparse.eye_array(25, k=1) + sparse.eye_array(25, k=-1)
    grid = sparse.kronsum(line, line, format="csr")
    grid.data = np.random.default_rng(0).lognormal(0, 3, grid.nnz)
    matrix = graph_proposal(grid)
    expected = MarkovChain(matrix.toarray()).stationary_distribution
    np.testing.assert_allclose(MarkovChain(matrix).stationary_distribution, expected, rtol=1e-12)


def test_well_linked_chains_are_iterated_unless_they_mix_slowly(monkeypatch):
    monkeypatch.setattr(stationary, "MOST_LAYER_ENTRIES", 10)
    monkeypatch.setattr(stationary, "MOST_ITERATED_ENTRIES", 10**7)
    matrix = random_matrix(np.random.default_rng(0), 400, 0.02)
    found = MarkovChain(sparse.csr_array(matrix)).stationary_distribution
    np.testing.assert_allclose(found, MarkovChain(matrix).stationary_distribution, rtol=1e-10)
    twins = sparse.block_diag([sparse.csr_array(matrix)] * 2, format="lil")
    twins[0, 400], twins[400, 0] = 1e-15, 3e-15
    with pytest.raises(RuntimeError, match="mix too slowly"):
        _ = MarkovChain(twins).stationary_distribution


@pytest.mark.parametrize("states", [101, 3001])
def test_gap_of_a_walk_round_an_odd_cycle(states):
    ring = sparse.eye_array(states, k=1) + sparse.eye_array(states, k=1 - states)
    gap = MarkovChain(graph_proposal(ring + ring.T)).spectral_gap
    assert gap == pytest.approx(1 - np.cos(np.pi / states), rel=1e-6)


def test_gap_of_a_queue_with_drift():
    matrix, _ = birth_and_death(np.full(299, 0.05), np.full(299, 0.45))
    expected = 0.5 - 2 * np.sqrt(0.05 * 0.45) * np.cos(np.pi / 300)
    assert MarkovChain(matrix).spectral_gap == pytest.approx(expected, rel=1e-10)


def test_sparse_and_dense_gaps_agree(monkeypatch):
    monkeypatch.setattr("fastmcmc.finite.spectrum.MOST_DENSE_STATES", 10)
    matrix = random_matrix(np.random.default_rng(1), 300, 0.02)
    expected = MarkovChain(matrix).spectral_gap
    assert MarkovChain(sparse.csr_array(matrix)).spectral_gap == pytest.approx(expected)
