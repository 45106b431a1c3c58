"""Python itself: reading source, interpreting it, and keeping it away from outside state."""
