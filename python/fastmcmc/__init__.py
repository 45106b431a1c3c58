"""Fast, checked Bayesian computation for plain NumPy log-probability functions."""

from fastmcmc import diagnostics, direct, empirical_bayes, finite, gp

__all__ = ["diagnostics", "direct", "empirical_bayes", "finite", "gp"]
