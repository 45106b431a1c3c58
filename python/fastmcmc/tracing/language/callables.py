"""The interpreter's own scopes and callables."""

from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from fastmcmc.tracing.errors import Refusal


@dataclass(slots=True, eq=False)
class Scope:
    """The variables of one call or comprehension. Names beyond its parents are `function`'s."""

    variables: dict[str, Any]
    local: frozenset[str]
    declared_global: frozenset[str]
    parent: "Scope | None"
    function: FunctionType
    born: int
    is_comprehension: bool = False
    is_last: bool = False  # what it returns is what the whole run returns
    finalizers: int = 0
    line: int = 0


@dataclass(slots=True, eq=False)
class Closure:
    """A function: a real one, or one that was defined during the run."""

    definition: Any
    parent: Scope | None
    function: FunctionType
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]

    def bind(self, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
        facts, signature = self.definition.facts, self.definition.args
        names = facts.positional
        variables = dict(zip(names, args, strict=False))
        mismatch = Refusal("a function is called with arguments that do not fit it")
        if signature.vararg:
            variables[signature.vararg.arg] = tuple(args[len(names) :])
        elif len(args) > len(names):
            raise mismatch
        others = {}
        for name, value in kwargs.items():
            if name not in facts.keywords:
                others[name] = value
            elif name in variables:
                raise mismatch
            else:
                variables[name] = value
        if signature.kwarg:
            variables[signature.kwarg.arg] = others
        elif others:
            raise mismatch
        for name, value in zip(names[::-1], self.defaults[::-1], strict=False):
            variables.setdefault(name, value)
        for name, value in self.keyword_defaults.items():
            variables.setdefault(name, value)
        if not (facts.keywords <= variables.keys() and all(name in variables for name in names)):
            raise mismatch
        return variables


@dataclass(slots=True, eq=False)
class Bound:
    """A callable with some of its arguments: a bound method or a `partial`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Method:
    """A method of a builtin or library type."""

    owner: Any
    name: str


@dataclass(slots=True, eq=False)
class Super:
    after: type
    instance: Any


@dataclass(slots=True, eq=False)
class Context:
    """A context manager that changes no value. It swallows the exceptions in `suppressed`."""

    suppressed: tuple[type, ...] = ()
