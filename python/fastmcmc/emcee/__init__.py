"""The interface of emcee 3 on fastmcmc's core: `from fastmcmc import emcee`."""

from fastmcmc.emcee import autocorr, backends, moves, utils
from fastmcmc.emcee.aliasing import alias
from fastmcmc.emcee.ensemble import EnsembleSampler
from fastmcmc.emcee.state import State, walkers_independent
from fastmcmc.emcee.utils import INTERFACE_VERSION as __version__

__all__ = [
    "EnsembleSampler",
    "State",
    "__version__",
    "alias",
    "autocorr",
    "backends",
    "moves",
    "utils",
    "walkers_independent",
]
