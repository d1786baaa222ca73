"""The weighted least-squares regression of the interaction screen, in time linear in the covariate count.

The columns of a variant x are its two class terms, x·e for the covariate e, and the working response.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import GenotypeValues, round_dosages
from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.screens.projection import MissingCalls, project_out_covariates
from gxg_cli.screens.regression import VariantRegression
from gxg_cli.stats.cholesky import factor_cholesky
from gxg_cli.stats.design_matrix import compute_weighted_gram, orthonormalize_columns

VARIANCE_TOLERANCE = 1e-10  # A column with a smaller fraction left after the covariates is collinear.
LEVERAGE_TOLERANCE = 1e-8  # A sample with 1 - h below this is fitted exactly.


class InteractionFit(NamedTuple):
    """The Gram-Schmidt orthonormalization of each variant's columns, after the covariates.

    Attributes
    ----------
    directions : (variant_count, 4, sample_count)
        Unit vectors, or 0 for a collinear column.
    lower : (variant_count, 4, 4)
        In its lower triangle, the coordinates of each column along `directions`.
    is_called : (variant_count, sample_count)
    residual_df, effective_sample_size : (variant_count,)
        The latter is 1/Σw⁴, for the direction w of x·e.
    robust_variance_ratio : (variant_count,)
        The largest of three estimates of the variance of wᵀy, divided by the first: the pooled s²; HC3; and
        s²(x)·s²(e)/s², from the residual variances by nearest genotype and by tertile of e.
    """

    directions: NDArray[np.float64]
    lower: NDArray[np.float64]
    is_called: NDArray[np.bool_]
    residual_df: NDArray[np.int64]
    effective_sample_size: NDArray[np.float64]
    robust_variance_ratio: NDArray[np.float64]


class InteractionRegression:
    """Fits variants times the covariate `exposure`, on the null model of `regression`."""

    def __init__(self, regression: VariantRegression, exposure: NDArray[np.float64]) -> None:
        self.exposure, self._rows = exposure - exposure.mean(), regression.weighted_rows
        self._root_weights = np.sqrt(regression.weights)
        self._response = regression.residuals / self._root_weights
        self._leverages = np.square(self._rows).sum(axis=1)
        _, level_indices, level_counts = np.unique(exposure, return_inverse=True, return_counts=True)
        midranks = (level_counts.cumsum() - level_counts / 2) / len(exposure)
        tertiles = np.arange(3) if len(level_counts) <= 3 else 3 * midranks
        self._tertiles = tertiles.astype(np.uint8)[level_indices]

    def fit_variants(self, values: GenotypeValues) -> InteractionFit:
        """Fit each row of `values` (variant_count, sample_count) on its called samples."""
        (variant_count, sample_count), is_called = values.shape, values != MISSING
        columns, lower = np.empty((variant_count, 4, sample_count)), np.empty((variant_count, 4, 4))
        _fill_columns(
            values.astype(np.float32, copy=False),
            self.exposure,
            self._root_weights,
            self._response,
            columns,
            lower,
        )
        coefficients = (columns.reshape(-1, sample_count) @ self._rows).reshape(variant_count, 4, -1)
        diagonal, called_counts = np.einsum("vcc->vc", lower), is_called.sum(axis=1)  # A view of `lower`.
        min_diagonal = VARIANCE_TOLERANCE * diagonal
        ranks = project_out_covariates(
            MissingCalls.from_values(values, called_counts), self._rows, coefficients, lower
        )
        diagonal *= diagonal > min_diagonal
        directions = (coefficients.reshape(4 * variant_count, -1) @ self._rows.T).reshape(columns.shape)
        _orthonormalize_residuals(columns, is_called, lower, directions)
        residual_df = called_counts - ranks - np.count_nonzero(diagonal[:, :3], axis=1)
        # The covariates' leverages are those of all samples, scaled to sum to the rank over the called ones.
        leverage_scales = ranks / np.einsum("vn,n->v", is_called, self._leverages)
        sums, cell_sums = np.empty((2, variant_count)), np.zeros((3, variant_count, 3, 3))
        _sum_variance_terms(
            directions,
            round_dosages(values),
            self._tertiles,
            self._leverages,
            leverage_scales,
            sums,
            cell_sums,
        )
        contrast_sums, square_sums, df_sums = cell_sums
        genotype_ratios, tertile_ratios = (
            np.divide(
                residual_df[:, None] * square_sums.sum(axis),
                df_sums.sum(axis),
                out=np.ones((variant_count, 3)),
                where=df_sums.sum(axis) > LEVERAGE_TOLERANCE,
            )
            for axis in (2, 1)
        )
        product_ratio = np.einsum("vxe,vx,ve->v", contrast_sums, genotype_ratios, tertile_ratios)
        robust_ratio = np.maximum(np.maximum(residual_df * sums[1], product_ratio), 1)
        return InteractionFit(
            directions, lower, is_called, residual_df, 1 / np.maximum(sums[0], 1 / sample_count), robust_ratio
        )


@compile_vector_kernel
def _fill_columns(
    dosages: NDArray[np.float32],
    exposure: NDArray[np.float64],
    root_weights: NDArray[np.float64],
    response: NDArray[np.float64],
    columns: NDArray[np.float64],
    gram: NDArray[np.float64],
) -> None:
    """Fill the weighted `columns`, with 0 for missing calls, and their `gram` matrices."""
    ones = np.ones(len(exposure))
    for variant in range(len(dosages)):
        design = columns[variant]
        for sample in range(len(exposure)):
            dosage = np.float64(dosages[variant, sample])
            weighted = root_weights[sample] * dosage if dosage >= 0 else 0.0
            design[0, sample] = weighted * (2 - dosage)
            design[1, sample] = weighted * (dosage - 1) * 0.5
            design[2, sample] = weighted * exposure[sample]
            design[3, sample] = response[sample] * (dosage >= 0)
        compute_weighted_gram(design, np.int64(4), ones, gram[variant])
        for row in range(4):
            for column in range(row):
                gram[variant, column, row] = gram[variant, row, column]


@compile_vector_kernel
def _orthonormalize_residuals(
    columns: NDArray[np.float64],
    is_called: NDArray[np.bool_],
    gram: NDArray[np.float64],
    fitted: NDArray[np.float64],
) -> None:
    """Overwrite `fitted` with the orthonormalized `columns - fitted`, and their `gram` with its factor."""
    for variant in range(len(columns)):
        for column in range(4):
            for sample in range(columns.shape[2]):
                columns[variant, column, sample] -= (
                    fitted[variant, column, sample] * is_called[variant, sample]
                )
        factor_cholesky(gram[variant], np.int64(4))
        orthonormalize_columns(columns[variant], np.int64(4), gram[variant], fitted[variant])


@compile_vector_kernel
def _sum_variance_terms(
    directions: NDArray[np.float64],
    calls: NDArray[np.int8],
    tertiles: NDArray[np.uint8],
    leverages: NDArray[np.float64],
    leverage_scales: NDArray[np.float64],
    sums: NDArray[np.float64],
    cell_sums: NDArray[np.float64],
) -> None:
    """Fill `sums` with Σw⁴ and Σw²r²/(1 - h)², and `cell_sums` with Σw², Σr² and Σ(1 - h) by cell.

    Here w and r are the directions of x·e and of the residual, and a cell is a genotype and a tertile.
    """
    sample_dfs = np.empty(len(leverages))
    for variant in range(len(calls)):
        first, second, contrast, residual = (
            directions[variant, 0],
            directions[variant, 1],
            directions[variant, 2],
            directions[variant, 3],
        )
        fourth_power_sum = hc3_sum = 0.0
        for sample in range(len(leverages)):
            square = contrast[sample] ** 2
            leverage = (
                leverage_scales[variant] * leverages[sample]
                + first[sample] ** 2
                + second[sample] ** 2
                + square
            )
            df = sample_dfs[sample] = 1 - leverage if leverage < 1 else 0.0
            fourth_power_sum += square * square
            hc3_term = square * residual[sample] ** 2 / (df * df)
            hc3_sum += hc3_term if df > LEVERAGE_TOLERANCE else 0.0
        sums[0, variant], sums[1, variant] = fourth_power_sum, hc3_sum
        for sample in range(len(leverages)):
            if calls[variant, sample] >= 0:
                genotype, tertile = np.uint8(calls[variant, sample]), tertiles[sample]
                cell_sums[0, variant, genotype, tertile] += contrast[sample] ** 2
                cell_sums[1, variant, genotype, tertile] += residual[sample] ** 2
                cell_sums[2, variant, genotype, tertile] += sample_dfs[sample]
