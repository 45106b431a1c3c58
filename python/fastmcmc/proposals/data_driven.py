"""A proposal learnt from the forward model, once for all data sets.

Predictors give each parameter's centre and spread. The shape about them is that of their errors on
similar simulations: Blum and François (2010), "Non-linear regression models for approximate
Bayesian computation". Here that only proposes, so a poor prediction costs time but not accuracy.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmcmc.adaptation.clusters import Clusters, Whitening, best_clusters
from fastmcmc.adaptation.covariance import from_factor
from fastmcmc.arguments import Array, as_count
from fastmcmc.ellipse import Ellipse
from fastmcmc.parameters.space import Box, Space, smooth_box
from fastmcmc.proposals import data_driven_predictors as predictors
from fastmcmc.proposals.contract import Proposal
from fastmcmc.proposals.data_driven_simulations import features_of, tabulate
from fastmcmc.seeds import Seed, as_generator
from mcmc_core.proposal import Proposal as NativeProposal
from mcmc_core.proposals.predicted import Labelled, Mapped
from mcmc_core.proposals.student import StudentMixture
from mcmc_core.transform import Transform

SIMULATIONS = 10_000
MOST_CLASSES = 50  # an integer with a wider range is predicted as a number
WIDE_SHARE = 0.15
BROAD_SHARE = 0.03  # of proposals come from a heavy-tailed fit to the prior, whatever the data
BROAD_FREEDOM = 4.0
EVEN_SHARE = 0.03  # of the probability of the classes is spread evenly, over all integers together


class DataDriven:
    """Learns from simulations where the posterior lies for any data set; `given` then proposes.

    Args:
        simulate: `simulate(rng)` draws parameters from the prior and data from the model, and
            returns `(parameters, data)`. The parameters have the form that the log-probability
            gets. Such pairs that were simulated before may be given instead.
        features: `features(data)` gives a fixed number of values that tell about the parameters.
            By default they are the data themselves.
        bounds: As for `fastmcmc.sample`. Bounded parameters are learnt on a log or logit scale.
        regressor: A scikit-learn regressor for real parameters, in place of the default.
        classifier: A scikit-learn classifier, with `predict_proba`, for `Integer()` parameters.
        simulations: How often to call `simulate`; by default 10,000 times.
    """

    def __init__(
        self,
        simulate: Callable[[np.random.Generator], tuple[Any, Any]] | Iterable[tuple[Any, Any]],
        *,
        features: Callable[[Any], Any] | None = None,
        bounds: Any = None,
        regressor: Any = None,
        classifier: Any = None,
        simulations: int | None = None,
        seed: Seed = None,
    ) -> None:
        rng, self.features = as_generator(seed), features
        for name, model, method in [
            ("regressor", regressor, "predict"),
            ("classifier", classifier, "predict_proba"),
        ]:
            if model is not None and (isinstance(model, type) or not hasattr(model, method)):
                raise TypeError(f"{name} must be an estimator with fit and {method}, got {model!r}")
        if callable(simulate):
            count = SIMULATIONS if simulations is None else as_count(simulations, "simulations")
            pairs: Iterable[Any] = (simulate(rng) for _ in range(count))
        elif simulations is None:
            pairs = simulate
        else:
            raise ValueError("simulations is for a function to call, but these are ready pairs")
        layout, constraints, points, table = tabulate(pairs, features, bounds)
        self.space = Space(layout, constraints, smooth_box(constraints, points[0]))
        order = rng.permutation(len(points))
        free, table = self.space.to_free(points)[order], table[order]
        self.width, discrete = table.shape[1], self.space.discrete
        labelled = discrete & (np.ptp(free, axis=0) < MOST_CLASSES)
        self.labels, self.smooth = np.flatnonzero(labelled), np.flatnonzero(~labelled)
        if classifier is not None and not len(self.labels):
            raise ValueError(
                f"a classifier needs an Integer() parameter of up to {MOST_CLASSES} values"
            )
        if regressor is not None and not len(self.smooth):
            raise ValueError("a regressor is for real parameters; for these, give a classifier")
        spread = free + discrete * rng.uniform(-0.5, 0.5, free.shape)
        self.centre, self.scales = spread.mean(axis=0), spread.std(axis=0)
        for i in np.flatnonzero(np.ptp(spread, axis=0) == 0):
            label = layout.labels[self.space.parameter_of[i]]
            raise ValueError(f"{label} is the same in every simulation; draw it from its prior")
        standard = (spread - self.centre) / self.scales
        self.broad = from_factor(standard / np.sqrt(len(free))).scaled(self.scales)
        self._learn_classes(table, free[:, self.labels], standard, classifier, rng)
        self._learn_numbers(table, standard[:, self.smooth], regressor, rng)

    def _learn_classes(
        self, table: Array, values: Array, guide: Array, classifier: Any, rng: np.random.Generator
    ) -> None:
        self.lowest = values.min(axis=0)
        classes = (values - self.lowest).astype(int)
        self.possible = np.arange(classes.max(initial=0) + 1) <= classes.max(axis=0)[:, None]
        count = self.possible.shape[1]
        self.classify: predictors.Predictor
        if classifier is not None:
            fitted = predictors.fitted_copies(classifier, table, classes)
            self.classify = predictors.Classifiers(fitted, count)
        elif len(self.labels):
            indicators = (classes[..., None] == np.arange(count)).reshape(len(table), -1)
            self.classify = predictors.Networks(table, guide, rng).fit(indicators * 1.0)[0]

    def _learn_numbers(
        self, table: Array, targets: Array, regressor: Any, rng: np.random.Generator
    ) -> None:
        if not len(self.smooth):
            return
        self.locate: predictors.Predictor
        if regressor is None:
            networks = predictors.Networks(table, targets, rng)
            self.locate, centres = networks.fit(targets)
        else:
            held = max(int(predictors.HELD_OUT * len(table)), 25 + 10 * len(self.smooth))
            fitted = predictors.fitted_copies(regressor, table[held:], targets[held:])
            self.locate, table, targets = (
                predictors.Regressors(fitted),
                table[:held],
                targets[:held],
            )
            networks, centres = predictors.Networks(table, targets, rng), self.locate(table)
        errors = targets - centres
        floor = 0.05 * np.median(np.abs(errors), axis=0) + 1e-12
        self.measure, log_spreads = networks.fit(np.log(np.abs(errors) + floor))
        self.spread_range = log_spreads.min(axis=0), log_spreads.max(axis=0)
        self.errors = errors / np.exp(log_spreads)
        self.inputs = networks.layer.inputs
        self.columns = self.inputs(table)
        self.summaries = np.column_stack([centres, log_spreads / 2])

    def given(self, data: Any) -> "Predicted":
        """The proposal for the observed `data`, to pass to `Metropolis` or put in a `Mixture`."""
        row = features_of(data, self.features)[None]
        if row.size != self.width or not np.isfinite(row).all():
            raise ValueError(
                f"the observed data must give {self.width} finite features, as the simulations "
                f"did; got {row.size}, of which {np.isfinite(row).sum()} are finite"
            )
        tables = self.possible * 1.0
        if len(self.labels):
            floor = EVEN_SHARE / self.possible.sum()
            tables *= np.maximum(self.classify(row).reshape(tables.shape), floor)
        return Predicted(
            space=self.space,
            clusters=self._clusters(row) if len(self.smooth) else None,
            labels=self.labels,
            lowest=self.lowest,
            tables=tables / tables.sum(axis=1, keepdims=True),
            broad_centre=self.centre,
            broad=self.broad,
        )

    def __repr__(self) -> str:
        return "a trained DataDriven, whose given(data) is the proposal"

    def _clusters(self, row: Array) -> Clusters:
        centre, log_spread = self.locate(row)[0], self.measure(row)[0].clip(*self.spread_range)
        offsets = self.summaries - np.append(centre, log_spread / 2)
        count = min(len(offsets), max(200 + 40 * len(centre), int(5 * len(offsets) ** 0.5)))
        distances = np.einsum("ij,ij->i", offsets, offsets)
        nearest = np.argpartition(distances, count - 1)[:count]
        errors = self.errors[nearest]
        if 4 * self.width < count:  # take out what trend is left among them
            weights, intercepts, trend = predictors.Ridge.on(self.columns[nearest]).fit(errors)
            errors = errors - trend + self.inputs(row) @ weights + intercepts
        draws = self.scales[self.smooth] * (centre + np.exp(log_spread) * errors)
        draws += self.centre[self.smooth]
        mean = draws.mean(axis=0)
        whitening = Whitening(mean, from_factor((draws - mean) / np.sqrt(count)))
        clusters, rng = Clusters.single(mean, whitening.ellipse, draws), np.random.default_rng(0)
        fit = best_clusters(whitening, clusters, draws, count, rng, grow=True, modes=1)
        # A chain sticks where the prediction is too narrow, so a wide copy of it keeps a share.
        return Clusters(
            np.append((1 - WIDE_SHARE) * fit.weights, WIDE_SHARE),
            np.vstack([fit.centres, mean]),
            (*fit.ellipses, whitening.ellipse.scaled(1 + 2 / np.sqrt(len(mean)))),
            min(fit.freedom, 4 + len(mean)),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Predicted(Proposal):
    """What `DataDriven.given` returns: a draw from the prediction, wherever the chain is."""

    space: Space  # whose coordinates the rest is in
    clusters: Clusters | None  # for the coordinates that are not `labels`
    labels: np.ndarray
    lowest: Array
    tables: Array  # (label, class): the probabilities of `lowest`, `lowest` + 1, ...
    broad_centre: Array
    broad: Ellipse

    @property
    def smooth(self) -> np.ndarray:
        return np.delete(np.arange(len(self.broad_centre)), self.labels)

    @property
    def x(self) -> Any:
        """A likely point, to start from."""
        free = np.empty(len(self.broad_centre))
        free[self.labels] = self.lowest + self.tables.argmax(axis=1)
        if self.clusters is not None:
            free[self.smooth] = self.clusters.centres[self.clusters.weights.argmax()]
        constraints = self.space.constraints
        point = self.space.to_parameters(free[None])[0].clip(constraints.low, constraints.high)
        return self.space.layout.unpack(point)

    def published(self) -> "Predicted":
        return self

    def order_in(self, space: Space) -> np.ndarray:
        """Where each of the simulated parameters is among those of the run."""
        ours, theirs = self.space.layout, space.layout
        by_name = ours.is_dict and theirs.is_dict
        if dict(ours.shapes) != dict(theirs.shapes) if by_name else ours.size != theirs.size:
            raise ValueError(
                f"the simulations had the parameters {dict(ours.shapes)}, but this run has "
                f"{dict(theirs.shapes)}"
            )
        order = np.arange(ours.size)
        if by_name:
            order = np.concatenate([order[theirs.slices[name]] for name in ours.shapes])
        for i in np.flatnonzero(self.space.constraints.kinds != space.constraints.kinds[order]):
            raise ValueError(
                f"{ours.labels[i]} is an Integer(), Simplex() or Ordered() in only one of "
                "DataDriven and this run; give both the same bounds"
            )
        return order

    def reach(self, space: Space) -> Box:
        places = self.order_in(space).argsort()
        return self.space.constraints.low[places], self.space.constraints.high[places]

    def build(self, space: Space) -> NativeProposal:
        clusters, mixture = self.clusters, None
        if clusters is not None:
            freedoms = [clusters.freedom] * len(clusters.weights)
            centres = np.ascontiguousarray(clusters.centres)
            mixture = StudentMixture(clusters.weights, centres, clusters.ellipses, freedoms)
        broad = StudentMixture(np.ones(1), self.broad_centre[None], [self.broad], [BROAD_FREEDOM])
        inner = Labelled(
            mixture, self.smooth, self.labels, self.lowest, self.tables, broad, BROAD_SHARE
        )
        return Mapped(inner, unwalled(self.space), unwalled(space), self.order_in(space))


def unwalled(space: Space) -> Transform:
    """The smooth part of its map. The target itself rounds integers and rejects beyond walls."""
    constraints = space.constraints
    plain = np.isin(constraints.kinds, ["real", "integer"])
    smooth = replace(
        constraints,
        kinds=np.where(plain, "real", constraints.kinds),
        low=np.where(plain, space.box[0], constraints.low),
        high=np.where(plain, space.box[1], constraints.high),
    )
    transform = replace(space, constraints=smooth).transform
    return transform or Transform([("free", space.layout.size, -np.inf, np.inf)])
