"""Runs chains on alias tables, in blocks short enough for Ctrl-C to be heard."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmcmc.arguments import as_count
from fastmcmc.cores import available_cores

BLOCK_STEPS = 1 << 21  # for one thread; a quarter of a second if each step misses the cache
THREAD_STEPS = 1 << 18  # fewer do not pay for a thread


class Walkers:
    """Chains that each own a state and a random stream, so threads change no draw."""

    def __init__(
        self,
        tables: Any,
        states: NDArray[np.int64],
        streams: NDArray[np.uint64],
        workers: int | None,
    ) -> None:
        self.tables, self.states, self.streams = tables, states, streams
        self.workers = None if workers is None else as_count(workers, "workers")

    def record(self, out: NDArray[np.int64], thin: int = 1) -> int:
        """Fill `out` (chain, record) with every `thin`-th state; return the counted stays."""
        chains, records = out.shape
        workers = max(1, min(chains, out.size * thin // THREAD_STEPS))
        if workers > 1:
            workers = min(workers, self.workers or available_cores())
        if workers == 1 and out.size * thin <= BLOCK_STEPS:
            return self.tables.walk(self.streams, self.states, out, thin)
        longest = max(1, BLOCK_STEPS * workers // chains)
        counted = 0
        if thin > longest:
            for record in range(records):
                counted += self.skip(thin)
                out[:, record] = self.states
            return counted
        edges = [chains * worker // workers for worker in range(workers + 1)]
        groups = [slice(*ends) for ends in itertools.pairwise(edges)]

        def walk(group: slice, block: slice) -> int:
            return self.tables.walk(
                self.streams[group], self.states[group], out[group, block], thin
            )

        with ThreadPoolExecutor(workers) as pool:
            for start in range(0, records, longest // thin):
                block = slice(start, start + longest // thin)
                others = [pool.submit(walk, group, block) for group in groups[1:]]
                counted += walk(groups[0], block) + sum(other.result() for other in others)
        return counted

    def skip(self, steps: int) -> int:
        """Take `steps` steps and keep none; return the counted stays."""
        if not steps:
            return 0
        last = np.empty((len(self.states), 1), dtype=np.int64)
        longest = max(1, BLOCK_STEPS // len(last))
        return sum(
            self.record(last, min(longest, steps - done)) for done in range(0, steps, longest)
        )
