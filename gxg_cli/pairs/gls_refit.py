"""Exact generalized least squares (GLS) for the strongest pairs of a scan under the mixed model.

The scan's scale factor suits the average pair. Beside loci of large effect it can overstate a pair by many
orders of magnitude, and so make a poor tag the lead of a clump.
"""

import numpy as np
import polars as pl

from gxg_cli.background.model import BackgroundModel
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.pairs.adjusted_test import AdjustedTest
from gxg_cli.pairs.confirmation import get_confirmation_model

# A constant, not the Bonferroni threshold, so that a row does not depend on the search that found it.
MAX_REFIT_P = 1e-4
MAX_REFIT_WORK = 1 << 31  # Pairs times the squared sample count: about two seconds.
MIN_REFIT_COUNT, MAX_REFIT_COUNT = 32, 1000


def refit_top_pairs_gls(
    cohort: TraitCohort,
    background: BackgroundModel,
    test_name: str,
    rows: pl.DataFrame,
    max_p: float,
    thread_count: int = 1,
) -> pl.DataFrame:
    """Return the sorted `rows`, with the GLS result where P ≤ MAX_REFIT_P and GLS gives a larger P.

    No P decreases, so the prefilter remains valid. A row whose new P exceeds `max_p` is dropped.
    """
    model = get_confirmation_model(test_name)
    if model.name != test_name:
        return rows
    candidate_count = np.count_nonzero(rows["NEG_LOG10_P"].to_numpy() >= -np.log10(MAX_REFIT_P))
    max_count = np.clip(MAX_REFIT_WORK // cohort.sample_count**2, MIN_REFIT_COUNT, MAX_REFIT_COUNT)
    top_rows, test = rows.head(int(min(candidate_count, max_count))), AdjustedTest(cohort, background, model)
    fits = test.map_pairs(test.fit_pair, top_rows.select("first", "second").to_numpy(), thread_count)
    records = top_rows.to_dicts()
    for record, fit in zip(records, fits, strict=True):
        if fit is not None and fit.neg_log10_p < record["NEG_LOG10_P"]:
            record |= {"NEG_LOG10_P": fit.neg_log10_p, "T_STAT": fit.statistic**0.5}
            if model.tested_column_count == 1:
                record |= {"BETA_INT": fit.effect, "SE": fit.standard_error, "DF": fit.residual_df}
                record["T_STAT"] *= np.sign(fit.effect)
    refitted = pl.DataFrame(records, rows.schema).filter(pl.col("NEG_LOG10_P") >= -np.log10(max_p))
    return pl.concat([refitted, rows.slice(len(records))])
