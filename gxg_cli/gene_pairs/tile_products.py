"""Matrix products of one tile, without the copies of the operands that BLAS makes on AVX2.

All operands are C-contiguous, and the column count of `right` is a multiple of FLOAT_LANE_COUNT.
`shape` is (rows of `left`, rows of `right`, columns of `right`).
"""

from collections.abc import Callable, Sequence

import numpy as np

from gxg_cli.runtime.simd import (
    FLOAT_LANE_COUNT,
    Buffer,
    Value,
    Variable,
    compile_vector_function,
    compute_minimum,
    execute_if,
    iter_range,
    make_zeros,
)

BLOCK_ROW_COUNT = 6  # With two vectors in each row, the sums and their operands fill 15 of 16 registers.


def _multiply_matrices(
    left: Buffer, right: Buffer, shape: Sequence[Value], consume: Callable[[Value, Value, Value], None]
) -> None:
    """Call `consume(row, column, vector)` for each vector of `left @ right`."""
    row_count, inner_count, column_count = shape

    def multiply_block(first_row: Value, columns: list[Value]) -> None:
        rows = [first_row + offset for offset in range(BLOCK_ROW_COUNT)]
        left_rows = [left + compute_minimum(row, row_count - 1) * inner_count for row in rows]
        sums = [[Variable(make_zeros(np.float32, FLOAT_LANE_COUNT)) for _ in columns] for _ in rows]
        for inner in iter_range(0, inner_count):
            vectors = [
                right.load_vector(inner * column_count + column, FLOAT_LANE_COUNT) for column in columns
            ]
            for left_row, row_sums in zip(left_rows, sums, strict=True):
                for total, vector in zip(row_sums, vectors, strict=True):
                    total.value += vector * left_row[inner]
        for row, row_sums in zip(rows, sums, strict=True):
            with execute_if(row < row_count):
                for column, total in zip(columns, row_sums, strict=True):
                    consume(row, column, total.value)

    for first_row in iter_range(0, row_count, BLOCK_ROW_COUNT):
        for column in iter_range(0, column_count - FLOAT_LANE_COUNT, 2 * FLOAT_LANE_COUNT):
            multiply_block(first_row, [column, column + FLOAT_LANE_COUNT])
        with execute_if((column_count & FLOAT_LANE_COUNT) != 0):
            multiply_block(first_row, [column_count - FLOAT_LANE_COUNT])


@compile_vector_function
def add_matrix_product(left: Buffer, right: Buffer, shape: Sequence[Value], total: Buffer) -> None:
    """Add the single-precision product `left @ right` to the double-precision matrix `total`."""

    def add_vector(row: Value, column: Value, vector: Value) -> None:
        offset = row * shape[2] + column
        total.store_vector(offset, total.load_vector(offset, FLOAT_LANE_COUNT) + vector)

    _multiply_matrices(left, right, shape, add_vector)


@compile_vector_function
def add_bilinear_forms(x: Buffer, left: Buffer, right: Buffer, shape: Sequence[Value], total: Buffer) -> None:
    """Add the column sums of `x * (left @ right)` to the vector `total`."""

    def add_vector(row: Value, column: Value, vector: Value) -> None:
        products = vector * x.load_vector(row * shape[2] + column, FLOAT_LANE_COUNT)
        total.store_vector(column, total.load_vector(column, FLOAT_LANE_COUNT) + products)

    _multiply_matrices(left, right, shape, add_vector)
