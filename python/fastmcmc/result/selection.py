"""From the names that a user asks for to labelled draws of scalars."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.notices import logger
from fastmcmc.parameters.layout import Layout

if TYPE_CHECKING:
    from fastmcmc.result.result import Result

Names: TypeAlias = str | Sequence[str] | Mapping[str, Any] | None

DEFAULT_PANELS = 12
MOST_PANELS, MOST_PAIRED = 100, 25


def require_draws(result: "Result") -> None:
    if not result.table.shape[1]:
        how = f"stopped ({result.stop_reason})" if result.stop_reason else "was still"
        raise ValueError(f"there are no draws: the run {how} in warm-up")


def columns(result: "Result", names: Names, *, pairs: bool = False) -> dict[str, Array]:
    """An array (chain, draw) for each label."""
    require_draws(result)
    if names is None:
        names = result.names[:DEFAULT_PANELS]
        if len(names) < len(result.names):
            logger.warning(
                "fastmcmc: showing the first %d of %d parameters; choose others with names=",
                len(names),
                len(result.names),
            )
    if not isinstance(names, Mapping):
        others = {"log_prob": result.log_prob, **result.statistics}
        names = {
            name: others[name] if name in others and name not in list(result) else result[name]
            for name in ([names] if isinstance(names, str) else names)
        }
    found: dict[str, Array] = {}
    for name, draws in names.items():
        if np.ndim(draws) < 2:
            raise ValueError(f"{name} must have shape (chain, draw, ...), got {np.shape(draws)}")
        found |= elements(name, np.asarray(draws), 2)
    if not 0 < len(found) <= (most := MOST_PAIRED if pairs else MOST_PANELS):
        raise ValueError(
            f"this plot has room for 1 to {most} quantities, but {len(found)} were named; elements "
            "can be chosen as 'beta[0]'"
        )
    return found


def elements(name: str, array: Array, leading: int) -> dict[str, Array]:
    shape = array.shape[leading:]
    labels = Layout({name: shape}).labels
    return {
        label: array[(..., *index)] for label, index in zip(labels, np.ndindex(shape), strict=True)
    }


def truths(result: "Result", shown: dict[str, Array], given: Any) -> dict[str, float]:
    if given is None:
        return {}
    if hasattr(given, "keys"):
        found: dict[str, Any] = {}
        for name in given.keys():  # noqa: SIM118 (a Series iterates over its values)
            found |= elements(name, as_floats(given[name], f"truths[{name!r}]", finite=False), 0)
        known = {*shown, *result.names, *result.extras_layout.labels}
        if unknown := [label for label in found if label not in known]:
            raise ValueError(f"truths names {unknown}, but the plot shows {list(shown)}")
    else:
        values = as_floats(given, "truths", finite=False).ravel()
        labels = list(shown) if len(values) == len(shown) else result.names
        if len(values) != len(labels):
            raise ValueError(f"truths must have a value for each of {list(shown)}, got {given!r}")
        found = dict(zip(labels, values, strict=True))
    return {label: float(value) for label, value in found.items() if np.isfinite(value)}
