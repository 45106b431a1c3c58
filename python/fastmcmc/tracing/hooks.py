"""How a package above the tracer makes one of its own functions part of a trace."""

import copy
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.errors import Refusal
from fastmcmc.tracing.language.calls import Calls, handles
from fastmcmc.tracing.language.objects import is_data
from fastmcmc.tracing.library.registry import call_on_constants
from fastmcmc.tracing.values.traced import Traced, concrete, current_form, gather, real_symbol, wrap
from mcmc_core.target import Target

Function = TypeVar("Function", bound=Callable[..., Any])


def traced_as(function: Callable[..., Any], stand_in: Callable[..., Any]) -> None:
    """Have traces interpret `stand_in` wherever `function` is called."""
    handles(function)(lambda run, *args, **kwargs: run.call(stand_in, args, kwargs))


def structural(function: Function) -> Function:
    """Have traces call this pure function for real, with numbers in place of traced values.

    Its result must not depend on those numbers.
    """

    @handles(function)
    def call_it(run: Calls, *args: Any, **kwargs: Any) -> Any:
        return call_on_constants(function, _plain(run, args), _plain(run, kwargs))

    return function


def _plain(run: Calls, value: Any) -> Any:
    kind = type(value)
    if isinstance(value, tuple):
        return tuple.__new__(kind, [_plain(run, item) for item in value])
    if kind is list:
        return [_plain(run, item) for item in value]
    if kind is dict:
        return {key: _plain(run, item) for key, item in value.items()}
    if is_data(value) or isinstance(value, type) or not hasattr(value, "__dict__"):
        return concrete(value)
    twin = copy.copy(value)
    vars(twin).update({name: _plain(run, run.get_attribute(value, name)) for name in vars(value)})
    return twin


def is_traced(value: Any) -> bool:
    """Whether a number, an array or a sequence of those depends on the parameters."""
    return False


@handles(is_traced)
def _is_traced(run: Calls, value: Any) -> bool:
    found: list[Traced] = []
    gather(current_form(value), found)
    return bool(found)


def call_target(target: Target, position: Any) -> float:
    """The value of a target at one position. In a trace the call is native, with its gradient."""
    return float(target.fork(1)(np.asarray(position, dtype=float)[None])[0, target.dimension])


@handles(call_target)
def _call_target(run: Calls, target: Target, position: Any) -> Any:
    position = gather(position, [])
    symbol = graph.call(target, real_symbol(position))
    return wrap(call_target(target, concrete(position)), symbol)


def refuse(reason: str) -> NoReturn:
    """End the trace, so that the function is called as Python."""
    raise Refusal(reason)


handles(refuse)(lambda run, reason: refuse(reason))
