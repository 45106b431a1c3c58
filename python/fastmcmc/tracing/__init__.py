"""From a Python function to a native program."""
