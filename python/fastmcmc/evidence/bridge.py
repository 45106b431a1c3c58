"""Meng and Wong (1996), "Simulating ratios of normalizing constants via a simple identity".

The error is that of Frühwirth-Schnatter (2004), "Estimating marginal likelihoods for mixture and
Markov switching models using bridge sampling techniques".
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastmcmc.adaptation.clusters import Clusters
from fastmcmc.adaptation.covariance import updated_gaussian
from fastmcmc.adaptation.estimate import Estimate, spaced
from fastmcmc.arguments import Array
from fastmcmc.diagnostics import ess, mcse
from fastmcmc.ellipse import Ellipse
from fastmcmc.engine import Engine
from fastmcmc.evidence.estimate import LogEvidence, log_mean, require_draws
from fastmcmc.optimize.survey import Peak, Survey
from fastmcmc.problem import Function, set_up
from fastmcmc.result.result import Result
from fastmcmc.sampling.resuming import require_same_density
from fastmcmc.seeds import Seed, as_generator
from fastmcmc.tracing import NativeFailure

FITS = 3  # each may more than double the number of clusters
CLOSE_FIT = 0.1  # variance of log(posterior / fit), below which one cluster will do
MOST_FITTED = 5000  # draws
MOST_DRAWS = 200_000
MOST_ITERATIONS = 200


def bridge_sampling(
    result: Result,
    log_prob: Any,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    vectorized: bool = False,
    seed: Seed = None,
) -> LogEvidence:
    """The log evidence from any result, given its function again as `sample` was given it.

    A Student-t mixture is fitted to the first third of each chain, and bridged to the rest. That
    costs about one evaluation for each effective draw. Modes that the run missed are not counted.
    """
    require_draws(result)
    space, rng = result.space, as_generator(seed)
    function = Function(
        log_prob=log_prob,
        args=args,
        kwargs=kwargs,
        gradient=None,
        vectorized=vectorized,
        native=None,
    )
    problem = set_up(function, result.layout, space.constraints, result.draws[:1, -1], rng)
    try:
        require_same_density(result, problem, None)
    except ValueError as error:
        raise ValueError("log_prob and its data must be those that gave the result") from error

    stride = -(-result.log_prob.size // MOST_DRAWS)
    draws, values = result.draws[:, ::stride], result.log_prob[:, ::stride]
    free = space.to_free(draws.reshape(-1, draws.shape[2]))
    if space.transform is not None:
        values = values + space.transform.constrain(free)[1].reshape(values.shape)
    free[:, space.discrete] += rng.uniform(-0.5, 0.5, (len(free), space.discrete.sum()))
    free, first = free.reshape(*values.shape, -1), values.shape[1] // 3
    mixture = fitted(free[:, :first], values[:, :first], result.survey, rng)
    held = values[:, first:] - mixture.log_density(free[:, first:])

    effective = float(np.fmin(ess(held), held.size))
    points = mixture.draw(max(1000, round(effective)), rng)
    try:
        rows = Engine(space.wrap(problem.target), fatal=(NativeFailure,)).evaluate(
            points, tolerant=True
        )
    except NativeFailure:
        rows = Engine(space.wrap(problem.plain)).evaluate(points, tolerant=True)
    return bridge(held, rows[:, points.shape[1]] - mixture.log_density(points), effective)


def fitted(
    draws: Array, values: Array, survey: Survey | None, rng: np.random.Generator
) -> Clusters:
    flat, effective = draws.reshape(-1, draws.shape[2]), float(np.nanmedian(ess(draws)))
    if survey is None or len(survey.modes) == 1:
        peak = Peak(flat.mean(axis=0), 0.0, Ellipse.from_scales(flat.std(axis=0) + 1e-300))
        survey, some = Survey((peak,), (peak,)), spaced(flat, MOST_FITTED)
        single = Clusters.single(
            *updated_gaussian(peak.position, peak.ellipse, flat, effective), some
        )
        if np.var(spaced(values.ravel(), MOST_FITTED) - single.log_density(some)) < CLOSE_FIT:
            return single
    estimate = Estimate.from_survey(survey, rng)
    for _ in range(FITS):
        count = len(estimate.clusters.weights)
        estimate = estimate.updated(flat, effective, rng, cluster=True, grow=True)
        if len(estimate.clusters.weights) <= count:
            break
    return estimate.clusters


def bridge(held: Array, fresh: Array, effective: float) -> LogEvidence:
    """From log(posterior / mixture) at the chains' draws, and at the mixture's independent ones."""
    share = effective / (effective + len(fresh))
    value = float(np.median(held))
    for _ in range(MOST_ITERATIONS):
        scales = np.log(share), np.log(1 - share) + value
        over, fresh_terms = log_mean(fresh - np.logaddexp(scales[0] + fresh, scales[1]))
        under, held_terms = log_mean(-np.logaddexp(scales[0] + held, scales[1]))
        value, change = over - under, over - under - value
        if abs(change) < 1e-8:
            break
    error = np.sqrt(fresh_terms.var() / len(fresh) + mcse(held_terms) ** 2)
    return LogEvidence(value, float(error))
