"""A user's function as something to optimise: traced if it can be, with a gradient either way."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine, serial_blas
from fastmcmc.optimize.scales import quietly
from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.reading import read_parameters
from fastmcmc.parameters.space import Space, open_box
from fastmcmc.problem import Function, set_up
from fastmcmc.tracing import NativeFailure

Found = TypeVar("Found")


def solve(
    job: Callable[[Engine, Space, Array], tuple[Found, Array]],
    x0: Any,
    bounds: Any,
    rng: np.random.Generator,
    **function_options: Any,
) -> Found:
    """Run `job(engine, space, starts)` in the parameters' own units, with the bounds as walls.

    The job also returns points at which a traced program must agree with the function. If it does
    not, the job is run again on the function itself.
    """
    function = Function(**function_options)
    layout, constraints, points = read_parameters(x0, bounds, None, function.own_layout)
    for i in np.flatnonzero(~np.isin(constraints.kinds, ["real", "integer"])):
        raise ValueError(
            f"{layout.labels[i]} is in a Simplex() or Ordered(), where a mode depends on the "
            "choice of coordinates; write the function in the ones you mean, with plain bounds"
        )
    problem = set_up(function, layout, constraints, points, rng)

    def attempt(target: Any, walls: Constraints, traced: Any) -> Found:
        space = Space(layout, walls, open_box(layout.size))
        with Engine(space.wrap(target), fatal=(NativeFailure,)) as engine, serial_blas(target):
            engine.evaluations = problem.evaluations
            with quietly():
                found, witnesses = job(engine, space, problem.points)
            if traced is not None:
                traced.verify(target(witnesses))
        return found

    known = problem.known_constraints
    # A branch of the function may well exclude the bound itself.
    walls = Constraints(
        known.kinds,
        np.where(known.low > constraints.low, np.nextafter(known.low, np.inf), known.low),
        np.where(known.high < constraints.high, np.nextafter(known.high, -np.inf), known.high),
    )
    walls = known if (known.kinds == "integer").any() else walls
    try:
        return attempt(problem.target, walls, problem.traced if problem.is_traced else None)
    except NativeFailure as failure:
        if function.native:
            raise
        return attempt(problem.called_as_python(str(failure)).plain, constraints, None)
