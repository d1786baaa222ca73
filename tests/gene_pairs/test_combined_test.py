from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.gene_pairs import main_effects
from gxg_cli.stats.p_value_combination import count_effective_tests
from gxg_cli.stats.quadratic_form import compute_quadratic_form_neg_log10_p
from tests.helpers.genes import (
    DenseCovariance,
    build_test,
    compute_burden,
    compute_explicit_components,
    compute_pair_tests,
    draw_gene,
    fit_genes,
    get_term_row,
    impute_calls,
    make_cohort,
)
from tests.helpers.genotypes import draw_dosages

SAMPLE_COUNT = 500


def compute_reference_z(residuals, features, design, is_binary=False):
    """Return robust z scores and residualized features, from whitened columns."""
    basis = np.linalg.svd(design, full_matrices=False)[0][:, : np.linalg.matrix_rank(design, 1e-6)]
    e, w = (values - basis @ (basis.T @ values) for values in (residuals, features))
    w /= np.linalg.norm(w, axis=0)
    classical = 1 if is_binary else e @ e / (len(e) - basis.shape[1])
    sandwich = np.square(e / (1 - np.square(basis).sum(axis=1))) @ np.square(w)
    return e @ w / np.sqrt(np.maximum(classical, sandwich)), w


def convert_z(z):
    return -np.log10(2 * stats.norm.sf(abs(z)))


def multiply_rows(first, second):
    return (first[:, None] * second).reshape(-1, first.shape[1]).T


def compute_reference_components(genes, whiten, residuals, covariates, is_binary=False):
    """Return -log10 P of the variance component and the best SNP pair, if every SNP is a tag."""
    centered = [stats.zscore(impute_calls(calls), axis=1) for calls in genes]
    design = whiten(np.column_stack([np.ones(SAMPLE_COUNT), covariates, *(rows.T for rows in centered)]))
    components, weights, effective_count = [], [], 1
    for calls, rows in zip(genes, centered, strict=True):
        scores, fractions = compute_explicit_components(calls)
        count = 1 + np.searchsorted(np.cumsum(fractions), 0.9)
        components.append(scores[:count])
        weights.append(np.sqrt(fractions[:count]))
        effective_count *= count_effective_tests(np.abs(np.tril(np.corrcoef(rows), -1)).max(axis=1), 5)
    z, w = compute_reference_z(residuals, whiten(multiply_rows(*components)), design, is_binary)
    weights = np.outer(*weights).ravel()
    eigenvalues = np.linalg.eigvalsh((w * np.sqrt(weights)).T @ (w * np.sqrt(weights)))
    (variance_component,) = compute_quadratic_form_neg_log10_p(np.array([weights @ z**2]), eigenvalues[None])
    pair_z = compute_reference_z(residuals, whiten(multiply_rows(*centered)), design, is_binary)[0]
    return variance_component, -np.log10(-np.expm1(-effective_count * 10 ** -convert_z(pair_z).max()))


@pytest.fixture
def simulated_pair(monkeypatch):
    """Two genes with an interacting SNP pair, covariates, and the trait's mean; no forward selection."""
    monkeypatch.setattr(main_effects, "SELECTION_ALPHA", 1e-300)
    rng = np.random.default_rng(1)
    genes = [draw_gene(rng, size, SAMPLE_COUNT, missing=missing) for size, missing in ((5, 0), (6, 0.05))]
    covariates = rng.normal(size=(SAMPLE_COUNT, 2)) + 0.3 * genes[0][:2].T
    product = stats.zscore(genes[0][1]) * stats.zscore(genes[1][3].clip(0))
    return rng, genes, covariates, covariates[:, 0] + 0.4 * product


@pytest.mark.parametrize("variant", ["hard calls", "dosages", "polygenic"])
def test_components_match_least_squares(simulated_pair, variant):
    rng, genes, covariates, mean = simulated_pair
    trait = 170 + 9 * (mean + rng.normal(size=SAMPLE_COUNT) * (1 + 0.5 * genes[0][0]))
    if variant == "dosages":
        genes = [np.where(calls < 0, np.float32(-9), draw_dosages(rng, calls.clip(0))) for calls in genes]
    cohort, variant_indices = make_cohort(genes, trait, covariates)
    background, root = fit_covariate_model(cohort), np.eye(SAMPLE_COUNT)
    if variant == "polygenic":
        values, vectors = np.linalg.eigh(root + np.kron(np.eye(SAMPLE_COUNT // 5), np.ones((5, 5))))
        root = vectors / np.sqrt(values) @ vectors.T
        background = replace(background, is_polygenic=True, covariance=DenseCovariance(root))
    row = compute_pair_tests(cohort, variant_indices, background).row(0, named=True)
    expected = compute_reference_components(genes, lambda columns: root @ columns, root @ trait, covariates)
    assert (row["P_VARCOMP"], row["P_SNP_PAIR"]) == pytest.approx(expected, rel=1e-3)
    assert np.isnan(row["P_SCORE"])
    assert row["P"] == pytest.approx(
        -np.log10(stats.cauchy.sf(stats.cauchy.isf(10 ** -np.array(expected)).mean())), rel=1e-3
    )


def test_binary_components_match_logistic_score_test(simulated_pair):
    rng, genes, covariates, mean = simulated_pair
    trait = (rng.random(SAMPLE_COUNT) < special.expit(2 * mean - 0.5)).astype(float)
    row = compute_pair_tests(*make_cohort(genes, trait, covariates, binary=True)).row(0, named=True)
    design = np.column_stack([np.ones(SAMPLE_COUNT), covariates, *(impute_calls(calls).T for calls in genes)])
    means = sm.GLM(trait, design, sm.families.Binomial()).fit().fittedvalues
    root = np.sqrt(means * (1 - means))
    expected = compute_reference_components(
        genes, lambda columns: root[:, None] * columns, (trait - means) / root, covariates, True
    )
    assert (row["P_VARCOMP"], row["P_SNP_PAIR"]) == pytest.approx(expected, rel=3e-3)


def test_score_component_matches_ridge_regression(simulated_pair):
    rng, genes, _, _ = simulated_pair
    first, second = (compute_burden(impute_calls(calls)) for calls in genes)
    trait = 0.5 * (first + second) + 0.2 * first * second + rng.normal(size=SAMPLE_COUNT)
    scores, centered_trait = [], trait - trait.mean()
    for calls in genes:
        x = stats.zscore(impute_calls(calls), axis=1).T
        hat = x @ np.linalg.solve(x.T @ x + 100 * len(calls) * np.eye(len(calls)), x.T)
        scores.append(
            stats.zscore(hat @ centered_trait - np.diag(hat) * sm.OLS(centered_trait, x).fit().resid)
        )
    design = np.column_stack([np.ones(SAMPLE_COUNT), *(impute_calls(calls).T for calls in genes)])
    (z,), _ = compute_reference_z(trait, (scores[0] * scores[1])[:, None], design)
    assert compute_pair_tests(*make_cohort(genes, trait))["P_SCORE"].item() == pytest.approx(
        convert_z(z), rel=1e-3
    )


def test_gene_p_matches_least_squares(simulated_pair):
    rng, genes, covariates, mean = simulated_pair
    trait = mean + 0.4 * genes[0][4] + rng.normal(size=SAMPLE_COUNT)
    feature, design = compute_explicit_components(genes[0])[0][:1].T, sm.add_constant(covariates)
    (z,), _ = compute_reference_z(trait, feature, design)
    assert get_term_row(fit_genes(genes, trait, covariates=covariates), "G0")["P"] == pytest.approx(
        convert_z(z), rel=1e-3
    )


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("variant_count", "sample_count", "ld"), [(10, 600, 0.9), (10, 600, 0.0), (70, 200, 0.0)]
)
def test_p_is_calibrated_with_additive_and_dominance_effects(binary, variant_count, sample_count, ld):
    rng = np.random.default_rng(3)
    neg_log10_p = []
    for _ in range(6 if variant_count == 10 else 2):
        genes = [draw_gene(rng, variant_count, sample_count, ld) for _ in range(10)]
        mean = 0.6 * sum(compute_burden(calls) + compute_burden(calls == 1) for calls in genes[:3])
        trait = (
            rng.random(sample_count) < special.expit(mean - 1)
            if binary
            else mean + rng.normal(size=sample_count)
        )
        neg_log10_p.append(compute_pair_tests(*make_cohort(genes, trait, binary=binary))["P"].to_numpy())
    p = 10 ** -np.concatenate(neg_log10_p)
    assert stats.binom.sf(np.sum(p < 0.05) - 1, len(p), 0.05) > 0.001
    assert p.min() > 0.001 / len(p)


def test_main_effects_of_other_genes_are_subtracted():
    rng = np.random.default_rng(4)
    genes = [draw_gene(rng, 4, 1000) for _ in range(5)]
    first, second, *others = map(compute_burden, genes)
    trait = 0.25 * first * second + rng.normal(size=1000)
    cohort, variant_indices = make_cohort(genes, trait + 3 * sum(others))
    assert set(build_test(cohort, variant_indices)[1].main_effects.chromosome_effects) == {2, 3, 4}
    baseline = compute_pair_tests(*make_cohort(genes, trait))["P"][0]
    assert compute_pair_tests(cohort, variant_indices)["P"][0] > 0.85 * baseline > 5


def test_pair_with_two_joint_carriers_and_outlier_is_untestable():
    rng = np.random.default_rng(4)
    genes = [np.zeros((1, 1000), np.int8) for _ in range(2)]
    genes[0][0, :30], genes[1][0, 28:60] = 1, 1
    trait = rng.normal(size=1000)
    trait[28] = 12
    assert np.isnan(compute_pair_tests(*make_cohort(genes, trait))["P"].item())
