"""The file of a run: a header, a body that only grows, and an archive that is replaced.

The header alone says which bytes count. Nothing that it points to is overwritten, and it is
written last, so the file is whole at every moment.
"""

import contextlib
import io
import json
import mmap
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import IO, Any

import numpy as np

from fastmcmc.arguments import Array
from fastmcmc.draws import pieces
from fastmcmc.storage import archive
from fastmcmc.storage.archive import FilePath
from fastmcmc.storage.settings import CLASSES

KIND = "run"
HEADER_SIZE = 512  # one sector, which a disk writes whole or not at all
READ_SIZE = 2**22
MOST_READS = 1000  # of a header that a writer keeps changing


@dataclass(frozen=True)
class Header:
    body_size: int = 0
    body_checksum: int = 0
    archive_start: int = HEADER_SIZE
    archive_size: int = 0
    saves: int = 0

    @property
    def body_end(self) -> int:
        return HEADER_SIZE + self.body_size

    @property
    def end(self) -> int:
        return self.archive_start + self.archive_size

    def encode(self) -> bytes:
        fields = {"format": archive.FORMAT, "version": archive.VERSION, "kind": KIND}
        return json.dumps(fields | asdict(self)).ljust(HEADER_SIZE - 1).encode() + b"\n"


def pack(tree: Any, kind: str = KIND) -> bytes:
    archive.pack(buffer := io.BytesIO(), tree, kind, CLASSES)
    return buffer.getvalue()


def draw_bytes(table: Array) -> Iterator[memoryview]:
    """A table (chain, draw, column) as the body holds it: draw by draw."""
    for piece in pieces(table):
        yield np.ascontiguousarray(piece.transpose(1, 0, 2), dtype="<f8").data.cast("B")


def map_draws(file: IO[bytes], shape: tuple[int, int, int]) -> Array:
    """The body's first draws as a read-only table, which is read from the disk on demand."""
    chains, draws, columns = shape
    size = HEADER_SIZE + 8 * chains * draws * columns
    mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    return np.ndarray((draws, chains, columns), "<f8", mapped, HEADER_SIZE).transpose(1, 0, 2)


class Reader:
    """What the open `file` held at one moment, whatever a writer does afterwards."""

    def __init__(self, file: IO[bytes], path: FilePath) -> None:
        self.file, self.path = file, path
        with archive.reading(path):
            self.header, self.packed = self.whole_state()
            self.tree = self.unpack(self.packed, KIND)
            checksum = 0
            for chunk in self.body(0, self.header.body_size):
                checksum = zlib.crc32(chunk, checksum)
            if checksum != self.header.body_checksum:
                raise ValueError("its draws do not match their checksum")

    def whole_state(self) -> tuple[Header, bytes]:
        for _ in range(MOST_READS):
            first = os.pread(self.file.fileno(), HEADER_SIZE, 0)
            try:
                header = self.read_header(first)
                packed = b"".join(chunks(self.file, header.archive_start, header.end))
            except ValueError:
                if os.pread(self.file.fileno(), HEADER_SIZE, 0) == first:
                    raise
            if os.pread(self.file.fileno(), HEADER_SIZE, 0) == first:
                return header, packed
        raise ValueError("it keeps changing")

    def read_header(self, raw: bytes) -> Header:
        if raw.startswith(b"PK"):
            archive.unpack(self.file, self.path, KIND, None)  # which says what it is instead
        fields = json.loads(raw.partition(b"\n")[0])
        archive.check_index(fields, self.path, KIND)
        return Header(**{name: fields[name] for name in asdict(Header())})

    def body(self, start: int, end: int) -> Iterator[bytes]:
        return chunks(self.file, HEADER_SIZE + start, HEADER_SIZE + end)

    def unpack(self, packed: bytes, kind: str) -> Any:
        return archive.unpack(io.BytesIO(packed), self.path, kind, CLASSES)


class Writer:
    """For the holder of the writer's lock. `reader` has the file as it is, if there is one."""

    file: IO[bytes]  # stays open, so that the draws survive if the file is deleted or moved

    def __init__(self, path: FilePath, reader: Reader | None = None) -> None:
        self.path, self.open_files = path, contextlib.ExitStack()
        self.header, self.packed = (reader.header, reader.packed) if reader else (Header(), b"")
        if reader:
            self.file = reader.file

    def close(self) -> None:
        self.open_files.close()

    def save(
        self, kept: int, body: Iterable[Any], size: int, packed: bytes, *, last: bool = False
    ) -> None:
        """Put `size` bytes after the first `kept` of the body, and replace the archive."""
        if kept == self.header.body_size and self.is_in_place():
            self.extend(body, size, packed, last)
            return
        earlier = chunks(self.file, HEADER_SIZE, HEADER_SIZE + kept) if kept else []
        self.header, self.packed = write(self.path, chain(earlier, body), packed), packed
        self.close()
        self.file = self.open_files.enter_context(open(self.path, "rb"))  # noqa: SIM115

    def is_in_place(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return bool(self.packed) and os.path.samestat(
                os.fstat(self.file.fileno()), os.stat(self.path)
            )
        return False

    def extend(self, body: Iterable[Any], size: int, packed: bytes, last: bool) -> None:
        end = self.header.body_end + size
        with archive.saving(self.path), open(self.path, "r+b") as file:
            # A gap for the next draws saves moving the archive out of their way.
            beyond = end + max(len(packed), 0 if last else 2 * size)
            if self.header.archive_start < end:
                self.commit(file, self.header, self.packed, beyond)
            self.commit(file, append(file, self.header, body), packed, beyond)
            if last:
                self.commit(file, self.header, packed, end)

    def commit(self, file: IO[bytes], header: Header, packed: bytes, start: int) -> None:
        """Write the archive at `start`, or after the present one if that is in the way."""
        if start + len(packed) > self.header.archive_start:
            start = max(start, self.header.end)
        saves = self.header.saves + 1
        header = replace(header, archive_start=start, archive_size=len(packed), saves=saves)
        for place, content in (start, packed), (0, header.encode()):
            file.seek(place)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self.header, self.packed = header, packed
        file.truncate(header.end)


def write(path: FilePath, body: Iterable[Any], packed: bytes) -> Header:
    """A new file, in place of any old one."""
    with archive.replacing(path) as file:
        header = append(file, Header(), body)
        header = replace(header, archive_start=header.body_end, archive_size=len(packed))
        file.write(packed)
        file.seek(0)
        file.write(header.encode())
    return header


def chunks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    while start < end:
        if not (chunk := os.pread(file.fileno(), min(READ_SIZE, end - start), start)):
            raise ValueError("it is cut short")
        start += len(chunk)
        yield chunk


def append(file: IO[bytes], header: Header, body: Iterable[Any]) -> Header:
    size, checksum = header.body_size, header.body_checksum
    file.seek(header.body_end)
    for chunk in body:
        size, checksum = size + file.write(chunk), zlib.crc32(chunk, checksum)
    return replace(header, body_size=size, body_checksum=checksum)
