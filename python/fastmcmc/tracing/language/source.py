"""The syntax tree of a function, trusted only if it compiles to the function's own bytecode.

Files get edited after import and two lambdas can share a line, so the text alone proves nothing.
"""

import __future__

import ast
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

from fastmcmc.tracing.language.syntax import prepare

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_MOST_CACHED = 2048
# Keyed by identity, because equal code objects can come from different files.
_definitions: dict[int, tuple[CodeType, Definition | None]] = {}


def find_definition(function: FunctionType) -> Definition | None:
    """The function's `def` or `lambda`, or None if it has no source that matches."""
    code = function.__code__
    known = _definitions.get(id(code))
    if known is None:
        if len(_definitions) >= _MOST_CACHED:
            _definitions.clear()
        with warnings.catch_warnings(action="ignore"):  # the import has shown them already
            definition = _search(function)
        if definition is not None:
            prepare(definition, _class_name(code))
        known = _definitions[id(code)] = code, definition
    return known[1]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """A code object and all those that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _search(function: FunctionType) -> Definition | None:
    code, namespace = function.__code__, function.__globals__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, namespace)
    if (
        code.co_filename == "<string>"
        and sys.argv[:1] == ["-c"]
        and len(sys.orig_argv) > len(sys.argv)
    ):
        lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    if not lines:
        return None
    # `a.b()` compiles differently when an import in the same file binds `a`.
    names = {name for part in nested_code(code) for name in part.co_names}
    modules = {n for n in names if n.isidentifier() and isinstance(namespace.get(n), ModuleType)}
    for candidate in _candidates(_parse_own_lines(code, lines), code):
        if _compiles_to(candidate, code, modules) or _compiles_to(candidate, code, set()):
            return candidate
    whole = _parse("".join(lines))
    imported = {
        (node.asname or node.name).partition(".")[0]
        for node in _module_level(whole)
        if isinstance(node, ast.alias) and node.name != "*"
    }
    for candidate in _candidates(whole, code):
        if _compiles_to(candidate, code, imported) or _compiles_to(candidate, code, set()):
            return candidate
    return None


def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _parse_own_lines(code: CodeType, lines: list[str]) -> ast.Module:
    """Parsing a long file would cost more than the trace."""
    first = code.co_firstlineno
    last = max((end or first for _, end, _, _ in code.co_positions()), default=first)
    text = "".join(lines[first - 1 : last])
    if text[:1].isspace():
        return _parse("\n" * (first - 2) + "if 1:\n" + text)
    return _parse("\n" * (first - 1) + text)


def _module_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.ClassDef | ast.expr):
            yield child
            yield from _module_level(child)


def _candidates(tree: ast.AST, code: CodeType) -> Iterator[Definition]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if (
                node.decorator_list[0] if node.decorator_list else node
            ).lineno == code.co_firstlineno:
                yield node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            yield node


def _class_name(code: CodeType) -> str | None:
    """The class whose name is mixed into `__private` names."""
    parts = code.co_qualname.split(".")
    for name, inner in zip(parts[-2::-1], parts[::-1], strict=False):
        if name.isidentifier() and inner != "<locals>":
            return name
    return None


@functools.lru_cache(maxsize=64)
def _surroundings(imported: frozenset[str], owner: str | None, free: tuple[str, ...]) -> str:
    return "".join(f"import {name}\n" for name in imported) + (
        f"class {owner or '_'}:\n def outer({', '.join(free)}): pass"
    )


def _compiles_to(candidate: Definition, code: CodeType, imported: set[str]) -> bool:
    module: Any = ast.parse(_surroundings(frozenset(imported), _class_name(code), code.co_freevars))
    outer = module.body[-1].body[0]
    if isinstance(candidate, ast.Lambda):
        outer.body = [ast.copy_location(ast.Expr(candidate), candidate)]
    else:
        outer.body = [candidate]
        if candidate.name not in code.co_freevars:  # a recursive call finds it among the globals
            outer.body.insert(0, ast.copy_location(ast.Global([candidate.name]), candidate))
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    for _ in range(3):  # into the class, the outer function and the candidate
        compiled = [part for part in compiled.co_consts if isinstance(part, CodeType)][-1]
    return _fingerprint(compiled) == _fingerprint(code)


def _fingerprint(value: Any) -> Any:
    if isinstance(value, CodeType):
        return (
            value.co_code,
            value.co_exceptiontable,
            (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars),
            (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount),
            [_fingerprint(constant) for constant in value.co_consts],
        )
    return value if isinstance(value, frozenset) else repr(value)  # 1, 1.0 and True differ
