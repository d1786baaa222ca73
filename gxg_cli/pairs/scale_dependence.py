"""The test of a pair on the normal scores of the trait, which shows whether it depends on the scale."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import MIN_CONFIRMED_NEG_LOG10_P
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.pairs.adjusted_test import AdjustedTest
from gxg_cli.pairs.models import PAIR_MODELS
from gxg_cli.stats.ranks import compute_rank_normal_scores


def compute_rank_normal_neg_log10_p(
    cohort: TraitCohort,
    background: BackgroundModel,
    test_name: str,
    pairs: NDArray[np.int64],
    thread_count: int = 1,
) -> NDArray[np.float64]:
    """Return -log10 P_RANK_NORMAL of `pairs` (pairs, 2); NaN for a binary trait."""
    if cohort.is_binary or not len(pairs):
        return np.full(len(pairs), np.nan)
    model = PAIR_MODELS["genotypic" if test_name == "genotypic" else "conditional"]
    test = AdjustedTest(replace(cohort, trait=compute_rank_normal_scores(cohort.trait)), background, model)
    return np.array(test.map_pairs(test.compute_neg_log10_p, pairs, thread_count))


def flag_scale_dependent(threshold: float) -> pl.Expr:
    """Return whether P_RANK_NORMAL misses both the P value `threshold` and MIN_CONFIRMED_NEG_LOG10_P."""
    return pl.col("P_RANK_NORMAL") < min(MIN_CONFIRMED_NEG_LOG10_P, -np.log10(threshold))
