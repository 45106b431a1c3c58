"""Reading what a user's function returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.parameters.layout import Layout


def split(returned: Any) -> tuple[Any, Mapping[str, Any] | None]:
    """The value, and the extra outputs if there are any."""
    if not isinstance(returned, tuple):
        return returned, None
    if len(returned) != 2 or not isinstance(returned[1], Mapping):
        raise TypeError(
            "the function must return a number, or (number, {'name': extra}); got a tuple of "
            f"{', '.join(type(item).__name__ for item in returned)}"
        )
    return returned


def read_values(value: Any, count: int) -> Array:
    """`count` log densities."""
    if value is None or isinstance(value, str | bytes):
        raise TypeError(f"the function must return a log-probability, got {value!r}")
    values = as_floats(value, "the function's value", finite=False)
    if values.size != count:
        wanted = "one number" if count == 1 else f"one number for each of the {count} points"
        hint = " (is a sum missing?)" * (values.size > count)
        raise ValueError(f"the function must return {wanted}, got shape {values.shape}{hint}")
    return values.ravel()


def extras_layout(returned: Any, *, batched: bool = False) -> Layout:
    """The names and shapes of the extra outputs of a call with a finite value."""
    extras = split(returned)[1] or {}
    shapes = {
        name: as_floats(value, f"the extra output {name!r}", finite=False).shape[batched:]
        for name, value in extras.items()
    }
    return Layout(shapes, is_dict=True)


def read_rows(returned: Any, extras: Layout, batch: tuple[int, ...] = ()) -> Array:
    """[value | extras] for one point, or for a `batch` of shape (count,)."""
    value, outputs = split(returned)
    rows = np.zeros((*batch, 1 + extras.size))
    rows[..., 0] = read_values(value, batch[0]) if batch else read_values(value, 1)[0]
    if (outputs or extras.size) and np.isfinite(rows[..., 0]).any():
        if (outputs or {}).keys() != extras.shapes.keys():
            raise ValueError(
                "the function must return the same extra outputs at every point of non-zero "
                f"probability: first {list(extras.shapes)}, now {list(outputs or {})}"
            )
        for name, output in (outputs or {}).items():
            if np.shape(output) != (shape := batch + extras.shapes[name]):
                raise ValueError(
                    f"the extra output {name!r} must keep its shape {shape}, got {np.shape(output)}"
                )
            rows[..., 1:][..., extras.slices[name]] = np.reshape(output, (*batch, -1))
    return rows
