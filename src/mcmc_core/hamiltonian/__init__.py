"""Hamiltonian kernels, at the processor's vector width."""

from mcmc_core.cpu import use_vector_modules

use_vector_modules(__path__)
