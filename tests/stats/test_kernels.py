"""The shared numerical kernels against NumPy, at sizes on both sides of their vector and block widths."""

import numpy as np
import pytest

from gxg_cli.data.cohort import MISSING
from gxg_cli.stats.cholesky import factor_cholesky
from gxg_cli.stats.class_summer import ClassSummer
from gxg_cli.stats.design_matrix import (
    combine_columns,
    compute_weighted_gram,
    multiply_columns,
    orthonormalize_columns,
)
from gxg_cli.stats.gram_schmidt import orthonormalize_rows
from gxg_cli.stats.logistic_fit import evaluate_likelihood
from gxg_cli.stats.radix_sort import compute_sort_order
from tests.helpers.genotypes import draw_genotypes

SHAPES = [(1, 1), (2, 3), (5, 7), (4, 16), (7, 513), (13, 1030)]


@pytest.mark.parametrize(("sample_count", "column_count"), [(5, 1), (64, 32), (385, 9), (851, 70)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_class_sums_match_matrix_products(sample_count, column_count, dtype, tolerance):
    rng = np.random.default_rng(1)
    calls = draw_genotypes(rng, 70, sample_count, missing_rate=0.2)
    calls[0] = 1
    values, genotypes = rng.normal(size=(column_count, sample_count)), (1, 2, MISSING)
    expected = np.stack([(calls == genotype) @ values.T for genotype in genotypes], axis=1)
    sums = ClassSummer(values, genotypes, dtype).compute_sums(calls)
    np.testing.assert_allclose(sums, expected, atol=tolerance)


@pytest.mark.parametrize(("column_count", "sample_count"), [(3, 0), *SHAPES])
def test_gram_matrix_fills_only_the_lower_triangle(column_count, sample_count):
    rng = np.random.default_rng(2)
    design, weights = rng.normal(size=(column_count + 2, sample_count)), rng.random(sample_count)
    gram, expected = np.full((2, column_count + 1, column_count + 1), np.nan)
    indices = np.tril_indices(column_count)
    expected[indices] = (design * weights @ design.T)[indices]
    compute_weighted_gram(design, column_count, weights, gram)
    np.testing.assert_allclose(gram, expected, atol=1e-11)


@pytest.mark.parametrize(("column_count", "sample_count"), SHAPES)
def test_columns_are_orthonormalized_like_qr(column_count, sample_count):
    independent = np.random.default_rng(3).normal(size=(column_count, sample_count))
    q, r = np.linalg.qr(independent.T)
    design = np.insert(independent, 1, 2 * independent[0], axis=0)
    lower, basis = design @ design.T, np.empty_like(design)
    factor_cholesky(lower, len(design))
    orthonormalize_columns(design, len(design), lower, basis)
    np.testing.assert_allclose(basis, np.insert((q * np.sign(r.diagonal())).T, 1, 0, axis=0), atol=1e-10)


@pytest.mark.parametrize(("column_count", "sample_count"), SHAPES)
def test_products_with_vectors_ignore_later_columns(column_count, sample_count):
    rng = np.random.default_rng(4)
    design, vector = rng.normal(size=(column_count + 1, sample_count)), rng.normal(size=sample_count)
    design[-1] = np.nan
    products, combination = np.empty(column_count), np.empty(sample_count)
    multiply_columns(design, column_count, vector, products)
    combine_columns(design, column_count, products, combination)
    np.testing.assert_allclose(products, design[:-1] @ vector)
    np.testing.assert_allclose(combination, products @ design[:-1])


def test_nearly_collinear_rows_give_an_orthonormal_basis():
    rng = np.random.default_rng(5)
    rows = rng.normal(size=300) + 1e-4 * rng.normal(size=(40, 300))
    rows[[3, 35]] = rows[[1, 20]] - 2 * rows[[2, 33]]
    basis, is_kept = orthonormalize_rows(rows, 1e-12)
    assert np.flatnonzero(~is_kept).tolist() == [3, 35]
    np.testing.assert_allclose(basis @ basis.T, np.eye(38), atol=1e-13)
    np.testing.assert_allclose(np.tril(rows[is_kept] @ basis.T) @ basis, rows[is_kept], atol=1e-12)


def test_likelihood_is_accurate_at_extreme_log_odds():
    rng = np.random.default_rng(6)
    predictor = np.concatenate([rng.normal(size=2500), np.linspace(-700, 700, 501)])
    trials = rng.integers(0, 4, len(predictor)).astype(float)
    cases = np.floor(rng.random(len(trials)) * (trials + 1))
    means, weights = np.empty((2, len(trials)))
    design, lower = np.ones((1, len(trials))), np.empty((1, 1))
    value = evaluate_likelihood(design, 1, trials, cases, predictor, False, means, weights, lower)
    assert value == pytest.approx(cases @ predictor - trials @ np.logaddexp(0, predictor), rel=1e-13)
    np.testing.assert_allclose(means, 1 / (1 + np.exp(-predictor)), rtol=1e-12)


@pytest.mark.parametrize("spread", [0, 1e-9, 1, 1e50])
def test_sort_order_matches_stable_argsort(spread):
    rng = np.random.default_rng(7)
    values = rng.choice([-3, -0.0, 0, 2, np.inf], 2000) + spread * rng.normal(size=2000)
    np.testing.assert_array_equal(compute_sort_order(values), np.argsort(values, kind="stable"))
