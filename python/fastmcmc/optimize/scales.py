"""How wide a density is along each coordinate, measured from one point."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.engine import Engine
from mcmc_core.optimize.probe import Probe

STEPS = 100  # between looks at whether all units are done; a step of one that is done is free


@contextmanager
def quietly() -> Iterator[None]:
    """A search goes where the function was never meant to; its overflows there concern nobody."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def run_to_end(engine: Engine, units: Sequence[Probe]) -> None:
    while not all(unit.done for unit in units):
        engine.run(units, STEPS, tolerant=True)


def guess_scales(position: Array) -> Array:
    size = np.abs(position)
    return np.where(size > 0, 0.1 * size, 0.1)


def probe_scales(
    engine: Engine, discrete: np.ndarray, position: Array, value: float, guess: Array | None = None
) -> Array:
    """The conditional standard deviation that the curvature along each coordinate implies."""
    probe = Probe(engine.target, discrete)
    probe.begin(position, value, guess_scales(position) if guess is None else guess)
    run_to_end(engine, [probe])
    return probe.scales


def values_at(engine: Engine, positions: Array) -> Array:
    """-inf wherever the function fails."""
    return engine.evaluate(positions, tolerant=True)[:, engine.target.dimension]
