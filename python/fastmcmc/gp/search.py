"""Type II maximum likelihood: climbs from several starts over the log hyperparameters."""

import math
from dataclasses import dataclass

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.gp.priors import Terms
from fastmcmc.gp.space import ROLES, Space
from fastmcmc.seeds import Seed, private_sequence
from mcmc_core.gp.ascent import Ascent
from mcmc_core.gp.likelihood import Likelihood, Mean
from mcmc_core.gp.posterior import Posterior

CANDIDATES_PER_RESTART = 4
# Times the prior variance. Under less noise than this, the likelihood is too ragged to climb.
LEAST_JITTER = 1e-10


@dataclass(frozen=True, eq=False)
class Search:
    """Where a search ended, and how it got there."""

    position: Array
    curvature: Array | None = None
    optima: tuple[float, ...] = ()  # the top of each climb
    evaluations: int = 0
    converged: bool = True
    at_limit: tuple[int, ...] = ()
    note: str = ""  # why there was no climb


def default_restarts(count: int) -> int:
    """Few points give many optima and cheap climbs; many points, the reverse."""
    return 8 if count <= 100 else 4 if count <= 400 else 1


def maximize(
    space: Space,
    posterior: Posterior,
    mean: float | None,
    previous: Search,
    *,
    restarts: int,
    tolerance: float,
    max_evaluations: int,
    seed: Seed,
) -> Search:
    """The best of a climb from `previous` and `restarts` more. A `mean` of None is learnt."""
    priors = None
    if any(coordinate.prior for coordinate in space.coordinates):
        terms = [c.prior.terms() if c.prior else Terms() for c in space.coordinates]
        priors = np.array([(*row, -math.inf, math.inf) for row in terms])
    mode = Mean.LIKELIEST if mean is None else Mean.GIVEN
    likelihood = Likelihood(posterior, space.values, space.sources, mode, mean or 0.0, priors)
    low, high = limits(space)
    starts, evaluations = [(np.clip(previous.position, low, high), previous.curvature)], 0
    if restarts:
        groups = np.clip(candidates(space, restarts, seed), low, high)
        evaluations += restarts * groups.shape[1]
        starts += [(max(group, key=lambda x: likelihood.at(x, False)), None) for group in groups]
    # Curvature grows with the data. Guessing too little sends a climb far along untried directions.
    guess = max(1.0, posterior.count / 10) * np.eye(len(low))
    climbs = []
    for position, curvature in starts:
        ascent = Ascent(
            likelihood,
            low,
            high,
            curvature=guess if curvature is None else curvature,
            tolerance=tolerance,
            max_evaluations=max_evaluations,
        )
        climbs.append((ascent, ascent(position)))
        evaluations += ascent.evaluations
    # Of climbs that tie, the first wins, so that the user's start decides among equal optima.
    highest = max(ascent.value for ascent, _ in climbs)
    best, position = next(c for c in climbs if c[0].value >= highest - 100 * tolerance)
    return Search(
        position,
        best.curvature,
        tuple(ascent.value for ascent, _ in climbs),
        evaluations,
        best.converged,
        tuple(np.flatnonzero((position <= low) | (position >= high)).tolist()),
    )


def limits(space: Space) -> tuple[Array, Array]:
    """The user's bounds, and on open sides wide limits around the data's scale and the start."""
    lows, highs = [], []
    for start, typical, low, high, role, _ in space.coordinates:
        below, above = map(math.log, role.limits)
        lows.append(low if low > -math.inf else min(typical + below, start))
        highs.append(high if high < math.inf else max(typical + above, start))
    return np.array(lows), np.array(highs)


def candidates(space: Space, restarts: int, seed: Seed) -> Array:
    """(restart, candidate, coordinate): starts scaled to the data.

    Each restart takes its own band of length scales, so that the likeliest candidates do not all
    lie on the same hill.
    """
    random = np.random.default_rng(private_sequence(seed))
    each = CANDIDATES_PER_RESTART * (3 if restarts == 1 else 1)
    shares = random.random((restarts, each, len(space.coordinates)))
    bands = (np.arange(restarts)[:, None] + random.random((restarts, each))) / restarts
    is_length = np.array([c.role is ROLES["length_scale"] for c in space.coordinates])
    shares[..., is_length] = bands[..., None] + 0.4 * (shares[..., is_length] - 0.5)
    below, above = np.log([coordinate.role.restarts for coordinate in space.coordinates]).T
    typical = np.array([coordinate.typical for coordinate in space.coordinates])
    starts = typical + below + shares * (above - below)
    if len(space.covariance.leaves()) > 1:
        # The user's start says which part is to explain what, so some candidates keep near it.
        nudges = random.uniform(-0.15, 0.15, starts[0, ::2].shape)
        starts[0, ::2] = space.start + nudges * (above - below)
    return starts
