"""A user's conditional as native code.

Given a stand-in for its Generator, a conditional is a pure function of the parameters and of some
standard normal, uniform and gamma deviates. That function is traced, and the core draws the
deviates. The shapes of gamma deviates may depend on all that came before, so they are outputs too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.blocks.inputs import traced_values
from fastmcmc.blocks.site import Site
from fastmcmc.parameters.layout import Layout
from fastmcmc.targets.model import Model, joined_model
from fastmcmc.targets.returns import extras_layout
from fastmcmc.tracing import NativeFailure
from mcmc_core.blocks.update import Update
from mcmc_core.blocks.written import Deviate, Scripted

NORMAL, UNIFORM, GAMMA = map(int, (Deviate.NORMAL, Deviate.UNIFORM, Deviate.GAMMA))
MOST_CALLS = 16  # since each that is for gamma deviates may cost an evaluation
TRIAL_DRAWS = 200  # to meet a loop that draws again, before the run depends on the trace
LEAST_SHAPE = 0.1  # below this, all the gamma deviates of a beta or Dirichlet draw may underflow
GENERATOR_NAMES = frozenset(name for name in dir(np.random.Generator) if name[0] != "_")
VARYING = "the random numbers that a conditional asks for differ from one call to the next"

# From the parameters and a Generator, the log of the chance to accept a flat draw, and that draw.
Trial = Callable[[Any, Any], tuple[Any, Array]]


class Call(NamedTuple):
    kind: int
    shape: tuple[int, ...]


class Distributions:
    """Methods of NumPy's Generator, in terms of `take`. They too give arrays for pandas objects."""

    refusal: str | None = None  # kept, since the conditional may catch the exception

    def __repr__(self) -> str:
        return "rng"

    def __getattr__(self, name: str) -> NoReturn:
        if name not in GENERATOR_NAMES:
            raise AttributeError(name)
        self.refuse(f"a conditional uses rng.{name}, which is not traced")

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = reason
        raise NativeFailure(reason) from None

    def answer(self, trial: Trial, parameters: Any) -> tuple[Any, Array]:
        outcome = trial(parameters, self)
        if self.refusal is not None:
            self.refuse(self.refusal)
        return outcome

    def require_representable(self, largest_shapes: Any) -> None:
        if np.min(largest_shapes) < LEAST_SHAPE:
            self.refuse("all the shapes of a conditional's beta or Dirichlet draw are tiny")

    def take(self, kind: int, shape: tuple[int, ...], gamma_shapes: Any = 1.0) -> Any:
        raise NotImplementedError

    def standard_normal(self, size: Any = None) -> Any:
        return self.take(NORMAL, shape_of(size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return np.asarray(loc) + positive(scale) * self.take(NORMAL, shape_of(size, loc, scale))

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def multivariate_normal(self, mean: Any, cov: Any, *, method: str = "svd") -> Any:
        try:
            root = np.linalg.cholesky(cov)
        except np.linalg.LinAlgError:
            self.refuse("a conditional's normal covariance is singular")
        return np.asarray(mean) + root @ self.take(NORMAL, np.shape(mean))

    def random(self, size: Any = None) -> Any:
        return self.take(UNIFORM, shape_of(size))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        low, high = np.asarray(low), np.asarray(high)
        return low + positive(high - low) * self.random(shape_of(size, low, high))

    def standard_exponential(self, size: Any = None) -> Any:
        return -np.log(self.random(size))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return positive(scale) * self.standard_exponential(shape_of(size, scale))

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return self.take(GAMMA, shape_of(size, shape), shape)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return positive(scale) * self.take(GAMMA, shape_of(size, shape, scale), shape)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return 2 * self.standard_gamma(np.asarray(df) / 2, size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        self.require_representable(np.maximum(np.asarray(a), np.asarray(b)))
        share = self.take(GAMMA, shape_of(size, a, b), a)
        return share / (share + self.take(GAMMA, shape_of(size, a, b), b))

    def dirichlet(self, alpha: Any) -> Any:
        self.require_representable(np.max(alpha))
        shares = self.standard_gamma(alpha)
        return shares / np.sum(shares)


def shape_of(size: Any, first: Any = 0.0, second: Any = 0.0) -> tuple[int, ...]:
    if size is None:
        return np.broadcast_shapes(np.shape(first), np.shape(second))
    return (size,) if type(size) is int else tuple(np.ravel(size).astype(int).tolist())


def positive(scale: Any) -> Any:
    """NumPy refuses a negative scale, and the core a draw of NaN."""
    return np.where(np.asarray(scale) >= 0, scale, np.nan)[()]


class Rehearsal(Distributions):
    """Notes the calls, and answers them with typical deviates."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.deviates: dict[str, Any] = {}

    def take(self, kind: int, shape: tuple[int, ...], gamma_shapes: Any = 1.0) -> Any:
        if len(self.calls) == MOST_CALLS:
            self.refuse(f"it calls rng more than {MOST_CALLS} times")
        typical = np.full(shape, 0.4 + (kind == GAMMA) * np.asarray(gamma_shapes))
        self.deviates[str(len(self.calls))] = typical
        self.calls.append(Call(kind, shape))
        return typical.copy()[()]


class Script(Distributions):
    """Answers `calls` with `deviates`, and notes the gamma shapes that each asked for."""

    def __init__(self, calls: tuple[Call, ...], deviates: dict[str, Any]) -> None:
        self.calls, self.deviates, self.done = calls, deviates, 0
        self.outputs: dict[str, Any] = {}

    def take(self, kind: int, shape: tuple[int, ...], gamma_shapes: Any = 1.0) -> Any:
        if self.calls[self.done : self.done + 1] != ((kind, shape),):
            self.refuse(VARYING)
        name, self.done = str(self.done), self.done + 1
        if kind == GAMMA:
            self.outputs[name] = np.asarray(gamma_shapes) + np.zeros(shape)
        return self.deviates[name]


def note_block(site: Site, error: BaseException, point: Array) -> None:
    layout = site.space.layout
    vars(error)["point"], where = layout.unpack(point.copy()), layout.describe(point)
    error.add_note(f"fastmcmc: raised by the conditional of block {site.label!r} at {where}")


@dataclass(frozen=True)
class ScriptedModel(Model):
    """Its errors name the block and the parameters, and leave out the deviates."""

    site: Site = field(kw_only=True)

    def __call__(self, vector: Array) -> Any:
        try:
            return super().__call__(vector)
        except Exception as error:
            note_block(self.site, error, vector[: self.site.space.layout.size])
            raise


def fixed_stream() -> np.ndarray:
    return np.random.SeedSequence(0).generate_state(4, np.uint64)


def scripted_updates(trial: Trial, site: Site, chains: int, point: Array) -> list[Update]:
    """One for each chain. Raises `NativeFailure` if `trial` cannot be traced."""
    layout, rehearsal = site.space.layout, Rehearsal()
    try:
        rehearsal.answer(trial, layout.unpack(point.copy()))
    except NativeFailure:
        raise
    except Exception as error:
        raise NativeFailure(f"it uses rng in a way that is not traced ({error})") from None
    calls = tuple(rehearsal.calls)

    def scripted(parameters: Any, deviates: dict[str, Any]) -> Any:
        script = Script(calls, deviates)
        log_chance, draw = script.answer(trial, parameters)
        if script.done < len(calls):
            raise NativeFailure(VARYING)
        # Outputs beside a value of -inf would be undefined, so the chance is one of them.
        return 0.0, {**script.outputs, "chance": log_chance, "draw": draw}

    drawn = Layout({name: x.shape for name, x in rehearsal.deviates.items()}, is_dict=True)
    joined = joined_model(scripted, {"parameter": layout, "deviates": drawn})
    model = ScriptedModel(joined.function, joined.layout, site=site)
    position = np.append(point, drawn.pack(rehearsal.deviates))
    function = traced_values(model, extras_layout(model(position), batched=False), position)
    counts = [(call.kind, math.prod(call.shape)) for call in calls]
    updates: list[Update] = [Scripted(site, function.fork(1), counts) for _ in range(chains)]
    updates[0].sample(point, fixed_stream(), TRIAL_DRAWS)
    return updates
