"""The projection of covariates over each variant's called samples, against least squares."""

import numpy as np
import pytest

from gxg_cli.data.cohort import MISSING
from gxg_cli.screens.projection import MissingCalls, project_out_covariates

SAMPLE_COUNT, LEVEL_COUNT = 4000, 80


@pytest.mark.parametrize("missing_count", [0, 10, 70, 3000])
@pytest.mark.parametrize("is_level_missing", [False, True])
def test_many_levels_match_least_squares(missing_count, is_level_missing):
    rng = np.random.default_rng(1)
    levels = np.arange(SAMPLE_COUNT) % LEVEL_COUNT
    design = np.column_stack([np.eye(LEVEL_COUNT)[levels], rng.normal(size=SAMPLE_COUNT)])
    basis = np.ascontiguousarray(np.linalg.qr(design)[0])
    is_called = (rng.permutation(SAMPLE_COUNT) >= missing_count) & ~(is_level_missing & (levels == 0))
    columns = rng.normal(size=(SAMPLE_COUNT, 2)) * is_called[:, None]
    calls = np.where(is_called, 0, MISSING).astype(np.int8)[None]
    missing = MissingCalls.from_values(calls, is_called.sum(keepdims=True))
    gram = (columns.T @ columns)[None]

    ranks = project_out_covariates(missing, basis, (columns.T @ basis)[None], gram)

    coefficients, _, expected_rank, _ = np.linalg.lstsq(design[is_called], columns[is_called])
    residuals = columns[is_called] - design[is_called] @ coefficients
    assert ranks.tolist() == [expected_rank]
    np.testing.assert_allclose(gram[0], residuals.T @ residuals, rtol=1e-9)
