"""The density of a user's draw, read from the calls that it makes to its Generator.

The deviates that it asks for have known densities. If the draw is a smooth one-to-one function of
them, its density follows by a change of variables, whose Jacobian is found by replaying the
function with the deviates nudged.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, xlog1py, xlogy

from fastmcmc.arguments import Array

NUDGE = 1e-5  # of a deviate, relative to its room
MOST_COUPLED = 40  # elements of a full Jacobian, each of which costs two calls
NOISE = 1e-5  # the relative error that rounding may leave in a derivative

# Each takes a deviate and the arguments of the Generator's method. It gives the log density, and
# the room: a distance over which that is smooth, or 0 for a deviate that cannot be nudged.


def normal(x: Array, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return -0.5 * np.square((x - loc) / scale) - np.log(scale), scale


def lognormal(x: Array, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return normal(np.log(x), mean, sigma)[0] - np.log(x), x


def gamma(x: Array, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return xlogy(shape - 1, x / scale) - x / scale - np.log(scale) - gammaln(shape), x


def beta(x: Array, a: Any, b: Any, size: Any = None) -> Any:
    return xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b), np.minimum(x, 1 - x)


def uniform(x: Array, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return 0 * x - np.log(high - low), np.minimum(x - low, high - x)


def poisson(x: Array, lam: Any = 1.0, size: Any = None) -> Any:
    return xlogy(x, lam) - lam - gammaln(x + 1), 0


def binomial(x: Array, n: Any, p: Any, size: Any = None) -> Any:
    return xlogy(x, p) + xlog1py(n - x, -p) - betaln(x + 1, n - x + 1) - np.log1p(n), 0


def dirichlet(x: Array, alpha: Any, size: Any = None) -> Any:
    return xlogy(alpha - 1, x) - gammaln(alpha) + gammaln(alpha.sum()) / len(alpha), 0


DENSITIES: dict[str, Callable[..., Any]] = {
    "normal": normal,
    "standard_normal": lambda x, size=None: normal(x),
    "lognormal": lognormal,
    "gamma": gamma,
    "standard_gamma": lambda x, shape, size=None: gamma(x, shape),
    "chisquare": lambda x, df, size=None: gamma(x, df / 2, 2.0),
    "exponential": lambda x, scale=1.0, size=None: gamma(x, 1.0, scale),
    "standard_exponential": lambda x, size=None: gamma(x, 1.0),
    "beta": beta,
    "uniform": uniform,
    "random": lambda x, size=None: uniform(x),
    "poisson": poisson,
    "binomial": binomial,
    "dirichlet": dirichlet,
}


class Unreadable(Exception):
    """The draw is not a one-to-one function of deviates whose densities are known."""


class Recorder(np.random.Generator):
    """Notes the deviates that it hands out; once it has a `script`, hands out those instead."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng.bit_generator)
        self.script: list[Array] | None = None
        self.log_density = 0.0
        self.deviates: list[Array] = []
        self.rooms: list[Array] = []


def recorded(name: str) -> Callable[..., Any]:
    def method(self: Recorder, *args: Any, **kwargs: Any) -> Any:
        if self.script is not None:
            return self.script.pop(0)[()]
        value = getattr(np.random.Generator, name)(self, *args, **kwargs)
        self.deviates.append(deviate := np.array(value))
        named = {key: np.asarray(argument) for key, argument in kwargs.items()}
        log_density, room = DENSITIES[name](deviate, *map(np.asarray, args), **named)
        self.log_density += np.sum(log_density)
        self.rooms.append(np.broadcast_to(room, deviate.shape).ravel())
        return value

    return method


for _name in DENSITIES:
    setattr(Recorder, _name, recorded(_name))


class Recording:
    """One call of `draw(rng)`."""

    def __init__(self, draw: Callable[[Any], Array], rng: np.random.Generator) -> None:
        self.function, self.rng, self.recorder = draw, rng, Recorder(rng)
        self.draw = draw(self.recorder)
        self.deviates = np.concatenate([deviate.ravel() for deviate in self.recorder.deviates])
        if self.deviates.shape != self.draw.shape or (self.replay(0) != self.draw).any():
            raise Unreadable

    def replay(self, change: Any) -> Array:
        values, script = self.deviates + change, []
        for part in self.recorder.deviates:
            script.append(values[: part.size].reshape(part.shape))
            values = values[part.size :]
        self.recorder.script = script
        return self.function(self.recorder)

    def log_jacobian(self) -> tuple[float, bytes]:
        """The log determinant, and its signs, which change where the function folds over."""
        nudges, size = NUDGE * np.concatenate(self.recorder.rooms), len(self.draw)

        def change(direction: Array) -> Array:
            return self.replay(direction * nudges) - self.replay(-direction * nudges)

        weights, along = self.rng.uniform(-1, 1, size), change(np.ones(size))
        if size == 1 or (np.abs(change(weights) - weights * along) <= NOISE * np.abs(along)).all():
            signs, logs, largest = np.sign(along), np.log(np.abs(along)).sum(), np.abs(along)
        elif size <= MOST_COUPLED:
            matrix = np.array([change(direction) for direction in np.eye(size)])
            (signs, logs), largest = np.linalg.slogdet(matrix), np.abs(matrix).max(axis=0)
        else:
            raise Unreadable
        single = self.draw.astype(np.float32)
        held = single if (single == self.draw).all() else self.draw
        if not (np.all(signs) and (np.spacing(np.abs(held)) < NOISE * largest).all()):
            raise Unreadable
        return logs - np.log(2 * nudges).sum(), np.asarray(signs).tobytes()


def draws_with_densities(
    draw: Callable[[Any], Array], rng: np.random.Generator, count: int
) -> tuple[Array, Array] | None:
    """`count` draws and their log densities, up to a constant; None if those cannot be read."""
    try:
        with np.errstate(all="ignore"):
            records = [Recording(draw, rng) for _ in range(count)]
            draws = np.array([record.draw for record in records])
            log_densities = np.array([record.recorder.log_density for record in records])
            if not np.ptp(draws - [record.deviates for record in records], axis=0).any():
                return draws, log_densities
            logs, signs = zip(*(record.log_jacobian() for record in records), strict=True)
    except Exception:  # a replay can upset the function in any way; its own errors show later
        return None
    return (draws, log_densities - logs) if len(set(signs)) == 1 else None
