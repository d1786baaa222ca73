"""Weighted least squares on a 3×3 table, without branches, for vector functions.

Columns are the partner's allele counts z = 0, 1 and 2. Row 0 is the anchor's reference genotype, coded x = 0;
rows 1 and 2 are its other genotypes, with the codes `row_codes`. `weights` and `sums` are ΣW and Σr.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.simd import Value

type Row = NDArray[np.object_]  # (3,) of `Value`.
type Table = NDArray[np.object_]  # (3, 3) of `Value`.

EPSILON = 1e-4  # Added to weights, so that an empty row or column causes no division by zero.
RIDGE_FACTOR = 1 + 1e-5  # Keeps a singular table solvable in float32.
ROUNDING_TOLERANCE = 3e-5  # The relative error of a variance's terms, from rounding and `RIDGE_FACTOR`.


def _compute_row_covariances(weights: Table) -> Table:
    """Return c11, c12 and c22 (3, rows): the centered products of the indicators of z = 1 and z = 2."""
    inverse_totals = 1 / (weights.sum(axis=1) + EPSILON)
    zeros, ones, twos = weights.T
    one_fractions, two_fractions = ones * inverse_totals, twos * inverse_totals
    return np.array([one_fractions * (zeros + twos), -one_fractions * twos, two_fractions * (zeros + ones)])


def _center_sums(weights: Table, sums: Table) -> tuple[Row, Table]:
    """Return the mean residual of each row, and the sums of the residuals minus those means."""
    means = sums.sum(axis=1) * (1 / (weights.sum(axis=1) + EPSILON))
    return means, sums - weights * means[:, None]


def _solve_2x2(covariances: Any, right_side: Any) -> NDArray[np.object_]:
    """Solve the symmetric system with the elements `covariances` = (c11, c12, c22)."""
    c11, c12, c22 = covariances
    c11, c22 = c11 * RIDGE_FACTOR + EPSILON, c22 * RIDGE_FACTOR + EPSILON
    first, second = right_side
    return np.array([c22 * first - c12 * second, c11 * second - c12 * first]) * (1 / (c11 * c22 - c12 * c12))


def center_codes(weights: Row, codes: Any) -> Row:
    """Return (0, *codes) minus its weighted mean."""
    mean = (weights[1] * codes[0] + weights[2] * codes[1]) * (1 / (weights.sum() + EPSILON))
    return np.array([-mean, codes[0] - mean, codes[1] - mean])


def fit_main_effects(weights: Table, sums: Table) -> tuple[Value, Table]:
    """Return the sum of squares of both variants' genotypic effects, and the cell sums of the residuals."""
    means, centered_sums = _center_sums(weights, sums)
    scores = centered_sums[:, 1:].sum(axis=0)
    effects = _solve_2x2(_compute_row_covariances(weights).sum(axis=1), scores)
    sum_of_squares = (means * sums.sum(axis=1)).sum() + (effects * scores).sum()
    return sum_of_squares, centered_sums - weights * np.array([center_codes(row, effects) for row in weights])


def compute_row_sums_of_squares(weights: Table) -> Row:
    """Return ΣW·(z - z̄)² within each row."""
    c11, c12, c22 = _compute_row_covariances(weights)
    return c11 + 4 * (c12 + c22)


def _regress_product(weights: Table, row_codes: Any) -> tuple[Row, NDArray[np.object_], NDArray[np.object_]]:
    """Return the normal equations of x·z on the indicators of z, within rows, and their solution."""
    covariances = _compute_row_covariances(weights)
    c11, c12, c22 = covariances[:, 1:]
    cross_products = np.array([(row_codes * (c11 + 2 * c12)).sum(), (row_codes * (c12 + 2 * c22)).sum()])
    totals = covariances.sum(axis=1)
    return totals, cross_products, _solve_2x2(totals, cross_products)


def compute_adjusted_product(weights: Table, row_codes: Any) -> Table:
    """Return w, which is x·z adjusted for the genotypic main effects."""
    _, _, coefficients = _regress_product(weights, row_codes)
    rows = zip(weights, (0, *row_codes), strict=True)
    return np.array([center_codes(row, (x - coefficients[0], 2 * x - coefficients[1])) for row, x in rows])


def compute_conditional_score(weights: Table, sums: Table, row_codes: Any) -> tuple[Value, Value]:
    """Return Σw·r and a lower bound of ΣW·w², for the w of `compute_adjusted_product`."""
    totals, cross_products, coefficients = _regress_product(weights, row_codes)
    _, centered_sums = _center_sums(weights, sums)
    score = (row_codes * (centered_sums[1:, 1] + 2 * centered_sums[1:, 2])).sum()
    score -= (coefficients * centered_sums[:, 1:].sum(axis=0)).sum()
    sum_of_squares = (row_codes**2 * compute_row_sums_of_squares(weights)[1:]).sum()
    rounding_error = ROUNDING_TOLERANCE * (sum_of_squares + (totals[::2] * coefficients**2).sum())
    return score, sum_of_squares - (coefficients * cross_products).sum() - rounding_error


def compute_additive_score(weights: Table, sums: Table, row_codes: Any) -> tuple[Value, Value]:
    """Return Σw·r and a lower bound of ΣW·w², where w is x·z adjusted for the additive main effects."""
    row_weights = weights.sum(axis=1)
    x, z = center_codes(row_weights, row_codes), center_codes(weights.sum(axis=0), (1, 2))
    z_sums, z_squares = (weights * z).sum(axis=1), (weights * z**2).sum(axis=1)
    xx, xz, zz = (x**2 * row_weights).sum(), (x * z_sums).sum(), z_squares.sum()
    x_slope, z_slope = _solve_2x2((xx, xz, zz), ((x**2 * z_sums).sum(), (x * z_squares).sum()))
    intercept = xz / (row_weights.sum() + EPSILON)
    adjusted = (x - z_slope)[:, None] * z - (intercept + x_slope * x)[:, None]
    rounding_error = ROUNDING_TOLERANCE * ((x**2 * z_squares).sum() + xx * x_slope**2 + zz * z_slope**2)
    return (sums * adjusted).sum(), (weights * adjusted**2).sum() - rounding_error
