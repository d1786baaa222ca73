"""Detection of pairs in stronger LD than their map positions allow, as with a mismapped probe."""

from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.chromosomes import UNKNOWN_CHROMOSOME
from gxg_cli.data.cohort import MISSING, TraitCohort
from gxg_cli.data.genotype_values import GenotypeValues, read_genotype_values
from gxg_cli.pairs.clumps import split_into_read_blocks

MIN_MISMAPPED_R2 = 0.2
UNLINKED_TAIL_PROBABILITY = 1e-3
REFERENCE_VARIANT_COUNT = 512
MAX_SAMPLE_COUNT = 5000  # Enough to estimate an r² of 0.2 to within about 0.01.
MIN_CALLED_COUNT = 10
MIN_REVERSAL_Z_SCORE = 1.645


def compute_r2_matrix(first: GenotypeValues, second: GenotypeValues) -> NDArray[np.float64]:
    """Return r² (..., first variants, second variants) of values (..., variants, samples).

    Each pair uses the samples called at both variants. r² is 0 if they are too few, or a variant is constant.
    """
    x_called, z_called = ((calls != MISSING).astype(np.float64) for calls in (first, second.mT))
    x, z = first * x_called, second.mT * z_called
    counts, x_sums, z_sums = x_called @ z_called, x @ z_called, x_called @ z
    variances = (counts * (x**2 @ z_called) - x_sums**2) * (counts * (x_called @ z**2) - z_sums**2)
    return (counts >= MIN_CALLED_COUNT) * (counts * (x @ z) - x_sums * z_sums) ** 2 / variances.clip(1)


class MismappingDetector:
    """Compares r² with MIN_MISMAPPED_R2, and with the r² between the cohort's chromosomes.

    For a binary trait, r² is the smaller of those in the controls and in all samples. A true interaction
    correlates its loci in the controls if cases are common, and in all samples if cases are oversampled.
    """

    def __init__(self, cohort: TraitCohort) -> None:
        self._cohort = cohort
        groups = [np.flatnonzero(cohort.trait == 0)] if cohort.is_binary else []
        self._sample_groups = [
            np.sort(np.random.default_rng(0).permutation(indices)[:MAX_SAMPLE_COUNT])
            for indices in [*groups, np.arange(cohort.sample_count)]
        ]
        self._samples = self._sample_groups[0]
        self._limits: dict[tuple[frozenset[str], int], float] = {}

    def flag_pairs(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether r² is excessive, for each of `pairs` (pairs, 2)."""
        r2 = np.zeros(len(pairs))
        for block in split_into_read_blocks(np.arange(len(pairs)), self._cohort.genotypes):
            first, second = (self._read_values(indices)[:, None] for indices in pairs[block].T)
            r2[block] = self._compute_min_r2(first, second).ravel()
        flags = r2 > MIN_MISMAPPED_R2
        for index in np.flatnonzero(flags):
            flags[index] = self._is_mismapped(pairs[index], r2[index], pair_count=1)
        return flags

    def flag_genes(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> bool:
        """Return whether the largest r² between two sets of variant indices is excessive for so many."""
        r2 = self._compute_min_r2(self._read_values(first), self._read_values(second))
        row, column = np.unravel_index(r2.argmax(), r2.shape)
        largest = r2.max() - 2 * np.log(r2.size) / len(self._samples)
        pair = np.array([first[row], second[column]])
        return bool(largest > MIN_MISMAPPED_R2 and self._is_mismapped(pair, r2.max(), r2.size))

    def _is_mismapped(self, pair: NDArray[np.int64], r2: float, pair_count: int) -> bool:
        return r2 > self._compute_unlinked_limit(pair, pair_count) and not self._is_reversed_by_trait(pair)

    def _is_reversed_by_trait(self, pair: NDArray[np.int64]) -> bool:
        """Return whether the correlation of `pair` changes sign given a quantitative trait.

        Genotyping only the trait's extremes correlates two unlinked causal loci, and conditioning on the
        trait reverses that. Two tags of one locus keep their sign.
        """
        if self._cohort.is_binary:
            return False
        values = self._read_values(pair)
        is_called = (values != MISSING).all(axis=0)
        covariance = np.cov(values[:, is_called], self._cohort.trait[is_called])
        partial = covariance[:2, :2] * covariance[2, 2] - np.outer(covariance[2, :2], covariance[2, :2])
        standard_error = np.sqrt(abs(partial[0, 0] * partial[1, 1]) / is_called.sum())
        return bool(np.sign(covariance[0, 1]) * partial[0, 1] < -MIN_REVERSAL_Z_SCORE * standard_error)

    def _read_values(self, variant_indices: NDArray[np.int64]) -> GenotypeValues:
        return read_genotype_values(self._cohort.genotypes, variant_indices)

    def _compute_min_r2(self, first: GenotypeValues, second: GenotypeValues) -> NDArray[np.float64]:
        """Return the elementwise minimum of `compute_r2_matrix` over the sample groups."""
        matrices = (compute_r2_matrix(first[..., group], second[..., group]) for group in self._sample_groups)
        return reduce(np.minimum, matrices)

    @cached_property
    def _reference(self) -> tuple[NDArray[np.str_], NDArray[np.float64]]:
        """The chromosomes and r² matrix of evenly spaced variants of the whole genome."""
        variants, genotypes = self._cohort.load_autosomal_genotypes()
        chromosomes = variants.labels["CHROM"].to_numpy().astype(str)
        indices = np.flatnonzero(chromosomes != UNKNOWN_CHROMOSOME)
        indices = indices[:: max(1, -(-len(indices) // REFERENCE_VARIANT_COUNT))]
        blocks = [
            read_genotype_values(genotypes, block)[:, self._samples]
            for block in split_into_read_blocks(indices, genotypes)
        ]
        calls = np.vstack([np.empty((0, len(self._samples)), dtype=np.int8), *blocks], dtype=np.float32)
        return chromosomes[indices], compute_r2_matrix(calls, calls)

    def _compute_unlinked_limit(self, pair: NDArray[np.int64], pair_count: int) -> float:
        """Return the r² that the largest of `pair_count` unlinked pairs seldom exceeds; 0 without any.

        The combination of `pair`'s own two chromosomes is excluded: a whole segment may be mismapped.
        """
        key = frozenset(self._cohort.variants.labels["CHROM"][pair]), pair_count
        if key not in self._limits:
            chromosomes, r2 = self._reference
            is_own = np.isin(chromosomes, list(key[0]))
            is_unlinked = (chromosomes[:, None] < chromosomes) & ~(is_own[:, None] & is_own)
            quantile = 1 - UNLINKED_TAIL_PROBABILITY / pair_count
            self._limits[key] = float(np.quantile(r2[is_unlinked], quantile)) if is_unlinked.any() else 0.0
        return self._limits[key]
