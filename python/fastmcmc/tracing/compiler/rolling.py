"""Turns the scalar operations of a Python loop back into operations on arrays.

It starts where the passes meet, in a long sum or an array built from scalars, and works backwards
for as long as they do the same thing.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from fastmcmc.tracing.compiler.rewriting import rebuilt, with_replacements
from fastmcmc.tracing.graph.elementwise import ADD, DIVIDE, MULTIPLY, SUBTRACT, elementwise
from fastmcmc.tracing.graph.indexing import CONCATENATE, VIEW, broadcast_to, concatenate, take, view
from fastmcmc.tracing.graph.node import CONSTANT, Node, Operation, Value, ordered, shape_of
from fastmcmc.tracing.graph.reductions import total
from fastmcmc.tracing.graph.signals import recurrence

MIN_PASSES = 8
MAX_DEPTH = 40
MAX_BODY = 100  # nodes searched for the previous pass

Scalars = tuple[Node, ...]

# Stands for the previous passes while the form of a recurrence is found.
PREVIOUS = Operation("previous", lambda node: None)


def rolled(
    roots: list[Node], order: list[Node], sensitive: Container[Node]
) -> tuple[list[Node], list[Node]]:
    """The roots and their order, with loops rolled up."""
    if len(order) < 3 * MIN_PASSES:
        return roots, order
    uses = Counter(itertools.chain(roots, *[node.args for node in order]))
    # For each scalar sum, the argument that is the sum so far.
    links = {
        node: next((arg for arg in _summands(node) if uses[arg] == 1 and _summands(arg)), None)
        for node in order
        if _summands(node) and node not in sensitive
    }
    inner = set(links.values())
    roller = _Roller(sensitive, budget=6 * len(order))
    replaced = roller.replaced
    for node in order:
        new = None
        if node in links and node not in inner:
            new = roller.sum(node, links)
        elif node.op is CONCATENATE and node.size == len(node.args) >= MIN_PASSES:
            new = roller.array(tuple([node.graph.wrap(view(arg, 0, ())) for arg in node.args]))
        new = rebuilt(node, replaced) if new is None else node.graph.wrap(new)
        if new is not node:
            replaced[node] = new
    return with_replacements(roots, order, replaced)


def _summands(node: Node) -> Sequence[Node]:
    """The arguments that a scalar sum or difference adds."""
    if node.size > 1:
        return ()
    return node.args if node.op is ADD else node.args[:1] if node.op is SUBTRACT else ()


class _Roller:
    def __init__(self, sensitive: Container[Node], budget: int) -> None:
        self.sensitive, self.budget = sensitive, budget
        self.replaced: dict[Node, Node] = {}
        self.known: dict[Scalars, Value] = {}
        self.in_recurrence = False
        self.copies = 0  # arrays that had to be built from scalars after all

    def sum(self, node: Node, links: dict[Node, Node | None]) -> Value:
        terms: list[tuple[Node, bool]] = []
        link: Node | None = node
        while link is not None:
            first, second = link.args
            subtracts, link = link.op is SUBTRACT, links.get(link)
            if second is not link:
                terms.append((second, subtracts))
            if first is not link or first is second:
                terms.append((first, False))
        if len(terms) < MIN_PASSES:
            return None
        groups: defaultdict[Any, list[Node]] = defaultdict(list)
        for term, subtracts in reversed(terms):
            groups[subtracts, term.op, *[arg.op for arg in term.args]].append(term)
        if max(map(len, groups.values())) < MIN_PASSES:
            return None
        result: Value = 0.0
        for (subtracts, *_), group in groups.items():
            parts = self._current(group)
            if len(group) >= MIN_PASSES:
                parts = [total(self.array(tuple(group)))]
            for part in parts:
                result = elementwise(SUBTRACT if subtracts else ADD, result, part)
        return result

    def _current(self, nodes: Sequence[Node]) -> list[Node]:
        return [self.replaced.get(node, node) for node in nodes]

    def array(self, scalars: Scalars, depth: int = MAX_DEPTH) -> Value:
        rolled = self._rolled(scalars, depth)
        return rolled if shape_of(rolled) else broadcast_to(rolled, (len(scalars),))

    def _rolled(self, scalars: Scalars, depth: int) -> Value:
        """The scalars as one array, or as one scalar if they are all the same."""
        if scalars not in self.known:
            self.budget -= len(scalars)
            self.known[scalars] = self._roll(scalars, depth)
        return self.known[scalars]

    def _roll(self, scalars: Scalars, depth: int) -> Value:
        first = scalars[0]
        distinct = tuple(dict.fromkeys(scalars))
        if len(distinct) == 1:
            return self.replaced.get(first, first)
        kinds = [node.args[0] if node.op is VIEW else node.op for node in scalars]
        alike = kinds.count(kinds[0]) == len(kinds)
        if alike and first.op is CONSTANT:
            return np.array([node.value for node in scalars])
        if alike and first.op is VIEW:
            return take(self._current(first.args)[0], np.array([node.params for node in scalars]))
        if len(distinct) < len(scalars):
            return self._joined([distinct], scalars, depth)
        if len(scalars) < MIN_PASSES or depth == 0 or self.budget < 0:
            return self._copied(scalars)
        if not self.in_recurrence and _reads(scalars[-1], scalars[-2]):
            linear = self._recurrence(scalars, depth)
            return self._copied(scalars) if linear is None else linear
        if not alike:
            groups: defaultdict[Any, list[Node]] = defaultdict(list)
            for kind, node in zip(kinds, scalars, strict=True):
                groups[kind].append(node)
            return self._joined([tuple(group) for group in groups.values()], scalars, depth)
        if not first.op.elementwise:
            return self._copied(scalars)
        columns = zip(*[node.args for node in scalars], strict=True)
        return elementwise(first.op, *[self._rolled(column, depth - 1) for column in columns])

    def _copied(self, scalars: Scalars) -> Value:
        self.copies += 1
        return concatenate(self._current(scalars))

    def _joined(self, groups: list[Scalars], scalars: Scalars, depth: int) -> Value:
        places = {node: k for k, node in enumerate(itertools.chain(*groups))}
        arrays = [self.array(group, depth) for group in groups]
        return take(concatenate(arrays), np.array([places[node] for node in scalars]))

    def _recurrence(self, scalars: Scalars, depth: int) -> Value:
        """The scalars, if each is the last one times the same weight, plus something else."""
        if scalars[-1] in self.sensitive:
            return None
        for start in (1, 2):  # the first passes may have been simplified
            body, before = scalars[start:], scalars[start - 1 : -1]
            if len({node.op for node in body}) > 1 or not body[0].op.elementwise:
                continue
            trial = _Roller(self.sensitive, self.budget)
            previous = Node(body[0].graph, PREVIOUS, (), (len(body),), None)
            trial.in_recurrence = True
            trial.replaced, trial.known = self.replaced, {before: previous}
            columns = zip(*[node.args for node in body], strict=True)
            step = elementwise(body[0].op, *[trial._rolled(x, min(depth, 8)) for x in columns])
            self.budget = trial.budget
            form = None if trial.copies else _linear_form(step, previous)
            if form is not None:
                head = self._current(scalars[:start])
                added = concatenate([head[-1], broadcast_to(form[1], previous.shape)])
                return concatenate([*head[:-1], recurrence(added, form[0])])
        return None


def _reads(node: Node, wanted: Node) -> bool:
    frontier = list(node.args)
    for arg in itertools.islice(frontier, MAX_BODY):
        if arg is wanted:
            return True
        frontier += arg.args if arg.op.elementwise else ()
    return False


def _linear_form(x: Node, previous: Node) -> tuple[Value, Value] | None:
    """`x` as a scalar weight of `previous` and what is added, if it appears once, in that way."""
    if x is previous:
        return 1.0, 0.0
    sides = [k for k, arg in enumerate(x.args) if previous in ordered([arg])]
    if len(sides) != 1 or x.op not in (ADD, SUBTRACT, MULTIPLY, DIVIDE):
        return None
    inner, other = x.args[sides[0]], x.args[1 - sides[0]]
    if x.op is MULTIPLY or x.op is DIVIDE:
        if inner is not previous or other.size > 1 or (x.op is DIVIDE and sides[0] == 1):
            return None
        return elementwise(x.op, 1.0, other), 0.0
    form = _linear_form(inner, previous)
    if form is None:
        return None
    if x.op is SUBTRACT and sides[0] == 1:
        return -form[0], other - form[1]
    return form[0], elementwise(x.op, form[1], other)
