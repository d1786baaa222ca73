"""Detection of the pairs whose genotype product is correlated with the covariates.

If the covariates explain a fraction f of a product's sum of squares, the statistic of the 3×3 table is too
small by the factor 1 - f. The bound allows for chance and for each variant's own correlation with the
covariates. Pairs with a larger f are found here.

Computing f takes one matrix product for each covariate, so a large search computes it only between flagged
variants. For standardized genotypes u and v, a covariate c = √f·u·v + noise has E[c² | u] = 1 + f·(u² - 1),
and likewise for v. A variant is flagged if the mean of c² differs between its genotypes, or if its u² is
too nearly constant to show a difference, as in a backcross.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import GenotypeSource
from gxg_cli.data.genotype_values import center_genotypes
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.bit_plane.bound import MAX_COVARIATE_R2
from gxg_cli.pairs.prefilter.bit_plane.profiles import ClassSums, TraitProfile
from gxg_cli.pairs.prefilter.matrix.blocks import iter_slices

# A large search flags this fraction of the variants, or fewer to keep the cost of 10 covariates.
MIN_FLAGGED_FRACTION, REFERENCE_COVARIATE_COUNT = 0.03, 10
# More variants are flagged while these two budgets, each about 20 ms, allow.
MULTIPLY_ADD_BUDGET = 4e8
GENOTYPE_BUDGET = 1e6
MIN_SQUARE_VARIANCE = 0.1  # Of u².
REFERENCE_VARIANT_COUNT = 512
ALLOWANCE_FRACTION = 0.5  # f is approximate, so it is compared with this fraction of the bound's allowance.
MAX_BLOCK_VARIANT_COUNT = 512
MAX_BLOCK_GENOTYPE_COUNT = 1 << 22
BLOCK_BYTES = 128 << 20  # The peak memory of `CovariateProductDetector.iter_pairs`.


class CorrelatedPairs(NamedTuple):
    """Pairs whose product the covariates predict."""

    anchor_indices: NDArray[np.int64]
    partner_indices: NDArray[np.int64]
    covariate_r2: NDArray[np.float32]  # An upper estimate of f, minus its expectation under independence.


class _VariantBlock(NamedTuple):
    indices: NDArray[np.int64]
    centered: NDArray[np.float32]  # (variants, samples).
    squares: NDArray[np.float32]
    covariate_r2: NDArray[np.float32]


class CovariateProductDetector:
    """Flags variants, and finds the pairs of flagged variants whose product the covariates predict."""

    def __init__(self, genotypes: GenotypeSource, trait: TraitProfile, pairs: PairSet) -> None:
        self._genotypes, self._trait, self._pairs = genotypes, trait, pairs
        sample_count, variant_count = genotypes.sample_count, len(pairs.anchors) + len(pairs.partners)
        self._weights = trait.weights.astype(np.float32)
        self._block_size = min(max(MAX_BLOCK_GENOTYPE_COUNT // sample_count, 1), MAX_BLOCK_VARIANT_COUNT)
        multiply_add_count = max(pairs.test_count, 1) * sample_count * (trait.covariate_count + 1)
        affordable_fraction = min(
            (MULTIPLY_ADD_BUDGET / multiply_add_count) ** 0.5,
            GENOTYPE_BUDGET / (variant_count * sample_count),
        )
        self._scales, self._score_threshold = np.ones((1, 1)), -np.inf
        if affordable_fraction < 1:
            reduction = min(1.0, REFERENCE_COVARIATE_COUNT / trait.covariate_count) ** 0.5
            self._calibrate_scores(max(affordable_fraction, reduction * MIN_FLAGGED_FRACTION))

    def _calibrate_scores(self, flagged_fraction: float) -> None:
        """Set the threshold from evenly spaced variants, so that population structure adds no flags."""
        indices = np.linspace(0, self._genotypes.variant_count - 1, REFERENCE_VARIANT_COUNT).astype(np.int64)
        indices = np.unique(indices)
        batches = (
            self._genotypes.read_hard_calls(indices[rows])
            for rows in iter_slices(len(indices), self._block_size)
        )
        scores = np.hstack(
            [self._compute_scores(self._trait.compute_class_sums(calls))[0] for calls in batches]
        )
        self._scales = np.quantile(scores, 0.75, axis=1, keepdims=True).clip(1e-12 / len(self._weights))
        self._score_threshold = np.quantile((scores / self._scales).max(axis=0), 1 - flagged_fraction)

    def _compute_scores(self, sums: ClassSums) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the between-genotype sums of squares of c² (groups, variants), and the variances of u²."""
        weights = np.vstack([len(self._weights) - sums.weights.sum(axis=0), sums.weights[:2]]).clip(0)
        frequencies = weights / weights.sum(axis=0).clip(1e-6)
        called_totals = self._trait.covariate_square_totals[:, None] - sums.covariate_squares[:, 2]
        first, second = (
            sums.covariate_squares[:, row] - frequencies[row + 1] * called_totals for row in range(2)
        )
        inverse_weights = 1 / weights.clip(1)
        scores = (first + second) ** 2 * inverse_weights[0] + first**2 * inverse_weights[1]
        scores += second**2 * inverse_weights[2]

        allele_counts = np.arange(3, dtype=np.float32)[:, None]
        squares = (allele_counts - (frequencies * allele_counts).sum(axis=0)) ** 2
        variances = (frequencies * squares).sum(axis=0).clip(1e-6)
        return scores, (frequencies * squares**2).sum(axis=0) / variances**2 - 1

    def flag_variants(self, sums: ClassSums) -> NDArray[np.bool_]:
        """Return a mask of the variants whose products may be correlated with a covariate."""
        scores, square_variances = self._compute_scores(sums)
        is_heteroscedastic = (scores / self._scales).max(axis=0) >= self._score_threshold
        return is_heteroscedastic | (square_variances < MIN_SQUARE_VARIANCE)

    def iter_pairs(
        self, anchors: NDArray[np.int64], partners: NDArray[np.int64], covariate_r2: NDArray[np.float32]
    ) -> Iterator[CorrelatedPairs]:
        """Yield the searched pairs of these flagged variants whose f exceeds the bound's allowance.

        `covariate_r2` is that field of the variants' profiles, by variant index.
        """
        for first in self._iter_blocks(anchors, covariate_r2):
            for second in self._iter_blocks(partners, covariate_r2):
                is_searched = self._pairs.contains_pairs(first.indices[:, None], second.indices)
                if is_searched.any():
                    fractions, allowances = self._estimate_fractions(first, second)
                    rows, columns = np.nonzero(is_searched & (fractions > allowances))
                    yield CorrelatedPairs(
                        first.indices[rows], second.indices[columns], fractions[rows, columns]
                    )

    def _iter_blocks(
        self, indices: NDArray[np.int64], covariate_r2: NDArray[np.float32]
    ) -> Iterator[_VariantBlock]:
        for rows in iter_slices(len(indices), self._block_size):
            centered = center_genotypes(self._genotypes.read_hard_calls(indices[rows]))
            yield _VariantBlock(indices[rows], centered, centered**2, covariate_r2[indices[rows]])

    def _estimate_fractions(
        self, first: _VariantBlock, second: _VariantBlock
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return an upper estimate of each pair's f, and the bound's allowance, minus the expected f."""
        smaller, larger = (first, second) if len(first.indices) <= len(second.indices) else (second, first)
        explained = np.zeros((len(smaller.indices), len(larger.indices)), dtype=np.float32)
        covariates = self._trait.weighted_covariates
        for rows in iter_slices(len(covariates), self._block_size // len(smaller.indices)):
            weighted = (covariates[rows, None] * smaller.centered).reshape(-1, len(self._weights))
            explained += ((weighted @ larger.centered.T) ** 2).reshape(-1, *explained.shape).sum(axis=0)
        explained /= ((smaller.squares * self._weights) @ larger.squares.T).clip(1e-6)
        variant_r2 = np.minimum(first.covariate_r2[:, None] + second.covariate_r2, MAX_COVARIATE_R2)
        statistics = self._trait.statistics
        # The main effects explain up to `variant_r2` of a covariate's variance; f refers to the remainder.
        fractions = (explained if smaller is first else explained.T) / (1 - variant_r2)
        # The expected f under independence is known, so only the excess is uncertain.
        expected = self._trait.covariate_count / statistics.sample_count
        allowances = variant_r2 + statistics.covariate_chi2_bound / statistics.sample_count - expected
        return (fractions - expected) / ALLOWANCE_FRACTION, allowances
