"""λ against per-pair regressions, and when it exceeds the threshold."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from gxg_cli.background import pair_inflation
from gxg_cli.background.fit import diagnose_inflation, fit_covariate_model
from gxg_cli.background.inflation import LAMBDA_FIT_THRESHOLD, MEDIAN_CHI2
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from tests.helpers.families import draw_polygenic_trait, draw_sibships


def diagnose_cohort(cohort):
    return diagnose_inflation(fit_covariate_model(cohort), cohort.variants, cohort.genotypes, thread_count=1)


def simulate_unrelated_calls(rng, variant_count, sample_count):
    return rng.binomial(2, rng.uniform(0.15, 0.5, (variant_count, 1)), (variant_count, sample_count)).astype(
        np.int8
    )


@pytest.mark.parametrize("binary", [False, True])
def test_pair_inflation_matches_reference_score_tests(binary):
    rng = np.random.default_rng(0)
    calls = simulate_unrelated_calls(rng, 12, 3000)
    covariates = rng.normal(size=(3000, 2)) + (calls[0] * calls[1])[:, None]
    trait = covariates[:, 0] + calls[2] + rng.normal(size=3000)
    calls[rng.random(calls.shape) < 0.1] = MISSING
    cohort = build_cohort_from_arrays(calls, trait > 2 if binary else trait, covariates, binary)
    null = fit_covariate_model(cohort).null
    values = np.where(calls == MISSING, np.nan, calls)
    values = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
    root = np.sqrt(null.weights)
    dispersion = 1 if binary else null.residuals @ null.residuals / 2997
    statistics = []
    for (x, z), pair_calls in zip(combinations(values, 2), combinations(calls, 2), strict=True):
        is_called = (np.array(pair_calls) != MISSING).all(axis=0)
        called_ratio, cohort_ratio = (
            np.sum(null.residuals[rows] ** 2) / null.weights[rows].sum() for rows in (is_called, slice(None))
        )
        variance = dispersion * called_ratio / cohort_ratio
        others = np.column_stack([np.ones(3000), covariates, x, z]) * root[:, None]
        tested = x * z * root - others @ np.linalg.lstsq(others, x * z * root)[0]
        statistics.append((tested @ (null.residuals / root)) ** 2 / (tested @ tested) / variance)
    assert diagnose_cohort(cohort).pair_inflation.value == pytest.approx(
        np.median(statistics) / MEDIAN_CHI2, rel=1e-3
    )


@pytest.mark.parametrize("variant_count", [20, 51, 400])
@pytest.mark.parametrize("kind", ["normal", "lognormal", "rare cases"])
def test_null_trait_rarely_exceeds_inflation_threshold(variant_count, kind):
    rng = np.random.default_rng(variant_count)
    # Blocks of three SNPs in strong linkage, with missing calls.
    calls = np.repeat(simulate_unrelated_calls(rng, variant_count, 600), 3, axis=0)[:variant_count]
    calls = np.where(rng.random(calls.shape) < 0.1, simulate_unrelated_calls(rng, variant_count, 600), calls)
    calls[rng.random(calls.shape) < 0.05] = MISSING
    covariates = rng.normal(size=(600, 3))
    cohort = build_cohort_from_arrays(
        calls, np.zeros(600), covariates, kind == "rare cases", np.arange(variant_count) // 3
    )
    exceedance_count = 0
    for noise in rng.normal(size=(30, 600)):
        trait = {"normal": noise, "lognormal": np.exp(noise), "rare cases": 1.0 * (noise > 1.5)}[kind]
        exceedance_count += diagnose_cohort(replace(cohort, trait=trait)).exceeds_threshold(
            LAMBDA_FIT_THRESHOLD
        )
    assert exceedance_count <= 3


def test_two_equal_populations_are_detected_without_pair_inflation():
    rng = np.random.default_rng(0)
    population = np.arange(1000) % 2
    frequencies = rng.uniform(0.2, 0.5, (1000, 1)) + rng.normal(0, 0.04, (1000, 2))
    calls = rng.binomial(2, frequencies[:, population])
    diagnostics = diagnose_cohort(build_cohort_from_arrays(calls, population + rng.normal(size=1000)))
    assert not diagnostics.pair_inflation.exceeds_threshold(LAMBDA_FIT_THRESHOLD)
    assert diagnostics.exceeds_threshold(LAMBDA_FIT_THRESHOLD)


def test_true_effects_in_unrelated_samples_are_not_inflation():
    rng = np.random.default_rng(0)
    calls = simulate_unrelated_calls(rng, 600, 1500)
    many_effects = diagnose_cohort(build_cohort_from_arrays(calls, draw_polygenic_trait(calls, 0.6, rng)))
    assert many_effects.variant_inflation.exceeds_threshold(LAMBDA_FIT_THRESHOLD)
    assert not many_effects.exceeds_threshold(LAMBDA_FIT_THRESHOLD)
    one_huge_pair = 3.0 * calls[0] * calls[1] + rng.normal(size=1500)
    assert not diagnose_cohort(build_cohort_from_arrays(calls, one_huge_pair)).exceeds_threshold(
        LAMBDA_FIT_THRESHOLD
    )


def test_relatives_are_detected_with_placeholder_positions():
    calls, _ = draw_sibships(300, 15, 40)
    trait = draw_polygenic_trait(calls, 0.6, np.random.default_rng(0))
    cohort = build_cohort_from_arrays(calls, trait, chromosome=np.zeros(300), position=np.arange(300))
    assert diagnose_cohort(cohort).pair_inflation.exceeds_threshold(LAMBDA_FIT_THRESHOLD)


@pytest.mark.parametrize(
    ("name", "limit"), [("PROJECTION_SAMPLE_COUNT", 500), ("PROJECTION_COLUMN_COUNT", 8)]
)
def test_pair_inflation_is_unbiased_with_estimated_covariate_projection(monkeypatch, name, limit):
    rng = np.random.default_rng(0)
    calls = simulate_unrelated_calls(rng, 60, 4000)
    cohort = build_cohort_from_arrays(calls, rng.normal(size=4000), rng.normal(size=(4000, 24)))
    expected = diagnose_cohort(cohort).pair_inflation.value
    monkeypatch.setattr(pair_inflation, name, limit)
    actual = diagnose_cohort(cohort).pair_inflation.value
    assert actual != expected and actual == pytest.approx(expected, rel=0.02)
