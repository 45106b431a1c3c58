"""The chain in an HDF5 file, laid out as emcee lays it out."""

import atexit
import io
import math
import os
import tempfile
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.emcee.backends.backend import Backend, require_same_shape
from fastmcmc.emcee.state import Steps
from fastmcmc.emcee.utils import INTERFACE_VERSION

__all__ = ["HDFBackend", "TempHDFBackend", "does_hdf5_support_longdouble"]

FLUSH_SECONDS = 1.0
FLUSH_BYTES = 2**23
CHUNK_BYTES = 2**16
# HDF5 is far slower to skip steps than to read them, so up to this thinning it reads whole pieces.
MOST_SKIPPED, PIECE_BYTES = 30, 2**20

_unwritten: set["HDFBackend"] = set()  # the back ends that hold buffered steps
os.register_at_fork(after_in_child=_unwritten.clear)


def _flush_all() -> None:
    for backend in list(_unwritten):
        backend.flush()


@cache
def _load_h5py() -> Any:
    import h5py

    atexit.register(_flush_all)  # after h5py's own handler, so as to run before it shuts down
    return h5py


def does_hdf5_support_longdouble() -> bool:
    """Whether h5py is installed, and keeps long double numbers as they are."""
    if not find_spec("h5py"):
        return False
    with _load_h5py().File(io.BytesIO(), "w") as file:
        return bool(file.create_dataset("trial", (1,), np.longdouble).dtype == np.longdouble)


class HDFBackend(Backend):
    """Keeps the chain in the group `name` of an HDF5 file, which is closed between writes.

    Steps are written once a second, before any read, and when a run ends for whatever reason.
    `compression` and `compression_opts` go to h5py. `dtype` is by default the file's, or float64.
    """

    def __init__(
        self,
        filename: Any,
        name: str = "mcmc",
        read_only: bool = False,
        dtype: Any = None,
        compression: Any = None,
        compression_opts: Any = None,
    ) -> None:
        if not find_spec("h5py"):
            raise ImportError("HDFBackend needs h5py: pip install h5py")
        super().__init__(dtype)
        self.filename, self.name, self.read_only = filename, name, read_only
        self.compression, self.compression_opts = compression, compression_opts
        self.dtype_set = dtype is not None
        self._buffer: list[Steps] = []
        self._first = self._count = 0  # where the buffered steps belong, and how many they are
        self._path, self._written = "", -math.inf

    def __getstate__(self) -> dict[str, Any]:
        self.flush()
        return vars(self) | {"_buffer": [], "_written": -math.inf}

    def open(self, mode: str = "r") -> Any:
        """The `h5py.File`, with every step so far."""
        for backend in list(_unwritten):
            if backend._path == os.path.realpath(self.filename):
                backend.flush()
        return self._open(self.filename, mode)

    def _open(self, path: Any, mode: str) -> Any:
        if self.read_only and mode != "r":
            raise RuntimeError(f"{self.filename} cannot be changed through a read_only back end")
        file = _load_h5py().File(path, mode)
        if not self.dtype_set and f"{self.name}/chain" in file:
            self.dtype, self.dtype_set = file[self.name]["chain"].dtype, True
        return file

    @property
    def initialized(self) -> bool:
        """Whether the file has the group. One that cannot be read raises, and is not replaced."""
        if not os.path.exists(self.filename) or not os.path.getsize(self.filename):
            return False
        with self.open() as file:
            return self.name in file

    def _attribute(self, name: str) -> int:
        with self.open() as file:
            return int(file[self.name].attrs[name])

    @property
    def shape(self) -> tuple[int, int]:
        return self._attribute("nwalkers"), self._attribute("ndim")

    @property
    def iteration(self) -> int:
        """The number of stored steps."""
        return self._first + self._count if self._buffer else self._attribute("iteration")

    @property
    def accepted(self) -> Array:
        """For each walker, the number of stored steps in which it moved."""
        return self._read("accepted", slice(None))

    @property
    def random_state(self) -> Any:
        """The generator's state after the last step, or None."""
        with self.open() as file:
            attributes = file[self.name].attrs
            names = sorted(name for name in attributes if name.startswith("random_state_"))
            return tuple(attributes[name] for name in names) or None

    def has_blobs(self) -> bool:
        return bool(self._attribute("has_blobs"))

    def _read(self, name: str, steps: slice) -> Any:
        with self.open() as file:
            stored = file[self.name][name]
            rows = range(*steps.indices(len(stored)))
            if not (rows and 1 < rows.step <= MOST_SKIPPED):
                return stored[steps]
            span = rows.step * (1 + PIECE_BYTES * len(stored) // (stored.nbytes * rows.step))
            starts = range(rows.start, rows.stop, span)
            pieces = (stored[start : min(start + span, rows.stop)] for start in starts)
            return np.concatenate([piece[:: rows.step].copy() for piece in pieces])

    def reset(self, nwalkers: int, ndim: int) -> None:
        with self.open("a") as file:
            if self.name in file:
                del file[self.name]
            group = file.create_group(self.name)
            group.attrs.update(version=INTERFACE_VERSION, nwalkers=nwalkers, ndim=ndim)
            group.attrs.update(has_blobs=False, iteration=0)
            group["accepted"] = np.zeros(nwalkers)
            self._create(group, "chain", (nwalkers, ndim), np.dtype(self.dtype))
            self._create(group, "log_prob", (nwalkers,), np.dtype(self.dtype))

    def _create(self, group: Any, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        group.create_dataset(
            name,
            (0, *shape),
            dtype,
            maxshape=(None, *shape),
            chunks=(max(1, CHUNK_BYTES // (math.prod(shape) * dtype.itemsize)), *shape),
            compression=self.compression,
            compression_opts=self.compression_opts,
        )

    def grow(self, ngrow: int, blobs: Any) -> None:
        self._check_blobs(blobs)
        with self.open("a") as file:
            group = file[self.name]
            self._resize(group, group.attrs["iteration"] + ngrow, blobs)

    def _resize(self, group: Any, length: int, blobs: Any) -> None:
        if blobs is not None:
            if blobs.dtype.hasobject:
                raise TypeError("HDF5 cannot hold blobs that are objects; give a blobs_dtype")
            if "blobs" not in group:
                dtype = np.dtype((blobs.dtype, blobs.shape[1:]))
                self._create(group, "blobs", blobs.shape[:1], dtype)
                group.attrs["has_blobs"] = True
            require_same_shape(group["blobs"].dtype.shape, blobs)
            group["blobs"].resize(length, axis=0)
        group["chain"].resize(length, axis=0)
        group["log_prob"].resize(length, axis=0)

    def save_steps(self, steps: Steps) -> None:
        if not self._buffer:
            self._first, self._count = self.iteration, 0
            self._path = os.path.realpath(self.filename)
            _unwritten.add(self)
        self._buffer.append(steps)
        self._count += len(steps.coords)
        size = steps.coords.nbytes + (0 if steps.blobs is None else steps.blobs.nbytes)
        is_full = len(self._buffer) * (size + 4096) > FLUSH_BYTES  # with the generator's state
        if is_full or time.monotonic() - self._written > FLUSH_SECONDS:
            with suppress(BlockingIOError):  # another process is reading; the steps can wait
                self.flush()

    def flush(self) -> None:
        if not self._buffer or self not in _unwritten:
            return
        coords, log_prob, blobs, accepted, random_states = zip(*self._buffer, strict=True)
        where = slice(self._first, self._first + sum(map(len, coords)))
        with self._open(self._path, "r+") as file:
            group = file[self.name]
            if where.stop > len(group["chain"]):
                self._resize(group, where.stop, None if blobs[0] is None else blobs[0][0])
            group["chain"][where] = np.concatenate(coords)
            group["log_prob"][where] = np.concatenate(log_prob)
            if blobs[0] is not None:
                group["blobs"][where] = np.concatenate(blobs)
            for index, part in enumerate(random_states[-1] or ()):
                group.attrs[f"random_state_{index}"] = part
            file.flush()  # the count must never run ahead of the steps
            if group.attrs["iteration"] != where.stop:  # or an interrupted flush got this far
                group["accepted"][...] += np.concatenate(accepted).sum(axis=0)
                group.attrs.modify("iteration", where.stop)
        self._buffer, self._written = [], time.monotonic()
        _unwritten.discard(self)

    def rewind(self, iteration: int, accepted: Array) -> None:
        with self.open("a") as file:
            file[self.name].attrs.modify("iteration", iteration)
            file[self.name]["accepted"][...] = accepted


class TempHDFBackend:
    """In a `with` statement, gives an `HDFBackend` whose file is removed afterwards."""

    filename: Any = None

    def __init__(
        self, dtype: Any = None, compression: Any = None, compression_opts: Any = None
    ) -> None:
        self._options = dtype, compression, compression_opts

    def __enter__(self) -> HDFBackend:
        descriptor, self.filename = tempfile.mkstemp(".h5")
        os.close(descriptor)
        self._backend = HDFBackend(self.filename, "test", False, *self._options)
        return self._backend

    def __exit__(self, *_: object) -> None:
        _unwritten.discard(self._backend)
        os.remove(self.filename)
