"""Linear algebra on per-sample vectors, stored in cache-sized tiles.

A tiled array is float32 of shape (tile_count, vector_count, tile_width), zero-padded after the last sample.
Products are computed in single precision within a tile and summed over tiles in double precision.
`tile_width` depends only on the sample count, so results do not depend on the thread count.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.runtime.simd import FLOAT_LANE_COUNT, allocate_aligned_zeros

MAX_TILE_WIDTH = 96  # A gene's tile then fits in the first-level cache.
SIMD_LANE_COUNT = 16
TILE_BATCH_SIZE = 16
COLLINEARITY_TOLERANCE = 1e-4  # Residual fraction of its sum of squares at which a vector is dropped.


def tile_rows(rows: NDArray[np.number]) -> NDArray[np.float32]:
    """Convert `rows` of shape (vector_count, sample_count) to a tiled array."""
    vector_count, sample_count = rows.shape
    tile_count = -(-sample_count // MAX_TILE_WIDTH)
    tile_width = -(-sample_count // (tile_count * SIMD_LANE_COUNT)) * SIMD_LANE_COUNT
    full_tile_count, remainder = divmod(sample_count, tile_width)
    tiles = allocate_aligned_zeros((full_tile_count + (remainder > 0), vector_count, tile_width), np.float32)
    tiles[:full_tile_count] = (
        rows[:, : full_tile_count * tile_width]
        .reshape(vector_count, full_tile_count, tile_width)
        .transpose(1, 0, 2)
    )
    tiles[full_tile_count:, :, :remainder] = rows[:, full_tile_count * tile_width :]
    return tiles


def untile_rows(tiles: NDArray[np.float32], sample_count: int) -> NDArray[np.float32]:
    """Convert a tiled array to shape (vector_count, sample_count), without the padding."""
    tile_count, vector_count, tile_width = tiles.shape
    return tiles.transpose(1, 0, 2).reshape(vector_count, tile_count * tile_width)[:, :sample_count]


def transpose_tiles(tiles: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return each tile transposed, with its rows zero-padded to a multiple of FLOAT_LANE_COUNT."""
    tile_count, vector_count, tile_width = tiles.shape
    padded_count = vector_count + -vector_count % FLOAT_LANE_COUNT
    transposed = allocate_aligned_zeros((tile_count, tile_width, padded_count), np.float32)
    transposed[..., :vector_count] = tiles.mT
    return transposed


def compute_principal_axes(
    tiles: NDArray[np.float32], max_component_count: int, min_eigenvalue: float
) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Compute the leading principal components of tiled vectors, without centering them.

    Parameters
    ----------
    tiles
        Tiled input vectors.
    max_component_count
        Maximum number of components to return.
    min_eigenvalue
        Components whose sum of squares does not exceed this value are dropped.

    Returns
    -------
    eigenvalues
        Sum of squares of each component, in descending order.
    axes
        Tiled component scores, each of unit norm.
    """
    tile_count, vector_count, tile_width = tiles.shape
    use_sample_gram = vector_count > tile_count * tile_width
    if use_sample_gram:
        rows = untile_rows(tiles, tile_count * tile_width).astype(np.float64)
        gram = rows.T @ rows
    else:
        gram = np.zeros((vector_count, vector_count))
        for start in range(0, tile_count, TILE_BATCH_SIZE):
            batch = tiles[start : start + TILE_BATCH_SIZE].transpose(1, 0, 2)
            batch_rows = batch.astype(np.float64, order="C").reshape(
                vector_count, batch.shape[1] * tile_width
            )
            gram += batch_rows @ batch_rows.T
    eigenvalues, axes = np.linalg.eigh(gram)
    component_indices = np.flatnonzero(eigenvalues > min_eigenvalue)[::-1][:max_component_count]
    eigenvalues, axes = eigenvalues[component_indices], axes[:, component_indices].T
    if use_sample_gram:
        return eigenvalues, tile_rows(axes)
    return eigenvalues, (axes / np.sqrt(eigenvalues)[:, None]).astype(np.float32) @ tiles


def compute_inner_products(left: NDArray[np.float32], right: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return all inner products of two tiled arrays, of shape (left vector count, right vector count)."""
    total = np.zeros((left.shape[1], right.shape[1]))
    for start in range(0, len(left), TILE_BATCH_SIZE):
        batch = slice(start, start + TILE_BATCH_SIZE)
        total += (left[batch] @ right[batch].mT).sum(axis=0, dtype=np.float64)
    return total


@compile_vector_kernel
def compute_whitening_matrix(
    gram: NDArray[np.float64], sums_of_squares: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return W of shape (rank, vector_count) such that W·gram·Wᵀ = I, by Gram-Schmidt.

    Vector i is dropped if its residual sum of squares, given the earlier vectors, is at most
    `COLLINEARITY_TOLERANCE * sums_of_squares[i]`. Only the lower triangle of `gram` is read.
    """
    vector_count = len(gram)
    whitening = np.zeros((vector_count, vector_count))
    rank = 0
    for vector_index in range(vector_count):
        residual = gram[vector_index, vector_index]
        whitening[rank, vector_index] = 1.0
        for basis_index in range(rank):
            projection = 0.0
            for column in range(vector_index):
                projection += whitening[basis_index, column] * gram[vector_index, column]
            residual -= projection * projection
            for column in range(vector_index):
                whitening[rank, column] -= projection * whitening[basis_index, column]
        is_independent = residual > COLLINEARITY_TOLERANCE * sums_of_squares[vector_index]
        scale = 1 / np.sqrt(residual) if is_independent else 0.0
        for column in range(vector_index + 1):
            whitening[rank, column] *= scale
        rank += is_independent
    return whitening[:rank]
