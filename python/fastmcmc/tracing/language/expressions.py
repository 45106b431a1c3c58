"""Names and expressions."""

import ast
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from fastmcmc.tracing.errors import Raised, Refusal, Unusable
from fastmcmc.tracing.language.branches import Narrowing, Selector, chained_truth
from fastmcmc.tracing.language.callables import Closure, Scope, Super
from fastmcmc.tracing.language.calls import Calls
from fastmcmc.tracing.language.objects import NO_SITE, usable
from fastmcmc.tracing.language.operators import BY_SYNTAX
from fastmcmc.tracing.language.outside import MAPPINGS, MISSING, read_builtin, read_cell, read_item
from fastmcmc.tracing.language.syntax import stored_names
from fastmcmc.tracing.library.members import negated
from fastmcmc.tracing.values.control import ALWAYS, Condition
from fastmcmc.tracing.values.traced import Traced, concrete, constant

_NOBODY: frozenset[str] = frozenset()
_CONVERSIONS = {-1: lambda value: value, ord("s"): str, ord("r"): repr, ord("a"): ascii}


class Expressions(Calls):
    """A method `_Name` evaluates the nodes of the class `ast.Name`."""

    by_node: ClassVar[dict[type, Callable[..., Any]]]

    def evaluate(self, node: ast.AST, scope: Scope) -> Any:
        return self.by_node[type(node)](self, node, scope)

    def _owner(self, name: str, scope: Scope) -> Scope | None:
        level: Scope | None = scope
        while level is not None and name not in level.declared_global:
            if name in level.local:
                return level
            level = level.parent
        return None

    def _outside_slot(self, name: str, scope: Scope) -> tuple[Any, Any]:
        function = scope.function
        free = function.__code__.co_freevars
        if name in free and name not in scope.declared_global:
            return read_cell, function.__closure__[free.index(name)]  # type: ignore[index]
        return read_item, function.__globals__

    def load(self, name: str, scope: Scope) -> Any:
        if owner := self._owner(name, scope):
            value = owner.variables.get(name, MISSING)
        else:
            reader, holder = self._outside_slot(name, scope)
            value = self.outside.read(reader, holder, name)
            if value is MISSING and reader is read_item:
                value = read_builtin(scope.function, name)
        if value is MISSING:
            raise Refusal(f"the name {name!r} is not defined")
        return usable(value)

    def store(self, name: str, value: Any, scope: Scope) -> None:
        if name in scope.local:
            if self.control.arms and not scope.is_comprehension:
                self.control.remember(scope.variables, scope.born)
            scope.variables[name] = value
        elif owner := self._owner(name, scope):
            self.control.before_changing(owner.variables, owner.born)
            owner.variables[name] = value
        else:
            self.store_outside(self._outside_slot(name, scope)[1], name, value)

    def assign(self, target: Any, value: Any, scope: Scope) -> None:
        kind = type(target)
        if kind is ast.Name:
            self.store(target.id, value, scope)
        elif kind is ast.Subscript:
            owner = self.evaluate(target.value, scope)
            self.set_item(owner, self.evaluate(target.slice, scope), value)
        elif kind is ast.Attribute:
            self.set_attribute(self.evaluate(target.value, scope), target.attr, value)
        else:
            items, targets = list(self.iterate(value)), list(target.elts)
            for place, each in enumerate(targets):
                if type(each) is ast.Starred and len(items) >= len(targets) - 1:
                    rest = slice(place, len(items) - len(targets) + place + 1)
                    items[rest], targets[place] = [self.control.made(items[rest])], each.value
            if len(items) != len(targets):
                raise Raised(ValueError(f"{len(items)} values are unpacked into {len(targets)}"))
            for each, item in zip(targets, items, strict=True):
                self.assign(each, item, scope)

    def condition(self, value: Any, site: ast.AST) -> bool | Condition:
        """The truth of a value, for a conditional that becomes a select if it can."""
        truth = self.decide(value) if site in self.guarded or site is NO_SITE else self.test(value)
        return Condition(truth.symbol, truth.value, site) if type(truth) is Traced else truth

    def choose(self, test: Any, chosen: Any, otherwise: Any, site: ast.AST) -> Any:
        condition = self.condition(test, site)
        if type(condition) is not Condition:
            return chosen if condition else otherwise
        return Selector(self.control, condition, self.control.tick(), site)(chosen, otherwise)

    def evaluate_test(self, node: Any, scope: Scope) -> Any:
        """For an expression of which only the truth matters."""
        if type(node) is ast.BoolOp:
            return self._BoolOp(node, scope, self.evaluate_test)
        return self.test(self.evaluate(node, scope))

    def until(self, stop: bool, values: Iterator[Any], site: ast.AST) -> Any:
        """The first value whose truth is `stop`, or else the last; as `and` and `or` choose."""
        result = value = next(values, not stop)
        going, narrowing, born = ALWAYS, Narrowing(self.control, site), self.control.clock
        while True:
            if type(value) is _Last:
                return result
            truth = self.condition(value, site)
            if truth is stop:
                return result
            if type(truth) is Condition:
                going &= truth.negated() if stop else truth
            value = (
                next(values, MISSING)
                if going is ALWAYS
                else narrowing.run(going, next, values, MISSING)
            )
            if value is MISSING:
                return result
            bare = value.value if type(value) is _Last else value
            if going is ALWAYS:
                result = bare
            elif _is_truth(bare) and _is_truth(result):  # the same, in a form that gives bounds
                result = chained_truth(going, bare, result, stop)
            else:
                result = usable(Selector(self.control, going, born, site)(bare, result))

    def _Constant(self, node: ast.Constant, scope: Scope) -> Any:
        return node.value

    def _Name(self, node: ast.Name, scope: Scope) -> Any:
        value = scope.variables.get(node.id, MISSING)
        return self.load(node.id, scope) if value is MISSING or type(value) is Unusable else value

    def _NamedExpr(self, node: ast.NamedExpr, scope: Scope) -> Any:
        value = self.evaluate(node.value, scope)
        self.store(node.target.id, value, scope)
        return value

    def _Attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        return self.get_attribute(self.evaluate(node.value, scope), node.attr)

    def _Subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        return self.get_item(self.evaluate(node.value, scope), self.evaluate(node.slice, scope))

    def _Slice(self, node: ast.Slice, scope: Scope) -> Any:
        parts = node.lower, node.upper, node.step
        return slice(*[part and self.evaluate(part, scope) for part in parts])

    def _BinOp(self, node: ast.BinOp, scope: Scope) -> Any:
        left = self.evaluate(node.left, scope)
        return self.binary(BY_SYNTAX[type(node.op)], left, self.evaluate(node.right, scope))

    def _UnaryOp(self, node: ast.UnaryOp, scope: Scope) -> Any:
        if type(node.op) is ast.Not:
            return negated(self.evaluate_test(node.operand, scope))
        return self.unary(BY_SYNTAX[type(node.op)], self.evaluate(node.operand, scope))

    def _BoolOp(self, node: ast.BoolOp, scope: Scope, evaluate: Any = None) -> Any:
        evaluate = evaluate or self.evaluate

        def operands() -> Iterator[Any]:
            for each in node.values[:-1]:
                yield evaluate(each, scope)
            yield _Last(evaluate(node.values[-1], scope))

        return self.until(type(node.op) is ast.Or, operands(), node)

    def _compare(self, kind: type, a: Any, b: Any) -> Any:
        if kind in BY_SYNTAX:
            return self.binary(BY_SYNTAX[kind], a, b)
        truth = self.identical(a, b) if kind in (ast.Is, ast.IsNot) else self.contains(b, a)
        return negated(truth) if kind in (ast.IsNot, ast.NotIn) else truth

    def _Compare(self, node: ast.Compare, scope: Scope) -> Any:
        first = self.evaluate(node.left, scope)
        if len(node.ops) == 1:
            return self._compare(
                type(node.ops[0]), first, self.evaluate(node.comparators[0], scope)
            )

        def comparisons(left: Any) -> Iterator[Any]:
            for op, comparator in zip(node.ops, node.comparators, strict=True):
                right = self.evaluate(comparator, scope)
                outcome, left = self._compare(type(op), left, right), right
                yield _Last(outcome) if comparator is node.comparators[-1] else outcome

        return self.until(False, comparisons(first), node)

    def _IfExp(self, node: ast.IfExp, scope: Scope) -> Any:
        condition = self.condition(self.evaluate_test(node.test, scope), node)
        if type(condition) is not Condition:
            return self.evaluate(node.body if condition else node.orelse, scope)
        narrowing = Narrowing(self.control, node)
        chosen = narrowing.run(condition, self.evaluate, node.body, scope)
        otherwise = narrowing.run(condition.negated(), self.evaluate, node.orelse, scope)
        return usable(
            Selector(self.control, condition, narrowing.arm.born, node)(chosen, otherwise)
        )

    def _items(self, nodes: list[Any], scope: Scope) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if type(node) is ast.Starred:
                items += self.iterate(self.evaluate(node.value, scope))
            else:
                items.append(self.evaluate(node, scope))
        return items

    def mapping_items(self, mapping: Any) -> Any:
        if type(mapping) in MAPPINGS:
            return mapping.items()
        keys = self.iterate(self.call(self.get_attribute(mapping, "keys"), ()))
        return [(key, self.get_item(mapping, key)) for key in keys]

    def _Call(self, node: ast.Call, scope: Scope, is_last: bool = False) -> Any:
        function, args = self.evaluate(node.func, scope), self._items(node.args, scope)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, scope)
            kwargs.update({keyword.arg: value} if keyword.arg else self.mapping_items(value))
        if function is super:
            instance = scope.variables[scope.function.__code__.co_varnames[0]]
            return Super(*args) if args else Super(self.load("__class__", scope), instance)
        self.site, scope.line = node, node.lineno
        return self.call(function, args, kwargs, is_last)

    def _Tuple(self, node: ast.Tuple, scope: Scope) -> Any:
        return tuple(self._items(node.elts, scope))

    def _List(self, node: ast.List, scope: Scope) -> Any:
        return self.control.made(self._items(node.elts, scope))

    def _Set(self, node: ast.Set, scope: Scope) -> Any:
        return self.control.made(set(map(self.key, self._items(node.elts, scope))))

    def _Dict(self, node: ast.Dict, scope: Scope) -> Any:
        result = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                result.update(self.mapping_items(self.evaluate(value, scope)))
            else:
                name = self.key(self.evaluate(key, scope))
                result[name] = self.evaluate(value, scope)
        return self.control.made(result)

    def _passes(self, node: Any, scope: Scope) -> Iterator[Scope]:
        """The comprehension's scope, once for each element that it makes."""
        if not hasattr(node, "local"):
            node.local = frozenset().union(*(stored_names(loop.target) for loop in node.generators))
        inner = Scope({}, node.local, _NOBODY, scope, scope.function, self.control.clock, True)

        def loop(depth: int, items: Iterator[Any]) -> Iterator[Scope]:
            clause, deeper = node.generators[depth], node.generators[depth + 1 :]
            for item in items:
                self.step()
                self.assign(clause.target, item, inner)
                if all(self.decide(self.evaluate_test(test, inner)) for test in clause.ifs):
                    if deeper:
                        yield from loop(
                            depth + 1, self.iterate(self.evaluate(deeper[0].iter, inner))
                        )
                    else:
                        yield inner

        return loop(0, self.iterate(self.evaluate(node.generators[0].iter, scope)))

    def _GeneratorExp(self, node: Any, scope: Scope) -> Any:
        return self.control.made(
            self.evaluate(node.elt, inner) for inner in self._passes(node, scope)
        )

    def _ListComp(self, node: ast.ListComp, scope: Scope) -> Any:
        return self.control.made(list(self._GeneratorExp(node, scope)))

    def _SetComp(self, node: ast.SetComp, scope: Scope) -> Any:
        return self.control.made(set(map(self.key, self._GeneratorExp(node, scope))))

    def _DictComp(self, node: ast.DictComp, scope: Scope) -> Any:
        return self.control.made(
            {
                self.key(self.evaluate(node.key, inner)): self.evaluate(node.value, inner)
                for inner in self._passes(node, scope)
            }
        )

    def _Lambda(self, node: Any, scope: Scope) -> Closure:
        signature = node.args
        named = {
            name.arg: self.evaluate(default, scope)
            for name, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
            if default
        }
        return Closure(
            node, scope, scope.function, tuple(self._items(signature.defaults, scope)), named
        )

    def _JoinedStr(self, node: ast.JoinedStr, scope: Scope) -> str:
        return "".join(self._items(node.values, scope))

    def _FormattedValue(self, node: ast.FormattedValue, scope: Scope) -> str:
        value = _CONVERSIONS[node.conversion](constant(self.evaluate(node.value, scope)))
        return format(value, self.evaluate(node.format_spec, scope) if node.format_spec else "")


class _Last:
    """The last operand of `and` or `or`, whose truth is not asked for."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _is_truth(value: Any) -> bool:
    return type(concrete(value)) in (bool, np.bool_)
