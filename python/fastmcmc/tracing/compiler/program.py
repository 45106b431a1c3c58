"""A traced function as a native target, which grows as points reach new branches."""

from __future__ import annotations

import operator
import threading
from typing import Any

import numpy as np

from fastmcmc.tracing.compiler.routines import Routines
from fastmcmc.tracing.graph.node import Graph, Node, is_variable, plain, size_of
from fastmcmc.tracing.graph.paths import OnMiss, Path
from mcmc_core.program.interpreter import Interpreter

USUAL_BATCH = 8
LITERAL = -1  # in place of a guard: the point needs its path computed as it was written


class _Branch:
    """A path as points reach it, with `known` conditions settled on the way."""

    def __init__(self, path: Path, known: dict[Node, bool], outputs: int) -> None:
        self.path, self.known = path, known
        guards = path.guards
        self.guard_count = len(guards)
        self.first_guard = next(
            (k for k, guard in enumerate(guards) if guard.condition not in known), len(guards)
        )
        # The native program and Python can round a condition differently. Python's path then serves
        # that one point, with no guard checked.
        self.lasting = all(known.get(condition, taken) == taken for condition, taken in guards)
        if not self.lasting:
            self.first_guard = len(guards)
        self.literal = False
        self.exits: dict[int, _Branch] = {}
        self.constant = None
        if self.first_guard == len(guards) and not any(
            map(is_variable, (path.value, *path.outputs))
        ):
            parts = [path.value, *(path.outputs or [np.full(outputs, np.nan)])]
            self.constant = np.concatenate([plain(part).reshape(-1) for part in parts])

    def known_after(self, guard: int) -> dict[Node, bool]:
        """What is settled about a point that failed this guard."""
        guards = self.path.guards
        return self.known | dict(guards[:guard]) | {guards[guard][0]: not guards[guard][1]}


class _Tree:
    """What all forks of a program share. Any use of it, or of its graph, holds the lock."""

    def __init__(self, graph: Graph, path: Path, on_miss: OnMiss, outputs: int) -> None:
        self.graph, self.on_miss, self.outputs = graph, on_miss, outputs
        self.lock = threading.RLock()
        self.paths: list[Path] = []
        self._routines: dict[Any, Routines] = {}
        self.root = self.grow(path, {})
        self.root_routines = self.routines(self.root)

    def grow(self, path: Path, known: dict[Node, bool]) -> _Branch:
        size = sum(map(size_of, path.outputs))
        if size_of(path.value) != 1 or (path.outputs and size != self.outputs):
            raise ValueError(
                f"expected one value and {self.outputs} extra outputs on every path, "
                f"got {size_of(path.value)} and {size}"
            )
        if any(size_of(condition) != 1 for condition, _ in path.guards):
            raise ValueError("the condition of a guard must have one element")
        branch = _Branch(path, known, self.outputs)
        if branch.lasting:
            self.paths.append(path)
        return branch

    def routines(self, branch: _Branch) -> Routines:
        path, wrap = branch.path, self.graph.wrap
        key = (branch.literal, *path.guards, wrap(path.value), *map(wrap, path.outputs))
        if key not in self._routines:
            self._routines[key] = Routines(self.graph, path, self.outputs, literal=branch.literal)
        return self._routines[key]

    def follow(self, branch: _Branch, guard: int, position: np.ndarray) -> _Branch | np.ndarray:
        if guard in branch.exits:
            return branch.exits[guard]
        if guard == LITERAL:
            onward = _Branch(branch.path, branch.known, self.outputs)
            onward.literal, onward.exits = True, branch.exits
        else:
            found = self.on_miss(position)
            if not isinstance(found, Path):
                return np.array(found, dtype=float).reshape(1 + self.outputs)
            onward = self.grow(found, branch.known_after(guard))
        if onward.lasting:
            branch.exits[guard] = onward
        return onward


class Program(Interpreter):
    """The target for a function of which one `path` has been traced.

    `on_miss` supplies the others as points reach them (see `OnMiss`). It runs under `lock`, which
    any other use of the graph must hold too once the program is running on threads. `outputs` is
    the number of extra outputs, by default the first path's. `has_gradient`, `lanes` and the work
    are those of the first path. Raises `TooLargeError` if the program would not fit in memory.
    """

    def __init__(
        self,
        graph: Graph,
        path: Path,
        on_miss: OnMiss,
        *,
        outputs: int | None = None,
        batch: int = USUAL_BATCH,
    ) -> None:
        if outputs is None:
            outputs = sum(map(size_of, path.outputs))
        self._start(_Tree(graph, path, on_miss, outputs), batch)

    def _start(self, tree: _Tree, batch: int) -> None:
        self._tree, self._batch, self.lock = tree, batch, tree.lock
        self._linked: dict[tuple[Routines, bool], tuple[np.ndarray, Any]] = {}
        routines = tree.root_routines
        with tree.lock:
            work, gradient_work = routines.work(batch)
            lanes = routines.code(False, batch).lanes
        super().__init__(
            tree.root,
            tree.graph.dimension,
            outputs=tree.outputs,
            has_gradient=routines.has_gradient,
            lanes=lanes,
            work=work,
            gradient_work=gradient_work,
        )

    def fork(self, batch: int) -> Program:
        other = Program.__new__(Program)
        other._start(self._tree, max(1, operator.index(batch)))
        return other

    def sibling(self, path: Path) -> Program:
        """A program for one point at a time, of the same graph, for a path with no guards."""
        tree = _Tree(self._tree.graph, path, self._tree.on_miss, sum(map(size_of, path.outputs)))
        tree.lock, other = self.lock, Program.__new__(Program)
        other._start(tree, 1)
        return other

    @property
    def paths(self) -> list[Path]:
        """All that have joined the program, in any of its forks."""
        return list(self._tree.paths)

    def link(self, branch: _Branch, gradient: bool) -> np.ndarray:
        with self.lock:
            key = self._tree.routines(branch), gradient
            if key not in self._linked:
                self._linked[key] = key[0].code(gradient, self._batch).link(self._batch)
        return self._linked[key][0]

    def follow(self, branch: _Branch, guard: int, position: np.ndarray) -> _Branch | np.ndarray:
        with self.lock:
            return self._tree.follow(branch, guard, position)
