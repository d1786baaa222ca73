"""Independent random streams derived from one seed, so that no simulation step affects another's draws."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class RandomStream(IntEnum):
    """Spawn key of each simulation step. Changing a value changes the output for every seed."""

    GENOME = 0
    CHROMOSOME = 1
    CAUSAL_SELECTION = 2
    ASCERTAINMENT = 4
    NOISE = 5
    MISSING_GENOTYPES = 6
    PATHWAYS = 7
    IMPUTATION = 8


def make_generator(seed: int, stream: RandomStream, substream_index: int = 0) -> np.random.Generator:
    """Return the generator of `stream`; `substream_index` distinguishes chromosomes or replicates."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, substream_index)))


def draw_random_keys(rng: np.random.Generator, shape: int | tuple[int, ...]) -> NDArray[np.uint64]:
    """Return uniformly distributed 64-bit words."""
    return rng.integers(1 << 64, size=shape, dtype=np.uint64)
