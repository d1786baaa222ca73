"""Numba kernels that build the cells, the design columns and the Gram matrix of one pair."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.models import CELL_COUNT, EXCLUDED_CELL
from gxg_cli.runtime.jit import compile_kernel, compile_vector_kernel
from gxg_cli.runtime.simd import Buffer, Value, compile_vector_function, iter_range
from gxg_cli.stats.cholesky import complete_cholesky
from gxg_cli.stats.design_matrix import compute_weighted_gram

# The fields of a result row. Those from EFFECT on are the fields of `FitResult` after its outcome.
RESULT_FIELDS = (
    "outcome",
    "sample_count",
    "joint_count",
    "r2",
    "effect",
    "standard_error",
    "statistic",
    "tested_df",
    "residual_df",
)
OUTCOME, SAMPLE_COUNT, JOINT_COUNT, R2, EFFECT = range(5)
PARTIAL_SUM_COUNT = 4  # A power of 2.
GROUP_ROW_COUNT = 8


@compile_kernel
def tabulate_cells(
    first: NDArray[np.int8],
    second: NDArray[np.int8],
    min_cell_count: int,
    cells: NDArray[np.uint8],
    result: NDArray[np.float64],
) -> None:
    """Fill `cells` from two variants' hard calls, and set the two counts and r² of `result`."""
    for sample in range(len(cells)):
        x, z = first[sample], second[sample]
        cells[sample] = np.uint8(3 * x + z) if (x | z) >= 0 else np.uint8(EXCLUDED_CELL)
    result[SAMPLE_COUNT] = result[JOINT_COUNT] = 0.0
    n = sum_x = sum_z = sum_xx = sum_zz = sum_xz = 0.0
    for cell in range(CELL_COUNT):
        count = np.int32(0)
        for sample in range(len(cells)):
            count = np.int32(count + (cells[sample] == np.uint8(cell)))
        if count >= min_cell_count:
            result[SAMPLE_COUNT] += count
        elif count > 0:
            for sample in range(len(cells)):
                cells[sample] = np.uint8(EXCLUDED_CELL) if cells[sample] == np.uint8(cell) else cells[sample]
        a, b = cell // 3, cell % 3
        result[JOINT_COUNT] += count if a * b else 0
        n, sum_x, sum_z = n + count, sum_x + count * a, sum_z + count * b
        sum_xx, sum_zz, sum_xz = sum_xx + count * a * a, sum_zz + count * b * b, sum_xz + count * a * b
    result[R2] = _compute_r2(n, sum_x, sum_z, sum_xx, sum_zz, sum_xz)


@compile_kernel
def _compute_r2(n: float, sum_x: float, sum_z: float, sum_xx: float, sum_zz: float, sum_xz: float) -> float:
    return (n * sum_xz - sum_x * sum_z) ** 2 / ((n * sum_xx - sum_x * sum_x) * (n * sum_zz - sum_z * sum_z))


@compile_vector_kernel
def compute_dosage_r2(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Return the squared correlation of two variants over the samples that have a dosage at both."""
    n = sum_x = sum_z = sum_xx = sum_zz = sum_xz = 0.0
    for sample in range(len(first)):
        is_called = np.float64((first[sample] >= 0) & (second[sample] >= 0))
        x, z = is_called * first[sample], is_called * second[sample]
        n, sum_x, sum_z = n + is_called, sum_x + x, sum_z + z
        sum_xx, sum_zz, sum_xz = sum_xx + x * x, sum_zz + z * z, sum_xz + x * z
    return _compute_r2(n, sum_x, sum_z, sum_xx, sum_zz, sum_xz)


@compile_kernel
def expand_cell_columns(
    columns: NDArray[np.float64], cells: NDArray[np.uint8], design: NDArray[np.float64], first_row: int
) -> None:
    """Write `columns` (terms, cells) to `design` from `first_row` on. Excluded samples get any value."""
    for term in range(len(columns)):
        for sample in range(len(cells)):
            design[first_row + term, sample] = columns[term, min(cells[sample], np.uint8(CELL_COUNT - 1))]


@compile_vector_kernel
def expand_dosage_columns(
    columns: NDArray[np.float64],
    first: NDArray[np.float32],
    second: NDArray[np.float32],
    design: NDArray[np.float64],
    first_row: int,
) -> None:
    """Write `columns` like `expand_cell_columns`, but interpolated quadratically at two variants' dosages."""
    for term in range(len(columns)):
        c00, c01, c02, c10, c11, c12, c20, c21, c22 = columns[term]
        for sample in range(len(first)):
            x, z = np.float64(first[sample]), np.float64(second[sample])
            z0, z1, z2 = 0.5 * (z - 1) * (z - 2), z * (2 - z), 0.5 * z * (z - 1)  # Lagrange polynomials.
            design[np.uintp(first_row + term), sample] = (
                0.5 * (x - 1) * (x - 2) * (c00 * z0 + c01 * z1 + c02 * z2)
                + x * (2 - x) * (c10 * z0 + c11 * z1 + c12 * z2)
                + 0.5 * x * (x - 1) * (c20 * z0 + c21 * z1 + c22 * z2)
            )


@compile_kernel
def mask_excluded(cells: NDArray[np.uint8], values: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """Copy `values` to `out`, with 0 for the excluded samples."""
    for sample in range(len(cells)):
        out[sample] = values[sample] * (cells[sample] != EXCLUDED_CELL)


@compile_kernel
def interleave_rows(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `values` (rows, samples) as (groups, samples, GROUP_ROW_COUNT), padded with zeros."""
    groups = np.zeros((-(-len(values) // GROUP_ROW_COUNT), values.shape[1], GROUP_ROW_COUNT))
    for row in range(len(values)):
        for sample in range(values.shape[1]):
            groups[row // GROUP_ROW_COUNT, sample, row % GROUP_ROW_COUNT] = values[row, sample]
    return groups


@compile_vector_function
def _add_group_by_cell(
    cells: Buffer, sample_count: Value, groups: Buffer, group: Value, sums: Buffer
) -> None:
    for sample in iter_range(0, sample_count):
        offset = (cells[sample] * PARTIAL_SUM_COUNT + (sample & PARTIAL_SUM_COUNT - 1)) * GROUP_ROW_COUNT
        values = groups.load_vector((group * sample_count + sample) * GROUP_ROW_COUNT, GROUP_ROW_COUNT)
        sums.store_vector(offset, sums.load_vector(offset, GROUP_ROW_COUNT) + values)


@compile_kernel
def sum_by_cell(cells: NDArray[np.uint8], groups: NDArray[np.float64], sums: NDArray[np.float64]) -> None:
    """Fill `sums` (rows, cells) from `groups`, which `interleave_rows` returned.

    Consecutive samples use different partial sums, so that additions to one cell do not wait for each other.
    """
    for group in range(len(groups)):
        partial_sums = np.zeros((CELL_COUNT + 1, PARTIAL_SUM_COUNT, GROUP_ROW_COUNT))
        _add_group_by_cell(cells, len(cells), groups, group, partial_sums)
        for row in range(group * GROUP_ROW_COUNT, min((group + 1) * GROUP_ROW_COUNT, len(sums))):
            for cell in range(CELL_COUNT):
                total = 0.0
                for part in range(PARTIAL_SUM_COUNT):
                    total += partial_sums[cell, part, np.uintp(row - group * GROUP_ROW_COUNT)]
                sums[row, cell] = total


@compile_kernel
def _compute_excluded_gram(
    cells: NDArray[np.uint8], values: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the Gram matrix of the rows of `values` over the excluded samples, weighted by 1 / `weights`."""
    sample_indices, count = np.empty(len(cells), np.uintp), np.uintp(0)
    for sample in range(len(cells)):
        sample_indices[count] = sample
        count += np.uintp(cells[sample] == EXCLUDED_CELL)
    excluded_values, inverse_weights = np.empty((len(values), np.intp(count))), np.empty(np.intp(count))
    for index in range(len(inverse_weights)):
        inverse_weights[index] = 1.0 / weights[sample_indices[index]]
        for row in range(len(values)):
            excluded_values[row, index] = values[row, sample_indices[index]]
    gram = np.empty((len(values), len(values)))
    compute_weighted_gram(excluded_values, len(values), inverse_weights, gram)
    return gram


@compile_vector_kernel
def factor_cell_gram(
    cells: NDArray[np.uint8],
    is_complete: bool,
    values: NDArray[np.float64],
    value_groups: NDArray[np.float64],
    weights: NDArray[np.float64],
    columns: NDArray[np.float64],
    gram: NDArray[np.float64],
) -> None:
    """Fill `gram` with the Cholesky factor of the weighted Gram matrix of a pair with hard calls.

    Its rows are the covariates, `columns` and the working residual. All inner products with `columns` follow
    from sums by cell.

    Parameters
    ----------
    is_complete
        Whether no sample is excluded.
    values : (covariates + 1, samples)
        `weights` W times a W-orthonormal basis whose first vector is constant, then the residuals r, scaled
        so that Σr²/W = 1.
    value_groups
        `interleave_rows(values)`.
    """
    covariate_count = len(values) - 1
    size = covariate_count + len(columns)
    sums = np.empty((len(values), CELL_COUNT))
    sum_by_cell(cells, value_groups, sums)
    for row in range(size + 1):
        for column in range(row + 1):
            gram[row, column] = row == column
    if not is_complete:
        excluded = _compute_excluded_gram(cells, values, weights)
        for row in range(covariate_count + 1):
            for column in range(min(row + 1, covariate_count)):
                gram[row if row < covariate_count else size, column] -= excluded[row, column]
        gram[size, size] -= excluded[covariate_count, covariate_count]
    weight_scale = weights[0] / values[0, 0]
    for term in range(len(columns)):
        for other in range(covariate_count + term + 2):
            total = 0.0
            for cell in range(CELL_COUNT):
                if other <= covariate_count:
                    total += columns[term, cell] * sums[other, cell]
                else:
                    other_term = other - covariate_count - 1
                    total += columns[term, cell] * columns[other_term, cell] * sums[0, cell] * weight_scale
            if other == covariate_count:
                gram[size, covariate_count + term] = total
            else:
                gram[covariate_count + term, other - (other > covariate_count)] = total
    complete_cholesky(
        gram, covariate_count if is_complete else 0, size + 1
    )  # The identity is its own factor.
