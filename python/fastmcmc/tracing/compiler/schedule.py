"""Gathers the tasks on long arrays into loops, which take a cache-sized block through them all."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fastmcmc.tracing.compiler.tasks import Task, arrays_in
from fastmcmc.tracing.graph.indexing import CONCATENATE
from fastmcmc.tracing.graph.instruction import STATUS
from fastmcmc.tracing.graph.node import POSITION, Node

BLOCK = 768  # doubles: about eight arrays fit in the first-level cache
LONGEST_WHOLE = 1024  # doubles in an array that is not worth a loop

# For a view: the node that holds its memory, and its first element there.
Aliases = dict[Node, tuple[Node, int]]


@dataclass
class Loop:
    count: int
    tasks: list[Task] = field(default_factory=list)
    # Results that exist a block at a time, as nothing outside the loop reads them.
    temporary: set[Node] = field(default_factory=set)


def length_of(task: Task) -> int:
    """The number of items that a task can go through in blocks, or 0."""
    node, _, _, instruction = task
    if instruction is None:
        return 0 if node.op is CONCATENATE or node.op is POSITION else node.size
    return 0 if instruction.streams is None else instruction.count


def streams_of(task: Task) -> tuple[int, ...]:
    return arrays_in(task[2]) if task[3] is None else task[3].streams or ()


def accumulates(task: Task) -> bool:
    return task[3] is not None and task[3].accumulates


def schedule(
    tasks: list[Task], aliases: Aliases, results: Sequence[Node], lanes: int
) -> Sequence[Task | Loop]:
    """Loops get odd stages and other tasks even ones, each as early as its operands allow."""
    longest = LONGEST_WHOLE // lanes
    lengths = {
        task[0]: n
        for task in tasks
        if (task[3] or task[0].shape) and (n := length_of(task)) > longest
    }
    if not lengths:
        return tasks
    flowing = {task[0] for task in tasks if task[0] in lengths and not accumulates(task)}
    stages: dict[Node, int] = {}
    # For each result that flows: its readers, and whether each can take it block by block.
    readers: defaultdict[Node, list[tuple[Node, bool]]] = defaultdict(list)
    last_exit = 0
    for task in tasks:
        node, _, operands, _ = task
        looped = node in lengths
        streams = streams_of(task) if looped else ()
        stage = 0
        for position, operand in enumerate(operands):
            if operand is STATUS:
                stage = max(stage, last_exit)
            elif type(operand) is Node and operand.value is None:
                source = aliases[operand][0] if operand in aliases else operand
                flows = source in flowing and position in streams and source.size == operand.size
                stage = max(stage, stages[source] + (source in lengths and not flows))
                if source in flowing:
                    readers[source].append((node, flows))
        stages[node] = stage + (stage % 2 != looped)
        if operands and operands[-1] is STATUS:
            last_exit = stages[node]

    # A result that only a later loop reads moves there, and then needs no memory of its own.
    kept = {aliases[node][0] if node in aliases else node for node in results}
    temporary = set()
    for node, *_ in reversed(tasks):
        if node in flowing and node not in kept and all(flows for _, flows in readers[node]):
            wanted = {stages[reader] for reader, _ in readers[node]}
            stages[node] = min(wanted)
            if len(wanted) == 1:
                temporary.add(node)

    items: defaultdict[int, list[Task | Loop]] = defaultdict(list)
    loops: dict[tuple[int, int], Loop] = {}
    for task in tasks:
        node, stage = task[0], stages[task[0]]
        if node not in lengths:
            items[stage].append(task)
            continue
        if (stage, lengths[node]) not in loops:
            loops[stage, lengths[node]] = Loop(lengths[node], temporary=temporary)
            items[stage].append(loops[stage, lengths[node]])
        loops[stage, lengths[node]].tasks.append(task)
    return [item for stage in sorted(items) for item in items[stage]]
