"""Taking a run's state, telling its checkpoint, and going on from a state that was taken."""

import numpy as np

from fastmcmc.draws import in_memory
from fastmcmc.result.result import Result
from fastmcmc.sampling import messages, reporting, sharing
from fastmcmc.sampling.journal import Journal
from fastmcmc.sampling.resuming import UNREADABLE, ResumeError
from fastmcmc.sampling.run import Run
from fastmcmc.storage.state import State


def save_state(run: Run) -> None:
    """Between two steps of sampling. Outside a block, a new journal starts from here."""
    assert run.tuner is not None and run.survey is not None
    run.state = State(
        kernel=run.kernel,
        constraints=run.problem.constraints,
        survey=run.survey,
        memory=dict(run.tuner.memory),
        units=tuple(unit.save() for unit in run.tuner.units),
        stream=run.stream.copy(),
        steps=run.store.steps,
        sums=run.store.sums.copy(),
        next_look=run.next_look,
        step_evaluations=run.step_evaluations,
        counts=run.engine.counts,
        block=run.block,
        next_check=run.next_check,
    )
    if run.checkpoint:
        run.engine.restart_journal(None if run.block else Journal())
        journal = run.engine.journal or Journal()
        run.checkpoint.note_state(reporting.report(run, None), run.store, journal)


def note_journal(run: Run) -> None:
    """Between two of the engine's answers."""
    if run.checkpoint and run.engine.journal:
        rows = [] if run.engine.latest is None else list(run.engine.latest)
        rows += [unit.rows[0] for unit in run.tuner.units[:4]] if run.tuner else []
        examples = np.array(rows)[:, run.space.first_column :] if rows else None
        run.checkpoint.note_journal(run.engine.evaluations, examples)


def open_journal(run: Run) -> None:
    """Before the first evaluation. The file's journal is replayed only by the first attempt."""
    if (checkpoint := run.checkpoint) is None:
        return
    own = checkpoint.earlier is not None and checkpoint.snapshot is None
    run.engine.replay(checkpoint.records() if own else [])
    assert run.engine.journal is not None
    checkpoint.note_state(reporting.report(run, None), run.store, run.engine.journal)
    if own:
        checkpoint.adopt()


def restore(run: Run, earlier: Result, state: State) -> None:
    run.survey, run.state, run.next_look = state.survey, state, state.next_look
    try:
        run.tuner = run.kernel.tuner(run.setting(), run.streams, dict(state.memory))
        run.tuner.begin_sampling()
        for unit, saved in zip(run.tuner.units, state.units, strict=True):
            unit.restore(saved)
    except KeyError as error:
        run.tuner = None
        raise ResumeError(UNREADABLE) from error
    sharing.mention_idle_workers(run.problem, run.tuner.units)
    run.stream[:] = state.stream
    spent, run.engine.counts = run.engine.evaluations, state.counts
    if run.checkpoint is None or earlier is not run.checkpoint.earlier:
        run.engine.evaluations = spent + earlier.evaluations
    run.store = run.new_store(tuple(earlier.means), earlier.thin)
    table = earlier.table[:, : state.steps // earlier.thin]
    run.store.steps, run.store.sums = state.steps, state.sums.copy()
    run.step_evaluations, run.phase = state.step_evaluations, "sampling"
    run.block, run.next_check = state.block, state.next_check
    if earlier.warmup_draws is not None and earlier.warmup_log_prob is not None:
        run.warmup_tables = [np.dstack([earlier.warmup_draws, earlier.warmup_log_prob])]
    messages.require_memory(run.options, run.store)
    if run.checkpoint and table.nbytes > run.max_memory:
        run.max_memory = np.inf  # these were asked for by `draws`, so none is dropped now
    if table.nbytes > run.store.window:
        run.store.set_aside(table)
    else:
        run.store.array = in_memory(table)
