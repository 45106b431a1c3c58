"""Whether a run's evaluations are shared out among workers."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from fastmcmc.notices import logger
from fastmcmc.parallel.executors import require_executor
from fastmcmc.parallel.target import ParallelFunction
from fastmcmc.problem import Function, Problem
from mcmc_core.kernel import Kernel as Unit


def share(
    problem: Problem, function: Function, executor: Any, workers: int | None, stack: ExitStack
) -> Problem:
    """The problem with its Python function called on workers, which end with `stack`."""
    if executor is not None:
        require_executor(executor)
        if function.is_native or function.native:
            raise ValueError(
                "executor is for functions that are called as Python, but this one is native; "
                "use workers=n for threads"
            )
        if problem.is_traced:
            logger.warning(
                "fastmcmc: the function was traced to native code, which runs here and not on "
                "the executor. To use the executor all the same, pass native=False"
            )
    if problem.target.native or (executor is None and (workers or 1) == 1):
        return problem
    parallel = ParallelFunction(
        function.model(problem.layout),
        problem.extras,
        problem.plain,
        gradient=function.gradient,
        vectorized=function.vectorized,
        executor=executor,
        workers=workers,
    )
    stack.enter_context(parallel)
    at_once = None if function.vectorized else parallel.pool.workers
    return replace(problem, plain=parallel.target, at_once=at_once)


def mention_idle_workers(problem: Problem, units: Sequence[Unit]) -> None:
    workers, busy = problem.at_once or 1, sum(unit.capacity for unit in units)
    if workers > busy:
        logger.warning(
            "fastmcmc: %d of the %d workers will sit idle while the chains run; chains=%d would "
            "use them all",
            workers - busy,
            workers,
            math.ceil(workers / units[0].capacity) * units[0].members,
        )
