import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.gene_pairs.tile_products import add_bilinear_forms, add_matrix_product
from gxg_cli.runtime.simd import FLOAT_LANE_COUNT


@numba.njit
def add_products(x, left, right, matrix_total, vector_total):
    shape = len(left), len(right), right.shape[1]
    add_matrix_product(left, right, shape, matrix_total)
    add_bilinear_forms(x, left, right, shape, vector_total)


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 5), st.integers(0, 2**32 - 1))
def test_products_equal_numpy_for_every_block_remainder(row_count, inner_count, vector_count, seed):
    rng, column_count = np.random.default_rng(seed), vector_count * FLOAT_LANE_COUNT
    x, left, right = (
        rng.integers(-5, 6, shape).astype(np.float32)
        for shape in ((row_count, column_count), (row_count, inner_count), (inner_count, column_count))
    )
    matrix_total, vector_total = np.ones((row_count + 1, column_count)), np.ones(column_count, np.float32)

    add_products(x, left, right, matrix_total, vector_total)

    np.testing.assert_array_equal(matrix_total, 1 + np.pad(left @ right, [(0, 1), (0, 0)]))
    np.testing.assert_array_equal(vector_total, 1 + (x * (left @ right)).sum(axis=0))
