"""A mean and covariance from correlated draws, shrunk towards what was believed before.

The change from the previous estimate is measured on a log scale, so any mismatch of units is
mended in one go. It is shrunk by the share of it that sampling noise explains, in the manner of
James and Stein, so a good start (a Laplace approximation, say) is not spoilt by a short window.
"""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.ellipse import MOST_DENSE, Ellipse

MOST_SHRINKING = 1e-4  # of a variance in one update, as when no proposal was accepted


def signal_share(change: Array, noise: float) -> float:
    """The share of the mean square of `change` that a variance of `noise` leaves unexplained."""
    return 1 - noise / max(float(change @ change) / len(change), noise)


def updated_gaussian(
    mean: Array, ellipse: Ellipse, draws: Array, effective: float
) -> tuple[Array, Ellipse]:
    """`draws` (count, dimension) are worth `effective` independent ones."""
    count, dimension = draws.shape
    centre = draws.mean(axis=0)
    offsets = draws - centre
    shift = ellipse.whiten(centre - mean)
    mean = mean + signal_share(shift, 0.5 / effective) * (centre - mean)

    if ellipse.is_diagonal:
        variances = np.einsum("ij,ij->j", offsets, offsets) / count
        change = np.log(np.maximum(variances / ellipse.scales**2, MOST_SHRINKING))
        ellipse = ellipse.scaled(np.exp(0.5 * shrunk(change, 2 / effective)))
        if dimension > MOST_DENSE:
            return mean, ellipse
    if count < 2 * dimension:
        return mean, ellipse

    white = ellipse.whiten(offsets)
    ratios, directions = np.linalg.eigh(white.T @ white / count)
    noise = dimension / effective
    # Few effective draws leave some directions unexplored; those say nothing of their width.
    ratios = np.maximum(
        ratios + ratios.mean() * min(0.5, noise) ** 2 * (noise > 0.25), MOST_SHRINKING
    )
    factor = ellipse.colour(np.exp(0.5 * shrunk(np.log(ratios), noise))[:, None] * directions.T)
    return mean, from_factor(factor)


def shrunk(change: Array, noise: float) -> Array:
    """Log ratios of variances, each with variance `noise`. Those far beyond it are kept whole."""
    common = change.mean()
    rest = change - common
    outlying = np.abs(rest) > 3 * np.sqrt(noise)
    share = signal_share(np.where(outlying, 0, rest), noise)
    return common + np.where(outlying, rest, share * rest)


def from_factor(factor: Array) -> Ellipse:
    """The ellipse of covariance `factor.T @ factor`, kept positive definite despite rounding."""
    covariance = factor.T @ factor
    covariance[np.diag_indices_from(covariance)] *= 1 + 1e-13
    return Ellipse.from_covariance(covariance)
