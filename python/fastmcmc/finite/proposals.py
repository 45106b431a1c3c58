"""Ready proposal matrices."""

from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_count
from fastmcmc.finite.moves import as_moves
from fastmcmc.seeds import Seed, as_generator


def complete_proposal(states: int) -> Array:
    """Propose each of the other states with equal chance: a walk on the complete graph."""
    states = as_count(states, "states")
    proposal = np.full((states, states), 1 / max(1, states - 1))
    if states > 1:
        np.fill_diagonal(proposal, 0)
    return proposal


def graph_proposal(adjacency: Any) -> Any:
    """Propose a neighbour, in proportion to the weight of its edge.

    `adjacency` is a square matrix of booleans or weights. A sparse one gives a sparse proposal.
    """
    edges = as_moves(adjacency, "adjacency")
    degrees = edges.row_sums()
    if not degrees.all():
        state = degrees.argmin()
        raise ValueError(
            f"state {state} has no neighbour in adjacency; list each edge in both directions, or "
            f"set adjacency[{state}, {state}] to let it stay"
        )
    edges.divide_rows(degrees)
    return edges.to_matrix()


def random_proposal(states: int, *, seed: Seed = None) -> Array:
    """A proposal whose rows are drawn uniformly from all distributions on the states."""
    states = as_count(states, "states")
    return as_generator(seed).dirichlet(np.ones(states), size=states)
