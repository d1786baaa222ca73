"""Genotype values, which are hard calls or dosages: reading, rounding, centering and standardizing."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING, GenotypeSource, VariantTable
from gxg_cli.runtime.jit import compile_vector_kernel

DOSAGE_UNIT = 2.0**-14  # The resolution of a .pgen, to which the dosages of every format are rounded.

type GenotypeValues = NDArray[np.int8] | NDArray[np.float32]


def read_genotype_values(genotypes: GenotypeSource, variant_indices: NDArray[np.integer]) -> GenotypeValues:
    """Return float32 dosages if `genotypes` has them, or else int8 hard calls. Both use `MISSING`."""
    if genotypes.has_dosages:
        return genotypes.read_dosages(variant_indices)
    return genotypes.read_hard_calls(variant_indices)


def round_dosages(values: GenotypeValues) -> NDArray[np.int8]:
    """Return the nearest genotypes. 0.5 becomes 0 and 1.5 becomes 2, so the counted allele is irrelevant."""
    return values.astype(np.int8, copy=False) if values.dtype.kind == "i" else np.rint(values).astype(np.int8)


def count_genotype_classes(calls: NDArray[np.int8]) -> NDArray[np.int32]:
    """Count the calls 0, 1 and 2 in each row; shape (variant_count, 3)."""
    counts = [np.bitwise_count(np.packbits(calls == call, axis=1)).sum(axis=1) for call in range(3)]
    return np.column_stack(counts).astype(np.int32)


def center_genotypes(values: GenotypeValues) -> NDArray[np.float32]:
    """Return each row minus the mean of its non-missing values, with 0 for a missing value."""
    centered = np.empty(values.shape, np.float32)
    _center_rows(np.ascontiguousarray(values), centered)
    return centered


@compile_vector_kernel
def _center_rows(values: GenotypeValues, centered: NDArray[np.float32]) -> None:
    missing, zero = np.float32(MISSING), np.float32(0)
    for row in range(len(values)):
        total = count = zero
        for sample in range(values.shape[1]):
            value = np.float32(values[row, sample])
            total += value if value != missing else zero
            count += np.float32(value != missing)
        mean = total / count if count else zero
        for sample in range(values.shape[1]):
            value = np.float32(values[row, sample])
            centered[row, sample] = value - mean if value != missing else zero


def read_centered_genotypes(
    genotypes: GenotypeSource, variant_indices: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Return centered, mean-imputed values of shape (len(variant_indices), sample_count)."""
    return center_genotypes(read_genotype_values(genotypes, variant_indices))


def standardize_genotypes(
    values: GenotypeValues, variants: VariantTable, variant_indices: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Scale the values of `variant_indices` to mean 0 and variance 1, with 0 for a missing value."""
    means, variances = variants.compute_moments(variant_indices)
    standardized = np.subtract(values, means[:, None], dtype=np.float32)
    standardized *= values != MISSING
    standardized *= (1 / np.sqrt(variances)[:, None]).astype(np.float32)
    return standardized
