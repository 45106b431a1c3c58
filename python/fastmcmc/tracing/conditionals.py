"""The conditional of some integer parameters, read from the graph as a table of log weights.

Each rule below proves something about a node from what is known of its arguments. Where none
applies there is no table.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.tracing import graph
from fastmcmc.tracing.compiler.program import Program
from fastmcmc.tracing.compiler.rewriting import rebuilt
from fastmcmc.tracing.graph import Node, Path, TooLargeError, Value
from fastmcmc.tracing.graph.elementwise import elementwise, masked_product
from fastmcmc.tracing.graph.node import ordered, plain

NOBODY = -1
MOST_VALUES = 256  # of a label
MOST_CURVES = 100  # a Python loop over the data has more, and gains nothing
MOST_NODES, MOST_ELEMENTS = 100_000, 20_000_000  # in all the copies of what depends on labels
ORDERINGS = {"less", "less_equal", "greater", "greater_equal"}
MOVES = {"view", "gather", "concatenate"}
SUMS = {"add", "subtract", "negative", "fill", "sum", "add.reduce", "gather", "scatter_add"}
SUMS |= {"expand", "contract"}


class UnprovenError(Exception):
    """No rule applies."""


@dataclass(frozen=True, eq=False)
class Conditionals:
    """Of a `program` whose finite values all come from its first path.

    `indices` say which of its parameters the caller's are.
    """

    program: Program
    indices: np.ndarray

    def table(self, part: slice, low: Array, high: Array) -> Program | None:
        """For these integers, if they are independent given all the other parameters.

        Its outputs (integer, k) are the log weights of the values low + k, at a finite point.
        """
        path, indices = self.program.paths[0], self.indices[part]
        if not graph.is_variable(path.value):
            return None
        conditions, position = [guard.condition for guard in path.guards], path.value.graph.position
        with self.program.lock, position.graph.compiling(), suppress(UnprovenError, TooLargeError):
            kind = _Switch if len(indices) == 1 else _Labels
            proof = kind(position, indices, low, high)
            for node in ordered([*conditions, path.value]):
                proof.visit(node)
            if any(map(proof.depends, conditions)) or not proof.depends(path.value):
                return None
            return self.program.sibling(Path([], 0.0, [proof.weights(path.value)]))
        return None


class _Owned:
    """Arrays of which each element depends on at most one label, its owner.

    `copies[k]` holds what they are when every label takes its kth value.
    """

    def __init__(self, values: int) -> None:
        self.owners: dict[Node, np.ndarray] = {}
        self.copies: list[dict[Node, Node]] = [{} for _ in range(values)]
        self.nodes = self.elements = 0

    def depends(self, node: Node) -> bool:
        return node in self.owners

    def keep(self, node: Node, owners: np.ndarray, copies: list[Value]) -> None:
        """A node that is the same for all values, such as a check of an index, depends on none."""
        self.nodes, self.elements = (
            self.nodes + len(copies),
            self.elements + len(copies) * node.size,
        )
        if self.nodes > MOST_NODES or self.elements > MOST_ELEMENTS:
            raise UnprovenError
        copies = [node.graph.wrap(graph.reshape(copy, node.shape)) for copy in copies]
        if any(copy is not copies[0] for copy in copies):
            self.owners[node] = owners.ravel()
        for known, copy in zip(self.copies, copies, strict=True):
            known[node] = copy

    def follow(self, node: Node) -> bool:
        """Whether `node` is such an array too."""
        owners = self.owners_of(node)
        if owners is not None and owners.max() > NOBODY:
            self.keep(node, owners, [_copy(node, known) for known in self.copies])
        return owners is not None

    def owners_of(self, node: Node) -> np.ndarray | None:
        name, args = node.op.name, node.args
        if any(self.depends(arg) and arg not in self.owners for arg in args):
            return None
        if name in MOVES:
            parts = [self.owners[a] if a in self.owners else np.full(a.size, NOBODY) for a in args]
            return node.op.evaluate(node, *parts)
        parts = [self.owners[arg] for arg in args if arg in self.owners]
        if name in ("lookup", "searchsorted"):
            return None if args[0] in self.owners else parts[0]
        if node.op.elementwise:
            stacked = np.array([np.broadcast_to(part, node.size) for part in parts])[None]
        elif name == "sum" or name.endswith(".reduce"):
            stacked = parts[0].reshape(node.params or (1, -1, 1))
        else:
            return None
        owners = stacked.max(axis=1, keepdims=True)
        return owners if ((stacked == owners) | (stacked == NOBODY)).all() else None


def _copy(node: Node, known: dict[Node, Node]) -> Value:
    args = [known.get(arg, arg) for arg in node.args]
    if node.op.name == "fill":
        return graph.broadcast_to(args[0], node.shape)
    if node.op.elementwise:
        return graph.broadcast_to(elementwise(node.op, *args, params=node.params), node.shape)
    return graph.lookup(*args) if node.op.name == "lookup" else rebuilt(node, known)


class _Labels(_Owned):
    """The value must be linear in owned arrays, with coefficients that depend on no label."""

    def __init__(self, position: Node, indices: np.ndarray, low: Array, high: Array) -> None:
        count = int((high - low).max()) + 1
        if count > MOST_VALUES or count * position.size > MOST_ELEMENTS:
            raise UnprovenError
        super().__init__(count)
        values = low[:, None] + np.arange(count)
        self.values, self.allowed = np.minimum(values, high[:, None]), values <= high[:, None]
        self.owner_at = np.full(position.size, NOBODY)
        self.owner_at[indices] = np.arange(len(indices))
        self.sums: dict[Node, None] = {}  # in order

    def depends(self, node: Node) -> bool:
        return node in self.owners or node in self.sums

    def visit(self, node: Node) -> None:
        if (places := graph.coordinates(node)) is not None:
            if (owners := self.owner_at[places]).max() > NOBODY:
                copies = [graph.where(owners > NOBODY, row[owners], node) for row in self.values.T]
                self.keep(node, owners, copies)
        elif any(varies := list(map(self.depends, node.args))) and not self.follow(node):
            if not _is_linear(node, varies):
                raise UnprovenError
            self.sums[node] = None

    def weights(self, value: Node) -> Value:
        coefficients: defaultdict[Node, Value] = defaultdict(float, {value: 1.0})
        for node in reversed(self.sums):
            if node in coefficients:
                outer = graph.broadcast_to(coefficients.pop(node), node.shape)
                for place, arg in enumerate(node.args):
                    if self.depends(arg):
                        coefficients[arg] = coefficients[arg] + _pulled_back(node, place, outer)
        count = len(self.values)
        owners = np.concatenate([self.owners[node] for node in coefficients])
        owners[owners == NOBODY] = count  # a spare bin
        columns = []
        for known in self.copies:
            terms = graph.concatenate([_times(c, known[node]) for node, c in coefficients.items()])
            columns.append(graph.view(graph.scatter_add(terms, owners, count + 1), 0, (count,)))
        table = graph.transpose(graph.reshape(graph.concatenate(columns), (len(columns), count)))
        return graph.where(self.allowed, table, -np.inf)


def _is_linear(node: Node, varies: list[bool]) -> bool:
    """In the arguments that vary."""
    match node.op.name:
        case "multiply":
            return not all(varies)
        case "divide":
            return not varies[1]
        case "where":
            return not varies[0]
        case "view":
            return node.size == node.args[0].size
    return node.op.name in SUMS


def _times(coefficient: Value, term: Value) -> Value:
    """A term that `where` left out may be NaN."""
    is_safe = not graph.is_variable(coefficient) and plain(coefficient).all()
    return coefficient * term if is_safe else masked_product(coefficient, term)


def _pulled_back(node: Node, place: int, outer: Value) -> Value:
    """The coefficients of an argument of a linear node, from the node's own."""
    arg = node.args[place]
    if node.op.name == "sum":
        return outer
    if node.op.name == "view":
        return graph.reshape(outer, arg.shape)
    rule = node.op.derivative[place]
    assert rule is not None
    if not node.op.elementwise:
        return graph.reshape(rule(node, outer, *node.args), arg.shape)
    inner = graph.broadcast_to(_times(outer, rule(node, *node.args)), node.shape)
    return graph.total(inner) if arg.size < node.size else graph.reshape(inner, arg.shape)


class _Switch(_Owned):
    """One integer, such as a change point. Each number that depends on it becomes a curve.

    An array may depend on it through comparisons with constants. Label t is then whether the
    integer is past its tth value, and the curve of the array's sum comes from two running sums.
    """

    def __init__(self, position: Node, indices: np.ndarray, low: Array, high: Array) -> None:
        super().__init__(2)
        self.index, self.values = indices[0], np.arange(low[0], high[0] + 1)
        self.curves: dict[Node, Value] = {}
        self.holders: set[Node] = set()  # arrays of parameters that hold the integer

    def depends(self, node: Node) -> bool:
        return node in self.owners or node in self.curves or node in self.holders

    def visit(self, node: Node) -> None:
        name, args = node.op.name, node.args
        if (places := graph.coordinates(node)) is not None:
            if self.index in places and node.size == 1:
                self.curves[node] = self.values
            elif self.index in places:
                self.holders.add(node)
        elif not any(map(self.depends, args)):
            return
        elif not self.holders.isdisjoint(args):
            raise UnprovenError
        elif node.size == 1:
            self.draw(node)
        elif name in ORDERINGS and not self.curves.keys().isdisjoint(args):
            self.compare(node)
        elif not self.follow(node):
            raise UnprovenError

    def draw(self, node: Node) -> None:
        name, fixed = node.op.name, self.copies[0]
        args = [self.curves.get(arg, fixed.get(arg, arg)) for arg in node.args]
        if name == "sum" and node.args[0] in self.owners:
            curve = self.summed(node.args[0])
        elif name == "view" and node.args[0] in self.curves:
            curve = args[0]
        elif name == "lookup" and not self.depends(node.args[0]):
            curve = graph.lookup(*args)
        elif node.op.elementwise:
            args = [graph.reshape(arg, (np.prod(graph.shape_of(arg), dtype=int),)) for arg in args]
            curve = elementwise(node.op, *args, params=node.params)
        else:
            raise UnprovenError
        curve = plain(graph.broadcast_to(curve, self.values.shape))
        if len(self.curves) > MOST_CURVES:
            raise UnprovenError
        if graph.is_variable(curve) or (curve != curve[0]).any():
            self.curves[node] = curve
        else:
            self.keep(node, np.array(NOBODY), [curve[0]] * 2)

    def compare(self, node: Node) -> None:
        """Against a monotonic curve each element flips once at most, and bisection finds where."""
        sides = [self.curves.get(arg, arg) for arg in node.args]
        if any(map(graph.is_variable, sides)):
            raise UnprovenError
        place = int(node.args[1] in self.curves)
        curve, limits = sides[place], plain(sides[1 - place]).ravel()
        if not ((curve[1:] >= curve[:-1]).all() or (curve[1:] <= curve[:-1]).all()):
            raise UnprovenError

        def at(k: np.ndarray) -> np.ndarray:
            return node.op.evaluate(node, *[curve[k], limits][:: -1 if place else 1])

        before, after = np.zeros(node.size, int), np.full(node.size, len(curve) - 1)
        first, last = at(before), at(after)
        for _ in range(len(curve).bit_length()):
            middle = (before + after) // 2
            before, after = np.where(at(middle) == first, [middle, after], [before, middle])
        self.keep(node, np.where(first == last, NOBODY, before), [first * 1.0, last * 1.0])

    def summed(self, node: Node) -> Value:
        """Nothing is subtracted, so terms may be huge or -inf."""
        owners, count = self.owners[node], len(self.values)
        passed = graph.scatter_add(self.copies[1][node], owners + 1, count)
        ahead = graph.scatter_add(self.copies[0][node], count - 1 - owners, count + 1)
        ahead = graph.take(graph.accumulate(np.add, ahead), np.arange(count)[::-1])
        return graph.accumulate(np.add, passed) + ahead

    def weights(self, value: Node) -> Value:
        return self.curves[value]
