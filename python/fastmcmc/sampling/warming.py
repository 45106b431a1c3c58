"""The start of a run: the survey, the placing of the chains, and warm-up."""

import math
from collections.abc import Iterator

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.draws import DrawStore
from fastmcmc.kernels.contract import Evidence
from fastmcmc.optimize.survey import Depth, survey
from fastmcmc.problem import require_finite
from fastmcmc.sampling import (
    keeping,
    messages,
    placing,
    rediscovery,
    sharing,
    watching,
)
from fastmcmc.sampling.gradient_check import check_gradient
from fastmcmc.sampling.run import Run
from fastmcmc.sampling.stopping import first_length


def start(run: Run) -> None:
    options, engine, problem = run.options, run.engine, run.problem
    messages.require_memory(options, run.store)
    rows = engine.evaluate(run.space.to_free(problem.points))
    require_finite(rows[:, engine.target.dimension], problem.points, problem.layout)
    run.verify(rows[:2, run.space.first_column :])
    check_gradient(engine, run.space, rows, run.kernel)
    messages.require_workable_size(rows[:, : engine.target.dimension], run.space)
    depth = run.kernel.depth
    run.survey = survey(
        engine,
        run.space,
        rows,
        depth,
        run.rng,
        target_ess=options.target_ess,
        effort=options.mode_search * run.kernel.search_effort(run.engine.target.native),
        most_evaluations=run.patience / 4,
    )
    as_given = depth == Depth.NOTHING or (
        run.kernel.starts_as_given and (options.warmup == 0 or placing.are_spread(rows, run.survey))
    )
    if not as_given:
        rows = placing.scatter(engine, run.space, run.survey, options.chains, run.rng)
    launch(run, rows, run.streams)


def launch(run: Run, rows: Array, streams: np.ndarray) -> None:
    run.tuner = run.kernel.tuner(run.setting(), streams)
    sharing.mention_idle_workers(run.problem, run.tuner.units)
    for chain, unit in enumerate(run.tuner.units):
        unit.place(rows[chain % len(rows)])
    warm_up(run, run.tuner.warm_up(run.options.warmup))


def relaunch(run: Run, evidence: Evidence) -> bool:
    """Start afresh if the chains have met a mode that the search missed."""
    assert run.tuner is not None and run.mixing is not None
    apart = bool(run.hopeless or (run.mixing.rhat > rediscovery.APART).any())
    apart |= run.kernel.search_effort(run.engine.target.native) > 1
    if run.kernel.depth < Depth.MODES or not run.options.mode_search or not apart:
        return False
    wider = rediscovery.wider_survey(run.engine, run.setting(), evidence, run.patience / 20)
    if wider is None:
        return False
    run.survey, streams = wider, np.array([unit.state["stream"] for unit in run.tuner.units])
    launch(run, placing.scatter(run.engine, run.space, wider, len(streams), run.rng), streams)
    return True


def warm_up(run: Run, blocks: Iterator[int]) -> None:
    """Unless its length was given, warm-up may take up half of the remaining evaluations."""
    tuner, engine, size = run.tuner, run.engine, run.space.layout.size
    assert tuner is not None
    run.phase, run.state, run.mixing = "warming up", None, None
    run.store = run.new_store(())
    given = run.options.warmup is not None
    limit = run.budget if given else (run.patience + engine.evaluations) / 2
    for steps in blocks:
        allowed = min(steps, run.affordable(limit))
        store = run.new_store(tuner.units[0].statistic_names, 1)
        if run.options.keep_warmup:
            store.window = math.inf
            store.reserve(allowed)
        before = engine.evaluations
        try:
            allowed = run_within(run, limit, allowed, store if run.options.keep_warmup else None)
        finally:
            run.warmup_tables.append(store.table[..., : size + 1])
        run.end_block(allowed, before)
        run.warmup_steps += allowed
        watching.call_back(run)
        if allowed < steps:
            break
    tuner.begin_sampling()
    run.phase, run.store = "sampling", run.new_store(tuner.units[0].statistic_names)
    run.next_look = first_length(tuner.efficiency, run.options.chains, run.options.target_ess)
    run.next_look = max(run.next_look, 8 * run.options.thin)
    keeping.save_state(run)


def run_within(run: Run, limit: float, steps: int, store: DrawStore | None) -> int:
    """Returns the steps taken. Under a user's budget it feels its way, since in warm-up the
    cost of a step can grow a thousandfold from one block to the next.
    """
    assert run.tuner is not None
    done, length = 0, 1 if run.options.max_evaluations else steps
    while length := min(length, steps - done):
        before = run.engine.evaluations
        run.engine.run(run.tuner.units, length, store)
        each = max(1, (run.engine.evaluations - before) / length)
        done += length
        length = int(min(4 * length, max(0, limit - run.engine.evaluations) / each))
    return done
