"""Compiles one path, for the value alone or with the gradient, and chooses its lanes."""

import numpy as np

from fastmcmc.tracing.compiler import lowering, rearranging
from fastmcmc.tracing.compiler.assembly import Code, assemble
from fastmcmc.tracing.compiler.gradient import gradient, is_differentiable
from fastmcmc.tracing.compiler.kernels import WIDTH
from fastmcmc.tracing.compiler.rewriting import rewritten, sensitive_nodes
from fastmcmc.tracing.compiler.rolling import rolled
from fastmcmc.tracing.compiler.schedule import length_of
from fastmcmc.tracing.compiler.tasks import Task, choose_kernels, count_work, packed
from fastmcmc.tracing.graph.indexing import concatenate, reshape
from fastmcmc.tracing.graph.instruction import STATUS, Instruction
from fastmcmc.tracing.graph.node import Graph, Node, Operation, TooLargeError, ordered
from fastmcmc.tracing.graph.paths import Path

MAX_WORKSPACE = 4 << 30  # bytes for one path on one thread
MAX_WIDE_WORKSPACE = 8 << 20  # past this, lanes would only multiply the memory


def _guard_instruction(node: Node) -> Instruction:
    number, taken = node.params
    kernel = "guard_true" if taken else "guard_false"
    return Instruction(kernel, (node.args[0], None, STATUS), number)


# It has no elements. Its params are its number in the path and the way that the path took.
GUARD = Operation("guard", lambda node, condition: (), (None,), _guard_instruction)


class Routines:
    """The programs of one path. They follow from the path alone, not from any other.

    A `literal` path is computed without rearranging, for points at which that could change more
    than the rounding.
    """

    def __init__(self, graph: Graph, path: Path, outputs: int, *, literal: bool = False) -> None:
        self.graph = graph
        self._codes: dict[tuple[bool, int], Code] = {}
        with graph.compiling():
            guards = [
                graph.node(GUARD, (guard.condition,), (0,), (number, bool(guard.taken)))
                for number, guard in enumerate(path.guards)
                if guard.condition.value is None
            ]
            value = graph.wrap(reshape(path.value, ()))
            extras = path.outputs or [np.full(outputs, np.nan)]
            tail = graph.wrap(concatenate([value, *extras])) if outputs else value
            roots = [*guards, tail, value]
            order = ordered(roots)
            self.has_gradient = is_differentiable(value, order)
            self._sensitive = sensitive_nodes(order)
            if not literal:
                roots, shorter = rolled(roots, order, self._sensitive)
                if shorter is not order:
                    order, self._sensitive = shorter, sensitive_nodes(shorter)
                roots, order = rewritten(roots, order, rearranging.RULES, self._sensitive)
            self._roots, self._order, self._value = roots[:-1], order, roots[-1]
            self._lowered = {False: self._lower(self._roots, order, 1)}
        self._wide, self._narrow = count_work(self._lowered[False][0])
        calls = [node.params for node in order if node.op.name == "call"]
        self._gradient_calls = sum(target.gradient_work - 2 * target.work for target in calls)

    def _lower(
        self, roots: list[Node], order: list[Node], results: int
    ) -> tuple[list[Task], list[Node]]:
        roots, order = rewritten(roots, order, lowering.rules_for(order), self._sensitive)
        many = {op.name: packed for op in {n.op for n in order} if op.ufunc and op.ufunc.nin > 3}
        if many:
            roots, order = rewritten(roots, order, many, ())
        return choose_kernels(roots, order, self._sensitive), roots[-results:]

    def work(self, batch: int) -> tuple[float, float]:
        """The nominal cost of a point, without and with its gradient."""
        work = self._narrow if self.code(False, batch).lanes == 1 else self._wide_work(batch)
        return work, 2 * work + self._gradient_calls

    def _wide_work(self, batch: int) -> float:
        return self._wide * WIDTH * -(-batch // WIDTH) / batch

    def lanes(self, batch: int) -> int:
        # A tie goes to one lane, which wastes nothing on a short batch.
        return WIDTH if self._wide_work(batch) < 0.9 * self._narrow else 1

    def code(self, with_gradient: bool, batch: int) -> Code:
        lanes = self.lanes(batch)
        if (with_gradient, lanes) not in self._codes:
            with self.graph.compiling():
                if with_gradient not in self._lowered:
                    roots = [*self._roots, self.graph.wrap(gradient(self._value, self._order))]
                    self._lowered[True] = self._lower(roots, ordered(roots), 2)
                self._codes[with_gradient, lanes] = self._assemble(with_gradient, lanes)
        return self._codes[with_gradient, lanes]

    def _assemble(self, with_gradient: bool, lanes: int) -> Code:
        tasks, results = self._lowered[with_gradient]
        if lanes > 1 and 8 * lanes * _largest_whole_operand(tasks) <= MAX_WIDE_WORKSPACE:
            code = assemble(tasks, self.graph.position, results, lanes)
            if code.workspace_bytes <= MAX_WIDE_WORKSPACE:
                return code
        code = assemble(tasks, self.graph.position, results, 1)
        if code.workspace_bytes > MAX_WORKSPACE:
            raise TooLargeError(
                f"its arrays need {code.workspace_bytes / 2**30:.1f} GiB at once, "
                f"over the limit of {MAX_WORKSPACE >> 30} GiB"
            )
        return code


def _largest_whole_operand(tasks: list[Task]) -> int:
    whole = [
        task[2]
        for task in tasks
        if (task[3] is not None or task[1] == "concatenate") and not length_of(task)
    ]
    return max((x.size for operands in whole for x in operands if type(x) is Node), default=0)
