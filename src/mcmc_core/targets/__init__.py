"""Targets that call a function, and targets that wrap another."""
