"""Whether the draws so far can be trusted."""

import math

from fastmcmc.kernels.contract import Evidence
from fastmcmc.kernels.windows import LONGEST_WAIT, kept_apart
from fastmcmc.sampling import checks
from fastmcmc.sampling.run import Run
from fastmcmc.sampling.stopping import Mixing


def judge(run: Run, *, in_haste: bool = False) -> Evidence:
    """Sets `mixing` and `doubts`."""
    assert run.tuner is not None
    store, size, space = run.store, run.space.layout.size, run.space
    table = run.overview()
    draws, first = table[..., :size], store.columns - len(store.statistic_names)
    discrete = space.constraints.kinds == "integer"
    run.mixing = Mixing.of(draws, discrete, run.options.target_ess, run.workers)
    evidence = Evidence(
        draws,
        table[..., size],
        {name: table[..., first + i] for i, name in enumerate(store.statistic_names)},
        dict(zip(store.statistic_names, store.sums.sum(axis=0).tolist(), strict=True)),
        store.steps,
        float(run.mixing.ess.min()),
        not len(run.mixing.failing),
    )
    run.doubts = run.tuner.doubts(evidence)
    deadline = run.deadline
    if evidence.mixed:
        run.deadline = math.inf  # the checks are short, and the verdict depends on them
        run.verify(table[:4, -1, :first])
        run.doubts += checks.not_a_number_doubts(run.engine, space, evidence)
    struggling = not in_haste and 0.05 < run.engine.evaluations / run.patience < 0.95
    found = checks.runaway_doubts(space, evidence, run.problem.points[0])
    climbs = run.kernel.checks_peak and not run.tuner.rules_out_necks(evidence)
    if not found and climbs and (evidence.mixed or struggling):
        found = checks.peak_doubts(run.engine, space, evidence)
    run.doubts, run.hopeless = run.doubts + found, bool(found)
    run.deadline = deadline
    return evidence


def is_split(run: Run) -> bool:
    """Whether integers have long held the chains in different modes."""
    if run.store.steps < LONGEST_WAIT or not run.space.discrete.any():
        return False
    return kept_apart(run.overview()[..., : run.space.layout.size])
