"""The screens of the mean against reference implementations that fit one variant at a time."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import integrate, optimize, special, stats

from gxg_cli.background.fit import fit_background, fit_covariate_model
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.runtime.resources import Resources
from gxg_cli.screens.marginal import SADDLEPOINT_NEG_LOG10_P
from gxg_cli.screens.screen import compute_screen_statistics
from tests.helpers.genotypes import draw_dosages, draw_genotypes
from tests.screens.reference import iter_called_samples


def run_screen(cohort, test="latent"):
    variant_indices = np.arange(len(cohort.variants))
    return compute_screen_statistics(cohort.genotypes, fit_covariate_model(cohort), variant_indices, test)


def compute_curve(x, d):
    q = x.mean() / 2
    return x * (1 + d * (x - 2 * q) / (q * (1 - q)))


def project_out(column, design):
    return column - design @ np.linalg.lstsq(design, column)[0]


def integrate_latent_p(statistic, angle):
    """Return the probability that a normal vector's projection on the cone exceeds `statistic`."""
    outside = integrate.quad(
        lambda offset: np.exp(-statistic / 2 * np.tan(offset) ** 2), 0, (np.pi - angle) / 2, epsabs=1e-12
    )[0]
    return np.exp(-statistic / 2) * (angle + 2 * outside) / np.pi


def fit_latent_reference(x, y, design, root_weight=1.0):
    """Return β, D, the reduction in the sum of squares, θ and the contrast, from a numerical search for D."""
    y, max_d = project_out(y, design), x.mean() / 4

    def compute_contrast(d):
        return project_out(root_weight * compute_curve(x, d), design)

    def compute_reduction(d):
        return (compute_contrast(d) @ y) ** 2 / (compute_contrast(d) @ compute_contrast(d))

    if len(set(x)) == 2:
        d, angle = 0.0, 0.0
    else:
        grid = np.linspace(-max_d, max_d, 9)
        near = max(grid, key=compute_reduction)
        bounds = max(near - max_d / 4, -max_d), min(near + max_d / 4, max_d)
        inside = optimize.minimize_scalar(
            lambda d: -compute_reduction(d), bounds=bounds, options={"xatol": 1e-10}
        ).x
        d = max([-max_d, inside, max_d], key=compute_reduction)
        low, high = compute_contrast(-max_d), compute_contrast(max_d)
        angle = np.arccos(low @ high / np.linalg.norm(low) / np.linalg.norm(high))
    best = compute_contrast(d)
    return best @ y / (best @ best), d, compute_reduction(d), angle, best


@pytest.fixture(
    scope="module",
    params=[
        (0, 0.0, 300, False),
        (0, 0.1, 300, False),
        (3, 0.0, 100, False),
        (3, 0.1, 2300, False),
        (35, 0.01, 300, False),
        (0, 0.0, 300, True),
        (3, 0.1, 1100, True),
    ],
)
def cohort(request):
    covariate_count, missing_rate, sample_count, has_dosages = request.param
    rng = np.random.default_rng(1)
    calls = draw_genotypes(rng, 24, sample_count, frequency_range=(0.02, 0.5), missing_rate=missing_rate)
    calls[1] = np.minimum(calls[1], 1)
    calls[2] = np.where(calls[2] == 1, 2, calls[2])
    covariates = rng.normal(size=(sample_count, covariate_count)) + 0.3 * np.maximum(calls[3], 0)[:, None]
    trait = 50 + covariates.sum(axis=1) + rng.normal(size=sample_count) + 0.4 * (calls[0] == 1)
    if has_dosages:
        calls = np.vstack([calls[:3], draw_dosages(rng, calls[3:])])
    return build_cohort_from_arrays(calls, trait, covariates)


def test_quantitative_columns_equal_least_squares(cohort):
    tables = [run_screen(cohort, test).iter_rows(named=True) for test in ("latent", "marginal", "paper")]
    for (x, y, design, _), row, marginal, paper in zip(iter_called_samples(cohort), *tables, strict=True):
        ols = sm.OLS(y, np.column_stack([x, design])).fit()
        null_variance = sm.OLS(y, design).fit().scale
        beta, d, reduction, angle, _ = fit_latent_reference(x, y, design)
        assert (row["OBS_CT"], row["ERRCODE"]) == (len(x), ".")
        assert row["BETA_MARGINAL"] == pytest.approx(ols.params[0], rel=1e-7)
        assert row["SE_MARGINAL"] == pytest.approx(ols.bse[0], rel=1e-7)
        assert 10 ** -row["P_MARGINAL"] == pytest.approx(ols.pvalues[0], rel=1e-7)
        assert marginal["STAT"] == pytest.approx(ols.tvalues[0] ** 2, rel=1e-7)
        assert marginal["P"] == marginal["NEG_LOG10_P"] == row["P_MARGINAL"]
        assert row["BETA_LATENT"] == pytest.approx(beta, rel=1e-5)
        assert row["D_LATENT"] == pytest.approx(d if angle else np.nan, abs=1e-6, nan_ok=True)
        assert row["STAT"] == pytest.approx(reduction / null_variance, rel=1e-7)
        p = integrate_latent_p(reduction / null_variance, angle)
        if -np.log10(p) < SADDLEPOINT_NEG_LOG10_P:
            assert 10 ** -row["P"] == pytest.approx(p, rel=1e-6)
        q = x.mean() / 2
        v = 4 * d + q * (3 - q)
        t2 = len(x) * beta**2 * v**2 / ((v + (2 * q + 2 * d) ** 2) * (null_variance - beta**2 * v))
        assert paper["STAT"] == pytest.approx(t2, rel=1e-5)
        assert 10 ** -paper["P"] == pytest.approx(2 * stats.t.sf(paper["STAT"] ** 0.5, len(x) - 1))


@pytest.mark.parametrize(
    ("covariate_count", "missing_rate", "has_dosages"),
    [(0, 0.0, False), (0, 0.3, False), (3, 0.0, False), (3, 0.0, True)],
)
def test_binary_columns_equal_the_logistic_score_test(covariate_count, missing_rate, has_dosages):
    rng = np.random.default_rng(2)
    covariates = rng.normal(size=(500, covariate_count))
    trait = (rng.random(500) < special.expit(covariates.sum(axis=1) - 1)).astype(float)
    calls = draw_genotypes(rng, 16, 500, frequency_range=(0.02, 0.5))
    calls[rng.random(calls.shape) < missing_rate * (2 - 2 * trait)] = MISSING
    cohort = build_cohort_from_arrays(
        draw_dosages(rng, calls) if has_dosages else calls, trait, covariates, binary=True
    )
    for (x, y, design, _), row in zip(
        iter_called_samples(cohort), run_screen(cohort).iter_rows(named=True), strict=True
    ):
        null = sm.GLM(y, design, sm.families.Binomial()).fit(tol=1e-12)
        root = np.sqrt(null.mu * (1 - null.mu))
        beta, _, statistic, _, _ = fit_latent_reference(x, (y - null.mu) / root, design * root[:, None], root)
        assert row["STAT"] == pytest.approx(statistic, rel=1e-5)
        assert row["BETA_LATENT"] == pytest.approx(beta, rel=1e-5)
        marginal = null.score_test(exog_extra=x[:, None])
        assert (row["BETA_MARGINAL"] / row["SE_MARGINAL"]) ** 2 == pytest.approx(marginal[0][0], rel=1e-5)


def test_covariate_level_without_cases_has_no_influence():
    rng = np.random.default_rng(8)
    calls, age, is_retained = rng.binomial(2, 0.2, (300, 600)), rng.normal(size=600), np.arange(600) >= 50
    trait = (rng.random(600) < special.expit(age - 1)) & is_retained
    all_rows = run_screen(
        build_cohort_from_arrays(calls, trait, np.column_stack([age, is_retained]), binary=True)
    )
    retained_rows = run_screen(
        build_cohort_from_arrays(
            calls[:, is_retained], trait[is_retained], age[is_retained, None], binary=True
        )
    )
    for column, tolerance in [("BETA_MARGINAL", 1e-5), ("SE_MARGINAL", 1e-5), ("P_MARGINAL", 1e-2)]:
        np.testing.assert_allclose(all_rows[column], retained_rows[column], rtol=tolerance, atol=1e-7)


def test_calls_missing_mostly_in_controls_do_not_inflate_a_binary_screen():
    rng = np.random.default_rng(3)
    covariates = rng.normal(size=(2000, 2))
    trait = (rng.random(2000) < special.expit(covariates[:, 0] - 3)).astype(float)
    calls = draw_genotypes(rng, 2000, 2000)
    calls[rng.random(calls.shape) < 0.8 * (1 - trait)] = MISSING
    table = run_screen(build_cohort_from_arrays(calls, trait, covariates, binary=True))
    assert np.mean((table["BETA_MARGINAL"] / table["SE_MARGINAL"]).to_numpy() ** 2) == pytest.approx(
        1, abs=0.15
    )


def test_small_p_of_skewed_trait_matches_permutation_test():
    rng = np.random.default_rng(4)
    trait = rng.lognormal(size=1000)
    x = np.zeros(1000, dtype=np.int8)
    x[np.argsort(trait)[[-1, -2, -3, *range(100, 950, 50)]]] = 1
    row = run_screen(build_cohort_from_arrays(x[None], trait)).row(0, named=True)
    draws = np.sort(rng.integers(1000, size=(600_000, 20), dtype=np.int16), axis=1)
    sums = (trait - trait.mean())[draws[(np.diff(draws, axis=1) > 0).all(axis=1)]].sum(axis=1)
    permuted = -np.log10(np.mean(np.abs(sums) >= abs(x @ (trait - trait.mean()))))
    assert -stats.chi2.logsf(row["STAT"], 1) / np.log(10) > permuted + 1
    assert row["P"] == pytest.approx(permuted, abs=0.2)
    assert row["P_MARGINAL"] == pytest.approx(permuted, abs=0.2)


@pytest.mark.parametrize("kind", ["normal", "lognormal", "binary"])
def test_p_values_are_calibrated_for_rare_variants(kind):
    rng = np.random.default_rng(5)
    calls = rng.binomial(2, rng.uniform(0.01, 0.05, (8000, 1)), (8000, 1000)).astype(np.int8)
    draw = {"normal": rng.normal, "lognormal": rng.lognormal, "binary": lambda size: rng.random(size) < 0.05}
    cohorts = [
        build_cohort_from_arrays(calls, draw[kind](size=1000), binary=kind == "binary") for _ in range(8)
    ]
    table = pl.concat([run_screen(cohort) for cohort in cohorts])
    for column in ("P", "P_MARGINAL"):
        assert 1 / 1.5 < (table[column] > 3).mean() / 1e-3 < 1.5


@pytest.mark.parametrize("has_dosages", [False, True])
def test_associated_variants_of_relatives_match_gls(has_dosages):
    rng = np.random.default_rng(7)
    family = np.arange(400) // 10
    parents = draw_genotypes(rng, 60, 80, frequency_range=(0.2, 0.5)).reshape(60, 2, 40)
    calls = rng.binomial(1, parents[:, :, family] / 2).sum(axis=1)
    kinship = (np.eye(400) + (family[:, None] == family)) / 2
    trait = rng.multivariate_normal(np.zeros(400), kinship, method="cholesky") + rng.normal(size=400) / 2
    values = draw_dosages(rng, calls) if has_dosages else calls
    cohort = build_cohort_from_arrays(values, trait + 0.5 * values[:3].sum(axis=0))
    background = fit_background(cohort, "polygenic", Resources(), kinship.astype(np.float32))
    table = compute_screen_statistics(cohort.genotypes, background, np.arange(3))
    for (x, y, design, _), row in zip(iter_called_samples(cohort), table.iter_rows(named=True), strict=False):
        whitened = background.covariance.whiten_columns(np.column_stack([y, x, design]))
        gls = sm.OLS(whitened[:, 0], whitened[:, 1:]).fit()
        assert (row["BETA_MARGINAL"], row["SE_MARGINAL"]) == pytest.approx(
            (gls.params[0], gls.bse[0]), rel=1e-3
        )


def test_untestable_variants_have_error_codes():
    rng = np.random.default_rng(6)
    calls = draw_genotypes(rng, 8, 100, frequency_range=(0.3, 0.5))
    trait, covariate = rng.normal(size=100), calls[4].astype(float)
    trait[:20] = 1
    calls[0], calls[1], calls[2] = 0, 1, MISSING
    calls[3] = [0, 1, 2] + [MISSING] * 97
    calls[5, 20:] = MISSING
    calls[6, covariate != 0] = MISSING  # The covariate is constant in the rest, and is dropped.
    table = run_screen(build_cohort_from_arrays(calls, trait, covariate[:, None]))
    error_codes = ["CONST_GENOTYPE"] * 3 + ["TOO_FEW_SAMPLES", "COLLINEAR", "CONST_TRAIT"]
    assert table["ERRCODE"].to_list() == [*error_codes, ".", "."]
    assert np.isnan(table[:6].drop("OBS_CT", "ERRCODE").to_numpy()).all()
    reference = sm.OLS(trait[covariate == 0], sm.add_constant(calls[6, covariate == 0].astype(float))).fit()
    assert table["SE_MARGINAL"][6] == pytest.approx(reference.bse[1])


def test_paper_statistic_has_error_code_without_residual_variance():
    x = np.tile([0, 1, 1, 2], 25)
    row = run_screen(build_cohort_from_arrays(x[None], x + 0.01 * np.sin(np.arange(100))), "paper").row(
        0, named=True
    )
    assert row["ERRCODE"] == "NO_NOISE_LEFT"
    assert np.isnan(row["P"])
