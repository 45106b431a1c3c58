"""The function that users call."""

import contextlib
import logging
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fastmcmc.kernels.automatic import Automatic
from fastmcmc.kernels.contract import Kernel
from fastmcmc.kernels.gibbs import Gibbs
from fastmcmc.notices import ConvergenceWarning, logger
from fastmcmc.optimize.survey import Depth
from fastmcmc.parameters.reading import read_parameters
from fastmcmc.problem import Function
from fastmcmc.result.result import Result
from fastmcmc.sampling import drawing, reporting, resuming, sharing
from fastmcmc.sampling.checkpoint import Checkpoint
from fastmcmc.sampling.coordinates import space_for
from fastmcmc.sampling.options import Options
from fastmcmc.sampling.origin import Origin
from fastmcmc.sampling.run import Run
from fastmcmc.seeds import Seed
from fastmcmc.storage.archive import FilePath
from fastmcmc.storage.settings import require_whole
from fastmcmc.tracing import NativeFailure
from mcmc_core.driver import InfiniteDensity

DEFAULT_CHAINS = 8
_unfinished: list[Result] = []


def sample(
    log_prob: Any,
    x0: Any = None,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    bounds: Any = None,
    names: Sequence[str] | None = None,
    seed: Seed = None,
    gradient: Callable[..., Any] | str | None = None,
    vectorized: bool = False,
    native: bool | None = None,
    kernel: Kernel | None = None,
    chains: int | None = None,
    warmup: int | None = None,
    keep_warmup: bool = False,
    draws: int | None = None,
    thin: int = 1,
    target_ess: float = 1000,
    mode_search: float = 1.0,
    max_evaluations: int | None = None,
    max_time: float | None = None,
    max_memory: float = 2e9,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    resume: Result | None = None,
    callback: Callable[[Result], Any] | None = None,
    progress: bool | None = None,
) -> Result:
    """Draw from the posterior whose log density is `log_prob(x, *args, **kwargs)`.

    The run goes on until R-hat is under 1.01 and bulk and tail ESS reach `target_ess` for every
    parameter. A result that fails this or any other check has `converged=False`, and comes with
    a `ConvergenceWarning` that says what to do.

    Args:
        log_prob: Returns a number, or `(number, {"name": extra})`; `-inf` rejects a point. It may
            also be a C function, `double f(int n, double *x[, void *data])`.
        x0: A point, one point per chain, or a dict of scalars and arrays, in which case the
            function gets a dict. Without it, a start is sought within `bounds`.
        bounds: `(low, high)` for each parameter, with `None` for an open side; or a dict by name,
            whose values may also be `Simplex()`, `Ordered()` or `Integer()`. Add no Jacobian.
        names: Of the elements of a flat `x0`.
        seed: Anything that `numpy.random.default_rng` takes. On one machine it fixes the draws.
        gradient: Called as `log_prob` is; or "jax" or "torch", if `log_prob` is written in one.
            Traced functions need none.
        vectorized: The function takes a batch of points along a first axis.
        native: None traces the function to native code if it can, True insists, False never does.
        kernel: One of `fastmcmc.kernels`; None chooses for this posterior.
        chains: By default 8, or as many as `x0` has points.
        warmup: Steps of each chain that tune the kernel; None takes as many as it needs.
        keep_warmup: Keep those steps, apart from the draws, in `result.warmup_draws`.
        draws: For each chain; None runs until converged.
        thin: Keep one step in this many.
        mode_search: Multiplies the effort spent on looking for other modes; 0 looks for none.
        max_evaluations: Of the function. Without it or `draws`, a run gives up after 2,000
            (native: 30,000) for each unit of `target_ess`, or sooner if it is getting nowhere.
        max_time: In seconds.
        max_memory: Bytes for the draws. A run that would need more keeps fewer of its steps.
        workers: Threads for a native function, and processes for one that is called as Python.
            None uses as many threads as pay, and no processes. The draws do not depend on it.
        executor: A `concurrent.futures` executor or a Dask client, to call the function on.
        checkpoint: A file that the run is saved to as it goes. If it exists, the run goes on
            from there, exactly as if it had not stopped. `fastmcmc.load` reads it.
        resume: An earlier result to go on from. `draws` and `max_evaluations` count its own too.
        callback: Called with the result so far between blocks of steps; True stops the run.
        progress: True or False forces or hides the bar (in a log: lines), which long runs show.

    Raises:
        Whatever the function raises, or `KeyboardInterrupt`, with the finished draws as the
        exception's `result`, and from `fastmcmc.unfinished()`.
    """
    started = time.perf_counter()
    function = Function(
        log_prob=log_prob,
        args=args,
        kwargs=kwargs,
        gradient=gradient,
        vectorized=vectorized,
        native=native,
    )
    if resume is not None and not isinstance(resume, Result):
        raise TypeError(f"resume must be an earlier result, got {type(resume).__name__}")
    with contextlib.ExitStack() as stack:
        file = None if checkpoint is None else stack.enter_context(Checkpoint(checkpoint))
        if file and file.earlier:
            resume = file.earlier
        layout = function.own_layout
        if resume is not None and x0 is None and resume.table.size:
            x0, layout = resume.draws[0, -1], resume.layout
        layout, constraints, points = read_parameters(x0, bounds, names, layout)
        if resume is not None and bounds is None and layout.shapes == resume.layout.shapes:
            layout, constraints = resume.layout, (resume.state or resume.space).constraints
        if chains is None:
            chains = (
                len(resume.table) if resume else len(points) if len(points) > 1 else DEFAULT_CHAINS
            )
        options = Options(
            chains=chains,
            warmup=warmup,
            keep_warmup=keep_warmup,
            draws=draws,
            thin=thin,
            target_ess=target_ess,
            mode_search=mode_search,
            max_evaluations=max_evaluations,
            max_time=max_time,
            max_memory=max_memory,
            workers=workers,
            callback=callback,
            progress=progress,
        )
        if len(points) > 1 and len(points) != options.chains:
            raise ValueError(f"x0 has {len(points)} points, but chains is {options.chains}")
        if kernel is None:
            default = Gibbs() if (constraints.kinds == "integer").any() else Automatic()
            kernel = resume.state.kernel if resume and resume.state else default
        check_kernel(kernel, function, options)
        if resume is not None:
            resuming.require_same_run(resume, layout, constraints, kernel, options)

        origin = Origin(file, seed, kernel, options)
        problem = origin.set_up(function, layout, constraints, points)
        problem = sharing.share(problem, function, executor, options.workers, stack)
        if resume is None:
            space = space_for(problem, kernel)
        else:
            resuming.require_same_box(resume, problem)
            space = space_for(problem, replace(kernel, box=resume.space.box))
            checked = resuming.require_same_density(resume, problem, origin.examples)
            if origin.stored is None:
                problem = replace(problem, evaluations=problem.evaluations + checked)

        run = Run(problem, space, kernel, options, origin.streams, started, file)
        try:
            result = finish(run, resume)
        except NativeFailure as failure:
            if native:
                raise
            # Nothing that the program produced can be trusted, the bounds read from it included.
            problem = replace(
                problem.called_as_python(str(failure)), evaluations=run.engine.evaluations
            )
            if resume is None or resume.state is None:
                resume = None
                if kernel.box is None:
                    problem = replace(problem, traced=None)
                    space = space_for(problem, kernel)
            origin.fall_back(problem)
            problem = sharing.share(problem, function, executor, options.workers, stack)
            result = finish(
                Run(problem, space, kernel, options, origin.streams, started, file), resume
            )
    for note in result.notes:
        logger.log(logging.WARNING if "NaN" in note else logging.INFO, "fastmcmc: %s", note)
    if not result.converged:
        warnings.warn(
            " ".join(["Not converged.", *result.doubts]), ConvergenceWarning, stacklevel=2
        )
    return result


def check_kernel(kernel: Kernel, function: Function, options: Options) -> None:
    """An argument that the kernel cannot honour is refused."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be a kernel, such as Metropolis(proposal); got {kernel!r}")
    require_whole(kernel)
    name = type(kernel).__name__
    if function.gradient is not None and not kernel.uses_gradient:
        raise ValueError(f"gradient was given, but this {name} kernel does not use one")
    if options.mode_search != 1 and kernel.depth < Depth.MODES:
        raise ValueError(f"mode_search was given, but this {name} kernel does not look for modes")


def finish(run: Run, resume: Result | None) -> Result:
    """Run to the end. Whatever cuts it short takes the finished draws along."""
    _unfinished.clear()
    try:
        try:
            return drawing.go(run, resume)
        except InfiniteDensity as infinite:
            point = run.space.layout.describe(infinite.args[0][run.space.first_column :])
            advice = "it must be finite, or -inf to reject"
            if abs(infinite.args[0][: run.engine.target.dimension]).max() > 1e290:
                advice = (
                    "the chains ran away, so the posterior is improper; give it bounds or a prior"
                )
            raise ValueError(f"the log-probability is +inf at {point}; {advice}") from None
    except NativeFailure:
        raise
    except (Exception, KeyboardInterrupt, SystemExit) as error:
        reason = "error" if isinstance(error, Exception) else "interrupted"
        try:
            if run.checkpoint:
                run.checkpoint.finish(reporting.report(run, reason), judged=False)
        except OSError as failure:
            error.add_note(f"fastmcmc: {failure}")
        result = reporting.result(run, reason)
        vars(error)["result"] = result
        _unfinished.append(result)
        if count := result.table.shape[1]:
            error.add_note(f"fastmcmc: {count:,} draws of each chain are in fastmcmc.unfinished()")
        raise


def unfinished() -> Result:
    """What the last run had finished when an exception or Ctrl-C cut it short.

    Pass it as `resume=` to go on.
    """
    if not _unfinished:
        raise LookupError("the last run was not cut short")
    return _unfinished[0]
