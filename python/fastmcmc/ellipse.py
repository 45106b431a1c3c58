"""Covariances, in the factored form that proposals use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fastmcmc.arguments import Array, as_floats

MOST_DENSE = 300  # above this dimension, learnt covariances are diagonal


@dataclass(frozen=True, eq=False)
class Ellipse:
    """Maps standard normal rows `z` to offsets `z @ forward`, and back by `inverse`.

    Both are upper-triangular matrices, or vectors for a diagonal covariance.
    """

    forward: Array
    inverse: Array
    log_determinant: float  # of `forward`

    @classmethod
    def from_scales(cls, scales: Array) -> "Ellipse":
        return cls(scales, 1 / scales, float(np.log(scales).sum()))

    @classmethod
    def from_covariance(cls, covariance: Array) -> "Ellipse":
        """Raises `LinAlgError` unless the matrix is positive definite."""
        lower, failed = lapack.dpotrf(covariance, lower=True)
        log_determinant = np.nan if failed else float(np.log(lower.diagonal()).sum())
        if not np.isfinite(log_determinant):
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        return cls(lower.T, lapack.dtrtri(lower, lower=True)[0].T, log_determinant)

    @property
    def is_diagonal(self) -> bool:
        return self.forward.ndim == 1

    @property
    def scales(self) -> Array:
        """The standard deviation of each coordinate."""
        return self.forward if self.is_diagonal else np.sqrt(np.square(self.forward).sum(axis=0))

    @property
    def covariance(self) -> Array:
        """The matrix, or the variances if it is diagonal."""
        return self.forward**2 if self.is_diagonal else self.forward.T @ self.forward

    @property
    def work(self) -> float:
        """Nominal nanoseconds to draw from it or to measure a distance."""
        return 12 + 2 * len(self.forward) + 0.08 * self.forward.size

    def scaled(self, factor: float | Array) -> "Ellipse":
        """The ellipse stretched by `factor`, or by one factor along each coordinate."""
        factors = np.full(len(self.forward), factor)
        inverse = self.inverse / (factors if self.is_diagonal else factors[:, None])
        return Ellipse(
            self.forward * factors, inverse, self.log_determinant + float(np.log(factors).sum())
        )

    def colour(self, deviates: Array) -> Array:
        return deviates * self.forward if self.is_diagonal else deviates @ self.forward

    def whiten(self, offsets: Array) -> Array:
        return offsets * self.inverse if self.is_diagonal else offsets @ self.inverse


def as_ellipse(covariance: Any, dimension: int, name: str = "covariance") -> Ellipse:
    """From what a user may give: one variance, a variance for each coordinate, or a matrix."""
    if isinstance(covariance, Ellipse):
        return covariance
    array = as_floats(covariance, name)
    if array.shape not in ((), (dimension,), (dimension, dimension)):
        raise ValueError(
            f"{name} must be a number or have shape ({dimension},) or ({dimension}, {dimension}), "
            f"got shape {array.shape}"
        )
    diagonal = array.diagonal() if array.ndim == 2 else np.full(dimension, array)
    if diagonal.min() <= 0:
        raise ValueError(f"{name} must be positive on its diagonal, got {diagonal.min()}")
    scales = np.sqrt(diagonal)
    if array.ndim < 2:
        return Ellipse.from_scales(scales)
    if np.any(np.abs(array - array.T) > 1e-6 * np.outer(scales, scales)):
        raise ValueError(f"{name} must be a symmetric matrix")
    try:
        return Ellipse.from_covariance(array)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be positive definite") from None
