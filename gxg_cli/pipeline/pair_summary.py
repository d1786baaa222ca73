"""The summary values, log lines and warnings of a pair search."""

from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import Correction, PairScanConfig, PairTestName
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.loading.variant_lookup import AlleleOrientation
from gxg_cli.pairs.pair_set import MAX_GAP_BP, PairSet
from gxg_cli.pairs.rank_residuals import compute_excess_kurtosis, has_heavy_tails
from gxg_cli.pairs.scale_dependence import flag_scale_dependent
from gxg_cli.runtime.summary import record_info, record_values, record_warning
from gxg_cli.stats.fit_result import (
    COLLINEAR,
    ERROR_CODES,
    FEW_EFFECTIVE,
    FEW_JOINT,
    NO_CONVERGENCE,
    NO_RESIDUAL,
)

UNTESTED_REASONS = {
    COLLINEAR: "with no interaction term to estimate",
    FEW_EFFECTIVE: "resting on fewer than five effective samples",
    NO_CONVERGENCE: "whose fit did not converge",
    NO_RESIDUAL: "with no residual variance",
}
MAX_LISTED_FINDING_COUNT = 3


def record_pair_set(pairs: PairSet) -> None:
    """Record the number of pairs in the search, and of those within the gap."""
    skipped_count = pairs.within_gap_count
    record_info(
        f"Pairs in the search: {pairs.test_count:,}",
        pair_count=pairs.test_count,
        within_gap_pair_count=skipped_count,
    )
    if skipped_count:
        record_info(f"Pairs skipped by `gap`: {skipped_count:,}")
        if skipped_count > pairs.count_pairs_within(MAX_GAP_BP) / 2:
            record_warning(
                "large_gap", "`gap` skips most of the pairs that share a chromosome. Lower it to test them."
            )


def record_skipped_pairs(outcome_counts: NDArray[np.int64], are_all_fitted: bool) -> None:
    """Record the pairs below `min_joint`. The other outcomes are complete only if `are_all_fitted`."""
    record_values(few_joint_pair_count=outcome_counts[FEW_JOINT])
    if outcome_counts[FEW_JOINT]:
        record_info(f"Pairs skipped by `min_joint`: {outcome_counts[FEW_JOINT]:,}")
    for outcome, reason in UNTESTED_REASONS.items():
        if are_all_fitted and (count := outcome_counts[outcome]):
            record_info(
                f"Pairs skipped, {reason}: {count:,}", **{f"{ERROR_CODES[outcome].lower()}_pair_count": count}
            )


def record_ambiguous_strands(cohort: TraitCohort, orientation: AlleleOrientation) -> None:
    """Warn about the variants whose effect allele may be given on the other strand."""
    if len(indices := np.flatnonzero(orientation.is_strand_ambiguous)):
        record_warning(
            "ambiguous_strand",
            f"{len(indices):,} A/T or C/G SNPs, such as {cohort.variants.labels['ID'][int(indices[0])]}, "
            "have a frequency in `a1_allele` that suggests the other strand. Their pairs have ERRCODE STRAND "
            "and no BETA_INT. After checking the strands, give `a1_allele` a plain list of IDs and alleles.",
        )


def record_findings(
    cohort: TraitCohort, config: PairScanConfig, findings: pl.DataFrame, test_count: int, row_count: int
) -> None:
    """Record the threshold for `test_count` tests, and the calls among the trait's labeled `findings`."""
    threshold = config.compute_bonferroni_threshold(test_count)
    method = f"{test_count:,} effective tests" if config.correction == Correction.EFFECTIVE else "Bonferroni"
    record_info(
        f"Pair threshold: {threshold:.3g} ({method}, alpha {config.alpha:g})",
        pair_threshold=threshold,
        correction=str(config.correction),
    )
    record_info(f"Rows written: {row_count:,}", row_count=row_count)
    call_counts = Counter(findings["CALL"].to_list())
    interactions = findings.filter(CALL="interaction") if call_counts["interaction"] else findings.clear()
    record_info(
        f"Findings: {_format_count(len(interactions), 'distinct interaction')}",
        interaction_count=len(interactions),
    )
    if len(interactions):
        first_id, second_id, neg_log10_p = interactions.select("ID1", "ID2", "P").row(0)
        record_info(
            f"Best finding: {first_id} x {second_id} (-log10 P {neg_log10_p:.2f})",
            best_pair_ids=[first_id, second_id],
            best_pair_neg_log10_p=neg_log10_p,
        )
    for call in ("linked", "explained"):
        count = call_counts[call]
        record_values(**{f"{call}_count": count})
        if count:
            record_info(f"Significant but {call}: {_format_count(count, 'clump')}")
    _record_scale(cohort, interactions.filter(flag_scale_dependent(threshold)))
    if config.test == PairTestName.PAPER:
        record_warning(
            "uncalibrated_test",
            "`test=paper` is not calibrated: it reports two additive SNPs as a pair. Trust CALL alone.",
        )


def record_residual_tails(cohort: TraitCohort, background: BackgroundModel, config: PairScanConfig) -> None:
    """Record the kurtosis of a quantitative trait's residuals, and suggest the rank test if it is high."""
    if cohort.is_binary:
        return
    kurtosis = compute_excess_kurtosis(background.null.residuals)
    record_values(residual_kurtosis=kurtosis)
    if config.test == PairTestName.CONDITIONAL and has_heavy_tails(cohort.trait, kurtosis):
        record_warning(
            "heavy_tails",
            f"the residuals are heavy-tailed (excess kurtosis {kurtosis:.1f}). P values remain valid, but "
            "`test=rank` would have more power.",
        )


def _record_scale(cohort: TraitCohort, scale_dependent: pl.DataFrame) -> None:
    record_values(scale_dependent_count=len(scale_dependent))
    if cohort.is_binary:
        record_info("Scale: log odds. `trait=quantitative` tests for interaction in the risk itself.")
    elif len(scale_dependent):
        names = [" x ".join(ids) for ids in scale_dependent.select("ID1", "ID2").iter_rows()]
        listed = ", ".join(names[:MAX_LISTED_FINDING_COUNT]) + (
            ", ..." if len(names) > MAX_LISTED_FINDING_COUNT else ""
        )
        record_info(
            f"Findings that depend on the trait's scale: {len(names):,} ({listed}). "
            "They vanish on its normal scores: see P_RANK_NORMAL."
        )


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
