"""Warm-up in windows that double in length, until the chains agree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.adaptation.schedules import doubling
from fastmcmc.arguments import Array
from fastmcmc.diagnostics import mixing
from fastmcmc.kernels.contract import Tuner

WINDOW_BYTES = 2**25
FEWEST_STEPS = 8  # of a window that is learnt from
SETTLED_RHAT = 1.15
LONGEST_WAIT = 5000  # steps, for chains that have settled in different places to meet
SETTLED_ESS = 10  # of each chain about its own mean


@dataclass(frozen=True, eq=False)
class Window:
    positions: Array  # (chain, step, coordinate), with integers rounded
    ess: Array  # of each coordinate
    settled: bool


def history_of(tuner: Tuner, columns: int | None = None) -> Array:
    """(chain, step, column), of the steps that every unit has watched."""
    histories = [unit.history[:, :columns] for unit in tuner.units]
    steps = min(map(len, histories))
    return np.array([history[:steps] for history in histories])


def positions_of(tuner: Tuner) -> Array:
    return history_of(tuner, tuner.units[0].dimension)


def longest_window(first: int, chains: int, dimension: int) -> int:
    return max(first, WINDOW_BYTES // (8 * chains * (dimension + 4)))


def watched(tuner: Tuner, steps: int) -> int:
    for unit in tuner.units:
        unit.watch(steps)
    return steps


def kept_apart(draws: Array) -> bool:
    """Whether in some column each chain has settled, and two have no value in common."""
    apart = draws[..., draws.min(axis=1).max(axis=0) > draws.max(axis=1).min(axis=0)]
    if not apart.size:
        return False
    ess = mixing(apart - apart.mean(axis=1, keepdims=True))[1]
    return bool((ess >= SETTLED_ESS * len(draws)).any())


def windows(
    tuner: Tuner,
    memory: dict[str, Any],
    steps: int | None,
    discrete: np.ndarray,
    *,
    needed: float,
    learn: Callable[[Window], None] = lambda window: None,
    give_up: Callable[[], None] = lambda: None,
) -> Iterator[int]:
    """Lengths that sum to `steps`; with None, until a settled window has an ESS of `needed`.

    Each window is given to `learn`, and leaves its "efficiency" in `memory`. `give_up` is called
    if the last one leaves the chains in different modes.
    """
    chains = len(tuner.units)
    first = max(20, 160 // chains)
    longest = longest_window(first, chains, len(discrete))
    spent = 0
    for length in doubling(first, longest, steps):
        yield watched(tuner, length)
        spent += length
        positions = positions_of(tuner)
        if positions.shape[1] < FEWEST_STEPS:
            continue
        positions[..., discrete] = np.floor(positions[..., discrete] + 0.5)
        rhat, bulk, tail = mixing(positions)
        stuck = np.isnan(rhat) & ~discrete
        ess = np.where(stuck, 1.0, np.fmin(bulk, tail))
        window = Window(positions, ess, not (rhat > SETTLED_RHAT).any())
        memory["efficiency"] = float(ess.min()) / (chains * positions.shape[1])
        learn(window)
        # A chain that cannot move at all is for sampling to report, not for warm-up to wait on.
        enough = ess[~stuck].min(initial=np.inf) >= min(
            max(needed, 4 * chains), chains * longest / 50
        )
        if steps is None and window.settled and enough and length > first:
            return
        # So are chains in different modes.
        if steps is None and spent > LONGEST_WAIT and discrete.any() and kept_apart(positions):
            give_up()
            return
