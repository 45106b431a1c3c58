"""Acceptance-rejection sampling under an envelope: density(x) <= bound * proposal density(x)."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmcmc.arguments import as_count
from fastmcmc.direct.batches import BATCH_VALUES, Batched, as_number, as_shape
from fastmcmc.seeds import Seed, as_generator
from mcmc_core.finite.uniforms import draw_successes

ROUNDING = 1e-9  # an envelope that touches the density may seem this far below it
FIRST_BATCH = 64


class EnvelopeError(ValueError):
    """The density rose above its envelope, so accepted draws would not follow it."""


@dataclass(frozen=True, eq=False)
class RejectionSample:
    """`draws` has shape (*size, *point); it took `proposals` proposals to get them."""

    draws: NDArray[Any] = field(repr=False)
    proposals: int
    acceptance_rate: float


def acceptance_rejection(
    log_density: Callable[..., Any],
    proposal: Any,
    *,
    log_bound: float,
    size: int | tuple[int, ...],
    seed: Seed = None,
    max_rejections: int = 1_000_000,
) -> RejectionSample:
    """Independent draws from `log_density`, which need not be normalised.

    `proposal` is a SciPy distribution, or a pair of functions `(draw(rng, size), log_density(x))`.
    It must cover the whole support, with `log_density(x) <= log_bound + its log density at x`. Any
    proposed point that breaks this raises `EnvelopeError`. `max_rejections` in a row are an error.

    A density may be written for one point or, which is quicker, for points along the first axis.
    """
    draw, log_proposal = _as_functions(proposal, log_bound)
    target, envelope = Batched(log_density, "log_density"), Batched(log_proposal, "the proposal")
    shape, rng = as_shape(size), as_generator(seed)
    max_rejections = as_count(max_rejections, "max_rejections")
    wanted, accepted, proposals, last_accepted = math.prod(shape), 0, 0, 0
    parts: list[NDArray[Any]] = []
    batch, expected = FIRST_BATCH, 0.0
    while accepted < wanted or not parts:
        points = np.asarray(draw(rng, batch))
        if points.shape[:1] != (batch,):
            raise ValueError(
                f"the proposal was asked for {batch} points along the first axis, but gave shape "
                f"{points.shape}"
            )
        heights, roofs = target(points, expected - batch), envelope(points, expected - batch)
        with np.errstate(invalid="ignore"):
            log_chances = heights - roofs - float(log_bound)
        if not log_chances.max() <= ROUNDING:
            for suspect in np.flatnonzero(~(log_chances <= ROUNDING)):
                require_below(points[suspect], heights[suspect], roofs[suspect], log_bound)
        kept = draw_successes(rng, log_chances)[: wanted - accepted]
        parts.append(points.take(kept, axis=0))
        accepted += len(kept)
        if len(kept):
            last_accepted = proposals + int(kept[-1]) + 1
        proposals += batch
        if accepted < wanted and proposals - last_accepted >= max_rejections:
            raise _hopeless(max_rejections)
        missing = wanted - accepted  # a few too many cost less than another batch
        expected = (missing + 2 * math.sqrt(missing)) * proposals / (accepted + 1)
        batch = max(FIRST_BATCH, min(int(expected), BATCH_VALUES // points[0].size))
    draws = np.concatenate(parts).reshape(shape + points.shape[1:])
    return RejectionSample(draws, last_accepted, wanted / last_accepted if wanted else math.nan)


def rejection_draw(
    log_density: Callable[..., Any],
    proposal: Any,
    *,
    log_bound: float,
    seed: Seed = None,
    max_rejections: int = 1_000_000,
) -> Any:
    """One draw by `acceptance_rejection`, at little cost, for a density that changes each time.

    Pass a NumPy Generator as `seed`. The functions see one point at a time, and `size=None`.
    """
    draw, log_proposal = _as_functions(proposal, log_bound)
    rng = as_generator(seed)
    for _ in range(int(max_rejections)):
        point = draw(rng, None)
        height, roof = log_density(point), log_proposal(point)
        if not (isinstance(height, float) and isinstance(roof, float)):
            height, roof = as_number(height, "log_density"), as_number(roof, "the proposal")
        log_chance = height - roof - log_bound
        if not log_chance <= ROUNDING:
            require_below(point, height, roof, log_bound)
        if -rng.standard_exponential() < log_chance:
            return point
    raise _hopeless(max_rejections)


def _as_functions(proposal: Any, log_bound: float) -> Any:
    """Check the envelope's parts, and give the proposal as `(draw, log_density)`."""
    if not isinstance(log_bound, (float, int, numbers.Real)) or not math.isfinite(log_bound):
        raise ValueError(f"log_bound must be a finite number, got {log_bound!r}")
    if isinstance(proposal, (tuple, list)):
        if len(proposal) == 2 and callable(proposal[0]) and callable(proposal[1]):
            return proposal
    elif hasattr(proposal, "rvs"):
        log_density = proposal.logpmf if hasattr(proposal, "logpmf") else proposal.logpdf

        def draw(rng: np.random.Generator, size: int | None) -> Any:
            # SciPy's distributions differ in the shape that they give to a single point.
            points = proposal.rvs(size=size or 2, random_state=rng)
            return points if size else points[0]

        return draw, log_density
    elif hasattr(proposal, "sample") and hasattr(proposal, "logpdf"):
        # SciPy's newer classes all have both methods; a discrete one has no finite density.
        is_discrete = proposal.logpdf(proposal.median()) == math.inf
        log_density = proposal.logpmf if is_discrete else proposal.logpdf
        return lambda rng, size: proposal.sample(size or (), rng=rng), log_density
    raise TypeError(
        "proposal must be a SciPy distribution or a pair of functions "
        f"(draw(rng, size), log_density(x)), got {proposal!r}"
    )


def require_below(point: Any, height: float, roof: float, log_bound: float) -> None:
    """Raise, unless a point that seems to be above the envelope is so only by rounding."""
    if math.isnan(height) or math.isnan(roof):
        raise ValueError(
            f"at {point}, log_density is {height} and the proposal's is {roof}; return -inf where "
            "a density is 0"
        )
    if height > -math.inf and not height - roof - log_bound < ROUNDING + 1e-14 * abs(height):
        raise EnvelopeError(
            f"the density is above its envelope at {point}: log_bound is {log_bound:.10g}, but "
            f"that point needs {height - roof:.10g}. Raise log_bound, or give the proposal "
            "heavier tails"
        )


def _hopeless(rejections: int) -> RuntimeError:
    return RuntimeError(
        f"{rejections:,} proposals in a row were rejected. Lower log_bound, move the proposal to "
        "where the density is, or raise max_rejections"
    )
