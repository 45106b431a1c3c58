"""Every public feature beside its peer, at three sizes: python -m bench.features [area ...]."""
