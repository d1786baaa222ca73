import numpy as np
import pytest
from scipy import stats

from gxg_cli.stats.p_value_combination import combine_by_cauchy, correct_minimum_p, count_effective_tests
from gxg_cli.stats.quadratic_form import compute_quadratic_form_neg_log10_p


@pytest.mark.parametrize("df", [1, 4, 64])
def test_quadratic_form_matches_chi2_for_equal_eigenvalues(df):
    statistics = np.array([0.01, 0.5, 1, 1 + 1e-6, 3, 10]) * df
    eigenvalues = np.tile(np.where(np.arange(64) < df, 0.3, 0), (len(statistics), 1))
    actual = compute_quadratic_form_neg_log10_p(0.3 * statistics, eigenvalues)
    assert actual == pytest.approx(-stats.chi2.logsf(statistics, df) / np.log(10), abs=0.02, rel=0.01)


def test_quadratic_form_matches_closed_form_for_paired_eigenvalues():
    statistics = np.array([2.0, 10, 40, 400])
    expected = (np.exp(-statistics / 2) - 0.25 * np.exp(-statistics / 0.5)) / 0.75
    actual = compute_quadratic_form_neg_log10_p(statistics, np.tile([1, 1, 0.25, 0.25], (4, 1)))
    assert actual == pytest.approx(-np.log10(expected), abs=np.log10(1.1))


def test_cauchy_combination_matches_formula_and_skips_nan():
    values = np.array(
        [[3, 1, np.nan], [5, 5, 5], [np.nan] * 3, [0, 4, np.nan], [500, 1, 1], [11.999, 0, 0], [12.001, 0, 0]]
    )
    p = np.array([[1e-3, 0.1], [0.9, 1e-4]])
    first, capped = -np.log10(stats.cauchy.sf(stats.cauchy.isf(p).mean(axis=1)))
    tail = np.array([500, 11.999, 12.001]) - np.log10(3)
    assert combine_by_cauchy(values) == pytest.approx([first, 5, np.nan, capped, *tail], nan_ok=True)


def test_minimum_p_correction_matches_formula():
    actual = correct_minimum_p(np.array([1.0, 400, np.nan]), np.full(3, 10.0))
    assert actual == pytest.approx([-np.log10(1 - np.exp(-1)), 399, np.nan], nan_ok=True)


def test_effective_test_count_matches_union_probability():
    r, z = 0.9, 2.5
    union = 1 - stats.multivariate_normal(cov=[[1, r], [r, 1]]).cdf([z, z], lower_limit=[-z, -z])
    assert count_effective_tests(np.array([0, r]), z) == pytest.approx(
        union / (2 * stats.norm.sf(z)), rel=0.01
    )
