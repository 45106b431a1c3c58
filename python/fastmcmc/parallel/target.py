"""A target whose points are evaluated by workers. It gives what the serial target gives."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.notices import logger
from fastmcmc.parallel.pool import Pool, WorkerError, cut
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.errors import attach_point
from fastmcmc.targets.functions import read_gradient
from fastmcmc.targets.model import Model
from fastmcmc.targets.returns import read_rows
from mcmc_core.target import Target
from mcmc_core.targets.function import BatchTarget
from mcmc_core.worker import Job

VALUE, GRADIENT = 0, 1
CHECKED_BATCHES = (1, 30)  # in these, one point is also evaluated in this process
SOLVER_NOISE = 0.01
CHEAP_BATCH = 5e-4  # seconds: about what it costs to send a batch and get it back


class ParallelFunction:
    """`target` stands in for `serial`, the model's own. Use it as a context manager."""

    def __init__(
        self,
        model: Model,
        extras: Layout,
        serial: Target,
        *,
        gradient: Callable[..., Any] | None,
        vectorized: bool,
        executor: Any,
        workers: int | None,
    ) -> None:
        self.layout, self.extras = model.layout, extras
        self.serial, self.vectorized, self.batches = serial, vectorized, 0
        functions = [model.function, *([gradient] if gradient else [])]
        self.pool = Pool(Job(functions, model.args, dict(model.kwargs)), executor, workers)
        # A search asks again, one by one, for the points of a batch in which the function raised.
        self.known: dict[tuple[int, bytes], Any] = {}
        self.target = BatchTarget(
            self.values,
            serial.dimension,
            outputs=extras.size,
            gradients=self.gradients if gradient else None,
            work=serial.work,  # decisions are made from these, so they must be the same
            gradient_work=serial.gradient_work,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.pool.__exit__(*details)

    def values(self, points: Array) -> Array:
        rows = self.evaluate(
            VALUE, points, lambda got, x: read_rows(got, self.extras, x.shape[:-1])
        )
        if np.isfinite(rows[:, 0]).any():
            self.batches += 1
            if self.batches in CHECKED_BATCHES:
                best = np.where(np.isfinite(rows[:, 0]), rows[:, 0], -np.inf).argmax()
                self.require_same_here(points[best], rows[best, 0])
            if self.batches == CHECKED_BATCHES[-1]:
                self.mention_cheapness()
        return rows

    def gradients(self, points: Array) -> Array:
        return self.evaluate(
            GRADIENT, points, lambda got, x: read_gradient(got, self.layout, x.shape)
        )

    def evaluate(self, which: int, points: Array, read: Callable[[Any, Array], Array]) -> Array:
        pieces = list(points)
        if self.vectorized:
            pieces = [points[share] for share in cut(len(points), self.pool.workers)]
        keys = [(which, piece.tobytes()) for piece in pieces]
        if len(keys) == 1 and keys[0] in self.known:
            outcomes = [self.known.pop(keys[0])]
        else:
            outcomes = self.call(which, pieces)
        for outcome, piece in zip(outcomes, pieces, strict=True):
            if isinstance(outcome, Exception):
                if len(pieces) > 1:
                    self.known = dict(zip(keys, outcomes, strict=True))
                attach_point(outcome, self.layout, np.atleast_2d(piece)[0])
                raise outcome
        return np.vstack([read(*pair) for pair in zip(outcomes, pieces, strict=True)])

    def call(self, which: int, pieces: list[Array]) -> list[Any]:
        items = [self.layout.unpack(piece.copy()) for piece in pieces]
        try:
            return self.pool.map(items, which=which, keep_going=True)
        except WorkerError as error:
            points = vars(error)["points"] = np.vstack(pieces)
            error.add_note(
                f"fastmcmc: the workers had {len(points)} points (the exception's `points`), the "
                f"first of them {self.layout.describe(points[0])}"
            )
            raise
        except Exception as error:  # not the function's, so no search may take it for a poor point
            raise WorkerError(f"the workers could not run the function: {error!r}") from error

    def require_same_here(self, point: Array, there: float) -> None:
        """Workers import modules afresh, so they miss what was changed in one after its import."""

        def here() -> float:
            return float(self.serial(point[None])[0, len(point)])

        value = here()
        if not np.isclose(value, there, rtol=1e-6, atol=SOLVER_NOISE) and value == here():
            raise WorkerError(
                f"at {self.layout.describe(point)} the function gives {value:.10g} here, but "
                f"{there:.10g} on a worker. Workers import modules afresh and have their own "
                "files: pass the data in args=, instead of setting it on an imported module"
            )

    def mention_cheapness(self) -> None:
        if (seconds := self.pool.call_seconds) * max(8, self.pool.workers) < CHEAP_BATCH:
            logger.warning(
                "fastmcmc: a call of the function takes only %.0f µs, so the run would be faster "
                "without workers",
                1e6 * seconds,
            )
