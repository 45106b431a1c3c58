"""The draws of a run, and what is known about them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc import diagnostics
from fastmcmc.arguments import Array
from fastmcmc.kernels.contract import Kernel
from fastmcmc.optimize.survey import Survey
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.space import Space
from fastmcmc.result.state import State


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak of the posterior. `weight` is the share of the draws that lie nearest to it."""

    x: Any
    weight: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What `sample` returns. `result["name"]` gives a parameter's or an extra output's draws.

    Attributes:
        converged: Whether every check passed. If not, `doubts` says why and what to do.
        stop_reason: "converged", "draws", "doubt", "no progress", "max_evaluations", "max_time",
            "callback", "interrupted" or "error"; None while the run goes on.
        evaluations: Of the function, in all: search, warm-up and checks included.
        kernel: As tuned. Pass it as `kernel=` to skip the learning.
        native: Whether the function ran as native code; `reason` says why not.
        thin: Steps for each draw that was kept.
        not_a_number: How many proposals were rejected because the function gave NaN.
        warmup_draws, warmup_log_prob: With `keep_warmup=True`, shaped as `draws` and `log_prob`.
    """

    converged: bool
    stop_reason: str | None
    doubts: tuple[str, ...]
    notes: tuple[str, ...]
    evaluations: int
    kernel: Kernel | None
    native: bool
    reason: str | None
    thin: int
    not_a_number: int
    warmup_draws: Array | None
    warmup_log_prob: Array | None

    table: Array  # (chain, draw, [parameters | log-probability | extras | statistics])
    means: dict[str, float]  # of each statistic over all steps
    space: Space
    extras_layout: Layout
    survey: Survey | None
    state: State | None

    @property
    def layout(self) -> Layout:
        return self.space.layout

    @property
    def names(self) -> list[str]:
        """A label for each column of `draws`."""
        return self.layout.labels

    @property
    def draws(self) -> Array:
        """(chain, draw, dimension), after warm-up."""
        return self.table[..., : self.layout.size]

    @property
    def log_prob(self) -> Array:
        """(chain, draw): the function's own values, without any Jacobian."""
        return self.table[..., self.layout.size]

    @property
    def extras(self) -> dict[str, Array]:
        """The function's extra outputs, each (chain, draw, *shape)."""
        return self.extras_layout.unpack(self.table[..., self.layout.size + 1 :])

    @property
    def statistics(self) -> dict[str, Array]:
        """What the kernel recorded of each step, each (chain, draw)."""
        first = self.table.shape[2] - len(self.means)
        return {name: self.table[..., first + i] for i, name in enumerate(self.means)}

    @property
    def acceptance_rate(self) -> float:
        """Over all chains and all steps after warm-up."""
        return self.means.get("accepted", math.nan)

    @property
    def mode_starts(self) -> int:
        """From how many points a mode was sought."""
        return self.survey.starts if self.survey else 0

    @property
    def modes(self) -> list[Mode]:
        """The modes that the search found, heaviest first.

        For bounded parameters they are those of the density on the unconstrained scale.
        """
        if not self.survey or not self.survey.starts:
            return []
        peaks = self.survey.modes
        weights = np.array([peak.weight for peak in peaks])
        if len(peaks) > 1 and self.draws.size:
            free = self.space.to_free(self.draws.reshape(-1, self.layout.size))
            distances = [
                np.square(p.ellipse.whiten(free - p.position)).sum(axis=1) / 2
                + p.ellipse.log_determinant
                for p in peaks
            ]
            weights = np.bincount(np.argmin(distances, axis=0), minlength=len(peaks)) / len(free)
        points = self.space.to_parameters(np.array([peak.position for peak in peaks]))
        return [
            Mode(self.layout.unpack(points[i]), float(weights[i])) for i in np.argsort(-weights)
        ]

    def __getitem__(self, name: str) -> Any:
        if name in self.layout.shapes:
            return self.layout.select(self.draws, name)
        if name in self.extras_layout.shapes:
            return self.extras[name]
        if name in self.names:
            return self.draws[..., self.names.index(name)]
        raise KeyError(f"{name!r} is not one of {self.keys()}")

    def keys(self) -> list[str]:
        return [*self.layout.shapes, *self.extras_layout.shapes]

    def __iter__(self) -> Any:
        return iter(self.keys())

    def summary(self, names: list[str] | None = None) -> diagnostics.Summary:
        """Estimates and diagnostics of `names`: by default the parameters, without the extras."""
        if not self.table.shape[1]:
            raise ValueError(f"there are no draws: the run stopped ({self.stop_reason}) in warm-up")
        chosen = [names] if isinstance(names, str) else names or self.layout.shapes
        notes = [self.headline(), *self.doubts, *self.notes]
        return diagnostics.summary({name: self[name] for name in chosen}, notes=notes)

    def headline(self) -> str:
        chains, draws = self.table.shape[:2]
        verdict = (
            "Converged" if self.converged else f"NOT converged ({self.stop_reason or 'running'})"
        )
        return (
            f"{verdict}: {chains} chains x {draws:,} draws, from {self.evaluations:,} "
            f"{'native' if self.native else 'Python'} evaluations."
        )

    def __repr__(self) -> str:
        return f"<fastmcmc.Result. {self.headline()}>"
