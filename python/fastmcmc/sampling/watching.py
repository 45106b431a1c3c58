"""What happens between steps: progress, saving, the time limit and the callback."""

import time

from fastmcmc.sampling import keeping, reporting
from fastmcmc.sampling.run import Run, Stop
from fastmcmc.tracing import NativeFailure


def pause(run: Run) -> None:
    """Called by the clock, between steps. Nothing here may change a draw."""
    sampling = run.phase == "sampling"
    # At the last step of a block, the state is whole only once the block has been closed.
    run.pause_owed = run.block is not None and run.store.steps == run.block[1]
    if run.pause_owed:
        return
    if run.block:
        keeping.save_state(run)
    if run.checkpoint:
        keeping.note_journal(run)
        run.checkpoint.save_if_due()
    ess = f", ESS {run.mixing.ess.min():.0f}" if run.mixing else ""
    done, total = (run.store.steps, run.next_look) if sampling else (run.warmup_steps, None)
    run.progress.show(run.phase, done, total, f"{run.engine.evaluations:,} evaluations{ess}")
    if time.perf_counter() > run.deadline:
        raise Stop("max_time")


def call_back(run: Run) -> None:
    if run.options.callback is None or run.engine.replaying:
        return
    if run.options.callback(reporting.result(run, None)):
        raise Stop("callback")
    if run.problem.is_traced and run.problem.traced.is_stale():
        raise NativeFailure("the function's data changed during the run")
