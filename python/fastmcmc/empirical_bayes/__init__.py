"""Empirical Bayes: maximise the marginal likelihood of a prior, then infer parameters under it."""

from fastmcmc.empirical_bayes.conjugate import (
    Shrinkage,
    beta_binomial,
    gamma_poisson,
    normal_normal,
)
from fastmcmc.empirical_bayes.em import MarginalFit, monte_carlo_em

__all__ = [
    "MarginalFit",
    "Shrinkage",
    "beta_binomial",
    "gamma_poisson",
    "monte_carlo_em",
    "normal_normal",
]
