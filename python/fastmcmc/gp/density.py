"""The posterior over the hyperparameters, and predictions averaged over it."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmcmc.arguments import Array, as_count, as_floats
from fastmcmc.gp.fit import Fit
from fastmcmc.gp.prediction import Predictor
from fastmcmc.gp.priors import normal_terms
from fastmcmc.gp.search import LEAST_JITTER, Search
from fastmcmc.gp.space import Space
from fastmcmc.parameters.layout import Layout
from mcmc_core.gp.likelihood import Likelihood, Mean

if TYPE_CHECKING:
    from fastmcmc.gp.process import GaussianProcess

MEAN_PRIOR_WIDTH = 3.0  # in sds of y


class HyperparameterDensity:
    """The log marginal likelihood plus the log priors, as a native target for `fm.sample`.

    Its coordinates are the logarithms of the learnt hyperparameters, then the mean if that is
    learnt. `layout.labels` names them, and `start` is a point to sample from.
    """

    def __init__(self, process: "GaussianProcess", space: Space) -> None:
        self.process, self.space = process, space
        shapes = {f"log_{name}": shape for name, shape in space.layout.shapes.items()}
        self.start = space.start
        if process.fixed_mean is None:
            shapes["mean"] = ()
            self.start = np.append(space.start, space.data.y.mean())
        if not shapes:
            raise ValueError("every hyperparameter is fixed, so there is nothing to sample")
        self.layout = Layout(shapes)

    @property
    def target(self) -> Likelihood:
        """The core's target, with a workspace of its own."""
        space, mean = self.space, self.process.fixed_mean
        priors = [
            (*(prior.terms() if prior else normal_terms(typical, role.sigma)), low, high)
            for _, typical, low, high, role, prior in space.coordinates
        ]
        if mean is None:
            width = MEAN_PRIOR_WIDTH * math.sqrt(space.scale)
            priors.append((*normal_terms(space.data.y.mean(), width), -math.inf, math.inf))
        mode = Mean.COORDINATE if mean is None else Mean.GIVEN
        posterior = space.posterior(LEAST_JITTER)
        return Likelihood(
            posterior, space.values, space.sources, mode, mean or 0.0, np.array(priors)
        )

    def __call__(self, position: Any, *, gradient: bool = False) -> Any:
        """The log density at one position, or (value, gradient)."""
        position = as_floats(position, "position")
        if position.shape != self.start.shape:
            raise ValueError(f"expected values for {self.layout.labels}, got {position.shape}")
        return self.target.at(position, gradient)

    def average(self, result: Any, *, draws: int = 200) -> "Average":
        """Predictions averaged over at most `draws` evenly spaced draws of a sampling result.

        `result` can also be an array with positions along its last axis.
        """
        positions = as_floats(getattr(result, "draws", result), "the draws")
        if positions.shape[-1:] != self.start.shape or not positions.size:
            raise ValueError(f"expected draws of {self.layout.labels}, got shape {positions.shape}")
        positions = positions.reshape(-1, self.layout.size)
        count = min(as_count(draws, "draws"), len(positions))
        return Average(self, positions[np.linspace(0, len(positions) - 1, count).astype(int)])


class Average(Predictor):
    """An equal mixture of fits, one for each draw of the hyperparameters."""

    def __init__(self, density: HyperparameterDensity, positions: Array) -> None:
        self.density, self.positions, self.data = density, positions, density.space.data

    @cached_property
    def hyperparameters(self) -> dict[str, Array]:
        """The draws of each learnt hyperparameter, on its natural scale."""
        layout = self.density.space.layout
        named = {name: np.exp(layout.select(self.positions, name)) for name in layout.shapes}
        learns_mean = self.density.process.fixed_mean is None
        return named | ({"mean": self.positions[:, -1]} if learns_mean else {})

    def fits(self) -> Iterator[Fit]:
        """The fit at each draw. They are made one by one, so only one matrix need be in memory."""
        return map(self._fit, self.positions)

    def _fit(self, position: Array) -> Fit:
        process, space = self.density.process, self.density.space
        mean = position[-1] if process.fixed_mean is None else process.fixed_mean
        search = Search(position[: len(space.start)])
        return Fit(process, space, search, space.posterior(LEAST_JITTER), mean)

    def _moments(self, points: Array, sd: bool, gradient: bool) -> list[Array]:
        parts = zip(*(fit._moments(points, sd, gradient) for fit in self.fits()), strict=True)
        stacks = [np.array(part) for part in parts]
        mixed = [stack.mean(axis=0) for stack in stacks]
        if sd:
            gaps, sds = stacks[0] - mixed[0], stacks[1]
            mixed[1] = np.sqrt(np.mean(sds**2 + gaps**2, axis=0))
            if gradient:
                halves = np.mean(sds[..., None] * stacks[3] + gaps[..., None] * stacks[2], axis=0)
                mixed[3] = halves / np.where(mixed[1] > 0, mixed[1], np.inf)[:, None]
        return mixed

    def _joint(self, points: Array) -> tuple[Array, Array]:
        means, total = [], np.zeros(())
        for fit in self.fits():
            mean, covariance = fit._joint(points)
            means.append(mean)
            total = np.add(covariance, total, out=covariance)
        mean = np.mean(means, axis=0)
        gaps = means - mean
        return mean, (total + gaps.T @ gaps) / len(means)

    def _draw(self, points: Array, draws: int, random: np.random.Generator) -> Array:
        chosen = random.integers(len(self.positions), size=draws)
        functions = np.empty((draws, len(points)))
        for index, count in zip(*np.unique(chosen, return_counts=True), strict=True):
            fit = self._fit(self.positions[index])
            functions[chosen == index] = fit._draw(points, count, random)
        return functions

    def _noise_variance(self) -> float:
        return float(np.mean([self.density.space.values_at(x)[-1] for x in self.positions]))
