"""Class sums for a categorical covariate, in time that does not grow with its number of levels."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_kernel


@compile_kernel
def _accumulate_level_sums(
    calls: NDArray[np.int8],
    levels: NDArray[np.uint32],
    values: NDArray[np.float32],
    sums: NDArray[np.float32],
) -> None:
    """Add to `sums` (variants, levels, 4) by the low two bits of each call, which are 3 if it is missing."""
    for variant in range(len(calls)):
        for sample in range(len(levels)):
            sums[variant, levels[sample], np.uint8(calls[variant, sample]) & np.uint8(3)] += values[sample]


class LevelSummer:
    """Like a `ClassSummer` of `values` times an orthonormal basis of the contrasts between levels.

    The sums are coordinates in a redundant basis, with one for each level. Their norms are the same.
    """

    def __init__(self, level_indices: NDArray[np.intp], values: NDArray[np.float64]) -> None:
        self._levels, self._values = level_indices.astype(np.uint32), values.astype(np.float32)
        self._sizes = np.bincount(level_indices).astype(np.float32)[:, None, None]

    def compute_sums(self, calls: NDArray[np.int8]) -> NDArray[np.float32]:
        """Return the sums (levels, 3, variants) over the heterozygous, A1 homozygous and missing calls."""
        all_sums = np.zeros((len(calls), len(self._sizes), 4), dtype=np.float32)
        _accumulate_level_sums(calls, self._levels, self._values, all_sums)
        sums = all_sums[:, :, 1:].transpose(1, 2, 0)
        centered = sums - self._sizes / len(self._levels) * sums.sum(axis=0)
        return np.asarray(centered / np.sqrt(self._sizes.clip(1)), np.float32)
