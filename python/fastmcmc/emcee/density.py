"""A sampler's function as a core target: traced while that is right and pays, else as Python."""

import math
import re
import time
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.emcee import function
from fastmcmc.emcee.calls import PythonCalls
from fastmcmc.emcee.function import FunctionWrapper, named, refuse
from fastmcmc.emcee.state import State
from fastmcmc.notices import logger
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.model import Model
from fastmcmc.tracing import NativeFailure, TracedModel, trace_model
from mcmc_core.kernels.ensemble import StrictTarget
from mcmc_core.target import Target

TRACE_COST = 1000  # about what a trace costs, in calls of the Python function
MOST_PATIENCE = 32 * TRACE_COST
MOST_UNCHECKED = 10**6  # evaluations between comparisons with the Python function
POOL_LATENCY = 3e-4  # seconds of a step below which no pool can help
STALL = 100  # rejections in a row after which the walkers' values are computed again
SLOW_CHECKS = 5  # in a row, of the data, before the program is given up


class Mismatch(NativeFailure):
    """The program disagrees with the function, so its earlier values are in doubt too."""


def at_point(x: Any, wrapper: FunctionWrapper, names: Any, vectorized: bool, blobs: bool) -> Any:
    """What is traced: the user's function at one point, with its blobs as one flat output."""
    point = x[None] if vectorized else x if names is None else named(x, names)
    returned = wrapper.f(point, *wrapper.args, **wrapper.kwargs)
    if vectorized:
        returned = returned[0]
    if not blobs or not function.has_blobs(returned):
        return returned
    if returned[0] == -np.inf:
        return -np.inf
    return returned[0], {"blobs": np.concatenate([np.ravel(blob) for blob in returned[1:]])}


def timed(call: Callable[..., Any], *args: Any) -> float:
    started = time.perf_counter()
    call(*args)
    return time.perf_counter() - started


class Density:
    """Its target's outputs stand for blobs: the numbers themselves, or else tickets."""

    traced: TracedModel | None = None
    reason: str | None = None  # why the function is not to be traced

    def __init__(self, sampler: Any) -> None:
        self.sampler = weakref.proxy(sampler)
        self._source: Any = sampler.log_prob_fn
        self._served = 0  # evaluations since the program was made or dropped
        self._patience = 0  # evaluations to serve as Python before tracing again
        self._least_planned = 0.0  # evaluations between checks of the data for a program to pay
        self._is_changing = False
        self._slow_checks = 0
        self._rejections, self._stall = 0, STALL
        self._python = PythonCalls(self.sampler)

    @property
    def wrapper(self) -> FunctionWrapper:
        source = self.sampler.log_prob_fn
        return source if type(source) is FunctionWrapper else FunctionWrapper(source)

    def follow(self, state: State, planned: int, *, starting: bool = False) -> None:
        """Catch up with what the user's code may have changed, and bring `state` up to date.

        `planned` evaluations will be made before that code runs again.
        """
        self._drop_if_stale(planned)
        if state.coords.dtype != float:
            self.traced = None
        if self._is_changing:
            state.log_prob, state.blobs = self.sampler.compute_log_prob(state.coords)
        if self.trace_if_due(state, planned) or (starting and self.traced):
            log_prob, blobs = self.compute(state.coords, state.blobs)
            if blobs is not None:
                finite = np.isfinite(log_prob)
                state.blobs[finite] = blobs[finite]
            state.log_prob = log_prob

    def _drop_if_stale(self, planned: int) -> None:
        if self.sampler.log_prob_fn is not self._source:
            self._source = self.sampler.log_prob_fn
            self.traced, self.reason, self._is_changing = None, None, True
        if self.traced is None:
            return
        started = time.perf_counter()
        if self.traced.is_stale():
            # A function that changes at every step must not be traced at every step.
            longer = min(max(2 * self._patience, TRACE_COST), MOST_PATIENCE)
            self._patience = 0 if self._served > TRACE_COST else longer
            self.traced, self._served, self._is_changing = None, 0, True
            return
        calls = (time.perf_counter() - started) / self._call_seconds
        is_slow = calls > planned and not self.sampler._native
        self._slow_checks = self._slow_checks + 1 if is_slow else 0
        if self._slow_checks == SLOW_CHECKS:  # large data, of which a call reads little
            self.traced, self._least_planned, self._slow_checks = None, 10 * calls, 0

    def watch(self, state: State, accepted: Any) -> bool:
        """Whether no walker moved. If that goes on, `state` may hold an earlier function's values.

        Nothing else shows that a Python function has changed. A noisy one keeps its values, which
        are part of the state of a pseudo-marginal chain.
        """
        if self.traced or np.count_nonzero(accepted):
            self._rejections = 0
            return False
        self._rejections += accepted.size
        if self._rejections >= self._stall:
            compute = self.sampler.compute_log_prob
            log_prob, blobs = compute(state.coords)
            is_new = not np.array_equal(log_prob, state.log_prob)
            if is_new and np.allclose(log_prob, compute(state.coords)[0], rtol=1e-12, atol=0):
                state.log_prob, state.blobs = log_prob, blobs
            else:
                self._stall *= 2
            self._rejections = 0
        return True

    def trace_if_due(self, state: State, planned: int) -> bool:
        """Whether there is a new program."""
        if self.traced or self.reason or planned < self._least_planned:
            self._is_changing = False
            return False
        if self._served + planned < self._patience or not np.isfinite(state.log_prob).any():
            return False
        self._is_changing = False
        try:
            self._trace(state)
        except NativeFailure as failure:
            self.abandon(failure)
        return self.traced is not None

    def _trace(self, state: State) -> None:
        sampler, coords, blobs = self.sampler, state.coords, state.blobs
        if sampler._native is False:
            self.reason = "native=False"
            return
        if sampler._evaluates_itself:
            raise NativeFailure("compute_log_prob is overridden")
        if coords.dtype != float:
            raise NativeFailure("the positions are in long double")
        size = 0 if blobs is None else blobs[:1].size * function.count_numbers(blobs.dtype)
        if size == math.inf:
            raise NativeFailure("its blobs are not all real numbers")
        names = sampler.parameter_names if sampler.params_are_named else None
        arguments = self.wrapper, names, bool(sampler.vectorize), blobs is not None
        model = Model(at_point, Layout({"x": (sampler.ndim,)}), arguments)
        extras = Layout({} if blobs is None else {"blobs": (size,)}, is_dict=True)
        best = coords[np.argmax(state.log_prob)]
        traced = trace_model(model, best, extras)
        if traced.target is None:
            raise NativeFailure(traced.reason)
        program = StrictTarget(traced.target.fork(max(1, len(coords) // 2)), refuse)
        rows = program(coords)
        traced.verify(rows[:: max(1, len(rows) // 4)])
        self._call_seconds = timed(model, best)
        if sampler.vectorize:
            together = sampler.compute_log_prob(coords)[0]
            if not np.allclose(rows[:, sampler.ndim], together, rtol=1e-7):
                raise NativeFailure("its value at a point depends on the others in the batch")
        elif sampler.pool is not None and not sampler._native:
            seconds = timed(program, coords)
            halves = np.array_split(coords, 2)
            pooled = (timed(sampler.compute_log_prob, half) for half in halves)
            if seconds > POOL_LATENCY and seconds > sum(pooled):
                self.reason = "the pool is faster"
                return
        self.traced, self._program, self._served, self._next_check = traced, program, 0, 0

    def abandon(self, failure: NativeFailure) -> None:
        """Go on in Python."""
        # What concerns the whole function is placed at `at_point`, which means nothing to users.
        code = getattr(self.wrapper.f, "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
        reason = re.sub(rf"{re.escape(__file__)}, line \d+: ", lambda _: place, str(failure))
        self.traced = None
        if self.sampler._native:
            raise NativeFailure(reason) from None
        self.reason = reason
        self._is_changing = isinstance(failure, Mismatch)
        logger.warning("fastmcmc: calling the function as Python, which is slower: %s", reason)

    def is_check_due(self, evaluations: int) -> bool:
        """Count evaluations of the target. A program is compared with Python ever more rarely."""
        self._served += evaluations
        return self.traced is not None and self._served >= self._next_check

    def check(self, rows: Array) -> None:
        """Raise `Mismatch` unless Python agrees with some of these rows of the program."""
        assert self.traced is not None
        self._next_check = self._served + min(self._served // 2, MOST_UNCHECKED)
        try:
            self.traced.verify(rows[:: max(1, len(rows) - 1)])
        except NativeFailure as failure:
            raise Mismatch(str(failure)) from failure

    def warn_of_mismatch(self) -> None:
        warnings.warn(
            f"The traced function was found to differ from the Python one: {self.reason}. The run "
            "goes on in Python, but discard the steps so far.",
            RuntimeWarning,
            stacklevel=2,
        )

    def compute(self, coords: Any, like: Any) -> tuple[Array, Any]:
        """As `compute_log_prob`. Blobs are of the kind of `like`."""
        if self.traced is not None:
            try:
                rows = self._program(coords)
                if self.is_check_due(len(rows)):
                    self.check(rows)
            except NativeFailure as failure:
                self.abandon(failure)
                if isinstance(failure, Mismatch):
                    self.warn_of_mismatch()
            else:
                log_prob = rows[:, self._program.dimension].copy()
                if like is None:
                    return log_prob, None
                blobs, finite = (
                    np.zeros((len(rows), *like.shape[1:]), like.dtype),
                    log_prob > -np.inf,
                )
                blobs[finite] = self.blobs(rows[finite, self._program.dimension + 1 :], like)
                return log_prob, blobs
        self._served += len(coords)
        return self.sampler.compute_log_prob(coords)

    def compute_for_move(self, like: Any, coords: Any) -> tuple[Array, Any]:
        """A move is the user's code too, and may have changed the function."""
        self._drop_if_stale(len(coords))
        return self.compute(coords, like)

    def target(self, like: Any) -> Target:
        """The target for the next block of steps, for walkers whose blobs are `like`."""
        if self.traced is not None:
            return self._program
        return self._python.target(self.wrapper, like is not None)

    def blobs(self, outputs: Array, like: Any) -> Any:
        """The blobs that rows of outputs of the current target stand for."""
        blobs = np.empty((len(outputs), *like.shape[1:]), like.dtype)
        if self.traced is not None:
            function.fill_blobs(blobs, outputs)
        elif len(outputs):
            self._python.fill_blobs(blobs, outputs[:, 0].astype(np.intp))
        return blobs
