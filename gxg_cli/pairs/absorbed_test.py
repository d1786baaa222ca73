"""The linear pair tests beside a categorical covariate with many levels, without indicator columns.

All other columns are centered within each level. A sample's leverage gains 1 / (the size of its level).
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.design_kernels import SAMPLE_COUNT, expand_cell_columns, expand_dosage_columns
from gxg_cli.pairs.exact_kernels import PairBatch, prepare_pair, store_fit
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.linear_fit import apply_robust_variance, fit_classical_linear
from gxg_cli.pairs.models import EXCLUDED_CELL
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.stats.cholesky import COLLINEARITY_TOLERANCE, factor_cholesky
from gxg_cli.stats.design_matrix import compute_weighted_gram
from gxg_cli.stats.fit_result import TESTED
from gxg_cli.stats.levels import compute_within_basis


@compile_kernel
def _center_within_levels(
    values: NDArray[np.float64],
    levels: NDArray[np.uintp],
    weights: NDArray[np.float64],
    level_sizes: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    """Fill `out` with `values` minus their level's mean under `weights`, or with 0 if none varies."""
    means = np.zeros(len(level_sizes))
    total = explained = 0.0
    for sample in range(len(values)):
        means[levels[sample]] += weights[sample] * values[sample]
        total += weights[sample] * values[sample] ** 2
    for level in range(len(means)):
        means[level] /= max(level_sizes[level], 1.0)
        explained += level_sizes[level] * means[level] ** 2
    is_independent = total - explained > COLLINEARITY_TOLERANCE * total
    for sample in range(len(values)):
        out[sample] = (values[sample] - means[levels[sample]]) * is_independent


@compile_kernel
def fit_absorbed_pairs(
    batch: PairBatch,
    dosages: NDArray[np.float32] | None,
    values: NDArray[np.float64],
    levels: NDArray[np.uintp],
    level_count: int,
    results: NDArray[np.float64],
) -> None:
    """Fill `results` like `fit_linear_pairs`. The rows of `values` are the other covariates and the trait.

    Row 0 of the design is outside the Gram matrix. It holds the root of each level's leverage.
    """
    first_term, sample_count = len(values), values.shape[1]
    size = first_term + len(batch.columns)
    first_tested = size - batch.tested_column_count
    design, basis = np.empty((size + 1, sample_count)), np.empty((size + 1, sample_count))
    cells, weights = np.empty(sample_count, np.uint8), np.empty(sample_count)
    lower = np.empty((size + 1, size + 1))
    for pair in range(len(results)):
        result = results[pair]
        if not prepare_pair(batch, dosages, pair, cells, result):
            continue
        if dosages is None:
            expand_cell_columns(batch.columns, cells, design, first_term)
        else:
            first, second = dosages[batch.rows[0, pair]], dosages[batch.rows[1, pair]]
            expand_dosage_columns(batch.columns, first, second, design, first_term)
        level_sizes, degrees_of_freedom = np.zeros(level_count), int(result[SAMPLE_COUNT])
        for sample in range(sample_count):
            design[0, sample], weights[sample] = 0.0, cells[sample] != EXCLUDED_CELL
            level_sizes[levels[sample]] += weights[sample]
        for level in range(level_count):
            degrees_of_freedom -= level_sizes[level] > 0
        for row in range(1, size + 1):
            source = design[row] if first_term <= row < size else values[min(row, first_term) - 1]
            _center_within_levels(source, levels, weights, level_sizes, design[row])
        compute_weighted_gram(design, size + 1, weights, lower)
        factor_cholesky(lower, size + 1)
        fit = fit_classical_linear(lower, first_tested, size, degrees_of_freedom, batch.chi2_thresholds)
        if fit[0] == TESTED:
            lower[0, 0] = 1.0
            for sample in range(sample_count):
                design[0, sample] = 1.0 / np.sqrt(max(level_sizes[levels[sample]], 1.0))
            fit = apply_robust_variance(
                fit, design, lower, first_tested, size, cells, batch.variance_estimator, basis
            )
        store_fit(fit, result)


@dataclass(frozen=True)
class AbsorbedPairTest(PairTest):
    """A `PairTest` of a quantitative trait whose covariates include the indicators of `level_indices`."""

    level_indices: NDArray[np.intp] = field(kw_only=True)

    @cached_property
    def absorbed_values(self) -> NDArray[np.float64]:
        """A basis of the covariates' variation within levels, then the scaled residuals."""
        null = self.background.null
        within_basis = compute_within_basis(null.basis, null.weights, self.level_indices).T
        return np.ascontiguousarray(np.vstack([within_basis, self._scaled_null_model[1][-1]]))

    def _fit_batch(
        self, batch: PairBatch, dosages: NDArray[np.float32] | None, results: NDArray[np.float64]
    ) -> None:
        levels = self.level_indices
        fit_absorbed_pairs(
            batch, dosages, self.absorbed_values, levels.astype(np.uintp), int(levels.max()) + 1, results
        )
