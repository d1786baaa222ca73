"""The contract of `VariantScreen`, for every registered screen."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.fit import fit_background, fit_covariate_model
from gxg_cli.config.screen import SCREENS, ScreenConfig
from gxg_cli.data.cohort import ArrayGenotypes
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.data.schemas.base import VARIANT_LABEL_COLUMNS
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.runtime.resources import Resources
from gxg_cli.screens.screen import build_screen, load_screen_class
from tests.helpers.genotypes import draw_dosages, draw_genotypes

pytestmark = pytest.mark.parametrize("test", SCREENS)


def make_screen(cohort, test, mode=None, cache=NO_CACHE):
    config = ScreenConfig(test=test, interact="C1" if test == "interaction" else None)
    cohort = load_screen_class(test).prepare_cohort(cohort, config)
    background = (
        fit_background(cohort, mode, Resources(), cache=cache) if mode else fit_covariate_model(cohort)
    )
    return build_screen(cohort, background, config, cache)


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    calls = draw_genotypes(rng, 120, 200, missing_rate=0.02)
    return build_cohort_from_arrays(
        calls, rng.lognormal(size=200) + (calls[0] == 1), rng.normal(size=(200, 2))
    )


def test_columns_extend_common_schema(cohort, test):
    screen = make_screen(cohort, test)
    assert screen.schema.column_names[: len(SCREEN_SCHEMA.columns)] == SCREEN_SCHEMA.column_names
    for variant_count in (0, 3):
        rows = screen.test_variants(np.arange(variant_count))
        assert len(rows) == variant_count
        assert list(rows.schema.items()) == list(screen.schema.dtypes.items())[len(VARIANT_LABEL_COLUMNS) :]


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10**6),
    sample_count=st.integers(30, 80),
    missing_rate=st.sampled_from([0, 0.1, 0.7]),
    trait_type=st.sampled_from(["cauchy", "binary", "genotype"]),
    has_dosages=st.booleans(),
)
def test_row_is_finite_or_has_error_code_in_any_batch(
    test, seed, sample_count, missing_rate, trait_type, has_dosages
):
    rng = np.random.default_rng(seed)
    calls = draw_genotypes(rng, 40, sample_count, frequency_range=(0.02, 0.5), missing_rate=missing_rate)
    is_binary = trait_type == "binary" and test != "variance"
    calls[0] = np.arange(sample_count) % (2 if is_binary else 3)
    trait = rng.standard_cauchy(sample_count) if trait_type == "cauchy" else calls[0]
    values = draw_dosages(rng, calls) if has_dosages else calls
    cohort = build_cohort_from_arrays(values, trait, rng.normal(size=(sample_count, 1)), binary=is_binary)
    screen = pickle.loads(pickle.dumps(make_screen(cohort, test)))
    rows = screen.test_variants(np.arange(40))
    assert np.isfinite(rows.filter(ERRCODE=".").drop("D_LATENT", "ERRCODE").to_numpy()).all()
    assert rows.filter(pl.col("ERRCODE") != ".")["P"].is_nan().all()
    subset = rng.integers(40, size=5)
    assert_frame_equal(screen.test_variants(subset), rows[subset], rel_tol=1e-6)


@pytest.mark.parametrize("mode", ["none", "polygenic"])
def test_integer_dosages_give_rows_of_hard_calls(cohort, test, mode):
    calls = cohort.genotypes.calls
    dosage_cohort = replace(cohort, genotypes=ArrayGenotypes(calls, calls.astype(np.float32)))
    actual, expected = (
        make_screen(each, test, mode).test_variants(np.arange(120)) for each in (dosage_cohort, cohort)
    )
    assert_frame_equal(actual, expected, rel_tol=1e-7)


def test_rows_are_identical_alone_and_among_other_traits(cohort, test):
    cache, variant_indices = GenotypeCache(1 << 30), np.arange(120)
    for other in (
        cohort,
        replace(cohort, trait=np.log(cohort.trait)),
        replace(cohort, covariates=cohort.covariates**2),
    ):
        expected = make_screen(other, test, "auto").test_variants(variant_indices)
        assert make_screen(other, test, "auto", cache).test_variants(variant_indices).equals(expected)
