"""What each mode does, and the calibration of the backgrounds that it returns."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from gxg_cli.background import fit, polygenic, relationships
from gxg_cli.background.cache import GenotypeCache
from gxg_cli.background.fit import fit_background
from gxg_cli.data.cohort import MISSING, ArrayGenotypes
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.errors import GxgError
from gxg_cli.runtime.resources import MIB, Resources
from gxg_cli.runtime.summary import collect_summary
from gxg_cli.screens.screen import compute_screen_statistics
from tests.helpers.families import draw_polygenic_trait, draw_sibships
from tests.helpers.genotypes import draw_dosages


@pytest.fixture(scope="module")
def related_cohort():
    calls, _ = draw_sibships(800, 15, 40)
    return build_cohort_from_arrays(calls, draw_polygenic_trait(calls, 0.6, np.random.default_rng(1)))


@pytest.fixture(scope="module")
def small_panel(related_cohort):
    calls = related_cohort.genotypes.calls[:60]
    return build_cohort_from_arrays(calls, related_cohort.trait)


def test_unrelated_samples_skip_model_and_genome_load(summary):
    rng = np.random.default_rng(0)
    cohort = build_cohort_from_arrays(rng.binomial(2, 0.3, (300, 500)), rng.normal(size=500))
    background = fit_background(replace(cohort, load_autosomal_genotypes=None), "auto", Resources())
    assert not background.is_polygenic
    assert summary["background_reason"] == "not_inflated"
    assert summary["pair_inflation_before"] == pytest.approx(1, abs=0.1)


def test_auto_mode_corrects_inflation_from_relatives(related_cohort, summary):
    background = fit_background(related_cohort, "auto", Resources())
    assert background.heritability == pytest.approx(0.6, abs=0.15)
    assert summary["pair_inflation_before"] > 1.5
    assert summary["pair_inflation_after"] == pytest.approx(1, abs=0.1)
    assert not summary.warnings


def test_family_component_corrects_litter_effects(summary, monkeypatch):
    rng = np.random.default_rng(2)
    calls, family = draw_sibships(1500, 60, 12)
    trait = draw_polygenic_trait(calls, 0.1, rng) + rng.normal(size=60)[family]
    cohort = build_cohort_from_arrays(calls, trait)
    fit_background(cohort, "auto", Resources())
    assert summary["has_family_component"]
    with_families = summary["pair_inflation_after"]
    assert with_families == pytest.approx(1, abs=0.1)
    monkeypatch.setattr(polygenic, "MAX_RANK", 0)
    fit_background(cohort, "auto", Resources())
    assert summary["pair_inflation_after"] > with_families + 0.03


def test_selective_genotyping_of_unrelated_samples_gives_no_family_component(summary):
    rng = np.random.default_rng(0)
    calls, is_case = rng.binomial(2, 0.3, (600, 600)), rng.random(600) < 0.15
    calls[200:, ~is_case & (rng.random(600) < 0.8)] = MISSING
    fit_background(build_cohort_from_arrays(calls, is_case, binary=True), "polygenic", Resources())
    assert not summary["has_family_component"]


def test_binary_null_includes_loo_prediction(related_cohort, summary):
    cohort = replace(related_cohort, trait=1.0 * (related_cohort.trait > 0.3), is_binary=True)
    background = fit_background(cohort, "auto", Resources())
    assert background.null.binary and background.covariance is None
    assert background.null.basis.shape[1] == 2
    assert 0.75 < summary["pair_inflation_after"] < 1.1


def test_loo_prediction_is_uncorrelated_with_null_trait(related_cohort):
    for noise in np.random.default_rng(0).random((4, related_cohort.sample_count)):
        cohort = replace(related_cohort, trait=1.0 * (noise < 0.3), is_binary=True)
        prediction = fit_background(cohort, "polygenic", Resources()).null.basis[:, -1]
        assert abs(np.corrcoef(prediction, cohort.trait)[0, 1]) < 0.25


def test_loo_prediction_is_uncorrelated_with_null_trait_at_high_heritability():
    rng = np.random.default_rng(0)
    cohort = build_cohort_from_arrays(rng.binomial(2, 0.3, (5000, 100)), np.zeros(100), binary=True)
    heritabilities = []
    for trait in 1.0 * (rng.random((8, 100)) < 0.5):
        background = fit_background(replace(cohort, trait=trait), "polygenic", Resources())
        heritabilities.append(background.heritability)
        assert abs(np.corrcoef(background.null.basis[:, -1], trait)[0, 1]) < 0.5
    assert max(heritabilities) > 0.9


def test_scaled_scan_matches_gls_on_whitened_columns(related_cohort):
    background = fit_background(related_cohort, "polygenic", Resources())
    calls = related_cohort.genotypes.calls.astype(float)

    def fit_last_term(columns):
        design, trait = columns[:, :-1], columns[:, -1]
        beta, (squares,), *_ = np.linalg.lstsq(design, trait)
        return beta[-1], beta[-1] ** 2 / (np.linalg.inv(design.T @ design)[-1, -1] * squares / (600 - 4))

    scanned, exact = [], []
    for x, z in zip(calls[:200], calls[200:400], strict=True):
        design = [np.ones(600), x, z, x * z]
        scanned.append(fit_last_term(np.column_stack([*design, background.null.trait])))
        exact.append(
            fit_last_term(
                background.covariance.whiten_columns(np.column_stack([*design, related_cohort.trait]))
            )
        )
    scaled = np.array(scanned) * [background.pair_effect_scale, background.pair_scale]
    np.testing.assert_allclose(np.abs(scaled).sum(axis=0), np.abs(exact).sum(axis=0), rtol=0.05)
    assert np.corrcoef(scaled[:, 1], np.array(exact)[:, 1])[0, 1] > 0.9  # The scan only approximates GLS.


def test_low_rank_model_corrects_inflation(related_cohort, summary, monkeypatch):
    monkeypatch.setattr(relationships, "MAX_RANK", 400)
    monkeypatch.setattr(polygenic, "MAX_RANK", 400)
    background = fit_background(related_cohort, "auto", Resources())
    assert background.covariance.relationships.factor.shape == (400, 600)
    assert summary["pair_inflation_after"] == pytest.approx(1, abs=0.15)


def test_pickled_model_is_independent_of_resources(related_cohort):
    one, other = (
        fit_background(related_cohort, "auto", given) for given in (Resources(), Resources(3, 300 * MIB))
    )
    assert pickle.dumps(one) == pickle.dumps(other)
    columns = related_cohort.trait[:, None]
    restored = pickle.loads(pickle.dumps(one))
    np.testing.assert_array_equal(
        restored.covariance.whiten_columns(columns), one.covariance.whiten_columns(columns)
    )


def test_relationships_use_unfiltered_fileset(related_cohort, small_panel):
    extracted = replace(small_panel, load_autosomal_genotypes=related_cohort.load_autosomal_genotypes)
    whole = fit_background(related_cohort, "auto", Resources())
    assert fit_background(extracted, "auto", Resources()).heritability == whole.heritability


def test_supplied_grm_is_used_and_not_modified(related_cohort, small_panel):
    calls = related_cohort.genotypes.calls.astype(np.float32)
    matrix = calls.T @ calls
    original = matrix.copy()
    supplied = fit_background(small_panel, "auto", Resources(), matrix)
    own = fit_background(related_cohort, "auto", Resources())
    assert supplied.heritability == pytest.approx(own.heritability, abs=1e-3)
    np.testing.assert_array_equal(matrix, original)


def test_small_panel_requires_grm(small_panel, summary):
    assert not fit_background(small_panel, "auto", Resources()).is_polygenic
    assert summary.has_warning("too_few_variants_for_relationships")
    with pytest.raises(GxgError, match=r"60 common autosomal SNPs are too few.*`grm`"):
        fit_background(small_panel, "polygenic", Resources())


def test_none_mode_warns_on_inflation(related_cohort, summary):
    assert not fit_background(related_cohort, "none", Resources()).is_polygenic
    assert summary.has_warning("inflation_uncorrected")


def test_residual_inflation_records_warning(related_cohort, summary):
    random_features = np.random.default_rng(0).normal(size=(600, 50)).astype(np.float32)
    fit_background(related_cohort, "polygenic", Resources(), random_features @ random_features.T)
    assert summary.has_warning("residual_inflation")


def test_exceeded_limits_raise_with_hint(related_cohort, monkeypatch):
    with pytest.raises(GxgError, match="needs about"):
        fit_background(related_cohort, "auto", Resources(memory_bytes=100 * MIB))
    monkeypatch.setattr(fit, "MAX_POLYGENIC_SAMPLE_COUNT", 500)
    with pytest.raises(GxgError, match=r"polygenic prediction.*`covar`.*`background=none`"):
        fit_background(related_cohort, "auto", Resources())


def test_inflation_is_na_for_single_variant(related_cohort, summary):
    cohort = build_cohort_from_arrays(related_cohort.genotypes.calls[:1], related_cohort.trait)
    assert not fit_background(cohort, "auto", Resources()).is_polygenic
    assert summary["pair_inflation_before"] is None


def test_fit_is_finite_with_pc_covariates_under_extreme_stratification():
    rng = np.random.default_rng(0)
    population = np.arange(900) % 3
    calls = rng.binomial(2, rng.choice([0.002, 0.998], (1000, 3))[:, population])
    calls = calls[calls.std(axis=1) > 0.5]
    components = np.linalg.svd(calls - calls.mean(axis=1, keepdims=True), full_matrices=False)[2][:2].T
    cohort = build_cohort_from_arrays(calls, rng.normal(size=len(calls)) @ calls, components)
    background = fit_background(cohort, "polygenic", Resources())
    assert background.heritability > 0.98
    assert np.isfinite(background.null.residuals).all() and 0 < background.pair_scale < np.inf


def test_pair_scale_of_single_region_matches_genome(related_cohort):
    calls = related_cohort.genotypes.calls
    region = build_cohort_from_arrays(
        calls, related_cohort.trait, chromosome=np.zeros(800), position=np.arange(800)
    )
    scales = [
        fit_background(cohort, "polygenic", Resources()).pair_scale for cohort in (region, related_cohort)
    ]
    assert scales[0] == pytest.approx(scales[1], rel=0.02)


@pytest.mark.parametrize("binary", [False, True])
def test_screen_is_calibrated_on_null_variants(binary):
    rng = np.random.default_rng(3)
    calls, _ = draw_sibships(5000, 15, 40)
    p_values = []
    for _ in range(3):
        trait = draw_polygenic_trait(calls[:1000], 0.6, rng)
        cohort = build_cohort_from_arrays(calls, trait > 0.3 if binary else trait, binary=binary)
        background = fit_background(cohort, "auto", Resources())
        p_values.append(
            compute_screen_statistics(cohort.genotypes, background, np.arange(1000, 5000))["P"].to_numpy()
        )
    p_values = 10 ** -np.concatenate(p_values)
    assert np.median(p_values) == pytest.approx(0.5, abs=0.03)
    assert 0.6 < np.mean(p_values < 0.01) / 0.01 < 1.3


@pytest.mark.parametrize("binary", [False, True])
def test_dosages_of_unequal_quality_are_calibrated_in_relatives(summary, binary):
    rng = np.random.default_rng(0)
    calls, _ = draw_sibships(3000, 15, 40)
    trait = draw_polygenic_trait(calls[:1000], 0.6, rng)
    dosages = draw_dosages(rng, calls, np.repeat([0.95, 0.6], 300))
    cohort = build_cohort_from_arrays(dosages, trait > 0.3 if binary else trait, binary=binary)
    background = fit_background(cohort, "auto", Resources())
    assert summary["pair_inflation_before"] > 1.2
    assert 0.75 < summary["pair_inflation_after"] < 1.1
    rows = compute_screen_statistics(cohort.genotypes, background, np.arange(1000, 3000))
    assert 0.85 < rows["P"].mean() * np.log(10) < 1.1  # -ln P has mean 1.


def test_integer_dosages_give_model_of_hard_calls(related_cohort):
    calls = related_cohort.genotypes.calls
    cohort = replace(related_cohort, trait=related_cohort.trait + 2 * (calls[0] == 1))
    expected, actual = (
        fit_background(replace(cohort, genotypes=genotypes), "polygenic", Resources())
        for genotypes in (cohort.genotypes, ArrayGenotypes(calls, calls.astype(np.float32)))
    )
    assert pickle.dumps(actual) == pickle.dumps(expected)


@pytest.mark.parametrize("max_bytes", [1 << 20, 1 << 30])
def test_cache_decomposes_once_and_changes_no_model(related_cohort, monkeypatch, max_bytes):
    covariates = np.random.default_rng(0).normal(size=(related_cohort.sample_count, 1))
    cohorts = [
        related_cohort,
        replace(related_cohort, trait=related_cohort.trait**2),
        replace(related_cohort, trait=1.0 * (related_cohort.trait > 0), is_binary=True),
        replace(related_cohort, covariates=covariates),
    ]
    cache = GenotypeCache(max_bytes)

    def fit_model(cohort, **arguments):
        with collect_summary(silent=True) as summary:
            return pickle.dumps(fit_background(cohort, "polygenic", Resources(), **arguments)), summary.values

    expected = list(map(fit_model, cohorts))
    assert fit_model(cohorts[0], cache=cache) == expected[0]
    monkeypatch.delattr(fit, "decompose_genomic_relationships")
    assert [fit_model(cohort, cache=cache) for cohort in cohorts[1:]] == expected[1:]


def test_cache_respects_size_limit_and_discards_other_cohorts():
    first, second = (ArrayGenotypes(np.zeros((1, 1), np.int8)) for _ in range(2))
    cache = GenotypeCache(max_bytes=100)

    def is_cached(key):
        return cache.get_or_compute(first, key, lambda: np.zeros(10)) is cache.get_or_compute(
            first, key, list
        )

    cache.select_cohort(first)
    assert is_cached("a") and not is_cached("b")
    cache.select_cohort(second)
    assert is_cached("b")
