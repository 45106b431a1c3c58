"""Finite chains beside QuantEcon, numba loops, NumPy and SciPy."""

import random
from functools import cache, partial

import numba
import numpy as np
import quantecon
from numpy.testing import assert_allclose
from scipy import sparse

from bench.features.jobs import job
from fastmcmc import finite

STEPS = {"unit": "steps", "sizes": (1024, 128_000, 1_280_000)}  # over all chains
STATES = {"unit": "states", "sizes": (6, 90, 900)}
SPARSE_STATES = {"unit": "states", "sizes": (100, 4900, 49_000)}
RNG = np.random.Generator(np.random.SFC64(0))


def dense_matrix(states):
    return np.random.default_rng(states).dirichlet(np.full(states, 2.0), size=states)


def sparse_matrix(states, moves=5):
    """Each state leads to the next and to a few others."""
    rng = np.random.default_rng(states)
    targets = rng.integers(states, size=(states, moves))
    targets[:, 0] = np.roll(np.arange(states), -1)
    weights = rng.dirichlet(np.ones(moves), size=states)
    starts = np.arange(0, targets.size + 1, moves)
    return sparse.csr_matrix((weights.ravel(), targets.ravel(), starts), shape=(states, states))


def grid(states, width=10):
    """The weighted edges of a strip, as of two queues of which one is short."""
    along, across = (sparse.eye(n, k=1) + sparse.eye(n, k=-1) for n in (states // width, width))
    edges = sparse.kronsum(across, along, format="csr")
    edges.data = np.random.default_rng(states).uniform(0.9, 1.1, edges.nnz)
    return edges


def weights(states):
    return np.random.default_rng(states).gamma(4, size=states)


@cache
def both_chains(make, states):
    return finite.MarkovChain(matrix := make(states)), quantecon.MarkovChain(matrix)


def simulation_job(name, make, states, chains):
    def prepare(size):
        (ours, theirs), steps = both_chains(make, states), size // chains
        return (
            partial(ours.simulate, steps, chains=chains, seed=RNG, workers=1),
            partial(theirs.simulate, steps, num_reps=chains, random_state=RNG),
        )

    return job(f"`MarkovChain.simulate`, {name}", peer="QuantEcon", **STEPS)(prepare)


small = simulation_job("8 states", dense_matrix, 8, 1)
dense = simulation_job("1,000 states", dense_matrix, 1000, 1)
huge = simulation_job("1M sparse states", sparse_matrix, 10**6, 1)
huge_many = simulation_job("1M sparse states, 64 chains", sparse_matrix, 10**6, 64)


@job("`MarkovChain(P)` and 10,000 steps", peer="QuantEcon", **STATES)
def first_simulation(size):
    P = dense_matrix(size)
    return (
        lambda: finite.MarkovChain(P).simulate(10_000, seed=RNG),
        lambda: quantecon.MarkovChain(P).simulate(10_000, random_state=RNG),
    )


def python_metropolis(ratios, steps):
    state, accepted, states, others = 0, 0, [], len(ratios) - 1
    uniform = random.random
    for _ in range(steps):
        proposal = int(uniform() * others)
        proposal += proposal >= state
        if uniform() < ratios[state][proposal]:
            state = proposal
            accepted += 1
        states.append(state)
    return states, accepted / steps


@numba.njit
def numba_metropolis(ratios, steps, rng):
    states, state, accepted, others = np.empty(steps, np.int64), 0, 0, len(ratios) - 1
    for step in range(steps):
        proposal = int(rng.random() * others)
        proposal += proposal >= state
        accept = rng.random() < ratios[state, proposal]
        state += accept * (proposal - state)  # no branch to mispredict
        accepted += accept
        states[step] = state
    return states, accepted / steps


def metropolis_job(peer, loop):
    """The loops are written for the complete graph alone, which is their quickest case."""

    def prepare(size):
        pmf, Q = weights(8), finite.complete_proposal(8)
        ours = partial(finite.metropolis, pmf, Q, steps=size, seed=RNG)
        theirs = partial(loop, pmf / pmf[:, None], size)
        assert_allclose(ours().acceptance_rate, theirs()[1], atol=5 / size**0.5)
        return ours, theirs

    return job("`finite.metropolis`, 8 states", peer=peer, **STEPS)(prepare)


interpreted = metropolis_job("Python loop", lambda ratios, n: python_metropolis(ratios.tolist(), n))
compiled = metropolis_job("numba loop", lambda ratios, n: numba_metropolis(ratios, n, RNG))


def agreeing(ours, peer, **tolerances):
    assert_allclose(ours(), peer(), **tolerances)
    return ours, peer


@job("`MetropolisChain(pmf, Q).matrix`", peer="NumPy, unchecked", **STATES)
def exact_matrix(size):
    pmf, Q = weights(size), dense_matrix(size)

    def peer():
        flows = pmf[:, None] * Q
        P = np.minimum(flows, flows.T) / pmf[:, None]
        P[np.diag_indices(size)] += 1 - P.sum(axis=1)
        return P

    return agreeing(lambda: finite.MetropolisChain(pmf, Q).matrix, peer)


@job("`finite.unreachable_states`, sparse", peer="SciPy `csgraph`, unchecked", **SPARSE_STATES)
def unreachable(size):
    pmf, Q = weights(size), finite.graph_proposal(grid(size))
    pmf[20:30] = 0

    def peer():
        allowed = sparse.diags(1.0 * (pmf > 0))
        _, parts = sparse.csgraph.connected_components(allowed @ Q.multiply(Q.T) @ allowed, False)
        return np.flatnonzero((pmf > 0) & (parts != parts[pmf.argmax()]))

    return agreeing(partial(finite.unreachable_states, pmf, Q), peer)


def member_of_both(matrix, member):
    return (
        lambda: getattr(finite.MarkovChain(matrix), member),
        lambda: getattr(quantecon.MarkovChain(matrix), member),
    )


@job("`stationary_distributions`", peer="QuantEcon", **STATES)
def stationary(size):
    return agreeing(*member_of_both(dense_matrix(size), "stationary_distributions"))


@job("`stationary_distribution`, sparse", peer="SciPy `spsolve`", **SPARSE_STATES)
def sparse_stationary(size):
    P = sparse.csr_matrix(finite.graph_proposal(grid(size)))

    def peer():
        balance = (sparse.eye(size) - P).T.tocsc()
        found = np.append(1, sparse.linalg.spsolve(balance[1:, 1:], -balance[1:, 0].toarray()))
        return found / found.sum()

    return agreeing(lambda: finite.MarkovChain(P).stationary_distribution, peer, rtol=1e-5)


@job("`recurrent_classes`, sparse", peer="QuantEcon", **SPARSE_STATES)
def classes(size):
    P = sparse.block_diag([sparse_matrix(size // 4)] * 4, format="csr")
    return member_of_both(P, "recurrent_classes")


@job("`period`, sparse", peer="QuantEcon", **SPARSE_STATES)
def period(size):
    return agreeing(*member_of_both(sparse.csr_matrix(finite.graph_proposal(grid(size))), "period"))


@job("`spectral_gap`", peer="NumPy `eigvals`", unit="states", sizes=(6, 50, 500))
def gap(size):
    P = dense_matrix(size)
    return agreeing(
        lambda: finite.MarkovChain(P).spectral_gap,
        lambda: 1 - np.sort(abs(np.linalg.eigvals(P)))[-2],
    )


@job("`distribution_after` 50 steps", peer="NumPy loop", **STATES)
def distribution_after(size):
    P, pmf = dense_matrix(size), np.eye(size)[0]

    def peer():
        current = pmf
        for _ in range(50):
            current = current @ P
        return current

    return agreeing(partial(finite.MarkovChain(P).distribution_after, 50, pmf), peer)


def balance_job(name, flows):
    def prepare(size):
        chain = finite.MetropolisChain(weights(size), dense_matrix(size))
        P, pmf = chain.matrix, chain.pmf
        return agreeing(
            partial(getattr(chain, name), pmf), lambda: np.allclose(*flows(pmf, P), 1e-9, 0)
        )

    return job(f"`{name}`", peer="NumPy", **STATES)(prepare)


global_balance = balance_job("has_global_balance", lambda pmf, P: (pmf @ P, pmf))
detailed_balance = balance_job("has_detailed_balance", lambda pmf, P: (f := pmf * P.T, f.T))


@job("`finite.complete_proposal`", peer="NumPy", **STATES)
def complete_proposal(size):
    return agreeing(
        partial(finite.complete_proposal, size), lambda: (1 - np.eye(size)) / (size - 1)
    )


@job("`finite.graph_proposal`, sparse", peer="SciPy, unchecked", **SPARSE_STATES)
def graph_proposal(size):
    edges = sparse.csr_array(grid(size))
    return (
        partial(finite.graph_proposal, edges),
        lambda: sparse.diags_array(1 / edges.sum(axis=1), format="csr") @ edges,
    )


@job("`finite.random_proposal`", peer="NumPy `dirichlet`", **STATES)
def random_proposal(size):
    return (
        partial(finite.random_proposal, size, seed=RNG),
        partial(RNG.dirichlet, np.ones(size), size),
    )
