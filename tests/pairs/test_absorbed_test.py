"""The pair tests beside a covariate with many levels, against those with its indicator columns."""

import numpy as np
import pytest

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.absorbed_test import AbsorbedPairTest
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.scan import build_pair_test
from gxg_cli.stats.levels import find_level_indices
from tests.helpers.genotypes import draw_genotypes


@pytest.mark.parametrize("test_name", ["conditional", "genotypic", "plink"])
def test_rows_match_fit_with_indicator_columns(test_name):
    rng = np.random.default_rng(1)
    levels = np.concatenate([np.arange(60), rng.integers(0, 50, 440)])  # Ten levels have one sample.
    calls = draw_genotypes(rng, 8, 500, frequency_range=(0.2, 0.5), missing_rate=0.05)
    calls[0], calls[1, levels < 5] = levels % 3, -9
    covariates = np.column_stack(
        [rng.random(500) < 0.5, np.eye(60)[levels, 1:], rng.normal(size=500) + levels]
    )
    cohort = build_cohort_from_arrays(calls, rng.lognormal(size=500) + levels % 7, covariates)
    test = build_pair_test(cohort, fit_covariate_model(cohort), PairScanConfig(test=test_name))
    assert isinstance(test, AbsorbedPairTest) and np.array_equal(test.level_indices, levels)
    pairs = np.triu_indices(8, 1)
    expected = PairTest(test.genotypes, test.background, test.model)(*pairs)
    np.testing.assert_allclose(test(*pairs).to_numpy(), expected.to_numpy(), rtol=1e-7)


def test_overlapping_indicators_are_not_levels():
    assert find_level_indices(np.random.default_rng(2).integers(0, 2, (200, 50)).astype(float)) is None
