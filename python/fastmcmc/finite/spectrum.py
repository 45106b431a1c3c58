"""The second largest eigenvalue modulus of a transition matrix."""

from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array
from fastmcmc.finite.moves import Moves

MOST_DENSE_STATES = 1500
RESTARTS = 300


def second_modulus(moves: Moves, is_reversible: bool) -> float:
    """For a chain whose only eigenvalue of modulus 1 is a simple one."""
    if is_reversible:
        # A symmetric matrix with the same eigenvalues. Rounding moves these far less.
        moves = moves.weighted(np.sqrt(moves.weights) * np.sqrt(moves.back))
    if moves.size <= MOST_DENSE_STATES or not moves.is_sparse:
        values = (np.linalg.eigvalsh if is_reversible else np.linalg.eigvals)(moves.to_dense())
    else:
        try:
            values = _outer_eigenvalues(moves.to_sparse(), is_reversible)
        except scipy.sparse.linalg.ArpackNoConvergence:
            raise RuntimeError(
                "the largest eigenvalues of this chain lie too close together for a sparse solver; "
                "if it fits in memory, pass the matrix as a dense array"
            ) from None
    return float(np.sort(abs(values))[-2]) if moves.size > 1 else 0.0


def _outer_eigenvalues(matrix: Any, is_symmetric: bool) -> Array:
    linalg = scipy.sparse.linalg
    start = np.random.default_rng(0).random(matrix.shape[0])
    options = {"v0": start, "maxiter": RESTARTS, "tol": 1e-10, "return_eigenvectors": False}
    if not is_symmetric:
        return linalg.eigs(matrix, 8, ncv=60, **options)
    try:
        return linalg.eigsh(matrix, 2, ncv=30, **options)
    except linalg.ArpackNoConvergence:
        # A slow chain's eigenvalues crowd towards 1 and -1. Inverting there spreads them out.
        top = linalg.eigsh(matrix, 2, sigma=1 + 1e-12, **options)
        if 1 - 2 * matrix.diagonal().min() <= top.min():  # no eigenvalue lies below minus this
            return top
        return np.append(top, linalg.eigsh(matrix, 1, sigma=-1 - 1e-12, **options))
