"""The paper's exhaustive search, which gxg does not offer: the trait on x·z alone, without main effects."""

import numpy as np
from scipy.linalg.blas import ssyrk


def compute_product_t_squared(calls: np.ndarray, trait: np.ndarray) -> np.ndarray:
    """Return t² of the slope for each pair of rows of `calls`, above the diagonal; elsewhere 0."""
    sample_count = len(trait)
    x, y = calls.astype(np.float32), ((trait - trait.mean()) / trait.std()).astype(np.float32)

    def compute_mean_products(rows: np.ndarray) -> np.ndarray:
        return ssyrk(1 / sample_count, rows.T, trans=1)

    weighted = x * np.sqrt(np.abs(y))
    squared_covariance = np.square(
        compute_mean_products(weighted[:, y > 0]) - compute_mean_products(weighted[:, y < 0])
    )
    variance = compute_mean_products(x * x) - np.square(compute_mean_products(x))
    t_squared = (sample_count - 2) * squared_covariance / np.maximum(variance - squared_covariance, 1e-9)
    np.fill_diagonal(t_squared, 0)
    return t_squared
