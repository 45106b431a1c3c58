"""Climbing a density, and measuring its width, as kernels."""
