"""From a run, finished or not, to its result."""

from dataclasses import replace

import numpy as np

from fastmcmc.result.result import Result
from fastmcmc.sampling import judging, messages
from fastmcmc.sampling.run import Run


def report(run: Run, reason: str | None) -> Result:
    store, size, problem = run.store, run.space.layout.size, run.problem
    judged = reason not in (None, "interrupted", "error") and store.steps >= store.thin
    doubts = run.doubts if judged else []
    if judged and run.mixing and len(run.mixing.failing):
        doubts = [
            messages.unmixed(run.mixing, run.overview()[..., :size], run.space, reason),
            *[messages.SPLIT] * judging.is_split(run),
            *doubts,
        ]
    elif reason and not judged:
        doubts = [messages.unjudged(reason, store.steps // store.thin)]
    warmup = None
    if run.options.keep_warmup:
        if len(tables := run.warmup_tables) != 1:
            tables[:] = [np.hstack([store.table[:, :0, : size + 1], *tables])]
        [warmup] = tables
    means = store.sums.mean(axis=0) / store.steps if store.steps else store.sums[0] + np.nan
    return Result(
        converged=judged and not doubts,
        stop_reason=reason,
        doubts=tuple(doubts),
        notes=messages.notes(run.engine, run.space, run.tuner, store, run.options),
        evaluations=run.engine.evaluations,
        kernel=replace(run.tuner.kernel(), box=run.space.box) if run.tuner else None,
        native=problem.target.native,
        reason=problem.reason,
        thin=store.thin,
        not_a_number=run.engine.not_a_number,
        warmup_draws=None if warmup is None else warmup[..., :size],
        warmup_log_prob=None if warmup is None else warmup[..., size],
        table=store.table,
        means=dict(zip(store.statistic_names, means.tolist(), strict=True)),
        space=run.space,
        extras_layout=problem.extras,
        survey=run.survey,
        state=run.state,
    )


def result(run: Run, reason: str | None) -> Result:
    """With the draws that a checkpoint has taken out of memory."""
    result = report(run, reason)
    if run.checkpoint and run.store.earlier:
        table, state = run.checkpoint.table(), run.state
        whole = state is not None and table.shape[1] >= state.steps // run.store.thin
        return replace(result, table=table, state=state if whole else None)
    return result
