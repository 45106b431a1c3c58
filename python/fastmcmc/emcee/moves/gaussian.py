"""A random walk with normal steps."""

from typing import Any

import numpy as np

from fastmcmc.arguments import as_floats
from fastmcmc.emcee.moves.mh import MHMove
from fastmcmc.emcee.moves.native import Fields, proposals
from mcmc_core.kernels.ensemble import Kind

MODES = ("vector", "random", "sequential")


class GaussianMove(MHMove):
    """Normal steps with covariance `cov`: one variance, one for each parameter, or a matrix.

    `mode` moves the whole "vector", or one coordinate, chosen at "random" or in "sequential" order.
    With `factor`, each step is scaled by a log-uniform number from `1 / factor` to `factor`.
    """

    get_proposal: Any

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

    def _fields(self, ndim: int) -> Fields:
        return self.get_proposal._fields(ndim)

    def _settings(self) -> Any:
        steps = self.get_proposal
        return steps, steps.mode, steps.factor, np.asarray(steps.scale).tobytes()

    def rule(self, nwalkers: int, ndim: int) -> tuple[Any, ...]:
        """The move as the kernel takes it."""
        self._require_dimension(ndim)
        return self._fields(ndim), 1, False


class NormalSteps:
    def __init__(self, cov: Any, mode: str, factor: float) -> None:
        self.mode, self.factor, self.mixing = mode, factor, np.empty(0)
        self.index = np.zeros(1, dtype=np.intp)
        self.scale = np.sqrt(np.diag(cov) if cov.ndim == 2 else cov)
        if cov.ndim == 2:  # from the correlations, which may be singular
            units = np.where(self.scale > 0, self.scale, 1.0)
            values, vectors = np.linalg.eigh(cov / np.outer(units, units))
            self.mixing = (vectors * np.sqrt(np.abs(values))).T

    def _fields(self, ndim: int) -> Fields:
        kind = Kind.CORRELATED if self.mixing.size else Kind[self.mode.upper()]
        scales = np.append(np.full(ndim, self.scale, dtype=float), self.mixing)
        return kind, self.factor, 0.0, 0, scales, self.index

    def __call__(self, coords: Any, random: Any) -> tuple[Any, Any]:
        return proposals(self._fields(coords.shape[1]), coords, coords, random)
