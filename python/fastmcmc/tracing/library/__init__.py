"""What the functions of NumPy, SciPy and pandas compute, in terms of graph operations."""
