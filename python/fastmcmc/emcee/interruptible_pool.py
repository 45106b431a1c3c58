"""The name under which old scripts import the standard process pool."""

from multiprocessing.pool import Pool as InterruptiblePool

__all__ = ["InterruptiblePool"]
