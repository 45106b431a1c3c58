"""Chooses a kernel for each node, or one for a pair of nodes, and counts what they cost."""

import itertools
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

from fastmcmc.tracing.compiler.kernels import ELEMENTWISE, WIDTH
from fastmcmc.tracing.graph import elementwise as ops
from fastmcmc.tracing.graph.indexing import CONCATENATE, VIEW, broadcast_to, concatenate
from fastmcmc.tracing.graph.instruction import Instruction
from fastmcmc.tracing.graph.node import CONSTANT, POSITION, Node, Operation, Value, build
from fastmcmc.tracing.graph.reductions import SUM

STEP_COST = 1.2  # nominal nanoseconds to call a kernel
TRANSPOSE_COST = 0.3  # to move a coordinate between a row and its lane

# (node, kernel, operands, instruction). Only an element-wise kernel, a view, a concatenation and
# the position have no instruction.
Task = tuple[Node, str, tuple[Any, ...], Instruction | None]

# For an outer operation: by inner operation, the kernel if that is its first or second argument.
# The kernel takes the inner arguments, then the outer one that is left.
_PRODUCTS = (ops.MULTIPLY, ops.SQUARE)
_PAIRS: dict[Operation, dict[Operation, tuple[str | None, str | None]]] = {
    ops.ADD: {
        **dict.fromkeys(_PRODUCTS, ("product_plus",) * 2),
        ops.MASKED_PRODUCT: ("masked_product_plus",) * 2,
        ops.ADD: ("sum_plus",) * 2,
    },
    ops.SUBTRACT: dict.fromkeys(_PRODUCTS, ("product_minus", "minus_product")),
    ops.MULTIPLY: {
        **dict.fromkeys(_PRODUCTS, ("product_times",) * 2),
        ops.ADD: ("sum_times",) * 2,
        ops.SUBTRACT: ("difference_times",) * 2,
    },
    ops.DIVIDE: {
        **dict.fromkeys(_PRODUCTS, ("product_over", None)),
        ops.SUBTRACT: ("difference_over", None),
    },
    ops.SQUARE: {ops.SUBTRACT: ("difference_squared", None)},
}
# What the builtins `max` and `min` become: a select between the two sides of a comparison.
_EXTREMES = {ops.GREATER: "first_if_greater", ops.LESS: "first_if_less"}
# Sums of another operation: the kernel and its cost for an element.
_SUMS = {
    **dict.fromkeys(_PRODUCTS, ("sum_products", 0.04)),
    ops.MASKED_PRODUCT: ("sum_masked_products", 0.05),
    ops.DIVIDE: ("sum_quotients", 0.16),
    ops.LOG: ("sum_logs", 0.08),
    ops.LOG1P: ("sum_log1ps", 0.08),
}


def _operands(node: Node) -> tuple[Node, ...]:
    return node.args * 2 if node.op is ops.SQUARE else node.args


def choose_kernels(
    roots: Sequence[Node], order: Sequence[Node], sensitive: Container[Node]
) -> list[Task]:
    uses = Counter(itertools.chain(roots, *[node.args for node in order]))
    absorbed: set[Node] = set()
    tasks: list[Task] = []
    for node in reversed(order):
        if node in absorbed:
            continue
        op, args = node.op, node.args
        task: Task | None = None
        if op in _PAIRS:
            for position, arg in enumerate(args):
                kernels = _PAIRS[op].get(arg.op)
                if kernels and uses[arg] == 1 and arg.size == node.size and kernels[position]:
                    absorbed.add(arg)
                    rest = args[1:] if position == 0 else args[:1]
                    task = (node, str(kernels[position]), _operands(arg) + rest, None)
                    break
        elif op is ops.WHERE and args[0].op in _EXTREMES and args[0].args == args[1:]:
            task = (node, _EXTREMES[args[0].op], args[1:], None)
            if uses[args[0]] == 1:
                absorbed.add(args[0])
        elif op is SUM and args[0].op in _SUMS and uses[args[0]] == 1:
            exact = args[0].op not in (ops.LOG, ops.LOG1P)
            task = _fused_sum(node, uses, absorbed) if exact or node not in sensitive else None
        if task is None and (op.name in ELEMENTWISE or op in (VIEW, CONCATENATE, POSITION)):
            task = (node, op.name, args, None)
        elif task is None:
            instruction = op.instruction(node) if op.instruction else _ufunc_call(node, op, args)
            task = (node, instruction.kernel, instruction.operands, instruction)
        tasks.append(task)
    return tasks[::-1]


def _fused_sum(node: Node, uses: Counter[Node], absorbed: set[Node]) -> Task:
    inner = node.args[0]
    absorbed.add(inner)
    (kernel, cost), operands = _SUMS[inner.op], _operands(inner)
    for position, arg in enumerate(inner.args):
        if uses[arg] > 1 or arg.size < inner.size:
            continue
        if inner.op is ops.SQUARE and arg.op is ops.SUBTRACT:
            kernel, operands = "sum_squared_differences", arg.args
        elif inner.op is ops.MULTIPLY and arg.op in _PRODUCTS:
            kernel, operands = "sum_triple_products", (*_operands(arg), inner.args[1 - position])
        else:
            continue
        absorbed.add(arg)
        break
    work = cost * inner.size
    instruction = Instruction(kernel, operands, inner.size, (), work, arrays_in(operands), True)
    return node, kernel, operands, instruction


def arrays_in(operands: Sequence[Node]) -> tuple[int, ...]:
    return tuple([position for position, operand in enumerate(operands) if operand.size > 1])


def _ufunc_call(node: Node, op: Any, operands: tuple[Node, ...]) -> Instruction:
    ufunc = op.ufunc
    details = ops.loop_of(ufunc) or ()
    streams = arrays_in(operands) if ufunc.nin <= 3 else None
    return Instruction("ufunc", operands, node.size, details, op.cost * node.size, streams)


# A step has three operands, so a ufunc with more takes them in one array. Its params is the ufunc's
# own operation.
_PACKED = Operation(
    "packed",
    lambda node, x: node.params.ufunc(*x.reshape(-1, *node.shape)),
    instruction=lambda node: _ufunc_call(node, node.params, node.args),
)


def packed(node: Node, *args: Node) -> Value:
    joined = concatenate([broadcast_to(arg, node.shape) for arg in args])
    return build(_PACKED, [joined], node.shape, node.op)


def count_work(tasks: Sequence[Task]) -> tuple[float, float]:
    """Nominal nanoseconds for a point: with all lanes in use, and in a single lane."""
    wide = narrow = 2.0
    steps = 0
    for node, _, operands, instruction in tasks:
        op = node.op
        if op is VIEW:
            narrow += STEP_COST * (node.size == 1)
            continue
        steps += 1
        if instruction is not None:
            wide += instruction.work
            narrow += instruction.work * instruction.alone + 2 * STEP_COST
        elif op is POSITION:
            wide += TRANSPOSE_COST * node.size
            narrow += op.cost * node.size + 4 * STEP_COST
        else:
            steps += len(operands) - 1 if op is CONCATENATE else 0
            wide += op.cost * node.size
            narrow += op.cost * max(node.size, WIDTH)
        if node.size > 512:  # a constant is spread across the lanes, or read again for each point
            constants = sum(arg.size for arg in node.args if arg.op is CONSTANT)
            wide += 0.04 * constants
            narrow += 0.1 * constants * (node.size > 100_000)
    return wide + STEP_COST * steps / WIDTH, narrow + STEP_COST * steps
