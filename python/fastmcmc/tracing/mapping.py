"""A function of one point, which may return any floats, as native code over many points."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.model import Model
from fastmcmc.tracing.tracer import trace_model

BLOCK = 1 << 11  # points between two comparisons with Python, after which Ctrl-C is heard


class NativeMap:
    """`model` returns a dict of float64 arrays, which are traced as the extra outputs of a target.

    `outputs` is their layout, and `point` is where they are traced.
    """

    def __init__(self, model: Model, point: Array, outputs: Layout) -> None:
        target = replace(model, function=_as_extras(model.function))
        self.traced, self.outputs = trace_model(target, point, outputs), outputs

    def __call__(self, points: Array) -> Array | None:
        """The outputs at each point; or None, now and later, once Python has to give them.

        It has to where there is an error or a NaN, so that it raises or warns in its own words.
        """
        if (target := self.traced.target) is None:
            return None
        found = np.empty((len(points), self.outputs.size))
        try:
            for start in range(0, len(points), BLOCK):
                rows = target(points[start : start + BLOCK])
                self.traced.verify(rows[-1:])
                found[start : start + BLOCK] = rows[:, target.dimension + 1 :]
            if not np.isnan(found).any():
                return found
        except Exception:
            pass
        self.traced.target = None
        return None


def _as_extras(function: Callable[..., Any]) -> Callable[..., Any]:
    def log_prob(point: Any, /, *args: Any, **kwargs: Any) -> Any:
        return 0.0, function(point, *args, **kwargs)

    return log_prob
