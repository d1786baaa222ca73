"""A cohort built from arrays."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING, ArrayGenotypes, TraitCohort, VariantTable
from gxg_cli.data.genotype_values import count_genotype_classes, round_dosages
from gxg_cli.errors import ConfigurationError


def build_cohort_from_arrays(
    genotypes: NDArray[Any],
    trait: NDArray[Any],
    covariates: NDArray[Any] | None = None,
    binary: bool = False,
    chromosome: NDArray[Any] | None = None,
    position: NDArray[Any] | None = None,
) -> TraitCohort:
    """Return a cohort whose genotypes count the minor allele.

    Parameters
    ----------
    genotypes
        Shape (variant_count, sample_count): values from 0 to 2, with `MISSING` or NaN where there is none.
        The cohort has dosages if any value is fractional.
    trait
        Shape (sample_count,); 0 and 1 if `binary`.
    covariates
        Shape (sample_count, covariate_count), without an intercept.
    chromosome, position
        Zero-based chromosome codes, and base pairs. By default each variant has its own chromosome.
    """
    variant_count, sample_count = genotypes.shape
    source = build_array_genotypes(genotypes)
    counts = count_genotype_classes(source.calls)
    called_counts = np.maximum(counts.sum(axis=1), 1)
    means, variances = (counts[:, 1] + 2 * counts[:, 2]) / called_counts, None
    if source.dosages is not None:
        dosages = np.maximum(source.dosages, 0)
        means = dosages.sum(axis=1, dtype=np.float64) / called_counts
        square_sums = np.einsum("ij,ij->i", dosages, dosages, dtype=np.float64)
        variances = np.maximum(square_sums / called_counts - means**2, 0)
    chromosome = np.arange(variant_count) if chromosome is None else chromosome
    position = np.ones(variant_count) if position is None else position
    covariates = np.empty((sample_count, 0)) if covariates is None else covariates
    labels = pl.DataFrame(
        {
            "CHROM": (chromosome + 1).astype(str),
            "POS": position.astype(np.int64),
            "ID": [f"snp{index}" for index in range(variant_count)],
            "A1": ["A"] * variant_count,
            "A2": ["B"] * variant_count,
            "A1_FREQ": means / 2,
        }
    )
    variants = VariantTable(
        labels,
        chromosome.astype(np.int32),
        position.astype(np.int64),
        counts,
        dosage_means=means if source.has_dosages else None,
        dosage_variances=variances,
    )
    return TraitCohort(
        sample_ids=[("0", f"sample{index}") for index in range(sample_count)],
        trait_name="TRAIT",
        trait=np.asarray(trait, dtype=np.float64),
        is_binary=binary,
        covariates=np.asarray(covariates, dtype=np.float64),
        covariate_names=[f"C{index + 1}" for index in range(covariates.shape[1])],
        variants=variants,
        genotypes=source,
        load_autosomal_genotypes=lambda: (variants, source),
    )


def build_array_genotypes(genotypes: NDArray[Any]) -> ArrayGenotypes:
    """Validate `genotypes`, and return a copy that counts the minor allele."""
    is_missing = (genotypes == MISSING) | np.isnan(genotypes)
    is_invalid = ~is_missing & ((genotypes < 0) | (genotypes > 2))
    if is_invalid.any():
        raise ConfigurationError(
            f"`genotypes` must be from 0 to 2, or NaN or {MISSING} if missing, but contains "
            f"{genotypes[is_invalid][0]}."
        )
    values: NDArray[Any] = np.array(
        genotypes, np.float32 if genotypes.dtype.kind == "f" else np.int8, order="C"
    )
    values[is_missing] = 0
    is_flipped = values.sum(axis=1, dtype=np.float64) > (~is_missing).sum(axis=1)
    values[is_flipped] = 2 - values[is_flipped]
    values[is_missing] = MISSING
    calls = round_dosages(values)
    if np.array_equal(calls, values):
        return ArrayGenotypes(calls)
    return ArrayGenotypes(calls, values.astype(np.float32, copy=False))
