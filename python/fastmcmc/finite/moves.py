"""A transition matrix, dense or sparse, as the list of its possible moves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from fastmcmc.arguments import Array, as_floats

Indices: TypeAlias = NDArray[np.integer[Any]]

ROW_TOLERANCE = 1e-3
TYPED_ROW_TOLERANCE = 0.02  # the most that a row typed to three decimals may be out in all


def sum_by(groups: Indices, weights: Array, count: int) -> Array:
    """The total weight in each of `count` groups."""
    return np.asarray(np.bincount(groups, weights, count), dtype=float)


@dataclass(frozen=True, eq=False)
class Moves:
    """The positive entries of a square matrix, ordered by row. Repeated entries add up."""

    size: int
    sources: Indices
    targets: Indices
    weights: Array
    is_sparse: bool

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each row begins, and then where the last one ends."""
        return np.concatenate([[0], np.bincount(self.sources, minlength=self.size).cumsum()])

    def row_sums(self) -> Array:
        return sum_by(self.sources, self.weights, self.size)

    def normalised(self) -> Self:
        return replace(self, weights=self.weights / self.row_sums()[self.sources])

    def where(self, kept: NDArray[np.bool_]) -> Self:
        sources, targets, weights = self.sources[kept], self.targets[kept], self.weights[kept]
        return replace(self, sources=sources, targets=targets, weights=weights)

    def to_sparse(self) -> Any:
        parts = self.weights, self.targets, self.starts.astype(self.targets.dtype)
        matrix = scipy.sparse.csr_array(parts, shape=(self.size, self.size), copy=True)
        matrix.sum_duplicates()
        return matrix

    def to_dense(self) -> Array:
        places = self.sources * np.int64(self.size) + self.targets
        return sum_by(places, self.weights, self.size**2).reshape(self.size, self.size)

    def to_matrix(self) -> Any:
        """A new matrix, sparse if the user's was."""
        return self.to_sparse() if self.is_sparse else self.to_dense()

    def reverse_weights(self) -> Array:
        """For each move, the weight of the move back."""
        return self.to_matrix()[self.targets, self.sources]

    def classes(self) -> Indices:
        """The communicating class of each state, numbered in the order of their first states."""
        if np.count_nonzero(self.sources != self.targets) == self.size * (self.size - 1):
            return np.zeros(self.size, dtype=int)
        _, found = scipy.sparse.csgraph.connected_components(self.to_sparse(), connection="strong")
        _, firsts = np.unique(found, return_index=True)
        return firsts.argsort().argsort()[found]


def as_moves(matrix: Any, name: str) -> Moves:
    """The entries of a square matrix, which must be finite and not negative."""
    is_sparse = hasattr(matrix, "tocsr")
    entries = matrix if is_sparse else as_floats(matrix, name)
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1] or not entries.shape[0]:
        raise ValueError(f"{name} must be a square matrix, got shape {entries.shape}")
    if hasattr(matrix, "columns") and hasattr(matrix, "index"):
        rows, columns = list(matrix.index), list(matrix.columns)
        if rows != columns and set(rows) == set(columns):
            raise ValueError(
                f"{name} has its rows and columns in different orders; pass {name}[{name}.index]"
            )
    size = entries.shape[0]
    if is_sparse:
        entries = scipy.sparse.csr_array(matrix, copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        counts, targets = np.diff(entries.indptr), entries.indices
        weights = as_floats(entries.data, name, finite=False)
    else:
        present = entries != 0
        counts, weights = present.sum(axis=1), entries[present]
        targets = np.broadcast_to(np.arange(size, dtype=np.int32), entries.shape)[present]
    sources = np.repeat(np.arange(size, dtype=targets.dtype), counts)
    is_valid = (weights > 0) & (weights < np.inf)
    if not is_valid.all():
        bad = is_valid.argmin()
        raise ValueError(
            f"{name}[{sources[bad]}, {targets[bad]}] is {weights[bad]}; entries must be finite and "
            "not negative"
        )
    return Moves(size, sources, targets, weights, is_sparse)


def as_transitions(matrix: Any, name: str) -> Moves:
    """The moves of a matrix whose rows sum to 1, apart from rounding, which is removed."""
    moves = as_moves(matrix, name)
    row = _first_bad_sum(moves.sources, moves)
    if row is not None:
        advice = "Each row must sum to 1; if it holds weights or counts, divide it by its sum"
        if _first_bad_sum(moves.targets, moves) is None:
            advice = f"Its columns do sum to 1, so pass its transpose: {name}[i, j] is from i to j"
        raise ValueError(f"row {row} of {name} sums to {moves.row_sums()[row]:.6g}. {advice}")
    return moves.normalised()


def _first_bad_sum(lines: Indices, moves: Moves) -> int | None:
    errors = abs(np.bincount(lines, moves.weights, moves.size) - 1)
    if errors.max() <= ROW_TOLERANCE:
        return None
    thousandths = moves.weights * 1000
    is_typed = np.bincount(lines, abs(thousandths - thousandths.round()) > 1e-4, moves.size) == 0
    typed = np.minimum(1e-3 * np.bincount(lines, minlength=moves.size), TYPED_ROW_TOLERANCE)
    is_bad = errors > np.where(is_typed, typed + 1e-6, ROW_TOLERANCE)
    return int(is_bad.argmax()) if is_bad.any() else None
