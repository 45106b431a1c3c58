"""Passes that replace nodes by others that are equal to rounding."""

from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from fastmcmc.tracing.graph.elementwise import COMPARISONS, number
from fastmcmc.tracing.graph.indexing import broadcast_to
from fastmcmc.tracing.graph.node import CONSTANT, Node, Value, build, ordered, shape_of

# By the name of an operation. A rule gets the node and its arguments, and may decline with None.
Rules = Mapping[str, Callable[..., Value]]


def sensitive_nodes(order: Sequence[Node]) -> set[Node]:
    """The nodes whose rounding can flip a comparison or move a step. They are left as written."""
    found: set[Node] = set()
    for node in reversed(order):
        if node in found or (node.op.steps and not _tests_for_infinity(node)):
            found.update(node.args)
    return found


def _tests_for_infinity(node: Node) -> bool:
    return node.op in COMPARISONS and any(number(arg) in (np.inf, -np.inf) for arg in node.args)


def rebuilt(node: Node, replaced: dict[Node, Node]) -> Node:
    """The same operation on the replacements of its arguments."""
    if replaced.keys().isdisjoint(node.args):
        return node
    args = tuple([replaced.get(arg, arg) for arg in node.args])
    if node.size and all(arg.op is CONSTANT for arg in args):
        return node.graph.wrap(build(node.op, args, node.shape, node.params))
    return node.graph.node(node.op, args, node.shape, node.params)


def rewritten(
    roots: list[Node], order: list[Node], rules: Rules, sensitive: Container[Node]
) -> tuple[list[Node], list[Node]]:
    """The roots and their order after applying `rules` to each node, arguments first."""
    replaced: dict[Node, Node] = {}
    for node in order:
        new = rebuilt(node, replaced) if replaced else node
        if new.op.name in rules and new.op is not CONSTANT and node not in sensitive:
            better = rules[new.op.name](new, *new.args)
            if better is not None:
                if shape_of(better) != node.shape:
                    better = broadcast_to(better, node.shape)
                new = node.graph.wrap(better)
        if new is not node:
            replaced[node] = new
    return with_replacements(roots, order, replaced)


def with_replacements(
    roots: list[Node], order: list[Node], replaced: dict[Node, Node]
) -> tuple[list[Node], list[Node]]:
    if not replaced:
        return roots, order
    roots = [replaced.get(root, root) for root in roots]
    return roots, ordered(roots)
