import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from gxg_cli.stats.multiple_testing import adjust_bonferroni, compute_trait_q_values


@given(
    st.lists(st.sampled_from([1.0, 0.5, 0.01]) | st.floats(1e-12, 1), min_size=1, max_size=30),
    st.integers(0, 5),
)
def test_q_value_of_best_row_equals_benjamini_hochberg(p_values, empty_trait_count):
    all_p_values = [*p_values, *[1.0] * empty_trait_count]
    expected = multipletests(all_p_values, method="fdr_bh")[1][: len(p_values)]
    actual = compute_trait_q_values(-np.log10(p_values), np.arange(len(p_values)), len(all_p_values))
    np.testing.assert_allclose(10**-actual, expected, rtol=1e-9)


def test_weaker_rows_of_trait_do_not_count_as_traits():
    p_values, trait_indices = np.array([0.001, 0.002, 0.4, 0.03]), np.array([0, 0, 0, 1])
    actual = 10 ** -compute_trait_q_values(-np.log10(p_values), trait_indices, 10)
    np.testing.assert_allclose(actual, [0.01, 0.02, 1, 0.15])


def test_bonferroni_is_capped_at_one():
    np.testing.assert_allclose(10 ** -adjust_bonferroni(-np.log10([0.001, 0.5]), 10), [0.01, 1])
