"""The core data types, independent of any file format."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

MISSING = -9  # A missing hard call or dosage.
UNPLACED = -1  # The chromosome code of a variant without a chromosome or a position.


class GenotypeSource(Protocol):
    """The genotypes of the analyzed variants in the analyzed samples. Picklable and thread-safe.

    The read methods take variant indices in any order, with repeats. They return a new C-contiguous array of
    shape (len(variant_indices), sample_count) that counts A1, with `MISSING` where there is no genotype.
    """

    @property
    def sample_count(self) -> int:
        """The number of samples."""
        ...

    @property
    def variant_count(self) -> int:
        """The number of variants."""
        ...

    @property
    def has_dosages(self) -> bool:
        """Whether `read_dosages` may differ from `read_hard_calls`."""
        ...

    @property
    def paths(self) -> list[Path]:
        """The files that the read methods open."""
        ...

    def read_hard_calls(self, variant_indices: NDArray[np.integer]) -> NDArray[np.int8]:
        """Return genotypes of 0, 1 or 2; for a dosage, the nearest one."""
        ...

    def read_dosages(self, variant_indices: NDArray[np.integer]) -> NDArray[np.float32]:
        """Return dosages from 0 to 2."""
        ...

    def compute_digest(self) -> str:
        """Return a digest of the stored genotypes, which does not depend on their location."""
        ...


@dataclass(frozen=True)
class ArrayGenotypes:
    """A `GenotypeSource` in memory. Both arrays have shape (variant_count, sample_count)."""

    calls: NDArray[np.int8]
    dosages: NDArray[np.float32] | None = None

    @property
    def sample_count(self) -> int:
        """The number of samples."""
        return self.calls.shape[1]

    @property
    def variant_count(self) -> int:
        """The number of variants."""
        return self.calls.shape[0]

    @property
    def has_dosages(self) -> bool:
        """Whether `dosages` is set."""
        return self.dosages is not None

    @property
    def paths(self) -> list[Path]:
        """No files."""
        return []

    def read_hard_calls(self, variant_indices: NDArray[np.integer]) -> NDArray[np.int8]:
        """Return rows of `calls`."""
        return self.calls.take(variant_indices, axis=0)

    def read_dosages(self, variant_indices: NDArray[np.integer]) -> NDArray[np.float32]:
        """Return rows of `dosages`, or else of `calls`."""
        if self.dosages is None:
            return self.calls[variant_indices].astype(np.float32)
        return self.dosages[variant_indices]

    def compute_digest(self) -> str:
        """Return a digest of all values."""
        values = self.calls if self.dosages is None else self.dosages
        return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()


@dataclass(frozen=True)
class VariantTable:
    """The analyzed variants, in file order. Row indices are the variant indices of the `GenotypeSource`.

    Attributes
    ----------
    labels
        The columns CHROM, POS, ID, A1, A2 and A1_FREQ of the result tables.
    chromosome_codes
        Equal codes denote one chromosome; `UNPLACED` if the chromosome or the position is unknown.
    positions
        In base pairs.
    genotype_counts
        Shape (variant_count, 3): the samples with 0, 1 and 2 copies of A1; for dosages, by nearest genotype.
    chromosome_aliases
        The chromosome that each number above the autosomes denotes in the input, such as {"20": "X"}.
    dosage_means, dosage_variances
        Over the non-missing samples, with the divisor n. None unless the source has dosages.
    """

    labels: pl.DataFrame
    chromosome_codes: NDArray[np.int32]
    positions: NDArray[np.int64]
    genotype_counts: NDArray[np.int32]
    chromosome_aliases: dict[str, str] = field(default_factory=dict)
    dosage_means: NDArray[np.float64] | None = None
    dosage_variances: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        """Return the number of variants."""
        return len(self.positions)

    @cached_property
    def indices_by_chromosome(self) -> dict[int, NDArray[np.intp]]:
        """The variants of each chromosome code, in order of position."""
        order = np.lexsort((self.positions, self.chromosome_codes))
        codes, starts = np.unique(self.chromosome_codes[order], return_index=True)
        return dict(zip(codes.tolist(), np.split(order, starts[1:]), strict=True))

    def compute_moments(
        self, variant_indices: NDArray[np.integer] | slice = slice(None)
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the means and variances of the variants' non-missing dosages or hard calls."""
        if self.dosage_means is not None and self.dosage_variances is not None:
            return self.dosage_means[variant_indices], self.dosage_variances[variant_indices]
        counts = self.genotype_counts[variant_indices]
        fractions = counts / counts.sum(axis=1, keepdims=True)
        means = fractions @ np.arange(3)
        return means, fractions @ np.arange(3) ** 2 - means**2


@dataclass(frozen=True)
class TraitCohort:
    """One trait with its covariates, both without missing values, and the genotypes of those samples.

    Attributes
    ----------
    sample_ids
        FID and IID.
    trait
        Shape (sample_count,); 0 and 1 if `is_binary`.
    covariates
        Shape (sample_count, covariate_count), without an intercept, and of full rank together with one.
    load_autosomal_genotypes
        Returns the common autosomal variants, before any variant selection, to estimate relationships.
    excluded_variants
        CHROM, POS, ID, A1 and A2 of the input's other variants, to distinguish filtered from absent ones.
    trait_interval
        The CHROM label and the first and last base pair of the gene that the trait measures.
    condition_ids
        The IDs of the variants that `condition` and `condition_list` add as covariates.
    """

    sample_ids: list[tuple[str, str]]
    trait_name: str
    trait: NDArray[np.float64]
    is_binary: bool
    covariates: NDArray[np.float64]
    covariate_names: list[str]
    variants: VariantTable
    genotypes: GenotypeSource
    load_autosomal_genotypes: Callable[[], tuple[VariantTable, GenotypeSource]]
    excluded_variants: pl.DataFrame | None = None
    trait_interval: tuple[str, int, int] | None = None
    condition_ids: list[str] = field(default_factory=list)

    @property
    def sample_count(self) -> int:
        """The number of samples."""
        return len(self.trait)
