"""Genotypes in memory as a fileset, so that the filters for files apply to them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.genotype_values import GenotypeValues, round_dosages
from gxg_cli.io.genotype_file import ALT_ALLELE_INDEX, Fileset, GenotypeFile
from gxg_cli.io.sample_file import SampleFile


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayFile(GenotypeFile):
    """Biallelic `values` of shape (variant_count, file_sample_count). Only ALT can be read."""

    values: GenotypeValues

    @property
    def source_paths(self) -> list[Path]:
        """No files."""
        return []

    @cached_property
    def memory_digest(self) -> str:
        """The digest of `values`."""
        return hashlib.sha256(np.ascontiguousarray(self.values).data).hexdigest()

    def read_dosages(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.float32]:
        """Return rows of `values`."""
        return self._select_values(variant_indices).astype(np.float32, copy=False)

    def read_hard_calls(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.int8]:
        """Return rounded rows of `values`."""
        return round_dosages(self._select_values(variant_indices))

    def _select_values(self, variant_indices: NDArray[np.integer]) -> GenotypeValues:
        rows = self.values.take(variant_indices, axis=0)
        return rows if self.sample_indices is None else rows.take(self.sample_indices, axis=1)


def make_array_fileset(values: GenotypeValues, variants: pl.DataFrame, samples: SampleFile) -> Fileset:
    """Return a fileset of ALT counts or dosages, shape (variant_count, sample_count), with `MISSING`."""
    genotypes = ArrayFile(
        path=samples.table.path,
        file_sample_count=values.shape[1],
        variant_count=len(values),
        stores_dosages=values.dtype.kind == "f",
        values=values,
    )
    return Fileset((), genotypes, variants, samples)
