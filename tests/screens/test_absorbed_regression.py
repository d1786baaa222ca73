"""The screen beside a covariate with many levels, against the one with its indicator columns."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.screens.absorbed_regression import AbsorbedRegression
from gxg_cli.screens.screen import build_screen, compute_screen_statistics
from tests.helpers.genotypes import draw_genotypes

SAMPLE_COUNT, LEVEL_COUNT, VARIANT_COUNT = 1500, 40, 30


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("has_dosages", [False, True])
@pytest.mark.parametrize("has_other_covariates", [False, True])
def test_rows_match_screen_with_indicator_columns(is_binary, has_dosages, has_other_covariates):
    rng = np.random.default_rng(1)
    levels, is_smoker = rng.integers(0, LEVEL_COUNT, SAMPLE_COUNT), rng.random(SAMPLE_COUNT) < 0.2
    values = draw_genotypes(rng, VARIANT_COUNT, SAMPLE_COUNT, frequency_range=(0.1, 0.5), missing_rate=0.05)
    values[0], values[1, levels < 5], values[2, is_smoker] = levels % 3, MISSING, MISSING
    trait = rng.lognormal(size=SAMPLE_COUNT) + levels % 3 / 3 + 0.2 * (values[1:8] == 1).sum(axis=0)
    if has_dosages:
        values = np.where(values == MISSING, np.nan, 0.9 * values + 0.1 * rng.random(values.shape))
    covariates = np.eye(LEVEL_COUNT)[levels, 1:]
    if has_other_covariates:
        covariates = np.column_stack([rng.normal(size=SAMPLE_COUNT) + levels, covariates, is_smoker])
    cohort = build_cohort_from_arrays(
        values, 1.0 * (trait > 2) if is_binary else trait, covariates, is_binary
    )
    background, indices = fit_covariate_model(cohort), np.arange(VARIANT_COUNT)

    screen = build_screen(cohort, background, ScreenConfig())

    assert isinstance(screen.regression, AbsorbedRegression)
    expected = compute_screen_statistics(cohort.genotypes, background, indices)
    assert expected["NEG_LOG10_P"].drop_nans().max() > 2  # The saddlepoint needs the coefficients.
    assert_frame_equal(screen.test_variants(indices), expected, rel_tol=1e-6)
