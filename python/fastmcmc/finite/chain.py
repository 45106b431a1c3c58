"""A Markov chain on finitely many states."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmcmc.arguments import Array, as_count, as_pmf
from fastmcmc.finite.labels import Labels
from fastmcmc.finite.moves import Indices, Moves, as_transitions
from fastmcmc.finite.spectrum import second_modulus
from fastmcmc.finite.stationary import FEW_STATES, stationary_distribution
from fastmcmc.finite.walking import Walkers
from fastmcmc.seeds import Seed, as_generator
from mcmc_core.finite.alias import AliasTables
from mcmc_core.finite.uniforms import draw_indices, draw_streams

MOST_TABLE_ENTRIES = 1 << 28  # two gigabytes of stationary distributions
REBUILT = ("_tables", "_inflows")  # and so left out of a pickle


class MarkovChain:
    """The chain that moves from state i to state j with probability `P[i, j]`.

    `P` is a dense or SciPy sparse matrix. Rows that miss a sum of 1 by rounding are renormalised,
    and others are refused. `labels` names the states; without it they are 0, 1, 2, ...
    """

    def __init__(self, P: Any, *, labels: Iterable[Any] | None = None) -> None:
        self._moves: Moves = as_transitions(P, "P")
        self._labels = Labels(labels, self._moves.size)

    def __len__(self) -> int:
        return self._labels.size

    def __repr__(self) -> str:
        states = self._labels.describe(np.arange(len(self)), most=6)
        return f"<{type(self).__name__} on states {states}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in REBUILT}

    @property
    def labels(self) -> NDArray[Any]:
        """The states, in the order of the matrix."""
        return self._labels.values

    @property
    def matrix(self) -> Any:
        """A copy of the transition matrix; a CSR array if a sparse matrix was given."""
        return self._moves.to_matrix()

    def simulate(
        self,
        steps: int,
        *,
        chains: int = 1,
        start: Any = None,
        indices: bool = False,
        seed: Seed = None,
        workers: int | None = None,
    ) -> NDArray[Any]:
        """Paths of `steps` states each, of shape (chain, step), beginning with the start.

        `start` is one state, or one for each chain; by default each is drawn uniformly. States come
        back as labels, or with `indices` as their numbers. Long runs share the chains among up to
        `workers` threads (by default one for each core), which changes no draw.
        """
        paths = np.empty((as_count(chains, "chains"), as_count(steps, "steps")), dtype=np.int64)
        walkers = self._walkers(len(paths), start, None, seed, workers)
        paths[:, 0] = walkers.states
        walkers.record(paths[:, 1:])
        return paths if indices else self._labels.of(paths)

    def distribution_after(self, steps: int, pmf: ArrayLike) -> Array:
        """The distribution of the state `steps` moves after it had the distribution `pmf`."""
        steps, current = as_count(steps, "steps", least=0), self._as_pmf(pmf)
        inflows, size = self._inflows, len(self)
        while steps > size and isinstance(inflows, np.ndarray):
            if steps % 2:
                current = inflows.dot(current)
            inflows, steps = inflows @ inflows, steps // 2
            inflows /= inflows.sum(axis=0)  # squaring doubles rounding errors
        for _ in range(steps):
            current = inflows.dot(current)
        return current

    @property
    def communicating_classes(self) -> list[NDArray[Any]]:
        """The sets of states that can all reach one another."""
        return [self._labels.of(members.copy()) for members in self._members]

    @property
    def recurrent_classes(self) -> list[NDArray[Any]]:
        """The communicating classes that are never left."""
        return [self._labels.of(self._members[number].copy()) for number in self._recurrent]

    @property
    def transient_states(self) -> NDArray[Any]:
        """The states that the chain sooner or later leaves for good."""
        return self._labels.of(np.flatnonzero(~np.isin(self._class_of, self._recurrent)))

    @cached_property
    def is_irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return not self._class_of.any()

    @cached_property
    def period(self) -> int:
        """The period; for a reducible chain, the least common multiple over recurrent classes."""
        roots = [self._members[number][0] for number in self._recurrent]
        return math.lcm(*set(self._moves.periods(roots)))

    @property
    def is_aperiodic(self) -> bool:
        """Whether the period is 1."""
        return self.period == 1

    @property
    def is_ergodic(self) -> bool:
        """Whether the chain is irreducible and aperiodic."""
        return self.is_irreducible and self.is_aperiodic

    @property
    def stationary_distribution(self) -> Array:
        """The distribution that a step leaves unchanged; an error if there are several."""
        if len(self._recurrent) > 1:
            raise ValueError(
                f"this chain has {len(self._recurrent)} recurrent classes, each with a stationary "
                "distribution of its own; use stationary_distributions"
            )
        return self._stationary_weights.copy()

    @property
    def stationary_distributions(self) -> Array:
        """One row for each of `recurrent_classes`. Any stationary distribution is a mix of them."""
        if len(self._recurrent) * len(self) > MOST_TABLE_ENTRIES:
            raise ValueError(
                f"{len(self._recurrent):,} distributions on {len(self):,} states are too large a "
                "table; make a chain of each of the recurrent_classes that you need"
            )
        return np.where(self._class_of == self._recurrent[:, None], self._stationary_weights, 0)

    def has_global_balance(self, pmf: ArrayLike, *, tolerance: float = 1e-9) -> bool:
        """Whether `pmf`, which need not sum to 1, is stationary, within a relative `tolerance`."""
        before = self._as_pmf(pmf)
        return bool((abs(self._inflows.dot(before) - before) <= tolerance * before + 1e-300).all())

    def has_detailed_balance(self, pmf: ArrayLike, *, tolerance: float = 1e-9) -> bool:
        """Whether `pmf[i] * P[i, j]` equals `pmf[j] * P[j, i]`, within a relative `tolerance`."""
        return self._moves.is_balanced(self._as_pmf(pmf), self._moves.back, tolerance)

    @cached_property
    def is_reversible(self) -> bool:
        """Whether detailed balance holds for every stationary distribution."""
        return self._moves.is_balanced(self._stationary_weights, self._moves.back, 1e-9)

    @cached_property
    def spectral_gap(self) -> float:
        """1 minus the second largest eigenvalue modulus. The start is forgotten in ~1/gap steps."""
        if len(self._recurrent) > 1 or not self.is_aperiodic:
            return 0.0
        has_return_moves = self.is_irreducible and bool(self._moves.back.all())
        return max(0.0, 1 - second_modulus(self._moves, has_return_moves and self.is_reversible))

    def _as_pmf(self, pmf: ArrayLike) -> Array:
        mass = as_pmf(pmf, "pmf")
        if len(mass) != len(self):
            raise ValueError(f"pmf has {len(mass)} entries, but the chain has {len(self)} states")
        return mass

    def _walkers(
        self, chains: int, start: Any, pmf: Array | None, seed: Seed, workers: int | None
    ) -> Walkers:
        """Chains at `start`, or else drawn from `pmf`, or else uniformly."""
        rng = as_generator(seed)
        streams = draw_streams(rng, chains)
        if start is not None:
            states = self._labels.starts(start, chains)
        elif pmf is not None:
            states = draw_indices(rng, pmf, chains)
        else:
            states = (rng.random(chains) * len(self)).astype(np.int64)
        return Walkers(self._tables, states, streams, workers)

    @cached_property
    def _tables(self) -> Any:
        return AliasTables(self._moves)

    @cached_property
    def _inflows(self) -> Any:
        """The transposed matrix, which takes a distribution one step on."""
        return self._quickest_matrix().T

    def _quickest_matrix(self) -> Any:
        return self._moves.to_dense() if len(self) <= FEW_STATES else self.matrix

    @cached_property
    def _class_of(self) -> Indices:
        return self._moves.classes()

    @cached_property
    def _members(self) -> list[Indices]:
        if self.is_irreducible:
            return [np.arange(len(self))]
        ends = np.bincount(self._class_of).cumsum()
        return np.split(np.argsort(self._class_of, kind="stable"), ends[:-1])

    @cached_property
    def _recurrent(self) -> Indices:
        if self.is_irreducible:
            return np.zeros(1, dtype=int)
        sources, targets = self._class_of[self._moves.sources], self._class_of[self._moves.targets]
        exits = np.bincount(sources[sources != targets], minlength=len(self._members))
        return np.flatnonzero(exits == 0)

    @cached_property
    def _stationary_weights(self) -> Array:
        """The stationary distributions of all the recurrent classes, added up."""
        if self.is_irreducible:
            return stationary_distribution(self._quickest_matrix())
        order = np.concatenate(self._members)
        matrix = self._quickest_matrix()[order][:, order]  # now each class is a block
        edges = np.cumsum([0, *map(len, self._members)])
        weights = np.zeros(len(self))
        for number in self._recurrent:
            block, members = slice(*edges[number : number + 2]), self._members[number]
            is_absorbing = len(members) == 1
            weights[members] = 1 if is_absorbing else stationary_distribution(matrix[block, block])
        return weights
