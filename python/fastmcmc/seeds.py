"""From a user's `seed` to independent random streams."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence
from numpy.typing import NDArray

Seed: TypeAlias = int | Sequence[int] | SeedSequence | BitGenerator | Generator | RandomState | None


def private_sequence(seed: Seed) -> SeedSequence:
    """A sequence that only the caller spawns from.

    Spawning from the user's own object would count its children, and so ignore a restored
    generator state and give other draws each time the same `SeedSequence` is passed.
    """
    source = seed if isinstance(seed, RandomState) else np.random.default_rng(seed)
    return SeedSequence(int.from_bytes(source.bytes(16), "little"))


def spawn_streams(sequence: SeedSequence, count: int) -> NDArray[np.uint64]:
    """`count` new streams for the core, one to a row."""
    streams = np.ones((count, 4), dtype=np.uint64)
    streams[:, :3] = sequence.spawn(1)[0].generate_state(3 * count, np.uint64).reshape(count, 3)
    return streams


def as_generator(seed: Seed) -> Generator:
    """A Generator to draw from directly. The user's own is used as it is, and so advances."""
    return np.random.default_rng(private_sequence(seed) if isinstance(seed, RandomState) else seed)
