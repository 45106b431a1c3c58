"""The stationary distribution of an irreducible chain, without subtraction.

From Grassmann, Taksar and Heyman (1985), "Regenerative analysis and steady state distributions for
Markov chains". States are removed by rerouting the moves that pass through them, and then restored
in reverse by balancing their inflow with their outflow. The diagonal is never read, so even tiny
probabilities keep their relative accuracy.
"""

from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array
from mcmc_core.finite.reduction import remove_states, restore_states

PANEL = 48  # dense states that are removed with one matrix product
FEW_STATES = 300  # dense reduction is quicker below this
MOST_DENSE_STATES = 8000  # half a gigabyte
FILL_ALLOWANCE = 10**7  # entries that sparse reduction may add, beyond tripling them
MOST_ITERATED_ENTRIES = 10**10


def stationary_distribution(matrix: Any) -> Array:
    """For a dense matrix, or a CSR array, with one communicating class."""
    if isinstance(matrix, np.ndarray):
        return _reduce_dense(matrix)
    rates, rounds = _without_diagonal(matrix), []
    most_entries = 3 * rates.nnz + FILL_ALLOWANCE
    rng = np.random.default_rng(0)
    while (size := rates.shape[0]) > FEW_STATES and rates.nnz < min(most_entries, size**2 / 20):
        exits = rates.sum(axis=1)
        removed = _unlinked_states(rates, exits, rng)
        if removed.sum() < size / 100:
            break
        kept = rates[~removed]
        inflows = kept[:, removed]
        onward = scipy.sparse.diags_array(1 / exits[removed]) @ rates[removed][:, ~removed]
        rates = _without_diagonal(kept[:, ~removed] + inflows @ onward)
        rounds.append((removed, inflows, exits[removed]))
    weights = _iterate(rates) if size > MOST_DENSE_STATES else _reduce_dense(rates.toarray())
    for removed, inflows, exits in reversed(rounds):
        restored = np.empty(len(removed))
        restored[~removed], restored[removed] = weights, weights @ inflows / exits
        weights = restored / restored.sum()
    return weights


def _without_diagonal(matrix: Any) -> Any:
    return scipy.sparse.csr_array(matrix - scipy.sparse.diags_array(matrix.diagonal()))


def _unlinked_states(rates: Any, exits: Array, rng: np.random.Generator) -> Any:
    """States with no moves between them, which can go at once; those that add least fill win."""
    size = len(exits)
    sources, targets = rates.tocoo().coords
    fill = np.bincount(sources, minlength=size) * np.bincount(targets, minlength=size)
    # A state that is almost never left stays to the end, or its weight would overflow.
    cost = np.where(exits > 1e-100, (fill + 1) * (1 + rng.random(size)), np.inf)
    chosen = (cost < np.inf) & (fill <= 2 * np.median(fill))
    chosen[np.where(cost[sources] > cost[targets], sources, targets)] = False
    return chosen


def _reduce_dense(matrix: Array, may_reorder: bool = True) -> Array:
    size = len(matrix)
    rates, exits, weights = np.array(matrix, order="C"), np.empty(size), np.empty(size)
    for high in range(size, 1, -PANEL):
        low = max(1, high - PANEL)
        trap = remove_states(rates, exits, low, high)
        if trap is not None and may_reorder:  # state 0 is never removed, so it may be a trap
            order = np.roll(np.arange(size), -trap)
            return np.roll(_reduce_dense(matrix[np.ix_(order, order)], False), trap)
        if trap is not None:
            raise FloatingPointError(
                "the chance of passing between two parts of this chain is below 1e-290 both ways, "
                "so their stationary weights cannot be compared; treat them as separate chains"
            )
        rates[:low, :low] += rates[:low, low:high] @ rates[low:high, :low]
    restore_states(np.ascontiguousarray(rates.T), exits, weights)
    return weights / weights.sum()


def _iterate(rates: Any) -> Array:
    """For chains so well linked that reduction would fill the matrix; they tend to mix quickly.

    Two starts must come to agree: one alone can seem settled while mass still leaks between parts.
    """
    size, exits = rates.shape[0], rates.sum(axis=1)
    jumps = (scipy.sparse.diags_array(1 / exits) @ rates).T.tocsr()
    flows = np.random.default_rng(0).exponential(size=(size, 2))
    flows /= flows.sum(axis=0)
    for _ in range(min(MOST_ITERATED_ENTRIES // rates.nnz, 10**5) // 10):
        for _ in range(10):
            flows = 0.2 * flows + 0.8 * (jumps @ flows)  # resting breaks any period
        weights = flows / exits[:, None]
        first, second = (column / column.sum() for column in weights.T.copy())
        if abs(first - second).sum() < 1e-13:
            return first
    raise RuntimeError(
        f"no stationary distribution was found: {size:,} states are too interlinked to reduce "
        "exactly, and mix too slowly to iterate. Merge states, or estimate it with simulate()"
    )
