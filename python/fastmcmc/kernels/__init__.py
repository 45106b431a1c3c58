"""Kernels: the ways in which `sample` can move its chains."""

from fastmcmc.kernels.contract import Kernel
from fastmcmc.kernels.discrete import DiscreteWalk, Enumerate
from fastmcmc.kernels.gibbs import Gibbs
from fastmcmc.kernels.hmc import HMC
from fastmcmc.kernels.metropolis import Metropolis
from fastmcmc.kernels.nuts import NUTS
from fastmcmc.kernels.slice import Slice
from fastmcmc.kernels.tempering import Tempering

__all__ = [
    "HMC",
    "NUTS",
    "DiscreteWalk",
    "Enumerate",
    "Gibbs",
    "Kernel",
    "Metropolis",
    "Slice",
    "Tempering",
]
