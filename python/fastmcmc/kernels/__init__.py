"""Kernels: the ways in which `sample` can move its chains."""

from fastmcmc.kernels.contract import Kernel
from fastmcmc.kernels.hamiltonian import HMC, NUTS
from fastmcmc.kernels.metropolis import Metropolis

__all__ = ["HMC", "NUTS", "Kernel", "Metropolis"]
