"""How long a run is and how it is watched: the options of `sample`, checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastmcmc.arguments import as_count, as_positive

COUNTS = {"chains": 1, "warmup": 0, "draws": 1, "thin": 1, "max_evaluations": 1, "workers": 1}
AMOUNTS = ("target_ess", "max_time", "max_memory")
MOST_CHAINS = 100_000


@dataclass(frozen=True, kw_only=True)
class Options:
    chains: int
    warmup: int | None
    keep_warmup: bool
    draws: int | None
    thin: int
    target_ess: float
    mode_search: float
    max_evaluations: int | None
    max_time: float | None
    max_memory: float
    workers: int | None
    callback: Callable[[Any], Any] | None
    progress: bool | None

    def __post_init__(self) -> None:
        for name, least in COUNTS.items():
            if (value := getattr(self, name)) is not None or name == "thin":
                object.__setattr__(self, name, as_count(value, name, least=least))
        for name in AMOUNTS:
            if (value := getattr(self, name)) is not None or name != "max_time":
                object.__setattr__(self, name, as_positive(value, name))
        if self.mode_search != 0:
            as_positive(self.mode_search, "mode_search")
        if self.chains > MOST_CHAINS:
            raise ValueError(f"chains must be at most {MOST_CHAINS:,}, got {self.chains:,}")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function, got {self.callback!r}")

    def default_budget(self, native: bool) -> int:
        """Evaluations after which a run gives up. Native ones are cheap, so it gets more."""
        ess = max(1000, self.target_ess, 25 * self.chains)
        return math.ceil(ess * (30_000 if native else 2000))
