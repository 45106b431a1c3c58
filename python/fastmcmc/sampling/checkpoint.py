"""Keeping a run in a file while it goes on."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

from fastmcmc.arguments import Array
from fastmcmc.draws import DrawStore, between
from fastmcmc.result import saving
from fastmcmc.result.result import Result
from fastmcmc.sampling.journal import Entry, Journal
from fastmcmc.sampling.resuming import ResumeError
from fastmcmc.storage import archive, runfile
from fastmcmc.storage.archive import FilePath
from fastmcmc.storage.locks import WriterLock

INTERVALS = (2.0, 20.0)  # the least and most seconds between saves
WAIT_SHARE = 0.01  # of its time, which a run may spend waiting for saves
BACKGROUND_BYTES = 2**22  # a save of more draws than this goes on beside the run
RECORD_ENTRIES = 2  # a journal with more than this has all but its last moved to the body


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A moment that a run can go on from: a saved state, and the journal since then."""

    result: Result
    parts: tuple[Array, ...]  # its draws
    lineage: tuple[object, int]  # under one store and thinning, draws are only ever added
    journal: Journal
    filed: int = 0  # of the journal's entries, at that moment
    entries: tuple[Entry, ...] = ()
    examples: Any = None  # rows [parameters | log-probability], to recognise the function by

    @property
    def draws(self) -> int:
        return sum(part.shape[1] for part in self.parts)


class Checkpoint:
    """Holds the file's lock, and turns SIGTERM into an orderly exit. A context manager.

    `earlier` is what the file held at first, and `origin` is how its run began. All writing is
    done by one thread, so that no signal can cut a save in two.
    """

    def __init__(self, path: FilePath) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, got {path!r}")
        self.path = os.path.abspath(path)  # the function may change the working folder
        self.earlier: Result | None = None
        self.reader: runfile.Reader | None = None
        self.origin: dict[str, Any] | None = None
        self.snapshot: Snapshot | None = None
        self.saved: Snapshot | None = None
        self.adopted: Snapshot | None = None
        self.filed: tuple[Any, int] = None, 0  # the lineage and number of the draws in the file
        self.saving: Future[None] | None = None
        self.failed = self.terminated = False
        self.due = time.perf_counter() + INTERVALS[0]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if os.path.exists(self.path) and not os.path.isfile(self.path):
                raise OSError(f"checkpoint must name a file, but {self.path} is a folder or device")
            stack.enter_context(WriterLock(self.path))
            archive.remove_partial_files(self.path)
            if os.path.exists(self.path) and os.path.getsize(self.path):
                self.reader = runfile.Reader(stack.enter_context(open(self.path, "rb")), self.path)
                self.earlier = Result(**saving.read_fields(self.reader))
                self.origin = self.reader.tree.get("origin")
            self.writer = stack.enter_context(closing(runfile.Writer(self.path, self.reader)))
            on_main = threading.current_thread() is threading.main_thread()
            if on_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self.terminate)
                stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
            self.thread = stack.enter_context(ThreadPoolExecutor(1, "fastmcmc-checkpoint"))
            self.stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.stack.close()
        if error is None:
            self.heed_signal()
        if isinstance(error, ResumeError) and self.earlier:
            error.args = (
                f"{self.path} is unchanged; {error}. For a new run, give another checkpoint path",
            )

    def terminate(self, *_: object) -> None:
        if not self.terminated:  # a second signal must not cut the last save short
            self.terminated = True
            raise SystemExit(128 + signal.SIGTERM)

    def heed_signal(self) -> None:
        """The function may have swallowed the exit. Its values since then mean nothing."""
        if self.terminated:
            raise SystemExit(128 + signal.SIGTERM)

    def records(self) -> Iterator[tuple[int | None, list[Entry]]]:
        """The journal that the file held at first."""
        if self.reader is None or self.earlier is None or "journal" not in self.reader.tree:
            return
        start = self.earlier.table.nbytes
        for size in self.reader.tree["records"]:
            packed = b"".join(self.reader.body(start, start := start + size))
            yield size, self.reader.unpack(packed, "journal")
        yield None, self.reader.tree["journal"]

    def adopt(self) -> None:
        """The snapshot is where the file's own run starts again, so it has nothing to add."""
        assert self.snapshot is not None
        self.saved = self.adopted = self.snapshot
        self.filed = self.snapshot.lineage, self.snapshot.draws

    def note_state(self, result: Result, store: DrawStore, journal: Journal) -> None:
        self.note(Snapshot(result, store.parts, (store.identity, store.thin), journal))

    def note_journal(self, evaluations: int, examples: Any) -> None:
        assert self.snapshot is not None
        journal, result = self.snapshot.journal, self.snapshot.result
        self.note(
            replace(
                self.snapshot,
                result=replace(result, evaluations=evaluations),
                filed=journal.filed,
                entries=tuple(journal.entries),
                examples=examples,
            )
        )

    def note(self, snapshot: Snapshot) -> None:
        self.heed_signal()
        self.snapshot = snapshot

    def save_if_due(self) -> None:
        if (started := time.perf_counter()) >= self.due:
            self.save(beside=True)
            waited = time.perf_counter() - started
            self.due = started + waited + min(max(INTERVALS[0], waited / WAIT_SHARE), INTERVALS[1])

    def save(self, *, beside: bool = False, last: bool = False) -> None:
        """Write the latest snapshot. `beside` lets the run go on during a large write."""
        self.wait()
        if (snapshot := self.snapshot) is None or snapshot is self.saved or self.failed:
            return
        size = sum(part.nbytes for part in between(self.kept(snapshot), None, snapshot.parts))
        self.saving = self.thread.submit(self.write, snapshot, last)
        if not beside or snapshot.entries or size < BACKGROUND_BYTES:
            self.wait()

    def wait(self) -> None:
        if self.saving is not None:
            self.saving.exception()
            finished, self.saving = self.saving, None
            finished.result()

    def finish(self, result: Result, *, judged: bool) -> None:
        """The last save. Unless the result was `judged`, the snapshot takes only its reason."""
        if self.snapshot is not None and self.snapshot is not self.adopted:
            if not judged:
                result = replace(self.snapshot.result, stop_reason=result.stop_reason)
            self.snapshot = replace(self.snapshot, result=result)
            self.save(last=True)

    def kept(self, snapshot: Snapshot) -> int:
        """How many of its draws are in the file."""
        return self.filed[1] if self.filed[0] == snapshot.lineage else 0

    def mapped(self, draws: int) -> Array:
        assert self.snapshot is not None
        chains, _, columns = self.snapshot.parts[0].shape
        return runfile.map_draws(self.writer.file, (chains, draws, columns))

    def spill(self, store: DrawStore) -> None:
        """Empty the window of `store`, whose state has just been noted."""
        assert self.snapshot is not None
        self.wait()
        kept = self.kept(self.snapshot)
        parts = [*([self.mapped(kept)] if kept else []), *between(kept, None, store.parts)]
        self.save(beside=True)
        store.set_aside(*(part for part in parts if part.size))

    def table(self) -> Array:
        """The draws of the latest snapshot, or if it cannot be saved, those that were."""
        assert self.snapshot is not None
        self.save()
        kept = self.kept(self.snapshot)
        return self.mapped(kept) if kept else self.snapshot.parts[0]

    def write(self, snapshot: Snapshot, last: bool) -> None:
        self.failed = True  # until it has succeeded
        journal, kept = snapshot.journal, self.kept(snapshot)
        new = between(kept, None, snapshot.parts)
        valid = sum(part.nbytes for part in between(0, kept, snapshot.parts)) + sum(journal.records)
        entries, record = snapshot.entries[journal.filed - snapshot.filed :], b""
        if len(entries) > RECORD_ENTRIES and not (last and snapshot.draws):
            record = runfile.pack(list(entries[:-1]), "journal")
            journal.file(len(record), len(entries) - 1)
            entries = entries[-1:]
        chains, _, columns = snapshot.parts[0].shape
        tree = saving.to_tree(snapshot.result) | {
            "shape": (chains, snapshot.draws, columns),
            "origin": self.origin,
            "examples": snapshot.examples,
            "records": journal.records,
            "journal": list(entries),
        }
        body = chain(*map(runfile.draw_bytes, new), [record])
        size = sum(part.nbytes for part in new) + len(record)
        self.writer.save(valid, body, size, runfile.pack(tree), last=last)
        self.filed, self.saved, self.failed = (snapshot.lineage, snapshot.draws), snapshot, False
