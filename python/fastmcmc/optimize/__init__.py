"""Optimisers, and the search for modes."""
