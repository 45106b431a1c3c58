"""Finite chains and direct samplers beside their peers: `python -m bench.finite [part ...]`."""

import random
import sys
from functools import partial

import numba
import numpy as np
import quantecon
from scipy import sparse, special, stats

import fastmcmc as fm
from bench.timing import print_ratios, time_calls

STEPS = 2_000_000  # over all chains
PMF = np.arange(9.0, 17.0)


def sparse_chain(states, moves=5):
    """Each state leads to the next and to a few others."""
    rng = np.random.default_rng(0)
    targets = rng.integers(states, size=(states, moves))
    targets[:, 0] = np.roll(np.arange(states), -1)
    weights = rng.dirichlet(np.ones(moves), size=states)
    starts = np.arange(0, targets.size + 1, moves)
    return sparse.csr_matrix((weights.ravel(), targets.ravel(), starts), shape=(states, states))


def time_simulation():
    matrices = {
        "8 states": fm.finite.random_proposal(8, seed=0),
        "1,000 states, dense": fm.finite.random_proposal(1000, seed=0),
        "1,000,000 states, sparse": sparse_chain(1_000_000),
    }
    cases = {}
    for name, matrix in matrices.items():
        ours, theirs = fm.finite.MarkovChain(matrix), quantecon.MarkovChain(matrix)
        rng = np.random.default_rng(0)
        for chains in (1, 64):
            steps = STEPS // chains
            calls = {
                "fastmcmc": partial(ours.simulate, steps, chains=chains, workers=1),
                "QuantEcon": partial(theirs.simulate, steps, num_reps=chains, random_state=rng),
            }
            cases[f"{name}, chains={chains}"] = time_calls(calls, seconds=0.1)
    print_ratios("simulate, per step", cases, per=STEPS)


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
def numba_metropolis(ratios, steps, chains, rng):
    states, accepted, others = np.empty((chains, steps), np.int64), 0, len(ratios) - 1
    for chain in range(chains):
        state = 0
        for step in range(steps):
            proposal = int(rng.random() * others)
            proposal += proposal >= state
            accept = rng.random() < ratios[state, proposal]
            state += accept * (proposal - state)  # no branch to mispredict
            accepted += accept
            states[chain, step] = state
    return states, accepted / states.size


def time_metropolis():
    """The baselines are written for the complete graph alone, which is their quickest case."""
    Q, ratios = fm.finite.complete_proposal(len(PMF)), PMF / PMF[:, None]
    cases, rng = {}, np.random.Generator(np.random.SFC64(0))
    for chains, total in ((1, STEPS), (8, STEPS), (1, 1000)):
        steps = total // chains
        calls = {
            "fastmcmc": partial(
                fm.finite.metropolis, PMF, Q, steps=steps, chains=chains, workers=1
            ),
            "numba": partial(numba_metropolis, ratios, steps, chains, rng),
        }
        if chains == 1:
            calls["Python"] = partial(python_metropolis, ratios.tolist(), steps)
        times = time_calls(calls, seconds=0.1)
        cases[f"{chains} x {steps:,} steps"] = {name: times[name] / total for name in times}
    print_ratios("metropolis, per step", cases)


def time_stationary():
    def solve(chain_type, matrix):
        return chain_type(matrix).stationary_distributions

    cases = {}
    for states in (8, 100, 1000):
        matrix = fm.finite.random_proposal(states, seed=0)
        types = {"fastmcmc": fm.finite.MarkovChain, "QuantEcon": quantecon.MarkovChain}
        calls = {name: partial(solve, chain_type, matrix) for name, chain_type in types.items()}
        cases[f"{states:,} states, dense"] = time_calls(calls, seconds=0.1)
    print_ratios("stationary distribution", cases)


def time_direct(size=1_000_000):
    class NormalByCdf(stats.rv_continuous):
        def _cdf(self, x):
            return special.ndtr(x)

    rng, pmf = np.random.default_rng(0), np.arange(1, 1001) / 500_500
    invert = partial(fm.direct.inverse_transform, seed=rng)
    proposal = (lambda rng, size: rng.uniform(-1, 1, size), lambda x: 0 * x)

    def numpy_rejection():
        points = rng.uniform(-1, 1, int(1.51 * size))
        return points[rng.random(len(points)) < 1 - points**2][:size]

    def rejection():
        return fm.direct.acceptance_rejection(
            lambda x: np.log(1 - x**2), proposal, log_bound=0, size=size, seed=rng
        )

    pairs = {
        "pmf of 1,000 values; Generator.choice": (
            partial(invert, size, pmf=pmf),
            partial(rng.choice, 1000, size, p=pmf),
        ),
        "CDF alone, 300 draws; rv_continuous": (
            partial(invert, 300, cdf=special.ndtr),
            partial(NormalByCdf().rvs, size=300),
        ),
        "rejection; unchecked NumPy": (rejection, numpy_rejection),
    }
    cases = {
        name: time_calls({"fastmcmc": ours, "peer": theirs}, seconds=0.1)
        for name, (ours, theirs) in pairs.items()
    }
    many = partial(invert, size, cdf=special.ndtr)
    cases["CDF alone"] = time_calls({"fastmcmc": many}, seconds=0.1)
    print_ratios("direct, 1,000,000 draws", cases)


PARTS = {
    "simulate": time_simulation,
    "metropolis": time_metropolis,
    "stationary": time_stationary,
    "direct": time_direct,
}


def main(parts=PARTS):
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
