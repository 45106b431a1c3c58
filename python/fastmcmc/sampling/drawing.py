"""A run from its start to its result: draws are taken, and judged, until they are enough."""

from functools import partial

from fastmcmc.engine import serial_blas
from fastmcmc.result.result import Result
from fastmcmc.sampling import judging, keeping, reporting, warming, watching
from fastmcmc.sampling.run import Run, Stop

CALLBACK_STEPS = 100  # at least, between calls; and a tenth of the steps so far


def go(run: Run, earlier: Result | None) -> Result:
    run.engine.pause = partial(watching.pause, run)
    with run.engine, serial_blas(run.engine.target):
        try:
            if earlier is None or earlier.state is None:
                keeping.open_journal(run)
                warming.start(run)
            else:
                keeping.restore(run, earlier, earlier.state)
                keeping.open_journal(run)
            reason = sample(run)
        except Stop as stop:
            reason = stop.args[0]
        finally:
            run.progress.close()
        keeping.note_journal(run)
        run.engine.restart_journal(None)
        run.engine.pause = lambda: None
        if (
            reason not in ("converged", "draws", "doubt", "no progress")
            and run.store.steps >= run.store.thin
        ):
            if run.checkpoint:
                run.checkpoint.save()
            judging.judge(run, in_haste=reason == "max_time")
        result = reporting.result(run, reason)
        if run.checkpoint:
            run.checkpoint.finish(result, judged=run.state is not None)
        return result


def sample(run: Run) -> str:
    """Returns why it stopped."""
    options = run.options
    while True:
        assert run.tuner is not None
        wanted = options.draws * run.store.thin if options.draws else run.next_look
        sample_until(run, wanted)
        evidence = judging.judge(run)
        harder = options.warmup is None and run.engine.evaluations < run.patience / 2
        if harder and warming.relaunch(run, evidence):
            continue
        if run.hopeless and not options.draws:
            return "doubt"
        if harder and (blocks := run.tuner.try_harder(evidence)) is not None:
            warming.warm_up(run, blocks)
            continue
        assert run.mixing is not None
        own = run.tuner.shortfall(evidence)
        if options.draws or (evidence.mixed and own <= 1):
            return "draws" if options.draws else "doubt" if run.doubts else "converged"
        spent = run.engine.evaluations / run.patience
        forecast = run.store.steps * run.step_evaluations * max(run.mixing.shortfall, own)
        slow = not options.max_evaluations and forecast > 4 * run.patience
        if slow and (spent > 0.1 or judging.is_split(run)):
            return "no progress"
        run.next_look = run.mixing.next_length(run.store.steps, own)
        keeping.save_state(run)


def sample_until(run: Run, wanted: int) -> None:
    store, tuner = run.store, run.tuner
    assert tuner is not None
    run.next_look = max(wanted, store.steps)
    while store.steps < wanted:
        first, last, before = run.block or (store.steps, wanted, run.engine.evaluations)
        if not run.block and not run.affordable(run.budget):
            raise Stop("max_evaluations")
        reach = last if run.block else min(last, first + run.affordable(run.budget))
        if not run.block or last > wanted:
            last = min(reach, wanted, first + longest_block(run))
        run.block = first, last, before
        take_steps(run, last, min(reach, wanted))
        run.block = None
        run.end_block(last - first, before)
        if tuner.period and store.steps % tuner.period == 0:
            tuner.adapt()
        if (
            store.steps == wanted
            or run.pause_owed
            or run.options.callback
            or not run.affordable(run.budget)
        ):
            keeping.save_state(run)
            watching.call_back(run)
        if run.pause_owed:
            watching.pause(run)


def longest_block(run: Run) -> int:
    assert run.tuner is not None
    steps, period = run.store.steps, run.tuner.period
    longest = period - steps % period if period else 2**62
    return min(longest, max(CALLBACK_STEPS, steps // 10)) if run.options.callback else longest


def take_steps(run: Run, last: int, reach: int) -> None:
    """Up to step `last`. The store is thinned and sized for a run that goes on to `reach`."""
    assert run.tuner is not None
    store = run.store
    while store.steps < last:
        run.engine.restart_journal(None)  # between these steps, the state says it all
        store.reserve(reach, run.max_memory)
        run.engine.run(run.tuner.units, min(last - store.steps, store.room), store)
        if store.steps < last:
            assert run.checkpoint is not None
            keeping.save_state(run)
            run.checkpoint.spill(store)
