"""Fast, checked Bayesian computation for plain NumPy log-probability functions."""

from fastmcmc import diagnostics

__all__ = ["diagnostics"]
