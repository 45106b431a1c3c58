"""`fm.trace`: a traced function to call or inspect."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.parameters.reading import read_parameters
from fastmcmc.targets.functions import call
from fastmcmc.targets.model import Model
from fastmcmc.targets.returns import extras_layout, read_values, split
from fastmcmc.tracing.errors import NativeFailure
from fastmcmc.tracing.tracer import trace_model


class TracedFunction:
    """A log-probability function, in native code if it could be traced.

    It is a snapshot: the data and globals are those of the moment of tracing.

    Attributes:
        reason: Why the Python function is called instead (file, line and cause), or None.
        bounds: `(low, high)`, the box outside which the function's branches give `-inf`. Each has
            the form of a point.
    """

    def __init__(self, model: Model, point: Array) -> None:
        returned = call(model, point)
        read_values(split(returned)[0], 1)
        self._model = model
        self._traced = trace_model(model, point, extras_layout(returned), snapshot=True)
        self.reason = self._traced.reason
        self.bounds = tuple(map(model.layout.unpack, self._traced.box))

    @property
    def native(self) -> bool:
        """Whether calls run native code. It turns false if a later branch cannot be traced."""
        return self.reason is None

    def __call__(self, x: Any) -> Any:
        """The value at a point, or the values at a stack of points."""
        points, batch = self._read(x)
        rows = self._evaluate(points, gradient=False)
        if rows is not None:
            values = rows[:, points.shape[1]]
        else:
            values = np.array([read_values(split(call(self._model, p))[0], 1)[0] for p in points])
        return values.reshape(batch)[()]

    def value_and_gradient(self, x: Any) -> tuple[Any, Any]:
        """The value and its gradient, which has the form of `x`.

        Raises `NativeFailure` if the function is not native, or has no derivative.
        """
        points, batch = self._read(x)
        target = self._traced.target
        if target is not None and not target.has_gradient:
            raise NativeFailure("there is no gradient: the function has a step with no derivative")
        found = self._evaluate(points, gradient=True)
        if found is None:
            raise NativeFailure(
                f"there is no gradient, as the function is not native: {self.reason}"
            )
        values, gradients = found[0][:, points.shape[1]], found[1].reshape(*batch, points.shape[1])
        return values.reshape(batch)[()], self._model.layout.unpack(gradients)

    def __repr__(self) -> str:
        return f"<TracedFunction: {'native' if self.native else f'Python ({self.reason})'}>"

    def _evaluate(self, points: Array, *, gradient: bool) -> Any:
        target = self._traced.target
        if target is not None and self.native:
            try:
                with target.lock:  # it has one workspace
                    return target(points, gradient=gradient)
            except NativeFailure as failure:
                self.reason = str(failure)
        return None

    def _read(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        layout = self._model.layout
        if layout.is_dict != isinstance(x, Mapping):
            raise TypeError(f"x must be {'a dict' if layout.is_dict else 'an array'}, as x0 was")
        points = (
            layout.pack(x) if layout.is_dict else np.atleast_1d(as_floats(x, "x", finite=False))
        )
        if points.shape[-1] != layout.size:
            raise ValueError(f"x must have {layout.size} parameters, got shape {points.shape}")
        return points.reshape(-1, layout.size), points.shape[:-1]


def trace(
    log_prob: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
) -> TracedFunction:
    """Trace a function as `sample` does, to see whether it runs natively or to call it.

    Args:
        log_prob: `log_prob(x, *args, **kwargs)` gives a value, or `(value, {"name": extra})`.
        x0: A point at which it is finite: an array, or a dict of scalars and arrays.
        args: Its other positional arguments.
        kwargs: Its keyword arguments.
    """
    if not callable(log_prob):
        raise TypeError(f"log_prob must be a function, got {type(log_prob).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, such as (data,); got {type(args).__name__}")
    if x0 is None:
        raise TypeError("x0 must be a point at which the function is finite, got None")
    layout, _, points = read_parameters(x0)
    return TracedFunction(Model(log_prob, layout, tuple(args), kwargs or {}), points[0])
