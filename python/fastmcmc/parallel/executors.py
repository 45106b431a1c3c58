"""How a job reaches each kind of executor, once for each worker."""

import contextlib
import os
import secrets
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from typing import Any

from fastmcmc.cores import available_cores
from mcmc_core import worker

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class Remote:
    """Any executor whose workers have memories of their own. One that lacks the job asks for it."""

    attempts = 1  # at a batch whose worker dies
    deaths: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError)

    def __init__(self, job: worker.Job, executor: Any, workers: int | None) -> None:
        self.executor, self.given_workers, self.key = executor, workers, secrets.token_hex(8)
        self.payload = self.pack(job)

    def pack(self, job: worker.Job) -> Any:
        import cloudpickle

        try:
            return cloudpickle.dumps(job)
        except Exception as error:
            raise TypeError(
                f"the function and its arguments must be sent to other processes, but {error}. "
                "Open such objects inside the function, or use executor=ThreadPoolExecutor(n)"
            ) from error

    @property
    def workers(self) -> int:
        return self.given_workers or self.count_workers()

    def count_workers(self) -> int:
        """The interface has no word for it. These are mpi4py's and the standard library's."""
        known = (getattr(self.executor, name, None) for name in ("num_workers", "_max_workers"))
        return next(filter(None, known), available_cores())

    def submit(self, task: worker.Task, *, with_job: bool = False) -> Any:
        payload = self.payload if with_job else None
        return self.executor.submit(worker.run_remote, self.key, payload, task)

    def cancel(self, futures: list[Any]) -> None:
        for future in futures:
            future.cancel()

    def close(self) -> None:
        """A user's executor is left running."""


class Threads(Remote):
    """Threads share the job itself, so it need not be picklable."""

    def pack(self, job: worker.Job) -> Any:
        return job

    def submit(self, task: worker.Task, *, with_job: bool = False) -> Any:
        return self.executor.submit(worker.run, self.payload, *task)


class Processes(Remote):
    """Processes of our own. They are not forked, which is unsafe beside threads, as of JAX."""

    attempts = 3

    def submit(self, task: worker.Task, *, with_job: bool = False) -> Any:
        if self.executor is None:
            from loky import ProcessPoolExecutor

            threads = str(max(1, available_cores() // self.workers))
            self.executor = ProcessPoolExecutor(
                self.workers,
                initializer=worker.start,
                initargs=(self.key, self.payload, os.getpid()),
                env={name: os.environ.get(name, threads) for name in THREAD_VARIABLES},
            )
        return super().submit(task, with_job=with_job)

    def cancel(self, futures: list[Any]) -> None:
        self.close(kill=True)  # a call that is under way might take hours

    def close(self, *, kill: bool = False) -> None:
        executor, self.executor = self.executor, None
        if executor is not None:
            executor.shutdown(kill_workers=kill)


class Dask(Remote):
    """A plugin gives the job to every worker, also to those that join later."""

    def __init__(self, job: worker.Job, executor: Any, workers: int | None) -> None:
        from distributed import KilledWorker

        super().__init__(job, executor, workers)
        self.deaths, self.name = (*self.deaths, KilledWorker), f"fastmcmc-{self.key}"
        executor.register_plugin(job_plugin()(self.key, self.payload), name=self.name)

    def count_workers(self) -> int:
        return sum(self.executor.nthreads().values()) or 1

    def submit(self, task: worker.Task, *, with_job: bool = False) -> Any:
        payload = self.payload if with_job else None
        # In a closure, the task is spared Dask's search for futures among a call's arguments.
        key = self.key
        return self.executor.submit(
            lambda: worker.run_remote(key, payload, task),
            key=f"fastmcmc-{secrets.token_hex(16)}",
        )

    def close(self) -> None:
        with contextlib.suppress(Exception):  # if the cluster is gone, so is the plugin
            self.executor.unregister_worker_plugin(self.name)


def job_plugin() -> Callable[[str, bytes], Any]:
    from distributed import WorkerPlugin

    from mcmc_core.worker import install

    class JobPlugin(WorkerPlugin):
        def __init__(self, key: str, payload: bytes) -> None:
            self.key, self.payload = key, payload

        def setup(self, worker: Any) -> None:
            install(self.key, self.payload)

        def teardown(self, worker: Any) -> None:
            from mcmc_core.worker import jobs

            jobs.pop(self.key, None)

    return JobPlugin


def require_executor(executor: Any) -> None:
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor must be a concurrent.futures executor or a Dask Client, such as "
            f"ThreadPoolExecutor(4); got {executor!r}. For local processes, use workers=n"
        )


def connect(job: worker.Job, executor: Any, workers: int | None) -> Remote:
    if executor is None:
        return Processes(job, None, workers)
    require_executor(executor)
    if isinstance(executor, ThreadPoolExecutor):
        return Threads(job, executor, workers)
    return (Dask if hasattr(executor, "register_plugin") else Remote)(job, executor, workers)
