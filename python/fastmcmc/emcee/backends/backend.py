"""The chain in memory."""

from typing import Any, Self

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.emcee.autocorr import integrated_time
from fastmcmc.emcee.state import State, Steps

NOTHING_STORED = "no steps are stored: run the sampler, with store=True, before reading results"


class Backend:
    """Keeps the chain in arrays of `dtype`, by default float64."""

    initialized: Any = False
    iteration: Any
    accepted: Any
    random_state: Any

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = np.float64 if dtype is None else dtype

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def reset(self, nwalkers: int, ndim: int) -> None:
        """Drop all steps, and take this shape."""
        self.nwalkers, self.ndim, self.iteration = int(nwalkers), int(ndim), 0
        self.chain = np.empty((0, self.nwalkers, self.ndim), self.dtype)
        self.log_prob = np.empty((0, self.nwalkers), self.dtype)
        self.accepted = np.zeros(self.nwalkers)
        self.blobs: Any = None
        self.random_state, self.initialized = None, True

    @property
    def shape(self) -> tuple[int, int]:
        """(nwalkers, ndim)."""
        return self.nwalkers, self.ndim

    def has_blobs(self) -> bool:
        """Whether blobs are stored."""
        return self.blobs is not None

    def get_value(self, name: str, flat: bool = False, thin: int = 1, discard: int = 0) -> Any:
        """The stored "chain", "log_prob" or "blobs", with the options of `get_chain`."""
        if not self.initialized or not self.iteration:
            raise AttributeError(NOTHING_STORED)
        if name == "blobs" and not self.has_blobs():
            return None
        values = self._read(name, slice(discard + thin - 1, self.iteration, thin))
        return values.reshape(len(values) * values.shape[1], *values.shape[2:]) if flat else values

    def _read(self, name: str, steps: slice) -> Any:
        return getattr(self, name)[steps]

    def get_chain(self, **kwargs: Any) -> Any:
        """Positions (step, walker, dimension).

        `discard` drops that many first steps, `thin` keeps the last of each `thin` steps, and
        `flat` merges the first two axes.
        """
        return self.get_value("chain", **kwargs)

    def get_log_prob(self, **kwargs: Any) -> Any:
        """Log-probabilities (step, walker), with the options of `get_chain`."""
        return self.get_value("log_prob", **kwargs)

    def get_blobs(self, **kwargs: Any) -> Any:
        """Blobs (step, walker, ...), or None, with the options of `get_chain`."""
        return self.get_value("blobs", **kwargs)

    def get_last_sample(self) -> State:
        """The last stored state."""
        if not self.initialized:
            raise AttributeError(NOTHING_STORED)
        last = self.iteration - 1
        parts = [self.get_value(name, discard=last) for name in ("chain", "log_prob", "blobs")]
        return Steps(parts[0], parts[1], parts[2], None, self.random_state).last()

    def get_autocorr_time(self, discard: int = 0, thin: int = 1, **kwargs: Any) -> Array:
        """In stored steps, whatever `thin`. Other options go to `autocorr.integrated_time`."""
        return thin * integrated_time(self.get_chain(discard=discard, thin=thin), **kwargs)

    def _check_blobs(self, blobs: Any) -> None:
        stored, given = self.has_blobs(), blobs is not None
        if stored != given and (stored or self.iteration):
            raise ValueError(
                f"inconsistent use of blobs: the stored chain has {'some' if stored else 'none'}, "
                "unlike the new steps; reset the back end or use another"
            )

    def _check(self, state: State, accepted: Any) -> None:
        self._check_blobs(state.blobs)
        shape = tuple(self.shape)
        found = np.shape(state.coords), np.shape(state.log_prob), np.shape(accepted)
        if found != (wanted := (shape, shape[:1], shape[:1])):
            raise ValueError(f"coords, log_prob and accepted need shapes {wanted}, got {found}")

    def grow(self, ngrow: int, blobs: Any) -> None:
        """Make room for `ngrow` more steps, whose blobs are like these."""
        self._check_blobs(blobs)
        used, length = self.iteration, self.iteration + ngrow
        if blobs is not None:
            if self.blobs is None:
                self.blobs = np.empty((0, *blobs.shape), blobs.dtype)
            require_same_shape(self.blobs.shape[2:], blobs)
            dtype = np.result_type(self.blobs, blobs)
            self.blobs = resized(self.blobs.astype(dtype, copy=False), used, length)
        self.chain = resized(self.chain, used, length)
        self.log_prob = resized(self.log_prob, used, length)

    def save_step(self, state: State, accepted: Any) -> None:
        """Store one state, and which walkers moved to it."""
        self._check(state, accepted)
        self.save_steps(Steps.of(state, accepted))
        self.flush()

    def save_steps(self, steps: Steps) -> None:
        """Store several steps. They need not reach lasting storage before `flush`."""
        start, count = self.iteration, len(steps.coords)
        stop = start + count
        if stop > len(self.chain):  # it was reset in the middle of a run
            self.grow(count, None if steps.blobs is None else steps.blobs[0])
        self.chain[start:stop], self.log_prob[start:stop] = steps.coords, steps.log_prob
        if steps.blobs is not None:
            self.blobs[start:stop] = steps.blobs
        self.accepted += steps.accepted[0] if count == 1 else steps.accepted.sum(axis=0)
        self.random_state, self.iteration = steps.random_state, stop

    def flush(self) -> None:
        """Write out any steps that are buffered."""

    def mark(self) -> tuple[int, Array]:
        """What `rewind` needs to come back to this step."""
        return self.iteration, self.accepted.copy()

    def rewind(self, iteration: int, accepted: Array) -> None:
        """Drop the steps after a `mark`."""
        self.iteration, self.accepted = iteration, accepted


def require_same_shape(stored: tuple[int, ...], blobs: Any) -> None:
    if stored != blobs.shape[1:]:
        raise ValueError(f"the stored blobs have shape {stored}, and the new {blobs.shape[1:]}")


def resized(array: Any, used: int, length: int) -> Any:
    """The start of an array with room to spare, so that many short runs take linear time."""
    room = array.base
    is_start = isinstance(room, np.ndarray) and room.shape[1:] == array.shape[1:]
    if not (is_start and len(room) >= length and room.ctypes.data == array.ctypes.data):
        room = np.empty((max(length, used + used // 2), *array.shape[1:]), array.dtype)
        room[:used] = array[:used]
    return room[:length]
