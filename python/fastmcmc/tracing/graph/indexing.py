"""Operations that move elements about. Indices count through the flattened array, in C order."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np

from fastmcmc.tracing.graph.instruction import Instruction
from fastmcmc.tracing.graph.node import (
    POSITION,
    Node,
    Operation,
    Shape,
    Value,
    build,
    checked_size,
    is_variable,
    plain,
    shape_of,
    size_of,
)

# A run of consecutive elements. The compiler lets it share memory, and joins the runs' adjoints.
VIEW = Operation(
    "view",
    lambda node, x: x.reshape(-1)[node.params : node.params + checked_size(node.shape)],
)


def view(x: Value, start: int, shape: Shape) -> Value:
    """The elements of `x` from flat index `start` on, in the given shape."""
    size = checked_size(shape)
    if not is_variable(x):
        return plain(x).reshape(-1)[start : start + size].reshape(shape)
    if size == 0:
        return np.zeros(shape)
    if x.op is VIEW:
        x, start = x.args[0], start + x.params
    if shape == x.shape:
        return x
    if x.op is FILL:
        return fill(x.args[0], shape)
    if x.op is GATHER and size == 1:
        return view(x.args[0], int(x.params.value.flat[start]), shape)
    if x.op is CONCATENATE:
        part = bisect.bisect_right(x.params, start) - 1
        if start + size <= x.params[part + 1]:
            return view(x.args[part], start - x.params[part], shape)
    return x.graph.node(VIEW, (x,), shape, start)


def reshape(x: Value, shape: Shape) -> Value:
    """`x` in another shape, which is given in full (no -1)."""
    if checked_size(shape) != size_of(x):
        raise ValueError(f"cannot reshape {shape_of(x)} into {shape}")
    return view(x, 0, tuple(shape))


def element(x: Value, index: int) -> Value:
    """One element, of shape (): the quick form of `take`."""
    if not 0 <= index < size_of(x):
        raise IndexError(f"index {index} is outside an array of {size_of(x)} elements")
    return view(x, int(index), ())


# Copies of one element. Its derivative is the element-wise one: 1, summed over the copies.
FILL = Operation(
    "fill", lambda node, x: np.full(node.shape, x[0]), (lambda node, x: 1.0,), elementwise=True
)


def fill(x: Value, shape: Shape) -> Value:
    if checked_size(shape) == 1:
        return view(x, 0, shape)
    return build(FILL, [view(x, 0, ())], shape)


GATHER = Operation(
    "gather",
    lambda node, x: x.reshape(-1)[node.params.value],
    (lambda node, adjoint, x: scatter_add(adjoint, node.params.value, x.size),),
    lambda node: Instruction(
        "gather", (node.args[0], node.params.value), node.size, (), 0.05 * node.size, (1,), alone=6
    ),
    masks=True,
)


def take(x: Value, indices: np.ndarray) -> Value:
    """`x.flat[indices]`, for constant indices from 0 up."""
    indices = np.asarray(indices, dtype=np.int64)
    if not is_variable(x):
        return plain(x).reshape(-1)[indices]
    if indices.size == 0:
        return np.zeros(indices.shape)
    flat = indices.reshape(-1)
    low, high = (int(flat[0]),) * 2 if flat.size == 1 else (int(flat.min()), int(flat.max()))
    if low < 0 or high >= x.size:
        raise IndexError(f"indices {low} to {high} are outside an array of {x.size} elements")
    if low == high or x.op is FILL:
        return fill(view(x, low, ()), indices.shape)
    if x.op is GATHER:
        return take(x.args[0], x.params.value.reshape(-1)[indices])
    if high - low + 1 == flat.size and (flat[1:] > flat[:-1]).all():
        return view(x, low, indices.shape)
    if x.op is VIEW and x.args[0].op in (GATHER, CONCATENATE):
        return take(x.args[0], indices + x.params)
    if x.op is CONCATENATE:
        part = bisect.bisect_right(x.params, low) - 1
        if high < x.params[part + 1]:
            return take(x.args[part], indices - x.params[part])
    return x.graph.node(GATHER, (x,), indices.shape, x.graph.table(indices, np.int64))


def flat_indices(shape: Shape) -> np.ndarray:
    """Each element's flat index. Rearrange it with NumPy, and `take` does the same to a node."""
    return np.arange(checked_size(shape)).reshape(shape)


def broadcast_to(x: Value, shape: Shape) -> Value:
    size = checked_size(shape)
    if not is_variable(x):
        return np.broadcast_to(plain(x), shape)
    if x.size == 1:
        return fill(x, shape)
    indices = np.broadcast_to(flat_indices(x.shape), shape)
    return view(x, 0, shape) if size == x.size else take(x, indices)


def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    if not is_variable(x):
        return plain(x).transpose(axes)
    return take(x, flat_indices(x.shape).transpose(axes))


SCATTER_ADD = Operation(
    "scatter_add",
    lambda node, x: np.bincount(node.params.value, x.reshape(-1), node.shape[0]),
    (lambda node, adjoint, x: take(adjoint, node.params.value),),
    lambda node: Instruction(
        "scatter_add",
        (node.args[0], node.params.value),
        node.params.size,
        work=0.08 * node.params.size,
        alone=8,
        streams=(0, 1),
        accumulates=True,
    ),
)


def scatter_add(x: Value, indices: np.ndarray, size: int) -> Value:
    """`np.bincount(indices, weights=x, minlength=size)`, both flattened, for constant indices."""
    indices = np.asarray(indices, dtype=np.int64).reshape(-1)
    if indices.size != size_of(x) or (
        indices.size and not 0 <= indices.min() <= indices.max() < size
    ):
        raise IndexError(f"expected {size_of(x)} indices from 0 to {size - 1}")
    if not is_variable(x):
        return np.bincount(indices, plain(x).reshape(-1), size).astype(float)
    return x.graph.node(SCATTER_ADD, (x,), (size,), x.graph.table(indices, np.int64))


# Its params are the parts' offsets. The compiler copies the parts and splits the adjoint.
CONCATENATE = Operation(
    "concatenate", lambda node, *parts: np.concatenate([part.reshape(-1) for part in parts])
)


def concatenate(parts: Sequence[Value]) -> Value:
    """The elements of all the parts in one flat array."""
    parts = [part for part in parts if size_of(part)]
    offsets = (0, *itertools.accumulate(map(size_of, parts)))
    if len(parts) == 1:
        return view(parts[0], 0, offsets[1:])
    if parts and all(type(part) is Node and part.op is VIEW for part in parts):
        source, start = parts[0].args[0], parts[0].params
        if all(
            part.args[0] is source and part.params == start + offset
            for part, offset in zip(parts, offsets, strict=False)
        ):
            return view(source, start, offsets[-1:])
    return build(CONCATENATE, parts, offsets[-1:], offsets)


def _clipped(indices: np.ndarray, size: int) -> np.ndarray:
    return np.clip(np.nan_to_num(indices.reshape(-1)), 0, size - 1).astype(np.int64)


def _as_table(x: Node) -> Node | np.ndarray:
    """A constant that all lanes read from one copy."""
    return x if is_variable(x) else np.atleast_1d(x.value)


def _table_instruction(kernel: str, node: Node, cost: float, *more: object) -> Instruction:
    table, wanted = node.args
    details = (table.size, is_variable(table), *more)
    return Instruction(
        kernel, (_as_table(table), wanted), node.size, details, cost * node.size, streams=(1,)
    )


LOOKUP = Operation(
    "lookup",
    lambda node, x, indices: x.reshape(-1)[_clipped(indices, x.size)],
    (lambda node, adjoint, x, indices: deposit(adjoint, indices, x.size), None),
    lambda node: _table_instruction("lookup", node, 0.6),
    masks=True,
)


def lookup(x: Value, indices: Value) -> Value:
    """`x.flat[indices]` for indices that may vary. They are truncated and clipped; NaN is 0."""
    if not is_variable(indices):
        return take(x, _clipped(plain(indices), size_of(x)).reshape(shape_of(indices)))
    if size_of(x) == 0:
        raise IndexError("cannot look up elements of an empty array")
    return build(LOOKUP, [x, indices], indices.shape)


DEPOSIT = Operation(
    "deposit",
    lambda node, x, indices: np.bincount(
        _clipped(indices, node.shape[0]), x.reshape(-1), node.shape[0]
    ),
    (lambda node, adjoint, x, indices: lookup(adjoint, indices), None),
    lambda node: Instruction(
        "deposit",
        node.args,
        node.args[0].size,
        (node.size,),
        0.8 * node.args[0].size,
        streams=(0, 1),
        accumulates=True,
    ),
)


def deposit(x: Value, indices: Value, size: int) -> Value:
    """`scatter_add` for indices that may vary, which are read as `lookup` reads them."""
    if size_of(x) != size_of(indices):
        raise IndexError(f"expected {size_of(x)} indices, got {size_of(indices)}")
    return build(DEPOSIT, [x, indices], (size,))


def _search_instruction(node: Node) -> Instruction:
    """Constant knots are put in equal buckets, so that only a few are left to search."""
    table = node.args[0]
    span, starts, origin, scale = table.size, np.zeros(1, np.int64), 0.0, 0.0
    knots = np.empty(0) if is_variable(table) else np.ravel(table.value)
    if knots.size > 2 and np.all(knots[1:] >= knots[:-1]) and 1e-200 < np.ptp(knots) < 1e200:
        buckets = 2 * knots.size
        origin, scale = knots[0], buckets / np.ptp(knots)
        counts = np.bincount(_clipped((knots - origin) * scale, buckets), minlength=buckets)
        span = int(counts.max())
        starts = np.minimum(np.cumsum(counts) - counts, knots.size - span)
    guide = (span, starts, len(starts), np.array([origin, scale]))
    return _table_instruction(
        "searchsorted", node, 0.7 + 0.7 * span.bit_length(), node.params, *guide
    )


SEARCHSORTED = Operation(
    "searchsorted",
    lambda node, knots, x: np.searchsorted(
        knots.reshape(-1), x, "right" if node.params else "left"
    ),
    (None, None),
    _search_instruction,
    steps=True,
)


def searchsorted(knots: Value, x: Value, side: str = "left") -> Value:
    """As `np.searchsorted`. Either argument may vary."""
    if size_of(knots) == 0:
        return np.zeros(shape_of(x))
    return build(SEARCHSORTED, [knots, x], shape_of(x), side == "right")


def _sort_instruction(node: Node, indirect: bool) -> Instruction:
    n, stable = node.shape[-1], node.params == "stable"
    work = (2.0 if stable else 0.4) * node.size * n.bit_length()
    details = n, indirect, stable
    return Instruction("sort", node.args, node.size // n, details, work, scratch=2 * n)


def _sort_adjoint(node: Node, adjoint: Value, x: Node) -> Value:
    """Ties may come in any order, which lets NumPy sort with vector instructions."""
    order = build(ARGSORT, [x], x.shape, "quicksort")
    return deposit(adjoint, order + flat_indices(x.shape)[..., :1], x.size)


ARGSORT = Operation(
    "argsort",
    lambda node, x: np.argsort(x, axis=-1, kind=node.params),
    (None,),
    lambda node: _sort_instruction(node, True),
    steps=True,
)
SORT = Operation(
    "sort",
    lambda node, x: np.sort(x),
    (_sort_adjoint,),
    lambda node: _sort_instruction(node, False),
)


def argsort(x: Value) -> Value:
    """The stable order along the last axis, NaN last."""
    return build(ARGSORT, [x], shape_of(x), "stable")


def sort(x: Value) -> Value:
    """`x` sorted along its last axis."""
    return build(SORT, [x], shape_of(x))


def coordinates(x: Value) -> np.ndarray | None:
    """If `x` only picks elements of the position, their indices in its shape; otherwise None."""
    if not is_variable(x):
        return None
    if x.op is POSITION:
        return np.arange(x.size)
    if x.op not in (VIEW, GATHER, FILL, CONCATENATE):
        return None
    if x.op is VIEW and x.args[0].op is POSITION:
        return np.arange(x.params, x.params + x.size).reshape(x.shape)
    parts = [coordinates(arg) for arg in x.args]
    if any(part is None for part in parts):
        return None
    return x.op.evaluate(x, *map(np.ravel, parts)).reshape(x.shape)  # type: ignore[arg-type]
