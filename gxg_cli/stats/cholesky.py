"""Numba kernels for the Cholesky factorization of a small Gram matrix, of any rank.

Only the lower triangle is read or written. Arrays may be larger than `column_count` requires.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_kernel, compile_vector_kernel

# Drop a column whose residual on the preceding columns has at most this fraction of its squared norm.
COLLINEARITY_TOLERANCE = 1e-8


@compile_kernel
def factor_cholesky(gram: NDArray[np.float64], column_count: int) -> None:
    """Overwrite the leading `column_count` columns of `gram` with their lower Cholesky factor.

    A column that is collinear with the preceding columns is dropped: its column of the factor is 0.
    """
    complete_cholesky(gram, np.int64(0), column_count)


@compile_vector_kernel
def complete_cholesky(gram: NDArray[np.float64], first_column: int, column_count: int) -> None:
    """Finish `factor_cholesky`, for a `gram` whose columns before `first_column` already hold the factor."""
    for column in range(first_column, column_count):
        pivot = gram[column, column]
        for previous in range(column):
            pivot -= gram[np.uintp(column), previous] ** 2
        is_independent = pivot > COLLINEARITY_TOLERANCE * gram[column, column]
        gram[column, column] = np.sqrt(pivot) if is_independent else 0.0
        inverse_diagonal = 1.0 / gram[column, column] if is_independent else 0.0
        for row in range(column + 1, column_count):
            value = gram[row, column]
            for previous in range(column):
                value -= gram[np.uintp(row), previous] * gram[np.uintp(column), previous]
            gram[row, column] = value * inverse_diagonal


@compile_kernel
def solve_cholesky(lower: NDArray[np.float64], column_count: int, vector: NDArray[np.float64]) -> float:
    """Overwrite `vector` v with G⁻¹v and return vᵀG⁻¹v, where `lower` is the Cholesky factor of G.

    The solution is 0 for dropped columns.
    """
    quadratic_form = 0.0
    for row in range(column_count):
        for column in range(row):
            vector[row] -= lower[row, column] * vector[column]
        vector[row] = vector[row] / lower[row, row] if lower[row, row] > 0 else 0.0
        quadratic_form += vector[row] ** 2
    for row in range(column_count - 1, -1, -1):
        for column in range(row + 1, column_count):
            vector[row] -= lower[column, row] * vector[column]
        vector[row] = vector[row] / lower[row, row] if lower[row, row] > 0 else 0.0
    return quadratic_form
