"""Vector arithmetic that the rest of the core shares."""

from mcmc_core.cpu import use_vector_modules

use_vector_modules(__path__)
