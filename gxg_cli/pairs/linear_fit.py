"""Numba kernels for the test of a pair's interaction terms on a quantitative trait.

Let w be the tested columns, orthonormalized after all others. Their effects are b = wᵀy, with the covariance
Σ v·w·wᵀ over the samples. The CONSERVATIVE estimator takes the smallest bᵀ(Σ v·w·wᵀ)⁻¹b among three choices
of v: the pooled variance s²; HC3's e²/(1 - h)²; and s²(x)·s²(z)/s², the product of the variances in the
sample's two genotype classes.

A design has `size` columns, of which those from `first_tested` on are tested, followed by the trait. `lower`
is the Cholesky factor of its Gram matrix.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.models import CLASSICAL, EXCLUDED_CELL, WHITE
from gxg_cli.runtime.jit import compile_kernel, compile_vector_kernel
from gxg_cli.stats.cholesky import factor_cholesky, solve_cholesky
from gxg_cli.stats.design_matrix import (
    compute_effective_sample_size,
    compute_leverages,
    orthonormalize_columns,
)
from gxg_cli.stats.fit_result import (
    BELOW_THRESHOLD,
    COLLINEAR,
    FEW_EFFECTIVE,
    MIN_EFFECTIVE_SAMPLE_SIZE,
    NO_RESIDUAL,
    TESTED,
    FitResult,
    compute_rank,
    make_failed_fit,
)

LEVERAGE_TOLERANCE = 1e-8  # A sample with 1 - h below this is fitted exactly.
# The cell of a sample that lacks a call but stays in a GLS fit. Such samples have their own variance.
UNCALLED_CELL = EXCLUDED_CELL + 1
CALLED_CELL_BITS = (1 << EXCLUDED_CELL) - 1


@compile_kernel
def fit_classical_linear(
    lower: NDArray[np.float64],
    first_tested: int,
    size: int,
    sample_count: int,
    chi2_thresholds: NDArray[np.float64],
) -> FitResult:
    """Return the fit with the pooled variance. `chi2_thresholds` is indexed by tested degrees of freedom."""
    tested_df = compute_rank(lower, first_tested, size)
    residual_df = sample_count - compute_rank(lower, np.int64(0), size)
    if tested_df == 0:
        return make_failed_fit(np.int64(COLLINEAR))
    if residual_df < 1 or lower[size, size] == 0:
        return make_failed_fit(np.int64(NO_RESIDUAL))
    explained_sum_of_squares = 0.0
    for column in range(first_tested, size):
        explained_sum_of_squares += lower[size, column] ** 2
    statistic = explained_sum_of_squares * residual_df / lower[size, size] ** 2
    if statistic < chi2_thresholds[tested_df]:
        return make_failed_fit(np.int64(BELOW_THRESHOLD))
    last_norm = lower[size - 1, size - 1]
    standard_error = lower[size, size] / np.sqrt(residual_df) / last_norm
    return TESTED, lower[size, size - 1] / last_norm, standard_error, statistic, tested_df, residual_df


@compile_vector_kernel
def _compute_sandwich_statistic(
    lower: NDArray[np.float64],
    basis: NDArray[np.float64],
    first_tested: int,
    size: int,
    variances: NDArray[np.float64],
) -> float:
    """Return bᵀ(Σ v·w·wᵀ)⁻¹b, with v from `variances` and w from `basis`."""
    tested_count = size - first_tested
    covariance, effects = np.empty((tested_count, tested_count)), np.empty(tested_count)
    for row in range(first_tested, size):
        effects[row - first_tested] = lower[size, row]
        for column in range(first_tested, row + 1):
            total = 0.0
            for sample in range(len(variances)):
                total += variances[sample] * basis[row, sample] * basis[column, sample]
            covariance[row - first_tested, column - first_tested] = total
    factor_cholesky(covariance, tested_count)
    return solve_cholesky(covariance, tested_count, effects)


@compile_vector_kernel
def _estimate_group_variance(
    cells: NDArray[np.uint8],
    cell_bits: int,
    squared_residuals: NDArray[np.float64],
    sample_dfs: NDArray[np.float64],
    default: float,
) -> float:
    """Return Σe²/Σ(1 - h) over the cells whose bits are set in `cell_bits`, or `default` if Σ(1 - h) is 0."""
    total = df = 0.0
    for sample in range(len(cells)):
        is_member = (cell_bits >> np.int64(cells[sample])) & 1
        total += squared_residuals[sample] if is_member else 0.0
        df += sample_dfs[sample] if is_member else 0.0
    return total / df if df > LEVERAGE_TOLERANCE else default


@compile_vector_kernel
def is_below_hc3_threshold(
    design: NDArray[np.float64],
    lower: NDArray[np.float64],
    size: int,
    cells: NDArray[np.uint8],
    threshold: float,
) -> bool:
    """Return True if the HC3 variance of a subset of samples already keeps the statistic below `threshold`.

    `design` and `cells` hold the subset. For a skewed trait, most large classical statistics are due to a
    single outlier, and are rejected here.
    """
    basis, leverages = np.empty(design.shape), np.empty(len(cells))
    orthonormalize_columns(design, size + 1, lower, basis)
    compute_leverages(basis, size, leverages)
    variance = 0.0
    for sample in range(len(cells)):
        if cells[sample] != EXCLUDED_CELL and leverages[sample] < 0.99:
            residual = lower[size, size] * basis[size, sample]
            variance += (basis[size - 1, sample] * residual / (1.0 - leverages[sample])) ** 2
    return lower[size, size - 1] ** 2 < threshold * variance


@compile_vector_kernel
def apply_robust_variance(
    classical_fit: FitResult,
    design: NDArray[np.float64],
    lower: NDArray[np.float64],
    first_tested: int,
    size: int,
    cells: NDArray[np.uint8],
    variance_estimator: int,
    basis: NDArray[np.float64],
) -> FitResult:
    """Return `classical_fit` with the standard error and the statistic of `variance_estimator`.

    Samples in EXCLUDED_CELL are ignored. If any is in UNCALLED_CELL, the pooled variance and the degrees of
    freedom are those of the called samples. `basis` is a buffer with the shape of `design`.
    """
    outcome, effect, standard_error, statistic, tested_df, residual_df = classical_fit
    if outcome != TESTED or variance_estimator == CLASSICAL:
        return classical_fit
    sample_count = len(cells)
    is_included, sample_dfs = np.empty(sample_count), np.empty(sample_count)
    squares, variances = np.empty(sample_count), np.empty(sample_count)
    orthonormalize_columns(design, size + 1, lower, basis)
    compute_leverages(basis, size, sample_dfs)
    residual_sum_of_squares = lower[size, size] ** 2
    uncalled_count = 0
    for sample in range(sample_count):
        uncalled_count += cells[sample] == UNCALLED_CELL
        is_included[sample] = cells[sample] != EXCLUDED_CELL
        sample_dfs[sample] = 1.0 - sample_dfs[sample]
        squares[sample] = is_included[sample] * residual_sum_of_squares * basis[size, sample] ** 2
    if compute_effective_sample_size(basis, first_tested, size, is_included) < MIN_EFFECTIVE_SAMPLE_SIZE:
        return make_failed_fit(np.int64(FEW_EFFECTIVE))

    if variance_estimator == WHITE:
        robust = _compute_sandwich_statistic(lower, basis, first_tested, size, squares)
    else:
        for sample in range(sample_count):
            df = sample_dfs[sample]
            variances[sample] = squares[sample] / (df * df) if df > LEVERAGE_TOLERANCE else 0.0
        robust = _compute_sandwich_statistic(lower, basis, first_tested, size, variances)
        pooled = residual_sum_of_squares / residual_df
        cell_variances = np.zeros(UNCALLED_CELL + 1)
        if uncalled_count:
            cell_variances[UNCALLED_CELL] = _estimate_group_variance(
                cells, np.int64(1 << UNCALLED_CELL), squares, sample_dfs, pooled
            )
            pooled = _estimate_group_variance(cells, np.int64(CALLED_CELL_BITS), squares, sample_dfs, pooled)
            called_df = 0.0
            for sample in range(sample_count):
                is_called = cells[sample] < EXCLUDED_CELL
                variances[sample] = pooled if is_called else cell_variances[cells[sample]]
                called_df += sample_dfs[sample] * is_called
            residual_df = max(int(called_df + 0.5), 1)
            robust = min(robust, _compute_sandwich_statistic(lower, basis, first_tested, size, variances))
        else:
            robust = min(robust, statistic)
        for cell in range(EXCLUDED_CELL):
            cell_variances[cell] = 1.0 / pooled
        for genotype in range(3):
            first_bits, second_bits = 0b000_000_111 << 3 * genotype, 0b001_001_001 << genotype
            first_variance = _estimate_group_variance(cells, first_bits, squares, sample_dfs, pooled)
            second_variance = _estimate_group_variance(cells, second_bits, squares, sample_dfs, pooled)
            for other_genotype in range(3):
                cell_variances[3 * genotype + other_genotype] *= first_variance
                cell_variances[3 * other_genotype + genotype] *= second_variance
        for sample in range(sample_count):
            variances[sample] = cell_variances[cells[sample]]
        robust = min(robust, _compute_sandwich_statistic(lower, basis, first_tested, size, variances))
    error_ratio = np.sqrt(statistic / robust) if robust > 0 else 1.0
    return outcome, effect, standard_error * error_ratio, robust, tested_df, residual_df
