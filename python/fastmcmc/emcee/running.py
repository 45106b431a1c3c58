"""One call of `run_mcmc` or `sample`: blocks of steps, from the kernel or from Python moves."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.emcee.backends import Backend, HDFBackend
from fastmcmc.emcee.density import Density, Mismatch
from fastmcmc.emcee.model import Model
from fastmcmc.emcee.moves.native import is_native
from fastmcmc.emcee.state import State, Steps
from fastmcmc.engine import PAUSE_INTERVAL
from fastmcmc.tracing import NativeFailure
from mcmc_core.driver import Driver
from mcmc_core.kernels.ensemble import Ensemble, drained_state
from mcmc_core.target import Target

BLOCK_BYTES = 2**19  # of draws, which then stay in the cache on their way to the back end
LOOK_AHEAD = 10**9  # evaluations that count as planned when no end is given


class Run:
    """An iteration is `stride` steps, and every `save_every`-th is stored; none if that is 0."""

    def __init__(
        self, sampler: Any, state: State, stride: int, save_every: int, tune: bool
    ) -> None:
        self.sampler, self.state, self.tune = sampler, state, tune
        self.stride, self.save_every = stride, save_every
        self.density: Density = sampler._density
        self.backend = sampler.backend
        self.done = 0
        self._is_own_backend = type(self.backend) in (Backend, HDFBackend)
        self._uses_kernel = state.coords.dtype == float and all(map(is_native, sampler._moves))
        state.random_state = sampler.random_state
        self._cached_normal = state.random_state[3:]  # which the kernel leaves as it is
        self._target: Target | None = None
        self._settings: list[Any] = []
        self._thresholds = np.append(np.cumsum(sampler._weights[:-1]), 1.0)
        self._sums = np.zeros((sampler.nwalkers, 2))

    def states(self, iterations: int | None, bar: Any, *, each: bool) -> Iterator[State]:
        """The state after `each` iteration, or else after some of them and the last."""
        total = math.inf if iterations is None else iterations
        evaluations = self.stride * self.sampler.nwalkers
        # Moves and back ends that others wrote may do anything between two steps.
        each = each or not (self._uses_kernel and self._is_own_backend) or self.save_every > 1
        planned = evaluations if each else min(total * evaluations, LOOK_AHEAD)
        if total:
            self.density.follow(self.state, int(planned), starting=True)
        if self.save_every:
            self.backend.grow(int(total) // self.save_every, self.state.blobs)
        try:
            if not each:
                self._run_in_blocks(int(total), bar)
            while self.done < total:
                if self.done:
                    self.density.follow(self.state, evaluations)
                try:
                    self._advance(1) if self._uses_kernel else self._advance_in_python()
                except Mismatch:
                    self.density.warn_of_mismatch()
                    continue
                self.density.watch(self.state, self._accepted)
                bar.update(self.stride)
                yield self.state
            if total and not each:
                yield self.state
        finally:
            if isinstance(self.backend, Backend):
                self.backend.flush()

    def _run_in_blocks(self, total: int, bar: Any) -> None:
        first, count, (walkers, ndim) = self.state, 1, self.state.coords.shape
        mark = self.backend.mark() if self.save_every else None
        row = 8 * (ndim + 3) * walkers + (0 if first.blobs is None else first.blobs.nbytes)
        while self.done < total:
            started, count = time.perf_counter(), min(count, total - self.done)
            self.density.trace_if_due(self.state, (total - self.done) * self.stride * walkers)
            try:
                self._advance(count)
            except Mismatch:
                if mark:
                    self.backend.rewind(*mark)
                bar.update(-self.done * self.stride)
                self.state, self.done, count = first, 0, 1
                self.sampler.random_state = first.random_state
                first.log_prob, first.blobs = self.sampler.compute_log_prob(first.coords)
                continue
            bar.update(count * self.stride)
            affordable = count * PAUSE_INTERVAL / (time.perf_counter() - started)
            count = max(1, int(min(4 * count, affordable, BLOCK_BYTES / row)))
            if self.density.watch(self.state, self._accepted):
                count = 1

    def _advance(self, count: int) -> None:
        """Take `count` iterations in the kernel."""
        if self.stride == 1 or self.state.blobs is None or self.density.traced:
            return self._drive(count, self.stride, self._keep)
        # A Python target holds the blobs of every proposal until the driver returns.
        for step in range(1, count * self.stride + 1):
            self._drive(1, 1, self._pass if step % self.stride else self._keep)

    def _drive(self, count: int, stride: int, take: Callable[[Steps], None]) -> None:
        """Have `take` take every `stride`-th step, also of those that end before an error."""
        state, density = self.state, self.density
        target, moves = density.target(state.blobs), self.sampler._moves
        if target is not self._target or [m._settings() for m in moves] != self._settings:
            self._build(target)
        self._kernel.start(state.coords, state.log_prob)
        draws = np.empty((len(self._sums), count, target.width + 2))
        try:
            self._driver.run(count * stride, draws, self._sums, 0, stride)
            if density.is_check_due(count * stride * len(draws)):
                density.check(draws[draws[:, -1, -1] > 0, -1, :-2])
        except NativeFailure as failure:
            density.abandon(failure)
            self.sampler.random_state = state.random_state
            if isinstance(failure, Mismatch):
                raise
            return self._advance(count)
        except BaseException:
            if finished := self._driver.finished // stride:
                take(self._read(draws[:, :finished]))
            raise
        take(self._read(draws))

    def _build(self, target: Target) -> None:
        sampler, (walkers, ndim) = self.sampler, self.state.coords.shape
        rules = [
            (*move.rule(walkers, ndim), threshold)
            for move, threshold in zip(sampler._moves, self._thresholds, strict=True)
        ]
        self._kernel = Ensemble(ndim, target.width, walkers, rules, sampler._random)
        self._driver, self._target = Driver(target, [self._kernel]), target
        self._settings = [move._settings() for move in sampler._moves]

    def _read(self, draws: Array) -> Steps:
        """From rows [position | value | outputs | accepted | moved], walker by walker."""
        rows, ndim, blobs = draws.swapaxes(0, 1), self._kernel.dimension, self.state.blobs
        if blobs is not None:
            moved, like = rows[..., -1] > 0, blobs
            blobs = like[None].repeat(len(rows), axis=0)
            blobs[moved] = self.density.blobs(rows[moved, ndim + 1 : -2], like)
        random_state = "MT19937", *self._kernel.twister_state(), *self._cached_normal
        return Steps(rows[..., :ndim], rows[..., ndim], blobs, rows[..., -2], random_state)

    def _advance_in_python(self) -> None:
        sampler, state = self.sampler, Steps.of(self.state, False).last()
        model = Model(
            sampler.log_prob_fn,
            partial(self.density.compute_for_move, state.blobs),
            map if sampler.pool is None else sampler.pool.map,
            sampler._random,
        )
        for _ in range(self.stride):
            move = sampler._moves[self._thresholds.searchsorted(model.random.random(), "right")]
            state, accepted = move.propose(model, state)
            if self.tune:
                move.tune(state, accepted)
            state.random_state = drained_state(sampler._random)  # each step, whatever the thinning
        self._keep(Steps.of(state, accepted))

    def _keep(self, steps: Steps) -> None:
        self.done += len(steps.coords)
        if self.save_every and self.done % self.save_every == 0:
            if self._is_own_backend:
                self.backend.save_steps(steps)
            else:
                self.backend.save_step(steps.last(), steps.accepted[-1] > 0)
        self._pass(steps)

    def _pass(self, steps: Steps) -> None:
        self.state = self.sampler._previous_state = steps.last()
        self._accepted = steps.accepted
