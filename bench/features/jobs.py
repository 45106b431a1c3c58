"""A job is one public call and a peer's way to the same result, at three sizes of input."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.timing import time_calls

SEEDS = (11, 12, 13)


class Seconds(float):
    """Returned by a seeded call that keeps its own time, such as a peer's time to a given ESS."""


@dataclass(frozen=True)
class Job:
    name: str
    peer: str
    unit: str
    sizes: tuple[int, int, int]
    seeded: bool
    prepare: Callable

    def measure(self, size):
        """Our seconds and the peer's."""
        ours, peer = self.prepare(size)
        if not self.seeded:
            return tuple(time_calls({"ours": ours, "peer": peer}, seconds=0.15, rounds=3).values())
        ours(0)  # loads what the call imports on first use
        turns = [(_seconds(ours, seed), _seconds(peer, seed)) for seed in SEEDS]
        return tuple(map(statistics.median, zip(*turns, strict=True)))


def job(name, *, peer, unit, sizes, seeded=False):
    """Turns `prepare(size)`, which returns our call and the peer's, into a row of the table.

    `sizes` are a tiny, a usual and a ten times larger input, counted in `unit`. Plain calls take
    no argument, and their best time counts. Seeded calls take a seed, and their median counts.
    """
    return lambda prepare: Job(name, peer, unit, sizes, seeded, prepare)


def _seconds(call, seed):
    started = time.perf_counter()
    returned = call(seed)
    return returned if isinstance(returned, Seconds) else time.perf_counter() - started
