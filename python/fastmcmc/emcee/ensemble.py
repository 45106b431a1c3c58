"""The sampler."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from fastmcmc.arguments import Array, as_count, as_pmf
from fastmcmc.emcee.backends import Backend
from fastmcmc.emcee.density import Density
from fastmcmc.emcee.function import (
    FunctionWrapper,
    index_by_name,
    ndarray_to_list_of_dicts,
    read_results,
    refuse,
)
from fastmcmc.emcee.moves import StretchMove
from fastmcmc.emcee.pbar import get_progress_bar
from fastmcmc.emcee.running import Run
from fastmcmc.emcee.state import State, as_coords, walkers_independent
from fastmcmc.emcee.utils import warn_old

__all__ = ["EnsembleSampler", "ndarray_to_list_of_dicts", "walkers_independent"]


def old_name(name: str, getter: str, *, by_walker: bool = False, **options: Any) -> property:
    call = f"{getter}({'flat=True' if options else ''})"

    def read(sampler: "EnsembleSampler") -> Any:
        warn_old(name, f"use {call}")
        value = getattr(sampler, getter)(**options)
        return value.swapaxes(0, 1) if by_walker else value

    return property(read, doc=f"The old spelling of `{call}`{', walker first' * by_walker}.")


class EnsembleSampler:
    """An ensemble of `nwalkers` walkers in `ndim` dimensions, as in emcee 3.

    `log_prob_fn(x, *args, **kwargs)` returns the log-probability, optionally followed by blobs,
    which are stored with the type `blobs_dtype`. With `vectorize` it takes an array of points, and
    with `parameter_names` (a list, or a dict of indices) it takes a dict. `moves` is a move, a list
    of them, or a list of (move, weight). `pool.map` evaluates the function unless its trace is
    faster. `backend` stores the chain, and one that holds a chain already is continued.

    `native=None` traces the function if possible, `True` raises `NativeFailure` if it cannot be
    traced, and `False` always calls it as Python. The sampler's generator starts as a copy of
    NumPy's global one.
    """

    def __init__(
        self,
        nwalkers: int,
        ndim: int,
        log_prob_fn: Callable[..., Any],
        pool: Any = None,
        moves: Any = None,
        args: Any = None,
        kwargs: Any = None,
        backend: Any = None,
        vectorize: bool = False,
        blobs_dtype: Any = None,
        parameter_names: Any = None,
        a: float | None = None,
        postargs: Any = None,
        threads: int | None = None,
        live_dangerously: bool | None = None,
        runtime_sortingfn: Any = None,
        *,
        native: bool | None = None,
    ) -> None:
        if not callable(log_prob_fn):
            raise TypeError(f"log_prob_fn must be a function, got {log_prob_fn!r}")
        self.nwalkers, self.ndim = as_count(nwalkers, "nwalkers"), as_count(ndim, "ndim")
        stretch: dict[str, Any] = {"a": a, "live_dangerously": live_dangerously}
        stretch = {name: value for name, value in stretch.items() if value is not None}
        for name in stretch:
            warn_old(f"the argument {name!r}", f"use moves=StretchMove({name}=...)")
        unused = {"postargs": postargs, "threads": threads, "runtime_sortingfn": runtime_sortingfn}
        for name, value in unused.items():
            if value is not None:
                warn_old(f"the argument {name!r}", "it has no effect")
        self._moves, self._weights = read_moves(StretchMove(**stretch) if moves is None else moves)

        self.log_prob_fn = FunctionWrapper(log_prob_fn, args, kwargs)
        self.pool, self.vectorize, self.blobs_dtype = pool, vectorize, blobs_dtype
        self.params_are_named = parameter_names is not None
        if self.params_are_named:
            if vectorize:
                raise AssertionError("parameter_names cannot be combined with vectorize=True")
            self.parameter_names = index_by_name(parameter_names, self.ndim)
        self._native, self._density = native, Density(self)

        self._random = np.random.RandomState(0)
        self.random_state = np.random.get_state()  # noqa: NPY002
        self._previous_state: State | None = None
        self.backend = Backend() if backend is None else backend
        if not self.backend.initialized:
            self.reset()
        elif tuple(self.backend.shape) != (self.nwalkers, self.ndim):
            raise ValueError(
                f"the backend holds (walkers, dimensions) = {self.backend.shape}, not "
                f"{(self.nwalkers, self.ndim)}; reset it to start afresh"
            )
        else:
            self.random_state = self.backend.random_state
            if self.backend.iteration > 0:
                self._previous_state = self.get_last_sample()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"pool": None, "_density": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._density = Density(self)

    @property
    def native(self) -> bool:
        """Whether the last step used the traced function."""
        return self._density.traced is not None

    @property
    def reason(self) -> str | None:
        """Why the function is called as Python, once that has been settled."""
        return self._density.reason

    @property
    def _evaluates_itself(self) -> bool:
        method = getattr(self.compute_log_prob, "__func__", None)
        return method is not EnsembleSampler.compute_log_prob

    @property
    def random_state(self) -> Any:
        """The generator's state, as the tuple of `np.random.get_state()`.

        Setting it to anything else, such as None, leaves it as it is.
        """
        return self._random.get_state()

    @random_state.setter
    def random_state(self, state: Any) -> None:
        with suppress(TypeError, ValueError, LookupError):
            self._random.set_state(state)

    def reset(self) -> None:
        """Empty the back end. The walkers stay where they are."""
        self.backend.reset(self.nwalkers, self.ndim)

    def sample(
        self,
        initial_state: Any,
        log_prob0: Any = None,
        rstate0: Any = None,
        blobs0: Any = None,
        iterations: int | None = 1,
        tune: bool = False,
        skip_initial_state_check: bool = False,
        thin_by: int = 1,
        thin: int | None = None,
        store: bool = True,
        progress: bool | str = False,
        progress_kwargs: dict[str, Any] | None = None,
        *,
        _each: bool = True,
    ) -> Iterator[State]:
        """Yield a `State` after each of `iterations`, from a state or an array (walker, dimension).

        An iteration is `thin_by` steps, and `iterations=None` goes on for ever, with `store=False`.
        `tune` calls the moves' `tune`, and `progress` shows a tqdm bar made with `progress_kwargs`.
        Walkers that do not span the space are refused, unless `skip_initial_state_check`.
        The old `thin` stores every `thin`-th of `iterations` steps.
        """
        if iterations is not None:
            iterations = as_count(iterations, "the number of steps", least=0)
        elif store:
            raise ValueError("a run without end (iterations=None) needs store=False")
        state = State(initial_state, copy=True)
        for name, value in {
            "log_prob": log_prob0,
            "random_state": rstate0,
            "blobs": blobs0,
        }.items():
            if value is not None:
                warn_old(f"giving {name} as an argument", "start from a State")
                setattr(state, name, value)
        if thin is not None:
            warn_old("the argument 'thin'", "use thin_by")
        spacing = int(thin_by if thin is None else thin)
        if spacing < 1:
            raise ValueError(
                f"thinning must be at least 1, got {thin_by if thin is None else thin}"
            )
        stride, save_every = (spacing, 1) if thin is None else (1, spacing)
        self._complete(state, check=not skip_initial_state_check)
        run = Run(self, state, stride, save_every if store else 0, tune)
        total = None if iterations is None else iterations * stride
        with get_progress_bar(progress, total, **progress_kwargs or {}) as bar:
            yield from run.states(iterations, bar, each=_each)

    def _complete(self, state: State, *, check: bool) -> None:
        """Check a starting state, and fill in what it lacks."""
        state.coords, shape = as_coords(state.coords), (self.nwalkers, self.ndim)
        if state.coords.shape != shape:
            raise ValueError(
                f"incompatible input dimensions {state.coords.shape}: the initial state must have "
                f"shape (nwalkers, ndim) = {shape}"
            )
        require_finite(state.coords)
        if check and not walkers_independent(state.coords):
            raise ValueError(
                "Initial state has a large condition number: the walkers do not span the space, "
                "so ensemble moves cannot explore it. Scatter them at random in every parameter."
            )
        if state.random_state is not None:
            self.random_state = state.random_state
        if state.log_prob is None:
            state.log_prob, state.blobs = self.compute_log_prob(state.coords)
        state.log_prob = np.array(state.log_prob, dtype=float)
        state.blobs = None if state.blobs is None else np.array(state.blobs)
        if state.log_prob.shape != shape[:1] or not (state.log_prob < np.inf).all():
            raise ValueError(
                f"the initial log_prob must be {self.nwalkers} numbers, none NaN or +inf, got "
                f"{state.log_prob}"
            )

    def run_mcmc(self, initial_state: Any, nsteps: int, **kwargs: Any) -> Any:
        """Take `nsteps` iterations, with the options of `sample`, and return the last `State`.

        With `initial_state=None` it goes on from the last step taken, or the last in the back end.
        """
        if initial_state is None:
            if self._previous_state is None:
                raise ValueError("initial_state=None continues a run, but no step has been taken")
            initial_state = self._previous_state
        if getattr(self.sample, "__func__", None) is EnsembleSampler.sample:
            kwargs["_each"] = False
        state = None
        for state in self.sample(initial_state, iterations=nsteps, **kwargs):  # noqa: B007
            pass
        return state

    def compute_log_prob(self, coords: Any) -> tuple[Array, Any]:
        """The log-probabilities and the blobs (or None) of points, from the Python function."""
        coords = as_coords(coords)
        require_finite(coords)
        points = coords.copy()  # the function may write to its argument
        if self.params_are_named:
            points = ndarray_to_list_of_dicts(points, self.parameter_names)
        if self.vectorize:
            results = self.log_prob_fn(points)
        else:
            results = (map if self.pool is None else self.pool.map)(self.log_prob_fn, points)
        log_prob, blobs = read_results(results, len(coords), self.blobs_dtype)
        if np.count_nonzero(is_valid := log_prob < np.inf) < len(log_prob):
            first = is_valid.argmin()
            refuse(coords[first], log_prob[first])
        return log_prob, blobs

    @property
    def iteration(self) -> int:
        """The number of stored steps."""
        return self.backend.iteration

    @property
    def acceptance_fraction(self) -> Array:
        """For each walker, the share of the stored steps in which it moved."""
        return self.backend.accepted / self.backend.iteration

    def get_value(self, name: str, **kwargs: Any) -> Any:
        """The stored "chain", "log_prob" or "blobs", with the options of `get_chain`."""
        return self.backend.get_value(name, **kwargs)

    def get_chain(self, **kwargs: Any) -> Any:
        """Positions (step, walker, dimension). Options: `discard`, `thin` and `flat`."""
        return self.get_value("chain", **kwargs)

    def get_log_prob(self, **kwargs: Any) -> Any:
        """Log-probabilities (step, walker), with the options of `get_chain`."""
        return self.get_value("log_prob", **kwargs)

    def get_blobs(self, **kwargs: Any) -> Any:
        """Blobs (step, walker, ...), or None, with the options of `get_chain`."""
        return self.get_value("blobs", **kwargs)

    def get_last_sample(self) -> State:
        """The last stored state."""
        return self.backend.get_last_sample()

    def get_autocorr_time(self, **kwargs: Any) -> Array:
        """In steps. Options: `discard`, `thin` and those of `autocorr.integrated_time`."""
        return self.backend.get_autocorr_time(**kwargs)

    chain = old_name("chain", "get_chain", by_walker=True)
    flatchain = old_name("flatchain", "get_chain", flat=True)
    lnprobability = old_name("lnprobability", "get_log_prob", by_walker=True)
    flatlnprobability = old_name("flatlnprobability", "get_log_prob", flat=True)
    blobs = old_name("blobs", "get_blobs")
    flatblobs = old_name("flatblobs", "get_blobs", flat=True)
    acor = old_name("acor", "get_autocorr_time")


def require_finite(coords: Any) -> None:
    if np.count_nonzero(np.isfinite(coords)) < coords.size:  # quicker than all()
        refuse(coords[np.isfinite(coords).all(axis=-1).argmin()], np.nan)


def read_moves(moves: Any) -> tuple[list[Any], Array]:
    """The moves, and the probability of each."""
    entries = list(moves) if isinstance(moves, Iterable) else [moves]
    pairs = [entry if isinstance(entry, tuple | list) else (entry, 1.0) for entry in entries]
    for pair in pairs:
        if len(pair) != 2 or isinstance(pair[0], type) or not hasattr(pair[0], "propose"):
            raise TypeError(f"expected a move such as DEMove(), or (move, weight), got {pair[0]!r}")
    return [move for move, _ in pairs], as_pmf([weight for _, weight in pairs], "moves' weights")
