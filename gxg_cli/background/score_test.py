"""The single-precision score test with which inflation is estimated."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.cache import GenotypeCache
from gxg_cli.data.cohort import GenotypeSource
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.stats.null_model import NullModel, compute_weighted_basis

MIN_RESIDUAL_FRACTION = 1e-3  # Of a column's variance, after the other columns are projected out.


@dataclass(frozen=True)
class ScoreTest:
    """The score test of a column w: χ² = (wᵀ`scores`)² / (Σ`weights`·w² - |wᵀ`covariates`|²)."""

    scores: NDArray[np.float32]
    weights: NDArray[np.float32]
    covariates: NDArray[np.float32]  # (sample_count, 1 + covariate_count)

    @classmethod
    def from_null_model(cls, null: NullModel) -> ScoreTest:
        """Return the test of one column added to `null`."""
        sample_count, column_count = null.basis.shape
        dispersion = 1.0 if null.binary else null.residuals @ null.residuals / (sample_count - column_count)
        weights, basis = compute_weighted_basis(null)
        covariates = basis * weights[:, None] if null.binary else basis
        arrays = (null.residuals / np.sqrt(dispersion), null.weights, covariates)
        return cls(*(array.astype(np.float32) for array in arrays))

    @cached_property
    def min_information(self) -> np.float32:
        """The information below which a standardized column counts as collinear."""
        return MIN_RESIDUAL_FRACTION * self.weights.sum()

    def compute_information(self, columns: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the denominator of χ² for each row of `columns` (column_count, sample_count)."""
        return np.square(columns) @ self.weights - np.square(columns @ self.covariates).sum(axis=1)

    def compute_called_dispersion(self, is_called: NDArray[np.bool_]) -> NDArray[np.floating]:
        """Return `compute_dispersion` for each row of `is_called`, with `scores` centered on that row."""
        counts, score_sums, square_sums, weight_sums = (is_called @ self._dispersion_terms).T
        return self.compute_dispersion(square_sums - score_sums**2 / counts, weight_sums)

    def compute_dispersion(
        self, square_sums: NDArray[np.floating], weight_sums: NDArray[np.floating]
    ) -> NDArray[np.floating]:
        """Return Σ`scores`² / Σ`weights` of subsets of samples, relative to that of all samples."""
        ratios = square_sums / np.maximum(weight_sums, MIN_RESIDUAL_FRACTION)
        return np.maximum(ratios / self._cohort_dispersion, MIN_RESIDUAL_FRACTION)

    def get_or_compute[Value](
        self, cache: GenotypeCache, genotypes: GenotypeSource, key: Hashable, compute: Callable[[], Value]
    ) -> Value:
        """Return a value that does not depend on `scores`. It is cached only if all weights are 1."""
        if not cache.max_bytes or self._covariate_digest is None:
            return compute()
        return cache.get_or_compute(genotypes, (key, self._covariate_digest), compute)

    @cached_property
    def _covariate_digest(self) -> str | None:
        return compute_digest(self.covariates) if (self.weights == 1).all() else None

    @cached_property
    def _dispersion_terms(self) -> NDArray[np.float32]:
        return np.column_stack([np.ones_like(self.scores), self.scores, self.scores**2, self.weights])

    @cached_property
    def _cohort_dispersion(self) -> np.float64:
        return np.square(self.scores).sum(dtype=np.float64) / self.weights.sum(dtype=np.float64)
