"""The strongest pair between two sets of variants."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.pairs.pair_set import PairSet, Tile
from gxg_cli.pairs.postprocess import sort_by_p_value
from gxg_cli.pairs.scan import PairScan, build_pair_test
from gxg_cli.stats.fit_result import TESTED

MIN_P = 1e-300


def find_best_variant_pair(
    cohort: TraitCohort, background: BackgroundModel, first: NDArray[np.int64], second: NDArray[np.int64]
) -> tuple[int, int, float] | None:
    """Return a variant of each of two disjoint sets, and -log10 P of the default test; None if untestable.

    Among N pairs, the best of √N random ones sets the threshold of a scan, which about √N pairs then reach.
    """
    pairs = PairSet.from_variants(cohort.variants, 0, first, second)
    test = build_pair_test(cohort, background, PairScanConfig())
    sampled = np.random.default_rng(0).choice(pairs.test_count, math.isqrt(pairs.test_count), replace=False)
    anchor_offsets, partner_offsets = np.divmod(sampled, len(pairs.partners))
    sampled_rows = test(pairs.anchors[anchor_offsets], pairs.partners[partner_offsets]).filter(outcome=TESTED)
    max_neg_log10_p = np.nanmax(sampled_rows["NEG_LOG10_P"].to_numpy(), initial=0)
    scan = PairScan(replace(test, max_p=float(np.clip(1.001 * 10**-max_neg_log10_p, MIN_P, 1))), pairs)
    tile = Tile(range(len(pairs.anchors)), range(len(pairs.partners)), pairs.test_count)
    rows = pl.concat([sampled_rows, scan(tile).rows])
    return sort_by_p_value(rows).select("first", "second", "NEG_LOG10_P").row(0) if len(rows) else None
