"""What a search has found: the best point, and the surrogate's view of the rest."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastmcmc.arguments import Array
from fastmcmc.bayesopt.beliefs import Beliefs
from fastmcmc.bayesopt.checkpoint import State
from fastmcmc.bayesopt.evidence import Evidence
from fastmcmc.bayesopt.history import History
from fastmcmc.bayesopt.plots import plot_map, plot_slices
from fastmcmc.bayesopt.surrogate import Model


class Landscape:
    """The surrogate of the objective, in the user's own variables and units."""

    def __init__(self, state: State) -> None:
        self.state, self.space, self.sign = state, state.space, state.settings.sign
        self.evidence = Evidence(self.space, state.entries, self.sign, state.settings.noisy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Landscape, (self.state,)

    def __repr__(self) -> str:
        return f"<Landscape of {len(self.evidence.ids)} results>"

    @cached_property
    def beliefs(self) -> Beliefs:
        state, settings = self.state, self.state.settings
        if not len(self.evidence.ids) or not self.space.width:
            raise ValueError("a surrogate needs a complete trial, and a variable that is not fixed")
        model, random = Model(settings.covariance, self.space), np.random.default_rng(state.entropy)
        return Beliefs(model, self.evidence, state.starts, settings.hyperparameter_draws, random)

    @cached_property
    def best(self) -> tuple[int, float, bool]:
        """The id of the best complete trial, its value, and whether that is an estimate."""
        evidence = self.evidence
        if not len(evidence.ids):
            raise ValueError("no trial is complete, so there is no best point")
        if not evidence.feasible.any():
            i = evidence.violations.max(axis=1).argmin()
            return int(evidence.ids[i]), self.sign * float(evidence.values[i]), False
        values, noisy = evidence.values, evidence.noisy
        if not self.space.width:
            values = np.full_like(values, values.mean()) if noisy else values
        elif noisy is not False and (noisy := self.beliefs.noisy):
            surrogate = self.beliefs.objective
            values = surrogate.warp.inverse(surrogate.means(evidence.positions))
        i = np.where(evidence.feasible, values, np.inf).argmin()
        return int(evidence.ids[i]), self.sign * float(values[i]), bool(noisy)

    def predict(self, points: Any) -> tuple[Array, Array, Array]:
        """(estimate, low, high) of the noise-free objective at each of a list of points.

        The last two bound a 95% interval, which is lopsided when the values were warped.
        """
        if hasattr(points, "columns"):
            points = points.to_dict("records") if self.space.is_named else points.to_numpy()
        if hasattr(points, "keys"):
            raise TypeError("predict takes a list of points; for one, write predict([x])")
        rows = np.array([self.space.row(x) for x in points]).reshape(-1, len(self.space.names))
        return self.at_rows(rows)

    def at_rows(self, rows: Array) -> tuple[Array, Array, Array]:
        surrogate = self.beliefs.objective
        mean, sd = surrogate.moments(self.space.positions(rows))
        middle, low, high = (
            self.sign * surrogate.warp.inverse(mean + self.sign * z * sd) for z in (0, -1.96, 1.96)
        )
        return middle, low, high

    def plot(self, *variables: str | int) -> Any:
        """Plot the estimate and its interval along each variable, through the best point.

        `variables` are names or positions; by default all that vary. Returns the array of axes.
        """
        chosen = [self._index(variable) for variable in variables] or self.space.free
        return plot_slices(self.space, self.at_rows, self._best_row(), self.best[1], chosen)

    def plot_map(self, across: str | int = 0, up: str | int = 1, *, ax: Any = None) -> Any:
        """Map the estimate over two variables, through the best point. Returns the axes."""
        pair = self._index(across), self._index(up)
        if pair[0] == pair[1]:
            raise ValueError(f"a map needs two different variables, got {across!r} and {up!r}")
        rows = np.array([self.state.entries[i].row for i in self.evidence.ids])
        return plot_map(self.space, self.at_rows, self._best_row(), rows, pair, ax)

    def _best_row(self) -> Array:
        return self.state.entries[self.best[0]].row

    def _index(self, variable: str | int) -> int:
        names = self.space.names
        index = names.index(variable) if variable in names else variable
        if index not in self.space.free:
            free = [names[i] if self.space.is_named else i for i in self.space.free]
            raise ValueError(f"{variable!r} is not one of the variables that vary, {free}")
        return int(index)


def result_of(state: State, note: str = "") -> Any:
    """SciPy's `OptimizeResult`; `minimize` lists its fields."""
    history = History(state.space, state.entries, state.settings.sign)
    landscape = Landscape(state)
    finished = [entry for entry in state.entries if entry.is_finished]
    failures = [entry for entry in finished if entry.state == "failed"]
    found: dict[str, Any] = {"x": None, "fun": np.nan, "constraints": (), "noisy": False}
    success, message = False, "No evaluation has succeeded."
    if len(landscape.evidence.ids):
        number, value, noisy = landscape.best
        trial = history[number]
        found = {"x": trial.x, "fun": value, "constraints": trial.constraints, "noisy": noisy}
        success, message = trial.feasible, f"Trial {number} is the best of {len(finished)}."
        if not success:
            message = f"No feasible point was found; trial {number} came nearest."
        elif noisy:
            message += " The values look noisy, so x and fun go by the posterior mean."
            if landscape.evidence.noisy is None:
                message += " No repeat has confirmed it; if they are exact, pass noisy=False."
    if failures:
        message += f" {len(failures)} failed, the last with {failures[-1].error}."
    return scipy.optimize.OptimizeResult(
        **found,
        success=success,
        message=f"{message} {note}".strip(),
        nfev=sum(not entry.added for entry in finished),
        history=history,
        surrogate=landscape,
    )
