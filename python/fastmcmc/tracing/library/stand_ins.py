"""Objects of the libraries, in a form that can hold or be given traced values."""

from collections.abc import Callable
from typing import Any

from fastmcmc.tracing.errors import Refusal


class StandIn:
    """Takes the place of one library object. `call` carries out any of its `methods`."""

    methods: frozenset[str] = frozenset()

    def attribute(self, name: str) -> Any:
        raise Refusal(f"the attribute {name!r} of a {type(self).__name__} is not traced")

    def call(self, name: str, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


# Each gives the stand-in for a real object of the library that it knows, and otherwise None.
ADAPTERS: list[Callable[[Any], StandIn | None]] = []
