"""What runs in a worker process. It lives here so that a worker starts without importing SciPy."""

import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

MOST_JOBS = 4  # that a worker keeps, since an executor does not say when a run is over


class Job(NamedTuple):
    """The part of the work that is the same for every point."""

    functions: Sequence[Callable[..., Any]]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class Failure(NamedTuple):
    """An exception, in a form that always survives the way back."""

    forms: list[bytes]  # pickles of it, the most faithful first
    traceback: str


Task: TypeAlias = tuple[int, Sequence[Any], Any, bool]  # the arguments of `run` after the job

jobs: dict[str, Job | bytes] = {}


def install(key: str, payload: bytes) -> None:
    """The job is unpickled by its first task, which can report an error."""
    jobs.setdefault(key, payload)
    for old in list(jobs)[:-MOST_JOBS]:
        jobs.pop(old, None)


def start(key: str, payload: bytes, parent: int) -> None:
    """Sets up a process of our own, which leaves Ctrl-C to its parent and dies with it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    install(key, payload)


def run_remote(key: str, payload: bytes | None, task: Task) -> tuple[list[Any], float] | None:
    """As `run`; or None if this worker lacks the job, and must be sent the `payload`."""
    if payload is not None:
        install(key, payload)
    job = jobs.get(key, payload)
    if isinstance(job, bytes):
        job = jobs[key] = pickle.loads(job)
    return None if job is None else run(job, *task, report=as_failure)


def run(
    job: Job,
    which: int,
    items: Sequence[Any],
    errors: Any,
    keep_going: bool,
    report: Callable[[Exception], Any] = lambda error: error,
) -> tuple[list[Any], float]:
    """What function number `which` returns or raises for each item, and the seconds that it took.

    `errors` is the caller's `numpy.geterr()`.
    """
    function, outcomes, started = job.functions[which], [], time.perf_counter()
    with np.errstate(**errors):
        for item in items:
            try:
                outcomes.append(snapshot(function(item, *job.args, **job.kwargs)))
            except Exception as error:
                outcomes.append(report(error))
                if not keep_going:
                    break
    return outcomes, time.perf_counter() - started


def snapshot(returned: Any) -> Any:
    """A function may return a buffer that its next call fills again."""
    if isinstance(returned, tuple):
        return tuple(map(snapshot, returned))
    if isinstance(returned, Mapping):
        return {name: snapshot(value) for name, value in returned.items()}
    return returned.copy() if isinstance(returned, np.ndarray | list) else returned


class Rebuilt:
    """Pickles an exception without calling its class, whose arguments may differ from `args`."""

    def __init__(self, error: Exception, args: tuple[Any, ...], state: dict[str, Any]) -> None:
        self.recipe = type(error).__new__, (type(error), *args), state

    def __reduce__(self) -> Any:
        return self.recipe


def as_failure(error: Exception) -> Failure:
    import cloudpickle

    forms = []
    for form in error, Rebuilt(error, error.args, vars(error)), Rebuilt(error, (str(error),), {}):
        try:
            if str(pickle.loads(pickled := cloudpickle.dumps(form))) == str(error):
                forms.append(pickled)
        except Exception:  # an exception may hold anything, such as a solver or an open file
            continue
    return Failure(forms, "".join(traceback.format_exception(error)).rstrip())
