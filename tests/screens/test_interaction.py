"""The interaction screen against reference regressions, and under nulls that mislead the classical test."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

from gxg_cli.background.fit import fit_background
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.errors import ConfigurationError, GxgError
from gxg_cli.runtime.resources import Resources
from gxg_cli.screens.interaction import InteractionScreen
from gxg_cli.screens.interaction_covariates import find_covariate
from tests.helpers.families import draw_polygenic_trait, draw_sibships
from tests.helpers.genotypes import draw_dosages, draw_genotypes
from tests.screens.reference import iter_called_samples, run_screen

CONFIG = ScreenConfig(test="interaction", interact="C1")


def build_full_design(x, design, all_exposures):
    """Return x·e, then all other columns of the model. Column 1 of `design` is e."""
    e = design[:, 1]
    spline = [np.maximum(e - knot, 0) ** 2 for knot in np.quantile(all_exposures, [0.1, 0.37, 0.63, 0.9])]
    others = np.column_stack([design, x, x**2, design * e[:, None], *spline])
    vectors, singular_values, _ = np.linalg.svd(others, full_matrices=False)
    return np.column_stack([x * e, vectors[:, singular_values > 1e-9 * singular_values[0]]])


@pytest.mark.parametrize(
    ("is_exposure_binary", "missing_rate", "has_dosages"),
    [(False, 0, False), (True, 0, False), (False, 0, True), (False, 0.01, False), (True, 0.1, True)],
)
def test_quantitative_columns_match_robust_regression(is_exposure_binary, missing_rate, has_dosages):
    rng = np.random.default_rng(0)
    calls = draw_genotypes(rng, 12, 600, frequency_range=(0.1, 0.5), missing_rate=missing_rate)
    calls[1] = np.minimum(calls[1], 1)
    covariates = 5 + rng.normal(size=(600, 3)) + 0.3 * (calls[2] > 0)[:, None]
    exposure = covariates[:, 0] = covariates[:, 0] > 5 if is_exposure_binary else covariates[:, 0].copy()
    trait = covariates.sum(axis=1) + (calls[0] > 0) * exposure + rng.normal(size=600) * (1 + exposure)
    cohort = build_cohort_from_arrays(draw_dosages(rng, calls) if has_dosages else calls, trait, covariates)
    groups = exposure if is_exposure_binary else (stats.rankdata(exposure) - 1) // 200
    rows = run_screen(cohort, CONFIG).iter_rows(named=True)
    for (x, y, design, is_called), row in zip(iter_called_samples(cohort), rows, strict=True):
        full_design = build_full_design(x, design, covariates[:, 0])
        fit = sm.OLS(y, full_design).fit()
        sample_dfs = 1 - fit.get_influence().hat_matrix_diag
        variances = np.full(len(y), 1 / fit.scale)
        for labels in (np.rint(x).astype(int), groups[is_called].astype(int)):
            variances *= np.bincount(labels, fit.resid**2)[labels] / np.bincount(labels, sample_dfs)[labels]
        contrast = np.linalg.pinv(full_design)[0]
        hc3_variances = (fit.resid / np.maximum(sample_dfs, 1e-6)) ** 2
        expected_error = np.sqrt(
            max(contrast**2 @ terms for terms in (variances, hc3_variances, fit.scale + 0 * y))
        )
        assert row["BETA_INT"] == pytest.approx(fit.params[0], rel=1e-5)
        # The covariates' leverages are those of all samples.
        assert row["SE_INT"] == pytest.approx(expected_error, rel=1e-5 + missing_rate / 10)
        assert 10 ** -row["P"] == pytest.approx(
            2 * stats.t.sf(abs(row["BETA_INT"] / row["SE_INT"]), fit.df_resid)
        )


def test_binary_columns_match_score_test_or_firth_regression():
    rng = np.random.default_rng(0)
    calls, covariates = draw_genotypes(rng, 6, 500, frequency_range=(0.3, 0.5)), rng.normal(size=(500, 1))
    trait = rng.random(500) < special.expit(covariates[:, 0] * (calls[0] - 1))
    cohort = build_cohort_from_arrays(calls, trait, covariates, binary=True)
    rows, samples = run_screen(cohort, CONFIG).rows(named=True), list(iter_called_samples(cohort))
    design = build_full_design(*samples[0][::2], covariates[:, 0])
    design[:, 1:] *= 500**0.5

    def minimize_firth_deviance(first_free):
        def compute_deviance(coefficients):
            predictor = design[:, first_free:] @ coefficients
            mean = special.expit(predictor)
            penalty = np.linalg.slogdet((design.T * mean * (1 - mean)) @ design)[1]
            return 2 * np.logaddexp(0, (1 - 2 * trait) * predictor).sum() - penalty

        return optimize.minimize(compute_deviance, np.zeros(design.shape[1] - first_free))

    full, null = minimize_firth_deviance(0), minimize_firth_deviance(1)
    assert (rows[0]["BETA_INT"], rows[0]["STAT"]) == pytest.approx((full.x[0], null.fun - full.fun), rel=1e-4)
    for (x, y, covariate_design, _), row in zip(samples[1:], rows[1:], strict=True):
        expected = sm.GLM(
            y, build_full_design(x, covariate_design, covariates[:, 0]), sm.families.Binomial()
        ).fit()
        assert row["BETA_INT"] == pytest.approx(expected.params[0], abs=0.1 * expected.bse[0])
        assert row["SE_INT"] == pytest.approx(expected.bse[0], rel=0.05)


@pytest.mark.parametrize(
    "scenario", ["polygenic score", "variance", "threshold", "covariate product", "binary score"]
)
def test_misleading_null_is_calibrated(scenario):
    rng, statistics = np.random.default_rng(0), []
    for _ in range(20):
        calls = draw_genotypes(rng, 10, 2000, frequency_range=(0.1, 0.3))
        score = (calls - calls.mean(axis=1, keepdims=True)).sum(axis=0) / 1.8
        exposure, other, noise = rng.normal(size=(3, 2000))
        if scenario == "covariate product":
            other += 2 * score
            trait = exposure * other + noise
        else:
            exposure = score + 0.3 * exposure
            trait = {
                "polygenic score": exposure + exposure**2 + noise,
                "variance": noise * np.exp(exposure / 2),
                "threshold": 3 * (exposure > 0.5) + noise,
                "binary score": exposure**2 + rng.logistic(size=2000) > 1,
            }[scenario]
        cohort = build_cohort_from_arrays(
            calls, trait, np.column_stack([exposure, other]), scenario == "binary score"
        )
        statistics += run_screen(cohort, CONFIG).filter(ERRCODE=".")["STAT"].to_list()
    assert len(statistics) > 150 and 0.65 < np.mean(statistics) < 1.3


def test_mixed_model_matches_gls_and_is_calibrated_for_family_exposure():
    rng = np.random.default_rng(0)
    calls, families = draw_sibships(2000, 30, 20)
    exposure = rng.normal(size=30)[families] + 0.3 * rng.normal(size=600)
    trait = draw_polygenic_trait(calls[1:800], 0.7, rng) + calls[0] * (1 + 0.4 * exposure)
    cohort = build_cohort_from_arrays(calls, trait, exposure[:, None])
    background = fit_background(InteractionScreen.prepare_cohort(cohort, CONFIG), "polygenic", Resources())
    rows = run_screen(cohort, CONFIG, lambda _: background)
    assert run_screen(cohort, CONFIG)["STAT"][800:].mean() > 1.5
    assert 0.75 < rows["STAT"][800:].mean() < 1.1
    x, y, design, _ = next(iter_called_samples(cohort))
    whitened = background.variant_model.fit.covariance.whiten_columns(
        np.column_stack([y, build_full_design(x, design, exposure)])
    )
    expected = sm.OLS(whitened[:, 0], whitened[:, 1:]).fit()
    assert rows["BETA_INT"][0] == pytest.approx(expected.params[0], rel=1e-3)
    assert 0.999 < rows["SE_INT"][0] / expected.bse[0] < 1.15


def test_untestable_interactions_have_error_codes():
    rng = np.random.default_rng(0)
    calls, exposure = draw_genotypes(rng, 4, 200, frequency_range=(0.3, 0.5)), np.arange(200) % 2
    calls[0] = 0
    calls[1] *= exposure.astype(np.int8)
    calls[2] = np.arange(200) < 4
    rows = run_screen(build_cohort_from_arrays(calls, rng.normal(size=200), exposure[:, None]), CONFIG)
    assert rows["ERRCODE"].to_list() == ["CONST_GENOTYPE", "COLLINEAR", "FEW_EFFECTIVE", "."]
    assert rows["BETA_INT"][:3].is_nan().all()


def test_covariate_is_found_by_name_or_category():
    rng = np.random.default_rng(0)
    cohort = build_cohort_from_arrays(
        draw_genotypes(rng, 2, 20), rng.normal(size=20), rng.normal(size=(20, 4))
    )
    cohort = replace(cohort, covariate_names=["AGE", "SEX=M", "SITE=B", "SITE=C"])
    assert [find_covariate(cohort, name) for name in ("AGE", "SEX", "SITE=C")] == [0, 1, 3]
    for name, message in [
        ("SITE", "SITE has 3"),
        ("BMI", r"not among the covariates \(AGE"),
        ("AGE", "too many"),
    ]:
        with pytest.raises(GxgError, match=message):
            run_screen(cohort, replace(CONFIG, interact=name))


@pytest.mark.parametrize("arguments", [{"test": "interaction"}, {"interact": "AGE"}])
def test_interact_and_test_require_each_other(arguments):
    with pytest.raises(ConfigurationError, match="`interact`"):
        ScreenConfig(**arguments)
