"""Python's data model: attributes, items, operators and iteration, on any kind of value.

No code of the user's is ever executed. Where Python would call some, it is interpreted.
"""

import ast
import collections
import enum
import functools
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Raised, Refusal, Unusable
from fastmcmc.tracing.language.callables import Bound, Method, Scope, Super
from fastmcmc.tracing.language.outside import MAPPINGS, MISSING, Outside, read_item, read_member
from fastmcmc.tracing.library import members
from fastmcmc.tracing.library.frames import assign_column, current_frame, is_frame
from fastmcmc.tracing.library.registry import call_on_constants
from fastmcmc.tracing.library.shapes import length
from fastmcmc.tracing.library.stand_ins import StandIn
from fastmcmc.tracing.purity import SCALARS, is_library_module, is_pandas
from fastmcmc.tracing.values import arrays
from fastmcmc.tracing.values.control import Control
from fastmcmc.tracing.values.traced import (
    Traced,
    concrete,
    current_form,
    describe,
    is_constant_data,
    pinned,
    with_fixed_length,
)

MAX_STEPS = 500_000  # statements and passes of loops, on one path
CONTAINERS = frozenset({list, tuple, set, frozenset, *MAPPINGS})
_VIEWS = frozenset(
    type(getattr(kind(), name)())
    for kind in (dict, collections.OrderedDict)
    for name in ("keys", "values", "items")
)
_ARRAYS = (Traced, np.ndarray, np.recarray)
_PLAIN_LOOKUPS = (
    object.__getattribute__,
    tuple.__getattribute__,
    dict.__getattribute__,
    types.SimpleNamespace.__getattribute__,
)
_FIELD = type(collections.namedtuple("Named", "field").field)  # type: ignore[attr-defined]
_PASSES_TO_ESTIMATE = 50
NO_SITE = ast.Pass()  # of a call from a function without source, where all branches are guards


def is_data(value: Any) -> bool:
    """Whether operations on it are those of a builtin type or a numerical library."""
    kind = type(value)
    if kind in SCALARS or kind in _ARRAYS or kind in CONTAINERS or kind in _VIEWS or kind is slice:
        return True
    if kind is Unusable:
        raise value.signal
    return not isinstance(value, type | enum.Enum) and is_constant_data(value)


def usable(value: Any) -> Any:
    if type(value) is Unusable:
        raise value.signal
    return value


class Objects:
    def __init__(self, outside: Outside, nodes: graph.Graph, guarded: set[Any]) -> None:
        self.outside, self.nodes = outside, nodes
        self.guarded = guarded  # the conditionals that must not become selects
        self.control = Control(outside)
        self.scopes: list[Scope] = []
        self.flipped: Any = None  # a condition to take the other way
        self.decided: set[Any] = set()
        self.site: ast.AST = NO_SITE  # the call that is being made
        self.steps = 0
        self.instances: dict[int, tuple[Any, int]] = {}  # made during the run, and when

    def call(self, function: Any, args: Any, kwargs: Any = None, is_last: bool = False) -> Any:
        raise NotImplementedError

    def step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise Refusal(f"it takes more than {MAX_STEPS:,} steps of Python")

    def class_attribute(self, kind: type, name: str, after: type | None = None) -> Any:
        order = kind.__mro__
        for base in order[order.index(after) + 1 :] if after else order:
            if base.__module__ == "builtins":
                value = base.__dict__.get(name, MISSING)
            else:
                value = self.outside.read(_read_class, base, name)
            if value is not MISSING:
                return value
        return MISSING

    def call_special(self, owner: Any, name: str, *args: Any) -> Any:
        if isinstance(owner, StandIn) and name in owner.methods:
            return owner.call(name, args, {})
        method = self.class_attribute(type(owner), name)
        if method is MISSING:
            raise Refusal(f"a {describe(owner)} has no {name} that is traced")
        return self.call(method, (owner, *args))

    def get_attribute(self, owner: Any, name: str) -> Any:
        owner = current_frame(owner)
        kind = type(owner)
        if kind is types.ModuleType:
            if is_library_module(owner.__name__):
                value = getattr(owner, name, MISSING)
                value = value if callable(value) or value is MISSING else self.outside.adopt(value)
            else:
                value = self.outside.read(read_item, vars(owner), name)
        elif kind in CONTAINERS or kind in _VIEWS or kind is str or kind is np.ufunc:
            value = Method(owner, name) if hasattr(owner, name) else MISSING
        elif isinstance(owner, StandIn):
            value = Method(owner, name) if name in owner.methods else owner.attribute(name)
        elif is_data(owner):
            value = members.get_attribute(owner, name, Method)
        elif isinstance(owner, enum.Enum):
            value = self.outside.adopt(getattr(owner, name)) if name in ("name", "value") else None
            value = self._of_instance(owner, name) if value is None else value
        elif name in ("__class__", "__name__") and kind is not Super:
            value = getattr(owner, name, MISSING)
        elif isinstance(owner, type):
            value = self._bind(self.class_attribute(owner, name), None, owner)
        elif kind is Super:
            instance = owner.instance
            of = instance if isinstance(instance, type) else type(instance)
            found = self.class_attribute(of, name, owner.after)
            value = self._bind(found, None if of is instance else instance, of)
        else:
            value = self._of_instance(owner, name)
        if value is MISSING:
            raise Raised(AttributeError(f"a {describe(owner)} has no attribute {name!r}"))
        return usable(value)

    def _of_instance(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        is_own = kind.__module__ == Scope.__module__ or isinstance(owner, BaseException)
        is_plain = kind.__getattribute__ in _PLAIN_LOOKUPS or kind is types.FunctionType
        if is_own or not is_plain:
            raise Refusal(f"the attribute {name!r} of a {describe(owner)} is not traced")
        is_local = id(owner) in self.instances
        if name == "__dict__" and is_local:
            return vars(owner)
        found = self.class_attribute(kind, name)
        if not hasattr(type(found), "__set__") and kind.__dictoffset__:
            state = object.__getattribute__(owner, "__dict__")
            value = (
                state.get(name, MISSING) if is_local else self.outside.read(read_item, state, name)
            )
            if value is not MISSING:
                return value
        if found is MISSING and self.class_attribute(kind, "__getattr__") is not MISSING:
            return self.call_special(owner, "__getattr__", name)
        if type(found) is functools.cached_property and is_local:
            value = self.call(found.func, (owner,))
            self.store_attribute(owner, name, value)
            return value
        return self._bind(found, owner, kind)

    def _bind(self, found: Any, instance: Any, owner: type) -> Any:
        """The descriptor protocol."""
        kind = type(found)
        if kind is staticmethod:
            return found.__func__
        if kind is classmethod:
            return Bound(found.__func__, (owner,))
        if instance is None or not hasattr(kind, "__get__"):
            return found
        if kind is property:
            return self.call(found.fget, (instance,))
        if kind is _FIELD:
            return found.__get__(instance)
        if kind is types.MemberDescriptorType:
            if id(instance) in self.instances:
                return read_member(instance, found.__name__)
            return self.outside.read(read_member, instance, found.__name__)
        if callable(found):
            return Bound(found, (instance,))
        return self.call_special(found, "__get__", instance, owner)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if type(owner) is types.ModuleType and not is_library_module(owner.__name__):
            return self.store_outside(vars(owner), name, value)
        if is_data(owner) or isinstance(owner, type | types.ModuleType | StandIn):
            raise Refusal(f"it sets the attribute {name!r} of a {describe(owner)}")
        if type(self.class_attribute(type(owner), "__setattr__")) is types.FunctionType:
            return self.call_special(owner, "__setattr__", name, value)
        if (
            type(owner).__setattr__ not in (object.__setattr__, types.SimpleNamespace.__setattr__)
            and type(owner) is not types.FunctionType
        ):
            raise Refusal(f"it sets the attribute {name!r} of a {describe(owner)}")
        self.store_attribute(owner, name, value)

    def store_attribute(self, owner: Any, name: str, value: Any) -> None:
        """What `object.__setattr__` does."""
        found, local = self.class_attribute(type(owner), name), self.instances.get(id(owner))
        if type(found) is property:
            self.call(found.fset, (owner, value))
        elif type(found) is types.MemberDescriptorType:
            if local is None:
                return self.store_outside(owner, name, value)
            self.control.before_unconditional_change(local[1])
            found.__set__(owner, value)
        elif hasattr(type(found), "__set__"):
            self.call_special(found, "__set__", owner, value)
        elif local is None:
            self.store_outside(vars(owner), name, value)
        else:
            self.control.before_changing(vars(owner), local[1])
            vars(owner)[name] = value

    def store_outside(self, owner: Any, key: Any, value: Any) -> None:
        self.control.before_unconditional_change(0)
        self.outside.write(owner, key, value)

    def before_changing(self, container: Any) -> None:
        if self.outside.original(container) is not None:
            raise Refusal(f"it changes a {describe(container)} that outlives the call")
        self.control.before_changing(container, self.control.birth(container))

    def key(self, key: Any) -> Any:
        """A key or an index of a builtin container."""
        if type(key) is slice:
            return slice(pinned(key.start), pinned(key.stop), pinned(key.step))
        return tuple(map(self.key, key)) if type(key) is tuple else pinned(key)

    def get_item(self, owner: Any, key: Any, *, is_kept: bool = True) -> Any:
        kind = type(owner)
        if kind in _ARRAYS:
            return arrays.get_item(owner, key, is_kept=is_kept)
        if kind in CONTAINERS or kind is str or kind is range or isinstance(owner, tuple):
            key = self.key(key)
            if kind is collections.defaultdict and key not in owner:
                self.before_changing(owner)
                owner[key] = self.call(owner.default_factory, ())
            try:
                item = usable(owner[key])
            except LookupError as error:
                raise Raised(error) from None
            return self.control.made(item) if type(key) is slice else item
        owner = current_frame(owner)
        if is_data(owner):
            return members.get_item(owner, key)
        return self.call_special(owner, "__getitem__", key)

    def set_item(self, owner: Any, key: Any, value: Any) -> None:
        kind = type(owner)
        if kind in _ARRAYS:
            arrays.set_item(owner, key, value)
        elif kind is list or kind in MAPPINGS:
            key, original = self.key(key), self.outside.original(owner)
            if original is None or type(key) is slice:
                self.before_changing(owner)
            else:
                self.store_outside(original, range(len(owner))[key] if kind is list else key, value)
            owner[key] = list(self.iterate(value)) if type(key) is slice else value
        elif is_frame(owner):
            original = self.outside.original(owner)
            if original is None:
                self.control.before_unconditional_change(self.control.birth(owner))
            else:
                self.store_outside(original, self.key(key), value)
            assign_column(owner, key, value)
        elif is_data(owner):
            raise Refusal(f"assignment to the items of a {describe(owner)} is not traced")
        else:
            self.call_special(owner, "__setitem__", key, value)

    def iterate(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if kind in _ARRAYS:
            value = with_fixed_length(value)
            if is_pandas(concrete(value)):
                value = members.call_method(value, "tolist", (), {})
                return iter(value)
            count = call_on_constants(len, (concrete(value),), {})
            items = map(functools.partial(arrays.get_item, value), range(count))
            return self._watched(items, count)
        if isinstance(value, Iterator):  # outside ones are unusable, so this run made it
            self.control.before_unconditional_change(self.control.birth(value))
            return value
        value = current_frame(value)
        if is_data(value) or isinstance(value, tuple | enum.EnumType):
            return self._watched(call_on_constants(iter, (value,), {}), operator.length_hint(value))
        return self.iterate(self.call_special(value, "__iter__"))

    def _watched(self, items: Iterator[Any], count: int) -> Iterator[Any]:
        return items if count < 20 * _PASSES_TO_ESTIMATE else self._estimating(items, count)

    def _estimating(self, items: Iterator[Any], count: int) -> Iterator[Any]:
        """Give up on a long loop as soon as its first passes show that it is past a limit."""
        steps, nodes, times = self.steps, len(self.nodes), count / _PASSES_TO_ESTIMATE
        for done, item in enumerate(items):
            if done == _PASSES_TO_ESTIMATE:
                too_large = (len(self.nodes) - nodes) * times > graph.node.MAX_NODES
                if too_large or (self.steps - steps) * times > MAX_STEPS:
                    raise Refusal(f"a loop of {count:,} passes is too long to trace")
            yield item

    def length(self, value: Any) -> Any:
        if type(value) is Traced:
            return length(value)
        if is_data(value) or isinstance(value, tuple):
            return call_on_constants(len, (value,), {})
        return self.call_special(value, "__len__")

    def test(self, value: Any) -> Any:
        """The truth of a value: a bool, or a traced one."""
        if type(value) is bool:
            return value
        value = current_form(value)
        if type(value) is Traced:
            return members.truth(with_fixed_length(value))
        if is_data(value) or isinstance(value, tuple):
            return call_on_constants(bool, (value,), {})
        for name in "__bool__", "__len__":
            if self.class_attribute(type(value), name) is not MISSING:
                return self.test(self.call_special(value, name))
        return True

    def decide(self, value: Any, *, else_raises: bool = False) -> bool:
        """The truth of a value, as a guard if it depends on the parameters."""
        truth = self.test(value)
        if type(truth) is not Traced:
            return truth
        self.control.must_be_live()
        holds = truth.value != (truth.symbol is self.flipped)
        self.decided.add(truth.symbol)
        self.control.assume(truth.symbol, holds, else_raises=else_raises)
        return holds

    def import_module(self, name: str) -> Any:
        if name not in sys.modules:
            raise Refusal(f"it imports {name}")
        return sys.modules[name]


def _read_class(kind: type, name: str) -> Any:
    return kind.__dict__.get(name, MISSING)
