"""How a user says what a hyperparameter is, and what `fit` may do with it."""

import math
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from fastmcmc.gp.data import as_array
from fastmcmc.gp.priors import Prior


@dataclass(frozen=True)
class Fixed:
    """A hyperparameter that is never learnt."""

    value: Any


@dataclass(frozen=True)
class Learnt:
    """A hyperparameter to learn, from `start`, or without one from a value scaled to the data.

    `bounds` is `(low, high)`, with None for an open side. `prior` is a `LogNormal`, `Gamma` or
    `InverseGamma`. With one value per input, both apply to each.
    """

    start: Any = None
    _: KW_ONLY
    bounds: tuple[float | None, float | None] | None = None
    prior: Prior | None = None

    def __post_init__(self) -> None:
        if self.prior is not None and not isinstance(self.prior, Prior):
            raise TypeError(
                f"prior must be a LogNormal, Gamma or InverseGamma from fastmcmc.gp, "
                f"got {self.prior!r}"
            )
        try:
            low, high = self.interval
        except (TypeError, ValueError):
            raise TypeError(f"bounds must be a pair (low, high), got {self.bounds!r}") from None
        if not 0 <= low < high:
            raise ValueError(
                f"bounds must have 0 <= low < high, got {self.bounds!r}; "
                "use Fixed(value) to hold a hyperparameter"
            )
        if self.bounds is not None:
            object.__setattr__(self, "bounds", (low, high))

    @property
    def interval(self) -> tuple[float, float]:
        """The bounds, with 0 and infinity for open sides."""
        low, high = (None, None) if self.bounds is None else self.bounds
        return float(low or 0), math.inf if high is None else float(high)


Hyperparameter: TypeAlias = ArrayLike | Fixed | Learnt | None


def value_of(given: Hyperparameter) -> Any:
    """The value or start in any form of a hyperparameter; None if the data are to choose it."""
    if isinstance(given, Fixed):
        return given.value
    return given.start if isinstance(given, Learnt) else given


def with_value(given: Hyperparameter, value: Any) -> Any:
    """The same form of hyperparameter around another value."""
    if isinstance(given, Fixed):
        return Fixed(value)
    return replace(given, start=value) if isinstance(given, Learnt) else value


def checked(given: Hyperparameter, name: str, *, per_input: bool = False) -> Any:
    """A positive hyperparameter, with its value as a float or, per input, a tuple of them."""
    if isinstance(given, float) and 0 < given < math.inf:
        return float(given)
    value = value_of(given)
    if value is None:
        if isinstance(given, Fixed):
            raise TypeError(f"{name} is Fixed(None); a fixed hyperparameter needs a value")
        return given
    array = as_array(value, name)
    if array.ndim > per_input or not array.size:
        expected = "a number, or one for each input" if per_input else "a single number"
        raise ValueError(f"{name} must be {expected}, got shape {array.shape}")
    numbers = array.ravel().tolist()
    if not min(numbers) > 0:
        raise ValueError(f"{name} must be positive, got {value!r}")
    if isinstance(given, Learnt) and given.bounds:
        low, high = given.interval
        if min(numbers) < low or max(numbers) > high:
            raise ValueError(f"{name} starts at {value!r}, outside its bounds {given.bounds}")
    return with_value(given, tuple(numbers) if array.ndim else numbers[0])


def form_of(given: Any, starts: list[float]) -> Hashable:
    """What a checked hyperparameter is, apart from a start, which is appended to `starts`."""
    if type(given) is float:
        starts.append(given)
        return 0
    if type(given) is tuple:
        starts += given
        return len(given)
    if isinstance(given, Fixed):
        return (given.value,)
    return form_of(given.start, starts) if isinstance(given, Learnt) and given.start else given
