"""`PairScan`: the choice of a prefilter, and rows that depend on neither it nor the tiles."""

import numpy as np
import polars as pl
import pytest

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.postprocess import sort_by_p_value
from gxg_cli.pairs.prefilter.lookup.prefilter import LookupPrefilter
from gxg_cli.pairs.scan import PairScan
from gxg_cli.stats.fit_result import FEW_JOINT, TESTED
from scripts.pair_search import scan_pairs
from tests.pairs.prefilter.helpers import build_test, simulate_cohort


@pytest.mark.parametrize(
    ("test_name", "trait_model"),
    [("conditional", "lognormal"), ("genotypic", "normal"), ("conditional", "unbalanced")],
)
def test_rows_equal_those_of_exact_scan(test_name, trait_model):
    cohort = simulate_cohort(1, 105, 400, 3, trait_model, frequency_range=(0.03, 0.5), missing_rate=0.05)
    arguments = cohort, fit_covariate_model(cohort), PairSet.from_variants(cohort.variants, 0)
    exact_result = scan_pairs(*arguments, PairScanConfig(test=test_name, max_p=1.0))
    for max_p in 0.05, 0.005:
        config = PairScanConfig(test=test_name, max_p=max_p)
        assert PairScan.from_cohort(*arguments, config).uses_prefilter
        result = scan_pairs(*arguments, config)
        expected = exact_result.rows.filter(pl.col("NEG_LOG10_P") >= -np.log10(max_p))
        assert len(expected) and sort_by_p_value(result.rows).equals(sort_by_p_value(expected))
        assert result.outcome_counts[FEW_JOINT] == exact_result.outcome_counts[FEW_JOINT] > 0


def test_outlier_pairs_are_rejected_early_without_false_negatives():
    cohort = simulate_cohort(8, 105, 400, 3, "lognormal", frequency_range=(0.1, 0.5), missing_rate=0.02)
    cohort.trait[:2] = np.array([12, -6]) * cohort.trait.std()
    arguments = cohort, fit_covariate_model(cohort), PairSet.from_variants(cohort.variants, 0)
    exact_result, result = (scan_pairs(*arguments, PairScanConfig(max_p=max_p)) for max_p in (1.0, 0.01))
    assert len(result.rows) == (exact_result.rows["NEG_LOG10_P"] >= -np.log10(0.01)).sum() > 0
    assert result.outcome_counts[TESTED] < 2 * len(result.rows) + 20


def test_frequency_order_does_not_change_rows():
    cohort = simulate_cohort(7, 120, 300, frequency_range=(0.03, 0.5))
    background, pairs = fit_covariate_model(cohort), PairSet.from_variants(cohort.variants, 0)
    scan = PairScan.from_cohort(cohort, background, pairs, PairScanConfig(max_p=0.05))
    carrier_counts = cohort.variants.genotype_counts[scan.pairs.anchors, 1:].sum(axis=1)
    assert carrier_counts[:20].max() < carrier_counts[-20:].min()
    rows, expected = (
        pl.concat(job(tile).rows for tile in job.tasks) for job in (scan, PairScan(scan.test, pairs))
    )
    assert len(rows) > 100 and (rows["first"] < rows["second"]).all()
    assert sort_by_p_value(rows).equals(sort_by_p_value(expected))


@pytest.mark.parametrize(
    ("anchor_count", "frequency_range", "expected"),
    [(1100, (0.2, 0.5), True), (50, (0.2, 0.5), False), (1100, (0.01, 0.05), False)],
)
def test_first_tier_requires_many_common_anchors(anchor_count, frequency_range, expected):
    cohort = simulate_cohort(9, 1100, 2000, frequency_range=frequency_range)
    pairs = PairSet.from_variants(cohort.variants, 0, np.arange(anchor_count))
    prefilter = LookupPrefilter(build_test(cohort, max_p=1e-5), pairs)
    assert prefilter.uses_first_tier(pairs.anchors, pairs.partners) == expected
