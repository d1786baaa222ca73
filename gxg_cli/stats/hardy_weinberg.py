"""The exact test of Hardy-Weinberg equilibrium (Wigginton, Cutler and Abecasis 2005).

Given n samples and r copies of the minor allele, the probability of h heterozygotes is

    n! r! (2n - r)! 2^h / ((2n)! ((r - h)/2)! h! (n - (r + h)/2)!)

and P is the sum over all h whose probability is at most that of the observed count.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

TERM_BATCH_SIZE = 1 << 18
TIE_TOLERANCE = 1e-7  # Log probabilities that differ by less than this are treated as equal.


def find_hardy_weinberg_violations(
    genotype_counts: NDArray[np.integer], p_threshold: float
) -> NDArray[np.bool]:
    """Return a mask of the variants with P below `p_threshold`, from counts of shape (variant_count, 3).

    P is between the observed term and that term multiplied by the number of terms. The sum is computed only
    for the variants that these bounds leave undecided.
    """
    if p_threshold <= 0 or not len(genotype_counts):
        return np.zeros(len(genotype_counts), bool)
    sample_counts, het_counts = genotype_counts.sum(axis=1), genotype_counts[:, 1].astype(np.int64)
    minor_counts = het_counts + 2 * np.minimum(genotype_counts[:, 0], genotype_counts[:, 2])
    log_factorials = special.gammaln(np.arange(2 * sample_counts.max() + 1) + 1.0)
    log_observed = _compute_log_probability(sample_counts, minor_counts, het_counts, log_factorials)
    log_threshold = np.log(p_threshold) - TIE_TOLERANCE
    is_significant = log_observed + np.log(minor_counts // 2 + 1) < log_threshold
    pending_indices = np.flatnonzero(~is_significant & (log_observed < log_threshold))

    # Terms are negligible beyond `radii` steps of two heterozygotes from the observed count.
    expected_het_counts = minor_counts * (1 - minor_counts / np.maximum(2 * sample_counts, 1))
    margins = 3 * minor_counts / np.sqrt(np.maximum(sample_counts, 1))
    radii = (np.abs(het_counts - expected_het_counts) + margins + 15).astype(np.int64)
    pending_indices = pending_indices[np.argsort(-radii[pending_indices], kind="stable")]
    while len(pending_indices):
        max_radius = radii[pending_indices[0]]
        offsets = np.arange(-max_radius, max_radius + 1)
        batch, pending_indices = np.split(pending_indices, [max(1, TERM_BATCH_SIZE // len(offsets))])
        het_grid = het_counts[batch, None] + 2 * offsets
        is_valid = (het_grid >= 0) & (het_grid <= minor_counts[batch, None])
        het_grid = np.where(is_valid, het_grid, het_counts[batch, None])
        log_ratios = _compute_log_probability(
            sample_counts[batch, None], minor_counts[batch, None], het_grid, log_factorials
        )
        log_ratios -= log_observed[batch, None]
        terms = np.exp(np.minimum(log_ratios, 0)) * (is_valid & (log_ratios < TIE_TOLERANCE))
        is_significant[batch] = log_observed[batch] + np.log(terms.sum(axis=1)) < log_threshold
    return is_significant


def _compute_log_probability(
    n: NDArray[np.integer],
    r: NDArray[np.integer],
    h: NDArray[np.integer],
    log_factorials: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the log of the formula in the module docstring."""
    log_numerator = log_factorials[n] + log_factorials[r] + log_factorials[2 * n - r]
    minor_hom_counts = (r - h) // 2
    log_genotype_factorials = (
        log_factorials[minor_hom_counts] + log_factorials[h] + log_factorials[n - h - minor_hom_counts]
    )
    return log_numerator - log_factorials[2 * n] - log_genotype_factorials + h * np.log(2)
