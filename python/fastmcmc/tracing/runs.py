"""Running a model in the interpreter until one path of it is known."""

import ast
import math
import os
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.model import Model
from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import LibraryFailure, Raised, Refusal, Restart
from fastmcmc.tracing.graph import Guard, Path, Value
from fastmcmc.tracing.graph.node import without_collections
from fastmcmc.tracing.language.interpreter import Interpreter
from fastmcmc.tracing.language.outside import MAPPINGS, Outside
from fastmcmc.tracing.values.arrays import open_buffer
from fastmcmc.tracing.values.control import CURRENT
from fastmcmc.tracing.values.traced import (
    VariableLength,
    concrete,
    gather,
    owned,
    real_symbol,
    with_fixed_length,
    wrap,
)

MAX_RESTARTS = 100
MAX_WALLS = 200
_PACKAGE = os.path.dirname(os.path.dirname(__file__))


class Result(NamedTuple):
    value: Value
    outputs: tuple[Value, ...]  # empty if they are left out
    row: Array  # [value | outputs] at the point


@dataclass
class Outcome:
    """How a run ended: with a `reason` to fall back, with an exception, or with a path.

    The path of a run that stopped early has the value 0 wherever it had not yet returned.
    """

    path: Path
    branches: list[Guard]  # the guards past which the function may go on
    row: Array | None = None
    reason: str | None = None
    raises: bool = False
    decided: Container[Value] = ()  # the conditions of the function's own branches
    library_fails: bool = False


class Runner:
    """Traces the paths of one model into one graph."""

    def __init__(self, model: Model, extras: Layout, *, snapshot: bool) -> None:
        self.model, self.extras = model, extras
        self.graph = graph.Graph(model.layout.size)
        self.outside = Outside(open_buffer, snapshot=snapshot)
        self._guarded: set[ast.AST | None] = set()
        code = getattr(model.function, "__code__", None)
        self.place = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""

    def __del__(self) -> None:
        self.graph.clear()

    def rejecting(self, point: Array, outcome: Outcome) -> set[Guard]:
        """The first guards of a path, as long as failing each one just gives -inf."""
        found: set[Guard] = set()
        for guard in outcome.branches[:MAX_WALLS]:
            if guard.condition not in outcome.decided:
                break
            other = self.trace(point, flipped=guard.condition)
            value, failed = other.path.value, Guard(guard.condition, not guard.taken)
            is_rejected = not graph.is_variable(value) and value == -np.inf
            if not (is_rejected and set(other.branches) == found | {failed}):
                break
            found.add(guard)
        return found

    def trace(self, point: Array, flipped: Value = None) -> Outcome:
        """A branch on the condition `flipped` goes the other way, whatever the point says."""
        outside, widenings = self.outside, 0
        for _ in range(MAX_RESTARTS):
            outside.begin()
            run = Interpreter(outside, self.graph, self._guarded)
            run.finish, run.flipped = self._finish, flipped
            token = CURRENT.set(run.control)
            try:
                with without_collections(), np.errstate(all="ignore"):
                    outcome = self._run(run, point)
            except Restart as restart:
                self._guarded.update(restart.sites)
                continue
            finally:
                CURRENT.reset(token)
            if outside.written.keys() <= outside.scratch:
                return outcome
            outside.scratch.update(outside.written)
            widenings += 1
            if widenings > 2:
                break
        return Outcome(
            Path([], 0.0), [], reason=f"{self.place}it changes other state on every call"
        )

    def _run(self, run: Interpreter, point: Array) -> Outcome:
        control, adopt, model = run.control, self.outside.adopt, self.model
        last, reason, raises = Result(0.0, (), np.zeros(0)), None, False
        library_fails = False
        try:
            args = (self._parameters(run, point), *adopt(tuple(model.args)))
            kwargs = {name: adopt(value) for name, value in model.kwargs.items()}
            last = self._finish(run.call(adopt(model.function), args, kwargs, is_last=True))
            self.outside.check_writes(is_finite=math.isfinite(_taken(control, last).row[0]))
        except Raised as raised:
            control.must_be_live()
            reason, raises = f"it raises {type(raised.error).__name__}", True
        except (Refusal, VariableLength, Exception) as error:
            control.must_be_live()
            library_fails = isinstance(error, LibraryFailure)
            is_known = isinstance(error, Refusal | graph.TooLargeError)
            reason = (
                str(error) if is_known else f"it is not traced ({type(error).__name__}: {error})"
            )
        guards = list(control.guards)
        branches = [guard for guard in guards if not control.guards[guard]]
        try:
            path = Path(guards, *self._combine(control.frames[0], last, not control.arms))
        except graph.TooLargeError as error:
            path, reason = Path([], 0.0), reason or str(error)
        row = None if reason else _taken(control, last).row
        return Outcome(
            path,
            branches,
            row,
            reason and (_location(run) or self.place) + reason,
            raises,
            run.decided,
            library_fails,
        )

    def _parameters(self, run: Interpreter, point: Array) -> Any:
        layout, position = self.model.layout, self.graph.position
        if not layout.is_dict:
            return wrap(point.copy(), position)
        named = {}
        for name, shape in layout.shapes.items():
            symbol = graph.view(position, layout.slices[name].start, shape)
            if name in layout.integers:
                symbol = graph.apply(np.trunc, symbol)
            named[name] = wrap(layout.select(point, name).copy(), symbol)
        return run.control.made(named)

    def _finish(self, returned: Any) -> Result:
        shapes = self.extras.shapes
        if not shapes and isinstance(concrete(returned), float):
            return Result(real_symbol(returned), (), np.array([concrete(returned)]))
        value, named = (
            returned if type(returned) is tuple and len(returned) == 2 else (returned, {})
        )
        if type(named) not in MAPPINGS or (named and named.keys() != shapes.keys()):
            raise Refusal("its extra outputs are not those of the first call")
        parts = with_fixed_length(gather([value, *(named[name] for name in shapes if named)], []))
        found = [owned(real_symbol(part)) for part in parts]
        if np.size(concrete(parts[0])) != 1:
            raise Refusal("it does not return one number")
        if named and [graph.shape_of(part) for part in found[1:]] != list(shapes.values()):
            raise Refusal("its extra outputs change shape")
        if shapes and not named:  # allowed only beside a value that is not finite
            CURRENT.get().assume(graph.isfinite(graph.reshape(found[0], ())), False)
        row = np.concatenate([np.ravel(part) for part in concrete(parts)], dtype=float)
        return Result(graph.reshape(found[0], ()), tuple(found[1:]), row)

    def _combine(self, frame: Any, last: Result, is_whole: bool) -> tuple[Value, tuple[Value, ...]]:
        exits = [(condition.node, result) for condition, result, _ in frame.exits]
        value, outputs = last.value, last.outputs
        rejects = [not graph.is_variable(r.value) and r.value == -np.inf for _, r in exits]
        if is_whole and exits and all(rejects):
            return graph.where(frame.active.node, value, -np.inf), outputs
        for condition, result in reversed(exits):
            value = graph.where(condition, result.value, value)
            if result.outputs and outputs:
                pairs = zip(result.outputs, outputs, strict=True)
                outputs = tuple(graph.where(condition, a, b) for a, b in pairs)
            outputs = outputs or result.outputs
        return value, outputs


def _taken(control: Any, last: Result) -> Result:
    return next((result for taken, result, _ in control.frames[0].exits if taken.holds), last)


def _location(run: Interpreter) -> str:
    """The innermost line that is the user's own, or failing that the innermost line."""
    places = [(scope.function.__code__.co_filename, scope.line) for scope in run.scopes]
    own = [p for p in places if "site-packages" not in p[0] and not p[0].startswith(_LIBRARIES)]
    return "{}, line {}: ".format(*(own or places)[-1]) if places else ""


_LIBRARIES = (_PACKAGE + os.sep, os.path.dirname(os.__file__) + os.sep, "<frozen")
