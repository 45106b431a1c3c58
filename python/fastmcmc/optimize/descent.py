"""Steepest descent, with its path."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array, as_count, as_positive
from fastmcmc.engine import Engine
from fastmcmc.optimize.objective import solve
from fastmcmc.parameters.space import Space
from fastmcmc.targets.functions import call, read_gradient
from fastmcmc.targets.model import Model
from mcmc_core.optimize.descent import Descent, Ending, Rule
from mcmc_core.optimize.differences import Differences
from mcmc_core.targets.tolerant import TolerantTarget

DIFFERENCE = 6e-6  # of a coordinate's size: the cube root of the rounding error
SEARCHES = {"backtracking": Rule.BACKTRACKING, "exact": Rule.EXACT}


def gradient_descent(
    f: Callable[..., Any],
    x0: Any,
    *,
    gradient: Callable[..., Any] | None = None,
    step: float | str = "backtracking",
    max_steps: int = 10_000,
    tolerance: float = 1e-8,
    maximize: bool = False,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    native: bool | None = None,
) -> scipy.optimize.OptimizeResult:
    """Minimise `f(x, *args, **kwargs)` by moving to `x - step * gradient`, and keep the path.

    This is the textbook method, which zigzags in narrow valleys. `find_modes` is the quick one.

    Args:
        x0: A point, or a dict of scalars and arrays, in which case `f` gets a dict.
        gradient: Called as `f` is. Without it, the gradient is derived from a trace of `f` or,
            failing that, from central differences.
        step: A fixed number; "exact", the step that minimises `f` along the line; or
            "backtracking", which halves a trial step until `f` falls by enough. The first trial is
            1, and each later one is twice the last step.
        tolerance: Stop once the gradient's length is this share of what it was at `x0`, and of
            the larger of 1 and |f|.
        maximize: Go uphill instead.
        native: As for `fastmcmc.sample`.

    Returns:
        SciPy's `OptimizeResult`, with `x`, `fun`, `jac`, `nit`, `nfev`, `success` and `message`.
        `path` holds every point from `x0` on, `path_values` the values there, and `steps` the
        step that each move took.
    """
    if not isinstance(step, str):
        rule, first_step = Rule.FIXED, as_positive(step, "step")
    elif step in SEARCHES:
        rule, first_step = SEARCHES[step], 1.0
    else:
        raise ValueError(f'step must be "backtracking", "exact" or a number, got {step!r}')
    max_steps = as_count(max_steps, "max_steps", least=0)
    tolerance = as_positive(tolerance, "tolerance") if tolerance != 0 else 0
    if x0 is None:
        raise ValueError("gradient_descent needs a starting point x0")

    def job(engine: Engine, space: Space, starts: Array) -> tuple[Any, Array]:
        if len(starts) > 1:
            raise ValueError(f"x0 must be one point, got {len(starts)}")
        target = engine.target.fork(1)
        differences = Differences(TolerantTarget(target, engine.fatal))
        given = Model(gradient, space.layout, tuple(args), kwargs or {}) if gradient else None
        size = target.dimension

        def gradient_at(row: Array) -> Array:
            point = row[:size]
            if given is None:
                return differences(row, DIFFERENCE * np.maximum(np.abs(point), 1))
            return read_gradient(call(given, point), space.layout, point.shape)

        # Asked for the user's gradient, the target would call `f` again at a point just tried.
        is_own = target.has_gradient and not callable(gradient)
        descent = Descent(target, None if is_own else gradient_at, starts[0], -1 if maximize else 1)
        require_usable(descent)
        ending = descent.run(rule, first_step, min(max_steps, 2**62), tolerance)
        record, unpack = descent.path, space.layout.unpack
        path = record[:, :-2].copy()
        result = scipy.optimize.OptimizeResult(
            x=unpack(path[-1].copy()),
            fun=float(record[-1, -2]),
            jac=unpack(descent.gradient),
            nit=len(path) - 1,
            nfev=engine.evaluations + descent.evaluations + differences.evaluations,
            success=ending in (Ending.VANISHED, Ending.LOWEST),
            message=explained(ending, rule, max_steps),
            path=unpack(path),
            path_values=record[:, -2].copy(),
            steps=record[1:, -1].copy(),
        )
        return result, path[[0, -1]]

    options = {"args": args, "kwargs": kwargs, "gradient": gradient, "native": native}
    rng = np.random.default_rng(0)
    return solve(job, x0, None, rng, log_prob=f, vectorized=False, has_prior=False, **options)


def require_usable(descent: Descent) -> None:
    gradient = descent.gradient
    if not np.abs(descent.path[0, :-2]).max() < 1e150:
        raise ValueError("x0 is too large to square; rescale it")
    if not np.isfinite(gradient).all():
        raise ValueError(f"the gradient is not finite at x0: it is {gradient}")
    if gradient.any() and not 1e-280 < descent.slope < np.inf:
        raise ValueError(f"the gradient at x0 is too extreme to square: {gradient}; rescale f")


def explained(ending: Ending, rule: Rule, max_steps: int) -> str:
    if ending == Ending.VANISHED:
        return "the gradient has vanished"
    if ending == Ending.LOWEST:
        return "no step along the gradient improves the value"
    if ending == Ending.SPENT:
        return f"max_steps ({max_steps}) was reached"
    if ending == Ending.OUT_OF_RANGE:
        advice = "try a shorter step" if rule == Rule.FIXED else "there may be no optimum"
        return f"the next point, or its value, is out of range; {advice}"
    if rule == Rule.FIXED:
        return "the step is too short to move the point"
    return (
        "no step improves the value, though the gradient has not vanished: x is at a kink or at "
        "the edge of the domain, or the gradient is wrong, or there may be no optimum"
    )
