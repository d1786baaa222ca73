"""Tests of the power analysis: the paper's curves, power, required sample sizes and the command."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gxg_cli
from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.config.power import MIN_SAMPLE_COUNT
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.models import PAIR_MODELS
from gxg_cli.pairs.pair_set import select_anchors
from gxg_cli.power.model import SEARCH_STRATEGIES, PowerModel
from gxg_cli.power.scenario import (
    GENOTYPES_X,
    GENOTYPES_Z,
    PowerScenario,
    compute_effect_size,
    compute_genotype_frequencies,
    compute_paper_t_statistics,
)
from gxg_cli.power.table import build_paper_scenarios, build_power_table
from gxg_cli.screens.screen import compute_screen_statistics
from tests.helpers.cli import invoke_cli


@given(maf=st.floats(0.01, 0.5), ld_fraction=st.floats(0, 1))
def test_genotype_frequencies_match_requested_maf_and_ld(maf, ld_fraction):
    ld = maf * ld_fraction - maf**2
    frequencies = compute_genotype_frequencies(maf, ld)
    assert frequencies.min() >= 0
    assert [frequencies.sum(), frequencies @ GENOTYPES_X, frequencies @ GENOTYPES_Z] == pytest.approx(
        [1, 2 * maf, 2 * maf]
    )
    assert frequencies @ (GENOTYPES_X * GENOTYPES_Z) - 4 * maf**2 == pytest.approx(2 * ld, abs=1e-12)


def test_paper_curves_cross_thresholds_at_published_values():
    scenarios, curves = build_paper_scenarios()
    variant_threshold, pair_threshold = stats.t.isf([0.025 / 3395, 0.025 / 5_761_315], 1999)
    t_by_h2, t_by_maf, t_by_ld = (
        {
            getattr(scenarios[row], curve.column.lower()): compute_paper_t_statistics(scenarios[row])
            for row in curve.row_indices
        }
        for curve in curves
    )
    latent_t, marginal_t, exhaustive_t = t_by_h2[0.02]
    assert marginal_t < latent_t < variant_threshold < pair_threshold < exhaustive_t
    assert min(h2 for h2, t in t_by_h2.items() if min(t) > variant_threshold) == 0.06
    assert min(maf for maf, t in t_by_maf.items() if min(t) > variant_threshold) == 0.35
    for latent_t, _, exhaustive_t in t_by_ld.values():
        assert latent_t == pytest.approx(exhaustive_t)
    assert t_by_ld[-0.25][1] == pytest.approx(0, abs=1e-6)


def test_power_matches_noncentral_chi2_for_small_effect_and_large_sample():
    # At MAF 1/2 and no LD, x and the interaction explain 2/5 and 1/5 of the variance of x·z.
    model = PowerModel(PowerScenario(variant_count=1000, h2=1e-5, maf=0.5), 0.05)
    for search, variance_fraction, test_count in [("marginal", 0.4, 1000), ("exhaustive", 0.2, 499_500)]:
        for noncentrality in (15, 30):
            expected = stats.ncx2.sf(stats.chi2.isf(0.05 / test_count, 1), 1, noncentrality)
            assert model.compute_power(search, noncentrality / variance_fraction / 1e-5) == pytest.approx(
                expected, abs=0.005
            )


def simulate_pair_power(scenario, study_count, rng):
    """Return the fraction of simulated studies in which each search detects the pair."""
    frequencies = compute_genotype_frequencies(scenario.maf, scenario.ld)
    genotype_indices = rng.choice(9, (study_count, scenario.sample_count), p=frequencies)
    variant_threshold = -np.log10(0.05 / scenario.variant_count)
    pair_count = math.comb(scenario.variant_count, 2)
    outcomes = []
    for x, z in zip(GENOTYPES_X[genotype_indices], GENOTYPES_Z[genotype_indices], strict=True):
        trait = compute_effect_size(scenario) * x * z + rng.normal(size=len(x))
        cohort = build_cohort_from_arrays(np.array([x, z], np.int8), trait)
        background = fit_covariate_model(cohort)
        screen = compute_screen_statistics(cohort.genotypes, background, np.arange(2))
        pair = PairTest(cohort.genotypes, background, PAIR_MODELS["conditional"])(
            np.array([0]), np.array([1])
        )
        null_neg_log10_p = -np.log10(rng.random(scenario.variant_count - 2))
        anchors = select_anchors(np.r_[screen["P"], null_neg_log10_p], PairScanConfig())[0]
        anchor_pair_count = pair_count - math.comb(scenario.variant_count - len(anchors), 2)
        outcomes.append(
            [
                screen["P"][0] >= variant_threshold,
                screen["P_MARGINAL"][0] >= variant_threshold,
                anchors.min() < 2 and pair["NEG_LOG10_P"][0] >= -np.log10(0.05 / anchor_pair_count),
                pair["NEG_LOG10_P"][0] >= -np.log10(0.05 / pair_count),
            ]
        )
    return dict(zip(SEARCH_STRATEGIES, np.mean(outcomes, axis=0), strict=True))


def test_power_matches_simulated_power():
    scenario = PowerScenario(sample_count=600, variant_count=300, h2=0.1, maf=0.25, ld=-0.02)
    model = PowerModel(scenario, 0.05)
    for search, simulated in simulate_pair_power(scenario, 1500, np.random.default_rng(1)).items():
        assert 0.1 < simulated < 0.9
        assert model.compute_power(search, scenario.sample_count) == pytest.approx(simulated, abs=0.05)


@settings(max_examples=15)
@given(
    variant_count=st.sampled_from([2, 40, 3395, 10**9]),
    h2=st.sampled_from([1e-9, 0.002, 0.05, 0.99]),
    maf=st.floats(0.01, 0.5),
    ld_fraction=st.floats(0, 1),
)
def test_required_sample_count_is_smallest_that_reaches_target_power(variant_count, h2, maf, ld_fraction):
    scenario = PowerScenario(2000, variant_count, h2, maf, maf * ld_fraction - maf**2)
    model, row = PowerModel(scenario, 0.05), build_power_table([scenario], 0.05, 0.8).row(0, named=True)
    for search in SEARCH_STRATEGIES:
        required_count = row[f"N_{search.upper()}"]
        assert 0 <= row[f"POWER_{search.upper()}"] <= 1
        if required_count is None:
            assert model.compute_power(search, 1e9) < 0.8
        else:
            assert model.compute_power(search, required_count) > 0.799
            assert (
                required_count == MIN_SAMPLE_COUNT
                or model.compute_power(search, 0.97 * required_count - 1) < 0.8
            )


def test_power_command_writes_cartesian_product_and_plot(read_table, tmp_path):
    options = ["--samples", "1000:3000:3", "--ld", "-0.04,0", "--h2", 0.05]
    invoke_cli("limepi", "power", *options, "--out", tmp_path / "plan", "--figure", "svg")
    table = read_table(tmp_path / "plan.power.tsv")
    assert table.select("SAMPLES", "LD").rows() == [(n, ld) for n in (1000, 2000, 3000) for ld in (-0.04, 0)]
    assert (np.diff(table.filter(pl.col("LD") == 0)["POWER_TWO_STAGE"]) > 0).all()
    assert table.equals(gxg_cli.estimate_power(samples=[1000, 2000, 3000], ld=[-0.04, 0], h2=0.05).table)
    assert "Power of the default tests" in (tmp_path / "plan.power.svg").read_text()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--maf", "0.2", "--ld", "0,0.2"], "D lies between -0.04 and 0.16"),
        (["--h2", "0.1:0.2"], "FROM:TO:COUNT"),
        (["--h2", "nan"], "not in the range"),
        (["--h2", "0.01:0.1:200", "--samples", "100:9000:200"], "40,000 scenarios"),
    ],
)
def test_power_command_rejects_invalid_options(options, expected_message):
    result = invoke_cli("limepi", "power", *options, status=2)
    assert expected_message in result.stderr
    assert result.stdout == ""
