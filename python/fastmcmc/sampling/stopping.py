"""Whether chains have mixed, and how much longer they need."""

import math
from dataclasses import dataclass

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.diagnostics import mixing

RHAT_LIMIT = 1.01
FEWEST_STEPS = 50
MOST_NAMED = 6


@dataclass(frozen=True, eq=False)
class Mixing:
    """R-hat, and the smaller of bulk and tail ESS, of each parameter."""

    rhat: Array
    ess: Array
    target_ess: float

    @classmethod
    def of(cls, draws: Array, discrete: np.ndarray, target_ess: float, workers: int) -> "Mixing":
        chains, count = draws.shape[:2]
        stride = int(chains * count / (10 * max(target_ess, 1000, 50 * chains)))
        if stride >= 10:
            # Thinning only loses information, so a clear pass of a few draws is a pass of all.
            few = cls.of(draws[:, ::stride], discrete, target_ess, workers)
            if few.shortfall < 0.5:
                return few
        rhat, bulk, tail = mixing(draws, workers=workers)
        # An integer may rightly keep one value. Any other parameter that does has not moved.
        rhat = np.where(np.isnan(rhat) & discrete & np.isfinite(bulk), 1.0, rhat)
        return cls(rhat, np.where(np.isnan(rhat), 0.0, np.fmin(bulk, tail)), target_ess)

    @property
    def failing(self) -> np.ndarray:
        """The parameters that fall short, worst first."""
        order = np.argsort(self.ess)
        return order[~((self.rhat < RHAT_LIMIT) & (self.ess >= self.target_ess))[order]]

    @property
    def shortfall(self) -> float:
        """How many times longer the run must be: ESS grows with it, and R-hat - 1 falls."""
        by_ess = self.target_ess / max(float(self.ess.min()), 1)
        return max(by_ess, float(np.nan_to_num(self.rhat, nan=1).max() - 1) / (RHAT_LIMIT - 1))

    def next_length(self, steps: int, kernel_shortfall: float) -> int:
        """Forecasts from a poor ESS are rough, so a run at most triples before the next look."""
        by_ess = 1.03 * max(self.target_ess / max(float(self.ess.min()), 1), kernel_shortfall)
        return math.ceil(steps * min(3, max(1.08, by_ess, min(self.shortfall, 1.3))))

    def describe(self, labels: list[str]) -> str:
        parts = [
            f"{labels[i]} (never moved)"
            if np.isnan(self.rhat[i])
            else f"{labels[i]} (R-hat {self.rhat[i]:.3f}, ESS {self.ess[i]:.0f})"
            for i in self.failing[:MOST_NAMED]
        ]
        more = len(self.failing) - len(parts)
        return (
            f"R-hat under {RHAT_LIMIT} and ESS of {self.target_ess:g} are not reached for "
            f"{', '.join(parts)}{f' and {more} more' * (more > 0)}."
        )


def first_length(efficiency: float | None, chains: int, target_ess: float) -> int:
    """Steps before the first look. Warm-up's own efficiency understates that of its result."""
    # R-hat is about 1 + chains / ESS, so many chains need more than the target.
    ess = max(target_ess, 100 * chains)
    return max(FEWEST_STEPS, math.ceil(ess / (chains * max(1.3 * (efficiency or 1), 0.02))))
