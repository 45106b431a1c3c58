"""What a log density is, and how each kind of function becomes a target of the core."""
