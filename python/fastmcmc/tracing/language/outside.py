"""Everything that existed before the call: read through stand-ins, and never written.

Each read is recorded, so that a change can be noticed later. A function may use an outside slot
(an attribute, a global, an item, part of an array) as scratch space, if it writes the slot before
it reads it: then no call depends on an earlier one. The first run finds those slots, and later
runs start with each of them unusable.
"""

import collections
import hashlib
import operator
import sys
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastmcmc.tracing.errors import Refusal, Restart, Unusable
from fastmcmc.tracing.graph.node import LEAST_SHARED, MAX_ELEMENTS
from fastmcmc.tracing.purity import SCALARS, is_distribution, is_library_object, is_table

MISSING: Any = object()
Slot: TypeAlias = tuple[int, Any]  # the identity of the owner, and the key

_ARRAYS = (np.ndarray, np.recarray, np.memmap)
MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)
_MOST_BUFFERS = 32


def read_cell(cell: CellType, _: str) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def read_builtin(function: Any, name: str) -> Any:
    return function.__builtins__.get(name, MISSING)


def read_item(mapping: Any, key: Any) -> Any:
    return mapping.get(key, MISSING)


def read_member(owner: Any, name: str) -> Any:
    return getattr(owner, name, MISSING)


class Buffer:
    """An outside array that the function writes to, and which of its elements are used how."""

    def __init__(self, original: np.ndarray, copy: np.ndarray) -> None:
        self.original, self.copy = original, copy
        self.read_first = np.zeros(copy.size, dtype=bool)
        self.written = np.zeros(copy.size, dtype=bool)

    def is_unchanged(self) -> bool:
        used = self.read_first.reshape(self.copy.shape)
        return self.original.shape == used.shape and _same(self.original[used], self.copy[used])


class Outside:
    """Large arrays are read in place, unless a `snapshot` must outlast changes to them."""

    def __init__(self, open_buffer: Callable[[Buffer], Any], *, snapshot: bool) -> None:
        self.open_buffer, self.snapshot = open_buffer, snapshot
        self.scratch: set[Slot] = set()
        self.buffers: dict[int, Buffer] = {}  # by the identity of the original
        self.settled = False  # once a path is in use, no more scratch space may turn up
        self.written: dict[Slot, Any] = {}
        self._reads: dict[Slot, tuple[Callable[[Any, Any], Any], Any, Any, Any]] = {}
        self._contents: dict[int, tuple[Any, list[Any], list[Any]]] = {}
        self._arrays: dict[int, tuple[np.ndarray, np.ndarray, Any]] = {}  # original, copy, digest
        self._tables: dict[int, tuple[Any, Any]] = {}
        self._copies: dict[int, Any] = {}
        self._lent: set[int] = set()
        self._originals: dict[int, Any] = {}  # of the mutable copies, by the copy's identity

    def begin(self) -> None:
        """Forget what the last run wrote."""
        if self.written or self.scratch or self.buffers:
            self._copies = {}
        self.written = {}

    def read(self, reader: Callable[[Any, Any], Any], owner: Any, key: Any) -> Any:
        """What the trace sees in a slot; MISSING if it is empty."""
        slot = id(owner), key
        if slot in self.written:
            return self.written[slot]
        if slot in self.scratch:
            raise _carried_over(key)
        record = self._reads.get(slot)
        if record is None:
            record = self._reads[slot] = reader, owner, key, reader(owner, key)
        return self.adopt(record[3])

    def write(self, owner: Any, key: Any, value: Any) -> None:
        slot = id(owner), key
        if id(owner) in self._lent:
            raise Refusal("it changes a container that was made by a function without source")
        if slot not in self.scratch:
            if self.settled:
                raise Refusal(f"it sets {key!r}, outside the call, only for some parameters")
            if slot in self._reads:
                self.written[slot] = value  # so that the next run stops where it is read
                raise _carried_over(key)
        self.written[slot] = value

    def original(self, copy: Any) -> Any:
        """The outside container, array or table that this is the copy of, or None."""
        return self._originals.get(id(copy), (None,))[0]

    def use_as_buffer(self, copy: np.ndarray) -> BaseException:
        """Let later runs write to this array, and give the signal that ends this run."""
        original = self.original(copy)
        if self.settled or len(self.buffers) >= _MOST_BUFFERS or copy.dtype.kind not in "biufc":
            return Refusal("it changes an array that outlives the call")
        if not original.flags.writeable:
            return Refusal("it writes to a read-only array")
        self.buffers[id(original)] = Buffer(original, np.array(copy))
        return Restart()

    def lend(self, container: Any) -> Any:
        """Mark a container as a copy, which must not be changed."""
        self._originals[id(container)] = container, container
        self._lent.add(id(container))
        return container

    def check_writes(self, *, is_finite: bool) -> None:
        """A slot that only some accepted points write to is a record of them, not scratch."""
        if is_finite and not self.written.keys() >= self.scratch:
            raise Refusal("it changes something outside the call only for some parameters")
        for buffer in self.buffers.values():
            if (buffer.read_first & buffer.written).any():
                raise Refusal("it changes an outside array that the next call reads")
            for other, *_ in self._arrays.values():
                if other is not buffer.original and np.may_share_memory(other, buffer.original):
                    raise Refusal("it changes an outside array that shares memory with another")

    def adopt(self, value: Any) -> Any:
        """The trace's own version of an outside value. Objects stay, and are read slot by slot."""
        kind = type(value)
        if kind in SCALARS or kind is FunctionType or kind is ModuleType:
            return value
        known = self._copies.get(id(value))
        if known is not None:
            return known[0]
        if kind in _ARRAYS and value.size > MAX_ELEMENTS:
            copy: Any = Unusable(Refusal(f"an array has more than {MAX_ELEMENTS:,} elements"))
        elif kind in _ARRAYS and not value.dtype.hasobject:
            copy = self._adopt_array(value)
        elif kind is np.ndarray and value.dtype == object:
            self._contents.setdefault(id(value), (value, *_split(value)))
            items = map(self.adopt, self._contents[id(value)][2])
            copy = np.fromiter(items, object).reshape(value.shape)
            copy.flags.writeable = False
        elif kind in MAPPINGS or kind is list or kind is set:
            return self.adopt_container(value)
        elif isinstance(value, tuple) and (kind is tuple or hasattr(kind, "_fields")):
            copy = tuple.__new__(kind, map(self.adopt, value))
        elif isinstance(value, np.ndarray | Iterator | np.void):
            copy = Unusable(Refusal(f"its data include a {kind.__name__}, which is not traced"))
        elif is_table(value):
            if id(value) not in self._tables:
                self._tables[id(value)] = value, value.copy()
            copy = self._without_scratch(value, self._tables[id(value)][1])
            self._originals[id(copy)] = value, copy
        else:
            copy = value
            if is_library_object(value) and not is_distribution(value):
                self._copies[id(value)] = value, value
                self.watch(value)
        self._copies[id(value)] = copy, value
        return copy

    def _without_scratch(self, original: Any, table: Any) -> Any:
        names = [key for owner, key in self.scratch if owner == id(original)]
        return table.drop(columns=names, errors="ignore") if names else table

    def watch(self, owner: Any) -> None:
        """Record all of an object that code outside the interpreter is going to read."""
        state = getattr(owner, "__dict__", {})
        for key, value in list(state.items()):
            is_code = callable(value) and not is_library_object(value)  # a spline may wrap another
            if "random" not in key and "doc" not in key and not is_code:
                self.read(read_item, state, key)
        for kind in type(owner).__mro__:
            for key in vars(kind).get("__slots__", ()):
                self.read(read_member, owner, key)

    def _adopt_array(self, original: np.ndarray) -> Any:
        if id(original) in self.buffers:
            return self.open_buffer(self.buffers[id(original)])
        if id(original) not in self._arrays:
            digest = None
            if type(original) is np.recarray:
                copy: np.ndarray = original.copy("K")
            elif self.snapshot or original.size < LEAST_SHARED or not original.flags.c_contiguous:
                copy = np.array(original)
            else:
                copy = as_strided(original)  # a view whose own views do not lead to the original
                digest = _digest(original)
            copy.flags.writeable = False
            self._arrays[id(original)] = original, copy, digest
            self._originals[id(copy)] = original, copy
        return self._arrays[id(original)][1]

    def adopt_container(self, original: Any) -> Any:
        """For a subclass of `dict`, a plain one with its items."""
        identity = id(original)
        if identity not in self._contents:
            self._contents[identity] = original, *_split(original)
        _, keys, values = self._contents[identity]
        copy: Any = {}
        if type(original) in (*MAPPINGS, list, set):
            copy = original.copy()
            copy.clear()
            self._copies[identity] = copy, original
        self._originals[id(copy)] = original, copy
        items = values if SCALARS.issuperset(map(type, values)) else map(self.adopt, values)
        if isinstance(copy, list):
            copy += items
        else:
            copy.update(zip(keys, items, strict=True) if isinstance(copy, dict) else items)
        for owner, key in self.scratch:
            if owner == identity:
                copy[key] = Unusable(_carried_over(key))
        return copy

    def has_changed(self) -> bool:
        """Whether anything that was read is now different."""
        for slot, (reader, owner, key, value) in self._reads.items():
            if (
                reader(owner, key) is not value
                and not _equal(reader(owner, key), value)
                and slot not in self.scratch
            ):
                return True
        for identity, (original, keys, values) in self._contents.items():
            now_keys, now = _split(original)
            if len(now) != len(values) or now_keys != keys:
                return True
            if not all(map(operator.is_, now, values)) and not all(
                _equal(new, old) or (identity, key) in self.scratch
                for key, new, old in zip(keys or range(len(now)), now, values, strict=True)
            ):
                return True
        for identity, (original, copy, digest) in self._arrays.items():
            if identity in self.buffers:
                is_unchanged = self.buffers[identity].is_unchanged()
            else:
                is_unchanged = _digest(original) == digest if digest else _same(original, copy)
            if not is_unchanged:
                return True
        return not all(
            _same_table(self._without_scratch(now, now), self._without_scratch(now, before))
            for now, before in self._tables.values()
        )


def _carried_over(key: Any) -> Refusal:
    name = repr(key) if isinstance(key, str) else f"the item [{key!r}]"
    return Refusal(f"{name} outlives the call, and is both read and changed by it")


def _split(container: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(container, dict):
        base = collections.OrderedDict if type(container) is collections.OrderedDict else dict
        return list(base.keys(container)), list(base.values(container))
    return [], list(container.flat if isinstance(container, np.ndarray) else container)


def _equal(new: Any, old: Any) -> bool:
    return new is old or (type(new) is type(old) and type(old) in SCALARS and new == old)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    """To the last bit, so that a NaN equals itself."""
    if a.dtype.names and a.dtype == b.dtype:  # a copy leaves out what lies between the fields
        return all(_same(a[name], b[name]) for name in a.dtype.names)
    return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()


def _digest(array: np.ndarray) -> Any:
    """For an array that has no copy. No two inputs with the same SHA-256 are known."""
    content = hashlib.sha256(array.ravel().view(np.uint8).data).digest()
    return array.shape, array.dtype, array.strides, content


def _same_table(now: Any, before: Any) -> bool:
    if isinstance(now, sys.modules["pandas"].Series) and now.name != before.name:
        return False
    return bool(now.equals(before))
