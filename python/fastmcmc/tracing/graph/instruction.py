"""How an operation asks for a kernel of the interpreter (see mcmc_core/program/step.pxd)."""

from dataclasses import dataclass
from typing import Any

# As an operand: which lanes are still on the path. Steps that take it keep their order.
STATUS = object()


@dataclass(slots=True)
class Instruction:
    """A call of `kernel` on up to three operands.

    An operand is a node, which is laid out in lanes; an array, which is passed as it is; a target,
    of which the kernel gets a fork; STATUS; or None.
    """

    kernel: str
    operands: tuple[Any, ...]
    count: int
    details: tuple[Any, ...] = ()  # integers, and arrays to pass by address
    work: float = 0.0  # nominal nanoseconds per point, with all lanes in use
    # If the kernel can go through its `count` items in blocks: the operands that move along. The
    # result moves along too, unless it accumulates.
    streams: tuple[int, ...] | None = None
    accumulates: bool = False  # adds to a result that starts as zeros
    scratch: int = 0  # elements that it needs behind its result
    alone: float = 1.0  # how many times the work grows in a single lane
    library: bool = False  # a single lane goes to BLAS or LAPACK
