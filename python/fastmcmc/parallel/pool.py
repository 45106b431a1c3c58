"""Many calls of one function, shared out as tasks. The executor does the scheduling."""

import contextlib
import math
import pickle
import time
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fastmcmc.notices import logger
from fastmcmc.parallel.executors import connect
from mcmc_core.worker import Failure, Job

TASK_SECONDS = 0.1  # calls are bundled up to this; shorter tasks would be mostly overhead
RECOUNT_SECONDS = 5.0  # a cluster may grow or shrink


class WorkerError(RuntimeError):
    """The workers cannot do their job: one keeps dying, say, or cannot import the function."""


class WorkerTraceback(Exception):
    """The traceback of an exception in the worker that raised it."""


class Pool:
    """Runs `job` on `executor`, or else on `workers` new processes. Use it as a context manager."""

    def __init__(self, job: Job, executor: Any, workers: int | None) -> None:
        self.link = connect(job, executor, workers)
        self.call_seconds = math.inf  # of one call, lately
        self._workers, self._counted = 0, -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    @property
    def workers(self) -> int:
        if time.perf_counter() - self._counted > RECOUNT_SECONDS:
            self._workers, self._counted = self.link.workers, time.perf_counter()
        return self._workers

    def map(self, items: Sequence[Any], *, which: int = 0, keep_going: bool = False) -> list[Any]:
        """What function number `which` returns for each item, or the exception that it raises.

        Unless it is to `keep_going`, the list ends at the first exception.
        """
        for attempt in range(1, self.link.attempts + 1):
            try:
                return self._attempt(items, which, keep_going)
            except self.link.deaths as error:
                death = error
            if attempt < self.link.attempts:
                logger.warning("fastmcmc: a worker died, so its work is done again")
        raise WorkerError(
            f"a worker died or its task was cancelled ({type(death).__name__}). If that recurs, "
            "the function crashes or runs out of memory: call it without workers to see where"
        ) from death

    def shares(self, count: int) -> list[slice]:
        """As many tasks for each worker as keep them long, so that slow calls even out."""
        rounds = max(1, min(count, count * self.call_seconds / TASK_SECONDS / self.workers))
        return cut(count, self.workers * int(rounds))

    def _attempt(self, items: Sequence[Any], which: int, keep_going: bool) -> list[Any]:
        errors = {
            kind: "warn" if how in ("call", "log") else how for kind, how in np.geterr().items()
        }
        tasks = [(which, items[share], errors, keep_going) for share in self.shares(len(items))]
        futures: list[Any] = []
        outcomes, seconds = [], 0.0
        try:
            futures.extend(self.link.submit(task) for task in tasks)
            for i, task in enumerate(tasks):
                if futures[i].result() is None:
                    futures[i] = self.link.submit(task, with_job=True)
            for future in futures:
                found, took = future.result()
                seconds += took
                outcomes += [revive(one) if isinstance(one, Failure) else one for one in found]
                if not keep_going and isinstance(outcomes[-1], Exception):
                    break
        finally:
            if len(outcomes) < len(items):
                self.link.cancel(futures)
        self.call_seconds = seconds / max(1, len(outcomes))
        return outcomes


def cut(count: int, parts: int) -> list[slice]:
    """At most `parts` slices of `range(count)`, even and not empty."""
    parts = min(parts, count)
    return [slice(*ends) for ends in pairwise(count * i // max(1, parts) for i in range(parts + 1))]


def revive(failure: Failure) -> Exception:
    """The user's own exception if it can be had, with the worker's traceback as its cause."""
    error: Exception = RuntimeError(failure.traceback.splitlines()[-1])
    for form in failure.forms:
        with contextlib.suppress(Exception):  # its class may exist only on the worker
            error = pickle.loads(form)
            break
    error.__cause__ = WorkerTraceback(f"\n{failure.traceback}")
    return error
