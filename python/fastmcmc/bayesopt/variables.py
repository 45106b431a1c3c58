"""The kinds of variable that a search can range over."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from fastmcmc.parameters import constraints

LARGEST_INTEGER = 2**52  # integers are held as floats, and so are the halves between them


@dataclass(frozen=True)
class Real:
    """Numbers from `low` to `high`, both included. With `log`, each decade counts alike."""

    low: float
    high: float
    _: KW_ONLY
    log: bool = False

    def __post_init__(self) -> None:
        check_range(self)
        object.__setattr__(self, "low", float(self.low))
        object.__setattr__(self, "high", float(self.high))


@dataclass(frozen=True)
class Integer:
    """Whole numbers from `low` to `high`, both included. With `log`, each decade counts alike."""

    low: int
    high: int
    _: KW_ONLY
    log: bool = False

    def __post_init__(self) -> None:
        check_range(self)
        if self.low % 1 or self.high % 1 or max(-self.low, self.high) >= LARGEST_INTEGER:
            raise ValueError(f"{self} needs whole numbers, smaller than 2**52, as its bounds")
        object.__setattr__(self, "low", int(self.low))
        object.__setattr__(self, "high", int(self.high))


@dataclass(frozen=True)
class Categorical:
    """One of some `choices`, which have no order and can be any objects."""

    choices: Sequence[Any]

    def __post_init__(self) -> None:
        given = self.choices
        # A set is refused because its order, and so a seeded run, changes between processes.
        if isinstance(given, str | Set | Mapping) or not isinstance(given, Iterable):
            raise TypeError(f"choices must be a list, such as ['a', 'b'], got {given!r}")
        choices = tuple(c.item() if isinstance(c, np.generic) else c for c in given)
        if not choices:
            raise ValueError("choices must hold at least one choice")
        object.__setattr__(self, "choices", choices)

    def index(self, value: Any) -> int | None:
        """The position of a choice. One of the same type is preferred: 1 is not 1.0 or True."""
        for i, choice in enumerate(self.choices):
            if choice is value:
                return i
        equal = [i for i, choice in enumerate(self.choices) if is_same(choice, value)]
        return min(equal, key=lambda i: type(self.choices[i]) is not type(value), default=None)


Variable: TypeAlias = Real | Integer | Categorical


def is_same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return (first == second) is True or (first == second) is np.True_


def check_range(variable: Real | Integer) -> None:
    low, high = variable.low, variable.high
    if not (isinstance(low, numbers.Real) and isinstance(high, numbers.Real)):
        raise TypeError(f"{variable} needs two numbers as its bounds; no side can be open")
    if not np.isfinite(float(high) - float(low)):
        raise ValueError(f"{variable} needs finite bounds; no side can be open")
    if low > high:
        raise ValueError(f"{variable} has its low bound above its high one")
    if variable.log and low <= 0:
        raise ValueError(f"{variable} needs a low bound above 0, to take its logarithm")


def as_variable(given: Any, name: str) -> Variable:
    """A variable from itself or from a pair `(low, high)`, which is real."""
    if isinstance(given, Real | Integer | Categorical):
        return given
    kind: Any = Real
    if isinstance(given, constraints.Integer):
        kind, given = Integer, (given.low, given.high)
    if isinstance(given, str | Set) or not isinstance(given, Iterable) or len([*given]) != 2:
        raise TypeError(
            f"the bounds of {name} must be (low, high), or a Real, Integer or Categorical, got "
            f"{given!r}; for a single variable, write [(low, high)]"
        )
    try:
        return kind(*given)
    except (TypeError, ValueError) as error:
        hint = "; for choices, use Categorical([...])" * any(isinstance(x, str) for x in given)
        raise type(error)(f"the bounds of {name}: {error}{hint}") from None


def plain_choice(choice: Any) -> Any:
    """The choice itself if a file can hold it, or else a name that is the same in every process."""
    if isinstance(choice, np.generic | np.ndarray):
        return plain_choice(choice.tolist())
    if type(choice) in (tuple, list):
        return type(choice)(map(plain_choice, choice))
    if type(choice) is dict:
        return {plain_choice(key): plain_choice(value) for key, value in choice.items()}
    if choice is None or type(choice) in (bool, int, float, str):
        return choice
    if hasattr(choice, "__name__"):
        return str(choice.__name__)
    if isinstance(choice, set | frozenset):
        return repr(sorted(map(repr, choice)))
    return re.sub(r" at 0x\w+", "", repr(choice))
