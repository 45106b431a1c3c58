"""A random walk with normal steps."""

from typing import Any

import numpy as np

from fastmcmc.arguments import as_floats
from fastmcmc.emcee.moves.mh import MHMove

MODES = ("vector", "random", "sequential")


class GaussianMove(MHMove):
    """Normal steps with covariance `cov`: one variance, one for each parameter, or a matrix.

    `mode` moves the whole "vector", or one coordinate, chosen at "random" or in "sequential" order.
    With `factor`, each step is scaled by a log-uniform number from `1 / factor` to `factor`.
    """

    def __init__(self, cov: Any, mode: str = "vector", factor: float | None = None) -> None:
        cov = as_floats(cov, "cov")
        if cov.ndim > 2 or len(set(cov.shape)) > 1:
            raise ValueError(f"cov must be a number, a vector or a square matrix, got {cov.shape}")
        if mode not in (modes := MODES[:1] if cov.ndim == 2 else MODES):
            raise ValueError(f"for this cov, mode must be one of {modes}, got {mode!r}")
        if factor is not None and not factor >= 1:
            raise ValueError(f"factor must be at least 1, got {factor}")
        if (np.diag(cov) if cov.ndim == 2 else cov).min() < 0:
            raise ValueError(f"the variances in cov must not be negative, got {cov}")
        super().__init__(NormalSteps(cov, mode, factor or 1.0), len(cov) if cov.ndim else None)


class NormalSteps:
    def __init__(self, cov: Any, mode: str, factor: float) -> None:
        self.mode, self.factor, self.index, self.mixing = mode, factor, 0, None
        self.scale = np.sqrt(np.diag(cov) if cov.ndim == 2 else cov)
        if cov.ndim == 2:  # from the correlations, which may be singular
            units = np.where(self.scale > 0, self.scale, 1.0)
            values, vectors = np.linalg.eigh(cov / np.outer(units, units))
            self.mixing = (vectors * np.sqrt(np.abs(values))).T

    def __call__(self, coords: Any, random: Any) -> tuple[Any, Any]:
        walkers, ndim = coords.shape
        steps = random.standard_normal(coords.shape)
        if self.mixing is not None:
            steps = steps @ self.mixing
        if self.mode == "random":
            steps *= np.arange(ndim) == random.randint(ndim, size=(walkers, 1))
        elif self.mode == "sequential":
            steps *= np.arange(ndim) == self.index % ndim
            self.index += 1
        scale = self.scale * self.factor ** (2 * random.random() - 1)
        return coords + scale * steps, np.zeros(walkers)
