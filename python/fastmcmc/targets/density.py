"""Densities that are native from the start."""

from typing import Protocol, runtime_checkable

from fastmcmc.parameters.layout import Layout
from mcmc_core.target import Target


@runtime_checkable
class NativeDensity(Protocol):
    """What `sample` takes in place of a function: named parameters and a target over them."""

    @property
    def layout(self) -> Layout: ...

    @property
    def target(self) -> Target: ...
