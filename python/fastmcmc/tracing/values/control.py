"""The state of one run: under which conditions the current statement is reached.

Both arms of a conditional are run, and their results selected. So code may be run that Python
would skip at this point (it is not `live`), and what it does to older objects must be conditional.
An early `return` likewise narrows the condition for the rest of its function. Where that cannot be
done, the run restarts with the conditional as a guard: one arm is traced, and the other waits.
"""

import ast
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal, Restart
from fastmcmc.tracing.graph import Guard, Value
from fastmcmc.tracing.values.symbols import both, either, negation

CURRENT: ContextVar["Control"] = ContextVar("control")
current = CURRENT.get


class Condition(NamedTuple):
    """A truth value in the graph, what it is at this point, and if false, the site to blame."""

    node: Value
    holds: bool
    site: ast.AST | None = None

    def negated(self) -> "Condition":
        return Condition(negation(self.node), not self.holds, self.site)

    def __and__(self, other: "Condition") -> "Condition":
        if self is ALWAYS or other is ALWAYS:
            return self if other is ALWAYS else other
        blamed = other if self.holds else self
        return Condition(both(self.node, other.node), blamed.holds, blamed.site)

    def __or__(self, other: "Condition") -> "Condition":
        return Condition(either(self.node, other.node), self.holds or other.holds, self.site)


ALWAYS = Condition(1.0, True)


@dataclass(slots=True)
class Frame:
    """One call of a function. `active` is the condition, within it, of the current statement."""

    born: int
    active: Condition = ALWAYS
    exits: list[tuple[Condition, Any, ast.AST]] = field(default_factory=list)
    last_exit: int = 0
    has_leaked: bool = False  # an object made in this call may be reachable from an older one
    returns_mutable: bool = False


@dataclass(slots=True)
class Arm:
    """One arm of a conditional, with the earlier contents of each container that it changed."""

    born: int
    site: ast.AST
    journal: dict[int, tuple[Any, Any, int]] = field(default_factory=dict)


class Control:
    def __init__(self, outside: Any) -> None:
        self.outside = outside
        self.frames = [Frame(0)]  # nothing is observed after the first one returns
        self.arms: list[Arm] = []
        self.guards: dict[Guard, bool] = {}  # whether the function just raises if it fails
        self.handlers = 0  # open `try` blocks
        self.clock = 1
        # By identity. An entry that has outlived its object makes another seem older: that is safe.
        self.births: dict[int, int] = {}
        self.assigned: dict[int, Any] = {}  # plain arrays, by identity, that hold traced values
        self.tables: dict[int, tuple[Any, Any]] = {}  # likewise, DataFrames with their stand-ins
        self.frozen: dict[int, tuple[np.ndarray, BaseException]] = {}

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def made(self, value: Any) -> Any:
        self.births[id(value)] = self.clock
        return value

    def birth(self, value: Any) -> int:
        return self.births.get(id(value), 0)

    def reached(self) -> Condition:
        condition = ALWAYS
        for frame in self.frames:
            condition &= frame.active
        return condition

    def blocker(self) -> ast.AST | None:
        """The conditional because of which Python would not be here; None if the code is live."""
        for frame in self.frames:
            if not frame.active.holds:
                return frame.active.site
        return None

    def must_be_live(self) -> None:
        if site := self.blocker():
            raise Restart(site)

    def assume(self, node: Value, truth: bool, *, else_raises: bool = False) -> None:
        """Make this path valid only where `node` has this truth, or this code is not reached."""
        if not graph.is_variable(node):
            if bool(node) != truth:
                raise Refusal("an operation fails for all parameters")
            return
        reached = self.reached()
        if reached is not ALWAYS:
            node, truth = both(reached.node, negation(node) if truth else node), False
        guard = Guard(node, truth)
        self.guards[guard] = self.guards.get(guard, True) and else_raises and not self.handlers

    def _outlives_exit(self, born: int) -> Frame | None:
        """The call, if any, after whose early return an object of this age would be seen."""
        for frame in self.frames[1:]:
            if born < frame.born:
                frame.has_leaked = True
            if born < frame.last_exit:
                if frame.returns_mutable:
                    raise Restart(*(site for _, _, site in frame.exits))
                if frame.has_leaked:
                    return frame
        return None

    def change_is_conditional(self, born: int) -> bool:
        """Whether a write to an array of this age must keep the old values where not reached."""
        return bool(self._outlives_exit(born) or (self.arms and born < self.arms[-1].born))

    def before_changing(self, container: Any, born: int) -> None:
        """To be called before a list, dict or set of this age is changed."""
        if frame := self._outlives_exit(born):
            raise Restart(*(site for _, _, site in frame.exits))
        self.remember(container, born)

    def remember(self, container: Any, born: int) -> None:
        if self.arms:
            arm = self.arms[-1]
            if born < arm.born and id(container) not in arm.journal:
                arm.journal[id(container)] = container, container.copy(), born

    def before_unconditional_change(self, born: int) -> None:
        """To be called before a change that cannot be selected afterwards."""
        if self.arms and born < self.arms[-1].born:
            raise Restart(self.arms[-1].site)
        if frame := self._outlives_exit(born):
            raise Restart(*(site for _, _, site in frame.exits))
