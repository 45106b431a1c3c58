"""Exact draws from the conditional distribution of a block of parameters."""
