"""All that a run needs to go on exactly as if it had not stopped."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.kernels.contract import Kernel
from fastmcmc.optimize.survey import Survey
from fastmcmc.parameters.constraints import Constraints


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """Taken between two steps of sampling."""

    kernel: Kernel  # as given, not as tuned
    constraints: Constraints  # as given, without those read from the function
    survey: Survey
    memory: dict[str, Any]  # the tuner's
    units: tuple[dict[str, np.ndarray], ...]
    stream: np.ndarray  # behind the choices that Python makes
    steps: int
    sums: Array
    next_look: int  # the step at which convergence is next judged
    step_evaluations: float  # of all chains in one step, lately
    counts: dict[str, Any]  # the engine's
    block: tuple[int, int, int] | None  # under way: its first and last step, and evaluations before
    next_check: int  # the evaluations at which a traced program is next compared with its function
