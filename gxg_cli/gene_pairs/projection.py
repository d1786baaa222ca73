"""Orthonormal bases and projections for float32 arrays of shape (vector_count, sample_count)."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.gene_pairs.tiles import compute_principal_axes, compute_whitening_matrix, tile_rows, untile_rows

MIN_AXIS_VARIANCE = 1e-6  # Relative to the mean square of the vectors.

type Rows = NDArray[np.float32]


def sum_row_squares(rows: Rows) -> NDArray[np.float32]:
    """Return the sum of squares of each row."""
    return np.vecdot(rows, rows)


def standardize_rows(rows: NDArray[np.number | np.bool_]) -> Rows:
    """Return `rows` with mean 0 and variance 1; a constant row becomes 0."""
    centered = np.subtract(rows, rows.mean(axis=1, keepdims=True, dtype=np.float64), dtype=np.float32)
    variances = sum_row_squares(centered) / rows.shape[1]
    centered *= np.where(variances > 1e-12, 1 / np.sqrt(variances.clip(1e-12)), 0)[:, None]
    return centered


def residualize_rows(rows: Rows, basis: Rows) -> Rows:
    """Return `rows` minus their projection onto the orthonormal `basis`."""
    fitted = (rows @ basis.T) @ basis
    return np.subtract(rows, fitted, out=fitted)


def extend_basis(basis: Rows, rows: Rows) -> Rows:
    """Return the orthonormal `basis`, followed by an orthonormal basis of what `rows` add to it."""
    residuals = residualize_rows(rows, basis)
    gram, squares = (residuals @ residuals.T).astype(np.float64), sum_row_squares(rows).astype(np.float64)
    return np.concatenate([basis, compute_whitening_matrix(gram, squares).astype(np.float32) @ residuals])


def compute_row_axes(rows: Rows, excluded_basis: Rows, max_count: int) -> tuple[NDArray[np.float64], Rows]:
    """Return the leading eigenvalues and orthonormal axes of what `rows` add to `excluded_basis`."""
    min_eigenvalue = MIN_AXIS_VARIANCE * float(sum_row_squares(rows).max(initial=0))
    tiles = tile_rows(residualize_rows(rows, excluded_basis))
    eigenvalues, axes = compute_principal_axes(tiles, max_count, min_eigenvalue)
    return eigenvalues, np.ascontiguousarray(untile_rows(axes, rows.shape[1]))
