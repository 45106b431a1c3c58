"""Conditionals that the user writes in Python."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_floats
from fastmcmc.blocks.check import DRAWS, Joint
from fastmcmc.blocks.contract import Block
from fastmcmc.blocks.inputs import mention_python
from fastmcmc.blocks.recording import draws_with_densities
from fastmcmc.blocks.scripting import fixed_stream, note_block, scripted_updates
from fastmcmc.blocks.site import Site
from fastmcmc.direct.rejection import ROUNDING, rejection_draw, require_below
from fastmcmc.tracing import NativeFailure
from mcmc_core.blocks.update import ConditionalError, Update
from mcmc_core.blocks.written import Called
from mcmc_core.random import as_generator
from mcmc_core.targets.function import FunctionTarget

# Draws to test at each point. Equal densities leave only the support to be tested.
FEW_DRAWS, MANY_DRAWS = 250, 2000
MOST_VALUES = 2**22  # in those draws together


@dataclass(frozen=True, eq=False)
class Written(Block):
    @abstractmethod
    def value(self, parameters: Any, rng: np.random.Generator) -> Any:
        """A draw, in the user's form."""

    @abstractmethod
    def trial(self, parameters: Any, rng: Any) -> tuple[Any, Any]:
        """What is traced: the log of the chance to accept a draw, and that draw."""

    @abstractmethod
    def with_densities(self, joint: Joint, count: int) -> tuple[Array, Array] | None:
        """Flat draws and their log densities, if those can be had."""

    @property
    @abstractmethod
    def advice(self) -> str:
        """What to look for if it is wrong."""

    def called(self, site: Site) -> Update:
        """The update that calls it as Python."""
        words, layout = np.zeros(4, dtype=np.uint64), site.space.layout
        options = {"read": partial(flattened, site=site), "failed": partial(note_block, site)}
        options |= {"parts": layout.parts, "outputs": len(site.indices) - 1}
        function = FunctionTarget(self.value, (as_generator(words),), {}, layout.size, **options)
        return Called(site, function, words)

    def updates(self, site: Site, chains: int, point: Array, trace: bool) -> list[Update]:
        def flat_trial(parameters: Any, rng: Any) -> tuple[Any, Array]:
            log_chance, value = self.trial(parameters, rng)
            return log_chance, joined(value, names).reshape(size)

        called, names, size = self.called(site), list(site.layout.shapes), len(site.indices)
        if trace:
            called.sample(point, fixed_stream(), 1)  # so that a mistake shows as it does in Python
            try:
                return scripted_updates(flat_trial, site, chains, point)
            except NativeFailure as failure:
                mention_python("the conditional", site, failure)
        return [called] * chains

    def verify(self, update: Update, joint: Joint) -> None:
        known = self.with_densities(joint, DRAWS)
        try:
            if known is not None:
                joint.require_acceptance(*known, self.advice)
        except ConditionalError:
            # A few draws can miss that the function folds over, which makes their densities wrong.
            if (known := self.with_densities(joint, FEW_DRAWS)) is not None:
                raise
        count = max(FEW_DRAWS, min(MANY_DRAWS, MOST_VALUES // update.size) * (known is None))
        joint.require_invariance(update.sample(joint.point, joint.stream, count)[0], self.advice)


def joined(value: Any, names: list[str]) -> Any:
    """As `flattened`, without the checks, which cannot be traced."""
    if isinstance(value, dict):
        value = [value[name] for name in names]
    if len(names) > 1 and isinstance(value, tuple | list):
        return 1.0 * np.concatenate([np.ravel(part) for part in value])
    return 1.0 * np.ravel(value)


def flattened(value: Any, site: Site) -> Array:
    """From the block's value; or, for several names, a tuple or dict of their values."""
    if isinstance(value, float) and not site.shape:
        return np.array([value])
    if type(value) is np.ndarray and value.shape == site.shape and value.dtype == float:
        return value.ravel()
    names, source = list(site.layout.shapes), f"the draw of block {site.label!r}"
    if value is None:
        raise TypeError(f"{source} is None: the function must return the new value")
    if len(names) > 1 and isinstance(value, tuple | list) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    if isinstance(value, Mapping):
        try:
            return site.layout.pack(value)
        except ValueError as error:
            raise ValueError(f"in {source}, {error}") from None
    array = as_floats(value, source, finite=False)
    if array.shape != site.shape and not array.size == 1 == len(site.indices):
        raise ValueError(f"{source} must have shape {site.shape}, got {array.shape}")
    return array.ravel()


@dataclass(frozen=True, eq=False)
class Conditional(Written):
    """`draw(parameters, rng)` returns a draw of the block, given all the other parameters.

    `parameters` has the form that the log-probability function gets, and `rng` is the chain's own
    NumPy Generator. For a block of several names, return a tuple or a dict. A draw outside the
    bounds is made again, so bounds truncate the conditional. A bare function stands for
    `Conditional(function)`. It is traced to native code if it can be.
    """

    draw: Callable[[Any, np.random.Generator], Any]

    def __post_init__(self) -> None:
        if not callable(self.draw):
            raise TypeError(f"draw must be a function (parameters, rng), got {self.draw!r}")

    @property
    def advice(self) -> str:
        return (
            "Check its formula: NumPy's gamma and exponential take a scale, not a rate, and normal "
            "a standard deviation. It must not use the block's own present value"
        )

    def value(self, parameters: Any, rng: np.random.Generator) -> Any:
        return self.draw(parameters, rng)

    def trial(self, parameters: Any, rng: Any) -> tuple[Any, Any]:
        return 0.0, self.draw(parameters, rng)

    def with_densities(self, joint: Joint, count: int) -> tuple[Array, Array] | None:
        def draw(rng: np.random.Generator) -> Array:
            parameters = joint.site.space.layout.unpack(joint.point.copy())
            return flattened(self.draw(parameters, rng), joint.site).copy()

        before = joint.stream.copy()
        first = draw(joint.rng)
        joint.stream[:] = before
        if not np.array_equal(first, draw(joint.rng), equal_nan=True):
            raise ValueError(
                f"the conditional of block {joint.site.label!r} must take all its random numbers "
                "from the rng that it is given (in SciPy, random_state=rng), or the seed would not "
                "fix the draws"
            )
        return draws_with_densities(draw, joint.rng, count)


@dataclass(frozen=True, eq=False)
class AcceptanceRejection(Written):
    """A conditional that is drawn by acceptance-rejection.

    `log_density(x, parameters)` is the block's conditional at `x`, up to a constant. `proposal` is
    a SciPy distribution or a pair `(draw(rng, size), log_density(x))`, such that the conditional
    is at most `log_bound` above it everywhere; a point that breaks this raises `EnvelopeError`.
    Either may be a function of `parameters` that returns one. With a pair, the block is traced to
    native code if it can be.
    """

    log_density: Callable[[Any, Any], float]
    _: KW_ONLY
    proposal: Any
    log_bound: Any

    @property
    def advice(self) -> str:
        return "Check log_density, and that the proposal reaches all of its support"

    def envelope(self, parameters: Any) -> list[Any]:
        return [
            given(parameters) if callable(given) and not hasattr(given, "rvs") else given
            for given in (self.proposal, self.log_bound)
        ]

    def trial(self, parameters: Any, rng: Any) -> tuple[Any, Any]:
        proposal, log_bound = self.envelope(parameters)
        if not isinstance(proposal, tuple | list):
            raise NativeFailure("its proposal is not a pair of functions")
        x = proposal[0](rng, None)
        height, roof = self.log_density(x, parameters), proposal[1](x)
        if not height - roof - log_bound <= ROUNDING:
            require_below(x, height, roof, log_bound)
        return height - roof - log_bound, x

    def value(self, parameters: Any, rng: np.random.Generator) -> Any:
        proposal, log_bound = self.envelope(parameters)
        return rejection_draw(
            lambda x: self.log_density(x, parameters), proposal, log_bound=log_bound, seed=rng
        )

    def with_densities(self, joint: Joint, count: int) -> tuple[Array, Array]:
        parameters = joint.site.space.layout.unpack(joint.point.copy())
        values = [self.value(parameters, joint.rng) for _ in range(count)]
        return (
            np.array([flattened(value, joint.site) for value in values]),
            np.ravel([self.log_density(value, parameters) for value in values]),
        )
