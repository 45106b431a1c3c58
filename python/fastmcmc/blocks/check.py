"""Whether a conditional is the one that the log-probability function implies.

A Gibbs update is a Metropolis-Hastings proposal whose acceptance probability is 1, which a few
draws test to rounding error where the proposal's density is known. Where it is not, the draws
themselves are tested: a right draw and the end of a reversible move from it are exchangeable, as
in Besag and Clifford (1989), "Generalized Monte Carlo significance tests".
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.blocks.site import Site
from mcmc_core.blocks.update import ConditionalError

DRAWS = 6  # at each point, for the test of the acceptance probability
TOLERANCE = 1e-3  # of a log acceptance ratio: above float32 rounding, and far below any effect
ROUNDING = 1e-10  # of a log density, relative to its size
FALSE_ALARMS = 1e-7  # the most that the test of the draws raises for a right conditional
PILOT = 50  # draws that set the moves of that test
BATCH_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Joint:
    """The function of one block's parameters, with the others held at `point`.

    `rng` draws from `stream`, which is the check's own, so that checking changes no draw of a run.
    """

    site: Site
    point: Array
    evaluate: Callable[..., Any]
    stream: np.ndarray
    rng: np.random.Generator
    cheap: bool  # the function is native

    def allows(self, draws: Array) -> np.ndarray:
        """Which draws are within the bounds. An update draws again for the others."""
        low, high = self.site.support
        rising = np.flatnonzero(self.site.own.constraints.kinds == "increment")
        inside = ((draws >= low) & (draws <= high)).all(axis=1)
        return np.asarray(inside & (draws[:, rising] > draws[:, rising - 1]).all(axis=1))

    def values(self, draws: Array, *, tolerant: bool = False) -> Array:
        """The function's own values, without a Jacobian; -inf where they are not finite."""
        space, values = self.site.space, []
        batch = max(1, BATCH_VALUES // len(self.point))
        for start in range(0, len(draws), batch):
            points = self.point[None].repeat(len(draws[start : start + batch]), axis=0)
            points[:, self.site.indices] = draws[start : start + batch]
            free = space.to_free(points)
            rows = self.evaluate(free, tolerant=tolerant)
            own = rows[:, space.first_column + len(self.point)]
            values.append(np.where(np.isfinite(rows[:, free.shape[1]]), own, -np.inf))
        return np.concatenate(values)

    def wrong(self, evidence: str, advice: str) -> ConditionalError:
        return ConditionalError(
            f"the conditional of block {self.site.label!r} does not agree with the log-probability "
            f"function: {evidence}. {advice}. This was found at "
            f"{self.site.space.layout.describe(self.point)}"
        )

    def finite_values(self, draws: Array, advice: str) -> Array:
        """For draws that are within the bounds."""
        try:
            self.site.own.constraints.check(draws[-1], self.site.layout, "the draw")
        except ValueError as error:
            raise self.wrong(str(error), advice) from None
        values = self.values(draws)
        for draw in draws[np.isinf(values)]:
            raise self.wrong(
                f"it drew {self.site.layout.describe(draw)}, where the function is not finite",
                "If that breaks a constraint, give the constraint in bounds",
            )
        return values

    def require_acceptance(self, draws: Array, log_densities: Array, advice: str) -> None:
        """`log_densities` are those of the conditional at `draws`, up to a constant."""
        kept = self.allows(draws) & np.isfinite(log_densities)
        if kept.sum() < 2:
            return
        values = self.finite_values(draws[kept], advice)
        spread = np.ptp(values - log_densities[kept])
        if spread > TOLERANCE + ROUNDING * np.abs(values).max():
            raise self.wrong(
                "as a Metropolis-Hastings proposal it must be accepted with probability 1, but "
                f"one move has probability {np.exp(-spread):.3g}",
                advice,
            )

    def require_invariance(self, draws: Array, advice: str) -> None:
        """Metropolis moves from right draws change any statistic up as often as down.

        By Hoeffding's inequality, a sum of such changes is seldom many times their root sum of
        squares, whatever the conditional's shape.
        """
        kept = draws[self.allows(draws)]
        if not len(kept):
            raise self.wrong(f"none of its {len(draws):,} draws is within the bounds", advice)
        if len(kept) < 2 * PILOT:
            return
        pilot, start = kept[:PILOT], kept[PILOT:]
        first = self.finite_values(start, advice)
        end, last = start.copy(), first.copy()
        rounds = 4 if self.cheap else 1
        for steps in self.steps(pilot, rounds * len(end)).reshape(rounds, *end.shape):
            proposed = end + steps
            values = self.values(proposed, tolerant=True)
            accepted = values - last > -self.rng.standard_exponential(len(end))
            end[accepted], last[accepted] = proposed[accepted], values[accepted]

        centre, width = np.median(pilot, axis=0), 2 * pilot.std(axis=0) + 1e-300
        before, after = np.tanh((start - centre) / width), np.tanh((end - centre) / width)
        shifts, spreads = after - before, after**2 - before**2
        totals = [shifts.sum(axis=1), spreads.sum(axis=1), np.tanh((last - first) / 2)]
        changes = np.column_stack([shifts, spreads, *totals])
        scores = changes.sum(axis=0) / np.sqrt(np.square(changes).sum(axis=0) + 1e-300)
        worst, size = np.abs(scores).argmax(), draws.shape[1]
        if scores[worst] ** 2 > 2 * np.log(2 * len(scores) / FALSE_ALARMS):
            names, low = self.site.layout.labels, scores[worst] > 0
            faults = [f"of {name} are too {'low' if low else 'high'}" for name in names]
            faults += [f"of {name} spread too {'little' if low else 'much'}" for name in names]
            fault = faults[worst] if worst < 2 * size else "do not follow that density"
            raise self.wrong(
                f"its draws {fault} ({abs(scores[worst]):.0f} standard errors)", advice
            )

    def steps(self, pilot: Array, count: int) -> Array:
        """Symmetric moves: half along the difference of two draws, half of one element."""
        rng, kinds = self.rng, self.site.own.constraints.kinds
        steps = pilot[rng.integers(PILOT, size=count)] - pilot[rng.integers(PILOT, size=count)]
        steps *= 1.5 / np.sqrt(len(kinds))
        alone = np.flatnonzero((kinds != "simplex") & (kinds != "share"))
        if len(alone):
            rows = np.flatnonzero(rng.random(count) < 0.5)
            columns = rng.choice(alone, len(rows))
            lengths = 2 * pilot.std(axis=0) + (kinds == "integer")
            steps[rows] = 0
            steps[rows, columns] = lengths[columns] * rng.standard_normal(len(rows))
        return np.where(kinds == "integer", steps.round(), steps)
