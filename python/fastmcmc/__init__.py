"""Fast, checked Bayesian computation for plain NumPy log-probability functions."""
