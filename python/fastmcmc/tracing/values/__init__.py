"""Traced values: a real NumPy value beside the graph that computes it."""
