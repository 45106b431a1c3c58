"""The Gaussian process that stands in for an objective or a constraint."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.space import Space
from fastmcmc.engine import thread_pools
from fastmcmc.gp import Covariance, Learnt, Matern52
from fastmcmc.gp.data import Data, require_memory
from fastmcmc.gp.priors import Terms
from fastmcmc.gp.search import limits
from fastmcmc.gp.space import Space as Hyperparameters
from mcmc_core.bayesopt.warping import WarpedLikelihood
from mcmc_core.gp.ascent import Ascent
from mcmc_core.gp.joint import Joint
from mcmc_core.gp.likelihood import Likelihood, Mean
from mcmc_core.gp.posterior import Posterior

# The prior on the log length scales: their median grows as the root of the dimension (Hvarfner,
# Hellsten and Nardi 2024). Much of their spread is shared, so that a few points teach all of them.
LENGTH, CHOICE_LENGTH, SHARED_SD, OWN_SD = 0.22, 0.44, 0.7, 0.6
VARIANCE_SD, NOISE, NOISE_SD, BEND_SD = 1.5, 1e-4, 5.0, 3.0
LEAST_BEND = -3.0  # a sharper one would flatten the very values that matter
LEAST_JITTER = 1e-13
FRESH_NOISE = (
    0.05  # a climb from less finds no slope towards noise, and shrinks the lengths instead
)
REFIT_GROWTH, FRESH_GROWTH = 1.02, 1.22  # of the data, between warm climbs and between cold ones
LARGEST_FRESH = 200  # results; beyond this the likelihood has one top that matters
SAMPLE_STEPS = 10  # between draws of the hyperparameters


@dataclass(frozen=True)
class Warp:
    """A monotone map of values from `low` to `high`. See mcmc_core/bayesopt/warping.pyx."""

    low: float
    high: float
    bend: float = 0.0
    mean: float = 0.0
    sd: float = 1.0

    @property
    def half_span(self) -> float:
        return self.high / 2 - self.low / 2  # the whole can overflow

    def shares(self, values: Array) -> Array:
        return (values / 2 - self.low / 2) / (self.half_span or 1.0)

    def __call__(self, values: Array) -> Array:
        bend = self.bend or 1e-12
        return (np.log1p(math.expm1(bend) * self.shares(values)) / bend - self.mean) / self.sd

    def inverse(self, warped: Array) -> Array:
        bend = self.bend or 1e-12
        with np.errstate(over="ignore"):
            shares = np.expm1(bend * (self.mean + self.sd * warped)) / math.expm1(bend)
            return self.low + self.half_span * shares * 2

    def standardising(self, values: Array) -> "Warp":
        bent = self(values)
        return replace(self, mean=float(bent.mean()), sd=float(bent.std()) or 1.0)


class Start(NamedTuple):
    """Where the last fit ended: its log hyperparameters and bend, and the curvature there."""

    position: Array
    curvature: Array
    results: int
    half_span: float


class Model:
    """A covariance function on the unit box, with a prior on its hyperparameters."""

    def __init__(self, covariance: Covariance | None, space: Space) -> None:
        self.width = width = max(1, space.width)
        # Stand-in data with the spread of the unit box and of standardised values.
        box = Data(np.repeat([[0.21], [0.79]], width, axis=1), np.array([-1.0, 1.0]))
        default = Matern52(
            variance=Learnt(bounds=(1e-2, 1e5)), length_scale=Learnt(bounds=(2e-3, 1e3))
        )
        noise = Learnt(NOISE, bounds=(1e-12, 2.0))
        self.layout = layout = Hyperparameters(covariance or default, noise, box)
        self.low, self.high = limits(layout)
        self.centre = np.append(layout.start, 0.0)
        sds = [coordinate.role.sigma for coordinate in layout.coordinates[:-1]]
        spread = np.diag([*sds, NOISE_SD, BEND_SD]) ** 2
        self.lengths = None
        if covariance is None and space.width:
            self.lengths = lengths = slice(1, 1 + width)
            typical = np.where(space.ordered, LENGTH, CHOICE_LENGTH) * math.sqrt(len(space.free))
            self.centre[lengths] = np.log(typical)
            spread[lengths, lengths] = SHARED_SD**2 + OWN_SD**2 * np.eye(width)
            spread[0, 0] = VARIANCE_SD**2
        self.precision = np.linalg.inv(spread)
        given = [i for i, coordinate in enumerate(layout.coordinates) if coordinate.prior]
        self.precision[given, given] = 0  # the user's own priors take over
        terms = [c.prior.terms() if c.prior else Terms() for c in layout.coordinates]
        self.priors = np.array([(*row, -math.inf, math.inf) for row in terms])

    def loaded(self, positions: Array, values: Array, noise: Array | None = None) -> Posterior:
        require_memory(len(values) ** 2, f"a surrogate of {len(values):,} results")
        posterior = Posterior(self.layout.description, len(values), self.width, LEAST_JITTER)
        posterior.load(positions, values, noise)
        return posterior

    def target(self, positions: Array, shares: Array, bend_sd: float) -> WarpedLikelihood:
        # With its own slope counted, an end value could gain without limit from a sharp bend.
        counts, order = np.ones(len(shares)), np.argsort(shares)
        if len(shares) > 3:
            counts[order[[0, -1]]], counts[order[[1, -2]]] = 0, 2
        precision = self.precision.copy()
        precision[-1, -1] = bend_sd**-2
        posterior, layout = self.loaded(positions, shares), self.layout
        likelihood = Likelihood(
            posterior, layout.values, layout.sources, Mean.LIKELIEST, 0.0, self.priors
        )
        return WarpedLikelihood(likelihood, shares, counts, self.centre, precision)

    def fit(
        self,
        positions: Array,
        values: Array,
        start: Start | None = None,
        *,
        level: float | None = None,
        samples: int = 0,
        random: np.random.Generator | None = None,
    ) -> "Surrogate":
        """The likeliest warp and hyperparameters, or `samples` draws of the latter.

        The warp's range includes `level`.
        """
        ranked = np.unique(values)
        ends = [ranked[0], ranked[-1]] + ([] if level is None else [level])
        warp = Warp(float(min(ends)), float(max(ends)))
        steps = np.unique(warp.shares(ranked))
        if len(steps) < 2:
            return Surrogate(self, positions, values, warp, self.centre[None, :-1], None)
        least = natural = sharpest = 0.0
        if len(steps) >= 5:
            # A bend of -log(u) turns the warp from a line into a logarithm at the share u.
            turns = steps[len(steps) // 3], 0.1 * steps[max(2, len(steps) // 10)]
            least, (natural, sharpest) = LEAST_BEND, -np.log(np.maximum(turns, 1e-290))
        target = self.target(positions, warp.shares(values), max(BEND_SD, natural / 2))
        box = np.append(self.low, least), np.append(self.high, sharpest)
        end = self._climb(target, box, natural, start, len(values), warp.half_span)
        top = np.clip(end.position, *box)
        draws = (
            top[None]
            if random is None or not samples
            else sample(target, top, end.curvature, box, samples, random)
        )
        return Surrogate(self, positions, values, replace(warp, bend=top[-1]), draws[:, :-1], end)

    def _climb(
        self,
        target: WarpedLikelihood,
        box: tuple[Array, Array],
        bend: float,
        start: Start | None,
        count: int,
        half_span: float,
    ) -> Start:
        guess = self.precision + max(1.0, count / 10) * np.eye(len(self.centre))
        starts = [(np.append(self.centre[:-2], [math.log(FRESH_NOISE), bend]), guess)]
        if start is not None:
            change = abs(math.log(half_span) - math.log(start.half_span))
            if start.results <= count < REFIT_GROWTH * start.results and change < 0.2:
                return start
            eras = {int(math.log(n, FRESH_GROWTH)) for n in (count, start.results)}
            is_stale = change > math.log(10) or (len(eras) > 1 and count <= LARGEST_FRESH)
            starts = [(start.position, start.curvature), *starts[:is_stale]]
        climbs = []
        for position, curvature in starts:
            tolerance = max(0.01, count / 4000)
            ascent = Ascent(
                target, *box, curvature=curvature, tolerance=tolerance, max_evaluations=100
            )
            climbs.append((ascent, ascent(np.clip(position, *box))))
        ascent, top = max(climbs, key=lambda climb: climb[0].value)
        return Start(top, ascent.curvature, count, half_span)


def sample(
    target: WarpedLikelihood,
    top: Array,
    curvature: Array,
    box: tuple[Array, Array],
    count: int,
    random: np.random.Generator,
) -> Array:
    """Draws at a fixed bend, by slice sampling on ellipses of the Laplace approximation.

    See Nishihara, Murray and Adams (2014). Starting at the top, it needs no warm-up to speak of.
    """
    root = np.linalg.cholesky(curvature[:-1, :-1])
    basis = np.pad(np.linalg.inv(root), ((0, 0), (0, 1)))

    def excess(white: Array) -> float:
        position = top + white @ basis
        if (position < box[0]).any() or (position > box[1]).any():
            return -math.inf
        return target(position[None])[0, -1] + white @ white / 2

    white, draws = np.zeros(len(root)), []
    height = excess(white)
    for step in range(count * SAMPLE_STEPS):
        other, floor = random.standard_normal(len(root)), height - random.exponential()
        angle = random.uniform(0, 2 * math.pi)
        low, high = angle - 2 * math.pi, angle
        while high - low > 1e-3:
            proposed = white * math.cos(angle) + other * math.sin(angle)
            if (found := excess(proposed)) > floor:
                white, height = proposed, found
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = random.uniform(low, high)
        if (step + 1) % SAMPLE_STEPS == 0:
            draws.append(top + white @ basis)
    return np.array(draws)


class Surrogate:
    """A fitted model: one posterior of the warped values for each draw of the hyperparameters."""

    def __init__(
        self,
        model: Model,
        positions: Array,
        values: Array,
        warp: Warp,
        draws: Array,
        start: Start | None,
    ) -> None:
        self.model, self.positions, self.start = model, positions, start
        self.warp = warp.standardising(values)
        self.warped = self.warp(values)
        self.settings = [model.layout.values_at(draw) for draw in draws]
        self.posteriors = [model.loaded(positions, self.warped) for _ in draws]
        for posterior, settings in zip(self.posteriors, self.settings, strict=True):
            if not posterior.condition(settings, 0.0, True):
                raise ValueError("the covariance function is zero or overflows on the unit box")
        typical = model.layout.values_at(draws.mean(axis=0))
        self.noise_sd = math.sqrt(typical[-1])
        self.lengths = typical[model.lengths] if model.lengths else np.full(model.width, 0.5)

    def means(self, positions: Array) -> Array:
        each = [posterior.moments(positions, False, False)[0] for posterior in self.posteriors]
        return np.add.reduce(each) / len(each)

    def moments(self, positions: Array) -> tuple[Array, Array]:
        """The mean and sd of the mixture of the posteriors."""
        both = np.array([each.moments(positions, True, False) for each in self.posteriors])
        return both[:, 0].mean(axis=0), np.sqrt(np.mean(both[:, 1] ** 2, 0) + both[:, 0].var(0))

    def believe(self, positions: Array, *, least: float = -math.inf) -> None:
        """Take the mean at each position as observed, or `least` if that is higher.

        This is the kriging believer of Ginsbourger, Le Riche and Carraro (2010).
        """
        for position in positions:
            for i, posterior in enumerate(self.posteriors):
                joint = Joint(posterior, position[None])
                self.posteriors[i] = joint.observed(np.maximum(joint.mean, least), np.zeros(1))

    def path(self, support: Array, random: np.random.Generator) -> Posterior:
        """A posterior whose mean is one random function, drawn at `support` and interpolated."""
        chosen = random.integers(len(self.posteriors))
        posterior, settings = self.posteriors[chosen], self.settings[chosen]
        with thread_pools().limit(limits=1, user_api="blas"):
            drawn = Joint(posterior, support).draws(random.standard_normal(len(support)))
        noise = np.append(np.full(len(self.warped), settings[-1]), np.full(len(drawn), 1e-8))
        path = self.model.loaded(
            np.vstack([self.positions, support]), np.append(self.warped, drawn), noise
        )
        path.condition(np.append(settings[:-1], 0.0), posterior.mean, False)
        return path
