"""A covariance function as the core takes it, and the coordinates that are learnt."""

import math
import re
from array import array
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
    sets_scale: bool  # whether its leaf is to be as large as the data, or a factor near 1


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
        self, covariance: Covariance, noise: Hyperparameter, data: Data, mean: float | None = None
    ) -> None:
        """`mean` is a fixed one. The data's spread is measured only once something needs it."""
        self.covariance, self.data, self.mean = covariance, data, mean
        self.entries: list[Entry] = []
        self.complete = True  # no value was chosen from the data
        self._leaves: list[Leaf] = []
        self._nodes: list[int] = []  # four numbers for each
        self._columns: list[int] = []
        self._values: list[float] = []
        self._sources: list[int] = []
        self._start: list[float] = []
        self._add_node(covariance, sets_scale=True, unit=False)
        nodes, columns = array("q", self._nodes).tobytes(), array("q", self._columns).tobytes()
        self.description = nodes, columns, len(self._values)
        self._add_entry(len(self._leaves), "noise_variance", noise, 1, True)
        self.values, self.sources = np.array(self._values), np.array(self._sources, np.intp)
        self.start = np.array([math.log(value) for value in self._start])

    def _add_node(self, node: Any, sets_scale: bool, unit: bool) -> int:
        """With `unit`, another factor already has a variance."""
        if isinstance(node, Branch):
            first, second = (sets_scale, unit), (sets_scale, False)
            if isinstance(node, Product):
                second = (False, True)
                if has_variance(node.second) and not has_variance(node.first):
                    first, second = second, first
            children = self._add_node(node.first, *first), self._add_node(node.second, *second)
            self._nodes += (node.kind, *children, 0)
        else:
            self._add_leaf(node, sets_scale, unit)
        return len(self._nodes) // 4 - 1

    def _add_leaf(self, leaf: Leaf, sets_scale: bool, unit: bool) -> None:
        index, start = len(self._leaves), len(self._columns)
        self._leaves.append(leaf)
        self._columns += leaf.inputs(self.data.X.shape[1])
        self._nodes += (leaf.kind, start, len(self._columns), len(self._values))
        width = len(self._columns) - start
        for field, each in leaf.per_input.items():
            given = getattr(leaf, field)
            if unit and given is None and field == "variance" and not each:
                given = Fixed(1.0)
            self._add_entry(index, field, given, width if each else 1, sets_scale)
        if isinstance(leaf, Linear):
            self._values += per_input(leaf.origin, "origin", width)
            self._sources += [-1] * width

    def _add_entry(
        self, leaf: int, field: str, given: Hyperparameter, width: int, sets_scale: bool
    ) -> None:
        value = value_of(given)
        separate = width > 1 if value is None else type(value) is tuple
        shape = (width,) if separate else ()
        entry = Entry(leaf, field, given, len(self._values), width, shape, sets_scale)
        self.entries.append(entry)
        if value is None:
            self.complete, rule = False, rule_of(given)
            low, high = rule.interval
            guess = [math.exp(rule.prior.log_mode())] * width if rule.prior else self.typical(entry)
            value = tuple(min(max(each, low), high) for each in guess)
        values, first = per_input(value, field, width), len(self._start)
        self._values += values
        if isinstance(given, Fixed):
            self._sources += [-1] * width
        else:
            self._sources += range(first, first + width) if separate else [first] * width
            self._start += values if separate else values[:1]

    @cached_property
    def scale(self) -> float:
        """The variance to be explained, which includes the data's distance from a fixed mean."""
        offset = 0.0 if self.mean is None else self.data.y.mean() - self.mean
        return self.data.variance + offset**2 or self.data.y[0] ** 2 or 1.0

    def typical(self, entry: Entry) -> Any:
        """What the data suggest for each of an entry's slots."""
        if entry.field == "noise_variance":
            return [TYPICAL_NOISE * (self.data.variance or self.scale)]
        leaf, width = self._leaves[entry.leaf], entry.width
        if entry.field == "variance":
            scale = self.scale if entry.sets_scale else 1.0
            return scale / width / self._squares(leaf) if isinstance(leaf, Linear) else [scale]
        if entry.field == "period":
            return per_input(value_of(entry.given), "period", width)
        if entry.field == "alpha":
            return [1.0]
        if isinstance(leaf, Periodic):
            return [math.sqrt(width)] * width
        return np.sqrt(0.5 * width * self.data.input_variances[self._inputs(leaf)])

    def _inputs(self, leaf: Leaf) -> list[int]:
        return list(leaf.inputs(self.data.X.shape[1]))

    def _squares(self, leaf: Linear) -> Array:
        """The mean squared distance of each of its inputs from the origin."""
        X = self.data.X[:, self._inputs(leaf)]
        squares = np.mean((X - per_input(leaf.origin, "origin", X.shape[1])) ** 2, axis=0)
        return np.where(squares, squares, 1)

    def _steepness(self, leaf: Linear) -> float:
        """The largest of those squares, as a multiple of its input's variance; at least 1."""
        return max(1.0, (self._squares(leaf) / self.data.input_variances[self._inputs(leaf)]).max())

    @property
    def remoteness(self) -> float:
        """The most sds that any input lies from the origin of a linear covariance; at least 1."""
        lines = [leaf for leaf in self._leaves if isinstance(leaf, Linear)]
        return math.sqrt(max(map(self._steepness, lines), default=1.0))

    def _role(self, entry: Entry) -> Role:
        role = ROLES[entry.field]
        if entry.field != "variance" or not isinstance(leaf := self._leaves[entry.leaf], Linear):
            return role
        # Far from the origin, as years are, a mean or a constant can offset a much steeper slope.
        steeper = self._steepness(leaf)
        limits, restarts = [(low, high * steeper) for low, high in (role.limits, role.restarts)]
        return Role(limits, restarts, role.sigma)

    @cached_property
    def coordinates(self) -> list[Coordinate]:
        found, starts = [], iter(self.start.tolist())
        for entry in self.entries:
            if isinstance(entry.given, Fixed):
                continue
            rule, logs = rule_of(entry.given), [math.log(size) for size in self.typical(entry)]
            low, high = rule.interval
            bounds = math.log(low) if low else -math.inf, math.log(high)
            found += [
                Coordinate(next(starts), centre, *bounds, self._role(entry), rule.prior)
                for centre in (logs if entry.shape else [sum(logs) / entry.width])
            ]
        return found

    @cached_property
    def names(self) -> list[str]:
        """A name for each entry. With several leaves, they are like `periodic.length_scale`."""
        kinds = [re.sub(r"\B(?=[A-Z])", "_", type(leaf).__name__).lower() for leaf in self._leaves]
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
        if position is self.start:
            return self.values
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
        if not posterior.load(data.X, data.y, data.known_noise):
            # Unpickling can turn arrays into memory maps.
            noise = None if data.known_noise is None else np.array(data.known_noise)
            posterior.load(np.array(data.X), np.array(data.y), noise)
        return posterior


UNCONSTRAINED = Learnt()


def rule_of(given: Hyperparameter) -> Learnt:
    return given if isinstance(given, Learnt) else UNCONSTRAINED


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
