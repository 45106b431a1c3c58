"""The draws of a run, and what is known about them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmcmc import diagnostics
from fastmcmc.arguments import Array, as_count
from fastmcmc.kernels.contract import Kernel
from fastmcmc.optimize.survey import Survey
from fastmcmc.parameters.layout import Layout
from fastmcmc.parameters.space import Space
from fastmcmc.result import derived, exports, plots, saving, selection
from fastmcmc.result.selection import Names
from fastmcmc.seeds import Seed
from fastmcmc.storage import runfile
from fastmcmc.storage.archive import FilePath
from fastmcmc.storage.state import State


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
        selection.require_draws(self)
        chosen = [names] if isinstance(names, str) else names or self.layout.shapes
        notes = [self.headline(), *self.doubts, *self.notes]
        return diagnostics.summary({name: self[name] for name in chosen}, notes=notes)

    def map(
        self,
        function: Callable[..., Any],
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        seed: Seed = None,
        thin: int = 1,
        vectorized: bool = False,
        workers: int | None = None,
        executor: Any = None,
    ) -> Any:
        """`function(x, *args, **kwargs)` at each draw: an array (chain, draw, *shape).

        `x` has the form that the log-probability got. A function that returns a dict or a tuple
        gives a dict or a tuple of such arrays.

        Args:
            seed: For predictive draws. The call is then `function(x, rng, *args, **kwargs)`, with
                a NumPy Generator. A parameter named `rng` gets one even without a seed.
            thin: Use one draw in this many: `draws[:, ::thin]`.
            vectorized: The function takes a batch of draws along a first axis.
            workers, executor: Share the draws out, as in `sample`, with no effect beyond rounding.
        """
        selection.require_draws(self)
        return derived.map_draws(
            function,
            self.draws[:, :: as_count(thin, "thin")],
            self.layout,
            args=args,
            kwargs=kwargs,
            seed=seed,
            vectorized=vectorized,
            workers=workers,
            executor=executor,
        )

    def to_dataframe(self) -> Any:
        """A pandas table, indexed by chain and draw: parameters, `log_prob`, extras, statistics."""
        return exports.to_dataframe(self)

    def to_arviz(
        self,
        *,
        log_likelihood: Any = None,
        posterior_predictive: Any = None,
        observed_data: Any = None,
        args: Sequence[Any] = (),
        seed: Seed = None,
        coords: Mapping[str, Any] | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
    ) -> Any:
        """An `InferenceData` for ArviZ 0.x, or an `xarray.DataTree` for ArviZ 1.x.

        Args:
            log_likelihood: One term for each observation, for `arviz.loo`: a function
                `f(x, *args)`, the name of an extra output, an array (chain, draw, *shape), or a
                dict of arrays.
            posterior_predictive: The same, but a function is called as `f(x, rng, *args)`.
            observed_data: An array, which is named "y", or a dict of arrays.
            coords, dims: Labels along each named axis, and the axes of each quantity.
        """
        selection.require_draws(self)
        return exports.to_arviz(
            self,
            log_likelihood=log_likelihood,
            posterior_predictive=posterior_predictive,
            observed_data=observed_data,
            args=args,
            seed=seed,
            coords=coords,
            dims=dims,
        )

    def plot_trace(self, names: Names = None) -> Any:
        """A matplotlib Figure of each chain's path and histogram.

        `names` are parameters, elements such as "beta[0]", extra outputs or "log_prob"; or a dict
        of arrays, such as `map` returns. By default they are the first 12 parameters.
        """
        return plots.trace(selection.columns(self, names))

    def plot_rank(self, names: Names = None) -> Any:
        """A Figure of how each chain's draws rank among all. Chains that agree look flat."""
        return plots.rank(selection.columns(self, names))

    def plot_autocorrelation(self, names: Names = None, *, max_lag: int | None = None) -> Any:
        """A Figure of each chain's autocorrelation, and their mean; by default until it fades."""
        max_lag = None if max_lag is None else as_count(max_lag, "max_lag")
        return plots.autocorrelation(selection.columns(self, names), max_lag)

    def plot_corner(self, names: Names = None, *, truths: Any = None) -> Any:
        """A Figure of each pair, with contours around 68% and 95% of the draws.

        `truths` marks a point: a dict by name, or a value for each quantity that is shown.
        Divergent steps are red.
        """
        columns = selection.columns(self, names, pairs=True)
        marked = exports.sample_statistics(self).get("diverging")
        if marked is not None and any(c.shape != marked.shape for c in columns.values()):
            marked = None
        return plots.corner(columns, selection.truths(self, columns, truths), marked)

    def save(self, path: FilePath) -> None:
        """Write one file, without pickle, that `fastmcmc.load` reads and `checkpoint=` extends."""
        saving.save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle, like a file, leaves out the user's functions that the kernel holds."""
        return _unpickle, (saving.to_tree(self), self.table)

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


def load(path: FilePath) -> Result:
    """The result in a file from `result.save` or `checkpoint=`, even while its run goes on.

    Draws of more than 32 MB stay on the disk, as a read-only array that is read on demand.

    Raises:
        ArchiveError: The file is damaged, or comes from a newer fastmcmc.
    """
    with open(path, "rb") as file:
        return Result(**saving.read_fields(runfile.Reader(file, path)))


def _unpickle(tree: dict[str, Any], table: Array) -> Result:
    return Result(**saving.from_tree(tree, table))
