"""Loops for Markov chains on finitely many states."""

from mcmc_core.cpu import use_vector_modules

use_vector_modules(__path__)
