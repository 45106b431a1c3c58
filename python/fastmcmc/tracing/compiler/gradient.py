"""Reverse-mode differentiation, from a graph to more nodes of the same graph."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fastmcmc.tracing.compiler.factors import is_one, split_factor
from fastmcmc.tracing.errors import NativeFailure
from fastmcmc.tracing.graph.calls import CALL
from fastmcmc.tracing.graph.elementwise import (
    ADD,
    MASKED_PRODUCT,
    MULTIPLY,
    NEGATIVE,
    SUBTRACT,
    elementwise,
    maximum,
)
from fastmcmc.tracing.graph.indexing import (
    CONCATENATE,
    GATHER,
    VIEW,
    broadcast_to,
    concatenate,
    view,
)
from fastmcmc.tracing.graph.node import CONSTANT, Node, Value, shape_of, size_of
from fastmcmc.tracing.graph.reductions import SUM, total
from fastmcmc.tracing.graph.special import UNKNOWN

# An adjoint is held as (number, scale, array, masked), and is the product of the first three. The
# scalars stay apart until a sum has been taken, so that one loop over the data serves the value and
# the gradient. An `array` of shape () stands for copies of itself; a node of one element has a
# `scale` of 1.0. If `masked`, zeros in it may face NaN in what it multiplies, and must win.
Adjoint = tuple[float, Value, Value, bool]


def is_differentiable(value: Node, order: Sequence[Node]) -> bool:
    """Whether every derivative that the gradient of `value` needs is known."""
    if not any(op is CALL or UNKNOWN in op.derivative for op in {node.op for node in order}):
        return True
    needed = {value}
    for node in reversed(order):
        if node not in needed:
            continue
        if node.op is CALL and not node.params.has_gradient:
            return False
        for arg, rule in zip(node.args, node.op.derivative or [True] * len(node.args), strict=True):
            if rule is UNKNOWN and arg.op is not CONSTANT:
                return False
            if rule is not None:
                needed.add(arg)
    return True


def gradient(value: Node, order: Sequence[Node]) -> Value:
    """The gradient of `value` in the position. `order` holds at least the nodes that it needs."""
    position = value.graph.position
    sweep = _Sweep(order)
    sweep.parts[value].append((1.0, 1.0, 1.0, False))
    for node in reversed(order):
        if node is not position and (node in sweep.parts or node in sweep.pieces):
            sweep.pull_back(node)
    if position not in sweep.parts and position not in sweep.pieces:
        return np.zeros(position.shape)
    return _dense(sweep.adjoint(position), position)


def _times(a: Value, b: Value, masked: bool) -> Value:
    if type(a) is float and a == 1.0:
        return b
    if type(b) is float and b == 1.0:
        return a
    return elementwise(MASKED_PRODUCT if masked else MULTIPLY, a, b)


def _dense(adjoint: Adjoint, node: Node) -> Value:
    number, scale, array, masked = adjoint
    product = _times(_times(number, scale, False), array, masked)
    return product if shape_of(product) == node.shape else broadcast_to(product, node.shape)


def _with_factor(adjoint: Adjoint, factor: Value, into_array: bool) -> Adjoint:
    """The adjoint times a scalar."""
    number, scale, array, masked = adjoint
    while type(factor) is Node:
        if factor.op is NEGATIVE:
            number, factor = -number, factor.args[0]
        elif factor.op is MULTIPLY and type(factor.args[0].value) is float:
            if not 1e-50 < abs(number * factor.args[0].value) < 1e50:
                break
            number, factor = number * factor.args[0].value, factor.args[1]
        elif factor.op is CONSTANT:
            factor = factor.value
        else:
            break
    if type(factor) is not Node and 1e-50 < abs(number * factor) < 1e50:
        return number * float(factor), scale, array, masked
    if into_array:
        return number, scale, _times(array, factor, masked), masked
    return number, _times(scale, factor, masked), array, masked


def _gathers_everything(node: Node) -> bool:
    if node.op is not GATHER or node.size < node.args[0].size:
        return False
    return bool(np.bincount(node.params.value.reshape(-1), minlength=node.args[0].size).all())


def _central_difference(node: Node, position: int) -> Value:
    """For a path met after the program has promised a gradient."""
    before, (x, *after) = node.args[:position], node.args[position:]
    step = 6e-6 * maximum(abs(x), 1e-3)
    above, below = (elementwise(node.op, *before, at, *after) for at in (x + step, x - step))
    return (above - below) / (2.0 * step)


class _Sweep:
    def __init__(self, order: Sequence[Node]) -> None:
        self.computed = set(order)
        self.parts: defaultdict[Node, list[Adjoint]] = defaultdict(list)
        # Adjoints of a run of elements: (start, values).
        self.pieces: defaultdict[Node, list[tuple[int, Value, bool]]] = defaultdict(list)

    def adjoint(self, node: Node) -> Adjoint:
        parts = self.parts.pop(node, [])
        if node in self.pieces:
            parts += _joined(self.pieces.pop(node), node)
        if len(parts) == 1:
            return parts[0]
        number, scale, array, masked = parts[0]
        shared = all(part[1] is scale or (is_one(part[1]) and is_one(scale)) for part in parts)
        if not shared:
            scale, array = 1.0, _times(scale, array, masked)
        for other_number, other_scale, other, other_masked in parts[1:]:
            ratio, masked = other_number / number, masked or other_masked
            if shared:
                other = _times(other, abs(ratio), False)
            else:
                other = _times(other, _times(other_scale, abs(ratio), False), other_masked)
            array = elementwise(ADD if ratio > 0 else SUBTRACT, array, other)
        return number, scale, array, masked

    def pull_back(self, node: Node) -> None:
        number, scale, array, masked = adjoint = self.adjoint(node)
        op, args = node.op, node.args
        if op.elementwise:
            self._elementwise(node, (number, scale, array, masked or op.masks))
        elif op is SUM:
            self.parts[args[0]].append(_with_factor((number, 1.0, 1.0, masked), array, False))
        elif op is VIEW and node.size < args[0].size:
            self.pieces[args[0]].append((node.params, _dense(adjoint, node), masked))
        elif op is VIEW:
            self._send(args[0], adjoint)
        elif op is CONCATENATE:
            array = _times(scale, array, masked)
            for arg, start in zip(args, node.params, strict=False):
                if arg.op is not CONSTANT:
                    part = view(array, start, arg.shape) if shape_of(array) else array
                    self._send(arg, (number, 1.0, part, masked))
        else:
            if op is CALL and not node.params.has_gradient:
                raise ValueError("a branch calls a target that has no gradient")
            if UNKNOWN in op.derivative:
                raise NativeFailure(f"a later branch uses {op.name}, which has no derivative")
            array = broadcast_to(array, node.shape)
            masked = masked or (op.masks and not _gathers_everything(node))
            for arg, rule in zip(args, op.derivative, strict=True):
                if rule is not None and arg.op is not CONSTANT:
                    self._send(arg, (number, scale, rule(node, array, *args), masked))

    def _send(self, node: Node, adjoint: Adjoint) -> None:
        number, scale, array, masked = adjoint
        if shape_of(array):
            array = view(array, 0, node.shape if node.size > 1 else ())
        if node.size == 1:
            scale, array = 1.0, _times(scale, array, masked)
        self.parts[node].append((number, scale, array, masked))

    def _elementwise(self, node: Node, adjoint: Adjoint) -> None:
        args = node.args
        for position, rule in enumerate(node.op.derivative):
            arg = args[position]
            if rule is None or arg.op is CONSTANT:
                continue
            partial = _central_difference(node, position) if rule is UNKNOWN else rule(node, *args)
            if node.size == 1:
                self.parts[arg].append(_with_factor(adjoint, partial, True))
                continue
            factor, rest = split_factor(partial, self.computed)
            number, scale, array, masked = _with_factor(adjoint, factor, False)
            array = _times(array, rest, masked)
            if arg.size == 1:
                array = total(array) if shape_of(array) else array * float(node.size)
            self._send(arg, (number, scale, array, masked))


def _joined(pieces: list[tuple[int, Value, bool]], node: Node) -> list[Adjoint]:
    """Pieces as whole arrays: as few as their overlaps allow."""
    layers: list[list[Value]] = []
    ends: list[int] = []
    gaps = any(masked for _, _, masked in pieces)
    for start, values, _ in sorted(pieces, key=lambda piece: piece[0]):
        k = next((k for k, end in enumerate(ends) if end <= start), len(ends))
        if k == len(ends):
            layers.append([])
            ends.append(0)
        gaps = gaps or start > ends[k]
        layers[k] += [np.zeros(start - ends[k]), values] if start > ends[k] else [values]
        ends[k] = start + size_of(values)
    gaps = gaps or min(ends) < node.size
    return [
        (1.0, 1.0, view(concatenate([*layer, np.zeros(node.size - end)]), 0, node.shape), gaps)
        for layer, end in zip(layers, ends, strict=True)
    ]
