"""Scalar factors of array expressions, and the conditions for moving them."""

from collections.abc import Container

from fastmcmc.tracing.graph.elementwise import (
    DIVIDE,
    MULTIPLY,
    NEGATIVE,
    SQUARE,
    define,
    elementwise,
    square,
)
from fastmcmc.tracing.graph.instruction import STATUS, Instruction
from fastmcmc.tracing.graph.node import CONSTANT, Node, Operation, Value, build, plain

# Its first argument. A point for which the second is false is computed again, as it was written.
PROVIDED = Operation(
    "provided",
    lambda node, value, condition: value,
    (lambda node, adjoint, value, condition: adjoint, None),
    lambda node: Instruction("provided", (*node.args, STATUS), 1),
)
# Far enough from overflow and underflow to be multiplied in any order. NaN is NaN in any order.
IS_MODERATE = define(lambda x: ~((abs(x) < 1e-100) | (abs(x) > 1e100)), None, name="is_moderate")


def provided(value: Value, condition: Value) -> Value:
    return build(PROVIDED, [value, condition], ())


def is_moderate(x: Value) -> Value:
    return elementwise(IS_MODERATE, x)


def split_factor(x: Value, computed: Container[Node] = (), depth: int = 6) -> tuple[Value, Value]:
    """`x` as a scalar times the rest. Either may be the float 1.0.

    The `computed` nodes will exist anyway, so they are split only if that needs no new array.
    """
    if type(x) is not Node:
        return (1.0, x) if type(x) is not float and x.ndim else (x, 1.0)
    if not x.shape:
        return plain(x), 1.0
    op = x.op
    if op is CONSTANT or depth == 0 or op not in (MULTIPLY, DIVIDE, NEGATIVE, SQUARE):
        return 1.0, x
    factor, rest = split_factor(x.args[0], computed, depth - 1)
    if op is NEGATIVE:
        return -factor, rest
    if op is SQUARE:
        return (1.0, x) if is_one(factor) or x in computed else (square(factor), square(rest))
    other_factor, other_rest = split_factor(x.args[1], computed, depth - 1)
    free = is_one(other_rest) or (op is MULTIPLY and is_one(rest))
    if (is_one(factor) and is_one(other_factor)) or (x in computed and not free):
        return 1.0, x
    return elementwise(op, factor, other_factor), elementwise(op, rest, other_rest)


def is_one(x: Value) -> bool:
    return type(x) is float and x == 1.0
