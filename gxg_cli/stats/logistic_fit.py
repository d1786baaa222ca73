"""Numba kernels for the test of the last columns of a logistic regression.

Each row of a design is a binomial observation with `trials` and `cases`. Firth's fit maximizes the
log-likelihood plus ½·log det(XᵀWX). Its profile test fixes the tested coefficients at 0 and keeps the
penalty of the full model.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_kernel, compile_vector_kernel
from gxg_cli.stats.cholesky import factor_cholesky, solve_cholesky
from gxg_cli.stats.design_matrix import (
    combine_columns,
    compute_effective_sample_size,
    compute_leverages,
    compute_weighted_gram,
    multiply_columns,
    orthonormalize_columns,
)
from gxg_cli.stats.fit_result import (
    BELOW_THRESHOLD,
    COLLINEAR,
    FEW_EFFECTIVE,
    MIN_EFFECTIVE_SAMPLE_SIZE,
    NO_CONVERGENCE,
    TESTED,
    FitResult,
    compute_rank,
    make_failed_fit,
)
from gxg_cli.stats.special_functions import compute_exp

MAX_ITERATION_COUNT = 1000
# Limits of the Newton decrement: for the coefficients, for the likelihood alone, and to reuse the Hessian.
CONVERGENCE_TOLERANCE, LIKELIHOOD_TOLERANCE, HESSIAN_UPDATE_TOLERANCE = 1e-11, 1e-8, 1e-2
# The statistic can still rise by the decrement times the ratio of the assumed to the true curvature.
MAX_GAIN_RATIO = 100.0
MAX_STEP_LOG_ODDS = 4.0
MIN_STEP_FRACTION = 1e-9
MAX_FACTOR_COUNT = 1000  # A product of so many probabilities of at least 1/2 does not underflow.


@compile_vector_kernel
def evaluate_likelihood(
    design: NDArray[np.float64],
    size: int,
    trials: NDArray[np.float64],
    cases: NDArray[np.float64],
    predictor: NDArray[np.float64],
    is_firth: bool,
    means: NDArray[np.float64],
    weights: NDArray[np.float64],
    lower: NDArray[np.float64],
) -> float:
    """Return the log-likelihood, penalized if `is_firth`. Fill `means`, `weights` and the factor `lower`."""
    total, row_count = 0.0, len(trials)
    for start in range(0, row_count, MAX_FACTOR_COUNT):
        product = 1.0  # Multiplying probabilities saves logarithms.
        for row in range(np.uintp(start), np.uintp(min(start + MAX_FACTOR_COUNT, row_count))):
            odds = compute_exp(-abs(predictor[row]))
            max_probability = 1.0 / (1.0 + odds)
            means[row] = max_probability if predictor[row] > 0 else odds * max_probability
            weights[row] = trials[row] * odds * max_probability * max_probability
            total += cases[row] * predictor[row] - trials[row] * 0.5 * (predictor[row] + abs(predictor[row]))
            product *= max_probability if trials[row] == 1 else 1.0
        total += np.log(product)
    for row in range(row_count):
        if trials[row] > 1:
            total += trials[row] * np.log(max(means[row], 1.0 - means[row]))
    compute_weighted_gram(design, size, weights, lower)
    factor_cholesky(lower, size)
    if is_firth:
        for column in range(size):
            total += np.log(lower[column, column])
    return total


@compile_vector_kernel
def _maximize_likelihood(
    design: NDArray[np.float64],
    size: int,
    first_tested: int,
    trials: NDArray[np.float64],
    cases: NDArray[np.float64],
    predictor: NDArray[np.float64],
    is_firth: bool,
    min_statistic: float,
    lower: NDArray[np.float64],
    basis: NDArray[np.float64],
) -> tuple[int, float, float]:
    """Optimize `predictor` in place by damped Newton steps; if `is_firth`, first without the tested columns.

    Return the outcome, the change of the last coefficient, and the likelihood ratio statistic if `is_firth`.
    """
    row_count = len(trials)
    means, weights = np.empty(row_count), np.empty(row_count)
    work, change = np.empty(row_count), np.empty(row_count)
    hessian, step = np.empty((size, size)), np.empty(size)
    value = evaluate_likelihood(design, size, trials, cases, predictor, is_firth, means, weights, lower)
    free_count, null_value, effect, decrement = first_tested if is_firth else size, 0.0, 0.0, np.inf
    for _ in range(MAX_ITERATION_COUNT):
        if is_firth:  # The penalty adds h/2 cases and h/2 controls to a row with leverage h.
            orthonormalize_columns(design, size, lower, basis)
            compute_leverages(basis, size, work)
        for row in range(row_count):
            leverage = work[row] * weights[row] if is_firth else 0.0
            work[row] = cases[row] - trials[row] * means[row] + leverage * (0.5 - means[row])
            weights[row] += leverage * means[row] * (1.0 - means[row])
        while True:
            multiply_columns(design, free_count, work, step)
            if decrement > HESSIAN_UPDATE_TOLERANCE:
                compute_weighted_gram(design, free_count, weights, hessian)
                factor_cholesky(hessian, free_count)
            decrement = solve_cholesky(hessian, free_count, step)
            if free_count == size or not decrement < LIKELIHOOD_TOLERANCE:
                break
            free_count, null_value, effect, decrement = size, value + decrement / 2, 0.0, np.inf
        if free_count == size:
            statistic = 2 * (value - null_value)
            if decrement < CONVERGENCE_TOLERANCE:
                return TESTED, effect + step[size - 1], statistic + decrement
            if (
                is_firth
                and decrement < HESSIAN_UPDATE_TOLERANCE
                and statistic + MAX_GAIN_RATIO * decrement < min_statistic
            ):
                return BELOW_THRESHOLD, np.nan, np.nan
        combine_columns(design, free_count, step, change)
        max_change = MAX_STEP_LOG_ODDS
        for row in range(row_count):
            max_change = max(max_change, abs(change[row]) if trials[row] > 0 else 0.0)
        step_fraction, previous_value = MAX_STEP_LOG_ODDS / max_change, value
        increment = step_fraction
        while True:
            for row in range(row_count):
                predictor[row] += increment * change[row]
            value = evaluate_likelihood(
                design, size, trials, cases, predictor, is_firth, means, weights, lower
            )
            if value >= previous_value - 1e-12 * (1.0 + abs(previous_value)):
                break
            if not step_fraction >= MIN_STEP_FRACTION:
                return NO_CONVERGENCE, np.nan, np.nan
            step_fraction /= 2
            increment = -step_fraction
        effect += step_fraction * step[free_count - 1]
    return NO_CONVERGENCE, np.nan, np.nan


@compile_kernel
def fit_logistic_terms(
    design: NDArray[np.float64],
    first_tested: int,
    size: int,
    trials: NDArray[np.float64],
    cases: NDArray[np.float64],
    offsets: NDArray[np.float64],
    is_firth: bool,
    chi2_thresholds: NDArray[np.float64],
    basis: NDArray[np.float64],
) -> FitResult:
    """Return Firth's profile likelihood-ratio test of columns `first_tested` to `size`, or else Wald's test.

    The linear predictor is `offsets` plus a combination of the columns. Rows with 0 `trials` are excluded.
    Firth's fit may stop once it cannot reach `chi2_thresholds`, indexed by tested degrees of freedom.
    `basis` is a buffer with the shape of `design`.
    """
    lower = np.empty((size, size))
    compute_weighted_gram(design, size, trials, lower)
    factor_cholesky(lower, size)
    tested_df = compute_rank(lower, first_tested, size)
    if tested_df == 0:
        return make_failed_fit(np.int64(COLLINEAR))
    columns = np.empty((size, len(trials)))  # Orthonormal columns keep the fit well conditioned.
    orthonormalize_columns(design, size, lower, columns)
    if (
        is_firth
        and compute_effective_sample_size(columns, first_tested, size, trials) < MIN_EFFECTIVE_SAMPLE_SIZE
    ):
        return make_failed_fit(np.int64(FEW_EFFECTIVE))
    last_norm, rank = lower[size - 1, size - 1], 0
    for column in range(size):
        if lower[column, column] > 0:
            for row in range(len(trials)):
                columns[rank, row] = columns[column, row]
            rank += 1

    outcome, effect, likelihood_ratio = _maximize_likelihood(
        columns,
        rank,
        rank - tested_df,
        trials,
        cases,
        offsets.copy(),
        is_firth,
        chi2_thresholds[tested_df],
        lower,
        basis,
    )
    root_information = lower[rank - 1, rank - 1]
    if outcome != TESTED:
        return make_failed_fit(outcome)
    if not np.isfinite(likelihood_ratio) or root_information == 0:
        return make_failed_fit(np.int64(NO_CONVERGENCE))
    statistic = max(likelihood_ratio, 0.0) if is_firth else (effect * root_information) ** 2
    return TESTED, effect / last_norm, 1.0 / (root_information * last_norm), statistic, tested_df, 0
