"""From what the user gave to a target that can be sampled."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.notices import logger
from fastmcmc.parameters.candidates import MOST_TRIES, candidates
from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.space import Space, smooth_box
from fastmcmc.targets.density import NativeDensity
from fastmcmc.targets.frameworks import differentiated
from fastmcmc.targets.functions import call, python_target
from fastmcmc.targets.model import Model
from fastmcmc.targets.pointers import is_compiled, pointer_target
from fastmcmc.targets.returns import extras_layout, read_values, split
from fastmcmc.tracing import NativeFailure, trace_model
from fastmcmc.tracing.conditionals import Conditionals
from mcmc_core.target import Target

NO_EXTRAS = Layout({}, is_dict=True)


@dataclass(frozen=True, kw_only=True)
class Function:
    """The user's log-probability, and how it is to be called."""

    log_prob: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any] | None
    gradient: Any
    vectorized: bool
    native: bool | None
    has_prior: bool = True  # whether its branches may spell out a box, which is worth a trace

    def __post_init__(self) -> None:
        if not isinstance(self.args, tuple | list):
            raise TypeError(
                f"args must be a tuple, such as (data,); got {type(self.args).__name__}"
            )
        python_options = {
            "args": len(self.args) > 0,
            "kwargs": bool(self.kwargs),
            "gradient": self.gradient is not None,
            "vectorized": self.vectorized,
            "native=False": self.native is False,
        }
        given = [name for name, used in python_options.items() if used]
        if self.is_native:
            if given:
                raise ValueError(f"{given[0]} is for Python functions, but this density is native")
        elif not callable(self.log_prob):
            raise TypeError(f"log_prob must be a function, got {type(self.log_prob).__name__}")
        elif self.native and (self.vectorized or self.gradient is not None):
            raise ValueError(
                "native=True traces a function of one point and derives its gradient; leave out "
                "vectorized and gradient, which are called as Python"
            )
        elif isinstance(self.gradient, str):
            value, gradient, batched = differentiated(
                self.log_prob, self.gradient, self.args, self.kwargs or {}, self.vectorized
            )
            vars(self).update(
                log_prob=value, gradient=gradient, vectorized=batched, args=(), kwargs=None
            )
        elif self.gradient is not None and not callable(self.gradient):
            raise TypeError(f'gradient must be a function, "jax" or "torch"; got {self.gradient!r}')

    def model(self, layout: Layout) -> Model:
        return Model(self.log_prob, layout, tuple(self.args), self.kwargs or {})

    @property
    def own_layout(self) -> Layout | None:
        if callable(self.log_prob) and not hasattr(self.log_prob, "layout"):
            return None
        return self.log_prob.layout if isinstance(self.log_prob, NativeDensity) else None

    @property
    def is_native(self) -> bool:
        return self.own_layout is not None or is_compiled(self.log_prob)


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    layout: Layout
    constraints: Constraints  # as given
    points: Array  # to start from, (count, size)
    extras: Layout
    plain: Target  # calls the user's function itself
    traced: Any = None  # what `trace_model` gave, if it was asked
    reason: str | None = None  # why the Python function is called, if it is
    evaluations: int = 0  # spent in getting here
    thread_safe: bool = True
    at_once: int | None = 1  # points that `plain` works on at a time; None if it takes batches

    @property
    def is_traced(self) -> bool:
        return self.traced is not None and self.reason is None

    @property
    def target(self) -> Target:
        return self.traced.target if self.is_traced else self.plain

    @property
    def known_constraints(self) -> Constraints:
        """With the box prior that the function's own branches spell out."""
        return self.constraints.within(*self.traced.box) if self.traced else self.constraints

    @property
    def conditionals(self) -> Conditionals | None:
        if not (self.is_traced and self.traced.has_one_path):
            return None
        return Conditionals(self.traced.target, np.arange(self.layout.size))

    def called_as_python(self, reason: str) -> "Problem":
        logger.warning("fastmcmc: calling the function as Python, which is slower: %s", reason)
        return replace(self, reason=reason)


def set_up(
    function: Function,
    layout: Layout,
    constraints: Constraints,
    points: Array,
    rng: np.random.Generator,
) -> Problem:
    """Finds a start if there is none, learns what the function returns, and traces it."""
    model = function.model(layout)
    native = native_target(function, layout)
    calls = 0

    def returned_at(point: Array) -> Any:
        nonlocal calls
        calls += 1
        if native is not None:
            return native(point[None])[0, layout.size]
        return call(model, point[None] if function.vectorized else point)

    if len(points):
        points = moved_inside(points, layout, constraints)
        returned = returned_at(points[0])
        require_finite(read_values(split(returned)[0], 1), points, layout)
    else:
        point, returned = first_finite(returned_at, candidates(layout, constraints, rng))
        points = point[None]

    extras = NO_EXTRAS if native else extras_layout(returned, batched=function.vectorized)
    if shared := extras.shapes.keys() & layout.shapes.keys():
        raise ValueError(
            f"extra outputs need names of their own, but {sorted(shared)} are parameters"
        )
    problem = Problem(
        layout=layout,
        constraints=constraints,
        points=points,
        extras=extras,
        plain=native
        or python_target(model, extras, vectorized=function.vectorized, gradient=function.gradient),
        evaluations=calls,
        thread_safe=not is_compiled(function.log_prob),
        at_once=None if function.vectorized else 1,
    )
    return problem if native else with_trace(problem, function, model)


def native_target(function: Function, layout: Layout) -> Target | None:
    if function.own_layout is not None:
        return function.log_prob.target
    return pointer_target(function.log_prob, layout.size) if function.is_native else None


def with_trace(problem: Problem, function: Function, model: Model) -> Problem:
    given = "gradient= was given"
    if function.vectorized:
        return replace(problem, reason=given if function.gradient else "vectorized=True")
    if function.native is False or function.gradient is not None:
        problem = replace(problem, reason=given if function.gradient else "native=False")
    # Even a function that is to be called as Python is read, for its box prior.
    if problem.reason and not function.has_prior:
        return problem
    traced = trace_model(model, problem.points[0], problem.extras)
    problem = replace(problem, traced=traced)
    if problem.reason or traced.target is not None:
        return problem
    if function.native:
        raise NativeFailure(traced.reason)
    return problem.called_as_python(str(traced.reason))


def moved_inside(points: Array, layout: Layout, constraints: Constraints) -> Array:
    """A start on a bound, where densities are often zero or infinite, is moved just inside."""
    on_bound = ((points == constraints.low) | (points == constraints.high)).any()
    if not on_bound and not constraints.simplexes():
        return points
    space = Space(layout, constraints, smooth_box(constraints, points[0]))
    return space.to_parameters(space.to_free(points))


def require_finite(values: Array, points: Array, layout: Layout) -> None:
    for i in np.flatnonzero(~np.isfinite(values)):
        advice = (
            "the function must never return +inf" if values[i] > 0 else "start where it is finite"
        )
        raise ValueError(
            f"the log-probability is {values[i]} at the starting point "
            f"{layout.describe(points[i])}: {advice}"
        )


def first_finite(returned_at: Callable[[Array], Any], points: Iterable[Array]) -> tuple[Array, Any]:
    failure, returns = None, 0
    for attempt, point in enumerate(points):
        try:
            with np.errstate(all="ignore"):
                returned = returned_at(point)
        except Exception as error:
            if attempt >= 100 and not returns:
                raise  # it fails everywhere: a mistake in the function, not a poor point
            failure = error
            continue
        returns += 1
        if np.isfinite(read_values(split(returned)[0], 1)[0]):
            return point, returned
    raise ValueError(
        f"the log-probability is not finite at any of {MOST_TRIES:,} points within the bounds; "
        "give a starting point x0, or narrower bounds"
    ) from failure
