"""Old helpers that scripts still call."""

import warnings
from typing import Any

import numpy as np

from fastmcmc.arguments import Array

INTERFACE_VERSION = "3.1.6"  # of emcee; lmfit and ArviZ choose their code path by it


def warn_old(old: str, advice: str) -> None:
    """To be called by the function that the user called."""
    warnings.warn(f"{old} is deprecated; {advice}", DeprecationWarning, stacklevel=3)


def sample_ball(p0: Any, std: Any, size: int = 1) -> Array:
    """`size` normal points around `p0`, from NumPy's global generator."""
    warn_old("sample_ball", "use np.random.normal")
    if len(p0) != len(std):
        raise ValueError(f"p0 has {len(p0)} entries and std has {len(std)}")
    return np.random.normal(p0, np.abs(std), (size, len(p0)))  # noqa: NPY002


def sample_ellipsoid(p0: Any, covmat: Any, size: int = 1) -> Array:
    """`size` normal points with mean `p0` and covariance `covmat`, from the global generator."""
    warn_old("sample_ellipsoid", "use np.random.multivariate_normal")
    return np.random.multivariate_normal(np.ravel(p0), np.atleast_2d(covmat), size)  # noqa: NPY002
