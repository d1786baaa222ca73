"""The arrangement of the samples in blocks, over which sums fit in 8 bits, and segments, for 16 bits.

A slot holds a sample and its residual. A sample with a large residual is divided among several slots, and
slots are distributed so that all blocks of one sign have about the same Σ|r|.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

GROUP_SIZE = 5  # Slots whose genotypes form one index of a table.
BLOCK_GROUP_COUNT = 8
BLOCK_SIZE = GROUP_SIZE * BLOCK_GROUP_COUNT
MAX_SEGMENT_BLOCK_COUNT = 256
MAX_RELATIVE_RESIDUAL = 3.5  # In one slot, relative to the mean of the residuals of that sign.
DITHER_SEED = 0


class SampleLayout(NamedTuple):
    """Arrays with one element for each slot or segment. The residuals of a segment have one sign."""

    samples: Any  # int32. An unused slot has sample 0 and residual 0.
    residuals: Any  # float32: r/√n, divided by the sample's slot count.
    dithers: (
        Any  # float32, uniform in [0, 1). They make the errors of rounding down independent, with mean 0.
    )
    segment_starts: Any  # int64 (segments + 1,), in blocks.
    correlation_multipliers: Any  # float32 (segments,): of the segment's score in the estimated correlation.

    @classmethod
    def from_residuals(
        cls, residuals: NDArray[np.float64], positive_multiplier: float, negative_multiplier: float
    ) -> SampleLayout:
        """Return the layout of `residuals`, which have both signs. The multipliers are `ScaledTrait`'s."""
        samples, values, segment_sizes, multipliers = [], [], [], []
        for is_member, multiplier in (
            (residuals > 0, positive_multiplier),
            (residuals < 0, negative_multiplier),
        ):
            members = np.flatnonzero(is_member)
            slot_counts = np.ceil(residuals[members] / (MAX_RELATIVE_RESIDUAL * residuals[members].mean()))
            slot_values = residuals[members] / slot_counts
            order = np.argsort(-np.abs(slot_values), kind="stable")
            slots = np.repeat(order, slot_counts[order].astype(np.intp))
            padding = 0, -len(slots) % BLOCK_SIZE
            samples.append(np.pad(members[slots], padding).reshape(BLOCK_SIZE, -1).T)
            values.append(np.pad(slot_values[slots], padding).reshape(BLOCK_SIZE, -1).T)
            block_count = len(samples[-1])
            for start in range(0, block_count, MAX_SEGMENT_BLOCK_COUNT):
                segment_sizes.append(min(MAX_SEGMENT_BLOCK_COUNT, block_count - start))
                multipliers.append(multiplier)
        slot_residuals = np.vstack(values).ravel() / np.sqrt(len(residuals))
        return cls(
            np.vstack(samples).ravel().astype(np.int32),
            slot_residuals.astype(np.float32),
            np.random.default_rng(DITHER_SEED).random(len(slot_residuals), dtype=np.float32),
            np.cumsum([0, *segment_sizes]),
            np.array(multipliers, dtype=np.float32),
        )
