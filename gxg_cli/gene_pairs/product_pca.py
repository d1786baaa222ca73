"""Matrix-free PCA of the products of one SNP from each of two genes.

Let x (p SNPs) and z (q SNPs) be the allele counts of n samples. The product matrix H has the standardized
columns (x_j·z_k - mean_jk)·scale_jk. For loadings V (p, q) and W = V∘scale,

    H·v  = Σ_j x_j ∘ (W·z)_j - Σ W∘mean
    Hᵀ·u = scale ∘ (x·diag(u)·zᵀ), for a centered u

so a Lanczos step on HᵀH/n costs two matrix products of n·p·q operations, and H is never stored. `x`, `z` and
scores are tiled arrays (see tiles.py). `sample_mask` is a tiled vector of ones. `z_transposed` is
`transpose_tiles(z)`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from gxg_cli.gene_pairs.tile_products import add_bilinear_forms, add_matrix_product
from gxg_cli.runtime.jit import compile_kernel, compile_vector_kernel

MIN_RELATIVE_VARIANCE = 1e-5  # A product is constant if variance / mean square does not exceed this.
ANGLE_TOLERANCE = 1e-4  # Convergence limit on residual / eigenvalue gap, which bounds the error in radians.
BREAKDOWN_TOLERANCE = 1e-6  # Limit on residual / eigenvalue, set by single precision.
MAX_LANCZOS_STEP_COUNT = 48
MAX_RESTART_COUNT = 8
CONVERGENCE_TOLERANCE = 1e-3  # Limit on each residual / eigenvalue when computing several components.

# The implicit matrix H: (x, z, sample_mask, sample_count, mean, scale, z_transposed).
type ProductMatrix = tuple[
    NDArray[np.float32],
    NDArray[np.float32],
    NDArray[np.float32],
    int,
    NDArray[np.float64],
    NDArray[np.float64],
    NDArray[np.float32],
]
# Variances (component_count,), loadings (component_count, p·q) and tiled scores.
type Components = tuple[NDArray[np.float64], NDArray[np.float32], NDArray[np.float32]]


@compile_vector_kernel
def _multiply_elementwise(
    left: NDArray[np.float32], right: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    """Set `out = left * right` for one tile; `right` has as many rows as `left`, or one."""
    for row in range(left.shape[0]):
        right_row = min(row, right.shape[0] - 1)
        for sample in range(left.shape[1]):
            out[row, sample] = left[row, sample] * right[right_row, sample]


@compile_vector_kernel
def compute_product_moments(
    x: NDArray[np.float32], z_transposed: NDArray[np.float32], q: int, sample_count: int
) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
    """Compute the mean and scale of each product x_j·z_k.

    Returns
    -------
    mean
        Shape (p, q).
    scale
        Inverse standard deviations, of shape (p, q); 0 for a constant product.
    nonconstant_count
        Number of products with a nonzero `scale`.
    """
    p, tile_width, padded_q = shape = x.shape[1], x.shape[2], z_transposed.shape[2]
    sums, squares = np.zeros((p, padded_q)), np.zeros((p, padded_q))
    x_squared, z_squared = np.empty((p, tile_width), np.float32), np.empty((tile_width, padded_q), np.float32)
    for tile in range(len(x)):
        _multiply_elementwise(x[tile], x[tile], x_squared)
        _multiply_elementwise(z_transposed[tile], z_transposed[tile], z_squared)
        add_matrix_product(x[tile], z_transposed[tile], shape, sums)
        add_matrix_product(x_squared, z_squared, shape, squares)
    mean, scale, nonconstant_count = np.empty((p, q)), np.empty((p, q)), 0
    for j in range(p):
        for k in range(q):
            mean[j, k] = sums[j, k] / sample_count
            mean_square = squares[j, k] / sample_count
            variance = mean_square - mean[j, k] ** 2
            is_nonconstant = variance > MIN_RELATIVE_VARIANCE * mean_square
            scale[j, k] = 1 / np.sqrt(variance) if is_nonconstant else 0.0
            nonconstant_count += is_nonconstant
    return mean, scale, nonconstant_count


@compile_vector_kernel
def _run_lanczos_step(
    product_matrix: ProductMatrix, vectors: NDArray[np.float32], scores: NDArray[np.float32], step: int
) -> tuple[float, float]:
    """Run one Lanczos step with full reorthogonalization.

    Write H·vectors[step] to `scores[step]` and the next Lanczos vector to `vectors[step + 1]`. Return the new
    diagonal and off-diagonal entries of the tridiagonal matrix.
    """
    x, z, sample_mask, sample_count, mean, scale, z_transposed = product_matrix
    p, q = mean.shape
    tile_width, padded_q = z_transposed.shape[1:]
    weights, workspace = np.empty((p, q), np.float32), np.empty((p, tile_width), np.float32)
    total = np.zeros((p, padded_q))
    offset = 0.0
    for j in range(p):
        for k in range(q):
            weights[j, k] = vectors[step, j * q + k] * scale[j, k]
            offset += weights[j, k] * mean[j, k]
    for tile in range(len(x)):
        score = scores[step, tile]
        for sample in range(tile_width):
            score[0, sample] = -offset * sample_mask[tile, 0, sample]
        add_bilinear_forms(x[tile], weights, z[tile], (p, q, tile_width), score)
        _multiply_elementwise(x[tile], score, workspace)
        add_matrix_product(workspace, z_transposed[tile], (p, tile_width, padded_q), total)

    next_vector = vectors[step + 1]
    for j in range(p):
        for k in range(q):
            next_vector[j * q + k] = total[j, k] * scale[j, k] / sample_count
    diagonal = _subtract_projection(next_vector, vectors[step])
    for previous_step in range(step - 1, -1, -1):
        _subtract_projection(next_vector, vectors[previous_step])
    diagonal += _subtract_projection(next_vector, vectors[step])
    return diagonal, _normalize_vector(next_vector)


@compile_vector_kernel
def _subtract_projection(vector: NDArray[np.float32], unit_vector: NDArray[np.float32]) -> float:
    """Orthogonalize `vector` against `unit_vector` in place, and return their original inner product."""
    projection = np.float32(0)
    for index in range(len(vector)):
        projection += vector[index] * unit_vector[index]
    for index in range(len(vector)):
        vector[index] -= projection * unit_vector[index]
    return float(projection)


@compile_vector_kernel
def _normalize_vector(vector: NDArray[np.float32]) -> float:
    """Scale `vector` to unit norm in place, and return its original norm."""
    squared_norm = 1e-60
    for index in range(len(vector)):
        squared_norm += vector[index] * vector[index]
    norm = np.sqrt(squared_norm)
    for index in range(len(vector)):
        vector[index] /= norm
    return norm


@compile_kernel
def _bisect_eigenvalue(
    diagonal: NDArray[np.float64],
    off_diagonal: NDArray[np.float64],
    size: int,
    rank: int,
    iteration_count: int,
) -> float:
    """Return an eigenvalue of a positive semidefinite tridiagonal matrix, by Sturm bisection.

    The matrix has `size` rows. `rank` is 0 for the largest eigenvalue, 1 for the second largest.
    """
    low, high = 0.0, 0.0
    for index in range(size):
        high = max(high, 3 * diagonal[index], 3 * off_diagonal[index])
    for _ in range(iteration_count):
        middle, pivot, greater_count = (low + high) / 2, 1.0, 0
        for index in range(size):
            pivot = diagonal[index] - middle - (off_diagonal[index - 1] ** 2 / pivot if index else 0.0)
            greater_count += pivot >= 0
        low, high = (middle, high) if greater_count > rank else (low, middle)
    return high


@compile_kernel
def _compute_leading_eigenvector(
    diagonal: NDArray[np.float64], off_diagonal: NDArray[np.float64], size: int, eigenvalue: float
) -> NDArray[np.float64]:
    """Return the leading eigenvector of a tridiagonal matrix T, by two steps of inverse iteration.

    `eigenvalue` bounds the largest eigenvalue from above, so eigenvalue·I - T needs no pivoting.
    """
    pivots, vector = np.empty(size), np.empty(size)
    for index in range(size):
        pivots[index] = (
            eigenvalue * (1 + 1e-9)
            - diagonal[index]
            - (off_diagonal[index - 1] ** 2 / pivots[index - 1] if index else 0.0)
        )
        vector[index] = 1.0
    squared_norm = 0.0
    for _ in range(2):
        for index in range(1, size):
            vector[index] += vector[index - 1] * off_diagonal[index - 1] / pivots[index - 1]
        squared_norm = 0.0
        for index in range(size - 1, -1, -1):
            vector[index] = (
                vector[index] + (off_diagonal[index] * vector[index + 1] if index < size - 1 else 0.0)
            ) / pivots[index]
            squared_norm += vector[index] ** 2
    for index in range(size):
        vector[index] /= np.sqrt(squared_norm)
    return vector


@compile_vector_kernel
def _initialize_lanczos_vector(
    x_loadings: NDArray[np.float64],
    z_loadings: NDArray[np.float64],
    scale: NDArray[np.float64],
    vector: NDArray[np.float32],
) -> None:
    """Fill `vector` with a unit start vector derived from the loadings of the two genes.

    Deterministic noise prevents a symmetry from making it orthogonal to the leading eigenvector.
    """
    p, q = scale.shape
    random_state = 12345  # Of a Lehmer (MINSTD) random number generator.
    for j in range(p):
        for k in range(q):
            random_state = random_state * 48271 % 2147483647
            initial_value = (
                1
                + x_loadings[j] * np.sqrt(p)
                + z_loadings[k] * np.sqrt(q)
                + (random_state / 2147483647 - 0.5)
            )
            vector[j * q + k] = initial_value if scale[j, k] else 0.0
    _normalize_vector(vector)


@compile_vector_kernel
def _combine_rows(
    coefficients: NDArray[np.float64], rows: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    """Set `out = coefficients @ rows[: len(coefficients)]`."""
    for index in range(len(out)):
        out[index] = 0
    for row in range(len(coefficients)):
        factor = np.float32(coefficients[row])
        for index in range(len(out)):
            out[index] += factor * rows[row, index]


@compile_kernel
def compute_leading_component(
    product_matrix: ProductMatrix, x_loadings: NDArray[np.float64], z_loadings: NDArray[np.float64]
) -> Components:
    """Compute the first principal component of H by the restarted Lanczos method.

    `x_loadings` (p,) and `z_loadings` (q,), from the PCA of each gene, determine the start vector.
    """
    sample_mask, scale = product_matrix[2], product_matrix[5]
    vectors = np.empty((MAX_LANCZOS_STEP_COUNT + 1, scale.size), np.float32)
    scores = np.empty((MAX_LANCZOS_STEP_COUNT, *sample_mask.shape), np.float32)
    diagonal, off_diagonal = np.empty(MAX_LANCZOS_STEP_COUNT), np.empty(MAX_LANCZOS_STEP_COUNT)
    variance, loadings = np.empty(1), np.empty((1, scale.size), np.float32)
    _initialize_lanczos_vector(x_loadings, z_loadings, scale, vectors[0])
    step_count, first_rank, second_rank, cycle_count = np.int64(0), np.int64(0), np.int64(1), np.int64(0)
    while True:
        diagonal[step_count], off_diagonal[step_count] = _run_lanczos_step(
            product_matrix, vectors, scores, step_count
        )
        step_count += 1
        variance[0] = _bisect_eigenvalue(diagonal, off_diagonal, step_count, first_rank, np.int64(32))
        eigenvector = _compute_leading_eigenvector(diagonal, off_diagonal, step_count, variance[0])
        eigenvalue_gap = (
            variance[0] - _bisect_eigenvalue(diagonal, off_diagonal, step_count, second_rank, np.int64(16))
            if step_count > 2
            else 0.0
        )
        has_converged = (
            off_diagonal[step_count - 1] * eigenvector[-1]
            <= max(ANGLE_TOLERANCE * eigenvalue_gap, BREAKDOWN_TOLERANCE * variance[0])
            or step_count == scale.size
        )
        if has_converged or step_count == MAX_LANCZOS_STEP_COUNT:
            _combine_rows(eigenvector, vectors, loadings[0])
            cycle_count += 1
            if has_converged or cycle_count > MAX_RESTART_COUNT:
                break
            for index in range(scale.size):
                vectors[0, index] = loadings[0, index]
            step_count = np.int64(0)
    score = np.empty(sample_mask.shape, np.float32)
    _combine_rows(eigenvector, scores.reshape(len(scores), sample_mask.size), score.reshape(sample_mask.size))
    return variance, loadings, score


def compute_leading_components(
    product_matrix: ProductMatrix,
    x_loadings: NDArray[np.float64],
    z_loadings: NDArray[np.float64],
    target_variance: float,
) -> Components:
    """Compute the smallest set of leading components of H whose variances sum to `target_variance`."""
    sample_mask, scale = product_matrix[2], product_matrix[5]
    vectors = np.empty((1, scale.size), np.float32)
    scores = np.empty((0, *sample_mask.shape), np.float32)
    _initialize_lanczos_vector(x_loadings, z_loadings, scale, vectors[0])
    diagonal: list[float] = []
    off_diagonal: list[float] = []
    while True:
        extra_step_count = max(8, len(diagonal) // 4)
        vectors = np.concatenate([vectors, np.empty((extra_step_count, scale.size), np.float32)])
        scores = np.concatenate([scores, np.empty((extra_step_count, *sample_mask.shape), np.float32)])
        for step in range(len(diagonal), len(scores)):
            diagonal_entry, off_diagonal_entry = _run_lanczos_step(product_matrix, vectors, scores, step)
            diagonal.append(diagonal_entry)
            off_diagonal.append(off_diagonal_entry)
            if (
                is_exhausted := off_diagonal_entry <= 10 * BREAKDOWN_TOLERANCE * max(diagonal)
                or step + 1 == scale.size
            ):
                break
        if sum(diagonal) < target_variance and not is_exhausted:
            continue
        eigenvalues, eigenvectors = linalg.eigh_tridiagonal(np.array(diagonal), np.array(off_diagonal[:-1]))
        eigenvalues, eigenvectors = eigenvalues[::-1], eigenvectors[:, ::-1]
        component_count = int(np.searchsorted(np.cumsum(eigenvalues), target_variance)) + 1
        eigenvalues, eigenvectors = (
            eigenvalues[:component_count],
            eigenvectors[:, :component_count].T.astype(np.float32),
        )
        if (
            is_exhausted
            or (off_diagonal[-1] * np.abs(eigenvectors[:, -1]) <= CONVERGENCE_TOLERANCE * eigenvalues).all()
        ):
            step_count = len(diagonal)
            return (
                eigenvalues,
                eigenvectors @ vectors[:step_count],
                eigenvectors @ scores[:step_count, :, 0].transpose(1, 0, 2),
            )


@compile_vector_kernel
def standardize_scores(components: Components) -> None:
    """Scale the scores in place to variance 1, with the sign that makes each loading sum nonnegative."""
    variances, loadings, scores = components
    for component in range(len(variances)):
        loading_sum = 0.0
        for index in range(loadings.shape[1]):
            loading_sum += loadings[component, index]
        factor = (1.0 if loading_sum >= 0 else -1.0) / np.sqrt(variances[component])
        for tile in range(len(scores)):
            for sample in range(scores.shape[2]):
                scores[tile, component, sample] *= factor
