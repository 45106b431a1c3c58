"""Where each named quantity sits in a flat vector."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmcmc.arguments import Array


@dataclass(frozen=True)
class Layout:
    """Named scalars and arrays, laid end to end in C order.

    `is_dict` says that the user's function takes them as a dict, not as the flat vector. In a
    dict, those in `integers` have an integer type.
    """

    shapes: Mapping[str, tuple[int, ...]]
    is_dict: bool = False
    integers: frozenset[str] = frozenset()

    @cached_property
    def slices(self) -> dict[str, slice]:
        slices, start = {}, 0
        for name, shape in self.shapes.items():
            slices[name] = slice(start, start := start + math.prod(shape))
        return slices

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    @cached_property
    def labels(self) -> list[str]:
        """A name for each element, such as `sigma` or `beta[0, 2]`."""
        return [
            f"{name}{list(index) or ''}"
            for name, shape in self.shapes.items()
            for index in np.ndindex(shape)
        ]

    @property
    def parts(self) -> list[tuple[Any, ...]] | None:
        """As the core's `FunctionTarget` takes it."""
        parts = [
            (name, part.start, part.stop, self.shapes[name], name in self.integers)
            for name, part in self.slices.items()
        ]
        return parts if self.is_dict else None

    def select(self, vectors: Array, name: str) -> Any:
        """One quantity from flat vectors along the last axis; a NumPy scalar where it is one."""
        part = vectors[..., self.slices[name]].reshape(vectors.shape[:-1] + self.shapes[name])
        return (part.astype(np.int64) if name in self.integers else part)[()]

    def unpack(self, vectors: Array) -> Any:
        """Flat vectors in the form that the user's function takes."""
        if not self.is_dict:
            return vectors
        return {name: self.select(vectors, name) for name in self.shapes}

    def pack(self, values: Mapping[str, Any]) -> Array:
        """The flat vector of one value for each name."""
        if values.keys() != self.shapes.keys():
            raise ValueError(f"expected values for {list(self.shapes)}, got {list(values)}")
        vector = np.empty(self.size)
        for name, shape in self.shapes.items():
            if np.shape(values[name]) != shape:
                raise ValueError(f"{name} must have shape {shape}, got {np.shape(values[name])}")
            vector[self.slices[name]] = np.ravel(values[name])
        return vector

    def describe(self, vector: Array, most: int = 12) -> str:
        """A point, for a message."""
        pairs = zip(self.labels[:most], vector, strict=False)  # a row may go on past its point
        return ", ".join(
            [f"{label}={float(x)!r}" for label, x in pairs] + ["..."] * (self.size > most)
        )
