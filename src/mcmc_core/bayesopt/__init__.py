"""Bayesian optimisation: the warped likelihood and the acquisition functions."""
