"""The scale factor of a pair under the polygenic model, given which samples are called at both SNPs.

The scan estimates the variance of the residual r = Py from a pair's called samples, which accounts for
the diagonal of P. The scale factor must account only for the off-diagonal part. With w the tested column,
and δ the mean diagonal of P over the called samples relative to that over all samples,

    variance ratio = c·wᵀPw / (δ·wᵀw),

which is 1 for unrelated samples and lower for relatives. It differs between the studies of a merged cohort,
so it is estimated for each frequent set of called samples (a call pattern). The off-diagonal part is a sum
over pairs of samples: a set C that shares samples with a pattern M keeps |C∩M|² / (|C|·|M|) of it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_PATTERN_COUNT = 8
MIN_PATTERN_PAIR_COUNT = 8
MIN_PATTERN_SIMILARITY = 0.8


@dataclass(frozen=True)
class CallPatterns:
    """Frequent sets of called samples, with the variance ratio of the pairs nearest to each."""

    masks: NDArray[np.uint8]  # (patterns, bytes), packed by `np.packbits`. The first has every sample.
    variance_ratios: NDArray[np.float64]  # (patterns,)
    mean_similarities: NDArray[np.float64]  # (patterns,): of the pairs that gave `variance_ratios`.
    precision_diagonal: NDArray[np.float32]  # (samples,): the diagonal of P, scaled to mean 1.

    @property
    def max_scale(self) -> float:
        """The largest χ² scale factor of any pair."""
        return float(1 / self.variance_ratios.min())

    def compute_relative_scales(self, called_masks: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Return the χ² scale factor, divided by `max_scale`, for packed `called_masks` (pairs, bytes)."""
        similarities = compute_similarities(called_masks, self.masks)
        nearest = similarities.argmax(axis=1)
        fractions = np.minimum(similarities.max(axis=1) / self.mean_similarities[nearest], 1)
        ratios = self.variance_ratios[nearest]
        return self.variance_ratios.min() / np.maximum(ratios, 1 - (1 - ratios) * fractions)


def average_over_called(values: NDArray[np.float32], is_called: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the mean of `values`, which is broadcast, over the true entries of each row of `is_called`."""
    return (is_called * values).sum(axis=1, dtype=np.float64) / np.maximum(is_called.sum(axis=1), 1)


def compute_similarities(masks: NDArray[np.uint8], patterns: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Return |C∩M|² / (|C|·|M|), of shape (masks, patterns), for packed `masks` C and `patterns` M."""

    def count_samples(packed: NDArray[np.uint8]) -> NDArray[np.float64]:
        return np.bitwise_count(packed).sum(axis=1, dtype=np.float64)

    shared_counts = np.column_stack([count_samples(masks & pattern) for pattern in patterns])
    return shared_counts**2 / np.maximum(np.outer(count_samples(masks), count_samples(patterns)), 1)


def fit_call_patterns(
    called_masks: NDArray[np.uint8],
    variance_ratios: NDArray[np.float64],
    precision_diagonal: NDArray[np.float32],
) -> CallPatterns:
    """Cluster sampled pairs by their called samples, and average each cluster's variance ratio.

    Parameters
    ----------
    called_masks : (pairs, bytes)
        The samples called at both SNPs of each sampled pair, packed.
    variance_ratios : (pairs,)
        The exact variance ratio of each sampled pair.
    precision_diagonal : (samples,)
        The diagonal of P, scaled to mean 1.
    """
    patterns = select_patterns(called_masks, len(precision_diagonal))
    similarities = compute_similarities(called_masks, patterns)
    nearest = similarities.argmax(axis=1)
    pair_counts = np.bincount(nearest, minlength=len(patterns))

    def average_by_pattern(values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return 1, which means no correction, for a pattern without pairs."""
        totals = np.bincount(nearest, values, minlength=len(patterns))
        return np.divide(totals, pair_counts, out=np.ones(len(patterns)), where=pair_counts > 0)

    mean_similarities = average_by_pattern(similarities.max(axis=1))
    return CallPatterns(patterns, average_by_pattern(variance_ratios), mean_similarities, precision_diagonal)


def select_patterns(called_masks: NDArray[np.uint8], sample_count: int) -> NDArray[np.uint8]:
    """Return the mask of all samples, then greedily the masks that are similar to most of the rest."""
    patterns = np.packbits(np.ones((1, sample_count), dtype=bool), axis=1)
    remaining = called_masks[compute_similarities(called_masks, patterns)[:, 0] < MIN_PATTERN_SIMILARITY]
    while len(patterns) < MAX_PATTERN_COUNT and len(remaining):
        is_similar = compute_similarities(remaining, remaining) >= MIN_PATTERN_SIMILARITY
        center = is_similar.sum(axis=1).argmax()
        if is_similar[center].sum() < MIN_PATTERN_PAIR_COUNT:
            break
        patterns, remaining = np.vstack([patterns, remaining[center]]), remaining[~is_similar[center]]
    return patterns
