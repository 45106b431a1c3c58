"""A Gaussian process with its hyperparameters settled and its data seen."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.gp.data import Data, as_values, require_memory
from fastmcmc.gp.hyperparameters import Fixed, Learnt
from fastmcmc.gp.prediction import Predictor
from fastmcmc.gp.search import Search
from fastmcmc.gp.space import Space
from mcmc_core.gp.joint import Joint
from mcmc_core.gp.posterior import Posterior

if TYPE_CHECKING:
    from fastmcmc.gp.process import GaussianProcess

NOT_FACTORISED = (
    "the covariance matrix is zero or overflows, so it cannot be factorised; "
    "check the sizes of X, y and the hyperparameters"
)


class Fit(Predictor):
    """What `GaussianProcess.fit` and `condition` return. Print it for a report.

    Attributes:
        log_likelihood: The log marginal likelihood, without any priors.
        jitter: What was added to every noise variance to keep the matrix well conditioned.
        converged: Whether the best climb reached its top.
        evaluations: Of the likelihood, over all the climbs.
        posterior: The core's object, for native callers.
    """

    def __init__(
        self,
        source: "GaussianProcess",
        space: Space,
        search: Search,
        posterior: Posterior,
        mean: float | None,
    ) -> None:
        """Condition `posterior`, which holds the data. A `mean` of None is learnt."""
        self.source, self.space, self.search, self.data = source, space, search, space.data
        self.converged, self.evaluations = search.converged, search.evaluations
        self._values = space.values_at(search.position)
        if not posterior.condition(self._values, mean or 0.0, mean is None):
            raise ValueError(NOT_FACTORISED)
        self._adopt(posterior)

    def _adopt(self, posterior: Posterior) -> None:
        self.posterior, self._lock = posterior, threading.Lock()
        self.log_likelihood: float = posterior.log_likelihood
        self.jitter: float = posterior.jitter

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in vars(self).items() if k not in ("posterior", "_lock")}
        return state | {"posterior": (self.posterior.mean, self.posterior.jitter_level)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        mean, jitter_level = state["posterior"]
        posterior = self.space.posterior(jitter_level, self.data)
        posterior.condition(self._values, mean, False)
        self._adopt(posterior)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """Every hyperparameter by name, the fixed ones and the mean included."""
        named = dict(zip(self.space.names, self.space.hyperparameters(self._values), strict=True))
        if self.data.known_noise is not None:
            named["noise_variance"] = self.data.known_noise.copy()
        return named | {"mean": self.posterior.mean}

    @property
    def process(self) -> "GaussianProcess":
        """The process with the fitted values as its hyperparameters."""
        covariance, noise = self.space.rebuilt(self._values)
        mean = (
            self.source.mean if self.source.fixed_mean is not None else Learnt(self.posterior.mean)
        )
        noise = noise if self.data.known_noise is None else self.data.known_noise
        return type(self.source)(covariance, noise_variance=noise, mean=mean)

    def refit(self, X: Any, y: Any, **options: Any) -> "Fit":
        """Fit the same process to other data, from this fit's optimum and curvature.

        This takes a few evaluations when the data have changed little. The options are those of
        `GaussianProcess.fit`, but `restarts` defaults to 0. For other noise per point, make a new
        process and pass this fit as its `start`.
        """
        options.setdefault("restarts", 0)
        return self.source.fit(X, y, start=self, **options)

    def add(self, X: Any, y: Any, *, noise_variance: Any = None) -> "Fit":
        """A new fit with more points and the same hyperparameters, at O(n²) for each point.

        `noise_variance` is that of the new points, when the noise is known per point.
        """
        points = self.data.new_points(X)
        values, known, noise = as_values(y, "y", len(points)), None, np.zeros(len(points))
        if (noise_variance is None) != (self.data.known_noise is None):
            raise ValueError("give noise_variance if, and only if, the fit has it per point")
        if self.data.known_noise is not None:
            given = as_floats(noise_variance, "noise_variance")
            noise += as_values(given, "noise_variance", len(points)) if given.ndim else given
            if (noise < 0).any():
                raise ValueError(f"noise_variance must not be negative, got {noise.min()}")
            known = np.append(self.data.known_noise, noise)
        if not len(points):
            return self
        posterior = self._at(points).observed(values, noise)
        new = object.__new__(Fit)
        vars(new).update(vars(self))
        X, y = np.concatenate([self.data.X, points]), np.concatenate([self.data.y, values])
        new.data = Data(X, y, known, self.data.names)
        new._adopt(posterior)
        return new

    def _moments(self, points: Array, sd: bool, gradient: bool) -> list[Array]:
        with self._lock:
            return self.posterior.moments(points, sd, gradient)

    def _at(self, points: Array) -> Joint:
        count = len(points)
        require_memory(
            count * (3 * count + len(self.data.y)), f"the covariance of {count:,} points"
        )
        with self._lock:
            return Joint(self.posterior, points)

    def _joint(self, points: Array) -> tuple[Array, Array]:
        joint = self._at(points)
        return joint.mean, joint.covariance()

    def _draw(self, points: Array, draws: int, random: np.random.Generator) -> Array:
        return self._at(points).draws(random.standard_normal((draws, len(points))))

    def _noise_variance(self) -> float:
        return self.posterior.noise_variance

    def summary(self) -> str:
        """The hyperparameters, how the search went, and anything to be wary of."""
        fixed = {
            name
            for name, entry in zip(self.space.names, self.space.entries, strict=True)
            if isinstance(entry.given, Fixed)
        } | ({"mean"} if self.source.fixed_mean is not None else set())
        named, search = self.hyperparameters, self.search
        count, dimension = self.data.X.shape
        lines = [
            f"Gaussian process on {count} x {dimension} inputs: "
            f"log marginal likelihood {self.log_likelihood:.3f}"
        ]
        for name, value in named.items():
            shown = " ".join(f"{x:.6g}" for x in np.ravel(value))
            if name == "noise_variance" and self.data.known_noise is not None:
                shown = "per point"
            lines.append(f"  {name:{max(map(len, named))}}  {shown}{' (fixed)' * (name in fixed)}")
        if search.optima:
            agreeing = sum(top > max(search.optima) - 0.01 for top in search.optima)
            lines.append(
                f"{'Converged' if search.converged else 'Not converged'} after "
                f"{search.evaluations} evaluations; {agreeing} of {len(search.optima)} starts "
                "reached this optimum."
            )
        elif search.note:
            lines.append(search.note)
        if search.at_limit:
            labels = ", ".join(self.space.layout.labels[i] for i in search.at_limit)
            lines.append(f"At the limit of the search: {labels}.")
        if self.jitter:
            lines.append(f"Jitter of {self.jitter:.2g} was added to the noise variance.")
        return "\n".join(lines)

    __repr__ = summary
