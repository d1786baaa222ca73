"""Numba kernels for the gated rank-of-residuals test.

1. The residuals after both variants' main effects are converted to normal scores, Φ⁻¹((rank - ½)/n), and the
   conditional test runs on those.
2. The residuals of the full model are converted too. The absolute deviations of these scores from their mean
   in each genotype are tested for a trend on each variant.
3. Step 1 is invalid if a variant changes the scale of skewed noise, which shows as a trend at GATE_P. It is
   also invalid if outliers distort the fitted main effects, which shows as main effects on the scores with a
   χ² above √n. In both cases, the statistic is at most that of the conditional test on the trait.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.pairs.design_kernels import expand_cell_columns, expand_dosage_columns, mask_excluded
from gxg_cli.pairs.exact_kernels import PairBatch, prepare_pair, store_fit
from gxg_cli.pairs.linear_fit import apply_robust_variance, fit_classical_linear
from gxg_cli.pairs.models import CELL_COUNT, CONSERVATIVE, EXCLUDED_CELL
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.stats.cholesky import factor_cholesky
from gxg_cli.stats.design_matrix import compute_residuals, compute_weighted_gram, multiply_columns
from gxg_cli.stats.fit_result import TESTED, FitResult
from gxg_cli.stats.radix_sort import compute_sort_order

MAIN_EFFECT_COUNT = 4
GATE_P = 1e-3
GATE_CHI2 = float(special.chdtri(1, GATE_P))


@compile_kernel
def _convert_to_normal_scores(
    residuals: NDArray[np.float64],
    residual_sd: float,
    tie_noise: NDArray[np.float64],
    weights: NDArray[np.float64],
    quantiles: NDArray[np.float64],
) -> None:
    """Replace the `residuals` of weight 1 by the `quantiles` of their ranks, and the others by 0."""
    for sample in range(len(residuals)):
        residuals[sample] = residuals[sample] / residual_sd + tie_noise[sample] if weights[sample] else np.inf
    order = compute_sort_order(residuals)
    for rank in range(len(residuals)):
        residuals[np.uintp(order[rank])] = quantiles[rank] if rank < len(quantiles) else 0.0


@compile_kernel
def _has_scale_trend(scores: NDArray[np.float64], cells: NDArray[np.uint8]) -> bool:
    """Return True if |score - genotype mean| has a linear trend, at GATE_P, on either variant's genotype."""
    for divisor in (3, 1):
        counts, sums = np.zeros(3), np.zeros(3)
        for sample in range(len(cells)):
            if cells[sample] < CELL_COUNT:
                counts[cells[sample] // divisor % 3] += 1
                sums[cells[sample] // divisor % 3] += scores[sample]
        n = counts[0] + counts[1] + counts[2]
        mean_x = (counts[1] + 2 * counts[2]) / n
        sum_d = sum_dd = sum_xx = sum_xd = 0.0
        for sample in range(len(cells)):
            if cells[sample] < CELL_COUNT:
                genotype = cells[sample] // divisor % 3
                x, d = genotype - mean_x, abs(scores[sample] - sums[genotype] / counts[genotype])
                sum_d, sum_dd, sum_xx, sum_xd = sum_d + d, sum_dd + d * d, sum_xx + x * x, sum_xd + x * d
        r2 = sum_xd**2 / (sum_xx * (sum_dd - sum_d**2 / n))
        if (n - 2) * r2 > GATE_CHI2 * (1 - r2):
            return True
    return False


@compile_kernel
def fit_rank_terms(
    design: NDArray[np.float64],
    cells: NDArray[np.uint8],
    tie_noise: NDArray[np.float64],
    quantiles: NDArray[np.float64],
    chi2_thresholds: NDArray[np.float64],
    basis: NDArray[np.float64],
) -> FitResult:
    """Return the conditional test's effect and standard error, with the statistic of the gated rank test.

    Parameters
    ----------
    design : (columns + 1, samples)
        The last rows are the main effects, the tested column and the trait. Excluded samples of the trait
        are set to 0.
    tie_noise : (samples,)
        Added to the residuals before they are ranked, in units of their standard deviation.
    quantiles
        The sorted normal scores of as many values as there are included samples.
    basis
        A buffer with the shape of `design`.
    """
    size, sample_count, included_count = len(design) - 1, len(cells), len(quantiles)
    weights, trait, scores = np.empty(sample_count), np.empty(sample_count), np.empty(sample_count)
    lower, rank_lower = np.empty((size + 1, size + 1)), np.empty((size + 1, size + 1))
    for sample in range(sample_count):
        weights[sample] = cells[sample] != EXCLUDED_CELL
        trait[sample] = weights[sample] * design[size, sample]
    compute_weighted_gram(design, size + 1, weights, lower)
    for row in range(size):
        for column in range(row + 1):
            rank_lower[row, column] = lower[row, column]
    factor_cholesky(lower, size + 1)
    fit = fit_classical_linear(lower, size - 1, size, included_count, np.zeros(len(chi2_thresholds)))
    if fit[0] != TESTED:
        return fit

    residual_sd = math.sqrt((lower[size, size] ** 2 + lower[size, size - 1] ** 2) / included_count)
    compute_residuals(design, size - 1, lower, weights, trait, scores)
    _convert_to_normal_scores(scores, residual_sd, tie_noise, weights, quantiles)
    mask_excluded(cells, scores, design[size])
    multiply_columns(design, size + 1, scores, rank_lower[size])
    factor_cholesky(rank_lower, size + 1)
    estimator = np.int64(CONSERVATIVE)
    rank_fit = fit_classical_linear(rank_lower, size - 1, size, included_count, chi2_thresholds)
    rank_fit = apply_robust_variance(rank_fit, design, rank_lower, size - 1, size, cells, estimator, basis)
    mask_excluded(cells, trait, design[size])
    if rank_fit[0] != TESTED:
        return rank_fit

    fit = apply_robust_variance(fit, design, lower, size - 1, size, cells, estimator, basis)
    compute_residuals(design, size, lower, weights, trait, scores)
    _convert_to_normal_scores(scores, residual_sd, tie_noise, weights, quantiles)
    main_effect_chi2 = 0.0
    for column in range(size - 1 - MAIN_EFFECT_COUNT, size - 1):
        main_effect_chi2 += rank_lower[size, column] ** 2  # The scores have a variance of 1.
    is_gated = main_effect_chi2 > math.sqrt(included_count) or _has_scale_trend(scores, cells)
    statistic = min(fit[3], rank_fit[3]) if is_gated else rank_fit[3]
    return fit[0], fit[1], fit[2], statistic, fit[4], fit[5]


@compile_kernel
def fit_rank_pairs(
    batch: PairBatch,
    dosages: NDArray[np.float32] | None,
    values: NDArray[np.float64],
    tie_noise: NDArray[np.float64],
    quantiles: NDArray[np.float64],
    results: NDArray[np.float64],
) -> None:
    """Fill `results` like `fit_linear_pairs`, with `fit_rank_terms`, for pairs with equal sample counts."""
    covariate_count, sample_count = len(values) - 1, values.shape[1]
    size = covariate_count + len(batch.columns)
    design, basis = np.empty((size + 1, sample_count)), np.empty((size + 1, sample_count))
    cells = np.empty(sample_count, np.uint8)
    for row in range(covariate_count):
        for sample in range(sample_count):
            design[row, sample] = values[row, sample]
    for pair in range(len(results)):
        if not prepare_pair(batch, dosages, pair, cells, results[pair]):
            continue
        if dosages is None:
            expand_cell_columns(batch.columns, cells, design, covariate_count)
        else:
            first, second = dosages[batch.rows[0, pair]], dosages[batch.rows[1, pair]]
            expand_dosage_columns(batch.columns, first, second, design, covariate_count)
        mask_excluded(cells, values[covariate_count], design[size])
        store_fit(
            fit_rank_terms(design, cells, tie_noise, quantiles, batch.chi2_thresholds, basis), results[pair]
        )
