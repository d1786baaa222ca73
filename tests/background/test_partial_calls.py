"""SNPs that are called only in samples with another trait variance or case fraction than the cohort's."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import stats

from gxg_cli.background.call_patterns import fit_call_patterns
from gxg_cli.background.fit import fit_background, fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.gene_pairs.fit import fit_gene_pair_model
from gxg_cli.pairs.adjusted_test import AdjustedTest
from gxg_cli.pairs.models import PAIR_MODELS
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.postprocess import postprocess_pairs
from gxg_cli.pairs.scan import build_pair_test
from gxg_cli.runtime.resources import Resources
from gxg_cli.screens.screen import compute_screen_statistics
from gxg_cli.stats.fit_result import TESTED
from scripts.pair_search import scan_pairs, search_pairs
from tests.helpers.families import draw_polygenic_trait, draw_sibships
from tests.helpers.genes import compute_pair_tests

VARIANT_COUNT, SAMPLE_COUNT, TYPED_COUNT = 600, 450, 150
COMPLETE = np.arange(VARIANT_COUNT // 3)
PARTIAL = np.arange(VARIANT_COUNT // 3, VARIANT_COUNT)
DESIGNS = ["selective", "high_variance", "low_variance"]


@pytest.fixture(scope="module")
def simulate():
    """Return a function that makes a cohort whose PARTIAL SNPs are called in TYPED_COUNT samples.

    Related samples come in sibships of 10, and only their even-numbered SNPs affect the trait. `effect`
    is that of the product of the last two SNPs. A binary trait differs in case fraction, not in variance.
    """

    @cache
    def make_cohort(design, related=True, binary=False, effect=0.0, seed=0):
        rng = np.random.default_rng(seed + 1000)
        size = 10 if related else 1
        calls, _ = draw_sibships(VARIANT_COUNT, SAMPLE_COUNT // size, size, seed)
        calls[-2:] = rng.binomial(2, 0.4, (2, SAMPLE_COUNT))
        trait = draw_polygenic_trait(calls[::2], 0.5 * related, rng)
        trait += effect * (calls[-2] - 0.8) * (calls[-1] - 0.8)
        is_typed = np.arange(SAMPLE_COUNT) < TYPED_COUNT
        if design == "selective":
            is_typed = stats.rankdata(-(trait if binary else abs(trait))) <= TYPED_COUNT
            trait = trait > np.median(trait[is_typed]) if binary else trait
        elif binary:
            trait = trait > np.where(is_typed == (design == "high_variance"), 0, 1)
        else:
            trait = trait * np.where(is_typed, 3 if design == "high_variance" else 1 / 3, 1) + is_typed
        calls[np.ix_(PARTIAL, ~is_typed)] = MISSING
        return build_cohort_from_arrays(calls, trait, binary=binary)

    return make_cohort


def fit_polygenic_model(cohort):
    return fit_background(cohort, "polygenic", Resources())


def run_pair_test(cohort, background, first, second):
    return build_pair_test(cohort, background, PairScanConfig())(first, second)


def draw_pairs(variants, pair_count):
    pairs = np.random.default_rng(0).choice(variants, (2, pair_count))
    return pairs[:, pairs[0] != pairs[1]]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_pair_statistics_are_calibrated_under_mixed_model(simulate, design, binary):
    cohort = simulate(design, binary=binary)
    background = fit_polygenic_model(cohort)
    for variants in (COMPLETE, PARTIAL):
        rows = run_pair_test(cohort, background, *draw_pairs(variants, 4000)).filter(outcome=TESTED)
        assert (0.6 if binary else 0.75) < (rows["T_STAT"] ** 2).mean() < 1.15
        assert (rows["NEG_LOG10_P"] > 2).mean() < 0.015


@pytest.mark.parametrize("design", DESIGNS)
def test_auto_fits_no_model_to_unrelated_samples(simulate, design):
    assert not fit_background(simulate(design, related=False), "auto", Resources()).is_polygenic


def test_variance_difference_is_not_estimated_as_heritability(simulate):
    assert fit_polygenic_model(simulate("high_variance", related=False)).heritability < 0.25


@pytest.mark.parametrize("design", DESIGNS)
def test_scan_standard_error_matches_exact_gls(simulate, design):
    cohort = simulate(design)
    background = fit_polygenic_model(cohort)
    rows = run_pair_test(cohort, background, *draw_pairs(PARTIAL, 100)).filter(outcome=TESTED)
    gls = AdjustedTest(cohort, background, PAIR_MODELS["conditional"])
    fits = [
        gls.fit_pair(pair, pair.covariate_products)
        for pair in gls.iter_pair_terms(rows["first", "second"].to_numpy())
    ]
    ratios = [
        fit.standard_error / error for fit, error in zip(fits, rows["SE"], strict=True) if fit is not None
    ]
    assert np.median(ratios) == pytest.approx(1, abs=0.1)
    assert max(fit.residual_df for fit in fits if fit is not None) < TYPED_COUNT


@pytest.mark.parametrize("design", DESIGNS)
def test_row_does_not_depend_on_search(simulate, design):
    cohort = simulate(design, effect=1.5)
    background, config = fit_polygenic_model(cohort), PairScanConfig(max_p=1e-3)
    variants = np.concatenate([COMPLETE[:50], PARTIAL[-150:]])
    exhaustive = search_pairs(
        cohort, background, PairSet.from_variants(cohort.variants, 0, variants, variants), config
    )
    assert len(exhaustive) > 5
    for row in exhaustive.head(8).iter_rows(named=True):
        listed = run_pair_test(cohort, background, np.array([row["first"]]), np.array([row["second"]]))
        assert postprocess_pairs(cohort, background, listed, 1, config)["SE"][0] == pytest.approx(row["SE"])


@pytest.mark.parametrize("design", DESIGNS)
def test_prefilter_keeps_every_row(simulate, design):
    cohort = simulate(design)
    background, variants = fit_polygenic_model(cohort), np.arange(120, 280)
    pairs = PairSet.from_variants(cohort.variants, 0, variants, variants)
    actual, unfiltered = (
        scan_pairs(cohort, background, pairs, PairScanConfig(max_p=max_p)).rows.sort("first", "second")
        for max_p in (0.01, 1.0)
    )
    assert len(actual) > 20
    assert actual.equals(unfiltered.filter(pl.col("NEG_LOG10_P") >= 2))


@pytest.mark.parametrize("design", DESIGNS)
def test_planted_pair_is_called(simulate, design):
    cohort = simulate(design, effect=2.0)
    pairs = PairSet.from_variants(cohort.variants, 0, PARTIAL[-100:], PARTIAL[-100:])
    rows = search_pairs(cohort, fit_polygenic_model(cohort), pairs, PairScanConfig())
    assert rows.filter(CALL="interaction")["first", "second"].rows() == [tuple(PARTIAL[-2:])]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_screen_is_calibrated_under_mixed_model(simulate, design, binary):
    statistics = []
    for seed in range(4):
        cohort = simulate(design, binary=binary, seed=seed)
        rows = compute_screen_statistics(cohort.genotypes, fit_polygenic_model(cohort), PARTIAL[1::2])
        statistics.append((rows["BETA_MARGINAL"] / rows["SE_MARGINAL"]).to_numpy() ** 2)
    assert 0.7 < np.nanmean(statistics) < 1.15


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_gene_pair_statistics_are_calibrated(simulate, design, binary):
    cohort = simulate(design, related=False, binary=binary)
    genes = {f"G{index}": variants for index, variants in enumerate(PARTIAL[:120].reshape(-1, 2))}
    neg_log10_p = compute_pair_tests(cohort, genes)["P_VARCOMP"].to_numpy()
    assert 0.7 < np.nanmean(stats.chi2.isf(10**-neg_log10_p, 1)) < 1.1


@pytest.mark.parametrize("design", DESIGNS)
def test_planted_gene_pair_is_called(simulate, design):
    cohort = simulate(design, effect=2.0)
    genes = {f"G{index}": PARTIAL[[-1 - index]] for index in range(8)}
    table = fit_gene_pair_model(cohort, fit_polygenic_model(cohort), genes).table
    assert [set(row) for row in table.filter(CALL="interaction")["GENE1", "GENE2"].rows()] == [{"G0", "G1"}]


def test_linked_genes_do_not_interact_through_study_mean():
    """The product of two correlated SNPs has a positive mean in the called samples, and is 0 in the rest."""
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (2, 2000))
    calls[1] = np.where(rng.random(2000) < 0.7, calls[0], calls[1])
    is_typed = np.arange(2000) < 1000
    calls[:, ~is_typed] = MISSING
    cohort = build_cohort_from_arrays(calls, rng.normal(size=2000) + 2 * is_typed)
    table = fit_gene_pair_model(
        cohort, fit_covariate_model(cohort), {"A": np.array([0]), "B": np.array([1])}
    ).table
    assert table.filter(TERM="pair")["P"][0] < 3


def test_each_call_pattern_gets_its_own_scale():
    sample_indices = np.arange(80)
    complete, study, half_of_study = np.packbits([sample_indices < stop for stop in (80, 32, 16)], axis=1)
    masks = np.repeat([complete, study], 10, axis=0)
    patterns = fit_call_patterns(masks, np.repeat([0.9, 0.6], 10), np.ones(80, np.float32))
    scales = patterns.max_scale * patterns.compute_relative_scales(np.array([complete, study, half_of_study]))
    np.testing.assert_allclose(1 / scales, [0.9, 0.6, 0.8])
