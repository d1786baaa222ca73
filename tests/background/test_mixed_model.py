"""The factored mixed model against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from gxg_cli.background import family_component
from gxg_cli.background.eigendecomposition import decompose_features
from gxg_cli.background.relationships import sketch_genotypes
from gxg_cli.background.reml import PolygenicCovariance, fit_polygenic_model
from gxg_cli.background.variant_model import EXACT_CHI2_THRESHOLD, fit_quantitative_variant_model
from gxg_cli.data.cohort import MISSING
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.stats.null_model import compute_orthonormal_basis
from tests.helpers.families import draw_polygenic_trait, draw_sibships


def compute_dense_relationships(calls):
    called = np.where(calls == MISSING, np.nan, calls)
    centered = np.nan_to_num(called - np.nanmean(called, axis=1, keepdims=True))
    matrix = centered.T @ centered
    return matrix / matrix.diagonal().mean()


def compute_dense_projection(covariance, design):
    inverse = np.linalg.inv(covariance)
    return inverse - inverse @ design @ np.linalg.solve(design.T @ inverse @ design, design.T @ inverse)


def compute_dense_deviance(covariance, design, trait):
    information = design.T @ np.linalg.solve(covariance, design)
    squares = trait @ compute_dense_projection(covariance, design) @ trait
    determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return determinants + (len(trait) - design.shape[1]) * np.log(squares)


@pytest.fixture(scope="module", params=[120, 700], ids=["fewer SNPs than samples", "more SNPs"])
def fitted_cohort(request):
    rng = np.random.default_rng(1)
    calls, _ = draw_sibships(request.param, 24, 10)
    covariates = rng.normal(size=(240, 2))
    trait = 50 + draw_polygenic_trait(calls, 0.5, rng) + covariates @ [1, -2]
    cohort = build_cohort_from_arrays(calls, trait, covariates)
    fit = fit_polygenic_model(trait, compute_orthonormal_basis(covariates), decompose_features(calls, 1))
    design = np.column_stack([np.ones(240), covariates])
    return cohort, fit, design, compute_dense_relationships(calls)


def test_reml_maximizes_dense_likelihood(fitted_cohort):
    cohort, fit, design, relationships = fitted_cohort
    best = optimize.minimize_scalar(
        lambda h2: compute_dense_deviance(h2 * relationships + (1 - h2) * np.eye(240), design, cohort.trait),
        bounds=(0, 0.99),
    )
    assert fit.heritability == pytest.approx(best.x, abs=2e-4)
    projection = compute_dense_projection(np.eye(240) + fit.covariance.ratio * relationships, design)
    np.testing.assert_allclose(fit.residuals, projection @ cohort.trait, atol=1e-4)


def test_leave_one_out_equals_refitting_without_the_sample(fitted_cohort):
    _, fit, _, relationships = fitted_cohort
    genetic = fit.covariance.ratio * relationships
    mean_shrinkage = (240 - np.trace(np.linalg.inv(np.eye(240) + genetic))) / 239
    genetic += mean_shrinkage / (1 - mean_shrinkage) / 240
    predictions = fit.predict_leave_one_out(thread_count=1)
    for sample in (0, 17, 239):
        others = np.arange(240) != sample
        weights = np.linalg.solve(np.eye(239) + genetic[others][:, others], genetic[others, sample])
        assert predictions[sample] == pytest.approx(weights @ fit.deviations[others], abs=1e-4)


def test_associated_variants_match_exact_gls(fitted_cohort):
    cohort, fit, design, relationships = fitted_cohort
    model = fit_quantitative_variant_model(
        fit, cohort.covariates, cohort.variants, cohort.genotypes, thread_count=1
    )
    variant_indices = np.arange(len(cohort.variants))
    calls = cohort.genotypes.read_hard_calls(variant_indices)
    classes = np.stack([calls == 1, calls == 2]).astype(float)
    centered = classes @ compute_dense_projection(np.eye(240), design)
    variance = model.null.residuals @ model.null.residuals / 237
    score = centered @ model.null.residuals / variance
    ols_information = np.einsum("asn,bsn->abs", centered, centered) / variance
    ones = np.ones(len(variant_indices))
    score, information = model.compute_gls_terms(
        cohort.genotypes, variant_indices, score, ols_information, variance * ones, ones
    )
    beta = (score[0] + 2 * score[1]) / np.einsum("a,abs,b->s", [1, 2], information, [1, 2])
    statistic = beta * (score[0] + 2 * score[1])

    projection = compute_dense_projection(np.eye(240) + fit.covariance.ratio * relationships, design)
    exact_beta = calls @ projection @ cohort.trait / ((calls @ projection) * calls).sum(axis=1)
    exact = (
        exact_beta * (calls @ projection @ cohort.trait) / (cohort.trait @ projection @ cohort.trait / 237)
    )
    is_associated = exact > 1.25 * EXACT_CHI2_THRESHOLD
    assert is_associated.any()
    np.testing.assert_allclose(beta[is_associated], exact_beta[is_associated], rtol=1e-3)
    np.testing.assert_allclose(statistic[is_associated], exact[is_associated], rtol=1e-3)
    assert np.corrcoef(statistic, exact)[0, 1] > 0.99


@given(st.integers(3, 40), st.integers(3, 40), st.floats(1e-6, 99), st.integers(0, 1000))
def test_whitening_is_the_symmetric_inverse_root(variant_count, sample_count, ratio, seed):
    calls = np.random.default_rng(seed).integers(3, size=(variant_count, sample_count), dtype=np.int8)
    calls[0, :2] = 0, 2
    root = PolygenicCovariance(decompose_features(calls, 1), ratio).whiten_columns(np.eye(sample_count))
    values, vectors = np.linalg.eigh(np.eye(sample_count) + ratio * compute_dense_relationships(calls))
    np.testing.assert_allclose(root, vectors / np.sqrt(values) @ vectors.T, atol=2e-4)


@pytest.mark.parametrize("shape", [(2100, 600), (600, 2100)])
def test_tiled_matrix_is_independent_of_thread_count(shape):
    calls = np.random.default_rng(0).integers(3, size=shape, dtype=np.int8)
    one, three = (decompose_features(calls, thread_count).build_matrix() for thread_count in (1, 3))
    assert one.tobytes() == three.tobytes()
    np.testing.assert_allclose(one, compute_dense_relationships(calls), atol=1e-4)


def test_relationships_impute_missing_calls_with_mean():
    calls, _ = draw_sibships(600, 10, 10)
    calls[np.random.default_rng(0).random(calls.shape) < 0.1] = MISSING
    cohort = build_cohort_from_arrays(calls, np.zeros(100))
    decomposition = decompose_features(
        sketch_genotypes(cohort.variants, cohort.genotypes, 600, thread_count=1), 1
    )
    np.testing.assert_allclose(decomposition.build_matrix(), compute_dense_relationships(calls), atol=2e-3)


def test_sketch_error_scales_with_feature_count():
    calls, family = draw_sibships(7900, 20, 5)
    cohort = build_cohort_from_arrays(calls, np.zeros(100))
    sketched = decompose_features(
        sketch_genotypes(cohort.variants, cohort.genotypes, 500, thread_count=2), 1
    ).build_matrix()
    error = sketched - compute_dense_relationships(calls)
    assert error.std() < 1.1 / np.sqrt(500)
    assert abs(error[family[:, None] == family].mean()) < 0.01


def test_variance_components_match_dense_minque(fitted_cohort):
    cohort, fit, design, relationships = fitted_cohort
    matrices = [np.eye(240), relationships, relationships**2]
    projection = compute_dense_projection(np.eye(240) + fit.covariance.ratio * relationships, design)
    traces = np.array([[np.sum(projection @ a @ projection * b) for a in matrices] for b in matrices])
    residuals = projection @ cohort.trait / np.sqrt(fit.variance)
    expected = np.linalg.solve(traces, [residuals @ matrix @ residuals for matrix in matrices])
    errors = np.sqrt(2 * np.linalg.inv(traces).diagonal())
    components, family_error = family_component._estimate_variance_components(
        fit, *(matrix.astype(np.float32).dot for matrix in matrices[1:])
    )
    assert (np.abs(components - expected) < 0.4 * errors).all()
    assert family_error == pytest.approx(errors[-1], rel=0.1)


def test_large_population_difference_matches_fixed_effect_fit():
    rng = np.random.default_rng(0)
    population = np.arange(600) % 2
    frequencies = rng.uniform(0.3, 0.7, (2000, 1)) + rng.uniform(-0.2, 0.2, (2000, 2))
    calls = rng.binomial(2, frequencies[:, population]).astype(np.int8)
    trait = 2.0 * population + rng.normal(size=600)
    decomposition = decompose_features(calls, 1)
    fit = fit_polygenic_model(trait, compute_orthonormal_basis(np.empty((600, 0))), decomposition)
    component = np.linalg.eigh(compute_dense_relationships(calls))[1][:, -1:]
    with_covariate = fit_polygenic_model(trait, compute_orthonormal_basis(component), decomposition)
    assert fit.covariance.fixed_effect_axes == (599,)
    np.testing.assert_allclose(fit.residuals, with_covariate.residuals, atol=5e-3)
    assert np.abs(fit.covariance.whiten_columns(component)).max() < 0.02 * np.abs(component).max()
