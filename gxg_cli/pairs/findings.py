"""The findings of a pair search: one row for each distinct signal, with its loci and its effects."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.data.cohort import UNPLACED, TraitCohort
from gxg_cli.pairs.adjusted_test import AdjustedTest, PairTerms
from gxg_cli.pairs.clumps import assign_clump_numbers, flag_tags
from gxg_cli.pairs.confirmation import get_confirmation_model
from gxg_cli.pairs.models import EXCLUDED_CELL, PAIR_MODELS
from gxg_cli.pairs.postprocess import get_variant_pairs, select_clump_leads
from gxg_cli.pairs.scale_dependence import compute_rank_normal_neg_log10_p
from gxg_cli.stats.cholesky import factor_cholesky

SUGGESTIVE_CLUMP_COUNT = 10
MAX_SUGGESTIVE_ROW_COUNT = 5000
MIN_LOCUS_R2 = 0.5
# The search for a locus's variants ends this far beyond the outermost one, by both measures.
FLANK_VARIANT_COUNT, FLANK_BP = 25, 100_000


def estimate_findings_memory(cohort: TraitCohort) -> int:
    """Return the approximate peak bytes of each thread of `build_findings`."""
    return 32 * (cohort.covariates.shape[1] + 30) * cohort.sample_count


def build_findings(
    cohort: TraitCohort,
    background: BackgroundModel,
    test_name: str,
    table: pl.DataFrame,
    thread_count: int = 1,
) -> pl.DataFrame:
    """Return the leads of the significant clumps of `table`, and of its ten best suggestive clumps.

    `table` comes from `postprocess_pairs`. The result has its columns, and TRAIT, PAIR_CT, VAR_FRACTION and
    P_RANK_NORMAL, and for each side (1 and 2) START, END, BETA, SE and P. P values are -log10.
    """
    leads = _select_leads(cohort, table)
    pairs = get_variant_pairs(leads)
    columns = {
        "VAR_FRACTION": _compute_variance_fractions(cohort, background, test_name, pairs, thread_count),
        "P_RANK_NORMAL": compute_rank_normal_neg_log10_p(cohort, background, test_name, pairs, thread_count),
    }
    main_effects = _fit_main_effects(cohort, background, pairs, thread_count)
    intervals = _find_intervals(cohort, pairs)
    for side in range(2):
        columns |= dict(
            zip([f"{name}{side + 1}" for name in ("BETA", "SE", "P")], main_effects[:, side].T, strict=True)
        )
        columns |= dict(zip([f"START{side + 1}", f"END{side + 1}"], intervals[:, side].T, strict=True))
    return leads.hstack(pl.DataFrame(columns)).with_columns(
        pl.col("START1", "END1", "START2", "END2").cast(pl.Int64, strict=False),
        TRAIT=pl.lit(cohort.trait_name),
    )


def _select_leads(cohort: TraitCohort, table: pl.DataFrame) -> pl.DataFrame:
    """Return the lead rows, with PAIR_CT. A suggestive pair that tags a significant lead starts no clump."""
    significant = select_clump_leads(table.drop_nulls("CLUMP").with_columns(PAIR_CT=pl.len().over("CLUMP")))
    suggestive = table.filter(CALL="suggestive").head(MAX_SUGGESTIVE_ROW_COUNT)
    rows = pl.concat([significant, suggestive], how="diagonal")
    numbers = assign_clump_numbers(cohort, get_variant_pairs(rows), len(significant) + SUGGESTIVE_CLUMP_COUNT)
    return rows.filter(pl.Series(numbers).is_first_distinct() & pl.Series(numbers > 0))


def _fit_main_effects(
    cohort: TraitCohort, background: BackgroundModel, pairs: NDArray[np.int64], thread_count: int
) -> NDArray[np.float64]:
    """Return the effects, standard errors and -log10 P (pairs, 2, 3) of the additive two-variant model."""
    test = AdjustedTest(cohort, background, PAIR_MODELS["conditional"])

    def fit_both_variants(terms: PairTerms) -> NDArray[np.float64]:
        effects = np.full((2, 3), np.nan)
        x_index = len(terms.columns) - len(test.model.columns)  # After the indicator of missing calls.
        for side, order in enumerate([(x_index + 1, x_index), (x_index, x_index + 1)]):
            columns = terms.columns[[*range(x_index), *order]]
            if fit := test.fit_pair(PairTerms(columns, 1, terms.cells, terms.covariate_products)):
                effects[side] = fit.effect, fit.standard_error, fit.neg_log10_p
        return effects

    return np.reshape(test.map_pairs(fit_both_variants, pairs, thread_count), (-1, 2, 3))


def _compute_variance_fractions(
    cohort: TraitCohort,
    background: BackgroundModel,
    test_name: str,
    pairs: NDArray[np.int64],
    thread_count: int,
) -> NDArray[np.float64]:
    """Return the least-squares fraction of the covariate-adjusted variance that the tested terms explain."""
    test = AdjustedTest(cohort, background, get_confirmation_model(test_name))

    def compute_fraction(terms: PairTerms) -> float:
        design = test.build_design(terms)
        design *= terms.cells != EXCLUDED_CELL
        lower = design @ design.T
        factor_cholesky(lower, len(lower))
        sums_of_squares = lower[-1, -1 - len(test.model.columns) :] ** 2
        return sums_of_squares[-1 - terms.tested_column_count : -1].sum() / sums_of_squares.sum()

    return np.array(test.map_pairs(compute_fraction, pairs, thread_count), np.float64)


def _find_intervals(cohort: TraitCohort, pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the span in bp (pairs, 2, 2) of the variants with r² ≥ MIN_LOCUS_R2 to each; NaN if unplaced."""
    unique_indices, inverse = np.unique(pairs, return_inverse=True)
    intervals = np.array([_find_interval(cohort, index) for index in unique_indices]).reshape(-1, 2)
    return intervals[inverse].astype(np.float64)


def _find_interval(cohort: TraitCohort, variant_index: int) -> tuple[float, float]:
    variants = cohort.variants
    if (chromosome := variants.chromosome_codes[variant_index]) == UNPLACED:
        return np.nan, np.nan
    members = variants.indices_by_chromosome[chromosome]
    positions = variants.positions[members]
    first_tag = last_tag = start = stop = int(np.argmax(members == variant_index))
    while True:
        next_start = min(
            first_tag - FLANK_VARIANT_COUNT, positions.searchsorted(positions[first_tag] - FLANK_BP)
        )
        next_stop = max(
            last_tag + FLANK_VARIANT_COUNT + 1, positions.searchsorted(positions[last_tag] + FLANK_BP)
        )
        next_start, next_stop = max(next_start, 0), min(next_stop, len(members))
        offsets = np.concatenate([np.arange(next_start, start), np.arange(stop, next_stop)])
        if not len(offsets):
            return positions[first_tag], positions[last_tag]
        tags = offsets[flag_tags(cohort.genotypes, members[offsets], variant_index, MIN_LOCUS_R2)]
        first_tag, last_tag = tags.min(initial=first_tag), tags.max(initial=last_tag)
        start, stop = next_start, next_stop
