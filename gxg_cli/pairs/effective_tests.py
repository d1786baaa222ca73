"""The effective number of pair tests under linkage disequilibrium, from Hunter's bound.

Let r be a variant's largest absolute correlation with the WINDOW_SIZE variants before it, and z the two-sided
Bonferroni quantile. The probability that its statistic exceeds z while that neighbor's does not is, relative
to an independent test, 2·T(z, √((1 - r)/(1 + r))) / Φ(-z), where T is Owen's function. The mean of this ratio
over the anchors, times its mean over the partners, scales the number of pairs.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.data.cohort import GenotypeSource
from gxg_cli.data.genotype_values import center_genotypes, read_genotype_values
from gxg_cli.pairs.clumps import split_into_read_blocks
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.runtime.threads import map_on_threads

WINDOW_SIZE = 100
BLOCK_SIZE = 200
MAX_SAMPLE_COUNT = 5000


def compute_max_correlations(
    genotypes: GenotypeSource, variant_indices: NDArray[np.int64], thread_count: int = 1
) -> NDArray[np.float64]:
    """Return each variant's largest |r| with the WINDOW_SIZE before it in `variant_indices`; 0 for the first.

    The result does not depend on the trait.
    """
    samples = slice(None, None, math.ceil(genotypes.sample_count / MAX_SAMPLE_COUNT))

    def correlate_block(start: int) -> NDArray[np.float64]:
        window_start = max(0, start - WINDOW_SIZE)
        blocks = split_into_read_blocks(variant_indices[window_start : start + BLOCK_SIZE], genotypes)
        centered = [center_genotypes(read_genotype_values(genotypes, block)[:, samples]) for block in blocks]
        vectors = np.vstack(centered, dtype=np.float64)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)
        offset = start - window_start
        correlations = np.abs(vectors[offset:] @ vectors.T)
        return np.triu(np.tril(correlations, offset - 1), offset - WINDOW_SIZE).max(axis=1).clip(0, 1)

    starts = range(0, len(variant_indices), BLOCK_SIZE)
    return np.concatenate([np.empty(0), *map_on_threads(correlate_block, starts, thread_count)])


def compute_effective_fraction(max_correlations: NDArray[np.float64], threshold: float) -> float:
    """Return the effective over the actual number of variants, for tests at the P value `threshold`."""
    z = -special.ndtri(threshold / 2)
    probabilities = 2 * special.owens_t(z, np.sqrt((1 - max_correlations) / (1 + max_correlations)))
    return float(probabilities.mean() / (threshold / 2))


def estimate_effective_test_count(
    genotypes: GenotypeSource, pairs: PairSet, alpha: float, thread_count: int = 1
) -> int:
    """Return the effective number of tests among `pairs`, at most their actual number."""
    if not pairs.test_count:
        return 0

    def compute_fraction(variant_indices: NDArray[np.int64]) -> float:
        in_map_order = variant_indices[np.argsort(pairs.genome_positions[variant_indices], kind="stable")]
        correlations = compute_max_correlations(genotypes, in_map_order, thread_count)
        return compute_effective_fraction(correlations, alpha / pairs.test_count)

    partner_fraction = compute_fraction(pairs.partners)
    is_symmetric = np.array_equal(pairs.anchors, pairs.partners)
    anchor_fraction = partner_fraction if is_symmetric else compute_fraction(pairs.anchors)
    return min(pairs.test_count, math.ceil(pairs.test_count * anchor_fraction * partner_fraction))
