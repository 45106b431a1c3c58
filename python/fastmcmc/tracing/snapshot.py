"""`fm.trace`: a traced function to call or inspect."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.parameters.reading import read_parameters
from fastmcmc.targets.functions import call
from fastmcmc.targets.model import Model
from fastmcmc.targets.returns import extras_layout, read_values, split
from fastmcmc.tracing.compiler.program import USUAL_BATCH, Program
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
        self._program = self._traced.target

    @property
    def native(self) -> bool:
        """Whether calls run native code. It turns false if a later branch cannot be traced."""
        return self.reason is None

    def __call__(self, x: Any) -> Any:
        """The value at a point, or the values at a stack of points."""
        values = self._evaluate(x, False)
        if values is not None:
            return values
        points = self._read(x)
        returned = [call(self._model, point) for point in points.reshape(-1, points.shape[-1])]
        values = np.array([read_values(split(each)[0], 1)[0] for each in returned])
        return values.reshape(points.shape[:-1])[()]

    def value_and_gradient(self, x: Any) -> tuple[Any, Any]:
        """The value and its gradient, which has the form of `x`.

        Raises `NativeFailure` if the function is not native, or has no derivative.
        """
        if self._program is not None and not self._program.has_gradient:
            raise NativeFailure("there is no gradient: the function has a step with no derivative")
        found = self._evaluate(x, True)
        if found is None:
            raise NativeFailure(
                f"there is no gradient, as the function is not native: {self.reason}"
            )
        return found[0], self._model.layout.unpack(found[1])

    def __repr__(self) -> str:
        return f"<TracedFunction: {'native' if self.native else f'Python ({self.reason})'}>"

    @cached_property
    def _for_stacks(self) -> Program:
        assert self._traced.target is not None
        return self._traced.target.fork(USUAL_BATCH)

    def _evaluate(self, x: Any, gradient: bool) -> Any:
        """What `Program.values` gives, or None if the function is not native."""
        program = self._program
        if program is None:
            return None
        if type(x) is not np.ndarray or self._model.layout.is_dict:
            x = self._read(x)
        if x.size > program.dimension:
            program = self._for_stacks
        try:
            with program.lock:  # it has one workspace
                found = program.values(x, gradient)
                return program.values(self._read(x), gradient) if found is None else found
        except NativeFailure as failure:
            self.reason, self._program = str(failure), None
            return None

    def _read(self, x: Any) -> Array:
        layout = self._model.layout
        if layout.is_dict != isinstance(x, Mapping):
            raise TypeError(f"x must be {'a dict' if layout.is_dict else 'an array'}, as x0 was")
        points = layout.pack(x) if layout.is_dict else as_floats(x, "x", finite=False)
        points = np.array(points, dtype=float, order="C", ndmin=1)
        if points.shape[-1] != layout.size:
            raise ValueError(f"x must have {layout.size} parameters, got shape {points.shape}")
        return points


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
