"""The second tier: the least-squares test of single pairs in float32, as a bound on the exact test.

A quantitative trait's exact statistic is at most the classical one, which is computed here. For a binary
trait it is the score statistic at the null model, with the margin of `compute_logistic_threshold`.

The cost is linear in the covariate count, because the covariates' Gram matrix over a pair's called samples
is taken as a multiple of the identity. That is exact without missing values, and has a margin with them.
"""

from typing import Any

import numpy as np

from gxg_cli.pairs.prefilter.matrix.blocks import map_fields
from gxg_cli.pairs.prefilter.matrix.margin import (
    Array,
    CohortMoments,
    compute_logistic_threshold,
    compute_squared_correlation_limit,
)
from gxg_cli.pairs.prefilter.matrix.pair_sums import (
    COLUMN_PAIRS,
    FIRST,
    FIRST_QUADRATIC,
    PRODUCT,
    SECOND,
    SECOND_QUADRATIC,
    PairBatch,
    PairSums,
)
from gxg_cli.pairs.prefilter.matrix.trait import ScaledTrait

RESIDUAL, COLUMN_COUNT = PRODUCT + 1, PRODUCT + 2  # The residual follows the columns of the design.
MIN_PIVOT = 0.05  # Pairs with more nearly collinear main effects are left to the exact test.
ROUNDING_ERROR = 2e-3  # Relative, in a float32 sum of products over a large cohort.

# The index in `COLUMN_PAIRS` of each element of the columns' symmetric Gram matrix.
_GRAM_INDICES = [COLUMN_PAIRS.index((min(index), max(index))) for index in np.ndindex(RESIDUAL, RESIDUAL)]


def _eliminate_main_effects(xp: Any, gram: Array, is_absent: Array) -> tuple[Array, Array, Array, Array]:
    """Return V, the score and the residual sum of squares after the main effects, and the smallest pivot.

    `gram` is (pairs, COLUMN_COUNT, COLUMN_COUNT), and `is_absent` (pairs, PRODUCT) marks columns of zeros.
    """
    pivots = []
    for column in range(PRODUCT):
        pivots.append(xp.where(is_absent[:, column], 1.0, gram[:, 0, 0]))
        multipliers = gram[:, 1:, :1] / xp.maximum(pivots[-1], MIN_PIVOT)[:, None, None]
        gram = gram[:, 1:, 1:] - multipliers * gram[:, :1, 1:]
    return gram[:, 0, 0], gram[:, 0, 1], gram[:, 1, 1], xp.min(xp.stack(pivots), axis=0)


def select_by_regression(
    trait: ScaledTrait, cohort: CohortMoments, pairs: PairBatch, sums: PairSums
) -> Array:
    """Return a mask of the pairs that can be significant."""
    xp, sample_count, pair_count = trait.xp, trait.sample_count, pairs.rows.shape[0]
    blocks, indices = (pairs.anchors, pairs.partners), (pairs.rows, pairs.columns)
    products, loadings, residual_sums = (xp.astype(field, xp.float64) for field in sums)

    # Scale the columns to a mean square of about 1, and the residual to z scores.
    scales = xp.ones((pair_count, RESIDUAL), dtype=xp.float64)
    for column, block, rows in zip((FIRST_QUADRATIC, SECOND_QUADRATIC), blocks, indices, strict=True):
        scales[:, column] = xp.astype(xp.take(block.quadratic.scale, rows), xp.float64)
    loadings *= scales[:, :, None]
    products = xp.reshape(xp.take(products, xp.asarray(_GRAM_INDICES), axis=1), (-1, RESIDUAL, RESIDUAL))
    gram = xp.empty((pair_count, COLUMN_COUNT, COLUMN_COUNT), dtype=xp.float64)
    gram[:, :RESIDUAL, :RESIDUAL] = products * scales[:, :, None] * scales[:, None, :] / sample_count
    gram[:, :RESIDUAL, RESIDUAL] = gram[:, RESIDUAL, :RESIDUAL] = loadings[:, :, 0]
    gram[:, RESIDUAL, RESIDUAL] = residual_sums[:, 0]

    is_absent = scales[:, :PRODUCT] == 0
    variance, score, residual_sum, pivot = _eliminate_main_effects(xp, gram, is_absent)
    if trait.covariate_count:
        called_fraction = xp.clip(gram[:, 0, 0], MIN_PIVOT, 1.0)
        covariates = xp.concat([loadings[:, :, 1:], residual_sums[:, 1:][:, None, :]], axis=1)
        adjusted = gram - covariates @ xp.matrix_transpose(covariates) / called_fraction[:, None, None]
        unadjusted_variance, unadjusted_sum = variance, residual_sum
        variance, score, residual_sum, pivot = _eliminate_main_effects(xp, adjusted, is_absent)
        gram_error = 2 * xp.sqrt(1 - called_fraction) / (called_fraction * xp.maximum(pivot, MIN_PIVOT))
        variance_error = gram_error * xp.abs(unadjusted_variance - variance)
        sum_error = gram_error * xp.abs(unadjusted_sum - residual_sum)
        score = xp.abs(score) + xp.sqrt(variance_error * sum_error)
        variance, residual_sum = variance - variance_error, residual_sum - sum_error
    variance = variance - ROUNDING_ERROR * gram[:, PRODUCT, PRODUCT]
    score = xp.abs(score) + ROUNDING_ERROR * xp.sqrt(gram[:, PRODUCT, PRODUCT])

    if trait.is_binary:
        first, second = (
            map_fields(lambda field, rows=rows: xp.astype(xp.take(field, rows), xp.float64), block.moments)
            for block, rows in zip(blocks, indices, strict=True)
        )
        squared_limit = compute_squared_correlation_limit(gram[:, FIRST, SECOND], first, second, cohort)
        clipped_variance = xp.clip(variance, ROUNDING_ERROR, 1.0)
        squared_threshold = (
            compute_logistic_threshold(clipped_variance, squared_limit, first, second, cohort) ** 2
        )
    else:
        # `cohort.threshold` refers to the residual variance of all samples.
        called_fraction = gram[:, 0, 0] + (cohort.threshold**2 + 1) / sample_count
        residual_variance = residual_sum / sample_count / xp.minimum(called_fraction, 1.0)
        squared_threshold = cohort.threshold**2 * residual_variance
    is_rejected = (score**2 < squared_threshold * variance) & (variance > 0) & (pivot > MIN_PIVOT)
    return ~is_rejected
