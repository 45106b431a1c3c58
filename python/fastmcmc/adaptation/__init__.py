"""When and how kernels learn their tuning."""

from fastmcmc.adaptation.schedules import Fading, Windowed

__all__ = ["Fading", "Windowed"]
