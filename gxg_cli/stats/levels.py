"""A categorical covariate with many levels, which regressions absorb in place of its indicator columns.

By the Frisch-Waugh-Lovell theorem, centering all other columns within each level gives the same effects and
residuals as the levels' indicator columns.
"""

import numpy as np
from numpy.typing import NDArray

MIN_LEVEL_COUNT = 30


def find_level_indices(covariates: NDArray[np.float64]) -> NDArray[np.intp] | None:
    """Return each sample's level in the longest run of mutually exclusive indicator columns of `covariates`.

    Level 0 is that of no indicator. Return None if there are fewer than MIN_LEVEL_COUNT levels.
    """
    if covariates.shape[1] + 1 < MIN_LEVEL_COUNT:
        return None
    memberships = np.ascontiguousarray((covariates == 1).T)
    are_indicators = np.count_nonzero(covariates, axis=0) == memberships.sum(axis=1)
    best_levels = levels = np.zeros(len(covariates), dtype=np.intp)
    for is_member, is_indicator in zip(memberships, are_indicators, strict=True):
        if not is_indicator or levels[is_member].any():
            levels = np.zeros_like(levels)
        if is_indicator:
            levels = np.where(is_member, levels.max() + 1, levels)
            best_levels = max(best_levels, levels, key=np.max)
    return best_levels if best_levels.max() + 1 >= MIN_LEVEL_COUNT else None


def sum_by_level(values: NDArray[np.float64], level_indices: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return the sums (levels, columns) of `values` (samples, columns)."""
    return np.column_stack([np.bincount(level_indices, column) for column in values.T])


def compute_within_basis(
    basis: NDArray[np.float64], weights: NDArray[np.float64], level_indices: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return a basis (samples, columns) of the variation of `basis` within levels.

    `basis` (samples, columns) spans the levels' indicators. Both bases are orthonormal under `weights`.
    """
    level_sums = sum_by_level(basis * weights[:, None], level_indices)
    level_means = level_sums / np.bincount(level_indices, weights).clip(1e-300)[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(level_sums.T @ level_means)  # Each is 0 or 1.
    rotation = eigenvectors[:, eigenvalues < 0.5]
    return basis @ rotation - (level_means @ rotation)[level_indices]
