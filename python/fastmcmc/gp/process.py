"""Gaussian-process regression (Rasmussen and Williams 2006, chapters 2 and 5)."""

import math
import warnings
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_count, as_positive
from fastmcmc.gp.covariances import Covariance, Matern52
from fastmcmc.gp.data import Data, as_array, as_points, require_memory
from fastmcmc.gp.density import HyperparameterDensity
from fastmcmc.gp.fit import NOT_FACTORISED, Fit
from fastmcmc.gp.hyperparameters import (
    Fixed,
    Hyperparameter,
    Learnt,
    checked,
    form_of,
    value_of,
    with_value,
)
from fastmcmc.gp.search import LEAST_JITTER, Search, default_restarts, maximize
from fastmcmc.gp.space import Space
from fastmcmc.notices import ConvergenceWarning, logger
from fastmcmc.seeds import Seed
from mcmc_core.gp.covariance import covariance_matrix
from mcmc_core.gp.likelihood import Likelihood, Mean

# Workspaces of the likelihood by their form, for later calls on any process that has that form, and
# whether each has reported jitter. Taking one out is atomic, so threads never share one.
IDLE: dict[Hashable, tuple[Likelihood, bool]] = {}
MOST_IDLE, LARGEST_IDLE = 16, 3000**2  # workspaces, and the doubles in all their matrices: 72 MB
ZERO = Fixed(0.0)
MOST_REMOTE = 1e4  # here the least jitter is 1% of the variance that a slope explains


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """An immutable model: y = mean + f(x) + noise, where f has the given covariance function.

    Args:
        covariance: By default Matérn 5/2, with one length scale for each input.
        noise_variance: None or a positive number is learnt, like any hyperparameter. `0` is no
            noise, `Fixed(number)` is known noise, and an array is known noise for each point.
        mean: `0` or `Fixed(number)` is a known mean. Otherwise `fit` learns a constant one.
    """

    covariance: Covariance = field(default_factory=Matern52)
    _: KW_ONLY
    noise_variance: Hyperparameter = None
    mean: float | Fixed | Learnt | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.covariance, Covariance):
            raise TypeError(
                "covariance must be a covariance function such as fastmcmc.gp.Matern52(), "
                f"got {self.covariance!r}"
            )
        object.__setattr__(self, "noise_variance", checked_noise(self.noise_variance))
        object.__setattr__(self, "mean", checked_mean(self.mean))

    @property
    def fixed_mean(self) -> float | None:
        """The mean, or None if it is learnt."""
        return self.mean.value if isinstance(self.mean, Fixed) else None

    @property
    def _noise(self) -> tuple[Any, Any]:
        """The part that all points share, and the part per point or None."""
        noise = self.noise_variance
        return (ZERO, noise) if isinstance(noise, np.ndarray) else (noise, None)

    def _space(self, X: Any, y: Any) -> Space:
        noise, known = self._noise
        return Space(self.covariance, noise, Data.read(X, y, known), self.fixed_mean)

    @cached_property
    def _form(self) -> tuple[Hashable, Array, Any, float]:
        """All that a workspace depends on; then the log starts, the known noise and the mean."""
        starts: list[float] = []
        noise, known = self._noise
        form = self.covariance.form(starts), form_of(noise, starts), known is None
        return form, np.log(starts), known, value_of(self.mean) or 0.0

    def log_marginal_likelihood(
        self, X: Any, y: Any, *, gradient: bool = False, at: Any = None
    ) -> Any:
        """log p(y | X), or with `gradient` the pair (value, gradient in the log hyperparameters).

        The gradient covers those that are not fixed, in the order of `hyperparameter_names`.
        `at` gives other logarithms to evaluate at, in that order. Nothing is fitted: a mean of
        None counts as zero, and any other None as the value that `fit` would start from.
        """
        form, position, known, mean = self._form
        if type(X) is not np.ndarray:
            X = as_points(X, "X")
        key, keep = (form, X.shape), True
        likelihood, reported = IDLE.pop(key, (None, False))
        if likelihood is None:
            space = self._space(X, y)
            likelihood = Likelihood(space.posterior(0), space.values, space.sources, Mean.GIVEN, 0)
            position = position if space.complete else space.start
            keep = space.complete and make_room(len(space.data.y))
        elif not likelihood.posterior.load(X, y, known):
            data = Data.read(X, y, known)
            likelihood.posterior.load(data.X, data.y, data.known_noise)
        if at is not None:
            shape, position = position.shape, np.array(at, dtype=float, ndmin=1)
            if position.shape != shape or not math.isfinite(sum(position.tolist())):
                raise ValueError(
                    f"at must be the logarithms of {self.hyperparameter_names(X)}, got {at!r}"
                )
        likelihood.mean = mean
        result = likelihood.at(position, gradient)
        if at is None and not (result[0] if gradient else result) > -math.inf:
            raise ValueError(NOT_FACTORISED)
        # Searches ignore floating-point errors at their far probes, and this is one of them.
        if likelihood.posterior.jitter and not reported and np.geterr()["invalid"] != "ignore":
            reported = True
            logger.warning(
                "the covariance matrix is singular to rounding, so jitter of %.2g was added to "
                "the noise variance",
                likelihood.posterior.jitter,
            )
        if keep:
            IDLE[key] = likelihood, reported
        return result

    def _space_of_points(self, X: Any) -> Space:
        count = len(X) if np.ndim(X) else 1
        return Space(self.covariance, self._noise[0], Data.read(X, np.zeros(count), None))

    def hyperparameter_names(self, X: Any) -> list[str]:
        """The name of each element of the likelihood's gradient, for points like `X`."""
        return self._space_of_points(X).layout.labels

    def covariance_matrix(self, X: Any, others: Any = None) -> Array:
        """The prior covariance of f among the points `X`, or between them and `others`."""
        space = self._space_of_points(X)
        first = space.data.X
        second = first if others is None else space.data.new_points(others)
        require_memory(len(first) * len(second), "this covariance matrix")
        return covariance_matrix(space.description, space.values, first, second)

    def condition(self, X: Any, y: Any) -> Fit:
        """The posterior at the given hyperparameters. Only a mean of None is learnt."""
        space = self._space(X, y)
        posterior = space.posterior(0)
        return Fit(self, space, Search(space.start), posterior, value_of(self.mean))

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        restarts: int | None = None,
        start: Fit | None = None,
        tolerance: float = 1e-7,
        max_evaluations: int = 1000,
        seed: Seed = 0,
    ) -> Fit:
        """Maximise the marginal likelihood, times any priors, over the log hyperparameters.

        Args:
            X: Points, of shape (n, inputs) or (n,).
            y: The value at each.
            restarts: Further climbs, from starts scaled to the data. By default 8 for up to 100
                points, 4 for up to 400, and 1 beyond.
            start: An earlier fit of this process to start from; see `Fit.refit`.
            tolerance: A climb ends when a step promises less gain in log likelihood than this.
            max_evaluations: Of each climb.
            seed: For the restarts.
        """
        space = self._space(X, y)
        data, mean = space.data, self.fixed_mean
        restarts = default_restarts(len(data.y)) if restarts is None else restarts
        options: dict[str, Any] = {
            "restarts": as_count(restarts, "restarts", least=0),
            "tolerance": as_positive(tolerance, "tolerance"),
            "max_evaluations": as_count(max_evaluations, "max_evaluations"),
        }
        if start is not None and not (
            isinstance(start, Fit) and start.space.layout == space.layout
        ):
            raise ValueError("start must be a fit with the same hyperparameters as this one")
        posterior = space.posterior(LEAST_JITTER if space.coordinates else 0)
        if not space.coordinates:
            search = Search(space.start)
        elif not data.variance and mean in (None, data.y[0]):
            # The likelihood would only grow as the variances shrink to nothing.
            search = Search(space.start, note="y does not vary, so nothing was learnt from it.")
        else:
            previous = Search(space.start) if start is None else start.search
            search = maximize(space, posterior, mean, previous, seed=seed, **options)
        fit = Fit(self, space, search, posterior, mean)
        if space.coordinates and (remoteness := space.remoteness) > MOST_REMOTE:
            logger.warning(
                "X lies %.2g of its own sds from the origin of a Linear covariance, so rounding "
                "may hide the trend; give Linear an origin near the data",
                remoteness,
            )
        elif fit.jitter > 1e-3 * data.variance > 0:
            logger.warning(
                "the fit could only explain y with jitter of %.2g, which acts as noise; if the "
                "data are noisy, let noise_variance be learnt, and if a Linear covariance has its "
                "origin far from X, move it nearer",
                fit.jitter,
            )
        if not fit.converged:
            warnings.warn(
                f"the fit was still improving after {max_evaluations} evaluations; "
                "raise max_evaluations, or go on with fit.refit(X, y)",
                ConvergenceWarning,
                stacklevel=2,
            )
        return fit

    def density(self, X: Any, y: Any) -> HyperparameterDensity:
        """The posterior over the hyperparameters: `fm.sample(density, density.start)` samples it.

        A hyperparameter without a prior gets a wide log-normal one, scaled to the data.
        """
        return HyperparameterDensity(self, self._space(X, y))


def make_room(count: int) -> bool:
    """Drop the workspaces that were idle longest, if one for `count` points can then be kept."""
    if (room := LARGEST_IDLE - count**2) < 0:
        return False
    for age, (key, (likelihood, _)) in enumerate(reversed(IDLE.copy().items()), 1):
        room -= likelihood.posterior.count**2
        if room < 0 or age >= MOST_IDLE:
            IDLE.pop(key, None)
    return True


def checked_noise(given: Any) -> Any:
    value = value_of(given)
    if value is None or isinstance(given, Learnt) or (isinstance(value, float) and value > 0):
        return checked(given, "noise_variance")
    array = as_array(value, "noise_variance")
    if (array < 0).any():
        raise ValueError(f"noise_variance must not be negative, got {array.min()}")
    if array.ndim:
        return np.broadcast_to(array, array.shape)  # read-only
    return checked(given, "noise_variance") if array else ZERO


def checked_mean(given: Any) -> Any:
    if type(given) is int and given == 0:
        return ZERO
    if isinstance(given, Learnt) and (given.bounds or given.prior):
        raise ValueError("the mean takes no bounds or prior; add a Constant covariance for a prior")
    if value_of(given) is None and not isinstance(given, Fixed):
        return given
    value = as_array(value_of(given), "mean")
    if value.ndim:
        raise ValueError(f"mean must be one number, got shape {value.shape}; subtract it from y")
    return with_value(given, value.item()) if value or isinstance(given, Learnt) else ZERO
