"""Which bounds are mapped smoothly for a kernel, and which stay walls."""

import numpy as np

from fastmcmc.kernels.contract import Kernel
from fastmcmc.parameters.space import Space, open_box, smooth_box
from fastmcmc.problem import Problem


def space_for(problem: Problem, kernel: Kernel) -> Space:
    if kernel.box is None:
        mapped = problem.known_constraints if kernel.maps_recognised_bounds else problem.constraints
        smooth, walls = smooth_box(mapped, problem.points[0]), kernel.walls(problem.layout)
        low, high = np.where(walls, open_box(problem.layout.size), smooth)
        return Space(problem.layout, problem.constraints.within(low, high), (low, high))
    low, high = kernel.box
    if len(low) != problem.layout.size:
        raise ValueError(
            f"the kernel was tuned for {len(low)} parameters, not {problem.layout.size}"
        )
    mapped, known = problem.constraints.within(low, high), problem.known_constraints
    bounded = np.isfinite(low) | np.isfinite(high)
    differs = (mapped.low != low) | (mapped.high != high) | (known.low < low) | (known.high > high)
    for i in np.flatnonzero(bounded & differs):
        raise ValueError(
            f"the kernel was tuned with {problem.layout.labels[i]} in ({low[i]:g}, {high[i]:g}), "
            f"but here it is in ({known.low[i]:g}, {known.high[i]:g}); give the same bounds"
        )
    return Space(problem.layout, mapped, kernel.box)
