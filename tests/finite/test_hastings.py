import numpy as np
import pytest
from scipy import sparse

from fastmcmc import finite
from fastmcmc.diagnostics import mcse
from tests.finite.checks import assert_follows, random_matrix

PMF = np.arange(9, 17)
TYPED = [
    [0.109, 0.202, 0.077, 0.054, 0.095, 0.028, 0.256, 0.178],
    [0.109, 0.085, 0.104, 0.095, 0.182, 0.178, 0.163, 0.085],
    [0.048, 0.159, 0.065, 0.214, 0.087, 0.221, 0.087, 0.119],
    [0.208, 0.035, 0.065, 0.161, 0.034, 0.218, 0.071, 0.208],
    [0.205, 0.254, 0.022, 0.136, 0.192, 0.087, 0.021, 0.082],
    [0.246, 0.196, 0.107, 0.022, 0.099, 0.050, 0.073, 0.206],
    [0.210, 0.212, 0.193, 0.004, 0.040, 0.064, 0.202, 0.074],
    [0.144, 0.138, 0.055, 0.115, 0.182, 0.183, 0.007, 0.176],
]
COMPLETE = finite.complete_proposal(8)
PATH = finite.graph_proposal(np.eye(4, k=1) + np.eye(4, k=-1))


@pytest.mark.parametrize(("Q", "rate", "digits"), [(COMPLETE, 0.88, 1e-14), (TYPED, 0.698, 1e-3)])
def test_eight_states_under_two_proposals(Q, rate, digits):
    # Five standard errors: a false alarm once in 200,000 seeds.
    run = finite.metropolis(PMF, Q, steps=1e6, burn_in=0.01, start=0, seed=0)
    assert run.states.shape == (1, 990_000)
    assert run.chain.acceptance_rate == pytest.approx(rate, abs=digits)
    assert run.acceptance_rate == pytest.approx(run.chain.acceptance_rate, abs=5 * 0.0006)
    errors = mcse(run.states[..., None] == np.arange(8))
    assert (abs(run.frequencies - PMF / 100) < 5 * errors).all()


@pytest.mark.parametrize("seed", range(6))
def test_chain_and_draws_match_the_textbook_matrix(seed):
    rng = np.random.default_rng(seed)
    pmf, Q = rng.random(7) + 0.1, random_matrix(rng, 7, 0.8)
    Q = 0.7 * Q + 0.3 * finite.graph_proposal(np.roll(np.eye(7), -1, axis=1))
    pmf[seed] = 0
    expected, rate = np.zeros((7, 7)), 0
    for i, j in np.argwhere(Q):
        chance = min(1, pmf[j] * Q[j, i] / (pmf[i] * Q[i, j])) if pmf[i] else 1
        expected[i, j] += Q[i, j] * chance
        expected[i, i] += Q[i, j] * (1 - chance)
        rate += pmf[i] / pmf.sum() * Q[i, j] * chance
    run = finite.metropolis(
        pmf, sparse.csr_array(Q) if seed % 2 else Q, steps=1e5, chains=3, seed=0
    )
    np.testing.assert_allclose(sparse.csr_array(run.chain.matrix).toarray(), expected, atol=1e-15)
    np.testing.assert_allclose(run.chain.stationary_distribution, pmf / pmf.sum(), rtol=1e-12)
    assert run.chain.acceptance_rate == pytest.approx(rate)
    assert run.chain.has_detailed_balance(pmf)
    assert run.frequencies[seed] == 0
    assert_follows(run.states, expected)


@pytest.mark.parametrize("block", [10**6, 8])
def test_burn_in_and_thinning_select_from_the_same_path(monkeypatch, block):
    whole = finite.metropolis(PMF, COMPLETE, steps=1000, chains=2, seed=3).states
    monkeypatch.setattr("fastmcmc.finite.walking.BLOCK_STEPS", block)
    run = finite.metropolis(PMF, COMPLETE, steps=1000, chains=2, burn_in=90, thin=7, seed=3)
    np.testing.assert_array_equal(run.states, whole[:, 96::7])
    assert run.acceptance_rate == pytest.approx(np.mean(np.diff(whole[:, 89:]) != 0))


def test_logarithms_far_from_zero_and_labels():
    run = finite.metropolis(np.log(PMF) - 1e4, TYPED, log=True, labels="abcdefgh", seed=4)
    plain = finite.metropolis(PMF, TYPED, seed=4)
    np.testing.assert_array_equal(run.states, np.array(list("abcdefgh"))[plain.states])


def test_a_state_too_unlikely_for_floats_is_still_in_the_support():
    run = finite.metropolis([0, -2000], [[0, 1], [1, 0]], log=True, start=1, steps=9)
    assert run.frequencies.tolist() == [1, 0]


def test_one_state():
    assert finite.metropolis([3], finite.complete_proposal(1)).acceptance_rate == 1


@pytest.mark.parametrize(
    ("pmf", "Q", "missed"),
    [
        ([1, 1, 1], np.eye(3), [1, 2]),
        ([1, 2, 1], np.roll(np.eye(3), 1, axis=1), [0, 2]),  # no move can be undone
        ([1, 0, 1, 2], PATH, [0]),  # the only way is through an impossible state
        ([0, 1, 1, 0], PATH, []),
    ],
)
def test_unreachable_states_are_named(pmf, Q, missed):
    assert finite.unreachable_states(pmf, Q).tolist() == missed
    if missed:
        with pytest.raises(ValueError, match=f"cannot reach states {str(missed)[1:-1]} from"):
            finite.metropolis(pmf, Q)


def test_ready_proposals():
    star = sparse.csr_array([[0, 1, 3], [1, 0, 0], [3, 0, 0]])
    assert finite.graph_proposal(star).toarray().tolist() == [[0, 0.25, 0.75], [1, 0, 0], [1, 0, 0]]
    np.testing.assert_allclose(finite.random_proposal(5, seed=1).sum(axis=1), 1)
    with pytest.raises(ValueError, match="state 1 has no neighbour"):
        finite.graph_proposal([[False, True], [False, False]])


@pytest.mark.parametrize(
    ("pmf", "options", "message"),
    [
        ([1, -1, 1, 1], {}, r"pmf\[1\] is -1.0"),
        ([1, 1, np.inf, 1], {"log": True}, r"pmf\[2\] is inf"),
        ([0, 0, 0, 0], {}, "no mass"),
        ([1, 1], {}, "2 entries, but Q has 4 rows"),
        ([0, 1, 1, 1], {"start": 0}, "state 0, where pmf is 0"),
        ([1, 1, 1, 1], {"steps": 10, "burn_in": 10}, "leaves no draws"),
    ],
)
def test_bad_input_is_explained(pmf, options, message):
    with pytest.raises(ValueError, match=message):
        finite.metropolis(pmf, PATH, **options)


@pytest.mark.parametrize("density", [1, 0.01])
def test_a_lone_chain_on_a_large_table_walks_as_it_would_among_others(density):
    # Alone, it guesses ahead and corrects itself; where walks seldom meet, it gives that up.
    rng = np.random.default_rng(5)
    states = int(200 / density**0.5)
    edges = random_matrix(rng, states, density)
    chain = finite.MetropolisChain(rng.random(states) + 1, finite.graph_proposal(edges + edges.T))
    whole = chain.run(20_000, chains=2, start=0, seed=6).states[0]
    alone = chain.run(20_000, burn_in=4000, thin=4, start=0, seed=6)
    np.testing.assert_array_equal(alone.states[0], whole[4003::4])
    whole_alone = chain.run(20_000, start=0, seed=6)
    np.testing.assert_array_equal(whole_alone.states[0], whole)
    assert whole_alone.acceptance_rate >= np.mean(np.diff(whole, prepend=0) != 0) - 1e-12
    assert whole_alone.acceptance_rate == pytest.approx(chain.acceptance_rate, abs=0.03)


def test_changing_the_pmf_that_a_chain_gave_leaves_it_alone():
    chain = finite.MetropolisChain([1, 3], np.full((2, 2), 0.5))
    chain.pmf[:] = 1, 0
    assert chain.acceptance_rate == pytest.approx(0.75)
