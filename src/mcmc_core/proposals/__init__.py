"""Proposals for the Metropolis-Hastings kernel."""
