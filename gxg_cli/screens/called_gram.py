"""Numba kernels that invert the Gram matrix of the covariates over one variant's called samples.

Let B be the covariate basis, which is orthonormal over all samples under the weights W. Over the called
samples its Gram matrix is G = I - UᵀU, where U holds the rows of W^(1/2)·B of the missing samples. With
fewer missing samples than covariates, the smaller system of G⁻¹ = I + Uᵀ(I - UUᵀ)⁻¹U is solved instead.
If both systems are large, the series G⁻¹ = Σₖ(UᵀU)ᵏ is tried first.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_kernel, compile_vector_kernel
from gxg_cli.runtime.simd import (
    CACHE_LINE_BYTES,
    Buffer,
    Value,
    compile_vector_function,
    compute_minimum,
    iter_range,
)
from gxg_cli.stats.cholesky import factor_cholesky, solve_cholesky
from gxg_cli.stats.design_matrix import compute_weighted_gram
from gxg_cli.stats.fit_result import compute_rank

MIN_DIAGONAL = 1e-7  # A smaller diagonal element of I - UᵀU or I - UUᵀ is rounding error.
MISSING_CHUNK_SIZE = 256
PREFETCH_DISTANCE = 12
MIN_SERIES_SIZE = 64  # A smaller system is faster to factor.
MAX_SERIES_TERM_COUNT = 24
SERIES_TOLERANCE = 1e-11


@compile_vector_function
def prefetch_later_row(rows: Buffer, width: Value, samples: Buffer, index: Value, count: Value) -> None:
    """Start to load the row of the sample that is PREFETCH_DISTANCE after `index`, among `count`."""
    row = rows + samples[compute_minimum(index + PREFETCH_DISTANCE, count - 1)] * width
    line_size = CACHE_LINE_BYTES // rows.itemsize
    for offset in iter_range(0, width + line_size - 1, line_size):
        row.prefetch_line(offset)


@compile_kernel
def solve_called_gram(
    rows: NDArray[np.float64],
    samples: NDArray[np.intp],
    vectors: NDArray[np.float64],
    system: NDArray[np.float64],
    scratch: NDArray[np.float64],
    buffer: NDArray[np.float64],
    ones: NDArray[np.float64],
) -> int:
    """Multiply `vectors` by G⁻¹, and return the rank of G. U is `rows[samples]`. The rest are buffers."""
    size = rows.shape[1]
    if (
        size >= MIN_SERIES_SIZE
        and len(samples) >= MIN_SERIES_SIZE
        and _solve_by_series(rows, samples, vectors)
    ):
        return size
    if 2 * len(samples) < size:
        return _solve_by_samples(rows, samples, vectors, system, scratch, buffer, ones)
    return _solve_by_covariates(rows, samples, vectors, system, scratch, buffer, ones)


@compile_vector_kernel
def _solve_by_series(
    rows: NDArray[np.float64], samples: NDArray[np.intp], vectors: NDArray[np.float64]
) -> bool:
    """Multiply `vectors` by G⁻¹ and return True; or return False if the series converges too slowly.

    The series is also applied to a generic vector, for which it converges only if G has full rank.
    """
    count, size = len(vectors) + 1, rows.shape[1]
    term, next_term, total = np.empty((count, size)), np.empty((count, size)), np.empty((count, size))
    for vector in range(count):
        for index in range(size):
            value = vectors[vector, index] if vector < len(vectors) else math.sin(index * index + 1.0)
            term[vector, index], total[vector, index], next_term[vector, index] = value, value, 0.0
    for _ in range(MAX_SERIES_TERM_COUNT):
        for position in range(len(samples)):
            sample = np.uintp(samples[position])
            for vector in range(count):
                product = 0.0
                for index in range(size):
                    product += rows[sample, index] * term[vector, index]
                for index in range(size):
                    next_term[vector, index] += product * rows[sample, index]
        has_converged = True
        for vector in range(count):
            term_square = total_square = 0.0
            for index in range(size):
                value = next_term[vector, index]
                term[vector, index], next_term[vector, index] = value, 0.0
                total[vector, index] += value
                term_square += value * value
                total_square += total[vector, index] * total[vector, index]
            has_converged &= term_square <= SERIES_TOLERANCE**2 * total_square
        if has_converged:
            for vector in range(len(vectors)):
                for index in range(size):
                    vectors[vector, index] = total[vector, index]
            return True
    return False


@compile_kernel
def _solve_by_covariates(
    rows: NDArray[np.float64],
    samples: NDArray[np.intp],
    vectors: NDArray[np.float64],
    system: NDArray[np.float64],
    scratch: NDArray[np.float64],
    buffer: NDArray[np.float64],
    ones: NDArray[np.float64],
) -> int:
    """Multiply `vectors` by G⁻¹ by factoring I - UᵀU, and return the rank of G."""
    size = rows.shape[1]
    for row in range(size):
        for column in range(row + 1):
            system[row, column] = 0.0
    for start in range(0, len(samples), MISSING_CHUNK_SIZE):
        count = min(MISSING_CHUNK_SIZE, len(samples) - start)
        transposed = buffer[: size * count].reshape(size, count)
        for index in range(count):
            sample = np.uintp(samples[start + index])
            prefetch_later_row(rows, size, samples, start + index, len(samples))
            for covariate in range(size):
                transposed[covariate, index] = rows[sample, covariate]
        compute_weighted_gram(transposed, size, ones[:count], scratch)
        for row in range(size):
            for column in range(row + 1):
                system[row, column] += scratch[row, column]
    rank = _factor_complement(system, size)
    for index in range(len(vectors)):
        solve_cholesky(system, size, vectors[index])
    return rank


@compile_vector_kernel
def _solve_by_samples(
    rows: NDArray[np.float64],
    samples: NDArray[np.intp],
    vectors: NDArray[np.float64],
    system: NDArray[np.float64],
    scratch: NDArray[np.float64],
    buffer: NDArray[np.float64],
    ones: NDArray[np.float64],
) -> int:
    """Multiply `vectors` by G⁻¹ by factoring I - UUᵀ, and return the rank of G."""
    size, count = rows.shape[1], len(samples)
    missing_rows, solution = buffer[: count * size].reshape(count, size), scratch[0]
    for index in range(count):
        sample = np.uintp(samples[index])
        for covariate in range(size):
            missing_rows[index, covariate] = rows[sample, covariate]
    compute_weighted_gram(missing_rows, count, ones[:size], system)
    rank = _factor_complement(system, count)
    for vector in range(len(vectors)):
        for index in range(count):
            product = 0.0
            for covariate in range(size):
                product += missing_rows[index, covariate] * vectors[vector, covariate]
            solution[index] = product
        solve_cholesky(system, count, solution)
        for index in range(count):
            weight = solution[index]
            for covariate in range(size):
                vectors[vector, covariate] += weight * missing_rows[index, covariate]
    return size - count + rank


@compile_kernel
def _factor_complement(matrix: NDArray[np.float64], size: int) -> int:
    """Overwrite `matrix` M with the Cholesky factor of I - M, and return the rank of I - M."""
    for row in range(size):
        for column in range(row):
            matrix[row, column] = -matrix[row, column]
        diagonal = 1 - matrix[row, row]
        matrix[row, row] = diagonal if diagonal > MIN_DIAGONAL else 0.0
    factor_cholesky(matrix, size)
    return compute_rank(matrix, np.int64(0), size)
