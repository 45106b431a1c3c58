"""Another target as one operation of a graph."""

import numpy as np

from fastmcmc.tracing.graph.indexing import element, reshape, view
from fastmcmc.tracing.graph.instruction import STATUS, Instruction
from fastmcmc.tracing.graph.node import Node, Operation, Value, build
from mcmc_core.target import Target


def _value(node: Node, position: np.ndarray) -> np.ndarray:
    target = node.params.fork(1)
    if node.shape == (1,):
        return target(position[None])[0, target.dimension]
    rows, gradients = target(position[None], gradient=True)
    return np.append(rows[0, target.dimension], gradients)


def _instruction(node: Node) -> Instruction:
    target, gradient = node.params, node.size > 1
    return Instruction(
        "call",
        (node.args[0], target, STATUS),
        target.dimension,
        (gradient,),
        target.gradient_work if gradient else target.work,
        scratch=target.width + target.dimension,
    )


def with_gradient(node: Node) -> Node:
    """The same call as [value, *gradient]."""
    return node.graph.node(CALL, node.args, (1 + node.params.dimension,), node.params)


CALL = Operation(
    "call",
    _value,
    (lambda node, adjoint, x: element(adjoint, 0) * view(with_gradient(node), 1, x.shape),),
    _instruction,
)


def call(target: Target, position: Value) -> Value:
    """The value of `target` at `position`, of shape (), with its gradient if it has one.

    Each fork of the program calls a fork of the target, and only for points that passed the guards
    before the call.
    """
    return element(build(CALL, [reshape(position, (target.dimension,))], (1,), target), 0)
