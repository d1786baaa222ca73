"""Variant selection by ID and chromosome, quality filters, and orientation to the minor allele."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.data.chromosomes import UNKNOWN_CHROMOSOME, build_number_aliases
from gxg_cli.data.cohort import UNPLACED, VariantTable
from gxg_cli.errors import GxgError, make_file_error
from gxg_cli.io.file_genotypes import FileGenotypes
from gxg_cli.io.sample_file import FEMALE
from gxg_cli.io.variant_lists import read_variant_list
from gxg_cli.loading.chromosomes import EXCLUDED_CHROMOSOMES, resolve_chromosomes
from gxg_cli.loading.filter_mask import FilterMask
from gxg_cli.loading.genotype_counts import (
    GenotypeCounts,
    count_genotypes,
    count_missing_values_by_sample,
    select_major_alleles,
)
from gxg_cli.loading.heterozygosity import HAPLOID_HETEROZYGOSITY
from gxg_cli.loading.merged_fileset import MergedFileset
from gxg_cli.loading.variant_matching import compute_list_mask
from gxg_cli.runtime.summary import record_detail, record_info, record_values, record_warning
from gxg_cli.stats.hardy_weinberg import find_hardy_weinberg_violations

MIN_COMMON_MAF = 0.01
THRESHOLD_TOLERANCE = 1e-12  # A value that equals its threshold passes.


class VariantFilter:
    """The variants that the configuration selects, which are then filtered in each trait's samples."""

    def __init__(self, fileset: MergedFileset, config: CohortConfig, thread_count: int) -> None:
        """Resolve the chromosomes, and apply `chr`, `extract` and `exclude`."""
        self.fileset, self.config, self.thread_count = fileset, config, thread_count
        self.chromosomes = resolve_chromosomes(fileset, config.autosome_num)
        self.variants = fileset.variants.with_columns(self.chromosomes.get_labels())
        self.is_on_x = self.chromosomes.get_x_mask()
        self._cached_counts: tuple[NDArray[np.intp], GenotypeCounts] | None = None

        self.filter_mask = mask = FilterMask("SNPs", len(self.variants))
        record_detail(f"SNPs in the fileset: {len(self.variants):,}", input_variant_count=len(self.variants))
        if config.chr:
            mask.exclude_items("by `chr`", ~self.chromosomes.select_variants(config.chr))
        if config.extract:
            is_listed = self._match_lists("`extract`", config.extract)
            if not is_listed.any():
                examples = ", ".join(self.variants["ID"].head(3))
                raise make_file_error(
                    config.extract[0], f"it names no SNP of the fileset, whose IDs are like {examples}."
                )
            mask.exclude_items("by `extract`", ~is_listed[mask.is_kept])
        if config.exclude:
            mask.exclude_items("by `exclude`", self._match_lists("`exclude`", config.exclude)[mask.is_kept])
        mask.exclude_items("on Y or MT", self.chromosomes.get_mask(EXCLUDED_CHROMOSOMES)[mask.is_kept])
        self.includes_x = bool(self.is_on_x[mask.is_kept].any())

    def find_mind_failures(self, sample_indices: NDArray[np.intp], threshold: float) -> NDArray[np.bool_]:
        """Return whether each sample's missing rate at the selected variants exceeds `threshold`."""
        genotypes = self._select_genotypes(sample_indices)
        missing_counts = count_missing_values_by_sample(
            genotypes, self.thread_count, self.config.legacy_genotypes
        )
        return missing_counts / genotypes.variant_count > threshold + THRESHOLD_TOLERANCE

    def apply_filters(self, sample_indices: NDArray[np.intp]) -> tuple[VariantTable, FileGenotypes]:
        """Return the selected variants that pass `geno`, `min_info`, `hwe` and `maf` in these samples."""
        config, mask = self.config, self.filter_mask.copy()
        counts = self._get_cached_counts(sample_indices)
        _record_genotype_coding(counts, config)

        def exclude_variants(reason: str, is_excluded: NDArray[np.bool_]) -> GenotypeCounts:
            mask.exclude_items(reason, is_excluded)
            return counts.select_variants(~is_excluded)

        if config.geno is not None:
            sample_count = len(sample_indices)
            missing_counts = (
                sample_count - counts.called_counts if config.legacy_genotypes else counts.missing_counts
            )
            counts = exclude_variants(
                "by `geno`", missing_counts / sample_count > config.geno + THRESHOLD_TOLERANCE
            )
        if config.min_info is not None:
            counts = exclude_variants(
                "by `min_info`", counts.compute_imputation_r2() < config.min_info - THRESHOLD_TOLERANCE
            )
        counts = exclude_variants("for having one genotype or none", _is_constant(counts))
        if config.hwe is not None:
            counts = exclude_variants("by `hwe`", self._find_hwe_failures(counts, sample_indices, config.hwe))
        counts = exclude_variants(
            "by `maf`", counts.compute_minor_allele_frequencies() < config.maf - THRESHOLD_TOLERANCE
        )
        variants, genotypes = self._orient_to_minor_allele(counts)
        record_info(f"SNPs analysed: {len(variants):,} of {len(mask.is_kept):,}", variant_count=len(variants))
        record_values(has_dosages=genotypes.has_dosages)
        if unplaced_count := np.count_nonzero(variants.chromosome_codes == UNPLACED):
            record_detail(
                f"SNPs without a position: {unplaced_count:,}", unplaced_variant_count=unplaced_count
            )
        return variants, genotypes

    def load_autosomal_genotypes(
        self, sample_indices: NDArray[np.intp]
    ) -> tuple[VariantTable, FileGenotypes]:
        """Return the common autosomal variants, whether selected or not."""
        is_autosomal = self.chromosomes.get_autosome_mask()
        if self.filter_mask.is_kept[is_autosomal].all():
            counts = self._get_cached_counts(sample_indices).select_variants(
                is_autosomal[self.filter_mask.is_kept]
            )
        else:
            genotypes = self.fileset.select_genotypes(sample_indices, np.flatnonzero(is_autosomal))
            counts = count_genotypes(genotypes, self.thread_count)
        is_common = counts.compute_minor_allele_frequencies() >= MIN_COMMON_MAF - THRESHOLD_TOLERANCE
        if self.config.min_info is not None:
            is_common &= counts.compute_imputation_r2() >= self.config.min_info - THRESHOLD_TOLERANCE
        return self._orient_to_minor_allele(counts.select_variants(is_common & ~_is_constant(counts)))

    def select_unfiltered_genotypes(
        self, sample_indices: NDArray[np.intp], variant_indices: NDArray[np.integer]
    ) -> FileGenotypes:
        """Return the genotypes of any rows of `variants`, coded as in the analysis but not flipped."""
        genotypes = self.fileset.select_genotypes(sample_indices, variant_indices, self.is_on_x)
        return select_major_alleles(genotypes, self.thread_count)

    def get_excluded_variants(self, analyzed: FileGenotypes) -> pl.DataFrame:
        """Return CHROM, POS, ID, A1 and A2 of the variants that are not in `analyzed`."""
        is_excluded = np.ones(len(self.variants), bool)
        is_excluded[analyzed.variant_indices] = False
        return self.variants.filter(is_excluded).rename({"ALT": "A1", "REF": "A2"})

    def _match_lists(self, parameter: str, paths: Sequence[Path]) -> NDArray[np.bool_]:
        """Return whether any of the files names each variant."""
        mask = np.zeros(len(self.variants), bool)
        for path in paths:
            is_listed = compute_list_mask(self.variants, read_variant_list(path))
            if not is_listed.any():
                record_warning(
                    "unmatched_variant_list",
                    f"{path} names no SNP of the fileset, so it adds nothing to {parameter}.",
                )
            mask |= is_listed
        return mask

    def _select_genotypes(self, sample_indices: NDArray[np.intp]) -> FileGenotypes:
        return self.fileset.select_genotypes(
            sample_indices, np.flatnonzero(self.filter_mask.is_kept), self.is_on_x
        )

    def _get_cached_counts(self, sample_indices: NDArray[np.intp]) -> GenotypeCounts:
        """Count the selected variants, once for consecutive traits with the same samples."""
        if self._cached_counts is None or not np.array_equal(self._cached_counts[0], sample_indices):
            counts = count_genotypes(self._select_genotypes(sample_indices), self.thread_count)
            self._cached_counts = sample_indices, counts
        return self._cached_counts[1]

    def _find_hwe_failures(
        self, counts: GenotypeCounts, sample_indices: NDArray[np.intp], threshold: float
    ) -> NDArray[np.bool_]:
        """Test the hard calls or nearest genotypes; on X, those of the females."""
        class_counts, is_on_x = counts.counts.copy(), counts.genotypes.is_on_x
        class_counts[is_on_x] = 0
        if is_on_x.any() and len(females := sample_indices[self.fileset.sex[sample_indices] == FEMALE]):
            female_genotypes = self.fileset.select_genotypes(
                females, counts.genotypes.variant_indices[is_on_x]
            )
            class_counts[is_on_x] = count_genotypes(female_genotypes, self.thread_count).counts
        is_failure = find_hardy_weinberg_violations(class_counts, threshold)
        called_counts = class_counts.sum(axis=1)
        frequencies = class_counts @ np.arange(3) / np.maximum(2 * called_counts, 1)
        observed, expected = class_counts[:, 1].sum(), (2 * frequencies * (1 - frequencies)) @ called_counts
        if is_failure.mean() > 0.25 and observed < HAPLOID_HETEROZYGOSITY * expected:
            raise GxgError(
                f"`hwe` {threshold:g} would remove {is_failure.sum():,} of {len(is_failure):,} SNPs, "
                f"because the samples have {observed / expected:.0%} of the expected heterozygotes, as "
                "inbred or haploid lines do. Leave out `hwe`."
            )
        if is_failure.mean() > 0.5:
            record_warning(
                "hwe_removes_most_variants",
                f"`hwe` removes {is_failure.mean():.0%} of the SNPs. It assumes one randomly mating "
                "population.",
            )
        return is_failure

    def _orient_to_minor_allele(self, counts: GenotypeCounts) -> tuple[VariantTable, FileGenotypes]:
        genotypes, indices = counts.genotypes, counts.genotypes.variant_indices
        is_flipped = counts.compute_allele_sums() > counts.called_counts
        has_dosages = genotypes.has_dosages and bool(counts.is_fractional.any())
        variants = self.variants if len(indices) == len(self.variants) else self.variants[indices]
        if any(segment.file.allele_counts for segment in genotypes.segments):
            variants = _collapse_multiallelic_labels(variants, genotypes.allele_indices)
        frequencies, flip_mask = counts.compute_minor_allele_frequencies(), pl.Series(is_flipped)
        labels = variants.select("CHROM", "POS", "ID").with_columns(
            A1=variants["REF"].zip_with(flip_mask, variants["ALT"]),
            A2=variants["ALT"].zip_with(flip_mask, variants["REF"]),
            A1_FREQ=frequencies,
        )
        positions = variants["POS"].to_numpy()
        is_placed = (positions > 0) & ~self.chromosomes.get_mask([UNKNOWN_CHROMOSOME])[indices]
        table = VariantTable(
            labels,
            np.where(is_placed, self.chromosomes.compute_linkage_codes()[indices], UNPLACED),
            positions,
            np.where(is_flipped[:, None], counts.counts[:, ::-1], counts.counts),
            build_number_aliases(self.chromosomes.autosome_count),
            dosage_means=2 * frequencies if has_dosages else None,
            dosage_variances=counts.compute_dosage_moments()[1] if has_dosages else None,
        )
        return table, dataclasses.replace(genotypes, is_flipped=is_flipped, has_dosages=has_dosages)


def _record_genotype_coding(counts: GenotypeCounts, config: CohortConfig) -> None:
    genotypes = counts.genotypes
    missing_rate = 1 - counts.called_counts.sum() / (genotypes.variant_count * genotypes.sample_count)
    record_detail(f"Missing calls: {missing_rate:.3%}", missing_rate=missing_rate)
    if x_count := np.count_nonzero(genotypes.is_on_x):
        record_detail(
            f"SNPs on X: {x_count:,}, where males count 0 or 2 and their heterozygous calls are missing",
            x_variant_count=x_count,
        )
    if site_count := sum(len(segment.file.allele_counts) for segment in genotypes.segments):
        record_detail(
            f"Multiallelic sites: {site_count:,}, each as its most frequent allele against the rest",
            multiallelic_site_count=site_count,
        )
    if dosage_count := np.count_nonzero(counts.is_fractional):
        median_r2 = np.median(counts.compute_imputation_r2()[counts.is_fractional])
        record_info(
            f"SNPs with dosages: {dosage_count:,}, of median imputation r2 {median_r2:.2f}"
            + ("; rounded by `hard_calls`" if config.hard_calls else ""),
            dosage_variant_count=dosage_count,
            median_imputation_r2=median_r2,
        )
    elif config.min_info:
        record_warning(
            "min_info_without_dosages", "`min_info` removes nothing, since the genotypes are all hard calls."
        )


def _collapse_multiallelic_labels(variants: pl.DataFrame, allele_indices: NDArray[np.uint8]) -> pl.DataFrame:
    """At each multiallelic site, set ALT to the allele that is read and REF to the list of the others."""
    sites = variants["ALT"].str.contains(",", literal=True).arg_true()
    read_alleles, other_alleles = [], []
    for (ref, alt), index in zip(
        variants[sites].select("REF", "ALT").rows(), allele_indices[sites], strict=True
    ):
        alleles = [ref, *alt.split(",")]
        read_alleles.append(alleles.pop(index))
        other_alleles.append(",".join(alleles))
    return variants.with_columns(
        variants["ALT"].scatter(sites, read_alleles), variants["REF"].scatter(sites, other_alleles)
    )


def _is_constant(counts: GenotypeCounts) -> NDArray[np.bool_]:
    """Return whether each variant has fewer than two genotype classes."""
    class_counts = counts.counts
    return (
        np.maximum(np.maximum(class_counts[:, 0], class_counts[:, 1]), class_counts[:, 2])
        == counts.called_counts
    )
