"""The ask-and-tell optimiser."""

import math
import numbers
import os
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self, overload

import numpy as np

from fastmcmc.arguments import Array, as_count
from fastmcmc.bayesopt import checkpoint as files
from fastmcmc.bayesopt import design
from fastmcmc.bayesopt.acquisitions import Acquisition
from fastmcmc.bayesopt.beliefs import Beliefs
from fastmcmc.bayesopt.evidence import Evidence
from fastmcmc.bayesopt.history import Entry, History, Trial
from fastmcmc.bayesopt.outcomes import finished, read_earlier
from fastmcmc.bayesopt.results import result_of
from fastmcmc.bayesopt.settings import Settings
from fastmcmc.bayesopt.space import Space
from fastmcmc.bayesopt.strategy import Strategy
from fastmcmc.bayesopt.surrogate import Model
from fastmcmc.gp import Covariance
from fastmcmc.seeds import Seed, private_sequence
from fastmcmc.storage.archive import FilePath, remove_partial_files
from fastmcmc.storage.locks import WriterLock


class Optimizer:
    """Suggests points with `ask`, and learns their values from `tell`, in any order.

    Its methods may be called from several threads.

    Args:
        bounds: A list of variables, or a dict of them by name. Each is a pair `(low, high)`, a
            `Real`, an `Integer` or a `Categorical`. Equal bounds fix a variable.
        maximize: Seek the highest value instead of the lowest.
        evaluations: How many trials you plan to ask for. The last tenth then refine the best point.
        earlier: Results to start from: a `History`, or `(x, value)` or `(x, value, constraints)`
            for each.
        initial: The number of trials, earlier ones included, before the surrogate takes over. By
            default five more than the number of variables, within a quarter of `evaluations`.
        noisy: Whether the same point can give different values. None finds out.
        acquisition: By default `ExpectedImprovement()`.
        covariance: One of `fastmcmc.gp`, on variables scaled to [0, 1]. By default Matérn 5/2.
        hyperparameter_draws: Average over this many draws, instead of taking the likeliest values.
        seed: Anything that `numpy.random.default_rng` takes. On one machine it fixes the trials.
        checkpoint: A file that is saved after every change, and continued if it exists. It is
            locked until `close`, or the end of a `with` block.
    """

    _state: files.State
    _path: str | None
    _writer: WriterLock | None

    def __init__(
        self,
        bounds: Any,
        *,
        maximize: bool = False,
        evaluations: int | None = None,
        earlier: Iterable[Any] = (),
        initial: int | None = None,
        noisy: bool | None = None,
        acquisition: Acquisition | None = None,
        covariance: Covariance | None = None,
        hyperparameter_draws: int = 0,
        seed: Seed = None,
        checkpoint: FilePath | None = None,
    ) -> None:
        settings = Settings(
            maximize=maximize,
            evaluations=evaluations,
            initial=initial,
            noisy=noisy,
            acquisition=acquisition,
            covariance=covariance,
            hyperparameter_draws=hyperparameter_draws,
        )
        entropy: Any = private_sequence(seed).entropy
        self._adopt(files.State(Space(bounds), settings, entropy, [], {}))
        given = read_earlier(self._state.space, earlier)
        try:
            if checkpoint is not None:
                self._path = os.path.abspath(checkpoint)  # the objective may change directory
                self._writer = WriterLock(self._path)
                remove_partial_files(self._path)
                if os.path.exists(self._path):
                    self._state = files.resumed(checkpoint, self._state)
            self._add_missing(given)
            self._changed()
        except BaseException:
            self.close()
            raise

    def _adopt(self, state: files.State) -> None:
        self._state, self._model = state, Model(state.settings.covariance, state.space)
        self._guard = threading.RLock()
        self._path = self._writer = None

    def __getstate__(self) -> files.State:
        return self._snapshot()

    __setstate__ = _adopt

    def _add_missing(self, given: list[Entry]) -> None:
        # A script that is run again passes the same earlier results again.
        def key(entry: Entry) -> tuple[bytes, str]:
            return entry.row.tobytes(), repr(entry.value)

        known = Counter(key(entry) for entry in self._state.entries if entry.is_finished)
        for entry in given:
            known[key(entry)] -= 1
            if known[key(entry)] < 0:
                self._state.entries.append(self._checked(entry))

    @overload
    def ask(self) -> Trial: ...

    @overload
    def ask(self, count: int) -> list[Trial]: ...

    def ask(self, count: int | None = None) -> Trial | list[Trial]:
        """A trial, or a list of `count`, which keep away from all those still pending.

        The list is shorter if a finite space runs out; with none left, `SpaceExhausted` is raised.
        """
        wanted = 1 if count is None else as_count(count, "count")
        with self._guard:
            self._require_open()
            entries = self._state.entries
            first = len(entries)
            try:
                for _ in range(wanted):
                    entries.append(Entry(self._suggest()))
            except BaseException as error:
                if not isinstance(error, design.SpaceExhausted) or len(entries) == first:
                    del entries[first:]  # nobody would ever tell them
                    raise
            self._changed()
            trials = self.history[first:]
            return trials[0] if count is None else trials

    def propose(self, x: Any) -> Trial:
        """A pending trial at a point of your own choosing."""
        with self._guard:
            return self._put(len(self._state.entries), Entry(self._state.space.row(x)))

    def tell(
        self, trial: Trial | int, value: float, *, constraints: Any = (), error: str = ""
    ) -> Trial:
        """Record the outcome of a pending trial, given as itself or its id, and return it.

        `constraints` are feasible at 0 or above. A value of NaN or ±inf is a failure, which the
        search learns to avoid; `error` notes its cause.
        """
        with self._guard:
            number = self._pending_id(trial)
            entry = finished(self._state.entries[number], value, constraints, error)
            return self._put(number, self._checked(entry))

    def add(self, x: Any, value: float, *, constraints: Any = ()) -> Trial:
        """Record a result at a point that was not asked for."""
        with self._guard:
            entry = finished(Entry(self._state.space.row(x), added=True), value, constraints)
            return self._put(len(self._state.entries), self._checked(entry))

    def cancel(self, trial: Trial | int) -> Trial:
        """Give up a pending trial. Nothing is learnt, and its point may be suggested again."""
        with self._guard:
            number = self._pending_id(trial)
            return self._put(number, self._state.entries[number]._replace(state="cancelled"))

    @property
    def history(self) -> History:
        """Every trial so far."""
        return History(self._state.space, self._state.entries, self._state.settings.sign)

    @property
    def pending(self) -> list[Trial]:
        """The trials that await `tell`."""
        history = self.history
        return [history[i] for i, entry in enumerate(history.entries) if entry.state == "pending"]

    def result(self) -> Any:
        """The best point so far, as `minimize` returns it."""
        return result_of(self._snapshot())

    def save(self, path: FilePath) -> None:
        """Write a file that `load` reads, and that `checkpoint=` continues."""
        with self._guard:
            if self._path and os.path.realpath(path) == os.path.realpath(self._path):
                return self._changed()
            with WriterLock(path):
                files.save(path, self._state)

    def close(self) -> None:
        """Unlock the checkpoint. Results can still be read, but nothing more can be recorded."""
        if self._writer is not None:
            self._writer.release()
            self._writer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Optimizer of {self._state.space.names}: {self.history!r}>"

    def _snapshot(self) -> files.State:
        with self._guard:
            return replace(self._state, entries=list(self._state.entries))

    def _put(self, number: int, entry: Entry) -> Trial:
        self._require_open()
        self._state.entries[number : number + 1] = [entry]
        self._changed()
        return self.history[number]

    def _changed(self) -> None:
        if self._path is None:
            return
        self._require_open()
        files.save(self._path, self._state)

    def _require_open(self) -> None:
        if self._path is not None and self._writer is None:
            raise ValueError(
                f"this optimiser is closed; open another with checkpoint={self._path!r}"
            )

    def _pending_id(self, trial: Trial | int) -> int:
        entries, number = self._state.entries, trial.id if isinstance(trial, Trial) else trial
        if isinstance(number, bool) or not isinstance(number, numbers.Integral):
            raise TypeError(
                f"expected a trial from ask(), or its id, got {trial!r}; "
                "for a point of your own, use add(x, value)"
            )
        if not 0 <= number < len(entries):
            raise ValueError(f"there is no trial {number}: only {len(entries)} exist, from 0")
        if entries[number].state != "pending":
            raise ValueError(
                f"trial {number} is already {entries[number].state}; "
                "record another result at its point with add(x, value)"
            )
        return int(number)

    def _checked(self, entry: Entry) -> Entry:
        before = next((each for each in self._state.entries if each.state == "complete"), entry)
        if entry.state == "complete" and len(entry.constraints) != len(before.constraints):
            raise ValueError(
                f"expected {len(before.constraints)} constraint values, as in the results so "
                f"far, got {len(entry.constraints)}"
            )
        return entry

    def _suggest(self) -> Array:
        state = self._state
        space, settings = state.space, state.settings
        evidence = Evidence(space, state.entries, settings.sign, settings.noisy)
        random = np.random.default_rng([len(state.entries), state.entropy])
        count, initial, position = len(evidence.taken), settings.initial, None
        if initial is None:
            initial = design.default_count(space, settings.evaluations)
        if count < initial:
            first = design.first_points(space, initial, np.random.default_rng(state.entropy))[count]
            position = first if evidence.allows(space, first) else None
        elif space.width and evidence.is_informative:
            draws = settings.hyperparameter_draws
            beliefs = Beliefs(self._model, evidence, state.starts, draws, random)
            asked = sum(not e.added and e.state != "cancelled" for e in state.entries)
            remaining = (settings.evaluations or math.inf) - asked
            position = Strategy(space, settings, beliefs, remaining, random).choose()
            state.starts = beliefs.starts
        if position is None:
            position = design.lonely_point(space, evidence, random)
        return space.rows(position[None])[0]


def load(path: FilePath) -> Optimizer:
    """The optimiser in a file, even while a run is writing it. Changes to it are not saved.

    A choice that is not plain data, such as a function, comes back as its name.
    """
    optimizer = Optimizer.__new__(Optimizer)
    optimizer.__setstate__(files.load(path))
    return optimizer
