"""How an operation asks for a kernel of the interpreter (see mcmc_core/program/step.pxd)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.tracing.graph.node import Node


@dataclass(slots=True)
class Instruction:
    """A call of `kernel` on up to three operands.

    An operand is a node, which is laid out in lanes, or an array that is passed as it is.
    """

    kernel: str
    operands: tuple[Node | np.ndarray, ...]
    count: int
    details: tuple[Any, ...] = ()  # integers, and arrays or objects to pass by address
    work: float = 0.0  # nominal nanoseconds per point, in lanes
    # If the kernel can go through its `count` items in blocks: the operands that move along. The
    # result moves along too, unless it accumulates.
    streams: tuple[int, ...] | None = None
    accumulates: bool = False  # adds to a result that starts as zeros
    scratch: int = 0  # elements that it needs behind its result
    library: bool = False  # a single lane goes to BLAS or LAPACK
