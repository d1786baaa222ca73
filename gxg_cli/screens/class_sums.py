"""Numba kernels for sums over samples of a variant's class terms.

The class terms of a dosage x are h = x(2 - x) and a = x(x - 1)/2. For hard calls they indicate heterozygotes
and A1 homozygotes. A missing call counts as x = 0. No sum depends on the other variants in the array.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.genotype_values import GenotypeValues
from gxg_cli.runtime.jit import compile_inline, compile_vector_kernel
from gxg_cli.stats.design_matrix import load_four_columns, multiply_add

# Sizes for which the operands of the inner loops stay in the L2 cache.
SAMPLE_CHUNK_SIZE = 2048
VARIANT_TILE_SIZE = 32


def compute_class_products(values: GenotypeValues, columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the products (variant_count, 2, column_count) of h and a with the rows of `columns`."""
    products = np.zeros((len(values), 2, len(columns)))
    if len(columns) == 1:
        _sum_one_column(values, columns[0], products)
    else:
        _sum_columns(values, columns, products)
    return products


@compile_inline
def _add_class_products(
    products: NDArray[np.float64], variant: int, column: int, linear_sum: float, square_sum: float
) -> None:
    """Convert a column's products with x and x² to those with h and a."""
    products[variant, 0, column] += 2 * linear_sum - square_sum
    products[variant, 1, column] += (square_sum - linear_sum) / 2


@compile_vector_kernel
def _sum_one_column(
    values: GenotypeValues, column: NDArray[np.float64], products: NDArray[np.float64]
) -> None:
    zero = values.dtype.type(0)
    for variant in range(len(values)):
        linear_sum = square_sum = 0.0
        for sample in range(len(column)):
            x = np.float64(max(values[variant, sample], zero))
            term = column[sample] * x
            linear_sum += term
            square_sum += term * x
        _add_class_products(products, variant, 0, linear_sum, square_sum)


@compile_vector_kernel
def _sum_columns(values: GenotypeValues, columns: NDArray[np.float64], products: NDArray[np.float64]) -> None:
    """Sum four columns at a time, which share the conversion of each value."""
    zero, (column_count, sample_count) = values.dtype.type(0), columns.shape
    for start in range(0, sample_count, SAMPLE_CHUNK_SIZE):
        stop = min(start + SAMPLE_CHUNK_SIZE, sample_count)
        for tile_start in range(0, len(values), VARIANT_TILE_SIZE):
            for first in range(0, column_count, 4):
                for variant in range(tile_start, min(tile_start + VARIANT_TILE_SIZE, len(values))):
                    linear = square = (0.0, 0.0, 0.0, 0.0)
                    for sample in range(np.uintp(start), np.uintp(stop)):
                        x = np.float64(max(values[variant, sample], zero))
                        terms = load_four_columns(columns, first, column_count - 1, sample)
                        linear, square = multiply_add(linear, x, terms), multiply_add(square, x * x, terms)
                    for offset in range(min(4, column_count - first)):
                        _add_class_products(products, variant, first + offset, linear[offset], square[offset])


@compile_vector_kernel
def count_genotypes(calls: NDArray[np.int8], counts: NDArray[np.float64]) -> None:
    """Add each variant's samples with 0, 1 and 2 copies of A1 to `counts` (3, variant_count)."""
    for variant in range(len(calls)):
        for start in range(0, calls.shape[1], SAMPLE_CHUNK_SIZE):
            chunk = calls[variant, start : start + SAMPLE_CHUNK_SIZE]
            zeros = ones = twos = np.int16(0)
            for sample in range(len(chunk)):
                zeros = np.int16(zeros + (chunk[sample] == 0))
                ones = np.int16(ones + (chunk[sample] == 1))
                twos = np.int16(twos + (chunk[sample] == 2))
            counts[0, variant] += zeros
            counts[1, variant] += ones
            counts[2, variant] += twos


@compile_vector_kernel
def sum_dosage_terms(
    dosages: NDArray[np.float32],
    weights: NDArray[np.float64],
    moments: NDArray[np.float64],
    gram: NDArray[np.float64],
) -> None:
    """Fill `moments` (3, variant_count) with Σ1, Σx and Σx² over the called samples.

    Fill `gram` (variant_count, 2, 2) with the weighted inner products of h and a.
    """
    for variant in range(len(dosages)):
        count, linear_sum, square_sum = np.int32(0), 0.0, 0.0
        second = third = fourth = 0.0  # The weighted sums of these powers of x.
        for sample in range(len(weights)):
            count = np.int32(count + (dosages[variant, sample] >= 0))
            x = np.float64(max(dosages[variant, sample], np.float32(0)))
            square = x * x
            weighted = weights[sample] * square
            linear_sum, square_sum = linear_sum + x, square_sum + square
            second, third, fourth = second + weighted, third + weighted * x, fourth + weighted * square
        hh, ha = 4 * (second - third) + fourth, (3 * third - 2 * second - fourth) / 2
        aa = (second - 2 * third + fourth) / 4
        moments[0, variant], moments[1, variant], moments[2, variant] = count, linear_sum, square_sum
        gram[variant, 0, 0], gram[variant, 0, 1], gram[variant, 1, 0], gram[variant, 1, 1] = hh, ha, ha, aa
