"""Orthonormalization of many long vectors, several times as fast as `numpy.linalg.qr`."""

import numpy as np
from numpy.typing import NDArray

BLOCK_ROW_COUNT = 24


def orthonormalize_rows(
    rows: NDArray[np.float64], tolerance: float = 0.0
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the Gram-Schmidt basis of `rows` (rows, samples), and a mask of the rows that it includes.

    A row is dropped if its residual on the preceding rows has at most `tolerance` of its squared norm.
    """
    basis, is_kept, rank = np.empty(rows.shape), np.zeros(len(rows), np.bool_), 0
    min_squared_norms = tolerance * np.einsum("ij,ij->i", rows, rows)
    for start in range(0, len(rows), BLOCK_ROW_COUNT):
        block, block_rank = _remove_projections(rows[start : start + BLOCK_ROW_COUNT], basis[:rank]), rank
        for index, row in enumerate(block, start):
            residual = _remove_projections(row, basis[block_rank:rank])
            if (squared_norm := residual @ residual) > min_squared_norms[index]:
                basis[rank], is_kept[index] = residual / np.sqrt(squared_norm), True
                rank += 1
    return basis[:rank], is_kept


def _remove_projections(rows: NDArray[np.float64], basis: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the residuals of `rows` on `basis`. A second pass removes the error from any cancellation."""
    residuals = np.array(rows, order="C")
    for _ in range(2 if len(basis) else 0):
        coefficients = residuals @ basis.T
        residuals -= coefficients @ basis
        if (np.vecdot(coefficients, coefficients) <= np.vecdot(residuals, residuals)).all():
            break
    return residuals
