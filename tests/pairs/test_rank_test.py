"""The gated rank-of-residuals test: reference values, calibration, power and its prefilter."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.rank_residuals import compute_excess_kurtosis, draw_tie_noise, has_heavy_tails
from gxg_cli.pairs.scan import build_pair_test
from gxg_cli.stats.fit_result import TESTED
from scripts.pair_search import scan_pairs, search_pairs
from tests.helpers import pair_reference as reference
from tests.helpers.genotypes import draw_genotypes


def fit_all_pairs(cohort, test_name="rank"):
    test = build_pair_test(cohort, fit_covariate_model(cohort), PairScanConfig(test=test_name))
    return test(*np.triu_indices(len(cohort.variants), 1)).filter(outcome=TESTED)


@pytest.mark.parametrize(
    ("covariate_count", "missing_rate", "r2"), [(0, 0, None), (2, 0.05, None), (2, 0.05, 0.8)]
)
def test_statistics_match_reference(covariate_count, missing_rate, r2):
    cohort = reference.draw_cohort(
        1, 7, 501, covariate_count, "t3", r2, missing_rate=missing_rate, frequency_range=(0.2, 0.5)
    )
    cohort = replace(cohort, trait=cohort.trait * 2.0 ** cohort.genotypes.calls[2].clip(0))
    rows = fit_all_pairs(cohort)
    expected = np.array([reference.fit_rank(cohort, *pair) for pair in rows.select("first", "second").rows()])
    assert 0 < expected[:, 3].sum() < len(rows) == 21  # The gate applies to some pairs.
    actual = rows.select("BETA_INT", "SE", 10 ** -pl.col("NEG_LOG10_P")).to_numpy()
    np.testing.assert_allclose(actual, expected[:, :3], rtol=1e-5)


@pytest.mark.parametrize("noise", ["cauchy", "three_values"])
def test_null_statistics_are_not_inflated_by_outliers_or_ties(noise):
    rng = np.random.default_rng(2)
    calls = draw_genotypes(rng, 40, 1500, frequency_range=(0.2, 0.5))
    trait = rng.standard_cauchy(1500) if noise == "cauchy" else rng.binomial(2, 0.5, 1500)
    assert (fit_all_pairs(build_cohort_from_arrays(calls, trait))["T_STAT"] ** 2).mean() < 1.15


def test_pair_below_conditional_threshold_is_called_under_heavy_tails():
    rng, ratios = np.random.default_rng(3), []
    for _ in range(10):
        calls = rng.binomial(2, 0.5, (2, 1500))
        cohort = build_cohort_from_arrays(calls, rng.standard_t(3, 1500) + 0.6 * (calls - 1).prod(axis=0))
        conditional_value = fit_all_pairs(cohort, "conditional")["NEG_LOG10_P"].item()
        config = PairScanConfig(test="rank", alpha=0.99 * 10**-conditional_value, max_p=1.0)
        table = search_pairs(
            cohort, fit_covariate_model(cohort), PairSet.from_variants(cohort.variants, 0), config
        )
        ratios.append(table["P"].item() / conditional_value)
        assert table["CALL"].item() == "interaction"
    assert np.mean(ratios) > 1.3


@pytest.mark.parametrize(("trait_type", "r2"), [("t3", None), ("lognormal", None), ("t3", 0.8)])
def test_prefilter_loses_no_row(trait_type, r2):
    cohort = reference.draw_cohort(
        4, 105, 300, 2, trait_type, r2, missing_rate=0.02, frequency_range=(0.15, 0.5)
    )
    cohort = replace(cohort, trait=cohort.trait + 2 * cohort.genotypes.calls[5:8].clip(0).sum(axis=0))
    expected = fit_all_pairs(cohort).filter(pl.col("NEG_LOG10_P") >= 2)
    pairs, config = PairSet.from_variants(cohort.variants, 0), PairScanConfig(test="rank", max_p=0.01)
    result = scan_pairs(cohort, fit_covariate_model(cohort), pairs, config)
    assert len(expected) > 10 and result.rows.sort("first", "second").equals(expected)
    assert result.outcome_counts.sum() < pairs.test_count  # Some pairs had no exact test.


def test_tie_noise_spans_one_rounding_unit_and_spares_distinct_values():
    rng = np.random.default_rng(5)
    rounded = rng.integers(0, 20, 2000).astype(float)
    noise = (draw_tie_noise(rounded) * rounded.std())[(rounded > 0) & (rounded < 19)]
    assert np.abs(noise).max() == pytest.approx(0.5, abs=0.01)
    assert not draw_tie_noise(rng.normal(size=100)).any()


def test_heavy_tails_are_detected_only_in_continuous_traits():
    rng = np.random.default_rng(6)
    traits = [
        rng.standard_t(3, 2000),
        rng.lognormal(size=2000),
        rng.normal(size=2000),
        rng.binomial(1, 0.03, 2000),
    ]
    flags = [has_heavy_tails(trait, compute_excess_kurtosis(trait - trait.mean())) for trait in traits]
    assert flags == [True, True, False, False]
