"""From tested gene pairs to findings: adjusted P values, clumps, calls, and the best SNP pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.data.cohort import UNPLACED, TraitCohort
from gxg_cli.gene_pairs.combined_test import CombinedTest
from gxg_cli.gene_pairs.confirmation import GenePairValidator, VariantPair
from gxg_cli.gene_pairs.gene_set import GeneSet
from gxg_cli.gene_pairs.pair_set import GenePairSet
from gxg_cli.gene_pairs.weights import compute_pathway_weights
from gxg_cli.pairs.best_pair import find_best_variant_pair
from gxg_cli.pairs.clumps import flag_tags
from gxg_cli.pairs.confirmation import compute_confirmation_thresholds
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.summary import record_info, record_warning
from gxg_cli.runtime.threads import map_on_threads

MAX_CLUMP_COUNT = 2000
MAX_TOP_PAIR_COUNT = 2000  # Later rows get a best SNP pair only if they lead a clump.
CALL_SORT_KEYS = {"interaction": 0, "linked": 1, "unconfirmed": 2, "main": 2, ".": 3}


@dataclass(frozen=True)
class WeightedBonferroni:
    """Bonferroni's correction over `pair_set`, with each pair's level proportional to 1 / W_PATH."""

    pair_set: GenePairSet
    alpha: float
    uses_pathways: bool = True

    def compute_factors(self, support: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return P_ADJ / P of pairs with this pathway `support`."""
        return np.maximum(self._weights[support] * (self.pair_set.support_histogram / self._weights).sum(), 1)

    def compute_threshold(self, support: int = 0) -> float:
        """Return the P at which a pair with this pathway `support` is significant."""
        return self.alpha / float(self.compute_factors(np.array([support]))[0])

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        pathway_count = self.pair_set.pathway_count
        return compute_pathway_weights(self.uses_pathways * np.arange(pathway_count + 1), pathway_count)


def annotate_findings(
    cohort: TraitCohort,
    background: BackgroundModel,
    test: CombinedTest,
    correction: WeightedBonferroni,
    rows: pl.DataFrame,
    thread_count: int,
) -> pl.DataFrame:
    """Return `rows` in order of fit, with PATHWAY_CT, P_ADJ, CLUMP, CALL, P_CHECKED, TOP_* and `is_lead`.

    `rows` has the columns of `CombinedTest.test_pairs`, and `is_reported` for the pairs that get TOP_*
    even if they are not significant.
    """
    genes = correction.pair_set.genes
    support = correction.pair_set.count_shared_pathways(rows.select("first", "second").to_numpy())
    log_factors = np.log10(correction.compute_factors(support))
    rows = rows.with_columns(
        PATHWAY_CT=support,
        P_ADJ=np.maximum(rows["P"].to_numpy() - log_factors, 0),
        threshold=log_factors - np.log10(correction.alpha),
    )
    # The robust P can rank a proxy above the pair that it tags. Rounding makes duplicate genes tie.
    fit = pl.col("CLASSICAL_P").fill_nan(0).round(3)
    rows = rows.sort(-fit, -pl.col("PATHWAY_CT"), "first", "second")
    pairs, neg_log10_p = rows.select("first", "second").to_numpy(), rows["P"].to_numpy()
    is_significant = neg_log10_p >= rows["threshold"].to_numpy()

    def find_top_pair(row: int) -> VariantPair | None:
        return find_best_variant_pair(
            cohort, background, *(genes.variant_indices[index] for index in pairs[row])
        )

    reported_rows = np.flatnonzero(is_significant | rows["is_reported"].to_numpy())[
        :MAX_TOP_PAIR_COUNT
    ].tolist()
    found = map_on_threads(find_top_pair, reported_rows, thread_count)
    top_pairs = dict(
        zip(
            reported_rows,
            track_progress(found, [1] * len(reported_rows), "Best SNP pairs", "pairs"),
            strict=True,
        )
    )

    clumps = np.zeros(len(rows), np.int64)
    leads: list[int] = []
    while len(pending := np.flatnonzero(is_significant & (clumps == 0))) and len(leads) < MAX_CLUMP_COUNT:
        leads.append(lead := int(pending[0]))
        if lead not in top_pairs:
            top_pairs[lead] = find_top_pair(lead)
        clumps[lead] = len(leads)
        if top_pair := top_pairs[lead]:
            clumps[pending[_flag_clump_members(cohort, genes, pairs[pending], top_pair)]] = len(leads)
    if len(pending):
        record_warning(
            "unclumped_gene_pairs",
            f"{len(pending):,} significant gene pairs are `unconfirmed` without a follow-up, which stops "
            f"after {MAX_CLUMP_COUNT:,} clumps. So many suggest confounding, or a trait on the wrong scale.",
        )

    thresholds = compute_confirmation_thresholds("conditional", neg_log10_p, rows["threshold"].to_numpy())
    validator = GenePairValidator(cohort, test, background.is_polygenic)
    results = (
        validator.confirm_pair(pairs[lead].tolist(), top_pairs[lead], thresholds[lead]) for lead in leads
    )
    confirmations = list(track_progress(results, [1] * len(leads), "Follow-up", "clumps"))
    calls = np.array(["unconfirmed", *(result.call for result in confirmations)])[clumps]
    record_info(
        f"Gene pair threshold: {correction.compute_threshold():.3g} (Bonferroni, alpha {correction.alpha:g})",
        significance_threshold=correction.compute_threshold(),
    )
    record_info(
        f"Significant gene pairs: {is_significant.sum():,}, in {len(leads):,} clumps",
        significant_pair_count=is_significant.sum(),
        clump_count=len(leads),
    )
    return rows.with_columns(
        CLUMP=pl.Series(clumps).replace(0, None),
        CALL=np.where(is_significant, calls, "."),
        P_CHECKED=np.array([np.nan, *(result.neg_log10_p for result in confirmations)])[clumps],
        is_lead=np.isin(np.arange(len(rows)), leads),
        **_build_top_pair_columns(cohort, top_pairs, len(rows)),
    )


def _flag_clump_members(
    cohort: TraitCohort, genes: GeneSet, pairs: NDArray[np.integer], top_pair: VariantPair
) -> NDArray[np.bool_]:
    """Return which of `pairs` have a tag of one variant of `top_pair` in each gene."""
    gene_indices, inverse = np.unique(pairs, return_inverse=True)
    variant_indices = np.concatenate([genes.variant_indices[index] for index in gene_indices])
    owners = np.repeat(np.arange(len(gene_indices)), genes.variant_counts[gene_indices])
    chromosome_codes = cohort.variants.chromosome_codes
    has_tag = np.zeros((2, len(gene_indices)), bool)
    for end, lead_index in enumerate(top_pair[:2]):
        codes, lead_code = chromosome_codes[variant_indices], chromosome_codes[int(lead_index)]
        may_tag = (codes == lead_code) | (codes == UNPLACED) | (lead_code == UNPLACED)
        has_tag[
            end, owners[may_tag][flag_tags(cohort.genotypes, variant_indices[may_tag], int(lead_index))]
        ] = True
    first, second = inverse.T
    return (has_tag[0, first] & has_tag[1, second]) | (has_tag[1, first] & has_tag[0, second])


def _build_top_pair_columns(
    cohort: TraitCohort, top_pairs: dict[int, VariantPair | None], row_count: int
) -> dict[str, pl.Series]:
    values = np.full((3, row_count), np.nan)
    for row, pair in top_pairs.items():
        values[:, row] = pair or np.nan
    first_ids, second_ids = (
        cohort.variants.labels["ID"].gather(pl.Series(indices, nan_to_null=True).cast(pl.Int64))
        for indices in values[:2]
    )
    return {"TOP_ID1": first_ids, "TOP_ID2": second_ids, "TOP_P": pl.Series(values[2])}


def build_result_table(genes: GeneSet, rows: pl.DataFrame, *sort_keys: pl.Expr) -> pl.DataFrame:
    """Add gene names and sizes to `rows`; sort by call, clump (its lead first), `sort_keys` and P."""
    names, variant_counts = pl.Series(genes.names), pl.Series(genes.variant_counts)
    return rows.with_columns(
        GENE1=names.gather(rows["first"]),
        GENE2=names.gather(rows["second"]),
        SNP_CT1=variant_counts.gather(rows["first"]),
        SNP_CT2=variant_counts.gather(rows["second"]),
    ).sort(
        pl.col("CALL").replace_strict(CALL_SORT_KEYS, return_dtype=pl.Int8),
        "CLUMP",
        ~pl.col("is_lead"),
        *sort_keys,
        -pl.col("P").fill_nan(None),
        "first",
        "second",
        nulls_last=True,
    )
