"""Predictors of parameters from features: a default that needs no tuning, and scikit-learn's.

Each gives a function of a matrix of features, and predictions for the simulations that were made
without seeing the answer, so that their errors are honest.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtri

from fastmcmc.arguments import Array

MOST_UNITS = 400  # of the hidden layer
QUANTILES = np.linspace(0.001, 0.999, 41)
PENALTIES = 10.0 ** np.arange(-7, 0.1)  # for each simulation
HELD_OUT = 0.3  # of the simulations, for a predictor that cannot leave one out at a time


class Predictor(Protocol):
    def __call__(self, features: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Inputs:
    """Each feature twice: standardised, and as the normal score of its rank, which tames tails."""

    knots: Array  # (feature, quantile)
    centre: Array
    spread: Array

    @classmethod
    def of(cls, features: Array) -> "Inputs":
        knots = np.quantile(features, QUANTILES, axis=0).T
        spread = knots[:, -1] - knots[:, 0]
        return cls(knots, np.median(features, axis=0), np.where(spread > 0, spread / 6, np.inf))

    def __call__(self, features: Array) -> Array:
        scores = ndtri(QUANTILES)
        # From both sides, so that a value that many simulations share gets its middle rank.
        ranks = [
            np.interp(column, knots, scores) - np.interp(-column, -knots[::-1], scores)
            for column, knots in zip(features.T, self.knots, strict=True)
        ]
        standard = ((features - self.centre) / self.spread).clip(-10, 10)
        return np.column_stack([standard, np.transpose(ranks) / 2])


@dataclass(frozen=True, eq=False)
class Ridge:
    """Ridge regression on fixed columns, with each target's penalty chosen by leaving one out."""

    mean: Array
    rotated: Array  # the centred columns, along their principal axes
    axes: Array
    sizes: Array

    @classmethod
    def on(cls, columns: Array) -> "Ridge":
        centred = columns - (mean := columns.mean(axis=0))
        sizes, axes = np.linalg.eigh(centred.T @ centred)
        return cls(mean, centred @ axes, axes, sizes.clip(0))

    def fit(self, targets: Array) -> tuple[Array, Array, Array]:
        """The weights, the intercepts, and each row's prediction from the other rows."""
        count, level = len(targets), targets.mean(axis=0)
        centred = targets - level
        projections = self.rotated.T @ centred
        inverses = 1 / (self.sizes[:, None] + count * PENALTIES)
        leverages = np.minimum(1 / count + np.square(self.rotated) @ inverses, 1 - 1e-9)
        weights, errors = np.zeros_like(projections), centred.copy()
        for inverse, leverage in zip(inverses.T, leverages.T, strict=True):
            trial = inverse[:, None] * projections
            missed = (centred - self.rotated @ trial) / (1 - leverage[:, None])
            better = np.abs(missed).sum(axis=0) < np.abs(errors).sum(axis=0)
            weights[:, better], errors[:, better] = trial[:, better], missed[:, better]
        weights = self.axes @ weights
        return weights, level - self.mean @ weights, targets - errors


@dataclass(frozen=True, eq=False)
class Layer:
    """The inputs, and random smooth functions of them: Rahimi and Recht (2008)."""

    inputs: Inputs
    weights: Array
    biases: Array

    def __call__(self, features: Array) -> Array:
        inputs = self.inputs(features)
        return np.column_stack([inputs, np.tanh(inputs @ self.weights + self.biases)])


class Networks:
    """Fits the default predictor. All fits share one hidden layer, which `guide` helps to aim."""

    def __init__(self, features: Array, guide: Array, rng: np.random.Generator) -> None:
        inputs = Inputs.of(features)
        columns = inputs(features)
        count, width = columns.shape
        units = min(MOST_UNITS, count // 8)
        # Half of the units look along the directions that predict `guide` linearly.
        aimed = Ridge.on(columns).fit(guide)[0] @ rng.standard_normal((guide.shape[1], units // 2))
        shape = (width, units - units // 2)
        blind = rng.standard_normal(shape) * (rng.random(shape) < 4 / width)
        weights = np.column_stack([aimed, blind])
        sums = columns @ weights
        factors = np.exp(rng.uniform(-1.2, 0.7, units)) / np.maximum(sums.std(axis=0), 1e-9)
        biases = -factors * sums[rng.integers(count, size=units), np.arange(units)]
        self.layer = Layer(inputs, weights * factors, biases)
        self.ridge = Ridge.on(self.layer(features))

    def fit(self, targets: Array) -> tuple["Network", Array]:
        weights, intercepts, predictions = self.ridge.fit(targets)
        return Network(self.layer, weights, intercepts), predictions


@dataclass(frozen=True, eq=False)
class Network:
    layer: Layer
    weights: Array
    intercepts: Array

    def __call__(self, features: Array) -> Array:
        return self.layer(features) @ self.weights + self.intercepts


def fitted_copies(estimator: Any, features: Array, targets: Array) -> list[Any]:
    """One for each column, which suits every estimator. The user's own object is not changed."""
    from sklearn.base import clone

    return [clone(estimator, safe=False).fit(features, column) for column in targets.T]


@dataclass(frozen=True, eq=False)
class Regressors:
    fitted: list[Any]

    def __call__(self, features: Array) -> Array:
        return np.column_stack([np.ravel(each.predict(features)) for each in self.fitted])


@dataclass(frozen=True, eq=False)
class Classifiers:
    """Gives the probabilities of the classes 0 to `classes` - 1, for one column after another."""

    fitted: list[Any]
    classes: int

    def __call__(self, features: Array) -> Array:
        tables = np.zeros((len(features), len(self.fitted), self.classes))
        for j, each in enumerate(self.fitted):
            tables[:, j, each.classes_] = each.predict_proba(features)
        return tables.reshape(len(features), -1)
