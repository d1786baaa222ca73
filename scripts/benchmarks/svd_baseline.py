"""The baseline of `gxg pathgxg fit`: pair features from an explicit product matrix, in single precision.

    python svd_baseline.py GENES.npz PAIRS truncated|full

Prints the wall and CPU seconds for all pairs, scaled from PAIRS of them, one from each size stratum.
"""

import sys
import time
from itertools import combinations

import numpy as np
from scipy.sparse.linalg import svds


def compute_explicit_feature(first: np.ndarray, second: np.ndarray, is_truncated: bool) -> np.ndarray:
    """Return the first principal component of the standardized products of two genes' calls."""
    products = (first[:, None] * second[None]).reshape(-1, first.shape[1]).astype(np.float32)
    products -= products.mean(axis=1, keepdims=True)
    products /= np.sqrt(np.maximum(np.einsum("ij,ij->i", products, products), 1e-12))[:, None]
    if is_truncated and len(products) > 2:
        return svds(products, 1, tol=1e-3, return_singular_vectors="vh")[2][0]
    return np.linalg.svd(products, full_matrices=False)[2][0]


def main(path: str, pair_count: int, is_truncated: bool) -> None:
    pairs = sorted(combinations(np.load(path).values(), 2), key=lambda pair: len(pair[0]) * len(pair[1]))
    pair_count = min(pair_count, len(pairs))
    scale = len(pairs) / pair_count
    pair_indices = (scale * (np.arange(pair_count) + np.random.default_rng(0).random(pair_count))).astype(int)
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    for index in pair_indices:
        compute_explicit_feature(*pairs[index], is_truncated)
    print(scale * (time.perf_counter() - wall_start), scale * (time.process_time() - cpu_start))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "truncated")
