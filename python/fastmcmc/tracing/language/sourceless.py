"""Functions without source, such as those typed at a prompt.

A copy of the function is run for real, but all that it can reach is a proxy that leads back into
the interpreter. Its branches are all guards.
"""

import dis
import functools
import operator
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, GeneratorType
from typing import Any

from fastmcmc.tracing.errors import Raised, Refusal
from fastmcmc.tracing.language.callables import Scope
from fastmcmc.tracing.language.expressions import Expressions
from fastmcmc.tracing.language.objects import NO_SITE
from fastmcmc.tracing.language.outside import (
    MISSING,
    read_builtin,
    read_cell,
    read_item,
    read_member,
)
from fastmcmc.tracing.language.source import nested_code
from fastmcmc.tracing.library.ufuncs import OPERATORS
from fastmcmc.tracing.purity import SCALARS, words
from fastmcmc.tracing.values.traced import pinned

_FORBIDDEN = words(
    "STORE_GLOBAL DELETE_GLOBAL DELETE_DEREF IMPORT_NAME LOAD_BUILD_CLASS PUSH_EXC_INFO "
    "MATCH_CLASS MATCH_SEQUENCE MATCH_MAPPING"
)
_IN_PLACE = words("add sub mul truediv floordiv mod pow matmul and or xor")


@functools.lru_cache(maxsize=256)
def _outside_names(code: CodeType) -> frozenset[str]:
    """The globals that it reads, once its bytecode has been found harmless."""
    names = set()
    for part in nested_code(code):
        for step in dis.get_instructions(part):
            is_outside = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
            is_special = step.opcode in dis.hasname and step.argval.startswith("__")
            if step.opname in _FORBIDDEN or is_outside or is_special:
                raise Refusal("it has no source, and is not simple enough to trace without")
            if step.opname == "LOAD_GLOBAL":
                names.add(step.argval)
    return frozenset(names)


class _Boundary:
    """Turns the interpreter's values into what the copy of the function sees, and back."""

    def __init__(self, run: Expressions) -> None:
        self.run = run
        self.proxies: dict[int, _Proxy] = {}
        self.namespace: dict[str, Any] = {"__builtins__": {}}

    def outward(self, value: Any) -> Any:
        if type(value) in SCALARS and not hasattr(value, "dtype"):
            return value
        if type(value) is tuple:
            return tuple(map(self.outward, value))
        return self.proxies.setdefault(id(value), _Proxy(self, value))

    def inward(self, value: Any) -> Any:
        kind = type(value)
        if kind is _Proxy:
            return object.__getattribute__(value, "held")[1]
        if kind in SCALARS:
            return value
        if kind is tuple:
            return tuple(map(self.inward, value))
        if kind is slice:
            return slice(*self.inward((value.start, value.stop, value.step)))
        if kind is GeneratorType:
            return self.run.control.made(map(self.inward, value))
        if kind is list:
            return self.run.outside.lend(list(map(self.inward, value)))
        if kind is dict:
            return self.run.outside.lend({key: self.inward(item) for key, item in value.items()})
        raise Refusal(f"it has no source, and passes on a {kind.__name__}")


def _forward(action: Any) -> Any:
    def method(proxy: "_Proxy", /, *args: Any, **kwargs: Any) -> Any:
        boundary, value = object.__getattribute__(proxy, "held")
        boundary.run.site = NO_SITE
        named = {name: boundary.inward(item) for name, item in kwargs.items()}
        return boundary.outward(action(boundary.run, value, *boundary.inward(args), **named))

    return method


class _Proxy:
    __slots__ = ("held",)

    def __init__(self, boundary: _Boundary, value: Any) -> None:
        object.__setattr__(self, "held", (boundary, value))

    def __iter__(self) -> Iterator[Any]:
        boundary, value = object.__getattribute__(self, "held")
        return map(boundary.outward, boundary.run.iterate(value))

    def _refuse(self, *_: Any) -> Any:
        raise Refusal("it has no source, and uses a value as text or as a key")

    __repr__ = __format__ = __hash__ = __float__ = _refuse
    __getattribute__ = _forward(lambda run, value, name: run.get_attribute(value, name))
    __setattr__ = _forward(lambda run, value, *args: run.set_attribute(value, *args))
    __getitem__ = _forward(lambda run, value, key: run.get_item(value, key))
    __setitem__ = _forward(lambda run, value, *args: run.set_item(value, *args))
    __call__ = _forward(lambda run, value, /, *args, **kwargs: run.call(value, args, kwargs))
    __bool__ = _forward(lambda run, value: run.decide(value))
    __contains__ = _forward(lambda run, value, item: run.contains(value, item))
    __index__ = _forward(lambda run, value: operator.index(pinned(value)))


def _install(function: Any) -> None:
    name = function.__name__.rstrip("_")
    actions: dict[str, Any] = {
        name: lambda run, a, *b: run.binary(function, a, *b) if b else run.unary(function, a)
    }
    if name in _IN_PLACE:
        actions[f"r{name}"] = lambda run, a, b: run.binary(function, b, a)
        actions[f"i{name}"] = lambda run, a, b: run.in_place(function, a, b)
    for special, action in actions.items():
        setattr(_Proxy, f"__{special}__", _forward(action))


for _function in OPERATORS:
    _install(_function)


def run(interpreter: Expressions, function: FunctionType, args: Any, kwargs: Any) -> Any:
    code, read, boundary = function.__code__, interpreter.outside.read, _Boundary(interpreter)
    nobody: frozenset[str] = frozenset()
    interpreter.scopes.append(
        Scope({}, nobody, nobody, None, function, 0, line=code.co_firstlineno)
    )
    for name in _outside_names(code):
        value = read(read_item, function.__globals__, name)
        value = read_builtin(function, name) if value is MISSING else value
        if value is not MISSING:
            boundary.namespace[name] = boundary.outward(value)
    cells = tuple(
        CellType(boundary.outward(read(read_cell, cell, name)))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
    )
    defaults = boundary.outward(read(read_member, function, "__defaults__"))
    twin = FunctionType(code, boundary.namespace, None, defaults, cells)
    named = (read(read_member, function, "__kwdefaults__") or {}) | kwargs
    try:
        result = twin(
            *map(boundary.outward, args), **{k: boundary.outward(v) for k, v in named.items()}
        )
    except Raised:
        interpreter.scopes.pop()
        raise
    if type(result) is GeneratorType:
        raise Refusal("it calls a generator function")
    interpreter.scopes.pop()
    return boundary.inward(result)
