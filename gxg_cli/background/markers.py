"""The fixed sample of variants on which inflation and scale factors are estimated, and their terms."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING, UNPLACED, GenotypeSource, VariantTable
from gxg_cli.data.genotype_values import GenotypeValues, read_genotype_values, standardize_genotypes

CANDIDATE_COUNT = 16_384
MIN_ALLELE_FREQUENCY = 0.05
MAX_LINKAGE_BP = 10_000_000


def sample_markers(variants: VariantTable, max_count: int) -> NDArray[np.intp]:
    """Return the indices of up to `max_count` common variants, in a fixed random order."""
    candidate_count = min(len(variants), CANDIDATE_COUNT)
    candidates = np.random.default_rng(0).choice(len(variants), candidate_count, replace=False)
    counts = variants.genotype_counts[candidates]
    called_counts, allele_counts = counts.sum(axis=1), counts @ np.arange(3)
    minor_allele_counts = np.minimum(allele_counts, 2 * called_counts - allele_counts)
    is_common = minor_allele_counts >= 2 * MIN_ALLELE_FREQUENCY * called_counts.max(initial=0)
    return candidates[is_common & (counts.max(axis=1) < called_counts)][:max_count]


def read_standardized_markers(
    variants: VariantTable, genotypes: GenotypeSource, markers: NDArray[np.intp]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the standardized values of `markers`, with 0 for a missing call, and the mask of calls."""
    values = read_genotype_values(genotypes, markers)
    return standardize_genotypes(values, variants, markers), values != MISSING


def compute_class_terms(values: GenotypeValues) -> NDArray[np.float32]:
    """Return x(2 - x) and x(x - 1)/2 along a new first axis, with 0 for a missing call.

    For hard calls they indicate heterozygotes and A1 homozygotes. Together they span x and x².
    """
    x = np.maximum(values, 0).astype(np.float32, copy=False)
    return np.stack([x * (2 - x), x * (x - 1) / 2])


def are_unlinked(
    variants: VariantTable, first: NDArray[np.intp], second: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Return whether the variants `first` and `second` are unplaced or more than MAX_LINKAGE_BP apart."""
    return (
        (variants.chromosome_codes[first] != variants.chromosome_codes[second])
        | (variants.chromosome_codes[first] == UNPLACED)
        | (np.abs(variants.positions[first] - variants.positions[second]) > MAX_LINKAGE_BP)
    )
