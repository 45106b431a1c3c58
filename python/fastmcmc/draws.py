"""Where a run's draws are kept while it goes on."""

import math
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmcmc.arguments import Array

WINDOW_BYTES = 2**25  # of draws that a run with a checkpoint gathers in memory
PIECE_BYTES = 2**20


@dataclass(eq=False)
class DrawStore:
    """Every `thin`-th step of each chain, as [parameters | log-probability | extras | statistics].

    Rows that were handed out are never written again with other values. With a `window`, `array`
    holds at most that many bytes, and the draws before it are in `earlier`: tables that a
    checkpoint exchanges for a map of its file.
    """

    chains: int
    columns: int
    statistic_names: tuple[str, ...]
    first_column: int  # of a target's row that is kept
    thin: int = 1
    window: float = math.inf
    steps: int = 0  # that every chain has finished
    array: Array = field(init=False)
    earlier: tuple[Array, ...] = ()
    sums: Array = field(init=False)  # of each chain's statistics, over all steps
    identity: object = field(default_factory=object)

    def __post_init__(self) -> None:
        self.array = np.empty((self.chains, 0, self.columns))
        self.sums = np.zeros((self.chains, len(self.statistic_names)))

    @property
    def start(self) -> int:
        """The finished steps, counted from where `array` begins."""
        return self.steps - self.thin * sum(part.shape[1] for part in self.earlier)

    @property
    def room(self) -> int:
        """For how many more steps `array` has room."""
        return self.thin * (self.array.shape[1] + 1) - 1 - self.start

    @property
    def parts(self) -> tuple[Array, ...]:
        """Tables (chain, draw, column) that follow one another, for the finished steps."""
        return *self.earlier, self.array[:, : self.start // self.thin]

    @property
    def table(self) -> Array:
        """All the draws; or, once they have outgrown the window, those that are in the file."""
        return self.parts[0]

    def size_at(self, steps: int) -> int:
        """In bytes."""
        return 8 * self.chains * (steps // self.thin) * self.columns

    def reserve(self, steps: int, max_memory: float = np.inf) -> None:
        """Make room for `steps` in all, dropping every other draw as often as the limit needs."""
        parts, thin = self.parts, self.thin
        while self.size_at(steps) > max_memory:
            parts, self.thin = every(2, parts), 2 * self.thin
        *earlier, kept = parts
        wanted = steps // self.thin - sum(part.shape[1] for part in earlier)
        most = max(1, kept.shape[1], self.window / (8 * self.chains * self.columns))
        if self.thin > thin or int(min(wanted, most)) > self.array.shape[1]:
            array = np.empty((self.chains, int(min(wanted, most)), self.columns))
            array[:, : kept.shape[1]] = kept
            self.array, self.earlier = array, tuple(earlier)

    def set_aside(self, *earlier: Array) -> None:
        """Begin an empty `array`, after the same draws as are now held, given as other tables."""
        self.array, self.earlier = np.empty((self.chains, 0, self.columns)), earlier

    def overview(self, draws: float) -> Array:
        """Evenly spaced draws, in memory: enough to fill a window, and at least `draws` in all."""
        count = self.chains * (self.steps // self.thin)
        stride = max(1, int(count / max(draws, WINDOW_BYTES / (8 * self.columns))))
        return (
            self.table
            if stride == 1 and not self.earlier
            else in_memory(*every(stride, self.parts))
        )


def every(stride: int, parts: tuple[Array, ...]) -> tuple[Array, ...]:
    """The last of each `stride` draws, of tables that follow one another."""
    firsts = np.cumsum([0, *(part.shape[1] for part in parts)])
    return tuple(
        part[:, (-1 - first) % stride :: stride] for first, part in zip(firsts, parts, strict=False)
    )


def between(start: int, stop: int | None, parts: tuple[Array, ...]) -> tuple[Array, ...]:
    """A range of the draws of tables that follow one another."""
    firsts = np.cumsum([0, *(part.shape[1] for part in parts)])
    return tuple(
        part[:, max(0, start - first) : stop and max(0, stop - first)]
        for first, part in zip(firsts, parts, strict=False)
    )


def pieces(table: Array) -> Iterator[Array]:
    """A few draws at a time. The pages of a mapped file are given back after each piece."""
    owner: Any = table
    while isinstance(owner, np.ndarray):
        owner = owner.base
    span = max(abs(table.strides[1]), 8 * table.shape[0] * table.shape[2])
    count = max(1, PIECE_BYTES // span)
    for start in range(0, table.shape[1], count):
        yield table[:, start : start + count]
        if isinstance(owner, mmap.mmap):
            owner.madvise(mmap.MADV_DONTNEED)


def in_memory(*parts: Array) -> Array:
    """A copy of tables that follow one another, as one."""
    chains, _, columns = parts[0].shape
    table, filled = np.empty((chains, sum(part.shape[1] for part in parts), columns)), 0
    for piece in (piece for part in parts for piece in pieces(part)):
        table[:, filled : (filled := filled + piece.shape[1])] = piece
    return table
