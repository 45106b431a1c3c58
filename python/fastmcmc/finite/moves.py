"""A transition matrix, dense or sparse, as the list of its possible moves."""

from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from fastmcmc.arguments import Array, as_floats
from mcmc_core.finite.rows import Rows, compress

Indices: TypeAlias = NDArray[np.integer[Any]]

ROW_TOLERANCE = 1e-3
TYPED_ROW_TOLERANCE = 0.02  # the most that a row typed to three decimals may be out in all


class Moves(Rows):
    """The entries of a square matrix in compressed rows. `is_sparse` says how it was given."""

    def __init__(self, starts: Indices, targets: Indices, weights: Array, is_sparse: bool) -> None:
        super().__init__(starts, targets, weights)
        self.is_sparse = is_sparse

    def __reduce__(self) -> tuple[Any, ...]:
        return Moves, (self.starts, self.targets, self.weights, self.is_sparse)

    @classmethod
    def of_sparse(cls, matrix: Any) -> Self:
        """From a CSR array, which is tidied in place and shares its memory."""
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return cls(matrix.indptr, matrix.indices.astype(np.int32, copy=False), matrix.data, True)

    @property
    def sources(self) -> Indices:
        return np.arange(self.size, dtype=np.int32).repeat(np.diff(self.starts))

    @cached_property
    def back(self) -> Array:
        """For each move, the weight of the move back."""
        return self.reverse_weights()

    def weighted(self, weights: Array) -> "Moves":
        return Moves(self.starts, self.targets, weights, self.is_sparse)

    def to_sparse(self) -> Any:
        starts = self.starts.astype(np.int32) if len(self.targets) < 2**31 else self.starts
        parts = self.weights, self.targets, starts
        return scipy.sparse.csr_array(parts, shape=(self.size, self.size), copy=True)

    def to_dense(self) -> Array:
        if len(self.weights) == self.size**2:
            return self.weights.reshape(self.size, self.size).copy()
        states = np.arange(self.size, dtype=np.int32)
        return self.block(states, states, 0)

    def to_matrix(self) -> Any:
        """A new matrix, sparse if the user's was."""
        return self.to_sparse() if self.is_sparse else self.to_dense()

    def classes(self) -> Indices:
        """The communicating class of each state, numbered in the order of their first states."""
        if self.is_complete():
            return np.zeros(self.size, dtype=int)
        _, found = scipy.sparse.csgraph.connected_components(self.to_sparse(), connection="strong")
        _, firsts = np.unique(found, return_index=True)
        return firsts.argsort().argsort()[found]


def as_moves(matrix: Any, name: str) -> Moves:
    """A copy of the entries of a square matrix, which must be finite and not negative."""
    is_sparse = hasattr(matrix, "tocsr")
    is_clean = is_sparse or (type(matrix) is np.ndarray and matrix.dtype == np.float64)
    entries = matrix if is_clean else as_floats(matrix, name, finite=False)
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1] or not entries.shape[0]:
        raise ValueError(f"{name} must be a square matrix, got shape {entries.shape}")
    if hasattr(matrix, "columns") and hasattr(matrix, "index"):
        rows, columns = list(matrix.index), list(matrix.columns)
        if rows != columns and set(rows) == set(columns):
            raise ValueError(
                f"{name} has its rows and columns in different orders; pass {name}[{name}.index]"
            )
    if is_sparse:
        entries = scipy.sparse.csr_array(matrix, copy=True)
        entries.check_format()
        entries.data = as_floats(entries.data, name, finite=False)
        moves = Moves.of_sparse(entries)
    else:
        starts, targets, weights = compress(np.ascontiguousarray(entries))
        moves = Moves(starts, targets, weights, False)
    if invalid := moves.first_invalid():
        row, column, weight = invalid
        raise ValueError(
            f"{name}[{row}, {column}] is {weight}; entries must be finite and not negative"
        )
    return moves


def as_transitions(matrix: Any, name: str) -> Moves:
    """The moves of a matrix whose rows sum to 1, apart from rounding, which is removed."""
    moves = as_moves(matrix, name)
    sums = moves.row_sums()
    if (
        abs(sums - 1).max() > ROW_TOLERANCE
        and (row := _first_bad_sum(moves.sources, moves)) is not None
    ):
        advice = "Each row must sum to 1; if it holds weights or counts, divide it by its sum"
        if _first_bad_sum(moves.targets, moves) is None:
            advice = f"Its columns do sum to 1, so pass its transpose: {name}[i, j] is from i to j"
        raise ValueError(f"row {row} of {name} sums to {sums[row]:.6g}. {advice}")
    moves.divide_rows(sums)
    return moves


def _first_bad_sum(lines: Indices, moves: Moves) -> int | None:
    errors = abs(np.bincount(lines, moves.weights, moves.size) - 1)
    thousandths = moves.weights * 1000
    is_typed = np.bincount(lines, abs(thousandths - thousandths.round()) > 1e-4, moves.size) == 0
    typed = np.minimum(1e-3 * np.bincount(lines, minlength=moves.size), TYPED_ROW_TOLERANCE)
    is_bad = errors > np.where(is_typed, typed + 1e-6, ROW_TOLERANCE)
    return int(is_bad.argmax()) if is_bad.any() else None
