import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastmcmc.finite import MarkovChain, walking
from tests.finite.checks import assert_follows, random_matrix

WEATHER = [[0.9, 0.1], [0.5, 0.5]]


@pytest.mark.parametrize("chains", [1, 3, 33])
@pytest.mark.parametrize(
    ("states", "density", "has_hub"), [(8, 0.6, False), (200, 0.9, False), (300, 0.02, True)]
)
def test_moves_follow_the_matrix(states, density, has_hub, chains):
    matrix = random_matrix(np.random.default_rng(states), states, density)
    if has_hub:  # rows too unequal to be padded
        matrix[0] = 1 / states
    assert_follows(MarkovChain(matrix).simulate(2e6 // chains, chains=chains, seed=1), matrix)


def test_the_check_notices_a_slightly_wrong_matrix():
    paths = MarkovChain([[0.895, 0.105], [0.5, 0.5]]).simulate(1e6, seed=1)
    with pytest.raises(AssertionError):
        assert_follows(paths, np.array(WEATHER))


def test_a_seed_fixes_the_paths_for_any_form_workers_and_blocks(monkeypatch):
    matrix = np.random.default_rng(0).multinomial(16, [0.2] * 5, size=5) / 16
    sequence = np.random.SeedSequence(7)

    def paths(form, **options):
        return MarkovChain(form).simulate(1000, chains=11, seed=sequence, **options)

    expected = paths(matrix)
    assert len({row.tobytes() for row in expected}) == 11
    halves = sparse.coo_array(matrix / 2)
    doubled = sparse.coo_array((np.tile(halves.data, 2), np.tile(halves.coords, 2)), shape=(5, 5))
    forms = [matrix.tolist(), matrix.astype("f4"), np.asfortranarray(matrix), pd.DataFrame(matrix)]
    for form in (*forms, sparse.csc_matrix(matrix), sparse.lil_array(matrix), doubled):
        np.testing.assert_array_equal(paths(form), expected)
    monkeypatch.setattr(walking, "BLOCK_STEPS", 700)
    monkeypatch.setattr(walking, "THREAD_STEPS", 1)
    for workers in (1, 4, 11):
        np.testing.assert_array_equal(paths(matrix, workers=workers), expected)


@pytest.mark.parametrize("states", [6, 250])
@pytest.mark.parametrize("onward", [0, 0.9, 1])
def test_a_chain_walks_alone_as_it_does_among_others(states, onward):
    """Alone it guesses where its stretches start, and on a cycle no guess is ever put right."""
    cycle = np.roll(np.eye(states), 1, axis=1)
    chain = MarkovChain(onward * cycle + (1 - onward) / states)
    alone, among = (chain.simulate(9001, chains=n, start=2, seed=0)[0] for n in (1, 8))
    np.testing.assert_array_equal(alone, among)


@pytest.mark.parametrize(
    "labels", [["a", "b", "c"], [2, 0, 1], [(0, 0), (0, 1), 5], [1, "1", None]]
)
def test_labels_and_starts(labels):
    chain = MarkovChain(np.roll(np.eye(3), 1, axis=1), labels=labels)
    assert chain.simulate(3, start=labels[0]).tolist() == [labels]
    chain = pickle.loads(pickle.dumps(chain))
    assert chain.simulate(1, chains=3, start=labels).tolist() == [[label] for label in labels]
    assert chain.simulate(2, start=labels[1], indices=True).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "row", [[0.333, 0.333, 0.333, 0], [0.5, 0.49999, 0, 0], [0.334, 0.667, 0, 0]]
)
def test_rounded_rows_are_renormalised_and_impossible_states_never_drawn(row):
    chain = MarkovChain([row] * 4)
    np.testing.assert_allclose(chain.matrix.sum(axis=1), 1, rtol=1e-15)
    assert_follows(chain.simulate(1e6, start=0, seed=2), chain.matrix)


def test_sparse_memory_is_linear_in_the_entries():
    states = 50_000
    matrix = sparse.eye_array(states, k=-1, format="lil")
    matrix[0] = np.full(states, 1 / states)
    matrix = matrix.tocsr()
    tracemalloc.start()
    chain = MarkovChain(matrix)
    chain.simulate(100)
    assert chain.is_ergodic
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * matrix.nnz


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0.5, 0.5], [0.2, 0.7]], r"row 1 of P sums to 0.9\. Each row"),
        ([[0.5, 0.49], [0.2, 0.8]], "row 0 of P sums to 0.99"),
        (np.transpose(WEATHER), "columns do sum to 1"),
        (sparse.csr_array((2, 2)), "row 0 of P sums to 0"),
        ([[1.5, -0.5], [0, 1]], r"P\[0, 1\] is -0.5"),
        ([[1, 0], [np.nan, 1]], r"P\[1, 0\] is nan"),
        (sparse.csr_array([[1, 0], [np.nan, 1]]), r"P\[1, 0\] is nan"),
        ([[0.5, 0.5]], "square"),
        ([], "square"),
        (pd.DataFrame(WEATHER, index=["a", "b"], columns=["b", "a"]), "different orders"),
    ],
)
def test_bad_matrices_are_explained(matrix, message):
    with pytest.raises(ValueError, match=message):
        MarkovChain(matrix)


@pytest.mark.parametrize(
    ("start", "message"),
    [(2, "2, which is not"), (-1, "not a state"), (0.5, "not a state"), ([0, 1], "each of the 1")],
)
def test_bad_starts_are_explained(start, message):
    with pytest.raises(ValueError, match=message):
        MarkovChain(WEATHER).simulate(5, start=start)


def test_repeated_labels_are_refused():
    with pytest.raises(ValueError, match="2 different labels"):
        MarkovChain(WEATHER, labels="aa")
