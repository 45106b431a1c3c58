"""Symbols: what the graph knows of a value. A complex symbol is a pair of real ones."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value


class Complex(NamedTuple):
    real: Any
    imag: Any


Symbol: TypeAlias = Any  # a Value or a Complex


def as_complex(symbol: Symbol) -> Complex:
    if type(symbol) is Complex:
        return symbol
    return Complex(symbol, np.zeros(graph.shape_of(symbol)))


def each_part(function: Callable[..., Value], *symbols: Symbol) -> Symbol:
    """Apply a function that acts on real and imaginary parts alike."""
    if Complex not in map(type, symbols):
        return function(*symbols)
    return Complex(*map(function, *map(as_complex, symbols)))


def shape_of(symbol: Symbol) -> tuple[int, ...]:
    return graph.shape_of(symbol.real if type(symbol) is Complex else symbol)


def is_variable(symbol: Symbol) -> bool:
    if type(symbol) is Complex:
        return graph.is_variable(symbol.real) or graph.is_variable(symbol.imag)
    return graph.is_variable(symbol)


def take(symbol: Symbol, indices: np.ndarray) -> Symbol:
    return each_part(lambda part: graph.take(part, indices), symbol)


def reshape(symbol: Symbol, shape: tuple[int, ...]) -> Symbol:
    return each_part(lambda part: graph.reshape(part, shape), symbol)


def broadcast_to(symbol: Symbol, shape: tuple[int, ...]) -> Symbol:
    def spread(part: Value) -> Value:
        return part if graph.shape_of(part) == shape else graph.broadcast_to(part, shape)

    return each_part(spread, symbol)


def join(symbols: list[Symbol]) -> Symbol:
    """All their elements in one flat array."""
    return each_part(lambda *parts: graph.concatenate(parts), *symbols)


def select(condition: Value, chosen: Symbol, otherwise: Symbol) -> Symbol:
    return each_part(functools.partial(graph.where, condition), chosen, otherwise)


def rearranged(symbol: Symbol, move: Callable[[np.ndarray], np.ndarray]) -> Symbol:
    """What `move` would make of it, for a function that only moves elements about."""
    return take(symbol, move(graph.flat_indices(shape_of(symbol))))


# A constant is a plain float array, which lacks the operators `&`, `|` and `~`.
def both(a: Value, b: Value) -> Value:
    return graph.apply(np.logical_and, a, b)


def either(a: Value, b: Value) -> Value:
    return graph.apply(np.logical_or, a, b)


def negation(a: Value) -> Value:
    return graph.apply(np.logical_not, a)


def any_of(a: Value) -> Value:
    return graph.reduce(np.logical_or, a) if graph.shape_of(a) else a


def is_infinite(a: Value) -> Value:
    return graph.apply(np.isinf, a)
