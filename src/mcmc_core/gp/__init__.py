"""Exact Gaussian processes: covariance, factorisation, likelihood and prediction."""

from mcmc_core.cpu import use_vector_modules

use_vector_modules(__path__)
