"""Facts about a function's syntax tree, and rearrangements that make more branches selects."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


@dataclass(frozen=True)
class Facts:
    """What the interpreter needs to know before it enters a function."""

    positional: tuple[str, ...]
    keywords: frozenset[str]  # the parameters that may be given by name
    local: frozenset[str]
    declared_global: frozenset[str]
    is_generator: bool


def prepare(definition: ast.AST, class_name: str | None) -> None:
    """Give each function in the tree its `facts`, and rearrange its branches."""
    prefix = (class_name or "").lstrip("_")
    functions: list[Any] = []
    for node in ast.walk(_MatchAsIf().visit(definition)):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            functions.append(node)
        elif isinstance(node, ast.For | ast.While):
            _fold_continue(node.body)
        elif prefix and isinstance(node, ast.Attribute) and node.attr[:2] == "__" != node.attr[-2:]:
            node.attr = f"_{prefix}{node.attr}"
    for function in functions:
        if isinstance(function, ast.Lambda):
            function.statements = [ast.copy_location(ast.Return(function.body), function.body)]  # type: ignore[attr-defined]
        else:
            function.statements = function.body
            _push_last_return(function.body)
        function.facts = _gather_facts(function)


class _MatchAsIf(ast.NodeTransformer):
    """Turns `match` into a chain of `if`, unless a pattern takes its subject apart."""

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        name, chain = f"match:{node.lineno}", list[ast.stmt]()
        for case in reversed(node.cases):
            test = _pattern_test(case.pattern, ast.Name(name, ast.Load()))
            if test is None:
                return node
            test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
            is_last = isinstance(test, ast.Constant)
            chain = (
                case.body
                if is_last
                else [ast.If(test, case.body, chain, lineno=case.pattern.lineno)]
            )
        return [ast.Assign([ast.Name(name, ast.Store())], node.subject, lineno=node.lineno), *chain]


def _pattern_test(pattern: ast.pattern, subject: ast.expr) -> Any:
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(subject, [ast.Eq()], [value])
        case ast.MatchSingleton(value):
            return ast.Compare(subject, [ast.Is()], [ast.Constant(value)])
        case ast.MatchOr(patterns):
            tests = [_pattern_test(each, subject) for each in patterns]
            return ast.BoolOp(ast.Or(), tests) if all(tests) else None
        case ast.MatchAs(None, None):
            return ast.Constant(True)
        case ast.MatchAs(None, str(name)):  # a tuple is true, whatever it holds
            return ast.Tuple([ast.NamedExpr(ast.Name(name, ast.Store()), subject)], ast.Load())
    return None


def always_returns(block: list[ast.stmt]) -> bool:
    if block and isinstance(block[-1], ast.If):
        return always_returns(block[-1].body) and always_returns(block[-1].orelse)
    return bool(block) and isinstance(block[-1], ast.Return)


def stored_names(target: ast.AST) -> set[str]:
    return {
        node.id
        for node in ast.walk(target)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def _own_nodes(nodes: Any) -> Iterator[ast.AST]:
    """The nodes that belong to this scope. A comprehension's variables do not."""
    stack = list(nodes)
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            stack += ast.iter_child_nodes(node)


def _gather_facts(function: Any) -> Facts:
    arguments = function.args
    positional = tuple(each.arg for each in arguments.posonlyargs + arguments.args)
    keywords = frozenset(each.arg for each in arguments.args + arguments.kwonlyargs)
    local = {*positional, *keywords}
    local.update(each.arg for each in (arguments.vararg, arguments.kwarg) if each)
    declared: dict[type, set[str]] = {ast.Global: set(), ast.Nonlocal: set()}
    is_generator = False
    for node in _own_nodes(function.statements):
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                local.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ExceptHandler) and node.name:
            local.add(node.name)
        elif isinstance(node, ast.alias):
            local.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Global | ast.Nonlocal):
            declared[type(node)].update(node.names)
        elif isinstance(node, ast.Yield | ast.YieldFrom):
            is_generator = True
    local -= declared[ast.Global] | declared[ast.Nonlocal]
    return Facts(
        positional, keywords, frozenset(local), frozenset(declared[ast.Global]), is_generator
    )


def _fold_continue(body: list[ast.stmt]) -> None:
    """`if c: A; continue` followed by B is `if c: A` `else: B`."""
    for place, statement in enumerate(body):
        if isinstance(statement, ast.If):
            for arm, other in (
                (statement.body, statement.orelse),
                (statement.orelse, statement.body),
            ):
                if arm and isinstance(arm[-1], ast.Continue):
                    arm.pop()
                    other += body[place + 1 :]
                    del body[place + 1 :]
                    _fold_continue(other)
                    return


def _push_last_return(block: list[ast.stmt]) -> None:
    """Move a closing `return` into the `if` before it, when that `if` can return too.

    In `if inside: return ...` followed by `return -inf`, the rejection is then seen first.
    """
    if len(block) < 2 or not isinstance(block[-1], ast.Return):
        return
    branch = block[-2]
    if isinstance(branch, ast.If) and any(isinstance(n, ast.Return) for n in _own_nodes([branch])):
        last = block.pop()
        for arm in branch.body, branch.orelse:
            if not arm or not isinstance(arm[-1], ast.Return | ast.Raise):
                arm.append(last)
                _push_last_return(arm)
