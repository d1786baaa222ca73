"""Projection of the covariates out of a few columns for each variant, over its called samples only.

B is the covariate basis, which is orthonormal over all samples under the weights W.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import GenotypeValues
from gxg_cli.runtime.jit import compile_kernel, compile_vector_kernel
from gxg_cli.runtime.simd import (
    WORD_SIZE,
    Buffer,
    Value,
    Variable,
    compile_vector_function,
    iter_range,
    iter_set_bits,
    match_word,
    pad_columns,
)
from gxg_cli.screens.called_gram import MISSING_CHUNK_SIZE, prefetch_later_row, solve_called_gram


class MissingCalls(NamedTuple):
    """Variant v lacks a call in the samples `sample_indices[offsets[v] : offsets[v + 1]]`."""

    offsets: NDArray[np.intp]
    sample_indices: NDArray[np.intp]

    @classmethod
    def from_values(cls, values: GenotypeValues, called_counts: NDArray[np.number]) -> MissingCalls:
        """Find the missing calls in `values`, whose rows have `called_counts` calls."""
        missing_counts = (values.shape[1] - called_counts).astype(np.intp)
        offsets = np.concatenate([[0], missing_counts.cumsum()])
        sample_indices = np.empty(offsets[-1], np.intp)
        if len(sample_indices):
            calls = values if values.dtype == np.int8 else np.int8(MISSING) * (values == MISSING)
            _list_missing_samples(pad_columns(calls, WORD_SIZE), offsets, sample_indices)
        return cls(offsets, sample_indices)

    def sum_rows(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the sums (variant_count, column_count) of `rows` over each variant's missing samples."""
        sums = np.zeros((len(self.offsets) - 1, rows.shape[1]))
        if len(self.sample_indices):  # Complete calls then need no compilation.
            _sum_rows(self.offsets, self.sample_indices, rows, sums)
        return sums


def project_out_covariates(
    missing: MissingCalls,
    weighted_rows: NDArray[np.float64],
    products: NDArray[np.float64],
    gram: NDArray[np.float64],
) -> NDArray[np.int64]:
    """Regress each variant's columns Z on the covariates, and return the rank of B over its called samples.

    Parameters
    ----------
    weighted_rows : (sample_count, covariate_count)
        W^(1/2)·B.
    products : (variant_count, column_count, covariate_count)
        ZᵀWB, which is overwritten with the regression coefficients.
    gram : (variant_count, column_count, column_count)
        ZᵀWZ, which is overwritten with the Gram matrix of the regression residuals.
    """
    ranks = np.empty(len(products), np.int64)
    _project_out_covariates(*missing, weighted_rows, products, gram, ranks)
    return ranks


@compile_vector_function
def _list_row(
    calls: Buffer, variant: Value, row_size: Value, offsets: Buffer, sample_indices: Buffer
) -> None:
    offset = Variable(offsets[variant])
    for start in iter_range(0, row_size, WORD_SIZE):
        for bit in iter_set_bits(match_word(calls + variant * row_size, start, row_size, MISSING)):
            sample_indices[offset.value] = start + bit
            offset.value += 1


@compile_kernel
def _list_missing_samples(
    calls: NDArray[np.int8], offsets: NDArray[np.intp], sample_indices: NDArray[np.intp]
) -> None:
    for variant in range(len(calls)):
        _list_row(calls, variant, calls.shape[1], offsets, sample_indices)


@compile_vector_kernel
def _sum_rows(
    offsets: NDArray[np.intp],
    sample_indices: NDArray[np.intp],
    rows: NDArray[np.float64],
    sums: NDArray[np.float64],
) -> None:
    for variant in range(len(sums)):
        for index in range(offsets[variant], offsets[variant + 1]):
            sample = np.uintp(sample_indices[index])
            prefetch_later_row(rows, rows.shape[1], sample_indices, index, len(sample_indices))
            for column in range(rows.shape[1]):
                sums[variant, column] += rows[sample, column]


@compile_kernel
def _project_out_covariates(
    offsets: NDArray[np.intp],
    sample_indices: NDArray[np.intp],
    rows: NDArray[np.float64],
    products: NDArray[np.float64],
    gram: NDArray[np.float64],
    ranks: NDArray[np.int64],
) -> None:
    _, column_count, size = products.shape
    coefficients, system, scratch = (
        np.empty((column_count, size)),
        np.empty((size, size)),
        np.empty((size, size)),
    )
    buffer, ones = np.empty(size * max(size, MISSING_CHUNK_SIZE)), np.ones(max(size, MISSING_CHUNK_SIZE))
    for variant in range(len(products)):
        for column in range(column_count):
            for covariate in range(size):
                coefficients[column, covariate] = products[variant, column, covariate]
        ranks[variant] = size
        if offsets[variant] < offsets[variant + 1]:
            samples = sample_indices[offsets[variant] : offsets[variant + 1]]
            ranks[variant] = solve_called_gram(rows, samples, coefficients, system, scratch, buffer, ones)
        for column in range(column_count):
            for other in range(column, column_count):
                explained = 0.0
                for covariate in range(size):
                    explained += coefficients[column, covariate] * products[variant, other, covariate]
                gram[variant, column, other] -= explained
                gram[variant, other, column] = gram[variant, column, other]
            for covariate in range(size):
                products[variant, column, covariate] = coefficients[column, covariate]
