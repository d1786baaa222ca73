"""Resolution of variant, pair and allele lists against a cohort."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.schemas.base import VARIANT_LABEL_COLUMNS
from gxg_cli.errors import make_file_error
from gxg_cli.io.variant_lists import VariantList
from gxg_cli.loading.variant_matching import find_variant_matches
from gxg_cli.runtime.summary import record_info, record_warning

UNMATCHED_INDEX = -1
MAX_DUPLICATE_IDS = 100  # An ID that more variants share is a placeholder.
PALINDROMIC_ALLELES = ("AT", "TA", "CG", "GC")
# Frequencies of one allele on opposite sides of this interval suggest opposite strands.
STRAND_FREQUENCY_BOUNDS = (0.4, 0.6)
# Summary statistics that cover a smaller fraction of the analyzed variants give a warning.
MIN_SUMMARY_STATISTICS_COVERAGE = 0.5


@dataclass(frozen=True)
class AlleleOrientation:
    """The allele that effects count, for each variant."""

    is_a2_counted: NDArray[np.bool_]  # The result tables then print the major allele as A1.
    is_strand_ambiguous: NDArray[np.bool_]  # The listed allele may be that of the other strand.


@dataclass(frozen=True)
class VariantMatches:
    """One side of a pair list, with an entry for each pair."""

    variant_indices: NDArray[np.int64]  # Into the cohort's variants, or UNMATCHED_INDEX.
    error_codes: NDArray[np.str_]  # "", or the cause of UNMATCHED_INDEX: ABSENT, FILTERED or AMBIGUOUS.
    labels: pl.DataFrame  # CHROM POS ID A1 A2 A1_FREQ; null where unknown.


def _get_all_variant_labels(cohort: TraitCohort) -> pl.DataFrame:
    """Return the labels of the analyzed variants, followed by those of the excluded ones."""
    excluded = [] if cohort.excluded_variants is None else [cohort.excluded_variants]
    return pl.concat([cohort.variants.labels, *excluded], how="diagonal")


def _match_analyzed_variants(cohort: TraitCohort, variant_list: VariantList) -> pl.DataFrame:
    """Return a row of `entry` and `variant` for each match of an analyzed variant, and report the rest."""
    entries, path = variant_list.variants, variant_list.path
    if entries.is_empty():
        raise make_file_error(path, "it lists no SNPs. Check the command or the filter that made it.")
    found = find_variant_matches(
        _get_all_variant_labels(cohort), variant_list, cohort.variants.chromosome_aliases
    )
    for index, variants in found.filter(pl.col("variants").list.len() > MAX_DUPLICATE_IDS).head(1).rows():
        raise make_file_error(
            entries["path"][index],
            f"'{entries['ID'][index]}' matches {len(variants):,} SNPs of the fileset. Give those distinct "
            "IDs, as with plink2 --set-all-var-ids.",
            entries["line"][index],
        )
    matches = found.explode("variants", empty_as_null=False).select("entry", variant="variants")
    matches = matches.filter(pl.col("variant") < len(cohort.variants))
    absent_count, filtered_count = len(entries) - len(found), len(found) - matches["entry"].n_unique()
    if matches.is_empty():
        listed_ids, fileset_ids = (
            ", ".join(frame["ID"].head(3)) for frame in (entries, cohort.variants.labels)
        )
        raise make_file_error(
            path,
            f"none of its SNPs is analyzed: {filtered_count:,} fail the filters, and {absent_count:,} are "
            f"not in the fileset. It has IDs such as {listed_ids}; the fileset has {fileset_ids}.",
        )
    if variant_list.summary_statistics_path:
        _record_coverage(variant_list, matches["variant"].n_unique(), len(cohort.variants))
    elif absent_count or filtered_count:
        record_warning(
            "listed_variants_unmatched",
            f"Of the {len(entries):,} SNPs in {path}, {absent_count:,} are not in the fileset and "
            f"{filtered_count:,} fail the filters.",
        )
    return matches


def _record_coverage(variant_list: VariantList, match_count: int, variant_count: int) -> None:
    """Record how many analyzed variants have summary statistics, which usually list many other variants."""
    entry_count = len(variant_list.variants)
    record_info(
        f"Summary statistics: {variant_list.path} ({entry_count:,} SNPs, {match_count:,} analysed)",
        summary_statistics_variant_count=match_count,
    )
    if match_count < MIN_SUMMARY_STATISTICS_COVERAGE * min(variant_count, entry_count):
        record_warning(
            "summary_statistics_unmatched",
            f"Only {match_count:,} of the {variant_count:,} analyzed SNPs are in {variant_list.path}; the "
            "others cannot be anchors. Check the SNP IDs and the genome build.",
        )


def resolve_variant_list(cohort: TraitCohort, variant_list: VariantList) -> NDArray[np.int64]:
    """Return the sorted indices of listed anchors or partners. A duplicate ID selects all its variants."""
    if variant_list.summary_statistics_path:
        raise make_file_error(
            variant_list.summary_statistics_path,
            "it contains summary statistics, not a list of SNPs. Pass it as `screen`, which selects anchors "
            "by P value, or list the IDs alone.",
        )
    return np.unique(_match_analyzed_variants(cohort, variant_list)["variant"].to_numpy()).astype(np.int64)


def resolve_screen_table(
    cohort: TraitCohort, screen: VariantList
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the increasing indices of the variants in `screen`, and their -log10 P, with NaN for NA.

    Variants with equal ID, position and alleles take their rows in order if their counts agree. Otherwise
    each takes the smallest P of those rows.
    """
    assert screen.neg_log10_p is not None
    matches = _match_analyzed_variants(cohort, screen)
    entries, variants = (matches[name].to_numpy().astype(np.int64) for name in ("entry", "variant"))
    duplicate_counts, row_counts = np.bincount(entries)[entries], np.bincount(variants)[variants]
    if len(duplicates := np.flatnonzero((duplicate_counts > 1) & (duplicate_counts == row_counts))):
        has_same_rank = pl.col("variant").rank().over("entry") == pl.col("entry").rank().over("variant")
        out_of_order = duplicates[~matches[duplicates].select(has_same_rank).to_series().to_numpy()]
        entries, variants = np.delete(entries, out_of_order), np.delete(variants, out_of_order)
    neg_log10_p = np.full(len(cohort.variants), np.nan)
    np.fmax.at(neg_log10_p, variants, screen.neg_log10_p[entries])
    indices = np.flatnonzero(np.bincount(variants))
    return indices, neg_log10_p[indices]


def resolve_pair_list(
    cohort: TraitCohort, pairs: tuple[VariantList, VariantList]
) -> tuple[VariantMatches, VariantMatches]:
    """Return both sides of every listed pair, in the order of the list."""
    labels = _get_all_variant_labels(cohort)
    first, second = (_resolve_pair_side(labels, len(cohort.variants), side) for side in pairs)
    return first, second


def _resolve_pair_side(labels: pl.DataFrame, analyzed_count: int, side: VariantList) -> VariantMatches:
    found = find_variant_matches(labels, side)
    match_counts, indices = np.zeros((2, len(side.variants)), np.int64)
    match_counts[found["entry"].to_numpy()] = found["variants"].list.len().to_numpy()
    indices[found["entry"].to_numpy()] = found["variants"].list.min().to_numpy()
    conditions = [match_counts == 0, indices >= analyzed_count, match_counts > 1]
    error_codes = np.select(conditions, ["ABSENT", "FILTERED", "AMBIGUOUS"], "")
    listed_labels = side.variants.select(*VARIANT_LABEL_COLUMNS).with_columns(
        A1_FREQ=pl.lit(None, pl.Float64)
    )
    is_unique = pl.Series(match_counts == 1)
    columns = [
        column.zip_with(is_unique, listed_labels[column.name])
        for column in labels[indices].select(listed_labels.columns)
    ]
    return VariantMatches(
        np.where(error_codes == "", indices, UNMATCHED_INDEX), error_codes, pl.DataFrame(columns)
    )


def orient_alleles(cohort: TraitCohort, alleles: VariantList | None) -> AlleleOrientation:
    """Return the orientation in which effects count the listed `alleles`, and elsewhere the minor ones."""
    is_a2_counted, is_strand_ambiguous = np.zeros((2, len(cohort.variants)), bool)
    if alleles is not None:
        rows = _match_alleles(cohort, alleles)
        is_a2_counted[rows.filter("is_a2")["variant"].to_numpy()] = True
        frequency = pl.when("is_a2").then(1 - pl.col("A1_FREQ")).otherwise("A1_FREQ")
        low, high = STRAND_FREQUENCY_BOUNDS
        ambiguous = rows.filter(
            (pl.col("A1") + pl.col("A2")).str.to_uppercase().is_in(PALINDROMIC_ALLELES),
            pl.min_horizontal(frequency, "listed_frequency") < low,
            pl.max_horizontal(frequency, "listed_frequency") > high,
        )
        is_strand_ambiguous[ambiguous["variant"].to_numpy()] = True
    return AlleleOrientation(is_a2_counted, is_strand_ambiguous)


def _match_alleles(cohort: TraitCohort, alleles: VariantList) -> pl.DataFrame:
    """Return a row for each entry and matching variant; `is_a2` is whether it lists the variant's A2."""
    matches = _match_analyzed_variants(cohort, alleles)
    entries = alleles.variants[matches["entry"]].select(
        "path", "line", "ID", allele="A1", listed_frequency="A1_FREQ"
    )
    rows = matches.hstack(entries).hstack(
        cohort.variants.labels[matches["variant"]].select("A1", "A2", "A1_FREQ")
    )

    # Letter case matters only where it alone distinguishes the alleles, as with D and d.
    allele, a1, a2 = pl.col("allele"), pl.col("A1"), pl.col("A2")
    is_a1 = (allele == a1) | ((allele != a2) & (allele.str.to_uppercase() == a1.str.to_uppercase()))
    is_a2 = ~is_a1 & (allele.str.to_uppercase() == a2.str.to_uppercase())
    rows = rows.with_columns(is_a2=is_a2, is_match=is_a1 | is_a2)
    if len(mismatches := rows.filter(~pl.col("is_match").any().over("entry"))):
        row = mismatches.row(0, named=True)
        raise make_file_error(
            row["path"],
            f"{row['ID']} has the alleles {row['A1']} and {row['A2']} in the fileset, not {row['allele']} "
            f"({mismatches['entry'].n_unique():,} of the listed alleles match neither). Put both on the same "
            "strand.",
            row["line"],
        )
    rows = rows.filter("is_match")
    if len(conflicts := rows.filter(pl.col("is_a2").n_unique().over("variant") > 1).sort("variant", "line")):
        first = conflicts.row(0, named=True)
        other = conflicts.filter(pl.col("is_a2") != first["is_a2"]).row(0, named=True)
        other_file = "" if other["path"] == first["path"] else f" of {other['path']}"
        raise make_file_error(
            first["path"],
            f"{first['ID']} has the allele {first['allele']} here and {other['allele']} on line "
            f"{other['line']}{other_file}. Keep one.",
            first["line"],
        )
    return rows
