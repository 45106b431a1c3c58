"""Calls. Whether one is safe is decided before it is made."""

import dataclasses
import functools
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmcmc.tracing.errors import Raised, Refusal
from fastmcmc.tracing.language.callables import Bound, Closure, Method
from fastmcmc.tracing.language.objects import CONTAINERS, is_data, usable
from fastmcmc.tracing.language.operators import Operators
from fastmcmc.tracing.language.outside import MAPPINGS, MISSING, read_member
from fastmcmc.tracing.language.source import find_definition
from fastmcmc.tracing.library import (
    distributions,
    members,
    tables,  # noqa: F401
)
from fastmcmc.tracing.library.reductions import call_ufunc_method
from fastmcmc.tracing.library.registry import RULES, NoRule, call_library, call_on_constants
from fastmcmc.tracing.library.stand_ins import StandIn
from fastmcmc.tracing.library.ufuncs import call_ufunc
from fastmcmc.tracing.purity import (
    is_distribution,
    is_pure,
    is_pure_ufunc,
    is_table,
    library_name,
    words,
)
from fastmcmc.tracing.values.traced import concrete, constant, describe

# Callables that the interpreter carries out itself, as `handler(interpreter, *args, **kwargs)`.
HANDLERS: dict[int, tuple[Any, Callable[..., Any]]] = {}

# Python functions that are interpreted in place of those of a library, mostly by public name.
SUBSTITUTES: dict[str, Callable[..., Any]] = {}

_LIBRARY_KINDS = (types.FunctionType, types.BuiltinFunctionType, type(np.sum), type)
_SLOTS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_CACHED = type(functools.cache(len))
_READING = words("get items keys values copy index count union intersection issubset")
_CHANGING = words("append extend insert pop remove reverse clear update setdefault add discard")


def handles(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def enter(handler: Callable[..., Any]) -> Callable[..., Any]:
        HANDLERS.update({id(function): (function, handler) for function in functions})
        return handler

    return enter


class Calls(Operators):
    def run_closure(self, closure: Closure, args: Any, kwargs: Any, is_last: bool) -> Any:
        raise NotImplementedError

    def run_without_source(self, function: types.FunctionType, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError

    def call(self, function: Any, args: Any, kwargs: Any = None, is_last: bool = False) -> Any:
        """`is_last` says that the result is that of the whole run."""
        kind, kwargs, adopt = type(function), kwargs or {}, self.outside.adopt
        if kind is np.ufunc and is_pure_ufunc(function):
            return self._call_ufunc(function, args, kwargs)
        if kind is Closure:
            return self.run_closure(function, args, kwargs, is_last)
        if kind is Method:
            return self.call_method(function.owner, function.name, args, kwargs)
        if kind is Bound:
            args, kwargs = (*function.args, *args), function.kwargs | kwargs
            return self.call(function.function, args, kwargs, is_last)
        if id(function) in HANDLERS:
            return HANDLERS[id(function)][1](self, *args, **kwargs)
        # The functions of scipy.fft are uarray's objects.
        is_library_kind = isinstance(function, _LIBRARY_KINDS) or kind.__module__ == "uarray"
        if is_library_kind and (name := library_name(function)):
            return self._call_library(name, function, args, kwargs)
        if kind is types.FunctionType:
            return self.call_function(function, args, kwargs, is_last)
        if isinstance(function, type):
            return self._construct(function, args, kwargs)
        # The interpreter has its own forms of the rest, so these come from outside.
        if kind is functools.partial:
            bound = Bound(adopt(function.func), adopt(function.args), adopt(function.keywords))
            return self.call(bound, args, kwargs, is_last)
        if kind is types.MethodType or kind is types.BuiltinFunctionType:
            owner = adopt(function.__self__)
            if is_data(owner) and owner is not None:
                return self.call_method(owner, function.__name__, args, kwargs)
            if kind is types.MethodType:
                return self.call(function.__func__, (owner, *args), kwargs, is_last)
        if kind in _SLOTS and function.__objclass__ is dict and not kwargs:
            return self._call_inherited(function.__name__, *args)
        if kind is _CACHED:
            return self.call(function.__wrapped__, args, kwargs, is_last)
        if kind is np.vectorize:
            options = {
                name: getattr(function, name) for name in ("otypes", "excluded", "signature")
            }
            return self.call(self.call(np.vectorize, (function.pyfunc,), options), args, kwargs)
        if kind.__module__.startswith("numba.") and hasattr(function, "py_func"):
            return self.call(function.py_func, args, kwargs, is_last)
        if isinstance(function, StandIn) or is_data(function):
            return self.call_method(function, "__call__", args, kwargs)
        special = self.class_attribute(kind, "__call__")
        if type(special) is not types.FunctionType:
            raise Refusal(f"it calls {_name_of(function)}, which is not known to be pure")
        return self.call(special, (function, *args), kwargs, is_last)

    def _call_inherited(self, name: str, owner: Any, *args: Any) -> Any:
        """A method of `dict` that reads an outside instance of a subclass, such as a `Bunch`."""
        readers = {"__getitem__": operator.getitem, "__len__": len, "__iter__": iter}
        if type(owner) in MAPPINGS or hasattr(type(owner), "__missing__"):
            raise Refusal(f"dict.{name} is not traced for a {describe(owner)}")
        items = self.outside.adopt_container(owner)
        if name in readers:
            return self.call(readers[name], (items, *args))
        if name == "__contains__":
            return self.contains(items, *args)
        if name not in ("get", "items", "keys", "values"):
            raise Refusal(f"dict.{name} is not traced for a {describe(owner)}")
        return self.call_method(items, name, args, {})

    def _call_ufunc(self, ufunc: np.ufunc, args: Any, kwargs: Any) -> Any:
        try:
            return call_ufunc(ufunc, args, kwargs)
        except NoRule:
            raise Refusal(f"the ufunc {ufunc.__name__} is not traced") from None

    def _call_library(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        if name in SUBSTITUTES:
            return self.call(SUBSTITUTES[name], args, kwargs)
        if name not in RULES and not is_pure(name):
            raise Refusal(f"it calls {name}, which is not traced")
        if args and type(args[0]) in (Closure, Bound, types.FunctionType, functools.partial):
            if name.startswith("numpy.polynomial.polyutils."):  # what its bases have in common
                return self.call_function(function, args, kwargs, False)
            raise Refusal(f"it calls {name} on a function, which is not traced")
        try:
            return call_library(name, function, args, kwargs)
        except NoRule:
            inner = getattr(function, "_implementation", function)
        refusal = Refusal(f"{name} is not traced")
        # Much of these two is plain Python on top of functions that are traced.
        if name.startswith(("numpy.", "scipy.special.")) and type(inner) is types.FunctionType:
            return self._attempt(inner, args, kwargs, refusal)
        raise refusal

    def _attempt(self, function: Any, args: Any, kwargs: Any, refusal: Refusal) -> Any:
        """Interpret a library's own code. If that fails, the user is told of the outer call."""
        blocker = self.control.blocker()
        try:
            return self.call_function(function, args, kwargs, False)
        except (Refusal, AttributeError, TypeError):
            if self.control.blocker() is not blocker:
                raise
        raise refusal

    def call_function(self, function: Any, args: Any, kwargs: Any, is_last: bool) -> Any:
        if str(function.__module__).startswith("scipy._"):
            function = SUBSTITUTES.get(f"scipy._.{function.__name__}", function)
        read = functools.partial(self.outside.read, read_member, function)
        read("__code__")
        definition = find_definition(function)
        if definition is None:
            if function.__code__.co_qualname == "__create_fn__.<locals>.__init__":
                return self.fill_dataclass(function, args[0], args[1:], kwargs)
            return self.run_without_source(function, args, kwargs)
        defaults, named = read("__defaults__") or (), read("__kwdefaults__") or {}
        closure = Closure(definition, None, function, defaults, named)
        return self.run_closure(closure, args, kwargs, is_last)

    def call_method(self, owner: Any, name: str, args: Any, kwargs: Any) -> Any:
        try:
            return self._call_method(owner, name, args, kwargs)
        except distributions.Unlisted as unlisted:
            return self._attempt(SUBSTITUTES["distribution"], unlisted.call, {}, unlisted)

    def _call_method(self, owner: Any, name: str, args: Any, kwargs: Any) -> Any:
        if isinstance(owner, StandIn):
            return owner.call(name, args, kwargs)
        if type(owner) is np.ufunc and is_pure_ufunc(owner):
            return call_ufunc_method(owner, name, args, kwargs)
        if type(owner) is str:
            args = [list(self.iterate(args[0]))] if name == "join" else args
            return call_on_constants(getattr(owner, name), constant(args), constant(kwargs))
        if type(owner) in CONTAINERS:
            return self._call_container(owner, name, list(args), kwargs)
        if name == "__call__" and is_distribution(owner):
            return distributions.freeze(owner, args, kwargs)
        if name[0] == "_" != name[1] and is_distribution(owner):  # SciPy's formulas call each other
            return self.call(getattr(type(owner), name), (owner, *args), kwargs)
        if name in ("apply", "map") and args and not is_data(args[0]) and is_table(concrete(owner)):
            return self.call(SUBSTITUTES["apply"], (owner, *args), kwargs)
        return members.call_method(owner, name, args, kwargs)

    def _call_container(self, owner: Any, name: str, args: list[Any], kwargs: Any) -> Any:
        if name == "update" and type(owner) in MAPPINGS:
            for key, value in self.call(dict, args, kwargs).items():
                self.set_item(owner, key, value)
            return None
        if name == "sort":
            ordered = self.call(sorted, (owner,), kwargs)
            return self.set_item(owner, slice(None), ordered)
        if name in _CHANGING:
            self.before_changing(owner)
        elif name not in _READING:
            raise Refusal(f"{describe(owner)}.{name} is not traced")
        if name in ("extend", "update", "union", "intersection", "issubset"):
            args = [list(self.iterate(each)) for each in args]
        elif args and name != "append":
            args[0] = self.key(args[0])
        if name in ("index", "count", "remove"):  # they would call the elements' `__eq__`
            constant((owner, args))
        try:
            result = usable(getattr(owner, name)(*args, **kwargs))
        except (LookupError, ValueError) as error:
            raise Raised(error) from None
        return self.control.made(result) if name == "copy" else result

    def new_instance(self, kind: type) -> Any:
        if hasattr(kind, "__del__"):
            raise Refusal(f"a {kind.__name__} has a __del__")
        instance = kind.__new__(kind)  # type: ignore[call-overload]
        self.instances[id(instance)] = instance, self.control.clock
        if kind.__dictoffset__:
            self.control.made(vars(instance))
        return instance

    def _construct(self, kind: Any, args: Any, kwargs: Any) -> Any:
        if (kind.__module__, kind.__name__) == ("numba.misc.special", "prange"):
            return self.call(range, args)
        if (
            issubclass(kind, tuple)
            and hasattr(kind, "_fields")
            and kind.__new__.__module__ == f"namedtuple_{kind.__new__.__qualname__.split('.')[0]}"
        ):
            return kind(*args, **kwargs)
        if kind.__new__ is not object.__new__ or type(kind).__call__ is not type.__call__:
            raise Refusal(f"it calls {_name_of(kind)}, which is not known to be pure")
        instance = self.new_instance(kind)
        self.call(self.class_attribute(kind, "__init__"), (instance, *args), kwargs)
        return instance

    def fill_dataclass(self, initializer: Any, instance: Any, args: Any, kwargs: Any) -> None:
        """What the `__init__` that `dataclass` generates does; it has no source."""
        kind = next(
            base for base in type(instance).__mro__ if vars(base).get("__init__") is initializer
        )
        fields, code = dataclasses.fields(kind), initializer.__code__
        names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        given = dict(zip(names[: code.co_argcount - 1], args, strict=False), **kwargs)
        if len(given) != len(args) + len(kwargs) or not given.keys() <= {
            f.name for f in fields if f.init
        } >= set(names):
            raise Refusal(f"these arguments of {kind.__name__} are not traced")
        for field in fields:
            value = given.get(field.name, MISSING)
            if value is MISSING and field.default_factory is not dataclasses.MISSING:
                value = self.call(field.default_factory, ())
            elif value is MISSING and field.default is not dataclasses.MISSING:
                value = self.outside.adopt(field.default)
            if value is not MISSING:
                is_frozen = vars(kind)["__dataclass_params__"].frozen
                (self.store_attribute if is_frozen else self.set_attribute)(
                    instance, field.name, value
                )
        if hasattr(kind, "__post_init__"):
            self.call_special(instance, "__post_init__")


def _name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    module = getattr(function, "__module__", None)
    if not isinstance(name, str):
        return f"a {describe(function)}"
    return name if module in (None, "builtins") or "." in name else f"{module}.{name}"
