"""Metropolis-Hastings for a target on finitely many states.

From Hastings (1970), "Monte Carlo sampling methods using Markov chains and their applications".
Every acceptance probability is known beforehand, so a proposal and its verdict are drawn together,
from one table: each accepted move is an outcome, and so is a rejection.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from fastmcmc.arguments import Array, as_count, as_log_pmf
from fastmcmc.finite.chain import MarkovChain
from fastmcmc.finite.labels import Labels
from fastmcmc.finite.moves import Indices, Moves, as_moves, as_transitions
from fastmcmc.seeds import Seed
from mcmc_core.finite.alias import AliasTables


class MetropolisChain(MarkovChain):
    """The exact Markov chain of Metropolis-Hastings for the target `pmf` and the proposal `Q`.

    `pmf` need not sum to 1; with `log` it holds logarithms. `Q[i, j]` is the chance of proposing j
    from i, in a dense or sparse matrix. A `Q` that cannot reach all of the support is refused.
    """

    def __init__(
        self, pmf: ArrayLike, Q: Any, *, log: bool = False, labels: Iterable[Any] | None = None
    ) -> None:
        log_pmf, proposals = _as_target_and_proposals(pmf, Q, log)
        self._labels = Labels(labels, proposals.size)
        self._pmf, accepted, self._rejected, missed = proposals.verdicts(log_pmf)
        if len(missed):
            raise ValueError(
                f"Q cannot reach states {self._labels.describe(missed)} from state "
                f"{self._labels.describe(log_pmf.argmax(0, keepdims=True))}, though pmf gives them "
                "mass. A move from i to j needs Q[i, j], Q[j, i] and pmf[j] all above 0; add such "
                "moves, or mix Q with complete_proposal"
            )
        self._accepted, self._log_pmf = proposals.weighted(accepted), log_pmf

    @property
    def pmf(self) -> Array:
        """A copy of the normalised target."""
        return self._pmf.copy()

    @cached_property
    def acceptance_rate(self) -> float:
        """The exact long-run rate. A proposal to stay counts as accepted."""
        return float(self._pmf @ self._accepted.row_sums())

    @property
    def matrix(self) -> Any:
        """A copy of the transition matrix; a CSR array if a sparse `Q` was given."""
        matrix = self._accepted.to_matrix()
        if self._accepted.is_sparse:
            return matrix + scipy.sparse.diags_array(self._rejected)
        matrix.reshape(-1)[:: len(self) + 1] += self._rejected
        return matrix

    def run(
        self,
        steps: int,
        *,
        burn_in: float = 0,
        thin: int = 1,
        chains: int = 1,
        start: Any = None,
        seed: Seed = None,
        workers: int | None = None,
    ) -> "MetropolisRun":
        """Run the sampler. The options are those of `metropolis`."""
        steps, thin = as_count(steps, "steps"), as_count(thin, "thin")
        if isinstance(burn_in, float | np.floating) and 0 < burn_in < 1:
            burn_in = round(burn_in * steps)
        burn_in, chains = as_count(burn_in, "burn_in", least=0), as_count(chains, "chains")
        if steps < burn_in + thin:
            raise ValueError(
                f"steps={steps} leaves no draws after burn_in={burn_in} with thin={thin}; "
                "steps includes the burn-in"
            )
        walkers = self._walkers(chains, start, self._pmf, seed, workers)
        if start is not None and (is_outside := self._log_pmf[walkers.states] == -np.inf).any():
            outside = walkers.states[is_outside]
            raise ValueError(
                f"start has state {self._labels.describe(outside[:1])}, where pmf is 0; start "
                "inside the support"
            )
        indices = np.empty((chains, (steps - burn_in) // thin), dtype=np.int64)
        walkers.skip(burn_in)
        rejections = walkers.record(indices, thin)
        return MetropolisRun(indices, 1 - rejections / (indices.size * thin), self)

    @cached_property
    def _moves(self) -> Moves:  # type: ignore[override]
        return as_moves(self.matrix, "P")

    @cached_property
    def _tables(self) -> Any:
        return AliasTables(self._accepted, self._rejected)


@dataclass(frozen=True, eq=False)
class MetropolisRun:
    """The draws of `metropolis`.

    `indices` holds the states' numbers, of shape (chain, draw). `acceptance_rate` is the share of
    proposals accepted after burn-in, over all chains. `chain` has the exact answers.
    """

    indices: NDArray[np.int64] = field(repr=False)
    acceptance_rate: float
    chain: MetropolisChain

    @cached_property
    def states(self) -> NDArray[Any]:
        """The draws, of shape (chain, draw), as labels if there are any."""
        return self.chain._labels.of(self.indices)

    @cached_property
    def frequencies(self) -> Array:
        """The share of the draws in each state."""
        return np.bincount(self.indices.ravel(), minlength=len(self.chain)) / self.indices.size


def metropolis(
    pmf: ArrayLike,
    Q: Any,
    *,
    steps: int = 10_000,
    burn_in: float = 0,
    thin: int = 1,
    chains: int = 1,
    start: Any = None,
    log: bool = False,
    labels: Iterable[Any] | None = None,
    seed: Seed = None,
    workers: int | None = None,
) -> MetropolisRun:
    """Sample `pmf` by Metropolis-Hastings, proposing j from i with probability `Q[i, j]`.

    `pmf` need not sum to 1; with `log` it holds logarithms. Each chain makes `steps` proposals.
    The first `burn_in` (a count, or a fraction below 1) are dropped, and then every `thin`-th state
    is kept. `start` is one state, or one for each chain. By default it is drawn from `pmf` itself,
    so that no burn-in is needed. `workers` limits the threads, and changes no draw.
    """
    return MetropolisChain(pmf, Q, log=log, labels=labels).run(
        steps, burn_in=burn_in, thin=thin, chains=chains, start=start, seed=seed, workers=workers
    )


def unreachable_states(pmf: ArrayLike, Q: Any, *, log: bool = False) -> Indices:
    """The states with mass that Metropolis-Hastings under `Q` never reaches from the mode."""
    log_pmf, proposals = _as_target_and_proposals(pmf, Q, log)
    return proposals.verdicts(log_pmf)[-1]


def _as_target_and_proposals(pmf: ArrayLike, Q: Any, log: bool) -> tuple[Array, Moves]:
    log_pmf, proposals = as_log_pmf(pmf, "pmf", log=log), as_transitions(Q, "Q")
    if proposals.size != len(log_pmf):
        raise ValueError(f"pmf has {len(log_pmf)} entries, but Q has {proposals.size} rows")
    return log_pmf, proposals
