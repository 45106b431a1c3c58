"""Steepest descent, as in Boyd and Vandenberghe (2004), "Convex optimization", chapter 9."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array, as_count, as_positive
from fastmcmc.engine import Engine
from fastmcmc.optimize.objective import solve, value_and_gradient
from fastmcmc.parameters.space import Space

SUFFICIENT = 0.3  # of the fall that the slope promises; backtracking halves a step that gives less
DIFFERENCE = 6e-6  # of a coordinate's size: the cube root of the rounding error
ROUNDING = 4 * np.finfo(float).eps
LONGEST = 1e150  # a move beyond this means that there is no minimum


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
        tolerance: Stop once the gradient's length is this share of what it was at `x0`.
        maximize: Go uphill instead.
        native: As for `fastmcmc.sample`.

    Returns:
        SciPy's `OptimizeResult`, with `x`, `fun`, `jac`, `nit`, `nfev`, `success` and `message`.
        `path` holds every point from `x0` on, `path_values` the values there, and `steps` the
        step that each move took.
    """
    if not isinstance(step, str):
        step = as_positive(step, "step")
    elif step not in ("backtracking", "exact"):
        raise ValueError(f'step must be "backtracking", "exact" or a number, got {step!r}')
    max_steps = as_count(max_steps, "max_steps", least=0)
    tolerance = as_positive(tolerance, "tolerance") if tolerance != 0 else 0
    if x0 is None:
        raise ValueError("gradient_descent needs a starting point x0")
    sign = -1.0 if maximize else 1.0

    def job(engine: Engine, space: Space, starts: Array) -> tuple[Any, Array]:
        if len(starts) > 1:
            raise ValueError(f"x0 must be one point, got {len(starts)}")
        sites, steps, success, message = descend(
            Landscape(engine, sign), starts[0], step, max_steps, tolerance
        )
        path, unpack = np.array([site.position for site in sites]), space.layout.unpack
        result = scipy.optimize.OptimizeResult(
            x=unpack(path[-1].copy()),
            fun=sign * sites[-1].value,
            jac=unpack(sign * sites[-1].gradient),
            nit=len(steps),
            nfev=engine.evaluations,
            success=success,
            message=message,
            path=unpack(path),
            path_values=sign * np.array([site.value for site in sites]),
            steps=np.array(steps),
        )
        return result, path[[0, -1]]

    options = {"args": args, "kwargs": kwargs, "gradient": gradient, "native": native}
    return solve(job, x0, None, np.random.default_rng(0), log_prob=f, vectorized=False, **options)


@dataclass(frozen=True, eq=False)
class Site:
    position: Array
    value: float
    gradient: Array


@dataclass(frozen=True)
class Landscape:
    """The function, turned so that the goal is a minimum. It is +inf wherever it is not finite."""

    engine: Engine
    sign: float

    def site(self, position: Array) -> Site:
        steps = DIFFERENCE * np.maximum(np.abs(position), 1)
        value, gradient = value_and_gradient(self.engine, position, steps, tolerant=False)
        finite = np.isfinite(value) and np.isfinite(gradient).all()
        return Site(position, self.sign * value if finite else np.inf, self.sign * gradient)

    def value(self, position: Array) -> float:
        value = self.engine.evaluate(position[None])[0, len(position)]
        return self.sign * value if np.isfinite(value) else np.inf


def descend(
    landscape: Landscape, start: Array, rule: float | str, max_steps: int, tolerance: float
) -> tuple[list[Site], list[float], bool, str]:
    sites = [landscape.site(start)]
    steps: list[float] = []
    if sites[0].value == np.inf:
        raise ValueError(f"the gradient is not finite at x0: it is {sites[0].gradient}")
    small, step = tolerance * np.linalg.norm(sites[0].gradient), 0.5
    while np.linalg.norm((here := sites[-1]).gradient) > small:
        if len(steps) == max_steps:
            return sites, steps, False, f"max_steps ({max_steps}) was reached"
        search = exact_step if rule == "exact" else backtracked_step
        step = search(landscape, here, 2 * step) if isinstance(rule, str) else rule
        position = here.position - step * here.gradient
        if (position == here.position).all():
            if isinstance(rule, str):
                return sites, steps, True, "no step along the gradient improves the value"
            return sites, steps, False, "the step is too short to move the point"
        if (
            not np.abs(position).max() < LONGEST
            or (site := landscape.site(position)).value == np.inf
        ):
            advice = "there may be no optimum" if isinstance(rule, str) else "try a shorter step"
            return sites, steps, False, f"the next point, or its value, is out of range; {advice}"
        sites.append(site)
        steps.append(step)
    return sites, steps, True, "the gradient has vanished"


def backtracked_step(landscape: Landscape, here: Site, step: float) -> float:
    """The first of `step`, `step` / 2, ... that meets Armijo's condition; 0 if none can."""
    slope = here.gradient @ here.gradient
    while 0 < step * slope > ROUNDING * abs(here.value):
        value = landscape.value(here.position - step * here.gradient)
        if value <= here.value - SUFFICIENT * step * slope:
            return step
        step /= 2
    return 0.0


def exact_step(landscape: Landscape, here: Site, step: float) -> float:
    """Where the slope along the line turns: a root has twice the digits that a minimum has."""

    def at(step: float) -> tuple[float, float]:
        site = landscape.site(here.position - step * here.gradient)
        return site.value, -float(site.gradient @ here.gradient)

    if (step := backtracked_step(landscape, here, step)) == 0:
        return 0.0
    short, long, lowest = 0.0, np.inf, here.value
    while step * np.abs(here.gradient).max() < 2 * LONGEST and short < step < long:
        value, slope = at(step)
        if value < np.inf and slope >= 0:
            root = scipy.optimize.brentq(lambda t: at(t)[1], short, step, xtol=1e-300, disp=False)
            if landscape.value(here.position - root * here.gradient) <= lowest:
                return root
            long = min(step, root)  # that was a minimum beyond a hump
        elif value > lowest:
            long = step
        else:
            short, lowest = step, value
        step = 2 * step if long == np.inf else (short + long) / 2
    return step if long == np.inf else short
