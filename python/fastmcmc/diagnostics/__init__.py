"""Convergence diagnostics for draws of shape (chain, draw, *shape), from any sampler."""

from fastmcmc.diagnostics.estimates import ess, mcse, mixing, rhat
from fastmcmc.diagnostics.table import Summary, summary

__all__ = ["Summary", "ess", "mcse", "mixing", "rhat", "summary"]
