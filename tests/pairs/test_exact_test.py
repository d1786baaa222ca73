"""The exact pair tests, against reference implementations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.models import PAIR_MODELS
from gxg_cli.stats.fit_result import COLLINEAR, FEW_EFFECTIVE, FEW_JOINT, TESTED
from tests.helpers import pair_reference as reference


def fit_all_pairs(cohort, test="conditional", min_joint=10, curves=None):
    first, second = np.triu_indices(len(cohort.variants), 1)
    background = fit_covariate_model(cohort)
    return PairTest(cohort.genotypes, background, PAIR_MODELS[test], min_joint, 1.0, curves)(first, second)


def assert_matches(rows, test, fit_reference, min_row_count):
    rows = rows.filter(outcome=TESTED)
    assert len(rows) >= min_row_count
    for row in rows.iter_rows(named=True):
        effect, error, p = fit_reference(row["first"], row["second"])
        assert 10 ** -row["NEG_LOG10_P"] == pytest.approx(p, rel=1e-5)
        if test != "genotypic":
            assert row["BETA_INT"] == pytest.approx(effect, rel=1e-5, abs=1e-5 * error)
            assert row["SE"] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize("test", ["conditional", "genotypic", "plink", "paper"])
@pytest.mark.parametrize(
    ("covariate_count", "missing_rate", "r2"), [(0, 0.0, None), (3, 0.08, None), (3, 0.08, 0.8)]
)
def test_linear_fit_matches_reference(test, covariate_count, missing_rate, r2):
    cohort = reference.draw_cohort(
        1, 8, 500, covariate_count, "lognormal", r2, missing_rate=missing_rate, copy_probability=0.4
    )
    curves = np.random.default_rng(2).normal(size=(8, 3))
    rows = fit_all_pairs(cohort, test, curves=curves if test == "paper" else None)
    assert_matches(rows, test, lambda a, b: reference.fit_linear(cohort, a, b, test, curves[a]), 15)


@pytest.mark.parametrize(
    ("test", "trait"),
    [
        ("conditional", "balanced"),
        ("conditional", "unbalanced"),
        ("genotypic", "unbalanced"),
        ("plink", "balanced"),
    ],
)
@pytest.mark.parametrize(
    ("covariate_count", "missing_rate", "r2"), [(0, 0.0, None), (2, 0.08, None), (0, 0.08, 0.8)]
)
def test_logistic_fit_matches_reference(test, trait, covariate_count, missing_rate, r2):
    cohort = reference.draw_cohort(
        3, 5, 400, covariate_count, trait, r2, missing_rate=missing_rate, frequency_range=(0.1, 0.5)
    )
    assert_matches(
        fit_all_pairs(cohort, test), test, lambda a, b: reference.fit_logistic(cohort, a, b, test), 7
    )


@pytest.mark.parametrize("r2", [None, 0.7])
def test_counts_and_r2_use_jointly_called_samples(r2):
    cohort = reference.draw_cohort(
        4, 2, 300, r2=r2, missing_rate=0.1, copy_probability=0.5, frequency_range=(0.3, 0.5)
    )
    values = cohort.genotypes.read_dosages(np.arange(2))
    x, z = values[:, (values >= 0).all(axis=0)]
    row = fit_all_pairs(cohort).row(0, named=True)
    assert (row["OBS_CT"], row["JOINT_CT"]) == (len(x), ((x > 0.5) & (z > 0.5)).sum())
    assert row["R2"] == pytest.approx(np.corrcoef(x, z)[0, 1] ** 2)


@pytest.mark.parametrize("test_name", ["conditional", "genotypic", "plink"])
@pytest.mark.parametrize(
    ("trait_type", "covariate_count", "r2"),
    [("balanced", 0, None), ("unbalanced", 2, None), ("balanced", 2, 0.8), ("lognormal", 2, 0.8)],
)
def test_threshold_rejects_most_null_pairs_and_no_significant_pair(
    test_name, trait_type, covariate_count, r2
):
    cohort = reference.draw_cohort(
        7, 30, 800, covariate_count, trait_type, r2, missing_rate=0.2, frequency_range=(0.2, 0.5)
    )
    test = PairTest(cohort.genotypes, fit_covariate_model(cohort), PAIR_MODELS[test_name])
    rows, bounded_rows = (replace(test, max_p=max_p)(*np.triu_indices(30, 1)) for max_p in (1.0, 0.05))
    is_significant = rows["NEG_LOG10_P"].fill_nan(0) > -np.log10(0.05)
    assert is_significant.any()
    assert bounded_rows.filter(is_significant).equals(rows.filter(is_significant))
    assert (bounded_rows["outcome"] == TESTED).mean() < 0.4


def test_outlier_among_two_joint_carriers_is_untestable():
    rng = np.random.default_rng(5)
    calls = np.zeros((2, 2000), dtype=np.int8)
    calls[0, :60] = calls[1, 58:118] = 1
    trait = rng.normal(size=2000)
    trait[58] = 30
    cohort = build_cohort_from_arrays(calls, trait)
    assert fit_all_pairs(cohort, "plink", min_joint=0)["NEG_LOG10_P"][0] > 20
    assert fit_all_pairs(cohort)["outcome"][0] == FEW_JOINT
    assert fit_all_pairs(cohort, min_joint=0)["outcome"][0] == FEW_EFFECTIVE


@pytest.mark.parametrize("trait", ["normal", "balanced"])
def test_duplicate_variants_are_collinear(trait):
    cohort = reference.draw_cohort(6, 2, 300, 1, trait, frequency_range=(0.3, 0.5))
    cohort.genotypes.calls[1] = cohort.genotypes.calls[0]
    assert fit_all_pairs(cohort)["outcome"][0] == COLLINEAR


@given(
    st.integers(0, 10_000),
    st.floats(1e-6, 1e6),
    st.floats(-1e3, 1e3),
    st.sampled_from(["conditional", "genotypic"]),
)
def test_p_is_invariant_to_units_variant_order_and_main_effects(seed, unit, origin, test):
    cohort = reference.draw_cohort(seed, 2, 300, 1, frequency_range=(0.25, 0.5))
    calls = cohort.genotypes.calls
    trait = (cohort.trait + origin + 2.0 * (calls[0] == 1) - calls[1]) * unit
    changed = build_cohort_from_arrays(calls[::-1], trait, cohort.covariates)
    assert fit_all_pairs(changed, test)["NEG_LOG10_P"][0] == pytest.approx(
        fit_all_pairs(cohort, test)["NEG_LOG10_P"][0], abs=1e-6
    )
