"""Cohorts built from arrays, and the functions on genotype values."""

import numpy as np
import pytest

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import read_centered_genotypes, read_genotype_values, standardize_genotypes
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.errors import ConfigurationError
from tests.helpers.genotypes import draw_dosages, draw_genotypes


def test_dosages_are_oriented_and_not_truncated():
    cohort = build_cohort_from_arrays(
        np.array([[1.75, 1.5, np.nan, 0.75], [0.25, 0.75, 0, MISSING]]), np.zeros(4)
    )
    indices = np.arange(2)
    assert cohort.genotypes.read_dosages(indices).tolist() == [[0.25, 0.5, -9, 1.25], [0.25, 0.75, 0, -9]]
    assert cohort.genotypes.read_hard_calls(indices).tolist() == [[0, 0, -9, 1], [0, 1, 0, -9]]
    assert cohort.variants.genotype_counts.tolist() == [[2, 1, 0], [2, 1, 0]]
    assert cohort.variants.labels["A1_FREQ"].to_list() == pytest.approx([1 / 3, 1 / 6])


def test_integral_floats_are_hard_calls():
    cohort = build_cohort_from_arrays(np.array([[0.0, 1.0, np.nan, 2.0]]), np.zeros(4))
    assert not cohort.genotypes.has_dosages
    assert cohort.variants.dosage_means is None


@pytest.mark.parametrize("value", [3, -1, 2.1, np.inf, 258])
def test_out_of_range_value_raises(value):
    with pytest.raises(ConfigurationError, match="from 0 to 2"):
        build_cohort_from_arrays(np.array([[0, 1, value]]), np.zeros(3))


@pytest.mark.parametrize("has_dosages", [False, True])
def test_centered_and_standardized_values_match_reference(has_dosages):
    rng = np.random.default_rng(0)
    genotypes = draw_genotypes(rng, 6, 200, missing_rate=0.1)
    cohort = build_cohort_from_arrays(
        draw_dosages(rng, genotypes) if has_dosages else genotypes, np.zeros(200)
    )
    indices = np.array([4, 0, 4])
    values = read_genotype_values(cohort.genotypes, indices)
    masked = np.ma.masked_equal(values.astype(float), MISSING)
    expected = (masked - masked.mean(axis=1, keepdims=True)).filled(0)
    np.testing.assert_allclose(read_centered_genotypes(cohort.genotypes, indices), expected, atol=1e-6)
    np.testing.assert_allclose(
        standardize_genotypes(values, cohort.variants, indices),
        expected / masked.std(axis=1, keepdims=True),
        atol=1e-5,
    )
