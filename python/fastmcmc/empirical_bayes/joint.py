"""A user's joint density, evaluated at many draws for one value of the hyperparameters."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.space import Space
from fastmcmc.targets.functions import python_target
from fastmcmc.targets.model import joined_model
from fastmcmc.targets.returns import extras_layout
from fastmcmc.tracing import NativeFailure, trace_model

CHUNK = 2**15  # values at a time, so that their copies stay in the cache


class Joint:
    """Traces the function over its parameters and hyperparameters together, if `native`."""

    def __init__(
        self,
        log_joint: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        layout: Layout,
        space: Space,
        point: Array,
        native: bool,
    ) -> None:
        """`point` has the parameters of `layout`, then the hyperparameters of `space`."""
        self.space = space
        parts = {"parameter": layout, "hyperparameter": space.layout}
        model = joined_model(lambda x, prior: log_joint(x, prior, *args, **kwargs), parts)
        extras = extras_layout(model(point), batched=False)
        self.plain = python_target(model, extras, vectorized=False, gradient=None)
        self.target = (native and trace_model(model, point, extras).target) or self.plain

    def __call__(self, draws: Array, free: Array) -> Array:
        """At each of `draws` (count, size), for the hyperparameters' free coordinates."""
        hyperparameters = self.space.to_parameters(free[None])
        try:
            pieces = np.array_split(draws, 1 + min(draws.size // CHUNK, len(draws) // 16))
            return np.concatenate([self._values(piece, hyperparameters) for piece in pieces])
        except NativeFailure:
            self.target = self.plain
            return self(draws, free)

    def _values(self, draws: Array, hyperparameters: Array) -> Array:
        points = np.hstack([draws, np.repeat(hyperparameters, len(draws), axis=0)])
        return self.target(points)[:, points.shape[1]]
