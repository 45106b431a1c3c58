"""Statements and function calls: the top of the interpreter."""

import ast
import collections
import re
import warnings
from collections.abc import Callable, Generator
from functools import partial
from types import FunctionType
from typing import Any

from fastmcmc.tracing.errors import Raised, Refusal, Restart
from fastmcmc.tracing.language import builtins, formulas, sourceless, substitutes  # noqa: F401
from fastmcmc.tracing.language.branches import Fork, Return, combine_exits
from fastmcmc.tracing.language.callables import Closure, Context, Scope
from fastmcmc.tracing.language.expressions import Expressions
from fastmcmc.tracing.language.operators import BY_SYNTAX
from fastmcmc.tracing.language.outside import MAPPINGS
from fastmcmc.tracing.language.syntax import always_returns
from fastmcmc.tracing.values.control import Condition, Frame
from fastmcmc.tracing.values.traced import Traced

MAX_DEPTH = 40  # of calls
_BREAK, _CONTINUE = object(), object()


class Interpreter(Expressions):
    """Runs a function once. A statement gives None, a `Return`, or a break or continue."""

    finish: Callable[[Any], Any]  # takes what the function returns, before anything can change it
    _handled: Raised | None = None

    def run_closure(self, closure: Closure, args: Any, kwargs: Any, is_last: bool) -> Any:
        control, facts = self.control, closure.definition.facts
        if len(self.scopes) >= MAX_DEPTH:
            raise Refusal(f"its calls go more than {MAX_DEPTH} deep")
        born = control.tick()
        scope = Scope(
            closure.bind(args, kwargs),
            facts.local,
            facts.declared_global,
            closure.parent,
            closure.function,
            born,
            is_last=is_last,
        )
        if facts.is_generator:
            scope.is_last, scope.finalizers = False, 1  # so its branches are all guards
            return control.made(self._generate(closure.definition.statements, scope))
        self.scopes.append(scope)
        frame = Frame(born)
        if not is_last:
            control.frames.append(frame)
        try:
            ending = self.run_block(closure.definition.statements, scope)
        except Raised:
            if frame.exits:
                raise Restart(*(site for _, _, site in frame.exits)) from None
            self._leave(is_last)
            raise
        self._leave(is_last)
        value = ending.value if ending else None
        return combine_exits(control, frame, value) if frame.exits else value

    def _generate(self, block: list[Any], scope: Scope) -> Generator[Any, None, Any]:
        """Run a block of a generator function, which may yield in `for` and `if` statements."""
        for node in block:
            ending, kind = None, type(node.value if type(node) is ast.Expr else node)
            if kind is ast.Yield:
                yield node.value.value and self.evaluate(node.value.value, scope)
            elif kind is ast.YieldFrom:
                yield from self.iterate(self.evaluate(node.value.value, scope))
            elif kind is ast.If:
                is_taken = self.decide(self.evaluate_test(node.test, scope))
                ending = yield from self._generate(node.body if is_taken else node.orelse, scope)
            elif kind is ast.For and not node.orelse:
                for item in self.iterate(self.evaluate(node.iter, scope)):
                    self.assign(node.target, item, scope)
                    ending = yield from self._generate(node.body, scope)
                    if ending is _BREAK or type(ending) is Return:
                        break
                ending = ending if type(ending) is Return else None
            else:
                ending = self.run_block([node], scope)
            if ending is not None:
                return ending
        return None

    def _leave(self, is_last: bool) -> None:
        self.scopes.pop()
        if not is_last:
            self.control.frames.pop()

    def run_without_source(self, function: FunctionType, args: Any, kwargs: Any) -> Any:
        return sourceless.run(self, function, args, kwargs)

    def run_block(self, block: list[ast.stmt], scope: Scope) -> Any:
        for statement in block:
            scope.line = statement.lineno
            self.step()
            ending = self.by_node[type(statement)](self, statement, scope)
            if ending is not None:
                return ending
        return None

    def _Expr(self, node: ast.Expr, scope: Scope) -> None:
        self.evaluate(node.value, scope)

    def _Pass(self, node: ast.AST, scope: Scope) -> None:
        pass

    _Global = _Nonlocal = _Pass

    def _Break(self, node: ast.AST, scope: Scope) -> Any:
        return _BREAK

    def _Continue(self, node: ast.AST, scope: Scope) -> Any:
        return _CONTINUE

    def _Return(self, node: ast.Return, scope: Scope) -> Return:
        if type(node.value) is ast.Call and scope.is_last and not scope.finalizers:
            return Return(self._Call(node.value, scope, is_last=True))
        return Return(node.value and self.evaluate(node.value, scope))

    def _Assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self.evaluate(node.value, scope)
        for target in node.targets:
            self.assign(target, value, scope)

    def _AnnAssign(self, node: ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value, scope), scope)

    def _AugAssign(self, node: Any, scope: Scope) -> None:
        target, function = node.target, BY_SYNTAX[type(node.op)]

        def updated(old: Any) -> Any:
            return self.in_place(function, old, self.evaluate(node.value, scope))

        if type(target) is ast.Name:
            return self.store(target.id, updated(self.load(target.id, scope)), scope)
        owner = self.evaluate(target.value, scope)
        if type(target) is ast.Attribute:
            old = self.get_attribute(owner, target.attr)
            return self.set_attribute(owner, target.attr, updated(old))
        key = self.evaluate(target.slice, scope)
        self.set_item(owner, key, updated(self.get_item(owner, key, is_kept=False)))

    def _Delete(self, node: Any, scope: Scope) -> None:
        for target in node.targets:
            if type(target) is ast.Name and target.id in scope.local:
                self.control.remember(scope.variables, scope.born)
                scope.variables.pop(target.id)
                continue
            owner = type(target) is ast.Subscript and self.evaluate(target.value, scope)
            if type(owner) not in (list, *MAPPINGS):
                raise Refusal("this `del` is not traced")
            self.call_method(owner, "pop", (self.evaluate(target.slice, scope),), {})

    def _FunctionDef(self, node: ast.FunctionDef, scope: Scope) -> None:
        function = self._Lambda(node, scope)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.evaluate(decorator, scope), (function,))
        self.store(node.name, function, scope)

    def _Import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            module, top = self.import_module(alias.name), alias.name.partition(".")[0]
            self.store(
                alias.asname or top, module if alias.asname else self.import_module(top), scope
            )

    def _ImportFrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = self.import_module("." * node.level + (node.module or ""))
        for alias in node.names:
            self.store(alias.asname or alias.name, self.get_attribute(module, alias.name), scope)

    def _If(self, node: ast.If, scope: Scope) -> Any:
        truth, first, second = self.evaluate_test(node.test, scope), node.body, node.orelse
        if type(truth) is Traced:
            raises = [bool(arm) and type(arm[-1]) is ast.Raise for arm in (first, second)]
            if any(raises) or scope.finalizers:
                truth = self.decide(truth, else_raises=raises[truth.value])
        condition = self.condition(truth, node)
        if type(condition) is not Condition:
            return self.run_block(first if condition else second, scope)
        # An arm that returns goes first, so that the other needs no undoing. If both do, the one
        # that is not taken here goes first: it is probably a rejection, which gives bounds.
        if always_returns(second) and (condition.holds or not always_returns(first)):
            condition, first, second = condition.negated(), second, first
        return Fork(self.control, node, scope.variables, self.finish).run(
            condition, lambda: self.run_block(first, scope), lambda: self.run_block(second, scope)
        )

    def _loop(self, node: Any, passes: Any, scope: Scope) -> Any:
        for _ in passes:
            self.step()
            ending = self.run_block(node.body, scope)
            if ending is not None and ending is not _CONTINUE:
                return None if ending is _BREAK else ending
        return self.run_block(node.orelse, scope)

    def _For(self, node: ast.For, scope: Scope) -> Any:
        items = self.iterate(self.evaluate(node.iter, scope))
        return self._loop(node, map(partial(self.assign, node.target, scope=scope), items), scope)

    def _While(self, node: ast.While, scope: Scope) -> Any:
        passes = iter(lambda: self.decide(self.evaluate_test(node.test, scope)), False)
        return self._loop(node, passes, scope)

    def _Assert(self, node: ast.Assert, scope: Scope) -> None:
        truth = self.evaluate_test(node.test, scope)
        if type(truth) is Traced and (truth.value or self.control.blocker()):
            self.control.assume(truth.symbol, True, else_raises=True)
        elif not self.decide(truth):
            raise Raised(AssertionError())

    def _Raise(self, node: ast.Raise, scope: Scope) -> None:
        """Only the type matters. If the exception gets out, Python itself raises it again."""
        if node.exc is None:
            raise self._handled or Refusal("it raises with no exception at hand")
        error = self.evaluate(node.exc.func if type(node.exc) is ast.Call else node.exc, scope)
        if isinstance(error, type) and issubclass(error, BaseException):
            error = error.__new__(error)
        if not isinstance(error, BaseException):
            raise Refusal("what it raises is not traced")
        raise Raised(error)

    def _catching(self, block: list[ast.stmt], scope: Scope) -> Any:
        """How the block ends, which may be with a `Raised`."""
        if _warnings_raise(scope.function.__module__):
            raise Refusal("NumPy's warnings are set to be errors, and it may catch them")
        self.control.handlers += 1
        try:
            ending = self.run_block(block, scope)
        except Raised as raised:
            ending = raised
        self.control.handlers -= 1
        return ending

    def _Try(self, node: ast.Try, scope: Scope) -> Any:
        if not node.finalbody:
            return self._try_except(node, scope)
        scope.finalizers += 1
        try:
            ending = self._try_except(node, scope)
        except Raised as raised:
            ending = raised
        scope.finalizers -= 1
        ending = self.run_block(node.finalbody, scope) or ending
        if type(ending) is Raised:
            raise ending
        return ending

    def _try_except(self, node: ast.Try, scope: Scope) -> Any:
        ending = self._catching(node.body, scope)
        if type(ending) is not Raised:
            return ending or self.run_block(node.orelse, scope)
        for handler in node.handlers:
            if not handler.type or isinstance(ending.error, self.evaluate(handler.type, scope)):
                if handler.name:
                    self.store(handler.name, ending.error, scope)
                self._handled = ending
                return self.run_block(handler.body, scope)
        raise ending

    def _With(self, node: ast.With, scope: Scope) -> Any:
        suppressed: tuple[type, ...] = ()
        for item in node.items:
            context = self.evaluate(item.context_expr, scope)
            if type(context) is not Context or item.optional_vars:
                raise Refusal("this context manager is not traced")
            suppressed += context.suppressed
        if not suppressed:
            return self.run_block(node.body, scope)
        ending = self._catching(node.body, scope)
        if type(ending) is Raised and not isinstance(ending.error, suppressed):
            raise ending
        return None if type(ending) is Raised else ending


def _warnings_raise(module: str | None) -> bool:
    for action, message, category, modules, _ in warnings.filters:
        applies = modules is None or re.match(modules, module or "")
        if applies and issubclass(RuntimeWarning, category) and (action == "error" or not message):
            return action == "error"
    return False


def _refuse_syntax(_: Interpreter, node: ast.AST, __: Scope) -> None:
    raise Refusal(f"the syntax `{type(node).__name__}` is not traced")


Interpreter.by_node = collections.defaultdict(
    lambda: _refuse_syntax,
    {
        kind: getattr(Interpreter, f"_{kind.__name__}")
        for kind in ast.stmt.__subclasses__() + ast.expr.__subclasses__()
        if hasattr(Interpreter, f"_{kind.__name__}")
    },
)
