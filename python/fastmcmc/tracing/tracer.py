"""A model as a native target, with the checks that keep it equal to the Python function."""

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.functions import call
from fastmcmc.targets.model import Model
from fastmcmc.targets.returns import read_rows
from fastmcmc.tracing.box import find_box
from fastmcmc.tracing.compiler.program import USUAL_BATCH, Program
from fastmcmc.tracing.errors import NativeFailure
from fastmcmc.tracing.graph import Evaluator, Path, TooLargeError
from fastmcmc.tracing.runs import Runner

MAX_PATHS = 200
MAX_LIBRARY_FAILURES = 200  # each costs a trace
TOLERANCE = 1e-9  # relative, and absolute below 1
_NUDGES = 6


class TracedModel:
    """`target` is the native target, or None with a `reason`.

    Outside `box`, a pair of arrays (low, high), the function's value is never above -inf.
    """

    target: Program | None = None

    def __init__(self, model: Model, point: Array, extras: Layout, snapshot: bool) -> None:
        runner = Runner(model, extras, snapshot=snapshot)
        self._checker = checker = _Checker(runner)
        outcome = runner.trace(point)
        runner.outside.settled = True
        self.reason = outcome.reason
        walls = runner.rejecting(point, outcome)
        branches = [guard for guard in outcome.branches if guard not in walls]
        self.has_one_path = not branches  # on any other, the function gives -inf or raises
        self.box = find_box(outcome.path.value, walls, branches, model.layout.size)
        if self.reason is None and not set(np.geterr().values()) <= {"ignore", "warn"}:
            self.reason = "np.seterr has NumPy raise or report floating-point errors"
        if self.reason is not None:
            return
        try:
            batch = 1 if snapshot else USUAL_BATCH
            program = Program(
                runner.graph, outcome.path, checker.on_miss, outputs=extras.size, batch=batch
            )
            row = program(point[None])[0, len(point) :]
            # A real call would leave its scratch values in the user's objects.
            uses_scratch = runner.outside.scratch or runner.outside.buffers
            if not (uses_scratch and outcome.row is not None and _agree(row, outcome.row, 0.0)):
                checker.check(point, row)
            self.target = program
        except (NativeFailure, TooLargeError) as failure:
            self.reason = str(failure)
            self.box = find_box(0.0, [], [], model.layout.size)

    def verify(self, rows: Array) -> None:
        """Raise `NativeFailure` unless the Python function agrees with these rows of the target."""
        assert self.target is not None
        size = self.target.dimension
        with self.target.lock:
            for row in rows:
                self._checker.check(row[:size], row[size:])

    def is_stale(self) -> bool:
        """Whether any global, attribute or data that the trace read has changed since."""
        return self._checker.is_stale()


class _Checker:
    """Compares rows with the Python function, and gives the program its later paths."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._model, self._extras = runner, runner.model, runner.extras
        self.is_stale = runner.outside.has_changed
        self._paths, self._library_failures = 1, 0

    def on_miss(self, position: Array) -> Path | Array:
        position = np.array(position)
        outcome = self._runner.trace(position)
        if outcome.raises:
            return self._call(position)  # raises the user's own exception
        if outcome.library_fails and self._library_failures < MAX_LIBRARY_FAILURES:
            # Searches and wide proposals meet such points. A rejected one needs no gradient.
            self._library_failures += 1
            row = self._call(position)
            if not np.isfinite(row[0]) and not self.is_stale():
                return row
        if outcome.reason is not None:
            raise NativeFailure(outcome.reason)
        self._paths += 1
        if self._paths > MAX_PATHS:
            raise NativeFailure(
                f"{self._runner.place}its branches make more than {MAX_PATHS} paths"
            )
        path, evaluate = outcome.path, Evaluator(position)
        if any(bool(evaluate(condition)) != taken for condition, taken in path.guards):
            return self._call(position)  # rounding has decided a branch
        parts = [np.ravel(evaluate(part)) for part in (path.value, *path.outputs)]
        self.check(position, np.concatenate(parts))
        return path

    @np.errstate(all="ignore")
    def _call(self, position: Array) -> Array:
        returned = call(self._model, position)
        if isinstance(returned, float) and not self._extras.size:
            return np.array([returned])
        return read_rows(returned, self._extras)

    def check(self, position: Array, row: Array) -> None:
        try:
            expected = self._call(position)
        except Exception as error:
            raise NativeFailure(
                f"{self._runner.place}it raises {error!r}, unlike its trace"
            ) from error
        if _agree(row, expected, 0.0) or self._within_rounding(position, row, expected):
            return
        cause = ", as its data have changed since it was traced" if self.is_stale() else ""
        raise NativeFailure(
            f"{self._runner.place}it gives {expected[: len(row)].tolist()[:4]} and its trace "
            f"{row.tolist()[:4]} at {self._model.layout.describe(position)}{cause}"
        )

    def _within_rounding(self, position: Array, row: Array, expected: Array) -> bool:
        """Whether the last bits of the position move the function as much.

        They do at the edge of a branch, and where a matrix is nearly singular.
        """
        steps = np.random.default_rng(0).choice([-4, -2, 2, 4], (_NUDGES, len(position)))
        steps[0], steps[1] = 4, -4
        for name in self._model.layout.integers:
            steps[:, self._model.layout.slices[name]] = 0
        noise = np.zeros_like(expected)
        for step in steps:
            try:
                nearby = self._call(position + step * np.spacing(position))
            except Exception:
                continue
            if _agree(row, nearby, 0.0):
                return True
            with np.errstate(invalid="ignore"):
                noise = np.maximum(noise, np.nan_to_num(abs(nearby - expected), posinf=0.0))
        return _agree(row, expected, 20 * noise)


def _agree(row: Array, expected: Array, slack: Array | float) -> bool:
    """The outputs beside a value that is not finite are undefined."""
    value = float(expected[0])
    if not abs(value) < np.inf:
        return bool(row[0] == value or (value != value and row[0] != row[0]))
    if len(row) == 1 and abs(row[0] - value) <= TOLERANCE * max(abs(value), 1.0):
        return True
    with np.errstate(invalid="ignore"):
        limit = TOLERANCE * np.maximum(abs(expected), 1.0) + slack
        near = (abs(row - expected) <= limit) & np.isfinite(expected)
    return bool((near | (row == expected) | (np.isnan(row) & np.isnan(expected))).all())


def trace_model(
    model: Model, point: Array, extras: Layout, *, snapshot: bool = False
) -> TracedModel:
    """Trace a model at a flat point where it is finite. An untraceable one is no error.

    The target reads large arrays in place, so it means nothing once the model `is_stale`. That of
    a `snapshot` has its own copies, and is laid out for one point at a time.
    """
    return TracedModel(model, np.array(point, dtype=float), extras, snapshot)
