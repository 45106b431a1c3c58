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
from fastmcmc.finite.moves import Moves
from mcmc_core.finite.reduction import remove_states, restore_states

PANEL = 48  # dense states that are removed with one matrix product
LEAST_LAYER = 16  # thinner layers are joined, since each costs some calls
FEW_STATES = 200  # dense reduction is quicker below this
MANY_STATES = 2000  # above this, iteration may well be quicker
NARROW_LAYER = 150  # layers of up to this many states are reduced at once
MOST_LAYER_ENTRIES = 1 << 27  # a gigabyte
MOST_ITERATED_ENTRIES = 3 * 10**9


def stationary_distribution(matrix: Any) -> Array:
    """For a dense matrix, or a CSR array, with one communicating class."""
    if isinstance(matrix, np.ndarray):
        return _reduce_in_layers(matrix, *_layers(matrix))
    order, edges = _layers(matrix)
    if len(order) <= FEW_STATES or np.diff(edges).max() <= NARROW_LAYER:
        return _reduce_in_layers(matrix, order, edges)
    rates, rounds = _without_diagonal(matrix), []
    if rates.shape[0] > MANY_STATES and (weights := _iterate(rates, patient=False)) is not None:
        return weights
    # Trees and hubs shrink by a share at each round, with no new entries to pay for it.
    rng = np.random.default_rng(0)
    while (size := rates.shape[0]) > FEW_STATES:
        exits = rates.sum(axis=1)
        removed = _unlinked_states(rates, exits, rng)
        kept = rates[~removed]
        inflows = kept[:, removed]
        onward = scipy.sparse.diags_array(1 / exits[removed]) @ rates[removed][:, ~removed]
        if (
            removed.sum() < size / 20
            or np.diff(onward.indptr)[inflows.indices].sum() > 4 * rates.nnz
        ):
            break
        smaller = _without_diagonal(kept[:, ~removed] + inflows @ onward)
        if smaller.nnz > rates.nnz:
            break
        rates = smaller
        rounds.append((removed, inflows, exits[removed]))
    weights = _reduce_in_layers(rates, *_layers(rates))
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
    cost = ((fill + 1) * (1 + rng.random(size))).argsort().argsort()
    # A state that is almost never left stays to the end, or its weight would overflow.
    is_free = (exits > 1e-100) & (fill <= 2 * np.median(fill))
    chosen = np.zeros(size, dtype=bool)
    while is_free.any():
        contested = is_free[sources] & is_free[targets]
        sources, targets = sources[contested], targets[contested]
        wins = is_free.copy()
        wins[np.where(cost[sources] > cost[targets], sources, targets)] = False
        chosen |= wins
        is_free[wins] = is_free[targets[wins[sources]]] = is_free[sources[wins[targets]]] = False
    return chosen


def _layers(matrix: Any, root: int | None = None) -> tuple[Any, list[int]]:
    """An order of the states, and the edges that cut it into layers. The first is `root` alone.

    No move skips a layer, so only two at a time need be held as a dense matrix.
    """
    size = matrix.shape[0]
    if isinstance(matrix, np.ndarray):
        order = np.arange(size, dtype=np.int32)
        return (np.roll(order, -root) if root else order), sorted({0, 1, size})
    links = Moves.of_sparse(matrix + matrix.T)
    depth = links.depths(links.depths(0).argmax() if root is None else root)
    depth[depth < 0] = size  # where rates have underflowed
    order, edges = depth.argsort().astype(np.int32), [0, 1]
    for end in np.flatnonzero(np.diff(depth[order], append=size + 1)) + 1:
        if end - edges[-1] >= LEAST_LAYER or edges[-1] < end == size:
            edges.append(int(end))
    return order, edges


def _reduce_in_layers(matrix: Any, order: Any, edges: list[int], is_retry: bool = False) -> Array:
    size, is_dense = matrix.shape[0], isinstance(matrix, np.ndarray)
    if not is_dense and (2 * np.diff(edges) ** 2).sum() > MOST_LAYER_ENTRIES:
        if (settled := _iterate(matrix, patient=True)) is not None:
            return settled
        raise RuntimeError(
            "no stationary distribution was found: the states are too interlinked to reduce "
            "exactly, and mix too slowly to iterate. Merge states, or estimate it with simulate()"
        )
    moves, places = None if is_dense else Moves.of_sparse(matrix), np.empty_like(order)
    places[order] = np.arange(size)
    removals, rerouted = [], None
    for start, middle, end in reversed(list(zip(edges, edges[1:], edges[2:], strict=False))):
        both, kept = slice(start, end), middle - start
        if moves is not None:
            front = moves.block(places, order[both], start)
        else:
            front = matrix[np.ix_(order, order)] if is_retry else matrix.copy()
        if rerouted is not None:
            front[kept:, kept:] = rerouted
        exits = np.empty(len(front))
        trap = _remove_last_states(front, exits, kept)
        if trap is not None and not is_retry:  # the root is never removed, so it may be a trap
            return _reduce_in_layers(matrix, *_layers(matrix, order[start + trap]), is_retry=True)
        if trap is not None:
            raise FloatingPointError(
                "the chance of passing between two parts of this chain is below 1e-290 both ways, "
                "so their stationary weights cannot be compared; treat them as separate chains"
            )
        rerouted = front[:kept, :kept]
        removals.append((both, front[:, kept:].T.copy(), exits))
    weights, powers = np.ones(size), np.zeros(size, dtype=np.intc)
    for both, inflows, exits in reversed(removals):
        restore_states(inflows, exits, weights[both], powers[both])
    with np.errstate(under="ignore"):
        weights[order] = np.ldexp(weights, powers - powers[weights > 0].max())
    return weights / weights.sum()


def _remove_last_states(rates: Array, exits: Array, kept: int) -> int | None:
    """Remove all but the first `kept` states, in place, or return one that cannot be left."""
    for high in range(len(rates), kept, -PANEL):
        low = max(kept, high - PANEL)
        if (trap := remove_states(rates, exits, low, high)) is not None:
            return trap
        rates[:low, :low] += rates[:low, low:high] @ rates[low:high, :low]
    return None


def _iterate(rates: Any, *, patient: bool) -> Array | None:
    """For chains so well linked that reduction would fill the matrix; they tend to mix quickly.

    Two starts must come to agree: one alone can seem settled while mass still leaks between parts.
    """
    size, exits = rates.shape[0], rates.sum(axis=1)
    jumps = (scipy.sparse.diags_array(1 / exits) @ rates).T.tocsr()
    flows = np.random.default_rng(0).exponential(size=(size, 2))
    flows /= flows.sum(axis=0)
    error = np.inf
    for _ in range(min(MOST_ITERATED_ENTRIES // rates.nnz, 10**5) // 10):
        for _ in range(10):
            flows = 0.2 * flows + 0.8 * (jumps @ flows)  # resting breaks any period
        weights = flows / exits[:, None]
        first, second = (column / column.sum() for column in weights.T.copy())
        if np.allclose(first, second, rtol=1e-12, atol=1e-290):
            return first
        error, previous = abs(first - second).sum(), error
        if not patient and error > previous / 2:
            break
    return None
