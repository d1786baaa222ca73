"""The statistics of the LIMEpi study equal independent references."""

import numpy as np
import pytest
from scipy.stats import linregress, mannwhitneyu

from scripts.studies.limepi.exhaustive import compute_product_t_squared
from scripts.studies.limepi.ranking import compute_auc


def test_auc_equals_normalized_mann_whitney_statistic():
    scores = np.random.default_rng(0).integers(5, size=40).astype(float)
    expected = mannwhitneyu(scores[:3], scores[3:]).statistic / (3 * 37)
    assert compute_auc(scores, np.arange(3)) == pytest.approx(expected)


def test_product_t_squared_equals_regression_on_product():
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (4, 300))
    trait = calls[0] * calls[2] + rng.normal(size=300)
    expected = np.zeros((4, 4))
    for first, second in zip(*np.triu_indices(4, 1), strict=True):
        fit = linregress(calls[first] * calls[second], trait)
        expected[first, second] = (fit.slope / fit.stderr) ** 2
    np.testing.assert_allclose(compute_product_t_squared(calls, trait), expected, rtol=1e-3, atol=1e-3)
