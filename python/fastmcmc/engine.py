"""Runs kernels against a target: on threads where they pay, counting every evaluation."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from fastmcmc.arguments import Array
from fastmcmc.draws import DrawStore
from mcmc_core.driver import Driver
from mcmc_core.kernel import Kernel
from mcmc_core.target import Target
from mcmc_core.targets.tolerant import TolerantTarget

THREAD_WORK = (
    3e5  # nominal nanoseconds of a run below which waking a thread costs more than it saves
)
PAUSE_INTERVAL = 0.2  # seconds between pauses for progress, time limits and saving
PIECE_SECONDS = 1.0  # a long list of points is evaluated in pieces that take about this long
MOST_ROUNDS = 64  # in a piece: a function that has been quick may be slow at the next point
MOST_EXAMPLES = 8  # of points whose value was NaN


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas(target: Target) -> AbstractContextManager[Any]:
    """BLAS threads would fight with ours, and their number can change the last digit."""
    return thread_pools().limit(limits=1, user_api="blas") if target.native else nullcontext()


class Engine:
    """All evaluations of a run go through `evaluate` and `run`. Use it as a context manager.

    `batch` is the usual number of points in a call, `fatal` lists the exceptions that even a
    tolerant evaluation passes on, and `pause()` is called several times a second, between steps.
    A Python function works on `at_once` points at a time; None says that it takes whole batches.
    Many `chains` suggest many workers, whose own number must never change a draw.
    """

    def __init__(
        self,
        target: Target,
        *,
        batch: int = 8,
        chains: int = 1,
        workers: int = 1,
        at_once: int | None = None,
        fatal: tuple[type[BaseException], ...] = (),
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        self.batch, self.workers, self.fatal, self.pause = batch, workers, fatal, pause
        self.chains = chains
        self.target = target.fork(batch)
        self.evaluations = self.gradients = self.not_a_number = 0
        self.not_a_number_rows: list[Array] = []
        self.excuse: Callable[[Exception, Array], bool] | None = None  # as the driver takes it
        self._forks = [self.target]
        self._drivers: tuple[Any, list[tuple[Driver, slice]]] = None, []
        self._paused = time.perf_counter()
        self._step_cost = (0.0, 0.0)  # of the units that ran last: seconds, nominal nanoseconds
        self._slowest = 0.0  # seconds of a recent slow step or call, if the target is not native
        self._at_once, self._rounds = target.lanes if target.native else at_once, 1

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        if "_pool" in vars(self):
            self._pool.shutdown()

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.workers - 1, thread_name_prefix="fastmcmc")

    @property
    def work(self) -> float:
        """Nominal nanoseconds spent in the target so far."""
        plain = self.evaluations - self.gradients
        return plain * self.target.work + (
            self.gradients and self.gradients * self.target.gradient_work
        )

    @property
    def counts(self) -> dict[str, Any]:
        """All that it has counted, to be saved and set again."""
        names = "evaluations", "gradients", "not_a_number"
        counts = {name: getattr(self, name) for name in names}
        return counts | {"not_a_number_rows": tuple(self.not_a_number_rows)}

    @counts.setter
    def counts(self, counts: dict[str, Any]) -> None:
        vars(self).update(counts, not_a_number_rows=list(counts["not_a_number_rows"]))

    def evaluate(self, positions: Array, *, gradient: bool = False, tolerant: bool = False) -> Any:
        """The rows of `positions`; with `gradient`, (rows, gradients).

        If `tolerant`, a point at which the function raises, or gives NaN or +inf, gets -inf.
        """
        pieces: list[tuple[Array, ...]] = []
        done = 0
        while done < len(positions) or not pieces:
            piece = positions[done : (done := done + self._piece(len(positions) - done))]
            pieces.append(self._evaluate(piece, gradient, tolerant))
            self._maybe_pause()
        found = pieces[0] if len(pieces) == 1 else tuple(map(np.vstack, zip(*pieces, strict=True)))
        return found if gradient else found[0]

    def _piece(self, count: int) -> int:
        """How many of `count` points to evaluate before the next chance to pause."""
        if self._at_once is None or (self.target.native and count * self.target.work < 1e8):
            return count
        return min(count, self._at_once * self._rounds)

    def _evaluate(self, positions: Array, gradient: bool, tolerant: bool) -> tuple[Array, ...]:
        started, count = time.perf_counter(), len(positions)
        found = self._fork(0, tolerant)(positions, gradient=gradient)
        self.evaluations += count
        self.gradients += gradient * count
        if self._at_once and count:
            self._note_time((time.perf_counter() - started) / math.ceil(count / self._at_once))
            affordable = max(1, int(PIECE_SECONDS / max(self._slowest, 1e-9)))
            self._rounds = min(2 * self._rounds, MOST_ROUNDS, affordable)
        return found if gradient else (found,)

    def _note_time(self, seconds: float) -> None:
        """A few quick rejections must not make a slow function look fast."""
        self._slowest = max(seconds, 0.7 * self._slowest)

    def run(
        self,
        units: Sequence[Kernel],
        steps: int,
        store: DrawStore | None = None,
        *,
        tolerant: bool = False,
    ) -> None:
        """Advance every unit by `steps`. `store` must have room for them."""
        for length in self._stretches(units, steps):
            started, worked = time.perf_counter(), self.work
            self._advance(self._groups(units, length, tolerant), length, store)
            self._step_cost = (
                (time.perf_counter() - started) / length,
                (self.work - worked) / length,
            )
            self._note_time(self._step_cost[0])
            self._maybe_pause()

    def _maybe_pause(self) -> None:
        if time.perf_counter() - self._paused > PAUSE_INTERVAL / 2:
            self.pause()
            self._paused = time.perf_counter()

    def _stretches(self, units: Sequence[Kernel], steps: int) -> Iterator[int]:
        """Cuts by the clock. A point's value never depends on its batch, so they change no draw."""
        if self._drivers[0] is None or self._drivers[0][0] is not units[0]:
            self._step_cost = (0.0, len(units) * self.target.work)
        while steps:
            seconds = self._step_cost[0]
            if seconds and not self.target.native:
                seconds = self._slowest
            length = min(steps, max(1, int(PAUSE_INTERVAL / seconds)) if seconds else 1)
            if not seconds and self.target.native:
                length = min(steps, max(1, int(1e6 / self._step_cost[1])))
            yield length
            steps -= length

    def _fork(self, index: int, tolerant: bool) -> Target:
        while len(self._forks) <= index:
            self._forks.append(self.target.fork(self.batch))
        return TolerantTarget(self._forks[index], self.fatal) if tolerant else self._forks[index]

    def _groups(
        self, units: Sequence[Kernel], steps: int, tolerant: bool
    ) -> list[tuple[Driver, slice]]:
        """A driver for each thread, with the chains that it records."""
        members, threads = units[0].members, 1
        lanes = max(1, self.target.lanes // members)
        if self.workers > 1 and self.target.native and all(unit.native for unit in units):
            worth = 1 + int(steps * self._step_cost[1] / THREAD_WORK)
            threads = min(self.workers, math.ceil(len(units) / lanes), worth)
        key = (*units, threads, tolerant)
        if key != self._drivers[0]:
            size = lanes * math.ceil(len(units) / lanes / threads)
            groups = [
                (
                    Driver(self._fork(k, tolerant), units[start : start + size], self.excuse),
                    slice(start * members, (start + size) * members),
                )
                for k, start in enumerate(range(0, len(units), size))
            ]
            self._drivers = key, groups
        return self._drivers[1]

    def _advance(
        self, groups: list[tuple[Driver, slice]], steps: int, store: DrawStore | None
    ) -> None:
        def drive(driver: Driver, chains: slice) -> None:
            try:
                if store is None:
                    driver.run(steps)
                else:
                    draws, sums = store.array[chains], store.sums[chains]
                    driver.run(steps, draws, sums, store.start, store.thin, store.first_column)
            except BaseException:
                stop_all()
                raise

        def stop_all() -> None:
            for driver, _ in groups:
                driver.stopped = True

        others = []
        try:
            others += [self._pool.submit(drive, *group) for group in groups[1:]]
            drive(*groups[0])
            for other in others:
                other.result()
        except BaseException:
            stop_all()
            wait(others)
            self._drivers = None, []
            raise
        finally:
            self._count([driver for driver, _ in groups], store)

    def _count(self, drivers: list[Driver], store: DrawStore | None) -> None:
        if store is not None:
            store.steps += min(driver.finished for driver in drivers)
        for driver in drivers:
            self.evaluations += driver.evaluations
            self.gradients += driver.gradients
            if driver.not_a_number:
                self.not_a_number += driver.not_a_number
                self.not_a_number_rows.append(driver.not_a_number_row)
                del self.not_a_number_rows[:-MOST_EXAMPLES]
