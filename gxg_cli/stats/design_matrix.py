"""Numba kernels for the passes over the samples of a small least-squares design.

A design matrix has shape (column_count, sample_count), so that loops over samples are contiguous. Only the
lower triangle of a Gram matrix is written. Arrays may have more columns than `column_count`, so that callers
can reuse buffers.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_inline, compile_kernel, compile_vector_kernel
from gxg_cli.runtime.simd import (
    DOUBLE_LANE_COUNT,
    Buffer,
    Value,
    Variable,
    compile_vector_function,
    compute_minimum,
    execute_if,
    iter_range,
    make_zeros,
    select_values,
)
from gxg_cli.stats.cholesky import solve_cholesky

BATCH_SIZE = 512  # The samples of a tile's rows stay in the first-level cache.
TILE_ROW_COUNT, TILE_COLUMN_COUNT = 4, 3  # The sums of a tile stay in registers.
SUBSTITUTION_LANE_COUNT = 2 * DOUBLE_LANE_COUNT

type Float4 = tuple[float, float, float, float]


@compile_inline
def load_four_columns(
    design: NDArray[np.floating], first_column: int, last_column: int, sample: int
) -> Float4:
    """Return the values of `sample` in four columns from `first_column`, clamped to `last_column`."""
    return (
        design[np.uintp(first_column), sample],
        design[np.uintp(min(first_column + 1, last_column)), sample],
        design[np.uintp(min(first_column + 2, last_column)), sample],
        design[np.uintp(min(first_column + 3, last_column)), sample],
    )


@compile_inline
def multiply_add(sums: Float4, multiplier: float, values: Float4) -> Float4:
    """Return `sums + multiplier * values`, elementwise."""
    return (
        sums[0] + multiplier * values[0],
        sums[1] + multiplier * values[1],
        sums[2] + multiplier * values[2],
        sums[3] + multiplier * values[3],
    )


@compile_vector_function
def _add_gram_tile(
    design: Buffer,
    stride: Value,
    column_count: Value,
    weights: Buffer,
    start: Value,
    stop: Value,
    first_row: Value,
    first_column: Value,
    gram: Buffer,
    gram_stride: Value,
) -> None:
    """Add the products over the samples from `start` to `stop` to one tile of `gram`."""
    rows = [first_row + offset for offset in range(TILE_ROW_COUNT)]
    columns = [first_column + offset for offset in range(TILE_COLUMN_COUNT)]

    def sum_products(start: Value, stop: Value, lane_count: int) -> NDArray[np.object_]:
        totals = [Variable(make_zeros(np.float64, lane_count)) for _ in product(rows, columns)]
        for sample in iter_range(start, stop, lane_count):

            def load_column(index: Value, sample: Value = sample) -> Value:
                return design.load_vector(
                    compute_minimum(index, column_count - 1) * stride + sample, lane_count
                )

            weighted = [weights.load_vector(sample, lane_count) * load_column(column) for column in columns]
            for total, (row_values, column_values) in zip(
                totals, product(map(load_column, rows), weighted), strict=True
            ):
                total.value += row_values * column_values
        return np.array([total.value.sum_lanes() for total in totals])

    vector_stop = stop - (stop - start & DOUBLE_LANE_COUNT - 1)
    sums = sum_products(start, vector_stop, DOUBLE_LANE_COUNT) + sum_products(vector_stop, stop, 1)
    for total, (row, column) in zip(sums, product(rows, columns), strict=True):
        with execute_if((row < column_count) & (column <= row)):
            element = gram + (row * gram_stride + column)
            element[0] = total + select_values(start == 0, 0.0, element[0])


@compile_kernel
def compute_weighted_gram(
    design: NDArray[np.float64], column_count: int, weights: NDArray[np.float64], gram: NDArray[np.float64]
) -> None:
    """Fill `gram` with the weighted inner products of the first `column_count` columns of `design`."""
    sample_count = len(weights)
    for start in range(0, sample_count if sample_count else 1, BATCH_SIZE):
        stop = start + BATCH_SIZE if start + BATCH_SIZE < sample_count else sample_count
        for row in range(0, column_count, TILE_ROW_COUNT):
            row_stop = row + TILE_ROW_COUNT if row + TILE_ROW_COUNT < column_count else column_count
            for column in range(0, row_stop, TILE_COLUMN_COUNT):
                _add_gram_tile(
                    design,
                    design.shape[1],
                    column_count,
                    weights,
                    start,
                    stop,
                    row,
                    column,
                    gram,
                    gram.shape[1],
                )


@compile_vector_function
def _substitute_tile(
    design: Buffer,
    sample_count: Value,
    column_count: Value,
    lower: Buffer,
    lower_stride: Value,
    start: Value,
    first_row: Value,
    basis: Buffer,
) -> None:
    """Fill one batch of samples in one tile of rows of `basis`, given the preceding rows."""
    rows = [compute_minimum(first_row + offset, column_count - 1) for offset in range(TILE_ROW_COUNT)]
    factor_rows = [lower + row * lower_stride for row in rows]
    diagonals = [factors[row] for factors, row in zip(factor_rows, rows, strict=True)]
    scales = [select_values(diagonal > 0, 1 / diagonal, 0.0) for diagonal in diagonals]
    stop, is_narrow = (
        compute_minimum(start + BATCH_SIZE, sample_count),
        sample_count < SUBSTITUTION_LANE_COUNT,
    )
    for lane_count, is_used in (SUBSTITUTION_LANE_COUNT, ~is_narrow), (1, is_narrow):
        for first_sample in iter_range(start, select_values(is_used, stop, 0), lane_count):
            sample = compute_minimum(
                first_sample, sample_count - lane_count
            )  # The last vector overlaps another.
            residuals = [
                Variable(design.load_vector(row * sample_count + sample, lane_count)) for row in rows
            ]
            for column in iter_range(0, first_row):
                previous = basis.load_vector(column * sample_count + sample, lane_count)
                for residual, factors in zip(residuals, factor_rows, strict=True):
                    residual.value -= factors[column] * previous
            results: list[Value] = []
            for residual, factors, scale in zip(residuals, factor_rows, scales, strict=True):
                for row, previous in zip(rows, results, strict=False):
                    residual.value -= factors[row] * previous
                results.append(residual.value * scale)
            for row, result in zip(rows[::-1], results[::-1], strict=True):  # A repeated row is overwritten.
                basis.store_vector(row * sample_count + sample, result)


@compile_kernel
def orthonormalize_columns(
    design: NDArray[np.float64], column_count: int, lower: NDArray[np.float64], basis: NDArray[np.float64]
) -> None:
    """Fill `basis` with L⁻¹·design, where L is `lower`, the Cholesky factor of the Gram matrix of `design`.

    This is Gram-Schmidt orthonormalization. The basis vectors of dropped columns are 0. `basis` is another
    array than `design`, with as many samples.
    """
    for start in range(0, design.shape[1], BATCH_SIZE):
        for row in range(0, column_count, TILE_ROW_COUNT):
            _substitute_tile(design, design.shape[1], column_count, lower, lower.shape[1], start, row, basis)


@compile_vector_kernel
def multiply_columns(
    design: NDArray[np.float64], column_count: int, vector: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    """Fill `out` with the inner products of `vector` and the first `column_count` columns of `design`."""
    for first in range(0, column_count, 4):
        sums = (0.0, 0.0, 0.0, 0.0)
        for sample in range(len(vector)):
            sums = multiply_add(
                sums, vector[sample], load_four_columns(design, first, column_count - 1, sample)
            )
        for column in range(first, min(first + 4, column_count)):
            out[column] = sums[column - first]


@compile_vector_kernel
def combine_columns(
    design: NDArray[np.float64],
    column_count: int,
    coefficients: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    """Fill `out` with the sum of the first `column_count` columns of `design` times `coefficients`."""
    for sample in range(len(out)):
        out[sample] = 0.0
    for first in range(0, column_count, 4):
        factor0 = coefficients[first]
        factor1 = coefficients[first + 1] if first + 1 < column_count else 0.0
        factor2 = coefficients[first + 2] if first + 2 < column_count else 0.0
        factor3 = coefficients[first + 3] if first + 3 < column_count else 0.0
        for sample in range(len(out)):
            value0, value1, value2, value3 = load_four_columns(design, first, column_count - 1, sample)
            out[sample] += factor0 * value0 + factor1 * value1 + factor2 * value2 + factor3 * value3


@compile_kernel
def compute_residuals(
    design: NDArray[np.float64],
    column_count: int,
    lower: NDArray[np.float64],
    weights: NDArray[np.float64],
    response: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    """Fill `out` with the residuals of `response` on the first `column_count` columns, times `weights`.

    `lower` is the Cholesky factor of the weighted Gram matrix of `design`.
    """
    coefficients = np.empty(column_count)
    for sample in range(len(out)):
        out[sample] = weights[sample] * response[sample]
    multiply_columns(design, column_count, out, coefficients)
    solve_cholesky(lower, column_count, coefficients)
    combine_columns(design, column_count, coefficients, out)
    for sample in range(len(out)):
        out[sample] = weights[sample] * (response[sample] - out[sample])


@compile_vector_kernel
def compute_leverages(basis: NDArray[np.float64], column_count: int, out: NDArray[np.float64]) -> None:
    """Fill `out` with each sample's sum of squares over the first `column_count` vectors of `basis`."""
    for sample in range(len(out)):
        out[sample] = 0.0
    for row in range(column_count):
        for sample in range(len(out)):
            out[sample] += basis[row, sample] ** 2


@compile_vector_kernel
def compute_effective_sample_size(
    basis: NDArray[np.float64], start: int, stop: int, multiplicities: NDArray[np.float64]
) -> float:
    """Return the minimum of (Σw²)²/Σw⁴ over the unit vectors w in `basis[start:stop]`.

    Sums count each sample `multiplicities` times.
    """
    max_fourth_power_sum = 0.0
    for row in range(start, stop):
        fourth_power_sum = 0.0
        for sample in range(len(multiplicities)):
            fourth_power_sum += multiplicities[sample] * basis[row, sample] ** 4
        max_fourth_power_sum = max(max_fourth_power_sum, fourth_power_sum)
    return 1.0 / max_fourth_power_sum
