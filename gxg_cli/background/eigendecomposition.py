"""The eigendecomposition of a relationship matrix, stored in factored form."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.threads import map_on_threads, run_with_idle_threads

TILE_SIZE = 1024  # Fixed, since BLAS rounds differently with the shape of a product.


@dataclass(frozen=True)
class RelationshipEigendecomposition:
    """K = LLᵀ with LᵀL = diag(`eigenvalues`), where K is centered and has a mean diagonal of 1.

    Then f(K) = f(0)·I + L·diag(g)·Lᵀ with g = (f(eigenvalues) - f(0)) / eigenvalues, which needs no n×n
    matrix if L has low rank. L = (`factor` - `means`)ᵀ·`rotation` is never stored. Products are computed
    in the precision of their argument.
    """

    eigenvalues: NDArray[np.float64]  # (rank,), ascending.
    factor: NDArray[np.float32 | np.int8]  # (rank, sample_count)
    means: NDArray[np.float32]  # (rank,)
    rotation: NDArray[np.float32] | None = None  # (rank, rank); None is the identity.

    def project_columns(self, columns: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return Lᵀ @ `columns`."""
        projected = _multiply_tiled(self.factor, columns) - np.outer(self.means, columns.sum(axis=0))
        projected = projected.astype(columns.dtype)
        return projected if self.rotation is None else _multiply_tiled(self.rotation.T, projected)

    def expand_coefficients(self, coefficients: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return L @ `coefficients`."""
        if self.rotation is not None:
            coefficients = _multiply_tiled(self.rotation, coefficients)
        return _multiply_tiled(self.factor.T, coefficients) - self.means @ coefficients

    def build_matrix(self) -> NDArray[np.float32]:
        """Return K, shape (sample_count, sample_count)."""
        loadings = self._compute_loadings(slice(None))
        return loadings @ loadings.T

    def compute_diagonal(self, weights: NDArray[np.floating], thread_count: int) -> NDArray[np.floating]:
        """Return the diagonal of L·diag(`weights`)·Lᵀ."""

        def compute_tile_diagonal(samples: slice) -> NDArray[np.floating]:
            return np.square(self._compute_loadings(samples)) @ weights.astype(np.float32)

        parts = map_on_threads(compute_tile_diagonal, iter_tiles(self.factor.shape[1]), thread_count)
        return np.concatenate(list(parts), dtype=np.float64)

    def _compute_loadings(self, samples: slice) -> NDArray[np.floating]:
        rows = _center_rows(self.factor[:, samples], self.means).T
        return rows if self.rotation is None else rows @ self.rotation


def iter_tiles(length: int, size: int = TILE_SIZE) -> Iterator[slice]:
    """Yield consecutive slices of `size` items that cover `length` items."""
    return (slice(start, start + size) for start in range(0, length, size))


def decompose_matrix(matrix: NDArray[np.float32]) -> RelationshipEigendecomposition:
    """Decompose a symmetric `matrix`, which is overwritten. Negative eigenvalues are set to 0."""
    matrix -= matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
    matrix -= matrix.mean(axis=1, keepdims=True)
    eigenvalues, eigenvectors = _compute_eigenpairs(matrix)
    eigenvalues *= len(matrix) / eigenvalues.sum()
    eigenvectors *= np.sqrt(eigenvalues, dtype=np.float32)
    return RelationshipEigendecomposition(
        eigenvalues, eigenvectors.T, np.zeros(len(eigenvalues), dtype=np.float32)
    )


def decompose_features(features: NDArray[np.int8], thread_count: int) -> RelationshipEigendecomposition:
    """Decompose K ∝ FᵀF, for the centered rows F of `features`, via the smaller of FᵀF and FFᵀ."""
    feature_count, sample_count = features.shape
    means = features.mean(axis=1).astype(np.float32)
    if sample_count <= feature_count:
        return decompose_matrix(_compute_gram_matrix(features, means, thread_count, between_samples=True))
    eigenvalues, eigenvectors = _compute_eigenpairs(
        _compute_gram_matrix(features, means, thread_count, between_samples=False)
    )
    scale = sample_count / eigenvalues.sum()
    eigenvectors *= np.float32(np.sqrt(scale))
    return RelationshipEigendecomposition(eigenvalues * scale, features, means, eigenvectors)


def _compute_eigenpairs(matrix: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    from scipy import linalg  # Slow to import, and most runs fit no polygenic model.

    eigenvalues, eigenvectors = linalg.eigh(matrix.T, driver="evd", overwrite_a=True, check_finite=False)
    return np.maximum(eigenvalues, 0, dtype=np.float64), eigenvectors


def _compute_gram_matrix(
    features: NDArray[np.int8], means: NDArray[np.float32], thread_count: int, between_samples: bool
) -> NDArray[np.float32]:
    """Return FᵀF or FFᵀ. Panels are summed in order, so the result does not depend on `thread_count`."""
    feature_count, sample_count = features.shape
    size, inner_size = (sample_count, feature_count) if between_samples else (feature_count, sample_count)
    gram = np.zeros((size, size), dtype=np.float32)
    tiles = list(iter_tiles(size, TILE_SIZE // 2))
    upper_tiles = [(rows, columns) for index, rows in enumerate(tiles) for columns in tiles[index:]]

    def add_tile_product(task: tuple[NDArray[np.floating], slice, slice]) -> None:
        panel, rows, columns = task
        gram[rows, columns] += panel[rows] @ panel[columns].T

    for tile in iter_tiles(inner_size, 2 * TILE_SIZE):
        if between_samples:
            panel = _center_rows(features[tile], means[tile]).T
        else:
            panel = _center_rows(features[:, tile], means)
        list(map_on_threads(add_tile_product, [(panel, *tile) for tile in upper_tiles], thread_count))
    for rows, columns in upper_tiles:
        gram[columns, rows] = gram[rows, columns].T
    return gram


def _center_rows(rows: NDArray[np.number], means: NDArray[np.float32]) -> NDArray[np.floating]:
    return np.subtract(rows, means[:, None], dtype=np.float32)


def _multiply_tiled(matrix: NDArray[np.number], columns: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return `matrix @ columns`, converting one cache-sized tile of `matrix` at a time."""
    product = np.zeros((len(matrix), columns.shape[1]), dtype=columns.dtype)

    def multiply_rows(rows: slice) -> None:
        for inner in iter_tiles(len(columns), TILE_SIZE // 2):
            product[rows] += matrix[rows, inner].astype(columns.dtype, copy=False) @ columns[inner]

    run_with_idle_threads(multiply_rows, list(iter_tiles(len(matrix), TILE_SIZE // 2)))
    return product
