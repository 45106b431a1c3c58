"""A tree of plain values and arrays as one versioned, pickle-free file: a zip of JSON and .npy."""

import base64
import contextlib
import dataclasses
import glob
import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

FilePath: TypeAlias = str | os.PathLike[str]
Classes: TypeAlias = Mapping[str, type]

FORMAT, VERSION, INDEX = "fastmcmc", 1, "index.json"
LARGEST_JSON_INTEGER = 2**53  # other languages read larger ones as rounded floats
SMALL_BYTES = 2048  # a member of its own costs more than writing this much as text


class ArchiveError(ValueError):
    """A file is damaged, comes from a newer fastmcmc, or holds something else than was asked."""


def write_archive(path: FilePath, tree: Any, *, kind: str, classes: Classes | None = None) -> None:
    """Replace the file at `path` with `tree`, or fail and leave it as it was.

    `classes` gives the name in the file of each frozen dataclass that the tree may hold.
    """
    with replacing(path) as file:
        pack(file, tree, kind, classes)


def read_archive(path: FilePath, *, kind: str, classes: Classes | None = None) -> Any:
    """The tree in a file of this `kind`. Only the dataclasses in `classes` are ever built."""
    with open(path, "rb") as file:
        return unpack(file, path, kind, classes)


def pack(file: IO[bytes], tree: Any, kind: str, classes: Classes | None) -> None:
    encoder = Encoder(classes or {})
    index = {"format": FORMAT, "version": VERSION, "kind": kind, "tree": encoder(tree, kind)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index, allow_nan=False))
        for name, array in encoder.arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def unpack(file: IO[bytes], path: FilePath, kind: str, classes: Classes | None) -> Any:
    with reading(path), zipfile.ZipFile(file) as archive:
        index = json.loads(archive.read(INDEX))
        check_index(index, path, kind)
        return Decoder(archive, classes or {})(index["tree"])


@contextlib.contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Whatever goes wrong in here is put down to the file's content."""
    try:
        yield
    except (ArchiveError, MemoryError):
        raise
    except Exception as error:  # zipfile, json and NumPy have no common one for bad bytes
        raise ArchiveError(
            f"{path} is damaged, or is not a fastmcmc file ({type(error).__name__}: {error}); "
            "restore it from a copy, or use another path"
        ) from error


@contextlib.contextmanager
def saving(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno, f"cannot save to {path}: {error.strerror}; any earlier file is unchanged"
        ) from error


def check_index(index: Any, path: FilePath, kind: str) -> None:
    if index["format"] != FORMAT:
        raise ValueError(f"its format is {index['format']!r}")
    if index["version"] > VERSION:
        raise ArchiveError(
            f"{path} has format version {index['version']}, but this fastmcmc reads only up to "
            f"{VERSION}; upgrade with `pip install --upgrade fastmcmc`"
        )
    if index["kind"] != kind:
        raise ArchiveError(
            f"{path} is a fastmcmc file of kind {index['kind']!r}, but {kind!r} was expected; "
            "use another path"
        )


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {path}: it is a folder or a device; give a file's name")
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with saving(path):
            with open(partial, "xb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def remove_partial_files(path: FilePath) -> None:
    """Those that killed saves left behind. Only the holder of the writer's lock may do this."""
    target = Path(os.path.realpath(path))
    for partial in target.parent.glob(f".{glob.escape(target.name)}.{'?' * 8}.partial"):
        with contextlib.suppress(OSError):
            partial.unlink()


class Encoder:
    """Turns a tree into JSON, and sets its arrays aside."""

    def __init__(self, classes: Classes) -> None:
        self.names = {cls: name for name, cls in classes.items()}
        self.arrays: dict[str, np.ndarray] = {}

    def __call__(self, value: Any, where: str) -> Any:
        if isinstance(value, (np.bool_, np.integer, np.floating)):
            value = value.item()
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, int):
            return value if abs(value) <= LARGEST_JSON_INTEGER else {"integer": hex(value)}
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            if not isinstance(value, np.ma.MaskedArray):
                return self.array(value)
        elif isinstance(value, list | tuple | frozenset):
            items = [self(item, f"{where}[{i}]") for i, item in enumerate(value)]
            tag = "tuple" if isinstance(value, tuple) else "frozenset"
            return items if isinstance(value, list) else {tag: items}
        elif isinstance(value, Mapping):
            pairs = [(self(k, where), self(v, f"{where}[{k!r}]")) for k, v in value.items()]
            named = all(isinstance(key, str) for key in value)
            return {"dict": dict(pairs)} if named else {"pairs": pairs}
        elif type(value) in self.names:
            names = [field.name for field in dataclasses.fields(value) if field.init]
            fields = {name: self(getattr(value, name), f"{where}.{name}") for name in names}
            return {"object": [self.names[type(value)], fields]}
        raise TypeError(
            f"cannot save {where}, of type {type(value).__name__}: a file holds only numbers, "
            "strings, None, plain arrays, containers of these, and fastmcmc's own settings"
        )

    def array(self, array: np.ndarray) -> Any:
        if array.nbytes <= SMALL_BYTES and array.dtype.kind in "biuf":
            text = base64.b64encode(array.tobytes()).decode()
            return {"small": [array.dtype.str, array.shape, text]}
        self.arrays[name := f"arrays/{len(self.arrays)}.npy"] = array
        return {"array": name}


class Decoder:
    """Turns JSON back into a tree."""

    def __init__(self, archive: zipfile.ZipFile, classes: Classes) -> None:
        self.archive, self.classes = archive, classes
        self.readers: dict[str, Callable[[Any], Any]] = {
            "integer": lambda digits: int(digits, 16),
            "float": float,
            "array": self.array,
            "small": lambda parts: self.small_array(*parts),
            "tuple": lambda items: tuple(self(items)),
            "frozenset": lambda items: frozenset(self(items)),
            "dict": self.named,
            "pairs": lambda pairs: dict(self(pairs)),
            "object": lambda parts: self.instance(*parts),
        }

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(item) for item in node]
        if not isinstance(node, dict):
            return node
        [(tag, content)] = node.items()
        return self.readers[tag](content)

    def named(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self(node) for name, node in nodes.items()}

    def array(self, name: str) -> np.ndarray:
        with self.archive.open(name) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # the checksum is only compared at the end
                raise ValueError(f"{name} is longer than its header says")
        return array

    def small_array(self, dtype: str, shape: list[int], text: str) -> np.ndarray:
        return np.frombuffer(base64.b64decode(text), dtype).reshape(shape).copy()

    def instance(self, name: str, fields: dict[str, Any]) -> Any:
        if name not in self.classes:
            raise ArchiveError(
                f"{self.archive.filename} holds a {name!r}, which this fastmcmc does not know; "
                "it may come from a newer one"
            )
        return self.classes[name](**self.named(fields))
