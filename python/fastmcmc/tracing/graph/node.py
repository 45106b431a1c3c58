"""The graph: float64 arrays of fixed shape, each computed by one operation from earlier ones."""

from __future__ import annotations

import gc
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastmcmc.tracing.graph.instruction import Instruction
from mcmc_core.program.control import address

MAX_NODES = 300_000
MAX_ELEMENTS = 100_000_000  # in one array
LEAST_SHARED = 4096  # elements in a constant that is not worth a copy

Shape: TypeAlias = tuple[int, ...]
# A Node, or a constant: a real number, a bool or an array of those.
Value: TypeAlias = Any


class TooLargeError(Exception):
    """The graph or its program is past a stated limit."""


@dataclass(eq=False, slots=True)
class Operation:
    """All that is known about one primitive. The function that builds its node is the shape rule.

    `evaluate(node, *arrays)` computes it with NumPy. `derivative` holds one rule per argument, or
    None where the derivative is zero. An element-wise rule is `rule(node, *args)` and gives the
    partial derivative; any other is `rule(node, adjoint, *args)` and gives the argument's adjoint.
    """

    name: str
    evaluate: Callable[..., Any]
    derivative: tuple[Callable[..., Value] | None, ...] = ()
    instruction: Callable[[Node], Instruction] | None = None
    elementwise: bool = False
    ufunc: Any = None
    cost: float = 0.05  # nominal nanoseconds per element
    masks: bool = False  # the derivative can hide elements, which may then be NaN
    steps: bool = False  # rounding in an argument can make the result jump


CONSTANT = Operation("constant", lambda node: node.value)
POSITION = Operation("position", lambda node: None)


class Node:
    """One array of the graph. Equal expressions are the same object, so compare with `is`.

    Truth values are 0.0 and 1.0. The operators `+ - * / ** < <= > >= & | ~` and `abs` build nodes;
    `==` does not. Constant arguments are nodes too, with their array as `value`.
    """

    __slots__ = ("args", "graph", "op", "params", "shape", "size", "value")
    __array_ufunc__ = None

    def __init__(
        self, graph: Graph, op: Operation, args: tuple[Node, ...], shape: Shape, params: Any
    ) -> None:
        self.graph = graph
        self.op = op
        self.args = args
        self.shape = shape
        self.size = checked_size(shape) if shape else 1
        self.params = params
        self.value: Any = None

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value; record a Guard or use where()")

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.shape}>"

    if TYPE_CHECKING:  # elementwise.py installs the operators

        def _operator(self, other: Value = None) -> Value: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _operator
        __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __abs__ = __invert__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = __and__ = __rand__ = __or__ = __ror__ = _operator


@contextmanager
def without_collections() -> Iterator[None]:
    """While a graph grows, the cycle collector would go through it many times and free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Graph:
    """The expressions of one function, over all its paths. `position` has shape (dimension,)."""

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        self.position = Node(self, POSITION, (), (dimension,), None)
        self._limit: float = MAX_NODES
        self._nodes: dict[Any, Node] = {}
        self._numbers: dict[Any, Node] = {}
        self._arrays: dict[Any, list[Node]] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def clear(self) -> None:
        """Forget the nodes, which refer to the graph, so that their arrays are freed at once."""
        vars(self).clear()

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Nodes that the compiler adds are a bounded multiple of the rest, and are not counted."""
        room, self._limit = self._limit - len(self), math.inf
        try:
            with without_collections(), np.errstate(all="ignore"):
                yield
        finally:
            self._limit = len(self) + room

    def node(self, op: Operation, args: tuple[Node, ...], shape: Shape, params: Any = None) -> Node:
        key = (op, args, shape, params)
        node = self._nodes.get(key)
        if node is None:
            if len(self._nodes) >= self._limit:
                raise TooLargeError(f"the function needs more than {MAX_NODES:,} operations")
            node = self._nodes[key] = Node(self, op, args, shape, params)
        return node

    def wrap(self, value: Value) -> Node:
        """`value` as a node. A constant array is held once for equal contents.

        It is copied, unless it is large and read-only: then it must never change.
        """
        if type(value) is Node:
            return value
        if not isinstance(value, (float, int)):
            array = np.asarray(value)
            if array.dtype.kind not in "fiub":
                raise TypeError(f"expected real numbers, got {array.dtype}")
            if array.ndim:
                return self.table(array, np.float64)
        number = float(value)
        key = number if number and number == number else repr(number)  # -0.0 == 0.0, NaN != NaN
        node = self._numbers.get(key)
        if node is None:
            node = self._numbers[key] = Node(self, CONSTANT, (), (), None)
            node.value = number
        return node

    def table(self, array: np.ndarray, dtype: type) -> Node:
        """A constant array of 8-byte items. Its `params` tells whether they are all the same."""
        checked_size(array.shape)
        if not _can_share(array, dtype):
            copy = aligned_zeros(array.size, dtype).reshape(array.shape)
            copy[...] = array
            array = copy
        bits = array.reshape(-1).view(np.int64)
        similar = self._arrays.setdefault((dtype, array.shape, zlib.crc32(bits.data)), [])
        for node in similar:
            if (node.value.reshape(-1).view(np.int64) == bits).all():
                return node
        uniform = bits.size > 0 and bits[0] == bits[-1] and (bits == bits[0]).all()
        node = Node(self, CONSTANT, (), array.shape, bool(uniform))
        node.value = array
        similar.append(node)
        return node


def _can_share(array: np.ndarray, dtype: type) -> bool:
    """Whether it is large and read-only, and a vector read at its end stays on the same page."""
    if array.size < LEAST_SHARED or array.flags.writeable:
        return False
    is_ready = array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned
    return is_ready and (address(array) + array.nbytes - 1) % 4096 < 4096 - 64


def aligned_zeros(size: int, dtype: Any = np.float64) -> np.ndarray:
    """An array on a cache line, from which whole vectors can be read, past its end too."""
    storage = np.zeros(size + 16, dtype)
    start = -address(storage) % 64 // 8
    return storage[start : start + size]


def checked_size(shape: Shape) -> int:
    size = math.prod(shape)
    if size > MAX_ELEMENTS:
        raise TooLargeError(f"an array of shape {shape} has more than {MAX_ELEMENTS:,} elements")
    return size


def is_variable(value: Value) -> bool:
    """Whether `value` depends on the position."""
    return type(value) is Node and value.op is not CONSTANT


def plain(value: Value) -> Value:
    """A variable as it is, and a constant as a float64 array."""
    if type(value) is not Node:
        return np.asarray(value, dtype=float)
    return np.asarray(value.value) if value.op is CONSTANT else value


def shape_of(value: Value) -> Shape:
    return value.shape if type(value) is Node else np.shape(value)


def size_of(value: Value) -> int:
    return value.size if type(value) is Node else 1 if type(value) is float else np.size(value)


@dataclass(slots=True)
class Unbuilt:
    """What `Operation.evaluate` reads of a node, for folding constants without a graph."""

    shape: Shape
    params: Any


def build(op: Operation, args: Iterable[Value], shape: Shape, params: Any = None) -> Value:
    """The node for `op`, or its array if all the arguments are constant."""
    if 0 in shape:
        return np.zeros(shape)
    args = tuple(args)
    for arg in args:
        if type(arg) is Node and arg.op is not CONSTANT:
            return arg.graph.node(op, tuple(map(arg.graph.wrap, args)), shape, params)
    return _computed(op, Unbuilt(shape, params), map(plain, args))


def _computed(op: Operation, node: Node | Unbuilt, arrays: Iterable[np.ndarray]) -> np.ndarray:
    with np.errstate(all="ignore"):
        if op.elementwise:
            arrays = [array.reshape(-1) for array in arrays]
        return np.asarray(op.evaluate(node, *arrays), dtype=float).reshape(node.shape)


def ordered(roots: Iterable[Node], known: Iterable[Node] = ()) -> list[Node]:
    """The variables that `roots` need, arguments first, short of the `known` ones.

    The order follows from the expressions alone, never from when they were built.
    """
    seen = set(known)
    order = []
    for root in roots:
        if root in seen or root.op is CONSTANT:
            continue
        seen.add(root)
        stack = [(root, iter(root.args))]
        while stack:
            node, remaining = stack[-1]
            for arg in remaining:
                if arg not in seen and arg.op is not CONSTANT:
                    seen.add(arg)
                    stack.append((arg, iter(arg.args)))
                    break
            else:
                order.append(node)
                stack.pop()
    return order


@dataclass
class Evaluator:
    """Computes nodes at one position with NumPy, and remembers them."""

    position: np.ndarray
    _known: dict[Node, np.ndarray] = field(default_factory=dict)

    def __call__(self, value: Value) -> np.ndarray:
        if not is_variable(value):
            return plain(value)
        known = self._known
        known[value.graph.position] = self.position
        stack = [value]
        while stack:
            node = stack.pop()
            if node in known:
                continue
            missing = [arg for arg in node.args if arg not in known and arg.op is not CONSTANT]
            if missing:
                stack += [node, *missing]
            else:
                arrays = [plain(arg) if arg.op is CONSTANT else known[arg] for arg in node.args]
                known[node] = _computed(node.op, node, arrays)
        return known[value]
