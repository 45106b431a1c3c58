"""When a Metropolis kernel adapts.

Adaptation that goes on while draws are kept is valid only if it fades: Roberts and Rosenthal
(2007), "Coupling and ergodicity of adaptive Markov chain Monte Carlo algorithms".
"""

from collections.abc import Iterator
from dataclasses import dataclass

from fastmcmc.arguments import as_count, as_positive

NARROWING_WINDOWS = 4


@dataclass(frozen=True, kw_only=True)
class Windowed:
    """Learn in warm-up windows that double in length, then freeze.

    `broad` starts learnt proposals that many times wider than they look right, and narrows them
    over the first four windows, so that chains can leave a poor start.
    """

    broad: float = 1.0

    def __post_init__(self) -> None:
        if as_positive(self.broad, "broad") < 1:
            raise ValueError(f"broad must be at least 1, got {self.broad!r}")

    def widening(self, window: int) -> float:
        return float(self.broad ** max(0, 1 - window / NARROWING_WINDOWS))


@dataclass(frozen=True, kw_only=True)
class Fading(Windowed):
    """Warm up as `Windowed` does, then go on learning with a step that vanishes.

    After the n-th `period` steps of sampling, the tuning moves a share (n + 10)^-`decay` of the
    way to what those steps show.
    """

    decay: float = 0.75
    period: int = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        as_count(self.period, "period", least=10)
        if not 0.5 < self.decay <= 1:
            raise ValueError(
                f"decay must be above 0.5 and at most 1, got {self.decay!r}: adaptation that does "
                "not fade fast enough biases the draws, and one that fades faster stops learning"
            )

    def gain(self, updates: int) -> float:
        return float((updates + 10) ** -self.decay)


def doubling(first: int, longest: int, total: int | None) -> Iterator[int]:
    """Lengths that double up to `longest` and sum to `total`, or go on for ever without one."""
    length = first
    while total is None or total >= 2 * length + min(length, longest - length):
        yield length
        total = total and total - length
        length = min(2 * length, longest)
    if total:
        yield total


def split(total: int, parts: int) -> list[int]:
    """`total` as at most `parts` nearly equal, positive lengths."""
    lengths = [(total + k) // parts for k in range(parts)]
    return [length for length in lengths if length]
