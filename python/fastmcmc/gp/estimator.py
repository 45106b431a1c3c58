"""A scikit-learn estimator around `GaussianProcess`."""

from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.gp.covariances import Covariance, Matern52
from fastmcmc.gp.hyperparameters import Hyperparameter
from fastmcmc.gp.process import GaussianProcess
from fastmcmc.seeds import Seed

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "GaussianProcessRegressor needs scikit-learn 1.6 or later: pip install scikit-learn"
    ) from error


class GaussianProcessRegressor(RegressorMixin, BaseEstimator):
    """Gaussian-process regression for pipelines, searches and cross-validation.

    The parameters are those of `GaussianProcess` and its `fit`; `random_state` is its `seed`.
    Once fitted, `fit_` is the `Fit` and `log_likelihood_` its log marginal likelihood.
    """

    def __init__(
        self,
        covariance: Covariance | None = None,
        *,
        noise_variance: Hyperparameter = None,
        mean: Any = None,
        restarts: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.covariance = covariance
        self.noise_variance = noise_variance
        self.mean = mean
        self.restarts = restarts
        self.random_state = random_state

    def fit(self, X: Any, y: Any, noise_variance: Any = None) -> "GaussianProcessRegressor":
        """`noise_variance` is known noise for each point, which cross-validation splits with y."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        if noise_variance is not None and self.noise_variance is not None:
            raise ValueError("give noise_variance to the estimator or to fit, not to both")
        process = GaussianProcess(
            Matern52() if self.covariance is None else self.covariance,
            noise_variance=self.noise_variance if noise_variance is None else noise_variance,
            mean=self.mean,
        )
        self.fit_ = process.fit(X, y, restarts=self.restarts, seed=self.random_state)
        self.log_likelihood_ = self.fit_.log_likelihood
        return self

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The posterior mean, and the sd or covariance of the noise-free function."""
        points = self._points(X)
        return self.fit_.predict(points, return_std=return_std, return_cov=return_cov)

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Seed = 0) -> Array:
        """Functions from the posterior: shape (points, n_samples), as in scikit-learn."""
        points = self._points(X)
        return self.fit_.draw(points, draws=n_samples, seed=random_state).T

    def _points(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)
