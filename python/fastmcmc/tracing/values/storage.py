"""The contents of an array that has views, or is assigned to."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np

from fastmcmc.tracing import graph
from fastmcmc.tracing.graph import Value


class Storage:
    """For each element, the node that last wrote it and its place in that node.

    So reading or writing a few elements takes a time that does not grow with the array.
    """

    def __init__(self, contents: Value, born: int, buffer: Any = None) -> None:
        self.shape = graph.shape_of(contents)
        self.born = born
        self.buffer = buffer  # if it is an outside array, the record of its use
        self.frozen: BaseException | None = None  # what a write must raise
        self._whole: Value | None = None if buffer else contents
        self._sources: list[Value] = [contents]

    @cached_property
    def indices(self) -> np.ndarray:
        return graph.flat_indices(self.shape)

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(self.indices.size, np.intp), self.indices.flatten()

    def read(self, index: Any = None) -> Value:
        """The elements at a flat index, or an array of them; all for None."""
        if index is None:
            if self._whole is None:
                self._whole = self.read(self.indices)
            return self._whole
        is_one = not isinstance(index, np.ndarray)
        if len(self._sources) == 1 and self.buffer is None:
            whole = self._sources[0]
            return graph.element(whole, index) if is_one else graph.take(whole, index)
        sources, offsets = (table[index] for table in self._places)
        if self.buffer is not None:
            self.buffer.read_first[index] |= sources == 0
        if is_one:
            return graph.element(self._sources[sources], int(offsets))
        if index.size == 0:
            return np.zeros(index.shape)
        order = np.argsort(sources, axis=None, kind="stable")
        sources, offsets = sources.ravel()[order], offsets.ravel()[order]
        starts = [0, *(np.flatnonzero(sources[1:] != sources[:-1]) + 1).tolist(), order.size]
        parts = [
            graph.element(self._sources[sources[start]], int(offsets[start]))
            if end - start == 1
            else graph.take(self._sources[sources[start]], offsets[start:end])
            for start, end in itertools.pairwise(starts)
        ]
        return graph.take(graph.concatenate(parts), np.argsort(order).reshape(index.shape))

    def write(self, index: Any, value: Value) -> None:
        """Assign a value that broadcasts to the shape of `index`. The value must never change."""
        if index is None and self.buffer is None:
            same = graph.shape_of(value) == self.shape
            self._whole = value if same else graph.broadcast_to(value, self.shape)
            self._sources = [self._whole]
            self.__dict__.pop("_places", None)
            return
        index = self.indices if index is None else index
        sources, offsets = self._places
        shape = graph.shape_of(value)
        sources[index] = len(self._sources)
        offsets[index] = graph.flat_indices(shape) if shape else 0
        self._sources.append(value)
        self._whole = None
        if self.buffer is not None:
            self.buffer.written[index] = True
