"""One or more filesets as one: the samples common to all, and their variants concatenated."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.errors import ConfigurationError, InputFileError
from gxg_cli.io.file_genotypes import FileGenotypes, FilesetSegment
from gxg_cli.io.fileset import open_plink_fileset
from gxg_cli.io.genotype_file import ALT_ALLELE_INDEX, Fileset
from gxg_cli.io.sample_file import MALE, UNKNOWN_SEX
from gxg_cli.io.sample_matching import ABSENT_ROW, check_unique_samples, get_sample_ids, match_rows
from gxg_cli.io.variant_file import check_variant_count
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import record_detail, record_warning

BGEN_CACHE_BYTES = 4 << 30  # On disk, for all files together.


class MergedFileset:
    """Samples are indexed as in the first fileset, and variants through all filesets in order.

    Attributes
    ----------
    samples, sex
        The sample table of the first fileset, and each sample's sex from any fileset.
    is_in_every_fileset
        Whether each sample has genotypes in all filesets.
    variants
        The columns CHROM, POS, ID, ALT and REF.
    """

    def __init__(
        self, config: CohortConfig, resources: Resources, filesets: Iterable[Fileset] | None = None
    ) -> None:
        """Merge `filesets`, or else the inputs that `config` names."""
        self.paths: list[Path] = []
        self.declared_autosome_count: int | None = None
        self._rounds_dosages = config.hard_calls
        self._segments: list[tuple[FilesetSegment, NDArray[np.int64]]] = []  # With each sample's row there.
        tables: list[pl.DataFrame] = []
        variant_count = 0
        for fileset in _open_filesets(config, resources) if filesets is None else filesets:
            file = fileset.genotypes
            name = fileset.paths[0] if fileset.paths else file.path
            if not tables:
                self.samples, self.sex = fileset.samples.table, fileset.samples.sex.copy()
                self.is_in_every_fileset = np.ones(len(self.sex), bool)
            if any(segment.file.path == file.path for segment, _ in self._segments):
                raise ConfigurationError(f"{name} is given twice. Give each fileset once.")
            if config.legacy_genotypes:
                file = dataclasses.replace(file, stores_dosages=False)
            self._segments.append((FilesetSegment(file, variant_count), self._join_samples(fileset)))
            self._merge_autosome_count(fileset)
            self.paths += fileset.paths
            tables.append(fileset.variants)
            variant_count += file.variant_count
            check_variant_count(variant_count, f"{name}, with the filesets before it", resources)
            record_detail(f"Fileset: {name} ({file.sample_count:,} samples, {file.variant_count:,} SNPs)")
        if not tables:
            raise ConfigurationError(
                "Name the genotypes with `bfile` PREFIX, `pfile` PREFIX, `vcf` FILE or `bgen` FILE."
            )
        self.variants = pl.concat(tables)

    def get_sample_ids(self, sample_indices: NDArray[np.intp]) -> list[tuple[str, str]]:
        """Return the FID and IID of these samples."""
        sample_ids = get_sample_ids(self.samples)
        return [sample_ids[index] for index in sample_indices.tolist()]

    def select_genotypes(
        self,
        sample_indices: NDArray[np.intp],
        variant_indices: NDArray[np.integer],
        is_on_x: NDArray[np.bool_] | None = None,
    ) -> FileGenotypes:
        """Return ALT counts for increasing indices. `is_on_x` flags all hemizygous variants."""
        segments = []
        for segment, rows in self._segments:
            subset, order = np.unique(rows[sample_indices], return_inverse=True)
            is_complete = len(subset) == segment.file.sample_count
            file = dataclasses.replace(
                segment.file, sample_indices=None if is_complete else subset.astype(np.uint32)
            )
            segments.append(
                FilesetSegment(file, segment.variant_offset, None if (np.diff(order) > 0).all() else order)
            )
        all_false = np.zeros(len(variant_indices), bool)
        return FileGenotypes(
            tuple(segments),
            variant_indices.astype(np.uint32),
            allele_indices=np.full(len(variant_indices), ALT_ALLELE_INDEX, np.uint8),
            is_flipped=all_false,
            is_on_x=all_false if is_on_x is None else is_on_x[variant_indices],
            is_male=self.sex[sample_indices] == MALE,
            has_dosages=not self._rounds_dosages and any(segment.file.stores_dosages for segment in segments),
        )

    def _merge_autosome_count(self, fileset: Fileset) -> None:
        previous, current = self.declared_autosome_count, fileset.declared_autosome_count
        if previous and current and previous != current:
            raise InputFileError(
                f"The fileset of {fileset.paths[0]} declares {current} autosomes in ##chrSet, but an "
                f"earlier one declares {previous}. Make the filesets with the same --chr-set."
            )
        self.declared_autosome_count = previous or current

    def _join_samples(self, fileset: Fileset) -> NDArray[np.int64]:
        """Return each sample's row in `fileset`, and update `sex` and `is_in_every_fileset`."""
        table = fileset.samples.table
        if (table.fids, table.iids, table.sids) == (self.samples.fids, self.samples.iids, self.samples.sids):
            rows = np.arange(len(self.sex))
        else:
            check_unique_samples(table)
            rows = match_rows(self.samples, table)
        is_present = rows != ABSENT_ROW
        self.is_in_every_fileset &= is_present
        if not self.is_in_every_fileset.any():
            raise InputFileError(
                f"{table.path} has no sample in common with the filesets before it. Several filesets must "
                "hold different SNPs of the same samples; merge batches of samples with PLINK first."
            )
        if extra_count := len(table.iids) - np.count_nonzero(is_present):
            record_warning(
                "samples_absent_from_first_fileset",
                f"{extra_count:,} samples of {table.path} are excluded, being absent from "
                f"{self.samples.path}.",
            )
        is_unknown = (self.sex == UNKNOWN_SEX) & is_present
        self.sex[is_unknown] = fileset.samples.sex[rows[is_unknown]]
        return rows


def _open_filesets(config: CohortConfig, resources: Resources) -> Iterator[Fileset]:
    """Open the inputs in the order bfile, pfile, vcf, bgen. cyvcf2 and bgen are slow to import."""
    if len(config.sample) not in (0, 1, len(config.bgen)):
        raise ConfigurationError(
            f"`sample` is given {len(config.sample)} times for {len(config.bgen)} `bgen` files. Give it "
            "once, or once for each."
        )
    for parameter, prefixes in (("`bfile`", config.bfile), ("`pfile`", config.pfile)):
        for prefix in prefixes:
            yield open_plink_fileset(parameter, prefix, resources, config.temp_dir)
    if config.vcf:
        from gxg_cli.io.vcf_file import open_vcfs

        yield from open_vcfs(config.vcf, resources, config.temp_dir)
    for index, path in enumerate(config.bgen):
        from gxg_cli.io.bgen_file import open_bgen

        sample_path = config.sample[index % len(config.sample)] if config.sample else None
        yield open_bgen(path, sample_path, resources, config.temp_dir, BGEN_CACHE_BYTES // len(config.bgen))
