"""`minimize` and `maximize`: the loop that asks, evaluates and tells."""

import contextlib
import copy
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, as_completed, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastmcmc.arguments import as_count
from fastmcmc.bayesopt.design import SpaceExhausted
from fastmcmc.bayesopt.history import Trial
from fastmcmc.bayesopt.optimizer import Optimizer
from fastmcmc.bayesopt.outcomes import Constraint, read_constraints
from fastmcmc.cores import available_cores
from fastmcmc.notices import ConvergenceWarning, logger
from fastmcmc.sampling.progress import Progress

_unfinished: list[Optimizer] = []


def minimize(
    function: Callable[..., Any],
    bounds: Any,
    *,
    evaluations: int,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    constraints: Any = (),
    starts: Iterable[Any] = (),
    catch: type[Exception] | Sequence[type[Exception]] = (),
    executor: Executor | None = None,
    batch: int | None = None,
    asynchronous: bool = False,
    callback: Callable[[Trial], Any] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Seek the lowest value of an expensive `function(x, *args, **kwargs)` within `bounds`.

    Args:
        function: Returns a number, or `(number, constraint values)`. NaN and ±inf are failures,
            which the search learns to avoid.
        bounds: A list of variables, or a dict of them by name, and then `x` is a dict. Each is a
            pair `(low, high)`, a `Real`, an `Integer` or a `Categorical`.
        evaluations: The budget. It includes those in a checkpoint, but not `earlier` results.
        constraints: Functions of `x`, feasible at 0 or above, or SciPy's inequality constraints.
        starts: Points to evaluate first.
        catch: Types of exception that count as failures. Any other ends the run, and then
            `unfinished()` holds its history.
        executor: A `concurrent.futures` executor to evaluate on.
        batch: Points evaluated at a time. By default one, or with an executor one for each core.
        asynchronous: Replace each point as it finishes, instead of waiting for its batch. Workers
            stay busy, but the trials then depend on timing as well as on the seed.
        callback: Called with each finished `Trial`; returning True stops the run.
        progress: None shows it on runs that last.
        **options: Those of `Optimizer`: `seed`, `checkpoint`, `earlier`, `noisy`, `initial`,
            `acquisition`, `covariance` and `hyperparameter_draws`.

    Returns:
        SciPy's `OptimizeResult`, with `x`, `fun`, `constraints`, `success` (x is feasible),
        `message`, `nfev`, `history` and `surrogate`. If `noisy` is true, `x` is the trial with the
        best posterior mean, and `fun` is that mean.
    """
    if not callable(function):
        raise TypeError(f"the objective must be a function, got {function!r}")
    caught = tuple(catch) if isinstance(catch, list | tuple) else (catch,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in caught):
        raise TypeError(f"catch must be exception types, such as ValueError, got {catch!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures executor, got {executor!r}")
    if asynchronous and executor is None:
        raise ValueError("asynchronous=True needs an executor")
    if not isinstance(args, tuple | list):
        args = (args,)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, got {callback!r}")
    evaluate = Evaluate(function, args, kwargs or {}, read_constraints(constraints), caught)
    budget = as_count(evaluations, "evaluations")
    if batch is None:
        batch = 1 if executor is None else available_cores()
    batch = as_count(batch, "batch")
    with Optimizer(bounds, evaluations=budget, **options) as optimizer:
        run = Run(optimizer, evaluate, executor, budget, callback, Progress(progress))
        run.queue_starts(starts)
        _unfinished[:] = [optimizer]
        with contextlib.closing(run.progress):
            run.go(batch, asynchronous)
    _unfinished.clear()
    result = optimizer.result()
    result.message = f"{result.message} {run.stop_reason}".strip()
    if not result.success:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result


def maximize(function: Callable[..., Any], bounds: Any, **options: Any) -> Any:
    """Seek the highest value. The options and the result are those of `minimize`."""
    return minimize(function, bounds, maximize=True, **options)


def unfinished() -> Any:
    """The result so far of the last run, if an exception or Ctrl-C cut it short.

    Pass its `history` as `earlier=` to go on.
    """
    if not _unfinished:
        raise LookupError("the last run was not cut short")
    return _unfinished[0].result()


@dataclass(frozen=True)
class Evaluate:
    """All that a worker does for one point. It returns (value, constraints, error)."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    constraints: list[Constraint]
    catch: tuple[Any, ...]

    def __call__(self, x: Any) -> tuple[Any, Any, str]:
        try:
            # Each function gets its own copy, which it may change.
            returned = self.function(copy.copy(x), *self.args, **self.kwargs)
            is_pair = isinstance(returned, tuple) and len(returned) == 2
            value, own = returned if is_pair else (returned, ())
            return value, [own, *(each(copy.copy(x)) for each in self.constraints)], ""
        except self.catch as error:
            return math.nan, (), f"{type(error).__name__}: {error}"


class Run:
    def __init__(
        self,
        optimizer: Optimizer,
        evaluate: Evaluate,
        executor: Executor | None,
        budget: int,
        callback: Callable[[Trial], Any] | None,
        progress: Progress,
    ) -> None:
        self.optimizer, self.evaluate, self.executor = optimizer, evaluate, executor
        self.budget, self.callback, self.progress = budget, callback, progress
        history = optimizer.history
        if evaluate.constraints and any(
            e.is_feasible and not e.constraints for e in history.entries
        ):
            raise ValueError(
                "the earlier results have no constraint values; give each as "
                "(x, value, constraint values)"
            )
        self.done = sum(entry.is_finished and not entry.added for entry in history.entries)
        self.best = history.best_values[-1] if history else math.nan
        self.sign = history.sign
        self.waiting = optimizer.pending  # left by a run that was cut short
        self.running: dict[Future[Any], Trial] = {}
        self.stop_reason, self.has_failed = "", False

    def queue_starts(self, starts: Iterable[Any]) -> None:
        history = self.optimizer.history
        if isinstance(starts, Mapping):
            raise TypeError("starts must be a list of points; for one, write starts=[x]")
        rows = {row.tobytes(): row for row in map(history.space.row, starts)}
        if len(rows) > self.budget:
            raise ValueError(f"{len(rows)} starts do not fit in {self.budget} evaluations")
        for entry in history.entries:
            rows.pop(entry.row.tobytes(), None)
        self.waiting += [self.optimizer.propose(history.space.x(row)) for row in rows.values()]

    def go(self, batch: int, asynchronous: bool) -> None:
        self.show()
        try:
            while True:
                is_due = asynchronous or not self.running
                trials = self.take(batch - len(self.running)) if is_due else []
                if not trials and not self.running:
                    return
                for trial in trials:
                    if self.executor is not None:
                        self.running[self.executor.submit(self.evaluate, trial.x)] = trial
                    elif not self.stop_reason:
                        self.record(trial, partial(self.evaluate, trial.x))
                if self.running:
                    future = wait(self.running, return_when=FIRST_COMPLETED).done.pop()
                    self.record(self.running.pop(future), future.result)
        except BaseException as error:
            self.salvage(patient=isinstance(error, Exception))
            raise

    def take(self, count: int) -> list[Trial]:
        count = min(count, self.budget - self.done - len(self.running))
        if self.stop_reason or count <= 0:
            return []
        trials, self.waiting = self.waiting[:count], self.waiting[count:]
        if trials:
            return trials
        try:
            return self.optimizer.ask(count)
        except SpaceExhausted:
            if not self.running:
                self.stop_reason = "Every point of the space has been evaluated."
            return []

    def record(self, trial: Trial, outcome: Callable[[], tuple[Any, Any, str]]) -> None:
        try:
            trial = self.tell(trial, outcome())
        except Exception as error:
            vars(error).setdefault("point", trial.x)
            error.add_note(
                f"fastmcmc: in trial {trial.id}, at {trial.x!r}. The results so far are in "
                "fastmcmc.bayesopt.unfinished()."
            )
            raise
        self.done += 1
        if trial.feasible and not self.sign * trial.value >= self.sign * self.best:
            self.best = trial.value
        if trial.state == "failed" and not self.has_failed:
            self.has_failed = True
            logger.warning("trial %d failed with %s; the search goes on", trial.id, trial.error)
        self.show()
        if self.callback is not None and self.callback(trial):
            self.stop_reason = "The callback stopped the run."

    def tell(self, trial: Trial, outcome: tuple[Any, Any, str]) -> Trial:
        value, constraints, error = outcome
        return self.optimizer.tell(trial, value, constraints=constraints, error=error)

    def salvage(self, *, patient: bool) -> None:
        """Keep what the other workers have done, and if `patient`, what they are doing."""
        started = [future for future in self.running if not future.cancel()]
        for future in as_completed(started if patient else [f for f in started if f.done()]):
            with contextlib.suppress(Exception):  # one error is being reported already
                if future.exception() is None:
                    self.tell(self.running[future], future.result())

    def show(self) -> None:
        remark = "nothing feasible yet" if math.isnan(self.best) else f"best {self.best:.6g}"
        self.progress.show("optimising", self.done, self.budget, remark)
