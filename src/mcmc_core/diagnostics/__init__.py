"""Convergence diagnostics of one parameter at a time."""

from mcmc_core.cpu import use_vector_modules

use_vector_modules(__path__)
