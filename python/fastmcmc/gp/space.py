"""A covariance function as the core takes it, and the coordinates that are learnt."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.gp.covariances import Branch, Covariance, Leaf, Linear, Periodic, Product
from fastmcmc.gp.data import Data, require_memory
from fastmcmc.gp.hyperparameters import Fixed, Hyperparameter, Learnt, value_of, with_value
from fastmcmc.gp.priors import Prior
from fastmcmc.parameters.layout import Layout
from mcmc_core.gp.posterior import Posterior


class Role(NamedTuple):
    """What to expect of a kind of hyperparameter, as factors on its typical value."""

    limits: tuple[float, float]  # of a search that has no bounds
    restarts: tuple[float, float]
    sigma: float  # of the log-normal prior that sampling falls back on


ROLES = {
    "variance": Role((1e-10, 1e8), (0.1, 10), 2.0),
    "length_scale": Role((1e-5, 1e5), (0.03, 4), 1.5),
    "alpha": Role((1e-4, 1e5), (0.2, 5), 1.5),
    "period": Role((1e-3, 1e3), (1, 1), 0.1),
    "noise_variance": Role((1e-10, 1e3), (1e-3, 10), 3.0),
}
TYPICAL_NOISE = 0.05  # as a share of the variance of y


class Entry(NamedTuple):
    """One hyperparameter of one leaf; the noise is the leaf after the last."""

    leaf: int
    field: str
    given: Hyperparameter
    slot: int
    width: int  # its number of slots
    shape: tuple[int, ...]


class Coordinate(NamedTuple):
    """One learnt number. All its values are logarithms."""

    start: float
    typical: float
    low: float  # the user's bounds
    high: float
    role: Role
    prior: Prior | None


class Space:
    """A process's hyperparameters, laid out for given data.

    The core's value i is `exp(position[sources[i]])`, or `values[i]` where `sources[i]` is -1.
    """

    def __init__(
        self, covariance: Covariance, noise: Hyperparameter, data: Data, offset: float = 0.0
    ) -> None:
        """`offset` is how far the data lie from a fixed mean: the covariance must explain it."""
        self.covariance, self.data = covariance, data
        self.entries: list[Entry] = []
        self.coordinates: list[Coordinate] = []
        self.complete = True  # no value was chosen from the data
        self._nodes: list[tuple[int, int, int, int]] = []
        self._columns: list[int] = []
        self._values: list[float] = []
        self._sources: list[int] = []
        self._leaf = 0
        self.scale = scale = data.variance + offset**2 or data.y[0] ** 2 or 1.0
        self._add_node(covariance, scale, unit=False)
        self.description = (
            np.array(self._nodes, np.intp),
            np.array(self._columns, np.intp),
            len(self._values),
        )
        self._add_entry("noise_variance", noise, [TYPICAL_NOISE * (data.variance or scale)])
        self.values, self.sources = np.array(self._values), np.array(self._sources, np.intp)
        self.start = np.array([coordinate.start for coordinate in self.coordinates])

    def _add_node(self, node: Covariance, scale: float, unit: bool) -> int:
        """`scale` is the node's typical size. With `unit`, another factor already sets that."""
        if isinstance(node, Branch):
            first, second = (scale, unit), (scale, False)
            if isinstance(node, Product):
                second = (1.0, True)
                if has_variance(node.second) and not has_variance(node.first):
                    first, second = second, first
            children = self._add_node(node.first, *first), self._add_node(node.second, *second)
            self._nodes.append((node.kind, *children, 0))
        elif isinstance(node, Leaf):
            start, columns = len(self._columns), node.inputs(self.data.X.shape[1])
            self._columns += columns
            self._nodes.append((node.kind, start, len(self._columns), len(self._values)))
            self._add_leaf(node, list(columns), scale, unit)
            self._leaf += 1
        return len(self._nodes) - 1

    def _add_leaf(self, leaf: Leaf, columns: list[int], scale: float, unit: bool) -> None:
        width = len(columns)
        if isinstance(leaf, Linear):
            origin = per_input(leaf.origin, "origin", width)
            squares = np.mean((self.data.X[:, columns] - origin) ** 2, axis=0)
            self._add_entry(
                "variance", leaf.variance, scale / width / np.where(squares, squares, 1)
            )
            self._values += origin
            self._sources += [-1] * width
            return
        for field in leaf.per_input:
            given = getattr(leaf, field)
            typical: Any
            if field == "variance":
                given, typical = Fixed(1.0) if unit and given is None else given, [scale]
            elif field == "period":
                typical = per_input(value_of(given), field, width)
            elif field == "alpha":
                typical = [1.0]
            elif isinstance(leaf, Periodic):
                typical = [math.sqrt(width)] * width
            else:
                typical = np.sqrt(0.5 * width * self.data.input_variances[columns])
            self._add_entry(field, given, typical)

    def _add_entry(self, field: str, given: Hyperparameter, typical: Any) -> None:
        width, value = len(typical), value_of(given)
        rule = given if isinstance(given, Learnt) else UNCONSTRAINED
        low, high = rule.interval
        if value is None:
            self.complete = False
            guesses = [math.exp(rule.prior.log_mode())] * width if rule.prior else typical
            value = tuple(min(max(guess, low), high) for guess in guesses)
            value = value if width > 1 else value[0]
        values, separate = per_input(value, field, width), isinstance(value, tuple)
        shape = (width,) if separate else ()
        self.entries.append(Entry(self._leaf, field, given, len(self._values), width, shape))
        self._values += values
        if isinstance(given, Fixed):
            self._sources += [-1] * width
            return
        self._sources += [len(self.coordinates) + i * separate for i in range(width)]
        logs = [math.log(size) for size in typical]
        bounds = math.log(low) if low else -math.inf, math.log(high)
        self.coordinates += [
            Coordinate(math.log(start), center, *bounds, ROLES[field], rule.prior)
            for start, center in zip(
                values, logs if separate else [sum(logs) / width], strict=False
            )
        ]

    @cached_property
    def names(self) -> list[str]:
        """A name for each entry. With several leaves, they are like `periodic.length_scale`."""
        kinds = [
            re.sub(r"\B(?=[A-Z])", "_", type(leaf).__name__).lower()
            for leaf in self.covariance.leaves()
        ]
        prefixes = [
            f"{kind}_{kinds[: i + 1].count(kind)}." if kinds.count(kind) > 1 else f"{kind}."
            for i, kind in enumerate(kinds)
        ]
        prefixes = [*prefixes, ""] if len(kinds) > 1 else ["", ""]
        return [prefixes[entry.leaf] + entry.field for entry in self.entries]

    @cached_property
    def layout(self) -> Layout:
        """The coordinates, under the names of their hyperparameters."""
        named = zip(self.names, self.entries, strict=True)
        return Layout({name: e.shape for name, e in named if not isinstance(e.given, Fixed)})

    def values_at(self, position: Array) -> Array:
        """The core's values."""
        values, learnt = self.values.copy(), self.sources >= 0
        values[learnt] = np.exp(position[self.sources[learnt]])
        return values

    def hyperparameters(self, values: Array) -> list[Any]:
        """The value of each entry, from the core's."""
        found = []
        for entry in self.entries:
            part = values[entry.slot : entry.slot + math.prod(entry.shape)].reshape(entry.shape)
            if isinstance(entry.given, Learnt):
                part = np.clip(part, *entry.given.interval)  # exp(log(bound)) can round
            found.append(part.copy() if entry.shape else float(part))
        return found

    def rebuilt(self, values: Array) -> tuple[Covariance, Hyperparameter]:
        """The covariance function and the noise, with other values."""
        leaves = self.covariance.leaves()
        changes: list[dict[str, Any]] = [{} for _ in range(len(leaves) + 1)]
        for entry, value in zip(self.entries, self.hyperparameters(values), strict=True):
            changes[entry.leaf][entry.field] = with_value(entry.given, value)
        changed = (replace(leaf, **new) for leaf, new in zip(leaves, changes, strict=False))
        return self.covariance.with_leaves(changed), changes[-1]["noise_variance"]

    def posterior(self, least_jitter: float, data: Data | None = None) -> Posterior:
        """The core's workspace, holding these data or others with the same inputs."""
        data = data or self.data
        count, dimension = data.X.shape
        require_memory(count**2, f"an exact Gaussian process on {count:,} points")
        posterior = Posterior(self.description, count, dimension, least_jitter)
        # Copies, because unpickling can turn arrays into memory maps, which `load` turns down.
        noise = np.zeros(count) if data.known_noise is None else np.array(data.known_noise)
        posterior.load(np.array(data.X), np.array(data.y), noise)
        return posterior


UNCONSTRAINED = Learnt()


def has_variance(covariance: Covariance) -> bool:
    return any(leaf.variance is not None for leaf in covariance.leaves())


def per_input(value: Any, name: str, width: int) -> Sequence[float]:
    if not isinstance(value, tuple):
        return [value] * width
    if len(value) != width:
        raise ValueError(
            f"{name} has {len(value)} values, but its covariance function reads {width} "
            "columns of X; give one for each, or a single number"
        )
    return value
