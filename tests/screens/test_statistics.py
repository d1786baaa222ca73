"""Tests of tail probabilities, the null model and the latent model against reference implementations."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

from gxg_cli.errors import GxgError
from gxg_cli.screens.latent_model import compute_latent_curve, compute_latent_neg_log10_p
from gxg_cli.screens.tails import compute_cone_neg_log10_p, compute_t_squared_neg_log10_p
from gxg_cli.stats.null_model import fit_null_model
from gxg_cli.stats.saddlepoint import compute_saddlepoint_neg_log10_p
from gxg_cli.stats.tails import (
    compute_chi2_neg_log10_p,
    compute_f_neg_log10_p,
    compute_normal_neg_log10_p,
    compute_t_neg_log10_p,
)


def integrate_tail(log_density, start):
    """Return -log10 of a density's integral above `start`, rescaling the variable by the decay length."""
    log_start_density = log_density(start)
    decay_length = 1e-4 * start / (log_start_density - log_density(start * (1 + 1e-4)))
    area = integrate.quad(
        lambda u: np.exp(log_density(start + decay_length * u) - log_start_density), 0, np.inf
    )[0]
    return -(log_start_density + np.log(decay_length * area)) / np.log(10)


@pytest.mark.parametrize("statistic", [3, 12, 37, 60, 400])
def test_tail_probabilities_match_integrated_densities(statistic):
    def make_two_sided_expectation(log_density):
        return pytest.approx(integrate_tail(log_density, statistic) - np.log10(2), abs=1e-6)

    assert compute_normal_neg_log10_p(-statistic) == make_two_sided_expectation(stats.norm.logpdf)
    for df in (5, 1810, 500_000):
        assert compute_t_neg_log10_p(-statistic, df) == make_two_sided_expectation(stats.t(df).logpdf)
        expected = integrate_tail(stats.f(4, df).logpdf, statistic**2)
        assert compute_f_neg_log10_p(statistic**2, 4, df) == pytest.approx(expected, abs=1e-6)
    for df in (1, 2, 3, 4, 7):
        expected = integrate_tail(stats.chi2(df).logpdf, statistic**2)
        assert compute_chi2_neg_log10_p(statistic**2, df) == pytest.approx(expected, abs=1e-6)


def test_tail_probabilities_propagate_nan_and_are_finite_at_extremes():
    values = np.array([np.nan, 0, 1e12])
    for p in (
        compute_normal_neg_log10_p(values),
        compute_t_neg_log10_p(values, 30),
        compute_chi2_neg_log10_p(values, 3),
    ):
        assert np.isnan(p[0])
        assert p[1] == 0
        assert 300 < p[2] < np.inf


@pytest.mark.parametrize("binary", [False, True])
def test_null_model_matches_statsmodels(binary):
    rng = np.random.default_rng(1)
    covariates = rng.normal(size=(400, 3))
    trait = covariates.sum(axis=1) + rng.logistic(size=400)
    trait = (trait > 2).astype(float) if binary else trait + 1e6
    family = sm.families.Binomial() if binary else sm.families.Gaussian()
    expected = sm.GLM(trait, sm.add_constant(covariates), family).fit(tol=1e-12)
    null_model = fit_null_model(trait, covariates * [1e-6, 1, 1e6] + [0, 2020, 0], binary)
    np.testing.assert_allclose(null_model.residuals, expected.resid_response, atol=1e-7)
    np.testing.assert_allclose(null_model.linear_predictor, expected.predict(which="linear"), atol=1e-6)
    np.testing.assert_allclose(null_model.weights, family.variance(expected.mu), atol=1e-7)
    np.testing.assert_allclose(null_model.basis.T @ null_model.basis, np.eye(4), atol=1e-10)


def test_fit_null_model_raises_on_complete_separation():
    covariate = np.linspace(-1, 1, 100)
    with pytest.raises(GxgError, match="separate cases from controls"):
        fit_null_model((covariate > 0).astype(float), covariate[:, None], binary=True)


@given(q=st.floats(0.01, 0.5), relative_d=st.floats(-1, 1))
def test_latent_curve_matches_haplotype_enumeration(q, relative_d):
    d = relative_d * q / 2
    haplotypes = {(1, 1): q / 2 + d, (1, 0): q / 2 - d, (0, 1): (1 - q) / 2 - d, (0, 0): (1 - q) / 2 + d}
    weighted_sums, probabilities = np.zeros(3), np.zeros(3)
    for (first_haplotype, first_frequency), (second_haplotype, second_frequency) in itertools.product(
        haplotypes.items(), repeat=2
    ):
        x, z = np.add(first_haplotype, second_haplotype)
        weighted_sums[x] += first_frequency * second_frequency * x * z
        probabilities[x] += first_frequency * second_frequency
    np.testing.assert_allclose(compute_latent_curve(q, d), weighted_sums / probabilities, atol=1e-9)


@pytest.mark.parametrize("statistic", [0.5, 30, 999, 1001, 50_000])
@pytest.mark.parametrize("angle", [0, 0.3, 2, 3.1, np.pi])
def test_latent_p_value_matches_angular_integral(statistic, angle):
    max_offset = min((np.pi - angle) / 2, 12 / np.sqrt(statistic))
    outside_integral = integrate.quad(
        lambda offset: np.exp(-statistic / 2 * np.tan(offset) ** 2), 0, max_offset
    )[0]
    expected = (statistic / 2 - np.log((angle + 2 * outside_integral) / np.pi)) / np.log(10)
    assert compute_latent_neg_log10_p(np.array([statistic], float), np.array([angle])) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("case_count", [7, 10, 20])
def test_saddlepoint_approximates_skewed_binomial_tail(case_count):
    trial_count, probability = 40, 0.05
    sd = np.sqrt(trial_count * probability * (1 - probability))
    z = np.array([(case_count - trial_count * probability) / sd])
    values = np.array([[[-probability, 1 - probability]]]) / sd
    actual = compute_saddlepoint_neg_log10_p(
        z, np.array([[trial_count]]), np.array([[[1 - probability, probability]]]), values
    )
    inclusive_tail, exclusive_tail = -np.log10(
        stats.binom.sf([case_count - 1, case_count], trial_count, probability)
    )
    assert inclusive_tail < actual[0] < inclusive_tail + (exclusive_tail - inclusive_tail) / 2


def test_saddlepoint_without_discrete_terms_matches_normal_tail():
    z = np.array([-2.0, 5.0, 50.0])
    actual = compute_saddlepoint_neg_log10_p(z, np.ones((3, 1)), np.ones((3, 1, 1)), np.zeros((3, 1, 1)))
    np.testing.assert_allclose(actual, -(special.log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10))


def test_saddlepoint_converges_with_dominant_outlier():
    probabilities, contrasts = np.array([82, 16, 1]) / 99, np.array([-1, 4.3, 13.2])
    term_counts = np.array([34, 28, 7, 8, 2, 5, 3, 2, 3, 3, 2, 1, 1])
    residuals = np.array([-95, -85, -67, -52, -29, -11, 7, 40, 67, 93, 115, 199, 5619.0])
    values = np.outer(residuals, contrasts)
    values *= np.sqrt(0.99 / (term_counts @ values**2 @ probabilities))

    def compute_reference_tail(z, values):
        def compute_cumulant_derivatives(t):
            weights = special.softmax(t * values + np.log(probabilities), axis=1)
            mean = (weights * values).sum(axis=1)
            return term_counts @ mean + 0.01 * t, term_counts @ (
                (weights * values**2).sum(axis=1) - mean**2
            ) + 0.01

        t = optimize.brentq(lambda t: compute_cumulant_derivatives(t)[0] - z, 0, 1e4)
        cumulant = term_counts @ special.logsumexp(t * values, axis=1, b=probabilities) + 0.01 * t**2 / 2
        w = np.sqrt(2 * (t * z - cumulant))
        return special.ndtr(-w - np.log(t * np.sqrt(compute_cumulant_derivatives(t)[1]) / w) / w)

    z = np.linspace(2, 6, 20_000)
    actual = compute_saddlepoint_neg_log10_p(
        z,
        *(
            np.repeat([array], len(z), 0)
            for array in (term_counts, [probabilities] * len(term_counts), values)
        ),
    )
    expected = [
        -np.log10(compute_reference_tail(statistic, values) + compute_reference_tail(statistic, -values))
        for statistic in z[::1000]
    ]
    np.testing.assert_allclose(actual[::1000], expected, rtol=1e-5)
    assert np.abs(np.diff(actual)).max() < 0.01


def test_fast_tail_probabilities_match_scipy():
    rng = np.random.default_rng(0)
    statistic = np.concatenate([[0, 0, 1e-9, 12, 12, 2000, np.nan], rng.uniform(0, 15, 5000)])
    angle = np.concatenate([[0, 1, 1, 1e-9, np.pi, 1, 1], rng.uniform(0, np.pi, 5000)])
    df = np.rint(10 ** rng.uniform(1, 4, len(statistic)))
    for actual, expected in [
        (compute_cone_neg_log10_p(statistic, angle), compute_latent_neg_log10_p(statistic, angle)),
        (compute_t_squared_neg_log10_p(statistic, df), compute_f_neg_log10_p(statistic, 1, df)),
    ]:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)
