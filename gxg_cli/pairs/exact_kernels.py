"""Numba kernels that fit a batch of pairs one at a time, so that no result depends on its batch.

Each pair first gets a cheap upper bound of its statistic, and the full test only if that reaches the
threshold. Numba removes the branches on `dosages is None` when it compiles for hard calls.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.design_kernels import (
    EFFECT,
    JOINT_COUNT,
    OUTCOME,
    R2,
    SAMPLE_COUNT,
    compute_dosage_r2,
    expand_cell_columns,
    expand_dosage_columns,
    factor_cell_gram,
    interleave_rows,
    mask_excluded,
    sum_by_cell,
    tabulate_cells,
)
from gxg_cli.pairs.linear_fit import apply_robust_variance, fit_classical_linear, is_below_hc3_threshold
from gxg_cli.pairs.models import CELL_COUNT, CLASSICAL, CONSERVATIVE
from gxg_cli.pairs.score_test import is_below_logistic_threshold
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.stats.cholesky import factor_cholesky
from gxg_cli.stats.design_matrix import compute_weighted_gram
from gxg_cli.stats.fit_result import BELOW_THRESHOLD, FEW_JOINT, TESTED, FitResult, make_failed_fit
from gxg_cli.stats.logistic_fit import fit_logistic_terms


class PairBatch(NamedTuple):
    """The pairs to fit, and their model."""

    calls: NDArray[np.int8]  # (variants, samples): the nearest genotypes.
    rows: NDArray[np.intp]  # (2, pairs): indices into `calls` and `dosages`.
    curves: NDArray[np.float64]  # (pairs, 3): latent curves for column 0 of `columns`; or (0, 3).
    columns: NDArray[np.float64]  # A writable copy of `PairModel.columns`.
    tested_column_count: int
    variance_estimator: int
    min_cell_count: int
    min_joint_count: int
    chi2_thresholds: NDArray[np.float64]  # By tested degrees of freedom; 0 to fit every pair.


@compile_kernel
def prepare_pair(
    batch: PairBatch,
    dosages: NDArray[np.float32] | None,
    pair: int,
    cells: NDArray[np.uint8],
    result: NDArray[np.float64],
) -> bool:
    """Fill `cells`, the latent curve and the counts of `result`. Return False if its outcome is FEW_JOINT."""
    first, second = batch.rows[0, pair], batch.rows[1, pair]
    tabulate_cells(batch.calls[first], batch.calls[second], batch.min_cell_count, cells, result)
    if dosages is not None:
        result[R2] = compute_dosage_r2(dosages[first], dosages[second])
    if len(batch.curves):
        for cell in range(CELL_COUNT):
            batch.columns[0, cell] = batch.curves[pair, cell // 3]
    store_fit(make_failed_fit(np.int64(FEW_JOINT)), result)
    return result[JOINT_COUNT] >= batch.min_joint_count


@compile_kernel
def store_fit(fit: FitResult, result: NDArray[np.float64]) -> None:
    """Write `fit` to its fields of `result`."""
    result[OUTCOME], result[EFFECT], result[EFFECT + 1] = fit[:3]
    result[EFFECT + 2], result[EFFECT + 3], result[EFFECT + 4] = fit[3:]


@compile_kernel
def fit_linear_pairs(
    batch: PairBatch,
    dosages: NDArray[np.float32] | None,
    values: NDArray[np.float64],
    outlier_indices: NDArray[np.intp],
    results: NDArray[np.float64],
) -> None:
    """Fill `results` (pairs, RESULT_FIELDS) for a quantitative trait.

    Parameters
    ----------
    dosages : (variants, samples), or None to use `batch.calls`
    values : (covariates + 1, samples)
        As for `factor_cell_gram`.
    outlier_indices
        The few samples with the largest absolute residuals.
    """
    columns, estimator, thresholds = batch.columns, batch.variance_estimator, batch.chi2_thresholds
    covariate_count, sample_count = len(values) - 1, values.shape[1]
    size = covariate_count + len(columns)
    first_tested = size - batch.tested_column_count
    design, basis = np.empty((size + 1, sample_count)), np.empty((size + 1, sample_count))
    ones, weights = np.empty(sample_count), np.empty(sample_count)
    for sample in range(sample_count):
        ones[sample] = 1.0
    for row in range(covariate_count + 1):
        for sample in range(sample_count):
            design[row if row < covariate_count else size, sample] = values[row, sample]
    outlier_design = np.empty((size + 1, len(outlier_indices)))
    for index, sample in enumerate(outlier_indices):
        for row in range(size + 1):
            outlier_design[row, index] = design[row, sample]
    cells, outlier_cells = np.empty(sample_count, np.uint8), np.empty(len(outlier_indices), np.uint8)
    lower, value_groups = np.empty((size + 1, size + 1)), interleave_rows(values)

    for pair in range(len(results)):
        result = results[pair]
        if not prepare_pair(batch, dosages, pair, cells, result):
            continue
        if dosages is None:
            is_complete = result[SAMPLE_COUNT] == sample_count
            factor_cell_gram(cells, is_complete, values, value_groups, ones, columns, lower)
        else:
            first, second = dosages[batch.rows[0, pair]], dosages[batch.rows[1, pair]]
            expand_dosage_columns(columns, first, second, design, covariate_count)
            mask_excluded(cells, ones, weights)
            compute_weighted_gram(design, size + 1, weights, lower)
            factor_cholesky(lower, size + 1)
        fit = fit_classical_linear(lower, first_tested, size, int(result[SAMPLE_COUNT]), thresholds)
        if fit[0] == TESTED and estimator == CONSERVATIVE and first_tested == size - 1 and thresholds[1] > 0:
            for index, sample in enumerate(outlier_indices):
                outlier_cells[index] = cells[sample]
            if dosages is None:
                expand_cell_columns(columns, outlier_cells, outlier_design, covariate_count)
            else:
                for index, sample in enumerate(outlier_indices):
                    for row in range(covariate_count, size):
                        outlier_design[row, index] = design[row, sample]
            if is_below_hc3_threshold(outlier_design, lower, size, outlier_cells, thresholds[1]):
                fit = make_failed_fit(np.int64(BELOW_THRESHOLD))
        if fit[0] == TESTED and estimator != CLASSICAL:
            if dosages is None:
                expand_cell_columns(columns, cells, design, covariate_count)
            fit = apply_robust_variance(fit, design, lower, first_tested, size, cells, estimator, basis)
        store_fit(fit, result)


@compile_kernel
def fit_logistic_pairs(
    batch: PairBatch,
    dosages: NDArray[np.float32] | None,
    values: NDArray[np.float64],
    null_model: NDArray[np.float64],
    results: NDArray[np.float64],
) -> None:
    """Fill `results` like `fit_linear_pairs`, for a binary trait.

    The rows of `null_model` (4, samples) are the trait, the means, the weights and the initial predictor.
    With hard calls and no covariates, the design has one row for each cell.
    """
    columns, thresholds, is_firth = (
        batch.columns,
        batch.chi2_thresholds,
        batch.variance_estimator != CLASSICAL,
    )
    covariate_count, sample_count = len(values) - 1, values.shape[1]
    size = covariate_count + len(columns)
    first_tested = size - batch.tested_column_count
    is_grouped = dosages is None and covariate_count == 1
    row_count = CELL_COUNT if is_grouped else sample_count
    design, basis = np.empty((size, row_count)), np.empty((size, row_count))
    lower, weights = np.empty((size + 1, size + 1)), np.empty(row_count)
    cells, row_cells = np.empty(sample_count, np.uint8), np.empty(row_count, np.uint8)
    sample_counts, counts = np.empty((2, sample_count)), np.empty((2, row_count))  # Trials and cases.
    for sample in range(sample_count):
        sample_counts[0, sample], sample_counts[1, sample] = 1.0, null_model[0, sample]
    means, null_weights, predictor = null_model[1], null_model[2], null_model[3]
    for row in range(covariate_count):
        for sample in range(row_count):
            design[row, sample] = 1.0 if is_grouped else values[row, sample] / null_weights[sample]
    if is_grouped:
        means, predictor = np.empty(CELL_COUNT), np.empty(CELL_COUNT)
        for cell in range(CELL_COUNT):
            row_cells[cell], means[cell] = cell, null_model[1, 0]
            predictor[cell] = np.log(means[cell] / (1.0 - means[cell]))
    trials, cases, groups = counts[0], counts[1], interleave_rows(sample_counts if is_grouped else values)

    for pair in range(len(results)):
        result = results[pair]
        if not prepare_pair(batch, dosages, pair, cells, result):
            continue
        if is_grouped:
            sum_by_cell(cells, groups, counts)
        else:
            mask_excluded(cells, sample_counts[0], trials)
            mask_excluded(cells, sample_counts[1], cases)
        if dosages is None:
            expand_cell_columns(columns, row_cells if is_grouped else cells, design, covariate_count)
        else:
            first, second = dosages[batch.rows[0, pair]], dosages[batch.rows[1, pair]]
            expand_dosage_columns(columns, first, second, design, covariate_count)
        if thresholds[1] > 0:
            if dosages is None and not is_grouped:
                is_complete = result[SAMPLE_COUNT] == sample_count
                factor_cell_gram(cells, is_complete, values, groups, null_weights, columns, lower)
            else:
                for row in range(row_count):
                    weights[row] = trials[row] * means[row] * (1.0 - means[row])
                compute_weighted_gram(design, size, weights, lower)
                factor_cholesky(lower, size)
            if is_below_logistic_threshold(
                design, first_tested, trials, cases, predictor, means, lower, thresholds
            ):
                store_fit(make_failed_fit(np.int64(BELOW_THRESHOLD)), result)
                continue
        store_fit(
            fit_logistic_terms(
                design, first_tested, size, trials, cases, predictor, is_firth, thresholds, basis
            ),
            result,
        )
