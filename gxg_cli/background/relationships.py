"""Genomic relationships from a cohort's own genotypes, at a cost that is bounded in the variant count."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.eigendecomposition import (
    TILE_SIZE,
    RelationshipEigendecomposition,
    decompose_features,
    decompose_matrix,
    iter_tiles,
)
from gxg_cli.data.cohort import MISSING, UNPLACED, GenotypeSource, VariantTable
from gxg_cli.data.genotype_values import read_genotype_values, round_dosages
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.threads import map_on_threads

MAX_VARIANT_COUNT = 131_072
MAX_RANK = 8192  # The largest matrix to decompose.
MAX_FEATURE_COUNT = 32_768
MIN_VARIANT_COUNT = 500
MIN_LOCUS_COUNT = 100
LOCUS_BP = 1_000_000
CALLS_PER_READ = 1 << 21
# Ratios of a sample's call count to the largest. Below the first, samples are scaled by their call counts.
MIN_UNSCALED_CALL_RATIO = 0.8
MIN_SCALED_CALL_RATIO = 0.05  # Limits the rounding error of scaling int8 values.
BASE_MEMORY_BYTES = 200 << 20


def has_enough_markers(variants: VariantTable) -> bool:
    """Return whether `variants` suffice to estimate relationships, unlike a candidate-gene panel."""
    if len(variants) >= MIN_VARIANT_COUNT:
        return True
    is_placed = variants.chromosome_codes != UNPLACED
    loci = set(
        zip(variants.chromosome_codes[is_placed], variants.positions[is_placed] // LOCUS_BP, strict=True)
    )
    return len(loci) + int((~is_placed).sum()) >= MIN_LOCUS_COUNT


def decompose_genomic_relationships(
    variants: VariantTable, genotypes: GenotypeSource, resources: Resources
) -> RelationshipEigendecomposition:
    """Decompose the centered relationship matrix (VanRaden's first) of mean-imputed genotypes."""
    sample_count = genotypes.sample_count
    feature_count = min(len(variants), MAX_FEATURE_COUNT if sample_count <= MAX_RANK else MAX_RANK)
    rank = min(sample_count, feature_count)
    product_bytes = 4 * rank**2 + 8 * TILE_SIZE * rank * (resources.thread_count + 1)
    required_bytes = feature_count * sample_count + max(
        _estimate_decomposition_bytes(sample_count, rank), product_bytes
    )
    resources.check_memory(BASE_MEMORY_BYTES + required_bytes, "The polygenic model")
    return decompose_features(
        sketch_genotypes(variants, genotypes, feature_count, resources.thread_count), resources.thread_count
    )


def decompose_supplied_relationships(
    matrix: NDArray[np.floating], resources: Resources
) -> RelationshipEigendecomposition:
    """Decompose the user's relationship `matrix`, without modifying it."""
    required_bytes = matrix.nbytes + _estimate_decomposition_bytes(len(matrix), len(matrix))
    resources.check_memory(BASE_MEMORY_BYTES + required_bytes, "The polygenic model")
    return decompose_matrix(matrix.astype(np.float32, order="C"))


def _estimate_decomposition_bytes(sample_count: int, rank: int) -> int:
    """Return the size of LAPACK's three float32 matrices, and a fourth for the family component."""
    return 16 * sample_count**2 if sample_count <= MAX_RANK else 12 * rank**2


def sketch_genotypes(
    variants: VariantTable, genotypes: GenotypeSource, feature_count: int, thread_count: int
) -> NDArray[np.int8]:
    """Return a count sketch (feature_count, sample_count): sums of centered variants with random signs.

    Each variant is in one row. The cross terms of a row's outer product have mean zero, so the rows estimate
    the relationship matrix without bias, and exactly if each has one variant. A subset of `feature_count`
    variants would cost the same, but the model would absorb only their effects, and no single scale factor
    would suit both them and the others. Dosages are rounded to the resolution of int8.

    If call counts differ widely, each sample is divided by the square root of its count. Otherwise the
    diagonal would follow the call rate, and REML would estimate a difference in variance as heritability.
    """
    rng = np.random.default_rng(0)
    selected = rng.permutation(len(variants))[:MAX_VARIANT_COUNT]
    layers = [np.sort(selected[part]) for part in iter_tiles(len(selected), feature_count)]
    unit = np.iinfo(np.int8).max // (2 * len(layers))  # The largest value of one allele that cannot overflow.
    signs = rng.choice(np.array([-1, 1], dtype=np.int8), size=(len(variants), 1))
    means = variants.dosage_means
    if means is None:
        means = variants.genotype_counts @ np.arange(3) / np.maximum(variants.genotype_counts.sum(axis=1), 1)
    centers = np.rint(unit * means).astype(np.int8)[:, None]
    features = np.zeros((feature_count, genotypes.sample_count), dtype=np.int8)

    def fill_rows(rows: slice) -> NDArray[np.int64]:
        call_counts = np.zeros(genotypes.sample_count, dtype=np.int64)
        for layer in layers:
            indices = layer[rows]
            if len(indices):
                values = read_genotype_values(genotypes, indices)
                is_called = values != MISSING
                call_counts += is_called.sum(axis=0)
                centered = (
                    round_dosages(np.maximum(values, 0) * np.int8(unit)) - centers[indices]
                ) * is_called
                features[rows][: len(indices)] += centered * signs[indices]
        return call_counts

    blocks = list(iter_tiles(feature_count, max(1, CALLS_PER_READ // genotypes.sample_count)))
    call_counts = sum(map_on_threads(fill_rows, blocks, thread_count), np.zeros(genotypes.sample_count))
    if call_counts.min() < MIN_UNSCALED_CALL_RATIO * call_counts.max():
        call_counts = np.maximum(call_counts, MIN_SCALED_CALL_RATIO * call_counts.max())
        scales = np.sqrt(call_counts.min() / call_counts).astype(np.float32)
        for rows in blocks:
            features[rows] = np.rint(features[rows] * scales)
    return features
