"""The box prior that a function's own branches spell out.

Each claim about a node ("all its elements are true") is turned into bounds that follow from it.
A claim that is not understood gives no bounds, so the box never cuts off any support.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Guard, Node, Value, is_variable

Box: TypeAlias = tuple[Array, Array]
Claim: TypeAlias = tuple[Any, str]

# Of every element. The last three differ in whether NaN is ruled out, and in what is.
TRUE, FALSE = "true", "false"
ABOVE, NOT_LOWEST, POSITIVE = "above -inf", "anything but -inf", "above zero"
_OPPOSITE = {TRUE: FALSE, FALSE: TRUE}
_MOST_DEPTH = 30
_TRUTH_VALUED = ("logical_", "less", "greater", "equal", "not_equal", "is")
_COPIES = ("fill", "view")


def find_box(
    value: Value, walls: Iterable[Guard], branches: Iterable[Guard], dimension: int
) -> Box:
    """Bounds on the points that may be above -inf, given one path's `value`.

    A point must pass the `walls`, which come first. If it fails one of the `branches`, it goes
    where nothing is known.
    """
    finder = _Finder(dimension)
    passed, claims = (
        [(condition, TRUE if taken else FALSE) for condition, taken in guards]
        for guards in (walls, branches)
    )
    box = finder.bounds([*passed, *claims, (value, ABOVE)])
    before = finder.bounds(passed) if claims else box
    for condition, claim in claims:
        if np.isinf(box).all():
            break
        box = _hull(box, _meet(before, finder.bounds([(condition, _OPPOSITE[claim])])))
        before = _meet(before, finder.bounds([(condition, claim)]))
    return box if (box[0] < box[1]).all() else finder.bounds([])


def _meet(a: Box, b: Box) -> Box:
    return np.maximum(a[0], b[0]), np.minimum(a[1], b[1])


def _hull(a: Box, b: Box) -> Box:
    for box, other in (a, b), (b, a):
        if (box[0] > box[1]).any():
            return other
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def _is_impossible(value: Any, claim: str) -> Any:
    if claim in _OPPOSITE:
        return np.equal(value, 0) == (claim == TRUE)
    if claim == NOT_LOWEST:
        return np.equal(value, -np.inf)
    return np.less_equal(value, 0.0 if claim == POSITIVE else -np.inf)


def _is_step(node: Node, depth: int = 0) -> bool:
    """Whether it is made of constants, none of which is NaN or +inf."""
    if not is_variable(node):
        return bool(np.all(np.less(node.value, 1e100)))
    parts = {"where": node.args[1:], "add": node.args}.get(node.op.name)
    return parts is not None and depth < 8 and all(_is_step(part, depth + 1) for part in parts)


class _Finder:
    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        self._hulls: dict[Claim, Box] = {}
        self._depth = 0

    def bounds(self, claims: list[Claim]) -> Box:
        """What follows from all the claims."""
        box = np.full(self.dimension, -np.inf), np.full(self.dimension, np.inf)
        stack, seen = list(claims), set()
        while stack:
            node, claim = stack.pop()
            if not is_variable(node):
                if _is_impossible(getattr(node, "value", node), claim).any():
                    return np.full(self.dimension, np.inf), np.full(self.dimension, -np.inf)
            elif (node, claim) not in seen:
                seen.add((node, claim))
                step = self._of_truth if claim in _OPPOSITE else self._of_value
                stack += self._of_parts(node, claim, box) or step(node, claim, box)
        return box

    def _either(self, node: Node, claim: str, cases: list[list[Claim]], box: Box) -> list[Claim]:
        """For one element, of which one of two lists of claims holds."""
        if node.size == 1 and self._depth < _MOST_DEPTH:
            if (node, claim) not in self._hulls:
                self._depth += 1
                self._hulls[node, claim] = _hull(*map(self.bounds, cases))
                self._depth -= 1
            box[0][:], box[1][:] = _meet(box, self._hulls[node, claim])
        return []

    def _of_parts(self, node: Node, claim: str, box: Box) -> list[Claim]:
        name, args = node.op.name, node.args
        if name == "concatenate" or (name in _COPIES and node.size >= args[0].size):
            return [(arg, claim) for arg in args]
        if name != "where":
            return []
        cases = [[(args[0], TRUE), (args[1], claim)], [(args[0], FALSE), (args[2], claim)]]
        for arm, other in (args[1], cases[1]), (args[2], cases[0]):
            if claim == ABOVE and arm.op.name == "minimum":  # of -inf and something that may be NaN
                arm = arm.args[1]
            if not is_variable(arm) and _is_impossible(arm.value, claim).all():
                return other
        return self._either(node, claim, cases, box)

    def _of_value(self, node: Node, claim: str, box: Box) -> list[Claim]:
        name, args = node.op.name, node.args
        if claim == POSITIVE:
            return [(args[0], ABOVE)] if name == "exp" else []
        if claim == NOT_LOWEST:  # -inf + inf is NaN, which is not ruled out
            if name == "add":
                return [(a, claim) for a, b in (args, args[::-1]) if _is_step(b)]
            return []
        if name in ("add", "sum", "minimum"):
            return [(arg, claim) for arg in args]
        if name == "multiply":
            return [
                (a, claim)
                for a, b in (args, args[::-1])
                if not is_variable(b) and np.greater(b.value, 0).all()
            ]
        if name == "log" and args[0].op.name in ("where", "exp"):
            return [(args[0], POSITIVE)]
        return [(args[0], claim)] if name == "subtract" else []

    def _of_truth(self, node: Node, claim: str, box: Box) -> list[Claim]:
        name, args, holds = node.op.name, node.args, claim == TRUE
        if name == "logical_not":
            return [(args[0], _OPPOSITE[claim])]
        if name in ("logical_and", "logical_or"):
            if holds == (name == "logical_and"):
                return [(arg, claim) for arg in args]
            return self._either(node, claim, [[(arg, claim)] for arg in args], box)
        if name == "isfinite" and holds:
            return [(args[0], ABOVE)]
        if name == "isinf" and not holds:
            return [(args[0], NOT_LOWEST)]
        if name not in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
            return []
        is_swapped = not is_variable(args[0])
        x, limit = args[::-1] if is_swapped else args
        if is_variable(limit):
            return []
        if "equal" in (name, name[4:]):
            is_equal = holds == (name == "equal")
            if np.all(np.equal(limit.value, -np.inf)):
                return [] if is_equal else [(x, NOT_LOWEST)]
            if np.any(limit.value):
                return []
            if is_equal and x.op.name == "sum" and x.args[0].op.name.startswith(_TRUTH_VALUED):
                return [(x.args[0], FALSE)]  # what `any` and `all` become
            return [(x, FALSE if is_equal else TRUE)]
        is_upper = (name.startswith("less") == holds) != is_swapped
        self._bound(x, limit.value, is_upper, box)
        if (
            holds
            and not is_upper
            and (name in ("less", "greater") or np.isfinite(limit.value).all())
        ):
            return [(x, ABOVE)]
        return []

    def _bound(self, x: Node, limit: Any, is_upper: bool, box: Box) -> None:
        """Take in that `x` is at most `limit`, or at least. Parameters are never NaN."""
        name, places = x.op.name, graph.coordinates(x)
        if places is not None:
            if not isinstance(limit, float):
                places, limit = np.broadcast_arrays(places, limit)
            (np.fmin if is_upper else np.fmax).at(box[is_upper], places, limit)
        elif name == "negative" or (name == "absolute" and is_upper):
            self._bound(x.args[0], np.negative(limit), not is_upper, box)
            if name == "absolute":
                self._bound(x.args[0], limit, True, box)
        elif name == ("maximum.reduce" if is_upper else "minimum.reduce") and x.size == 1:
            if graph.coordinates(x.args[0]) is not None and np.size(limit) == 1:
                self._bound(x.args[0], np.ravel(limit)[0], is_upper, box)
        elif name == "trunc":  # an integer parameter
            slack = np.nextafter(1.0, 0.0)
            self._bound(
                x.args[0],
                np.floor(limit) + slack if is_upper else np.ceil(limit) - slack,
                is_upper,
                box,
            )
        elif name == "subtract" and not is_variable(x.args[1]):
            self._bound(x.args[0], _outwards(limit, x.args[1].value, is_upper), is_upper, box)
        elif name == "divide" and not is_variable(x.args[1]):
            scale = x.args[1].value
            if np.all(np.greater(scale, 0) & np.isfinite(scale)):
                self._bound(x.args[0], _outwards(limit * scale, 0.0, is_upper), is_upper, box)
        elif name == "exp" and np.all(np.greater(limit, 1e-300) & np.less(limit, 1e300)):
            self._bound(x.args[0], np.log(limit) + (1e-12 if is_upper else -1e-12), is_upper, box)


def _outwards(a: Any, b: Any, is_upper: bool) -> Any:
    """Their sum, moved past what rounding could reach."""
    with np.errstate(invalid="ignore"):
        slack = 4 * np.finfo(float).eps * (np.abs(a) + np.abs(b))
        return a + b + (slack if is_upper else -slack)
