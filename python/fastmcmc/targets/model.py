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
