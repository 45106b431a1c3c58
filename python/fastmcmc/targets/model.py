"""A user's function together with its data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fastmcmc.arguments import Array
from fastmcmc.parameters.layout import Layout


@dataclass(frozen=True)
class Model:
    """`function(parameters, *args, **kwargs)` gives a value, or `(value, {"name": extra})`."""

    function: Callable[..., Any]
    layout: Layout
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, vector: Array) -> Any:
        """What the function returns for a flat point, of which it gets its own copy."""
        return self.function(self.layout.unpack(vector.copy()), *self.args, **self.kwargs)


def joined_model(function: Callable[[Any, Any], Any], layouts: Mapping[str, Layout]) -> Model:
    """Of the parameters of two labelled layouts, end to end. `function` takes each in its form."""
    shapes: dict[str, tuple[int, ...]] = {}
    keys: list[Any] = []
    integers: set[str] = set()
    for label, layout in layouts.items():
        if layout.is_dict:
            keys.append({name: f"{label} {name}" for name in layout.shapes})
            shapes |= {f"{label} {name}": shape for name, shape in layout.shapes.items()}
            integers |= {f"{label} {name}" for name in layout.integers}
        else:
            keys.append(label)
            shapes[label] = (layout.size,)

    def joined(values: dict[str, Any]) -> Any:
        return function(_pick(values, keys[0]), _pick(values, keys[1]))

    return Model(joined, Layout(shapes, True, frozenset(integers)))


def _pick(values: dict[str, Any], keys: Any) -> Any:
    if isinstance(keys, str):
        return values[keys]
    return {name: values[key] for name, key in keys.items()}
