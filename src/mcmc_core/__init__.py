"""The private Cython core of fastmcmc. Nothing here imports fastmcmc."""
