"""The steps after a pair scan: sorting, adjusted P values, clumps, confirmation and calls."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.chromosomes import UNKNOWN_CHROMOSOME
from gxg_cli.data.cohort import UNPLACED, TraitCohort, VariantTable
from gxg_cli.pairs.additive_tags import estimate_selection_shrinkage
from gxg_cli.pairs.clumps import assign_clump_numbers
from gxg_cli.pairs.confirmation import compute_confirmation_thresholds, confirm_pairs
from gxg_cli.pairs.gls_refit import refit_top_pairs_gls
from gxg_cli.pairs.linkage import are_loci_linked
from gxg_cli.pairs.mismapping import MismappingDetector
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.summary import record_warning
from gxg_cli.stats.fit_result import ERROR_CODES, TESTED

CALLS = ("interaction", "linked", "explained", "suggestive")
INTERACTION, LINKED, EXPLAINED, SUGGESTIVE = range(len(CALLS))
MAX_CLUMP_COUNT = 2000


def sort_by_p_value(rows: pl.DataFrame) -> pl.DataFrame:
    """Sort by increasing P, and ties by variant index. Single precision makes duplicate variants tie."""
    return rows.sort(-pl.col("NEG_LOG10_P").fill_nan(-1).cast(pl.Float32), "first", "second")


def get_variant_pairs(rows: pl.DataFrame) -> NDArray[np.int64]:
    """Return the variant indices of `rows`, of shape (rows, 2)."""
    return np.column_stack([rows["first"].to_numpy(), rows["second"].to_numpy()]).astype(np.int64)


def select_clump_leads(table: pl.DataFrame) -> pl.DataFrame:
    """Return the first row of each clump in a result of `postprocess_pairs`."""
    return table.drop_nulls("CLUMP").unique("CLUMP", keep="first", maintain_order=True)


def postprocess_pairs(
    cohort: TraitCohort,
    background: BackgroundModel,
    rows: pl.DataFrame,
    test_count: int,
    config: PairScanConfig,
    thread_count: int = 1,
) -> pl.DataFrame:
    """Return the rows of `PairTest` sorted, with P, P_ADJ and P_CHECKED (as -log10), CLUMP, CALL and ERRCODE.

    P_ADJ is P times `test_count`, the actual or the effective number of tests.
    """
    max_p = config.compute_max_reported_p(test_count)
    rows = sort_by_p_value(rows)
    if background.covariance is not None:
        rows = sort_by_p_value(
            refit_top_pairs_gls(cohort, background, config.test, rows, max_p, thread_count)
        )
    neg_log10_p = rows["NEG_LOG10_P"].to_numpy()
    threshold = -np.log10(config.compute_bonferroni_threshold(test_count))
    significant = np.flatnonzero(neg_log10_p >= threshold)
    pairs = get_variant_pairs(rows[significant])
    numbers = assign_clump_numbers(cohort, pairs, MAX_CLUMP_COUNT)
    unchecked = significant[numbers == 0]
    if len(unchecked):
        record_warning(
            "unchecked_pairs",
            f"{len(unchecked):,} significant pairs beyond the first {MAX_CLUMP_COUNT:,} clumps were not "
            "checked. So many suggest relatives, a batch effect or effects that add on another scale.",
        )
    significant, pairs, numbers = significant[numbers > 0], pairs[numbers > 0], numbers[numbers > 0]
    leads = np.unique(numbers, return_index=True)[1]
    lead_thresholds = compute_confirmation_thresholds(
        config.test,
        neg_log10_p[significant[leads]],
        threshold,
        estimate_selection_shrinkage(cohort.sample_count),
    )
    confirmations = confirm_pairs(
        cohort, background, config.test, pairs[leads], lead_thresholds, thread_count
    )
    confirmed = np.array(list(track_progress(confirmations, [1] * len(leads), "Follow-up", "clumps")))[
        numbers - 1
    ]

    r2 = rows["R2"].to_numpy()[significant]
    is_linked = _flag_linked_pairs(cohort.variants, pairs, r2, background.is_polygenic)
    is_explained = confirmed < lead_thresholds[numbers - 1]
    is_undecided = ~is_explained & ~is_linked
    is_linked[is_undecided] = MismappingDetector(cohort).flag_pairs(pairs[is_undecided])
    is_linked |= is_linked[leads][numbers - 1]
    calls = np.full(len(rows), SUGGESTIVE)
    calls[significant] = np.select([is_explained, is_linked], [EXPLAINED, LINKED], INTERACTION)
    clumps, p_checked = np.zeros(len(rows), dtype=np.int64), np.full(len(rows), np.nan)
    clumps[significant], p_checked[significant] = numbers, confirmed
    is_tested = pl.col("outcome") == TESTED
    return rows.with_columns(
        DF=pl.when(is_tested).then("DF"),
        P="NEG_LOG10_P",
        P_ADJ=np.maximum(neg_log10_p - np.log10(max(test_count, 1)), 0),
        P_CHECKED=p_checked,
        CLUMP=pl.Series(clumps).replace(0, None),
        CALL=pl.when(is_tested).then(pl.Series(CALLS).gather(calls)),
        ERRCODE=pl.Series(ERROR_CODES).gather(rows["outcome"]).scatter(unchecked, "NOT_CHECKED"),
    )


def _flag_linked_pairs(
    variants: VariantTable, pairs: NDArray[np.int64], r2: NDArray[np.float64], is_polygenic: bool
) -> NDArray[np.bool_]:
    chromosomes, positions = variants.chromosome_codes[pairs].T, variants.positions[pairs].T
    is_placed = (chromosomes != UNPLACED).all(axis=0)
    is_linked = are_loci_linked(
        chromosomes[0] == chromosomes[1], is_placed, positions[0] - positions[1], r2, is_polygenic
    )
    if is_polygenic:  # The distance is irrelevant then, so a variant needs no position.
        first_names, second_names = (variants.labels["CHROM"][indices] for indices in pairs.T)
        is_linked |= ((first_names == second_names) & (first_names != UNKNOWN_CHROMOSOME)).to_numpy()
    return is_linked
