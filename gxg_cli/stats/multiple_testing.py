"""Corrections over the traits of a study. All P values are -log10 P."""

import numpy as np
from numpy.typing import NDArray


def adjust_bonferroni(neg_log10_p: NDArray[np.float64], test_count: int) -> NDArray[np.float64]:
    """Return min(1, P * `test_count`)."""
    return np.maximum(neg_log10_p - np.log10(test_count), 0)


def compute_trait_q_values(
    neg_log10_p: NDArray[np.float64], trait_indices: NDArray[np.int64], trait_count: int
) -> NDArray[np.float64]:
    """Return Benjamini and Hochberg's q value over traits, for P values that are adjusted within a trait.

    Each trait counts once, with its smallest P; a trait without rows counts with P = 1. A row's q value is
    the smallest false discovery rate over traits whose P threshold it meets.
    """
    best = np.zeros(trait_count)
    np.maximum.at(best, trait_indices, neg_log10_p)
    ascending = np.sort(best)  # The weakest trait first.
    ratios = ascending + np.log10(np.arange(trait_count, 0, -1) / trait_count)
    # The best ratio among thresholds at the traits before each index, or else at P = 1.
    best_ratios = np.maximum.accumulate(np.concatenate([[0], ratios]))
    weaker_counts = np.searchsorted(ascending, neg_log10_p)
    own_ratios = neg_log10_p + np.log10((trait_count - weaker_counts) / trait_count)
    return np.maximum(own_ratios, best_ratios[weaker_counts])
