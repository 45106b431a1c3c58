"""What every exact block is on the Python side."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from fastmcmc.arguments import Array
from fastmcmc.blocks.check import Joint
from fastmcmc.blocks.site import Site
from mcmc_core.blocks.update import Update


@dataclass(frozen=True, eq=False)
class Block(ABC):
    """A draw from a full conditional. `check=False` skips its comparison with the function."""

    check: bool = field(default=True, kw_only=True)

    @abstractmethod
    def updates(self, site: Site, chains: int, point: Array, trace: bool) -> list[Update]:
        """One for each chain. `point` is in the support; with `trace`, functions may be traced."""

    @abstractmethod
    def verify(self, update: Update, joint: Joint) -> None:
        """Raise `ConditionalError` unless it draws from the conditional that `joint` gives."""
