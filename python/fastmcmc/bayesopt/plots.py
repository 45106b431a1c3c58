"""Pictures of the surrogate."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.space import Space
from fastmcmc.bayesopt.variables import Categorical, Integer, Variable, plain_choice
from fastmcmc.plotting import plain_text, pyplot

Predict: TypeAlias = Callable[[Array], tuple[Array, Array, Array]]
PANELS_ACROSS = 4


def grid(variable: Variable, count: int) -> Array:
    if isinstance(variable, Categorical):
        return np.arange(float(len(variable.choices)))
    values = (np.geomspace if variable.log else np.linspace)(variable.low, variable.high, count)
    return np.unique(np.rint(values)) if isinstance(variable, Integer) else values


def label(ax: Any, axis: str, space: Space, index: int) -> None:
    variable = space.variables[index]
    ax.set(**{f"{axis}label": plain_text(space.names[index])})
    if isinstance(variable, Categorical):
        names = [plain_text(plain_choice(choice)) for choice in variable.choices]
        getattr(ax, f"set_{axis}ticks")(range(len(names)), names)
    elif variable.log:
        ax.set(**{f"{axis}scale": "log"})


def plot_slices(
    space: Space, predict: Predict, best: Array, value: float, chosen: Sequence[int]
) -> Any:
    across = max(1, min(len(chosen), PANELS_ACROSS))
    down = max(1, math.ceil(len(chosen) / across))
    size = 0.4 + 3 * across, 2.6 * down
    panels = pyplot().subplots(down, across, figsize=size, squeeze=False, layout="constrained")[1]
    for ax in panels.flat[len(chosen) :]:
        ax.remove()
    for ax, index in zip(panels.flat, chosen, strict=False):
        variable = space.variables[index]
        values = grid(variable, 200)
        rows = np.tile(best, (len(values), 1))
        rows[:, index] = values
        middle, low, high = predict(rows)
        if isinstance(variable, Categorical):
            ax.vlines(values, low, high, alpha=0.25, lw=8, label="95% interval")
            ax.plot(values, middle, "C0o", label="estimate")
        else:
            ax.fill_between(values, low, high, alpha=0.25, lw=0, label="95% interval")
            ax.plot(values, middle, "C0", label="estimate")
        ax.plot(best[index], value, "C3*", markersize=10, label="best")
        label(ax, "x", space, index)
    for ax in panels[:, 0]:
        ax.set_ylabel("objective")
    panels[0, 0].legend()
    return panels.flat[: len(chosen)]


def plot_map(
    space: Space, predict: Predict, best: Array, tried: Array, pair: tuple[int, int], ax: Any
) -> Any:
    ax = pyplot().subplots(layout="constrained")[1] if ax is None else ax
    across, up = np.meshgrid(*(grid(space.variables[index], 100) for index in pair))
    rows = np.tile(best, (across.size, 1))
    rows[:, pair] = np.column_stack([across.ravel(), up.ravel()])
    estimates = predict(rows)[0].reshape(across.shape)
    wide = 0 < estimates.min() < estimates.max() / 100
    mesh = ax.pcolormesh(across, up, estimates, shading="nearest", norm="log" if wide else None)
    ax.figure.colorbar(mesh, ax=ax, label="estimate of the objective")
    ax.plot(*tried[:, pair].T, "wo", markeredgecolor="k", markersize=4, label="trials")
    ax.plot(*best[list(pair)], "C3*", markersize=12, label="best")
    label(ax, "x", space, pair[0])
    label(ax, "y", space, pair[1])
    ax.legend()
    return ax
