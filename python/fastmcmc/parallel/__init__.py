"""Calling a slow Python function on other processes, threads or machines."""
