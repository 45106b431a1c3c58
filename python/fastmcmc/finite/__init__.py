"""Markov chains and Metropolis-Hastings on finitely many states."""

from fastmcmc.finite.chain import MarkovChain
from fastmcmc.finite.hastings import MetropolisChain, MetropolisRun, metropolis, unreachable_states
from fastmcmc.finite.proposals import complete_proposal, graph_proposal, random_proposal

__all__ = [
    "MarkovChain",
    "MetropolisChain",
    "MetropolisRun",
    "complete_proposal",
    "graph_proposal",
    "metropolis",
    "random_proposal",
    "unreachable_states",
]
