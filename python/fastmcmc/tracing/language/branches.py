"""Running both arms of a conditional, and selecting between what they leave behind."""

import ast
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.tracing.errors import Raised, Restart, Unusable
from fastmcmc.tracing.purity import SCALARS
from fastmcmc.tracing.values import symbols
from fastmcmc.tracing.values.control import Arm, Condition, Control, Frame
from fastmcmc.tracing.values.traced import (
    Traced,
    concrete,
    current_form,
    freeze,
    symbol_of,
    wrap,
)

_NUMBERS = (bool, int, float, complex, np.bool_, np.number, np.ndarray)


@dataclass(slots=True)
class Return:
    value: Any


class Selector:
    """Selects between pairs of values. What was made since `born` has no other names."""

    def __init__(self, control: Control, condition: Condition, born: int, *sites: Any) -> None:
        self.control, self.condition, self.born = control, condition, born
        self.restart = Restart(*sites)
        self._seen: set[int] = set()

    def __call__(self, a: Any, b: Any) -> Any:
        """`a` where the condition holds and `b` elsewhere; unusable if they are too unlike."""
        if a is b or (type(a) is type(b) and type(a) in SCALARS and a == b):
            return a
        a, b = current_form(a), current_form(b)
        if isinstance(concrete(a), _NUMBERS) and isinstance(concrete(b), _NUMBERS):
            return self._numbers(a, b)
        if type(a) is type(b) and isinstance(a, tuple) and len(a) == len(b):
            return tuple.__new__(type(a), map(self, a, b))
        if (
            type(a) is type(b) in (list, dict)
            and len(a) == len(b)
            and self._first_meeting(a, b)
            and min(map(self.control.birth, (a, b))) >= self.born
        ):
            return self.control.made(self.contents(a, b))
        return Unusable(self.restart)

    def contents(self, a: Any, b: Any, *, are_variables: bool = False) -> Any:
        """Of two states of one container."""
        if isinstance(a, dict) and (are_variables or list(a) == list(b)):
            unset = Unusable(self.restart)
            return {key: self(a.get(key, unset), b.get(key, unset)) for key in a | b}
        if not isinstance(a, list) or len(a) != len(b):
            raise self.restart
        result = a.copy()
        for place in itertools.compress(range(len(a)), map(operator.is_not, a, b)):
            result[place] = self(a[place], b[place])
        return result

    def _first_meeting(self, a: Any, b: Any) -> bool:
        is_first = self._seen.isdisjoint((id(a), id(b)))
        self._seen.update((id(a), id(b)))
        return is_first

    def _numbers(self, a: Any, b: Any) -> Any:
        first, second = concrete(a), concrete(b)
        x, y = np.asarray(first), np.asarray(second)
        is_selection = (type(a) is Traced and a.mask is not None) or (
            type(b) is Traced and b.mask is not None
        )
        is_wide = not x.ndim and x.dtype.char in "?ld" and y.dtype.char in "?ld"
        if is_selection or x.shape != y.shape or not (x.dtype == y.dtype or is_wide):
            return Unusable(self.restart)
        if x.dtype.kind not in "biufc":
            return Unusable(self.restart)
        value = first if self.condition.holds else second
        if x.dtype != y.dtype:
            wider = np.result_type(x, y).type(value)
            value = wider.item() if type(value) in (bool, int, float) else wider
        symbol = symbols.select(self.condition.node, symbol_of(a), symbol_of(b))
        if not (isinstance(first, np.ndarray) or isinstance(second, np.ndarray)):
            result = wrap(value, symbol)
            if type(result) is Traced:
                kinds = {type(first), type(second)}
                others = [each.loose for each in (a, b) if type(each) is Traced]
                result.loose = frozenset().union(*others, kinds if len(kinds) > 1 else ())
            return result
        arrays = [each for each in (a, b) if isinstance(concrete(each), np.ndarray)]
        is_fresh = all(map(self._is_fresh, arrays))
        if is_fresh and not self._first_meeting(a, b):
            return Unusable(self.restart)
        result = wrap(np.array(value), symbol)
        if not is_fresh:  # in Python the result is one of the two, so a write shows in both
            for each in (*arrays, result):
                freeze(each, self.restart)
        return result

    def _is_fresh(self, array: Any) -> bool:
        if type(array) is Traced:
            return array.storage is None and array.born >= self.born
        return array.base is None and self.control.birth(array) >= self.born


def chained_truth(going: Condition, new: Any, old: Any, stop: bool) -> Any:
    """`old or new` if `stop` is true, and otherwise `old and new`."""
    combine = symbols.either if stop else symbols.both
    return wrap(concrete(new if going.holds else old), combine(symbol_of(old), symbol_of(new)))


def is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(is_immutable, value))
    return type(concrete(value)) in SCALARS


class Narrowing:
    """For an expression whose later parts run only if earlier ones had some outcome."""

    def __init__(self, control: Control, site: ast.AST) -> None:
        self.control, self.frame = control, control.frames[-1]
        self.entry = self.frame.active
        self.arm = Arm(control.tick(), site)

    def run(self, condition: Condition, step: Callable[..., Any], *args: Any) -> Any:
        """`step(*args)`, which is reached only where `condition` holds."""
        self.frame.active = self.entry & condition
        self.control.arms.append(self.arm)
        try:
            result = step(*args)
        except Raised:
            raise Restart(self.arm.site) from None
        self.control.arms.pop()
        self.frame.active = self.entry
        if self.arm.journal:
            raise Restart(self.arm.site)
        return result


class Fork:
    """One `if` statement whose condition depends on the parameters."""

    def __init__(
        self, control: Control, site: ast.AST, variables: dict[str, Any], finish: Callable[..., Any]
    ) -> None:
        self.control, self.site, self.variables, self.finish = control, site, variables, finish
        self.frame = control.frames[-1]
        self.entry = self.frame.active
        self.born = control.tick()

    def run(self, condition: Condition, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        """Run `first` where the condition holds and `second` elsewhere; give how they end."""
        frame, exits = self.frame, len(self.frame.exits)
        ending, changes = self._run_arm(condition, first)
        if type(ending) is Return:
            self._combine(condition, changes, {}, survivor={})
            frame.active = self.entry & condition.negated()
            frame.last_exit = self.control.tick()
            return second()
        after_first = frame.active
        other_ending, other_changes = self._run_arm(condition.negated(), second)
        if type(other_ending) is Return:
            self._combine(condition, changes, other_changes, survivor=changes)
            frame.active = after_first
        elif ending is not other_ending:
            raise Restart(self.site)
        else:
            self._combine(condition, changes, other_changes, survivor=None)
            taken, other = (after_first, frame.active)[:: 1 if condition.holds else -1]
            frame.active = self.entry if len(frame.exits) == exits else taken | other
        if len(frame.exits) > exits:
            frame.last_exit = self.control.tick()
        return ending

    def _run_arm(self, condition: Condition, block: Callable[[], Any]) -> tuple[Any, Any]:
        """How it ends, and what it did to older containers, which is undone."""
        control, frame = self.control, self.frame
        arm = Arm(control.tick(), self.site)
        frame.active = self.entry & condition
        control.arms.append(arm)
        try:
            ending = block()
        except Raised:
            raise Restart(self.site) from None
        if type(ending) is Return:
            value = ending.value
            if frame is control.frames[0]:
                value = self.finish(value)
            elif not is_immutable(value):
                frame.returns_mutable = True
                if arm.journal.keys() - {id(self.variables)}:
                    raise Restart(self.site)
            frame.exits.append((frame.active, value, self.site))
        control.arms.pop()
        changes = {}
        for identity, (container, before, born) in arm.journal.items():
            changes[identity] = container, container.copy(), born
            _refill(container, before)
        return ending, changes

    def _combine(self, condition: Condition, first: Any, second: Any, survivor: Any) -> None:
        """If an arm has returned, the variables are those that the `survivor` left."""
        select = Selector(self.control, condition, self.born, self.site)
        for identity, (container, _, born) in (first | second).items():
            unchanged = (container, container)
            is_own = container is self.variables
            if is_own and survivor is not None:
                after = survivor.get(identity, unchanged)[1].copy()
            else:
                a, b = first.get(identity, unchanged)[1], second.get(identity, unchanged)[1]
                after = select.contents(a, b, are_variables=is_own)
            self.control.remember(container, born)
            _refill(container, after)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


def combine_exits(control: Control, frame: Frame, last: Any) -> Any:
    """What a call returns, given what it returned early and what it returned at its end."""
    sites = [site for _, _, site in frame.exits]
    born = control.clock + 1 if frame.has_leaked else frame.born
    first = frame.exits[0][1]
    choices = [(condition, value) for condition, value, _ in frame.exits]
    if type(first) is float and all(type(v) is float and v == first for _, v in choices):
        choices = [(frame.active.negated(), first)]
    for condition, value in reversed(choices):
        last = Selector(control, condition, born, *sites)(value, last)
    if type(last) is Unusable:
        raise last.signal
    return last
