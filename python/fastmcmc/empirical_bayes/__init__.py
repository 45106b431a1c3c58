"""Empirical Bayes: maximise the marginal likelihood of a prior, then infer parameters under it."""

from fastmcmc.empirical_bayes.conjugate import (
    Shrinkage,
    beta_binomial,
    gamma_poisson,
    normal_normal,
)

__all__ = ["Shrinkage", "beta_binomial", "gamma_poisson", "normal_normal"]
