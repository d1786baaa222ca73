"""The profiles of variants, computed once although a variant occurs in many tiles."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cached_genotypes import convert_to_slice, view_genotype_values
from gxg_cli.data.cohort import GenotypeSource
from gxg_cli.pairs.prefilter.bit_plane.covariate_products import CovariateProductDetector
from gxg_cli.pairs.prefilter.bit_plane.profiles import PROFILE_SIZE, TraitProfile
from gxg_cli.pairs.prefilter.matrix.blocks import iter_slices

READ_GENOTYPE_COUNT = 1 << 22
MAX_READ_VARIANT_COUNT = 4096


def count_read_variants(sample_count: int, multiple: int) -> int:
    """Return the number of variants to read at a time, which is a positive multiple of `multiple`."""
    return max(1, min(READ_GENOTYPE_COUNT // sample_count, MAX_READ_VARIANT_COUNT) // multiple) * multiple


class ProfileCache:
    """Profiles by variant index. Threads may compute the same profile twice, with the same result.

    Attributes
    ----------
    profiles
        Shape (PROFILE_SIZE, variant_count). Valid for the variants that have been read.
    is_flagged
        The result of `CovariateProductDetector.flag_variants`, for the same variants.
    """

    def __init__(
        self,
        genotypes: GenotypeSource,
        trait: TraitProfile,
        detector: CovariateProductDetector | None,
        is_additive: bool,
    ) -> None:
        self._genotypes, self._trait, self._detector = genotypes, trait, detector
        self._is_additive = is_additive
        self.profiles = np.zeros((PROFILE_SIZE, genotypes.variant_count), dtype=np.float32)
        self.is_flagged, self._is_cached = np.zeros((2, genotypes.variant_count), dtype=np.bool_)

    def read_variants(self, indices: NDArray[np.int64]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        """Return the calls (variants, samples), which may be a view, and their profiles."""
        calls = view_genotype_values(self._genotypes, indices, as_hard_calls=True)
        if self._is_cached[indices].all():
            return calls, self.profiles.take(indices, axis=1)
        class_sums = self._trait.compute_class_sums(calls)
        profiles = self._trait.compute_variant_profiles(calls, class_sums, self._is_additive)
        self.profiles[:, convert_to_slice(indices)] = profiles
        if self._detector is not None:
            self.is_flagged[indices] = self._detector.flag_variants(class_sums)
        self._is_cached[indices] = True
        return calls, profiles

    def load_profiles(self, indices: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the profiles (PROFILE_SIZE, variants), reading only the variants that are not cached."""
        uncached = indices[~self._is_cached[indices]]
        for rows in iter_slices(len(uncached), count_read_variants(self._genotypes.sample_count, 16)):
            self.read_variants(uncached[rows])
        return self.profiles.take(indices, axis=1)
