"""One writer to a file at a time. Readers need no lock."""

import contextlib
import errno
import fcntl
import os
import threading
import weakref
from typing import Self

from fastmcmc.storage.archive import FilePath

# The system's record locks, unlike flock's, do not pass to forked workers that may outlive a killed
# run. But they do not tell one holder in a process from another, so that is recorded here.
_held: set[tuple[int, str]] = set()
_held_guard = threading.Lock()


class FileInUseError(RuntimeError):
    """Another run is writing to the same file."""


class WriterLock:
    """The right to write to `path`, taken at once or refused with `FileInUseError`.

    It lasts until `release`, the end of a `with` block, or the end of this object or its process.
    """

    def __init__(self, path: FilePath) -> None:
        key = os.getpid(), os.path.realpath(path) + ".lock"
        with _held_guard:
            descriptor = None if key in _held else _acquire(key[1], path)
            if descriptor is None:
                holder = "this process" if key in _held else "another process"
                raise FileInUseError(
                    f"{path} is being written by a run in {holder}; wait for that run, end it, "
                    "or use another path"
                )
            _held.add(key)
        self.release = weakref.finalize(self, _release, key, descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def _acquire(name: str, path: FilePath) -> int | None:
    while True:
        try:
            descriptor = os.open(name, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise OSError(error.errno, f"cannot save to {path}: {error.strerror}") from error
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return None
            raise OSError(error.errno, f"cannot lock {name}: {error.strerror}") from error
        # The last holder may have removed the file between the two calls above.
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(name)):
                return descriptor
        os.close(descriptor)


def _release(key: tuple[int, str], descriptor: int) -> None:
    if key[0] == os.getpid():  # a forked copy never had the lock
        with contextlib.suppress(OSError):
            os.unlink(key[1])
        os.close(descriptor)
        _held.discard(key)
