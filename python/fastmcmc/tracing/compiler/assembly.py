"""Gives every array its memory and writes the table of steps (see mcmc_core/program/step.pxd)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.tracing.compiler.kernels import KERNELS, VECTOR_BYTES, WIDTH, library_kernels
from fastmcmc.tracing.compiler.schedule import (
    BLOCK,
    Aliases,
    Loop,
    accumulates,
    schedule,
    streams_of,
)
from fastmcmc.tracing.compiler.tasks import Task
from fastmcmc.tracing.graph.indexing import CONCATENATE, VIEW
from fastmcmc.tracing.graph.instruction import STATUS, Instruction
from fastmcmc.tracing.graph.node import CONSTANT, POSITION, Node, aligned_zeros
from mcmc_core.program.control import address
from mcmc_core.program.interpreter import STATUS_BYTES
from mcmc_core.target import Target

# A place is an address, or an offset in bytes marked with what it counts from.
IN_WORKSPACE, IN_NUMBERS = 1 << 60, 1 << 61
LONGEST_SPREAD = 512  # elements of a constant that is stored once for each lane


@dataclass
class Code:
    """A program that is ready but for a workspace, so that forks can share it."""

    lanes: int
    table: np.ndarray  # a row for each step; the last holds the places of position and results
    workspace_bytes: int
    targets: list[tuple[int, Target]]  # the steps that call one
    constants: list[np.ndarray]

    def link(self, batch: int) -> tuple[np.ndarray, Any]:
        """A Routine of the interpreter, and what must live as long as that."""
        workspace = aligned_zeros(self.workspace_bytes // 8)
        steps = self.table.copy()
        places = steps[:, 1:5]
        places[places >= IN_WORKSPACE] += address(workspace) - IN_WORKSPACE
        forks = [target.fork(min(batch, self.lanes)) for _, target in self.targets]
        for (row, _), fork in zip(self.targets, forks, strict=True):
            steps[row, 3] = id(fork)
        routine = np.array([address(steps), address(workspace), *places[-1, :3], self.lanes])
        return routine, (self, workspace, steps, forks)


def assemble(tasks: Sequence[Task], position: Node, results: Sequence[Node], lanes: int) -> Code:
    """The code that leaves `results`: the tail of the row, and the gradient if there is one."""
    aliases: Aliases = {}
    working: list[Task] = [(position, "", (), None)]
    for task in tasks:
        node = task[0]
        if node.op is VIEW:
            source, start = aliases.get(node.args[0], (node.args[0], 0))
            if lanes == 1 and node.size == 1 < source.size:
                number = Node(node.graph, VIEW, (), (), None)
                aliases[number] = source, start + node.params
                working.append(_spread(node, number))
            else:
                aliases[node] = source, start + node.params
        elif node.op is not POSITION:
            working.append(task)
    items = schedule(working, aliases, results, lanes)
    return _Assembler(lanes, aliases).code(items, position, results)


def _spread(node: Node, numbers: Node | np.ndarray) -> Task:
    streams = (0,) if node.size > 1 else None
    return node, "spread", (numbers,), Instruction("spread", (), node.size, streams=streams)


class _Assembler:
    def __init__(self, lanes: int, aliases: Aliases) -> None:
        self.lanes, self.aliases = lanes, aliases
        self.element_bytes = 8 * lanes
        self.places: dict[Node, int] = {}
        self.vectors: dict[Node, int] = {}  # held by each node that is alive
        self.spare: defaultdict[int, list[int]] = defaultdict(list)
        self.end = -(-STATUS_BYTES // 64) * 64
        self.numbers: list[float] = []
        self.constants: list[np.ndarray] = []
        self.targets: list[tuple[int, Target]] = []
        self.rows: list[list[int]] = []
        self.loops: list[tuple[int, list[list[int]], np.ndarray]] = []

    def code(self, items: Sequence[Task | Loop], position: Node, results: Sequence[Node]) -> Code:
        kept = {self.aliases[node][0] if node in self.aliases else node for node in results}
        last = self._last_readers(items) | dict.fromkeys(kept)
        for item in items:
            if isinstance(item, Loop):
                self._loop(item)
                self._release_operands(item.tasks, item, last)
            elif item[3] is None and item[0].op.elementwise:
                self._elementwise(item, last)
            else:
                self._other(item)
                self._release_operands((item,), item, last)
        self.rows.append([KERNELS["stop"], 0, 0, 0, 0, 0, 0, 0])
        for row, body, details in self.loops:
            details[0] = len(self.rows) - row
            self.rows += body
        ends = [self.places[position], *map(self._place, results), 0]
        table = np.array([*self.rows, [0, *ends[:3], 0, 0, 0, 0]], dtype=np.int64)
        places = table[:, 1:5]
        places[places >= IN_NUMBERS] += self._repeated(self.numbers, WIDTH) - IN_NUMBERS
        return Code(self.lanes, table, self.end, self.targets, self.constants)

    def _last_readers(self, items: Sequence[Task | Loop]) -> dict[Node, Any]:
        """For each node that holds memory, the last of the items that reads it."""
        aliases = self.aliases
        return {
            aliases[operand][0] if operand in aliases else operand: item
            for item in items
            for task in (item.tasks if isinstance(item, Loop) else (item,))
            for operand in task[2]
            if type(operand) is Node
        }

    def _vectors(self, elements: int) -> int:
        return -(-elements * self.lanes // WIDTH)

    def _allocate(self, node: Node, vectors: int) -> int:
        self.vectors[node] = vectors
        if self.spare[vectors]:
            place = self.spare[vectors].pop()
        else:
            place = IN_WORKSPACE + self.end
            # Arrays that lie a multiple of 4 KiB apart stall each other's loads.
            self.end += vectors * VECTOR_BYTES + (320 if vectors * VECTOR_BYTES > 2048 else 0)
        self.places[node] = place
        return place

    def _release_operands(self, tasks: Sequence[Task], item: Any, last: dict[Node, Any]) -> None:
        aliases, vectors = self.aliases, self.vectors
        for task in tasks:
            for operand in task[2]:
                if type(operand) is Node:
                    if operand in aliases:
                        operand = aliases[operand][0]
                    if operand in vectors and last.get(operand) is item:
                        self.spare[vectors.pop(operand)].append(self.places[operand])

    def _keep(self, array: np.ndarray) -> int:
        self.constants.append(array)
        return address(array)

    def _repeated(self, values: Any, times: int) -> int:
        copies = aligned_zeros(len(values) * times)
        copies.reshape(-1, times).T[:] = values
        return self._keep(copies)

    def _place(self, operand: Any) -> int:
        if type(operand) is not Node:
            if isinstance(operand, Target):
                self.targets.append((len(self.rows), operand))
            if isinstance(operand, np.ndarray):
                return self._keep(operand)
            return IN_WORKSPACE if operand is STATUS else 0
        if operand in self.places:
            return self.places[operand]
        if operand in self.aliases:
            source, start = self.aliases[operand]
            return self.places[source] + start * self.element_bytes
        if operand.size == 1:
            place = IN_NUMBERS + len(self.numbers) * VECTOR_BYTES
            self.numbers.append(operand.value.item() if operand.shape else operand.value)
        elif self.lanes == 1:
            place = self._keep(operand.value)
        else:
            place = self._repeated(operand.value.reshape(-1), self.lanes)
        self.places[operand] = place
        return place

    def _row(self, kernel: int, out: int, operands: Sequence[Any], count: int) -> list[int]:
        row = [kernel, out, 0, 0, 0, count, self.lanes << 48, 0]
        for position, operand in enumerate(operands):
            if type(operand) is Node:
                row[2 + position] = self.places.get(operand) or self._place(operand)
                if operand.size > 1:
                    row[6] += VECTOR_BYTES << 16 * position
            else:
                row[2 + position] = self._place(operand)
        return row

    def _task_row(self, task: Task, out: int, count: int) -> list[int]:
        _, kernel, operands, instruction = task
        if instruction is None:
            return self._row(KERNELS[kernel], out, operands, self._vectors(count))
        kernels = library_kernels() if instruction.library and self.lanes == 1 else KERNELS
        row = self._row(kernels[kernel], out, operands, count)
        if instruction.details:
            details = [self._keep(x) if type(x) is np.ndarray else x for x in instruction.details]
            row[7] = self._keep(np.array(details, dtype=np.int64))
        return row

    def _may_overwrite(self, task: Task) -> bool:
        """An element-wise result may take the memory of an operand that it reads in step."""
        return task[3] is None and self.aliases.keys().isdisjoint(task[2])

    def _elementwise(self, task: Task, last: dict[Node, Any]) -> None:
        node, kernel, operands, _ = task
        vectors = 1 if node.size == 1 else self._vectors(node.size)
        row = self._row(KERNELS[kernel], 0, operands, vectors)
        self.rows.append(row)
        if node.size == 1 or self._may_overwrite(task):
            self._release_operands((task,), task, last)
            row[1] = self._allocate(node, vectors)
        else:
            row[1] = self._allocate(node, vectors)
            self._release_operands((task,), task, last)

    def _begin(self, task: Task) -> int:
        """The place of a whole result, zeroed if the task adds to it."""
        node, _, _, instruction = task
        vectors = self._vectors(node.size + (instruction.scratch if instruction else 0))
        out = self._allocate(node, vectors)
        if accumulates(task):
            self.rows.append(self._row(KERNELS["zero"], out, (), vectors))
        return out

    def _finish(self, task: Task) -> None:
        node, kernel = task[:2]
        if self.lanes == 1 == node.size and not kernel.startswith(("sum", "spread")):
            self.rows.append(self._row(KERNELS["spread"], self.places[node], (node,), 1))

    def _other(self, task: Task) -> None:
        node, _, operands, instruction = task
        if instruction is not None and node.size == 0:  # a guard
            self.rows.append(self._task_row(task, 0, instruction.count))
            return
        out = self._begin(task)
        if instruction is not None:
            self.rows.append(self._task_row(task, out, instruction.count))
        elif node.op is CONCATENATE:
            for part, start in zip(operands, node.params, strict=False):
                place = out + start * self.element_bytes
                self.rows.append(self._row(KERNELS["copy"], place, (part,), part.size))
        self._finish(task)

    def _loop(self, loop: Loop) -> None:
        grain = 8 * WIDTH // self.lanes
        blocks = -(-loop.count * self.lanes // BLOCK)
        size = -(-loop.count // (blocks * grain)) * grain
        blocks = -(-loop.count // size)
        last = loop.count - (blocks - 1) * size
        tasks, temporary = self._with_spreads(loop)
        for task in tasks:
            if task[0] not in temporary:
                self._begin(task)
        body, details = [], [0, len(tasks)]
        readers = {x: task for x, task in self._last_readers(tasks).items() if x in temporary}
        for task in tasks:
            node, _, operands, instruction = task
            row = self._task_row(task, 0, size)
            advances = [0, 0, 0, 0, last if instruction else self._vectors(last)]
            if node in temporary:
                if self._may_overwrite(task):
                    self._release_operands((task,), task, readers)
                self._allocate(node, self._vectors(size))
            elif not accumulates(task):
                advances[0] = size * self.element_bytes
            for position in streams_of(task):
                operand = operands[position]
                if type(operand) is not Node:
                    advances[1 + position] = size * 8
                elif self.aliases.get(operand, (operand,))[0] not in temporary:
                    advances[1 + position] = size * self.element_bytes
            self._release_operands((task,), task, readers)
            row[1] = self.places[node]
            body.append(row)
            details += advances
        table = np.array(details, dtype=np.int64)
        self.loops.append((len(self.rows), body, table))
        self.rows.append([KERNELS["loop"], 0, 0, 0, 0, blocks, 0, self._keep(table)])
        for task in tasks:
            self._finish(task)

    def _with_spreads(self, loop: Loop) -> tuple[list[Task], set[Node]]:
        """The loop's tasks, and others that put each block of a long constant into the lanes."""
        if self.lanes == 1 or loop.count <= LONGEST_SPREAD:
            return loop.tasks, loop.temporary
        tasks: list[Task] = []
        blocks: dict[Node, Node] = {}
        for task in loop.tasks:
            operands = list(task[2])
            for position in streams_of(task):
                operand = operands[position]
                if type(operand) is Node and operand.op is CONSTANT:
                    if operand not in blocks:
                        blocks[operand] = Node(operand.graph, VIEW, (), operand.shape, None)
                        tasks.append(_spread(blocks[operand], operand.value))
                    operands[position] = blocks[operand]
            tasks.append((task[0], task[1], tuple(operands), task[3]))
        return tasks, loop.temporary | set(blocks.values())
