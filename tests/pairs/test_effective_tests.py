"""The effective number of tests."""

import numpy as np
import pytest
from scipy import stats

from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.effective_tests import (
    compute_effective_fraction,
    compute_max_correlations,
    estimate_effective_test_count,
)
from gxg_cli.pairs.pair_set import PairSet
from tests.helpers.genotypes import draw_genotypes


def test_max_correlations_match_reference_across_blocks():
    calls = draw_genotypes(
        np.random.default_rng(1), 450, 100, frequency_range=(0.2, 0.5), copy_probability=0.3
    )
    calls[250], calls[401] = calls[150], calls[300]  # At the end of the window, and beyond it.
    correlations = np.abs(np.corrcoef(calls))
    expected = [correlations[index, max(0, index - 100) : index].max(initial=0) for index in range(450)]
    genotypes = build_cohort_from_arrays(calls, np.zeros(100)).genotypes
    assert compute_max_correlations(genotypes, np.arange(450), 2) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("correlation", [0.0, 0.7, 0.98])
def test_effective_fraction_matches_bivariate_normal_probability(correlation):
    z = stats.norm.isf(1e-3 / 2)
    distribution = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]], abseps=1e-10, seed=0)
    expected = 1 - distribution.cdf([-z, -z]) / stats.norm.sf(z)
    assert compute_effective_fraction(np.array([correlation]), 1e-3) == pytest.approx(expected, abs=2e-3)


def test_duplicate_variants_count_once_among_anchors_and_among_partners():
    calls = np.repeat(draw_genotypes(np.random.default_rng(2), 30, 2000), 3, axis=0)
    cohort = build_cohort_from_arrays(
        calls, np.zeros(2000), chromosome=np.zeros(90), position=np.arange(1, 91)
    )
    pairs = PairSet.from_variants(cohort.variants, 0, np.arange(30), np.arange(30, 90, 3))
    assert estimate_effective_test_count(cohort.genotypes, pairs, 0.05) == pytest.approx(10 * 20, abs=1)
    pairs = PairSet.from_variants(cohort.variants, 0)
    assert estimate_effective_test_count(cohort.genotypes, pairs, 0.05) == pytest.approx(
        pairs.test_count / 9, abs=2
    )
