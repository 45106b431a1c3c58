"""Whether an earlier result may be continued."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.constraints import Constraints
from fastmcmc.parameters.layout import Layout
from fastmcmc.problem import Problem
from fastmcmc.result.result import Result
from fastmcmc.sampling.options import Options

SOLVER_NOISE = 0.01  # a change in log-probability below this is no change of model
CHECKED_DRAWS, BOXED_DRAWS = 8, 2000
UNREADABLE = (
    "cannot resume: the earlier run's draws can be read, but its tuning state cannot. Use the "
    "release of fastmcmc that wrote it"
)


class ResumeError(ValueError):
    """The earlier run is not the one that is now asked for."""


def same_settings(one: Any, other: Any) -> bool:
    """Equality of kernels and the like. Functions cannot be compared, so they count as equal."""
    if callable(one) or callable(other):
        return True
    if is_dataclass(one) or is_dataclass(other):
        names = [field.name for field in fields(one)] if type(one) is type(other) else None
        return names is not None and all(
            same_settings(getattr(one, name), getattr(other, name)) for name in names
        )
    if isinstance(one, dict) and isinstance(other, dict):
        return list(one) == list(other) and same_settings(list(one.values()), list(other.values()))
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(same_settings, one, other))
    return np.array_equal(one, other)


def require_same_run(
    earlier: Result, layout: Layout, constraints: Constraints, kernel: Any, options: Options
) -> None:
    chains, draws = earlier.table.shape[:2]
    if draws and earlier.state is None:
        raise ResumeError(UNREADABLE)
    stored = earlier.space.constraints
    narrowed = constraints.within(*earlier.space.box) if layout == earlier.layout else constraints
    differences = {
        "parameters": layout != earlier.layout,
        "bounds": not same_settings(narrowed, stored),
        "number of chains": options.chains != chains,
        "thinning": earlier.thin % options.thin != 0,
        "kernel": earlier.state is not None and not same_settings(kernel, earlier.state.kernel),
    }
    for what, differs in differences.items():
        if differs:
            raise ResumeError(f"cannot resume: the earlier run differs in its {what}")
    if options.draws and options.draws < draws:
        raise ResumeError(
            f"draws counts the {draws:,} that the earlier run has already, so it must be at least "
            f"that; got {options.draws:,}"
        )


def require_same_box(earlier: Result, problem: Problem) -> None:
    """A box prior can move and leave the values at the stored draws as they were."""
    known, stored = problem.known_constraints, earlier.space.constraints
    moved = (known.low < stored.low) | (known.high > stored.high)
    if earlier.table.size:
        draws = earlier.draws[:, :: max(1, earlier.log_prob.size // BOXED_DRAWS)]
        moved |= ((draws < known.low) | (draws > known.high)).any(axis=(0, 1))
    for i in np.flatnonzero(moved):
        raise ResumeError(
            f"cannot resume: the bounds of {problem.layout.labels[i]} have changed, to "
            f"({known.low[i]:g}, {known.high[i]:g}). Start a new run"
        )


def require_same_density(earlier: Result, problem: Problem, examples: Array | None) -> int:
    """Compares stored values with fresh ones, and returns how many it evaluated.

    `examples` are rows that a checkpoint keeps of a run that is still in its search or warm-up.
    """
    chains, draws = earlier.table.shape[:2]
    if problem.extras != earlier.extras_layout:
        raise ResumeError("cannot resume: the function's extra outputs have changed")
    if draws:
        picks = np.arange(CHECKED_DRAWS)
        rows = earlier.table[picks % chains, (draws - 1) * (picks + 1) // CHECKED_DRAWS]
    elif earlier.state is not None:
        rows = np.array([unit["current"] for unit in earlier.state.units[:CHECKED_DRAWS]])
        rows = rows[:, earlier.space.first_column :]
    elif examples is not None:
        rows = examples
    else:
        return 0
    size = problem.layout.size
    stored, fresh = rows[:, size], problem.plain(rows[:, :size])[:, size]
    for i in np.flatnonzero(~np.isclose(fresh, stored, rtol=1e-9, atol=SOLVER_NOISE)):
        raise ResumeError(
            f"cannot resume: the function or its data has changed. At "
            f"{problem.layout.describe(rows[i])} it gave {stored[i]:.10g}, and now gives "
            f"{fresh[i]:.10g}. Start a new run"
        )
    return len(rows)
