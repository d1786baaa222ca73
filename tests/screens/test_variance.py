"""The variance screen against a reference regression, under the null, and on an interaction."""

import numpy as np
import pytest
import statsmodels.api as sm

from gxg_cli import Cohort, screen_variants
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.errors import GxgError
from tests.helpers.families import draw_polygenic_trait, draw_sibships
from tests.helpers.genotypes import draw_dosages, draw_genotypes
from tests.screens.reference import iter_called_samples, run_screen

CONFIG = ScreenConfig(test="variance")


@pytest.mark.parametrize(
    ("covariate_count", "missing_rate", "has_dosages"), [(0, 0, False), (3, 0.1, False), (3, 0.1, True)]
)
def test_effects_match_regression_of_deviations(covariate_count, missing_rate, has_dosages):
    rng = np.random.default_rng(0)
    calls = draw_genotypes(rng, 40, 300, frequency_range=(0.02, 0.5), missing_rate=missing_rate)
    covariates = rng.normal(size=(300, covariate_count)) + 0.3 * (calls[1] > 0)[:, None]
    trait = covariates.sum(axis=1) + (calls[2] > 0) + rng.normal(size=300) * (1 + (calls[0] > 0))
    cohort = build_cohort_from_arrays(draw_dosages(rng, calls) if has_dosages else calls, trait, covariates)
    residuals = sm.OLS(trait, np.column_stack([np.ones(300), covariates])).fit().resid
    bias = np.pi / 4 * np.abs(residuals - np.median(residuals)).mean()
    rows = run_screen(cohort, CONFIG).iter_rows(named=True)
    for (x, y, design, is_called), row in zip(iter_called_samples(cohort), rows, strict=True):
        deviations = residuals[is_called]
        for genotype in np.unique(np.rint(x)):
            in_class = np.rint(x) == genotype
            deviations[in_class] = np.abs(deviations[in_class] - np.median(deviations[in_class]))
            deviations[in_class] += bias / in_class.sum()
        expected = sm.OLS(deviations, np.column_stack([x, design])).fit()
        assert (row["BETA_VAR"], row["SE_VAR"]) == pytest.approx((expected.params[0], expected.bse[0]))
        assert row["BETA_MARGINAL"] == pytest.approx(sm.OLS(y, np.column_stack([x, design])).fit().params[0])
        if expected.pvalues[0] > 0.01:
            assert 10 ** -row["P"] == pytest.approx(expected.pvalues[0])


@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_rare_variants_are_calibrated(noise):
    rng = np.random.default_rng(0)
    calls = draw_genotypes(rng, 4000, 2000, frequency_range=(0.01, 0.05))
    cohorts = (build_cohort_from_arrays(calls, getattr(rng, noise)(size=2000)) for _ in range(6))
    neg_log10_p = np.concatenate([run_screen(cohort, CONFIG)["P"] for cohort in cohorts])
    assert 1 / 1.5 < np.mean(neg_log10_p > 2.5) / 10**-2.5 < 1.5


def test_mean_effects_are_not_variance_effects_under_skew():
    rng = np.random.default_rng(0)
    calls = draw_genotypes(rng, 1, 5000, frequency_range=(0.3, 0.3))
    row = run_screen(
        build_cohort_from_arrays(calls, np.take([0, 2, 1], calls[0]) + rng.lognormal(size=5000)), CONFIG
    )
    assert row["P_MARGINAL"][0] > 20 and row["P"][0] < 2


def test_default_background_corrects_heritable_variance_and_keeps_true_effect():
    rng = np.random.default_rng(0)
    calls, _ = draw_sibships(3000, 20, 40)
    scale = np.exp(0.5 * draw_polygenic_trait(calls[1:1000], 1, rng) + 0.5 * calls[0])
    cohort = Cohort.from_arrays(calls.T, rng.normal(size=800) * scale)
    uncorrected, corrected = (
        screen_variants(cohort, test="variance", background=mode).table["NEG_LOG10_P"]
        for mode in ("none", "auto")
    )
    assert screen_variants(cohort).summary["background"] == "none"
    assert uncorrected[1000:].mean() * np.log(10) > 1.3  # -ln P has mean 1.
    assert corrected[1000:].mean() * np.log(10) == pytest.approx(1, abs=0.1)
    assert corrected[0] > 4


@pytest.mark.parametrize("binary", [False, True])
def test_two_valued_trait_is_rejected(binary):
    cohort = build_cohort_from_arrays(np.arange(30)[None] % 3, np.arange(30) % 2, binary=binary)
    with pytest.raises(GxgError, match="only two values"):
        run_screen(cohort, CONFIG)
