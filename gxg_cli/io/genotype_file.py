"""The interface that the genotype file of every format implements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.genotype_values import count_genotype_classes, round_dosages
from gxg_cli.io.sample_file import SampleFile

ALT_ALLELE_INDEX = 1
MAX_ALLELE_COUNT = 255


@dataclass(frozen=True, eq=False, kw_only=True)
class GenotypeFile(ABC):
    """Some or all samples of one genotype file. Picklable and thread-safe.

    The read methods count the allele `allele_index` (0 is REF), and return a new array of shape
    (len(variant_indices), sample_count), with `MISSING` where there is no value. Haploid counts double.

    Attributes
    ----------
    path
        The absolute path of the user's file.
    stores_dosages
        Whether any value may be fractional.
    allele_counts
        The number of alleles of each multiallelic variant, by variant index.
    sample_indices
        Increasing indices of the selected samples, or None for all.
    """

    path: Path
    file_sample_count: int
    variant_count: int
    stores_dosages: bool = False
    allele_counts: dict[int, int] = field(default_factory=dict)
    sample_indices: NDArray[np.uint32] | None = None

    @property
    def sample_count(self) -> int:
        """The number of selected samples."""
        return self.file_sample_count if self.sample_indices is None else len(self.sample_indices)

    @property
    def source_paths(self) -> list[Path]:
        """The user's files that determine the genotypes."""
        return [self.path]

    @property
    def read_paths(self) -> list[Path]:
        """The files that the read methods open."""
        return self.source_paths

    @property
    def memory_digest(self) -> str | None:
        """The digest of genotypes that are in no file."""
        return None

    @abstractmethod
    def read_dosages(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.float32]:
        """Return dosages. Those of a file are multiples of `DOSAGE_UNIT`."""

    def read_hard_calls(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.int8]:
        """Return the stored hard calls, or the nearest genotypes where the format stores only dosages."""
        return round_dosages(self.read_dosages(variant_indices, allele_index))

    def count_genotypes(self, variant_indices: NDArray[np.integer]) -> NDArray[np.int32]:
        """Count the hard calls 0, 1 and 2 at increasing `variant_indices`; shape (variant_count, 3)."""
        return count_genotype_classes(self.read_hard_calls(variant_indices))


@dataclass(frozen=True)
class Fileset:
    """The genotypes, variants and samples of one input.

    Attributes
    ----------
    paths
        The user's files, beginning with the genotype file.
    variants
        The columns CHROM, POS, ID, ALT and REF.
    declared_autosome_count
        From a ##chrSet header line.
    """

    paths: tuple[Path, ...]
    genotypes: GenotypeFile
    variants: pl.DataFrame
    samples: SampleFile
    declared_autosome_count: int | None = None
