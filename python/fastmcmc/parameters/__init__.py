"""Parameters: their names and shapes, and the constraints on them."""
