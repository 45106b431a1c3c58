"""All that one run holds. The modules above this one take it through its phases."""

import math
from functools import partial

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.cores import available_cores
from fastmcmc.draws import WINDOW_BYTES, DrawStore
from fastmcmc.kernels.contract import Kernel, Setting, Tuner
from fastmcmc.optimize.survey import Depth, Survey
from fastmcmc.parallel.pool import WorkerError
from fastmcmc.parameters.space import Space
from fastmcmc.problem import Problem
from fastmcmc.sampling import checks
from fastmcmc.sampling.checkpoint import Checkpoint
from fastmcmc.sampling.journal import JournalEngine
from fastmcmc.sampling.options import Options
from fastmcmc.sampling.progress import Progress
from fastmcmc.sampling.stopping import Mixing
from fastmcmc.storage.state import State
from fastmcmc.tracing import NativeFailure
from mcmc_core.random import as_generator

JUDGED_DRAWS = 20  # for each unit of target_ess; in a huge run, more would tell no more


class Stop(BaseException):
    """Ends a run early. `args[0]` is the reason. Not an error, so no search may swallow it."""


class Run:
    """`streams` has a row for each chain, and a last one for the choices that Python makes."""

    def __init__(
        self,
        problem: Problem,
        space: Space,
        kernel: Kernel,
        options: Options,
        streams: np.ndarray,
        started: float,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.problem, self.space, self.kernel, self.options = problem, space, kernel, options
        self.streams, self.stream = streams[:-1], streams[-1].copy()
        self.rng = as_generator(self.stream)
        self.deadline = started + (options.max_time or math.inf)
        self.workers = options.workers or available_cores()
        self.engine = JournalEngine(
            space.wrap(problem.target),
            batch=min(options.chains, 8),
            chains=options.chains,
            workers=self.workers if problem.thread_safe else options.workers or 1,
            at_once=problem.at_once,
            fatal=(NativeFailure, WorkerError),
        )
        self.engine.evaluations = problem.evaluations
        self.patience = options.max_evaluations or options.default_budget(problem.target.native)
        self.budget = math.inf if options.draws and not options.max_evaluations else self.patience
        self.max_memory = math.inf if options.draws else options.max_memory
        self.progress = Progress(options.progress)
        self.phase, self.warmup_steps, self.next_look, self.next_check = "searching", 0, 0, 0
        self.step_evaluations = float(options.chains)  # of all chains, in the last block
        self.block: tuple[int, int, int] | None = None  # as in `State`
        self.pause_owed = False
        self.survey: Survey | None = None
        self.tuner: Tuner | None = None
        self.state: State | None = None
        self.mixing: Mixing | None = None
        self.doubts: list[str] = []
        self.hopeless = False  # a doubt that no longer run could lift
        self.warmup_tables: list[Array] = []
        self.store = self.new_store(())

    def new_store(self, statistic_names: tuple[str, ...], thin: int | None = None) -> DrawStore:
        columns = self.problem.target.width + len(statistic_names)
        thin, first = thin or self.options.thin, self.space.first_column
        window = WINDOW_BYTES if self.checkpoint else math.inf
        return DrawStore(self.options.chains, columns, statistic_names, first, thin, window)

    def setting(self) -> Setting:
        assert self.survey is not None
        known = self.problem.known_constraints
        if self.kernel.depth >= Depth.MODE:
            self.engine.excuse = partial(checks.is_breakdown_far_out, self.survey)
        return Setting(
            self.engine.target,
            self.space,
            (known.low, known.high),
            self.survey,
            self.options.target_ess,
            self.rng,
            self.engine.evaluate,
            self.problem.conditionals,
        )

    def affordable(self, limit: float) -> int:
        return int(min(1e18, max(0, limit - self.engine.evaluations) / self.step_evaluations))

    def end_block(self, steps: int, before: int) -> None:
        """`before` is the number of evaluations at its start."""
        engine = self.engine
        if steps:
            self.step_evaluations = max(1, (engine.evaluations - before) / steps)
        if engine.evaluations >= self.next_check:
            self.next_check = 4 * engine.evaluations
            self.verify_chains()

    def overview(self) -> Array:
        """The draws that are judged. Fewer will do to show that a run is far too short."""
        store, target = self.store, self.options.target_ess
        too_short = store.chains * (store.steps // store.thin) < target / 4
        return store.overview(0 if too_short else JUDGED_DRAWS * target)

    def verify(self, rows: Array) -> None:
        """Compare rows of the traced program with the Python function."""
        if self.problem.is_traced:
            self.problem.traced.verify(rows)
            self.engine.evaluations += len(rows)

    def verify_chains(self) -> None:
        assert self.tuner is not None
        if self.problem.is_traced:
            rows = [unit.rows[0] for unit in (self.tuner.units[0], self.tuner.units[-1])]
            self.verify(np.array(rows)[:, self.space.first_column :])
