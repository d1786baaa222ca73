"""Numba kernels of the group lasso.

`columns` has shape (column_count, sample_count), and group g spans the indices from `starts[g]` to
`starts[g + 1]`. Sums are accumulated in float64.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_vector_kernel

MAX_SWEEP_COUNT = 20_000
HISTORY_LENGTH = 6  # Number of iterates used by Anderson extrapolation.


@compile_vector_kernel
def compute_linear_combination(
    columns: NDArray[np.float32], column_indices: NDArray[np.intp], coefficients: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return `coefficients @ columns[column_indices]` without copying the columns."""
    total = np.zeros(columns.shape[1])
    for index in range(len(column_indices)):
        coefficient, column = coefficients[index], columns[column_indices[index]]
        if coefficient != 0:
            for sample in range(len(total)):
                total[sample] += coefficient * column[sample]
    return total


@compile_vector_kernel
def compute_inner_products(
    columns: NDArray[np.float32], column_indices: NDArray[np.intp], vector: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return `columns[column_indices] @ vector` without copying the columns."""
    products = np.empty(len(column_indices))
    for index in range(len(column_indices)):
        total, column = 0.0, columns[column_indices[index]]
        for sample in range(len(vector)):
            total += column[sample] * vector[sample]
        products[index] = total
    return products


@compile_vector_kernel
def _compute_norm(vector: NDArray[np.float64], start: int, stop: int) -> float:
    sum_of_squares = 0.0
    for index in range(start, stop):
        sum_of_squares += vector[index] * vector[index]
    return np.sqrt(sum_of_squares)


@compile_vector_kernel
def compute_kkt_violation(
    score: NDArray[np.float64],
    beta: NDArray[np.float64],
    starts: NDArray[np.intp],
    penalties: NDArray[np.float64],
) -> float:
    """Return the largest violation of score = penalty·β/‖β‖, or of ‖score‖ ≤ penalty where β = 0."""
    max_violation = 0.0
    for group in range(len(penalties)):
        start, stop = starts[group], starts[group + 1]
        norm = _compute_norm(beta, start, stop)
        if norm == 0:
            max_violation = max(max_violation, _compute_norm(score, start, stop) - penalties[group])
        else:
            for index in range(start, stop):
                max_violation = max(max_violation, abs(score[index] - penalties[group] * beta[index] / norm))
    return max_violation


@compile_vector_kernel
def run_coordinate_descent(
    hessian: NDArray[np.float64],
    score: NDArray[np.float64],
    beta: NDArray[np.float64],
    starts: NDArray[np.intp],
    penalties: NDArray[np.float64],
    tolerance: float,
) -> None:
    """Minimize -scoreᵀd + dᵀ·hessian·d/2 + Σ penalty·‖β + d‖ over d, updating `beta` and `score` in place.

    Each group in turn takes a soft-thresholded gradient step scaled by an upper bound of its curvature,
    which is exact for a single column or an orthonormal group. Convergence is slow for highly correlated
    columns, such as features of the same gene, so the iterates are extrapolated every `HISTORY_LENGTH`
    sweeps (Bertrand and Massias 2021). Stop when the KKT violation is at most `tolerance`.
    """
    column_count = len(beta)
    curvature_bounds = np.zeros(len(penalties))
    for group in range(len(penalties)):
        for row in range(starts[group], starts[group + 1]):
            row_sum = 1e-12
            for column in range(starts[group], starts[group + 1]):
                row_sum += abs(hessian[row, column])
            curvature_bounds[group] = max(curvature_bounds[group], row_sum)
    unpenalized_beta = np.empty(column_count)
    beta_history = np.empty((HISTORY_LENGTH, column_count))
    score_history = np.empty((HISTORY_LENGTH, column_count))
    for sweep in range(MAX_SWEEP_COUNT):
        for group in range(len(penalties)):
            start, stop = starts[group], starts[group + 1]
            for index in range(start, stop):
                unpenalized_beta[index] = beta[index] + score[index] / curvature_bounds[group]
            norm = _compute_norm(unpenalized_beta, start, stop)
            threshold = penalties[group] / curvature_bounds[group]
            shrinkage = 1 - threshold / norm if norm > threshold else 0.0
            for index in range(start, stop):
                change = shrinkage * unpenalized_beta[index] - beta[index]
                if change != 0:
                    beta[index] = shrinkage * unpenalized_beta[index]
                    for column in range(column_count):
                        score[column] -= change * hessian[index, column]
        history_row = sweep % HISTORY_LENGTH
        for index in range(column_count):
            beta_history[history_row, index], score_history[history_row, index] = beta[index], score[index]
        if sweep < 2 or history_row == HISTORY_LENGTH - 1:
            if compute_kkt_violation(score, beta, starts, penalties) <= tolerance:
                return
            if sweep >= 2:
                _apply_anderson_extrapolation(beta_history, score_history, beta, score, starts, penalties)


@compile_vector_kernel
def _apply_anderson_extrapolation(
    beta_history: NDArray[np.float64],
    score_history: NDArray[np.float64],
    beta: NDArray[np.float64],
    score: NDArray[np.float64],
    starts: NDArray[np.intp],
    penalties: NDArray[np.float64],
) -> None:
    """Replace `beta` and `score` by an affine combination of the iterates, if that lowers the objective.

    The weights minimize the norm of the same combination of the steps between iterates. Row 0 of each
    history is overwritten.
    """
    step_count, column_count = HISTORY_LENGTH - 1, len(beta)
    # The Gram matrix of the steps, augmented with a column of ones, is solved by Gauss-Jordan elimination.
    system = np.empty((step_count, step_count + 1))
    for row in range(step_count):
        system[row, step_count] = 1.0
        for column in range(step_count):
            inner_product = 0.0
            for index in range(column_count):
                inner_product += (beta_history[row + 1, index] - beta_history[row, index]) * (
                    beta_history[column + 1, index] - beta_history[column, index]
                )
            system[row, column] = inner_product * (1 + 1e-10 * (row == column))
    for pivot in range(step_count):
        for row in range(step_count):
            if row != pivot:
                multiplier = system[row, pivot] / system[pivot, pivot]
                for column in range(step_count + 1):
                    system[row, column] -= multiplier * system[pivot, column]
    weight_sum = 0.0
    for row in range(step_count):
        weight_sum += system[row, step_count] / system[row, row]
    new_beta, new_score = beta_history[0], score_history[0]
    for index in range(column_count):
        new_beta[index], new_score[index] = beta[index], score[index]
    for row in range(step_count):
        weight = system[row, step_count] / system[row, row] / weight_sum
        for index in range(column_count):
            new_beta[index] += weight * (beta_history[row + 1, index] - beta[index])
            new_score[index] += weight * (score_history[row + 1, index] - score[index])
    objective_decrease = 0.0
    for index in range(column_count):
        objective_decrease += (new_beta[index] - beta[index]) * (new_score[index] + score[index]) / 2
    for group in range(len(penalties)):
        start, stop = starts[group], starts[group + 1]
        objective_decrease -= penalties[group] * (
            _compute_norm(new_beta, start, stop) - _compute_norm(beta, start, stop)
        )
    if objective_decrease > 0:
        for index in range(column_count):
            beta[index], score[index] = new_beta[index], new_score[index]
