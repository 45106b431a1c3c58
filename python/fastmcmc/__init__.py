"""Fast, checked Bayesian computation for plain NumPy log-probability functions."""

from fastmcmc import diagnostics, direct, finite, gp

__all__ = ["diagnostics", "direct", "finite", "gp"]
