"""Sums of per-sample values over the samples of each genotype.

For each four or eight samples, a table holds the sums of all subsets. The samples that have a
genotype form its index, and many variants share it. The columns are processed in groups that fill a vector.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.runtime.simd import (
    CACHE_LINE_BYTES,
    WORD_SIZE,
    Buffer,
    Value,
    allocate_aligned_zeros,
    compile_vector_function,
    execute_if,
    iter_range,
    iter_set_bits,
    make_zeros,
    match_word,
    pad_columns,
    select_values,
)

NARROW_ROW_BYTES = 16


class _Layout(NamedTuple):
    """The sizes of the tables, which are compile-time constants."""

    width: int  # The columns of a group.
    index_bit_count: int
    tile_variant_count: int  # That share the tables.

    @classmethod
    def from_dtype(cls, dtype: np.dtype[Any], is_narrow: bool) -> _Layout:
        row_bytes, *sizes = (NARROW_ROW_BYTES, 8, 1024) if is_narrow else (CACHE_LINE_BYTES, 4, 256)
        return cls(row_bytes // dtype.itemsize, *sizes)


class ClassSummer:
    """Sums `values` (columns, samples) over the samples with each of `genotypes`, as the float `dtype`.

    No sum depends on the other variants.
    """

    def __init__(
        self, values: NDArray[np.float64], genotypes: tuple[int, ...], dtype: DTypeLike = np.float32
    ) -> None:
        (self._column_count, sample_count), dtype = values.shape, np.dtype(dtype)
        self._genotypes = np.array(genotypes, dtype=np.int8)
        self._is_narrow = len(values) * dtype.itemsize <= NARROW_ROW_BYTES
        width = _Layout.from_dtype(dtype, self._is_narrow).width
        shape = -(-len(values) // width), sample_count + -sample_count % WORD_SIZE, width
        self._groups = allocate_aligned_zeros(shape, dtype)
        for index, group in enumerate(self._groups):
            columns = values[index * width : (index + 1) * width]
            group[:sample_count, : len(columns)] = columns.T

    def compute_sums(self, calls: NDArray[np.int8]) -> NDArray[Any]:
        """Return the sums (variants, genotypes, columns) for `calls` (variants, samples)."""
        dtype = self._groups.dtype
        width, bit_count, tile_size = _Layout.from_dtype(dtype, self._is_narrow)
        sums = allocate_aligned_zeros((len(calls), len(self._genotypes), len(self._groups) * width), dtype)
        tables = allocate_aligned_zeros((WORD_SIZE // bit_count, 1 << bit_count, width), dtype)
        accumulate_class_sums = _build_kernel(self._is_narrow)
        accumulate_class_sums(
            pad_columns(calls, WORD_SIZE), self._genotypes, self._groups, tile_size, tables, sums
        )
        return sums[:, :, : self._column_count]


@compile_vector_function
def _build_tables(groups: Buffer, first_row: Value, tables: Buffer, is_narrow: bool) -> None:
    """Fill `tables`, whose rows for the empty subset are 0."""
    width, bit_count, _ = _Layout.from_dtype(groups.dtype, is_narrow)
    for table_index in iter_range(0, WORD_SIZE // bit_count):
        table = tables + (table_index << bit_count) * width
        for bit in range(bit_count):
            row = groups.load_vector((first_row + table_index * bit_count + bit) * width, width)
            for offset in iter_range(0, width << bit, width):
                table.store_vector(offset + (width << bit), table.load_vector(offset, width) + row)


@compile_vector_function
def _add_table_rows(
    calls: Buffer,
    variant: Value,
    row_size: Value,
    start: Value,
    genotype: Value,
    tables: Buffer,
    sums: Buffer,
    sum_index: Value,
    is_narrow: bool,
) -> None:
    (width, bit_count, tile_size), row = (
        _Layout.from_dtype(tables.dtype, is_narrow),
        calls + variant * row_size,
    )
    with execute_if(genotype == 1):  # Once for each word. After the last, the next tile of variants follows.
        is_last_word = start + WORD_SIZE >= row_size
        row.prefetch_line(
            select_values(is_last_word, tile_size * row_size, start + WORD_SIZE) + WORD_SIZE - 1
        )
    bits, output = match_word(row, start, row_size, genotype), sums + sum_index * width

    def load_subset_sum(table_index: Value | int, subset: Value) -> Value:
        return tables.load_vector((table_index * (1 << bit_count) + subset) * width, width)

    with execute_if(genotype >= 0):
        terms = (
            load_subset_sum(index, bits >> index * bit_count & (1 << bit_count) - 1)
            for index in range(WORD_SIZE // bit_count)
        )
        output.store_vector(0, sum(terms, output.load_vector(0, width)))
    for bit in iter_set_bits(select_values(genotype < 0, bits, 0)):  # Missing calls are sparse.
        term = load_subset_sum(
            bit >> bit_count.bit_length() - 1, make_zeros(np.int64) + 1 << (bit & bit_count - 1)
        )
        output.store_vector(0, output.load_vector(0, width) + term)


@cache
def _build_kernel(is_narrow: bool) -> Callable[..., None]:
    def accumulate_class_sums(
        calls: NDArray[np.int8],
        genotypes: NDArray[np.int8],
        groups: NDArray[Any],
        tile_size: int,
        tables: NDArray[Any],
        sums: NDArray[Any],
    ) -> None:
        (variant_count, row_size), (group_count, row_count, _) = calls.shape, groups.shape
        for first in range(0, variant_count, tile_size):
            stop = first + tile_size if first + tile_size < variant_count else variant_count
            for start in range(0, row_count, WORD_SIZE):
                for group in range(group_count):
                    _build_tables(groups, group * row_count + start, tables, is_narrow)
                    for index in range(len(genotypes)):
                        genotype = genotypes[index]
                        for variant in range(first, stop):
                            sum_index = (variant * len(genotypes) + index) * group_count + group
                            _add_table_rows(
                                calls, variant, row_size, start, genotype, tables, sums, sum_index, is_narrow
                            )

    return compile_kernel(accumulate_class_sums)
