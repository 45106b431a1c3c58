"""Kernels: the state machines that the driver runs."""
