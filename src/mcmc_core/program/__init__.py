"""The interpreter of array programs. See step.pxd."""

from mcmc_core.cpu import use_vector_modules

use_vector_modules(__path__)
