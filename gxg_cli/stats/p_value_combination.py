"""One P value from several dependent tests. P values are given and returned as -log10 P."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.stats.tails import LN10

MAX_CAUCHY_P = 0.9  # A P value near 1 would otherwise cancel a significant one.
MIN_TAIL_NEG_LOG10_P = 12.0  # From here on, tan(πP) is πP to double precision.


def combine_by_cauchy(neg_log10_p: NDArray[np.float64]) -> NDArray[np.float64]:
    """Combine each row by the Cauchy rule (Liu and Xie 2020). NaN is skipped; a row of NaN gives NaN."""
    is_tested = ~np.isnan(neg_log10_p)
    test_counts = np.where(is_tested.any(axis=1), is_tested.sum(axis=1), np.nan)
    values = np.where(is_tested, neg_log10_p, 0.0)
    p = np.minimum(10 ** -np.minimum(values, MIN_TAIL_NEG_LOG10_P), MAX_CAUCHY_P)
    statistics = (is_tested / np.tan(np.pi * p)).sum(axis=1) / test_counts
    harmonic = np.logaddexp.reduce(values * LN10, axis=1) / LN10 - np.log10(test_counts)
    is_tail = values.max(axis=1) >= MIN_TAIL_NEG_LOG10_P
    return np.where(is_tail, harmonic, -np.log10(np.arctan2(1, statistics) / np.pi))


def correct_minimum_p(
    neg_log10_p: NDArray[np.float64], test_counts: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return -log10(1 - exp(-test_count·P)), for the smallest P of `test_counts` effective tests."""
    bonferroni = neg_log10_p - np.log10(test_counts)
    corrected = -np.log10(-np.expm1(-(10 ** -np.minimum(bonferroni, MIN_TAIL_NEG_LOG10_P))))
    return np.where(bonferroni >= MIN_TAIL_NEG_LOG10_P, bonferroni, corrected)


def count_effective_tests(correlations: NDArray[np.float64], z: float) -> float:
    """Return the effective number of two-sided tests at the threshold `z`, by Hunter's (1976) upper bound.

    `correlations` holds each test's largest absolute correlation with an earlier one, and 0 for the first.
    """
    slopes = np.sqrt((1 - correlations).clip(0) / (1 + correlations))
    return float(2 * special.owens_t(z, slopes).sum() / special.ndtr(-z))
