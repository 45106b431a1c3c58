"""Optimisers, and the search for modes."""

from fastmcmc.optimize.descent import gradient_descent
from fastmcmc.optimize.modes import find_modes

__all__ = ["find_modes", "gradient_descent"]
