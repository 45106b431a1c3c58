"""Exact Gaussian-process regression."""

from typing import Any

from fastmcmc.gp import traced  # noqa: F401  (tells the tracer about the likelihood)
from fastmcmc.gp.covariances import (
    Constant,
    Covariance,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
)
from fastmcmc.gp.density import Average, HyperparameterDensity
from fastmcmc.gp.fit import Fit
from fastmcmc.gp.hyperparameters import Fixed, Learnt
from fastmcmc.gp.priors import Gamma, InverseGamma, LogNormal
from fastmcmc.gp.process import GaussianProcess

__all__ = [
    "Average",
    "Constant",
    "Covariance",
    "Fit",
    "Fixed",
    "Gamma",
    "GaussianProcess",
    "HyperparameterDensity",
    "InverseGamma",
    "Learnt",
    "Linear",
    "LogNormal",
    "Matern12",
    "Matern32",
    "Matern52",
    "Periodic",
    "RationalQuadratic",
    "SquaredExponential",
]


def __getattr__(name: str) -> Any:
    if name == "GaussianProcessRegressor":  # loads scikit-learn
        from fastmcmc.gp.estimator import GaussianProcessRegressor

        return GaussianProcessRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
