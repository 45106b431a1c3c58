"""Where a run's draws are kept while it goes on."""

from dataclasses import dataclass, field

import numpy as np

from fastmcmc.arguments import Array


@dataclass(eq=False)
class DrawStore:
    """Every `thin`-th step of each chain, as [parameters | log-probability | extras | statistics].

    Rows that were handed out are never written again with other values.
    """

    chains: int
    columns: int
    statistic_names: tuple[str, ...]
    first_column: int  # of a target's row that is kept
    thin: int = 1
    steps: int = 0  # that every chain has finished
    array: Array = field(init=False)
    sums: Array = field(init=False)  # of each chain's statistics, over all steps

    def __post_init__(self) -> None:
        self.array = np.empty((self.chains, 0, self.columns))
        self.sums = np.zeros((self.chains, len(self.statistic_names)))

    @property
    def table(self) -> Array:
        """(chain, draw, column), for the finished steps."""
        return self.array[:, : self.steps // self.thin]

    def size_at(self, steps: int) -> int:
        """In bytes."""
        return 8 * self.chains * (steps // self.thin) * self.columns

    def reserve(self, steps: int, max_memory: float = np.inf) -> None:
        """Make room for `steps` in all, dropping every other draw as often as the limit needs."""
        kept, thin = self.table, self.thin
        while self.size_at(steps) > max_memory:
            kept, self.thin = kept[:, 1::2], 2 * self.thin
        if self.thin > thin or steps // self.thin > self.array.shape[1]:
            array = np.empty((self.chains, steps // self.thin, self.columns))
            array[:, : kept.shape[1]] = kept
            self.array = array
