"""The arguments of a conjugate block: data, the name of a parameter, or a function of them all."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.blocks.site import Site, parts_of
from fastmcmc.notices import logger
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.functions import python_target
from fastmcmc.targets.model import Model
from fastmcmc.targets.returns import extras_layout
from fastmcmc.tracing import NativeFailure, trace_model
from mcmc_core.target import Target


@dataclass(frozen=True, eq=False)
class Input:
    """Its elements are at `index` in `values`, in the outputs of `function`, or in the point."""

    name: str
    index: np.ndarray
    values: Array | None = None
    function: Target | None = None

    @classmethod
    def constant(cls, name: str, values: Array) -> "Input":
        return cls(name, np.arange(values.size).reshape(values.shape), values.ravel())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @cached_property
    def is_run(self) -> bool:
        """Whether its elements lie end to end."""
        return self.index.size > 0 and bool((np.diff(self.index) == 1).all())


def traced_values(model: Model, outputs: Layout, point: Array) -> Target:
    traced = trace_model(model, point, outputs)
    if traced.target is None:
        raise NativeFailure(traced.reason)
    return traced.target


def mention_python(what: str, site: Site, failure: NativeFailure) -> None:
    message = "fastmcmc: calling %s of block %r as Python, which is slower: %s"
    logger.warning(message, what, site.label, failure)


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads the arguments of `block`, whose functions are tried at `point`."""

    block: Any
    site: Site
    point: Array
    trace: bool

    def error(self, what: str) -> ValueError:
        return ValueError(f"{type(self.block).__name__} for block {self.site.label!r}: {what}")

    def read(self, name: str, *, least: float = -np.inf, finite: bool = True) -> Input:
        given = getattr(self.block, name)
        if callable(given):
            return self.from_function(name, given)
        if isinstance(given, str):
            try:
                (index,) = parts_of(given, self.site.space.layout).values()
            except ValueError as error:
                raise self.error(f"{name}={error}") from None
            if np.isin(index, self.site.indices).any():
                raise self.error(f"{name} cannot be {given!r}, which the block itself draws")
            return Input(name, index)
        values = as_floats(given, f"{name} of block {self.site.label!r}", finite=finite)
        if np.isnan(values).any():
            raise self.error(f"{name} holds NaN")
        if not (values >= least).all():
            raise self.error(f"{name} must be at least {least:g}, got {values.min():g}")
        return Input.constant(name, values)

    def from_function(self, name: str, function: Callable[..., Any]) -> Input:
        def as_outputs(parameters: Any) -> Any:
            return 0.0, {"value": 1.0 * np.asarray(function(parameters))}

        model = Model(as_outputs, self.site.space.layout)
        outputs, target = extras_layout(model(self.point), batched=False), None
        if self.trace:
            try:
                target = traced_values(model, outputs, self.point)
            except NativeFailure as failure:
                mention_python(name, self.site, failure)
        index = np.arange(outputs.size).reshape(outputs.shapes["value"])
        return Input(name, index, function=target or python_target(model, outputs))

    def spread(self, given: Input, shape: tuple[int, ...], what: str = "the block") -> Input:
        try:
            index = np.broadcast_to(given.index, shape)
        except ValueError:
            raise self.error(
                f"{given.name} has shape {given.shape}, which does not fit {shape}, that of {what}"
            ) from None
        return replace(given, index=np.ascontiguousarray(index).ravel())

    def prior(self, name: str, **limits: Any) -> Input:
        """With one value for each element of the block."""
        return self.spread(self.read(name, **limits), self.site.shape)

    def groups(self, shape: tuple[int, ...]) -> Input:
        """Without `groups`, the observations' last axes line up with `shape`."""
        if self.block.groups is not None:
            return self.read("groups", least=0)
        return Input.constant("the block", np.arange(math.prod(shape), dtype=float).reshape(shape))

    def observations(self, *inputs: Input) -> list[Input]:
        """Broadcast against each other, and flat."""
        try:
            shape = np.broadcast_shapes(*(given.shape for given in inputs))
        except ValueError:
            shapes = ", ".join(f"{given.name} {given.shape}" for given in inputs)
            raise self.error(
                f"these shapes do not broadcast: {shapes}. To say which element of the block each "
                "observation belongs to, give groups"
            ) from None
        return [self.spread(given, shape) for given in inputs]

    def require(self, *kinds: str, wanted: str = "real parameters") -> None:
        if not np.isin(self.site.own.constraints.kinds, kinds).all():
            raise self.error(f"it draws {wanted}, which these are not declared to be in bounds")
