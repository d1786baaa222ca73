"""The contract of `PairPrefilter`, for each implementation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.models import CLASSICAL
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.bit_plane.prefilter import BitPlanePrefilter
from gxg_cli.pairs.prefilter.matrix.prefilter import MatrixPrefilter
from tests.helpers.genotypes import draw_genotypes
from tests.pairs.prefilter.helpers import (
    ForcedLookupPrefilter,
    assert_no_false_negatives,
    build_test,
    find_all_candidates,
    simulate_cohort,
)


class SmallSlabPrefilter(BitPlanePrefilter):
    slab_sample_count = 40


class RefiningPrefilter(BitPlanePrefilter):
    min_refined_count = 0


PREFILTER_TYPES = BitPlanePrefilter, RefiningPrefilter, ForcedLookupPrefilter, MatrixPrefilter


@pytest.mark.parametrize("test_name", ["conditional", "genotypic", "plink"])
@pytest.mark.parametrize("trait_model", ["normal", "lognormal", "balanced", "unbalanced"])
@pytest.mark.parametrize(("covariate_count", "missing_rate"), [(0, 0.0), (3, 0.1)])
def test_no_false_negatives(test_name, trait_model, covariate_count, missing_rate):
    options = {"frequency_range": (0.03, 0.5), "missing_rate": missing_rate, "copy_probability": 0.8}
    cohort = simulate_cohort(1, 70, 400, covariate_count, trait_model, **options)
    test = build_test(cohort, test_name, 0.01)
    supported_types = [prefilter for prefilter in PREFILTER_TYPES if prefilter.supports_model(test)]
    assert BitPlanePrefilter in supported_types
    assert assert_no_false_negatives(supported_types, cohort, test_name) > 5


@pytest.mark.parametrize("is_binary", [False, True])
def test_no_false_negatives_with_stratified_frequencies(is_binary):
    rng, group_sizes = np.random.default_rng(2), (200, 150, 40, 10)
    options = {"frequency_range": (0.05, 0.9), "copy_probability": 0.5}
    calls = np.hstack([draw_genotypes(rng, 70, size, **options) for size in group_sizes])
    groups = np.repeat(np.eye(4), group_sizes, axis=0)[:, 1:]
    trait = rng.normal(size=400) + groups @ [1, -1, 0.5] + 0.4 * calls[0] * calls[50]
    cohort = build_cohort_from_arrays(calls, trait > 0.8 if is_binary else trait, groups, is_binary)
    assert assert_no_false_negatives(PREFILTER_TYPES, cohort) > 50


def test_no_false_negatives_with_gap_and_overlapping_lists():
    cohort = simulate_cohort(3, 1300, 150, frequency_range=(0.2, 0.5), copy_probability=0.5)
    cohort.genotypes.calls[700:705, :20] = MISSING
    chromosomes, positions = np.arange(1300, dtype=np.int32) // 600, np.arange(1300) * 40_000
    variants = replace(cohort.variants, chromosome_codes=chromosomes, positions=positions)
    pairs = PairSet.from_variants(variants, 1000, np.arange(0, 1300, 19), np.arange(30, 1300))
    prefilter_types = *PREFILTER_TYPES, SmallSlabPrefilter
    assert assert_no_false_negatives(prefilter_types, cohort, pairs=pairs, thresholds=(0.05, 1e-3)) > 1000


def test_no_overflow_with_many_samples_and_extreme_outlier():
    cohort = simulate_cohort(4, 40, 40_000, frequency_range=(0.2, 0.5), copy_probability=0.9)
    cohort.trait[0] = 150
    assert assert_no_false_negatives(PREFILTER_TYPES, cohort, "plink", thresholds=(0.05,)) > 10


def test_no_false_negatives_when_rare_anchors_carry_an_outlier():
    rng = np.random.default_rng(11)
    calls = np.vstack(
        [rng.random((40, 2000)) < 0.02, draw_genotypes(rng, 200, 2000, frequency_range=(0.2, 0.3))]
    )
    trait = rng.normal(size=2000)
    calls[:, 0], trait[0] = 1, 38
    cohort = build_cohort_from_arrays(calls.astype(np.int8), trait)
    pairs, thresholds = PairSet.from_variants(cohort.variants, 0, np.arange(40)), np.logspace(-2, -7, 40)
    assert assert_no_false_negatives([BitPlanePrefilter], cohort, "plink", pairs, thresholds) > 1000


@pytest.mark.parametrize("covariate_count", [0, 1])
def test_no_false_negatives_with_large_binary_main_effects(covariate_count):
    rng = np.random.default_rng(9)
    calls = draw_genotypes(rng, 24, 6000, frequency_range=(0.03, 0.1))
    covariates = rng.normal(size=(6000, covariate_count))
    log_odds = 2 * calls[:8].sum(axis=0) + covariates.sum(axis=1) - 5.5
    cohort = build_cohort_from_arrays(calls, rng.logistic(size=6000) < log_odds, covariates, True)
    pairs = PairSet.from_variants(cohort.variants, 0, np.arange(8))
    thresholds = 0.1, 0.05, 0.02, 0.01, 0.003
    assert assert_no_false_negatives(PREFILTER_TYPES[:3], cohort, pairs=pairs, thresholds=thresholds) > 10


@pytest.mark.parametrize("missing_rate", [0.0, 0.02])
def test_many_levels_cause_no_false_negatives_and_few_candidates(missing_rate):
    rng = np.random.default_rng(10)
    calls = draw_genotypes(rng, 60, 1000, frequency_range=(0.1, 0.5), missing_rate=missing_rate)
    levels = rng.permutation(1000) % 150
    trait = rng.normal(size=1000) + rng.normal(size=150)[levels] + 0.3 * calls[0].clip(0)
    cohort = build_cohort_from_arrays(calls, trait, np.eye(150)[levels, 1:])
    assert assert_no_false_negatives(PREFILTER_TYPES[:3], cohort, thresholds=(0.05, 0.01)) > 50
    pairs = PairSet.from_variants(cohort.variants, 0)
    batch = find_all_candidates(RefiningPrefilter, build_test(cohort, max_p=1e-5), pairs)
    assert len(batch.anchor_indices) < pairs.test_count / 20


def test_no_false_negatives_in_inbred_lines():
    rng = np.random.default_rng(5)
    calls = 2 * (draw_genotypes(rng, 70, 300, frequency_range=(0.05, 0.3), copy_probability=0.7) > 0)
    cohort = build_cohort_from_arrays(calls, rng.normal(size=300))
    assert assert_no_false_negatives(PREFILTER_TYPES, cohort) > 50


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.integers(40, 130), st.floats(0, 0.4), st.floats(0, 0.98), st.integers(0, 3))
def test_no_false_negatives_in_small_cohorts(
    seed, sample_count, missing_rate, copy_probability, covariate_count
):
    options = {
        "frequency_range": (0.2, 0.5),
        "missing_rate": missing_rate,
        "copy_probability": copy_probability,
    }
    cohort = simulate_cohort(seed, 70, sample_count, covariate_count, "lognormal", **options)
    assert_no_false_negatives(PREFILTER_TYPES, cohort, "plink", thresholds=(0.03, 1e-3))


@pytest.mark.parametrize("prefilter_type", PREFILTER_TYPES)
@pytest.mark.parametrize(("trait_model", "covariate_count"), [("normal", 0), ("normal", 5), ("balanced", 0)])
def test_null_pairs_are_rejected(prefilter_type, trait_model, covariate_count):
    cohort = simulate_cohort(6, 400, 2000, covariate_count, trait_model, frequency_range=(0.1, 0.5))
    pairs = PairSet.from_variants(cohort.variants, 0)
    batch = find_all_candidates(prefilter_type, build_test(cohort, max_p=1e-4), pairs)
    assert 0 < len(batch.anchor_indices) < pairs.test_count / 500


@pytest.mark.parametrize("is_shared", [False, True])
def test_bound_is_valid_and_selective_with_mostly_missing_calls(is_shared):
    cohort = simulate_cohort(
        7, 100, 3000, frequency_range=(0.2, 0.5), missing_rate=0.0 if is_shared else 0.66
    )
    if is_shared:
        cohort.genotypes.calls[:, :2000] = MISSING
        cohort.trait[:2000] *= 2
    assert assert_no_false_negatives(PREFILTER_TYPES, cohort) > 100
    pairs = PairSet.from_variants(cohort.variants, 0)
    batch = find_all_candidates(BitPlanePrefilter, build_test(cohort, max_p=1e-5), pairs)
    assert len(batch.anchor_indices) < pairs.test_count / 10


@pytest.mark.parametrize(("covariate_count", "missing_rate"), [(0, 0.0), (5, 0.02)])
def test_outlier_pairs_are_rejected_only_for_robust_variance(covariate_count, missing_rate):
    options = {"frequency_range": (0.1, 0.5), "missing_rate": missing_rate}
    cohort = simulate_cohort(8, 150, 1000, covariate_count, "lognormal", **options)
    cohort.trait[:3] = np.array([20, 15, -10]) * cohort.trait.std()
    assert assert_no_false_negatives([ForcedLookupPrefilter], cohort) > 50
    pairs, robust_test = PairSet.from_variants(cohort.variants, 0), build_test(cohort, max_p=1e-3)
    classical_test = replace(robust_test, model=replace(robust_test.model, variance_estimator=CLASSICAL))
    robust_batch, classical_batch = (
        find_all_candidates(ForcedLookupPrefilter, test, pairs) for test in (robust_test, classical_test)
    )
    assert len(robust_batch.anchor_indices) < 0.75 * len(classical_batch.anchor_indices)
