"""Binary, unary and in-place operators."""

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmcmc.tracing.errors import Raised, Refusal, Unusable
from fastmcmc.tracing.language.objects import CONTAINERS, Objects, is_data
from fastmcmc.tracing.language.outside import MAPPINGS, MISSING
from fastmcmc.tracing.library import members
from fastmcmc.tracing.library.frames import current_frame
from fastmcmc.tracing.library.registry import assign_result, call_on_constants
from fastmcmc.tracing.library.ufuncs import OPERATORS, call_ufunc
from fastmcmc.tracing.purity import SCALARS, is_pandas
from fastmcmc.tracing.values.traced import (
    Traced,
    concrete,
    constant,
    current_form,
    describe,
    pinned,
)

Operator = Callable[..., Any]

BY_SYNTAX: dict[type, Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_DEFERRING = {bool, int, float, np.float64, str, type(None), *CONTAINERS}
_NUMERIC = frozenset({Traced, np.ndarray, float, np.float64, int})


class Operators(Objects):
    def unary(self, function: Operator, value: Any) -> Any:
        if is_data(value):
            return call_ufunc(OPERATORS[function], (value,), {}, function)
        return self.call_special(value, f"__{function.__name__}__")

    def binary(self, function: Operator, a: Any, b: Any) -> Any:
        left, right = type(a), type(b)
        if left in SCALARS and right in SCALARS:
            try:
                return function(a, b)
            except Exception as error:
                raise Raised(error) from None
        if left in _NUMERIC and right in _NUMERIC:
            return call_ufunc(OPERATORS[function], (a, b), {}, function)
        if not (is_data(a) and is_data(b)):
            return self._of_objects(function, a, b)
        if (left in CONTAINERS or right in CONTAINERS) and function.__name__ not in _REFLECTED:
            counts = [x for x in (a, b) if isinstance(concrete(x), int | np.integer)]
            if (counts and function is operator.mul) or {left, right} <= CONTAINERS:
                return call_on_constants(function, (pinned(a), pinned(b)), {})
        elif {left, right} <= CONTAINERS | {str, type(None)} or left is str:
            return call_on_constants(function, constant((a, b)), {})
        if function in (operator.eq, operator.ne) and (right is str or a is None or b is None):
            return call_on_constants(function, (concrete(a), concrete(b)), {})
        return call_ufunc(OPERATORS[function], (a, b), {}, function)

    def _of_objects(self, function: Operator, a: Any, b: Any) -> Any:
        name = function.__name__.rstrip("_")
        if all(isinstance(each, type) or is_data(each) for each in (a, b)):  # `x.dtype == float`
            return call_on_constants(
                function, [x if isinstance(x, type) else constant(x) for x in (a, b)], {}
            )
        attempts = [(a, name, b), (b, _REFLECTED.get(name, f"r{name}"), a)]
        if type(a) is not type(b) and isinstance(b, type(a)):
            attempts.reverse()
        for owner, special, other in attempts:
            if is_data(owner):
                if type(concrete(owner)) in _DEFERRING:
                    continue
                break  # NumPy would apply the operator element by element
            method = self.class_attribute(type(owner), f"__{special}__")
            if method is object.__ne__ and type(owner).__eq__ is not object.__eq__:
                return members.negated(self.test(self._of_objects(operator.eq, a, b)))
            if method is not MISSING and method is not getattr(object, f"__{special}__", None):
                result = self.call(method, (owner, other))
                if result is not NotImplemented:
                    return result
        else:
            if function in (operator.eq, operator.ne):
                return (a is b) == (function is operator.eq)
        raise Refusal(f"`{name}` of a {describe(a)} and a {describe(b)} is not traced")

    def in_place(self, function: Operator, target: Any, value: Any) -> Any:
        kind, name = type(target), f"i{function.__name__.rstrip('_')}"
        if type(concrete(target)) in SCALARS or kind is tuple:
            return self.binary(function, target, value)
        if kind in CONTAINERS:
            self.before_changing(target)
            if kind is list and function is operator.add:
                value = list(self.iterate(value))
            elif type(value) not in (int, set, *MAPPINGS):
                raise Refusal(f"`{name}` of a {describe(target)} is not traced")
            return getattr(operator, name)(target, value)
        if not is_data(target):
            if self.class_attribute(kind, f"__{name}__") is MISSING:
                return self.binary(function, target, value)
            return self.call_special(target, f"__{name}__", value)
        result, array = self.binary(function, target, value), current_form(target)
        if type(array) is Traced and (array.mask is not None or is_pandas(array.value)):
            self._replace(array, result)
        elif isinstance(concrete(array), np.ndarray):
            assign_result(array, result)
        elif is_pandas(target) and self.outside.original(target) is None:
            # Only the name that is assigned to gets the result, so any other must not be used.
            self.control.before_unconditional_change(self.control.birth(target))
            other_name = Refusal(f"a {describe(target)} with two names is changed in place")
            self.control.tables[id(target)] = target, Unusable(other_name)
            if not target.index.equals(concrete(result).index):
                raise Refusal(f"this in-place operation on a {describe(target)} is not traced")
            return result
        else:
            raise Refusal(f"it changes a {describe(target)} that outlives the call")
        return target

    def _replace(self, target: Traced, result: Any) -> None:
        """Selections and Series have no views, so their contents can simply be exchanged."""
        old, new = target.value, concrete(result)
        fits = type(result) is Traced and (result.mask is None) == (target.mask is None)
        fits = fits and type(old) is type(new) and (old.dtype, old.shape) == (new.dtype, new.shape)
        if not fits or target.born < 0 or (is_pandas(old) and not old.index.equals(new.index)):
            raise Refusal("this in-place operation on a Series or a selection is not traced")
        self.control.before_unconditional_change(target.born)
        target.replace(result)

    def contains(self, container: Any, item: Any) -> Any:
        container = current_frame(container)
        kind = type(container)
        if not is_data(container):
            return self.test(self.call_special(container, "__contains__", item))
        if kind in (list, tuple) and type(item) is not str:
            found: Any = False
            for each in container:
                same = self.test(each is item or self.binary(operator.eq, each, item))
                if same is True:
                    return True
                found = self.binary(operator.or_, found, same)
            return found
        if isinstance(concrete(container), np.ndarray):
            equal = self.binary(operator.eq, container, item)
            return self.test(members.call_method(equal, "any", (), {}))
        return call_on_constants(operator.contains, (container, self.key(item)), {})

    def identical(self, a: Any, b: Any) -> Any:
        if type(concrete(a)) is bool and type(concrete(b)) is bool:
            return self.binary(operator.eq, a, b)
        for each, other in (a, b), (b, a):
            if type(each) is Traced and each.loose and type(other) is bool:
                raise Refusal("`is` is applied to a value whose type depends on the parameters")
        return a is b or (isinstance(concrete(a), np.ndarray) and concrete(a) is concrete(b))
