"""Branches. A function is a tree of paths, each a straight line through guards to a result."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmcmc.tracing.graph.node import Node, Value


class Guard(NamedTuple):
    """A branch: `condition` has one element, and was `taken` (anything but zero) or not."""

    condition: Node
    taken: bool


class Path(NamedTuple):
    """One run of the function: its guards in order, its value and its extra outputs.

    The guards are all that must hold for the path to apply; leading ones that an earlier path has
    settled are not tested again. The outputs go in the row one after another, flattened.
    A path may leave them out, for NaN.
    """

    guards: Sequence[Guard]
    value: Value
    outputs: Sequence[Value] = ()


# Called with a position that has reached an untraced branch, by one thread at a time. It returns
# that position's Path, which joins the program; or the tail of its row, [value, *outputs], for this
# once and with a gradient of zero; or it raises, and the caller of the target gets the exception.
OnMiss: TypeAlias = Callable[[np.ndarray], Path | np.ndarray]
