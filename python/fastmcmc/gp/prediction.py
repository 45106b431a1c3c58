"""What can be asked of a Gaussian process that has seen its data."""

from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_count
from fastmcmc.gp.data import Data
from fastmcmc.plotting import plain_text, pyplot
from fastmcmc.seeds import Seed, as_generator


class Predictor:
    """Predictions, draws and plots, from one set of hyperparameters or averaged over many."""

    data: Data

    def _moments(self, points: Array, sd: bool, gradient: bool) -> list[Array]:
        """[means, sds, mean gradients, sd gradients]; without `sd`, the first or the third."""
        raise NotImplementedError

    def _joint(self, points: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def _draw(self, points: Array, draws: int, random: np.random.Generator) -> Array:
        raise NotImplementedError

    def _noise_variance(self) -> float:
        raise NotImplementedError

    def predict(
        self, X: Any, *, return_std: bool = False, return_cov: bool = False, noisy: bool = False
    ) -> Any:
        """The posterior mean at each point of `X`, or (mean, sd), or (mean, covariance matrix).

        The sd and covariance are those of the function itself. With `noisy`, they are those of
        new observations of it.
        """
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        if noisy and self.data.known_noise is not None:
            raise ValueError(
                "the noise was given per point, so that of new points is unknown; "
                "predict without noisy=True and add their own variances"
            )
        points, noise = self.data.new_points(X), self._noise_variance() if noisy else 0.0
        if return_cov:
            mean, covariance = self._joint(points) if len(points) else (np.empty(0), np.eye(0))
            np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0) + noise)
            return mean, covariance
        if not return_std:
            return self._moments(points, False, False)[0]
        mean, sd = self._moments(points, True, False)
        return mean, np.sqrt(sd**2 + noise) if noisy else sd

    def predict_gradient(self, X: Any, *, return_std: bool = False) -> Any:
        """The gradient in x of the posterior mean, (points, inputs); or that and the sd's."""
        moments = self._moments(self.data.new_points(X), return_std, True)
        return tuple(moments[2:]) if return_std else moments[0]

    def draw(self, X: Any, *, draws: int = 1, seed: Seed = None) -> Array:
        """Functions from the posterior, evaluated at `X`: shape (draws, points)."""
        points, draws = self.data.new_points(X), as_count(draws, "draws")
        return (
            self._draw(points, draws, as_generator(seed)) if len(points) else np.empty((draws, 0))
        )

    def plot(
        self,
        *,
        column: int = 0,
        limits: tuple[float, float] | None = None,
        draws: int = 0,
        seed: Seed = None,
        ax: Any = None,
    ) -> Any:
        """Plot the data, the mean, a band of ±2 sd and `draws` functions. Returns the axes.

        The plot runs along one input `column`, between `limits`; any others stay at their medians.
        """
        X, y = self.data.X, self.data.y
        if as_count(column, "column", least=0) >= X.shape[1]:
            raise ValueError(f"column is {column}, but the data have only {X.shape[1]}, from 0")
        x = X[:, column]
        margin = 0.1 * np.ptp(x) or 1.0
        low, high = (x.min() - margin, x.max() + margin) if limits is None else limits
        grid = np.linspace(low, high, np.clip(2 * len(x), 400, 2000))
        points = np.tile(np.median(X, axis=0), (len(grid), 1))
        points[:, column] = grid
        mean, sd = self.predict(points, return_std=True)
        ax = pyplot().subplots()[1] if ax is None else ax
        ax.fill_between(grid, mean - 2 * sd, mean + 2 * sd, alpha=0.25, lw=0, label="± 2 sd")
        if draws:
            ax.plot(grid, self.draw(points, draws=draws, seed=seed).T, "C0", lw=0.6, alpha=0.6)
        ax.plot(grid, mean, "C0", label="mean")
        errors = None if self.data.known_noise is None else np.sqrt(self.data.known_noise)
        size = 4 if len(x) < 100 else 1.5
        ax.errorbar(x, y, errors, fmt="ko", markersize=size, elinewidth=0.8, label="data")
        default = "x" if X.shape[1] == 1 else f"x[{column}]"
        ax.set(
            xlabel=plain_text(self.data.names[column] if self.data.names else default), ylabel="y"
        )
        ax.legend()
        return ax
