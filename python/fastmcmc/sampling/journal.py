"""How a run goes on from the middle of its search, warm-up or checks.

Those are straight-line Python, which cannot be saved midway. But what they do is fixed by what the
engine tells them. So its answers are written down, and a new process runs the same Python again,
with answers from the journal for as long as the requests match.
"""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.draws import DrawStore
from fastmcmc.engine import Engine
from mcmc_core.driver import Driver
from mcmc_core.kernel import Kernel
from mcmc_core.targets.relay import RelayTarget

Entry: TypeAlias = dict[str, Any]

QUICK_WORK = 1e6  # nominal nanoseconds of an evaluation
QUICK_SECONDS = 3.0  # of searching that may have to be done again


@dataclass(eq=False)
class Journal:
    """The answers since the run's state was last saved. Only the last entry is ever replaced."""

    records: list[int] = field(default_factory=list)  # sizes of the batches in the file's body
    filed: int = 0  # entries in those
    entries: list[Entry] = field(default_factory=list)  # that follow them

    def file(self, size: int, count: int) -> None:
        """The first `count` entries are now a record of `size` bytes."""
        self.records.append(size)
        self.filed += count
        del self.entries[:count]


def checksum(*parts: Any) -> int:
    total = 0
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        total = zlib.crc32(data, total)
    return total


def outline(unit: Kernel) -> list[Any]:
    """What a saved unit must agree with for this one to be restored from it."""
    shapes = [(name, array.shape) for name, array in unit.save().items()]
    return [unit.statistic_names, *(shape for shape in shapes if not shape[0].endswith("history"))]


class JournalEngine(Engine):
    """Keeps a `journal`, unless that is None; and gives the answers of `replay` first."""

    journal: Journal | None = None
    replaying = False  # until the first request that has no answer yet
    latest: Array | None = None  # the best rows of a recent evaluation
    _searched = 0.0  # seconds, without writing the evaluations down
    _next: Entry | None = None
    _progress: tuple[int, Sequence[Kernel], DrawStore | None] | None = None  # of a run

    def replay(self, records: Iterable[tuple[int | None, list[Entry]]]) -> None:
        """`records` are lists of entries, with their sizes if they are in the file's body."""
        journal = self.journal = Journal()

        def entries() -> Iterator[Entry]:
            for size, batch in records:
                yield from batch
                if size is not None:
                    journal.file(size, len(batch))

        self._entries = entries()
        self._next = next(self._entries, None)
        self.replaying = self._next is not None

    def restart_journal(self, journal: Journal | None) -> None:
        self.journal, self._next, self.replaying = journal, None, False

    def _recall(self, request: int) -> Entry | None:
        entry, self._next = self._next, None
        self.replaying = entry is not None and entry["request"] == request
        if entry is None or self.journal is None or not self.replaying:
            return None
        self.journal.entries.append(entry)
        self.counts, self._next = entry["counts"], next(self._entries, None)
        return entry

    def _maybe_pause(self) -> None:
        if not self.replaying:
            super()._maybe_pause()

    def _piece(self, count: int) -> int:
        if self._next is not None and "rows" in self._next:
            return max(1, min(count, len(self._next["rows"])))
        return super()._piece(count)

    def _evaluate(self, positions: Array, gradient: bool, tolerant: bool) -> tuple[Array, ...]:
        if self.journal is None:
            return super()._evaluate(positions, gradient, tolerant)
        request = checksum(np.asarray(positions, dtype=float), bool(gradient), bool(tolerant))
        if (entry := self._recall(request)) is None:
            found = super()._evaluate(positions, gradient, tolerant)
            entry = dict(zip(("rows", "gradients"), found, strict=False))
            self.journal.entries.append(entry := entry | self._stamp(request))
        values = entry["rows"][:, self.target.dimension]
        if len(finite := np.flatnonzero(np.isfinite(values))):
            self.latest = entry["rows"][finite[values[finite].argsort()[-4:]]]
        return tuple(entry[name].copy() for name in ("rows", "gradients") if name in entry)

    def run(
        self,
        units: Sequence[Kernel],
        steps: int,
        store: DrawStore | None = None,
        *,
        tolerant: bool = False,
    ) -> None:
        if self.journal is None or not steps:
            return super().run(units, steps, store, tolerant=tolerant)
        if tolerant:
            return self._search(units, steps, self.journal)
        request = checksum(
            (int(steps), store is None, outline(units[0])),
            np.array([unit.state["stream"] for unit in units]),
            np.array([unit.rows[:, : unit.dimension] for unit in units]),
        )
        self._done = 0
        if entry := self._recall(request):
            self._done = entry["steps"]
            for unit, saved in zip(units, entry["units"], strict=True):
                unit.restore(saved)
            if store is not None:
                store.steps, store.sums[:] = entry["stored_steps"], entry["sums"]
                store.table[:] = entry["draws"]
        self.replaying &= self._done == steps
        self._progress = request, units, store
        try:
            super().run(units, steps - self._done, store)
        finally:
            self._progress = None

    def _search(self, units: Sequence[Kernel], steps: int, journal: Journal) -> None:
        """A climb's steps are long and its state is not saved, so each evaluation is written down.

        That costs more than a native evaluation. A quick search is simply done again.
        """
        if (entry := self._recall(request := checksum("search", int(steps), len(units)))) is None:
            quick = self.target.native and self.target.work < QUICK_WORK
            entry = {"relayed": not quick or self._searched > QUICK_SECONDS} | self._stamp(request)
            journal.entries.append(entry)
        if entry["relayed"]:
            Driver(RelayTarget(self.target, partial(self.evaluate, tolerant=True)), units).run(
                steps
            )
        else:
            started = time.perf_counter()
            super().run(units, steps, tolerant=True)
            self._searched += time.perf_counter() - started

    def _advance(self, groups: Any, steps: int, store: DrawStore | None) -> None:
        super()._advance(groups, steps, store)
        if self._progress is None or self.journal is None:
            return
        request, units, store = self._progress
        entry = {"steps": self._done + steps, "units": [unit.save() for unit in units]}
        if store is not None:
            entry |= {"stored_steps": store.steps, "sums": store.sums.copy(), "draws": store.table}
        entries = self.journal.entries
        entries[len(entries) - (self._done > 0) :] = [entry | self._stamp(request)]
        self._done += steps

    def _stamp(self, request: int) -> Entry:
        return {"request": request, "counts": self.counts}
