"""Tests of the shared test utilities."""

import numpy as np
import pytest

from gxg_cli.data.cohort import MISSING
from tests.helpers.genotypes import draw_genotypes
from tests.helpers.polling import wait_until


def test_draw_genotypes_matches_frequency_missing_rate_and_ld():
    genotypes = draw_genotypes(
        np.random.default_rng(0),
        3,
        40_000,
        frequency_range=(0.3, 0.3),
        missing_rate=0.1,
        copy_probability=0.8,
    )
    is_missing = genotypes == MISSING
    complete_genotypes = genotypes[:, ~is_missing.any(axis=0)]
    assert is_missing.mean() == pytest.approx(0.1, abs=0.005)
    assert complete_genotypes.mean(axis=1) / 2 == pytest.approx(0.3, abs=0.01)
    assert np.corrcoef(complete_genotypes)[0] == pytest.approx([1, 0.8, 0.64], abs=0.02)


def test_wait_until_returns_at_first_true_result():
    results = iter([False, True, False])
    wait_until(lambda: next(results), timeout=60)
    assert list(results) == [False]


def test_wait_until_raises_after_timeout():
    with pytest.raises(TimeoutError):
        wait_until(lambda: False, timeout=0)
