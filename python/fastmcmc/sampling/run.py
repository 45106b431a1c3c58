"""One run: survey, warm up, sample, and judge."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.draws import WINDOW_BYTES, DrawStore
from fastmcmc.engine import available_cores, serial_blas
from fastmcmc.kernels.contract import Evidence, Kernel, Setting, Tuner
from fastmcmc.optimize.survey import Depth, Survey, survey
from fastmcmc.parallel.pool import WorkerError
from fastmcmc.parameters.space import Space
from fastmcmc.problem import Problem, require_finite
from fastmcmc.result.result import Result
from fastmcmc.result.state import State
from fastmcmc.sampling import checks, keeping, messages, placing, rediscovery, reporting, sharing
from fastmcmc.sampling.checkpoint import Checkpoint
from fastmcmc.sampling.gradient_check import check_gradient
from fastmcmc.sampling.journal import JournalEngine
from fastmcmc.sampling.options import Options
from fastmcmc.sampling.progress import Progress
from fastmcmc.sampling.stopping import Mixing, first_length
from fastmcmc.tracing import NativeFailure
from mcmc_core.random import as_generator

CALLBACK_STEPS = 100  # at least, between calls; and a tenth of the steps so far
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
            pause=self.pause,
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

    def go(self, earlier: Result | None = None) -> Result:
        with self.engine, serial_blas(self.engine.target):
            try:
                if earlier is None or earlier.state is None:
                    keeping.open_journal(self)
                    self.start()
                else:
                    keeping.restore(self, earlier, earlier.state)
                    keeping.open_journal(self)
                reason = self.sample()
            except Stop as stop:
                reason = stop.args[0]
            finally:
                self.progress.close()
            keeping.note_journal(self)
            self.engine.restart_journal(None)
            self.engine.pause = lambda: None
            if (
                reason not in ("converged", "draws", "doubt", "no progress")
                and self.store.steps >= self.store.thin
            ):
                if self.checkpoint:
                    self.checkpoint.save()
                self.judge(in_haste=reason == "max_time")
            result = self.result(reason)
            if self.checkpoint:
                self.checkpoint.finish(result, judged=self.state is not None)
            return result

    def start(self) -> None:
        options, engine, problem = self.options, self.engine, self.problem
        messages.require_memory(options, self.store)
        rows = engine.evaluate(self.space.to_free(problem.points))
        require_finite(rows[:, engine.target.dimension], problem.points, problem.layout)
        self.verify(rows[:2, self.space.first_column :])
        check_gradient(engine, self.space, rows, self.kernel)
        messages.require_workable_size(rows[:, : engine.target.dimension], self.space)
        depth = self.kernel.depth
        self.survey = survey(
            engine,
            self.space,
            rows,
            depth,
            self.rng,
            target_ess=options.target_ess,
            effort=options.mode_search * self.kernel.search_effort(self.engine.target.native),
            most_evaluations=self.patience / 4,
        )
        as_given = depth == Depth.NOTHING or (
            self.kernel.starts_as_given
            and (options.warmup == 0 or placing.are_spread(rows, self.survey))
        )
        if not as_given:
            rows = placing.scatter(engine, self.space, self.survey, options.chains, self.rng)
        self.launch(rows, self.streams)

    def launch(self, rows: Array, streams: np.ndarray) -> None:
        self.tuner = self.kernel.tuner(self.setting(), streams)
        sharing.mention_idle_workers(self.problem, self.tuner.units)
        for chain, unit in enumerate(self.tuner.units):
            unit.place(rows[chain % len(rows)])
        self.warm_up(self.tuner.warm_up(self.options.warmup))

    def relaunch(self, evidence: Evidence) -> bool:
        """Start afresh if the chains have met a mode that the search missed."""
        assert self.tuner is not None and self.mixing is not None
        apart = bool(self.hopeless or (self.mixing.rhat > rediscovery.APART).any())
        apart |= self.kernel.search_effort(self.engine.target.native) > 1
        if self.kernel.depth < Depth.MODES or not self.options.mode_search or not apart:
            return False
        wider = rediscovery.wider_survey(self.engine, self.setting(), evidence, self.patience / 20)
        if wider is None:
            return False
        self.survey, streams = wider, np.array([unit.state["stream"] for unit in self.tuner.units])
        self.launch(
            placing.scatter(self.engine, self.space, wider, len(streams), self.rng), streams
        )
        return True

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
        )

    def warm_up(self, blocks: Iterator[int]) -> None:
        """Unless its length was given, warm-up may take up half of the remaining evaluations."""
        tuner, engine, size = self.tuner, self.engine, self.space.layout.size
        assert tuner is not None
        self.phase, self.state, self.mixing = "warming up", None, None
        self.store = self.new_store(())
        given = self.options.warmup is not None
        limit = self.budget if given else (self.patience + engine.evaluations) / 2
        for steps in blocks:
            allowed = min(steps, self.affordable(limit))
            store = self.new_store(tuner.units[0].statistic_names, 1)
            if self.options.keep_warmup:
                store.window = math.inf
                store.reserve(allowed)
            before = engine.evaluations
            try:
                allowed = self.run_within(
                    limit, allowed, store if self.options.keep_warmup else None
                )
            finally:
                self.warmup_tables.append(store.table[..., : size + 1])
            self.end_block(allowed, before)
            self.warmup_steps += allowed
            self.call_back()
            if allowed < steps:
                break
        tuner.begin_sampling()
        self.phase, self.store = "sampling", self.new_store(tuner.units[0].statistic_names)
        self.next_look = first_length(
            tuner.efficiency, self.options.chains, self.options.target_ess
        )
        self.next_look = max(self.next_look, 8 * self.options.thin)
        keeping.save_state(self)

    def run_within(self, limit: float, steps: int, store: DrawStore | None) -> int:
        """Returns the steps taken. Under a user's budget it feels its way, since in warm-up the
        cost of a step can grow a thousandfold from one block to the next.
        """
        assert self.tuner is not None
        done, length = 0, 1 if self.options.max_evaluations else steps
        while length := min(length, steps - done):
            before = self.engine.evaluations
            self.engine.run(self.tuner.units, length, store)
            each = max(1, (self.engine.evaluations - before) / length)
            done += length
            length = int(min(4 * length, max(0, limit - self.engine.evaluations) / each))
        return done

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

    def sample(self) -> str:
        """Returns why it stopped."""
        options = self.options
        while True:
            assert self.tuner is not None
            wanted = options.draws * self.store.thin if options.draws else self.next_look
            self.sample_until(wanted)
            evidence = self.judge()
            harder = options.warmup is None and self.engine.evaluations < self.patience / 2
            if harder and self.relaunch(evidence):
                continue
            if self.hopeless and not options.draws:
                return "doubt"
            if harder and (blocks := self.tuner.try_harder(evidence)) is not None:
                self.warm_up(blocks)
                continue
            assert self.mixing is not None
            own = self.tuner.shortfall(evidence)
            if options.draws or (evidence.mixed and own <= 1):
                return "draws" if options.draws else "doubt" if self.doubts else "converged"
            spent = self.engine.evaluations / self.patience
            forecast = self.store.steps * self.step_evaluations * max(self.mixing.shortfall, own)
            if not options.max_evaluations and spent > 0.1 and forecast > 4 * self.patience:
                return "no progress"
            self.next_look = self.mixing.next_length(self.store.steps, own)
            keeping.save_state(self)

    def sample_until(self, wanted: int) -> None:
        store, tuner = self.store, self.tuner
        assert tuner is not None
        self.next_look = max(wanted, store.steps)
        while store.steps < wanted:
            first, last, before = self.block or (store.steps, wanted, self.engine.evaluations)
            if not self.block and not self.affordable(self.budget):
                raise Stop("max_evaluations")
            reach = last if self.block else min(last, first + self.affordable(self.budget))
            if not self.block or last > wanted:
                last = min(reach, wanted, first + self.longest_block())
            self.block = first, last, before
            self.take_steps(last, min(reach, wanted))
            self.block = None
            self.end_block(last - first, before)
            if tuner.period and store.steps % tuner.period == 0:
                tuner.adapt()
            if (
                store.steps == wanted
                or self.pause_owed
                or self.options.callback
                or not self.affordable(self.budget)
            ):
                keeping.save_state(self)
                self.call_back()
            if self.pause_owed:
                self.pause()

    def longest_block(self) -> int:
        assert self.tuner is not None
        steps, period = self.store.steps, self.tuner.period
        longest = period - steps % period if period else 2**62
        return min(longest, max(CALLBACK_STEPS, steps // 10)) if self.options.callback else longest

    def take_steps(self, last: int, reach: int) -> None:
        """Up to step `last`. The store is thinned and sized for a run that goes on to `reach`."""
        assert self.tuner is not None
        store = self.store
        while store.steps < last:
            self.engine.restart_journal(None)  # between these steps, the state says it all
            store.reserve(reach, self.max_memory)
            self.engine.run(self.tuner.units, min(last - store.steps, store.room), store)
            if store.steps < last:
                assert self.checkpoint is not None
                keeping.save_state(self)
                self.checkpoint.spill(store)

    def overview(self) -> Array:
        """The draws that are judged. Fewer will do to show that a run is far too short."""
        store, target = self.store, self.options.target_ess
        too_short = store.chains * (store.steps // store.thin) < target / 4
        return store.overview(0 if too_short else JUDGED_DRAWS * target)

    def judge(self, *, in_haste: bool = False) -> Evidence:
        """Sets `mixing` and `doubts`."""
        assert self.tuner is not None
        store, size, space = self.store, self.space.layout.size, self.space
        table = self.overview()
        draws, first = table[..., :size], store.columns - len(store.statistic_names)
        discrete = space.constraints.kinds == "integer"
        self.mixing = Mixing.of(draws, discrete, self.options.target_ess, self.workers)
        evidence = Evidence(
            draws,
            table[..., size],
            {name: table[..., first + i] for i, name in enumerate(store.statistic_names)},
            dict(zip(store.statistic_names, store.sums.sum(axis=0).tolist(), strict=True)),
            store.steps,
            float(self.mixing.ess.min()),
            not len(self.mixing.failing),
        )
        self.doubts = self.tuner.doubts(evidence)
        if evidence.mixed:
            self.deadline = math.inf  # the checks are short, and the verdict depends on them
            self.verify(table[:4, -1, :first])
            self.doubts += checks.not_a_number_doubts(self.engine, space, evidence)
        struggling = not in_haste and 0.05 < self.engine.evaluations / self.patience < 0.95
        found = checks.runaway_doubts(space, evidence, self.problem.points[0])
        climbs = self.kernel.checks_peak and not self.tuner.rules_out_necks(evidence)
        if not found and climbs and (evidence.mixed or struggling):
            found = checks.peak_doubts(self.engine, space, evidence)
        self.doubts, self.hopeless = self.doubts + found, bool(found)
        return evidence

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

    def pause(self) -> None:
        """Called by the clock, between steps. Nothing here may change a draw."""
        sampling = self.phase == "sampling"
        # At the last step of a block, the state is whole only once the block has been closed.
        self.pause_owed = self.block is not None and self.store.steps == self.block[1]
        if self.pause_owed:
            return
        if self.block:
            keeping.save_state(self)
        if self.checkpoint:
            keeping.note_journal(self)
            self.checkpoint.save_if_due()
        ess = f", ESS {self.mixing.ess.min():.0f}" if self.mixing else ""
        done, total = (self.store.steps, self.next_look) if sampling else (self.warmup_steps, None)
        self.progress.show(self.phase, done, total, f"{self.engine.evaluations:,} evaluations{ess}")
        if time.perf_counter() > self.deadline:
            raise Stop("max_time")

    def call_back(self) -> None:
        if self.options.callback is None or self.engine.replaying:
            return
        if self.options.callback(self.result(None)):
            raise Stop("callback")
        if self.problem.is_traced and self.problem.traced.is_stale():
            raise NativeFailure("the function's data changed during the run")

    def result(self, reason: str | None) -> Result:
        result = reporting.report(self, reason)
        if self.checkpoint and self.store.earlier:
            table, state = self.checkpoint.table(), self.state
            whole = state is not None and table.shape[1] >= state.steps // self.store.thin
            return replace(result, table=table, state=state if whole else None)
        return result
