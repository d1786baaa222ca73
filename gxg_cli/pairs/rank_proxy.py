"""The proxy that replaces the rank test in prefilters, and a bound of its error.

The rank test's scores differ for every pair. The proxy is the conditional test on one fixed set of scores ψ₀,
those of the null model's residuals. Let ψⱼ be the scores after the main effects of variant j, and Dⱼ the root
mean square of ψⱼ - ψ₀, weighted by the variant's squared centered genotype. The root statistics of a pair
(a, b) differ by

- a random term with the standard deviation √(D_a² + D_b²), and
- a bias from the curvature of the scores in both main effects, at most √(D_a·z_a·D_b·z_b), where zⱼ is the
  root χ² of the variant's main effects on ψ₀.

With the margin gⱼ = STANDARD_DEVIATION_COUNT·Dⱼ + Dⱼ·zⱼ/√2, their sum is at most √(g_a² + g_b²).
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING, GenotypeSource
from gxg_cli.data.genotype_values import center_genotypes, read_genotype_values
from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.stats.null_model import NullModel, fit_null_model
from gxg_cli.stats.radix_sort import compute_sort_order
from gxg_cli.stats.ranks import compute_normal_quantiles, compute_rank_normal_scores

STANDARD_DEVIATION_COUNT = 5.0
VALUES_PER_BATCH, MIN_BATCH_SIZE = 1 << 15, 8
QUANTILES_PER_SAMPLE = 8
COLLINEARITY_TOLERANCE = 1e-6
LINEAR, QUADRATIC, SCORES, PROXY_SCORES, COLUMN_COUNT = range(5)  # The columns of a variant.


class RankProxy:
    """The scores ψ₀ of a null model, and the margin of each variant. Thread-safe."""

    def __init__(self, genotypes: GenotypeSource, null: NullModel, tie_noise: NDArray[np.float64]) -> None:
        residuals = null.residuals / null.residuals.std()
        self.null = fit_null_model(
            compute_rank_normal_scores(residuals + tie_noise), null.basis[:, 1:], False
        )
        self._genotypes, self._basis, self._tie_noise = (
            genotypes,
            null.basis.T.astype(np.float32, order="C"),
            tie_noise,
        )
        self._responses = np.array([residuals, self.null.residuals], np.float32)
        self._quantiles = compute_normal_quantiles(QUANTILES_PER_SAMPLE * len(residuals)).astype(np.float32)
        self._margins = np.full(genotypes.variant_count, np.nan)

    def compute_margins(self, variant_indices: NDArray[np.integer]) -> NDArray[np.float64]:
        """Return gⱼ for each of `variant_indices`. Each variant's is computed once."""
        pending = np.unique(variant_indices[np.isnan(self._margins[variant_indices])])
        batch_size = max(MIN_BATCH_SIZE, VALUES_PER_BATCH // self._genotypes.sample_count)
        for start in range(0, len(pending), batch_size):
            batch = pending[start : start + batch_size]
            margins = self._compute_batch(batch)
            self._margins[batch] = np.where(np.isnan(margins), np.inf, margins)
        return self._margins[variant_indices]

    def _compute_batch(self, variant_indices: NDArray[np.integer]) -> NDArray[np.float64]:
        values = read_genotype_values(self._genotypes, variant_indices)
        is_called, columns = values != MISSING, np.empty((COLUMN_COUNT, *values.shape), np.float32)
        columns[LINEAR] = center_genotypes(values)
        columns[QUADRATIC] = squares = columns[LINEAR] ** 2
        np.multiply(self._responses[:, None], is_called, out=columns[SCORES:])
        fitted = self._fit_covariates(columns)
        _rank_residuals(columns, fitted, is_called, self._tie_noise, self._quantiles)
        margins, fitted_scores = np.empty(len(values)), self._fit_covariates(columns[SCORES])
        _compare_scores(columns, fitted_scores, fitted[PROXY_SCORES], is_called, squares, margins)
        return margins

    def _fit_covariates(self, columns: NDArray[np.float32]) -> NDArray[np.float32]:
        coefficients = columns.reshape(-1, columns.shape[-1]) @ self._basis.T
        return (coefficients @ self._basis).reshape(columns.shape)


@compile_vector_kernel
def _multiply_vectors(first: NDArray[np.float32], second: NDArray[np.float32]) -> np.float32:
    total = np.float32(0)
    for sample in range(len(first)):
        total += first[sample] * second[sample]
    return total


@compile_vector_kernel
def _remove_fits(
    columns: NDArray[np.float32],
    column: int,
    variant: int,
    fitted: NDArray[np.float32],
    is_called: NDArray[np.bool_],
) -> float:
    """Subtract the covariates' `fitted` values, then the main effects, whose sum of squares is returned.

    The regression on the covariates in the called samples is approximated by one step.
    """
    values, called_count, explained = columns[column, variant], 0, 0.0
    for sample in range(len(values)):
        called_count += is_called[sample]
    scale = np.float32(len(values) / called_count)
    for sample in range(len(values)):
        values[sample] -= scale * fitted[sample] * np.float32(is_called[sample])
    for main_effect in range(min(column, SCORES)):
        direction = columns[main_effect, variant]
        coefficient = _multiply_vectors(values, direction)
        explained += coefficient**2
        for sample in range(len(values)):
            values[sample] -= coefficient * direction[sample]
    return explained


@compile_vector_kernel
def _rank_residuals(
    columns: NDArray[np.float32],
    fitted: NDArray[np.float32],
    is_called: NDArray[np.bool_],
    tie_noise: NDArray[np.float64],
    quantiles: NDArray[np.float32],
) -> None:
    """Orthonormalize each variant's main effects, and replace its trait by ψⱼ."""
    keys = np.empty(len(tie_noise))
    for variant in range(len(is_called)):
        for column in range(SCORES + 1):
            values = columns[column, variant]
            min_squares = (
                COLLINEARITY_TOLERANCE * _multiply_vectors(values, values) if column < SCORES else 0.0
            )
            _remove_fits(columns, column, variant, fitted[column, variant], is_called[variant])
            squares = _multiply_vectors(values, values)
            scale = np.float32(1 / np.sqrt(squares) if squares > min_squares else 0.0)
            for sample in range(len(values)):
                values[sample] *= scale
        scores, called_count = columns[SCORES, variant], 0
        for sample in range(len(keys)):
            called_count += is_called[variant, sample]
        for sample in range(len(keys)):
            keys[sample] = (
                scores[sample] * np.sqrt(called_count) + tie_noise[sample]
                if is_called[variant, sample]
                else np.inf
            )
        for rank, sample in enumerate(compute_sort_order(keys)):
            scores[sample] = (
                quantiles[np.uintp((rank + 0.5) * (len(quantiles) / called_count))]
                if rank < called_count
                else 0.0
            )


@compile_vector_kernel
def _compare_scores(
    columns: NDArray[np.float32],
    fitted_scores: NDArray[np.float32],
    fitted_proxy_scores: NDArray[np.float32],
    is_called: NDArray[np.bool_],
    weights: NDArray[np.float32],
    margins: NDArray[np.float64],
) -> None:
    """Fill `margins`, from the residuals of ψⱼ and of ψ₀."""
    for variant in range(len(margins)):
        _remove_fits(columns, np.int64(SCORES), variant, fitted_scores[variant], is_called[variant])
        explained = _remove_fits(
            columns, np.int64(PROXY_SCORES), variant, fitted_proxy_scores[variant], is_called[variant]
        )
        scores, proxy_scores = columns[SCORES, variant], columns[PROXY_SCORES, variant]
        score_norm, proxy_norm = (
            np.sqrt(_multiply_vectors(scores, scores)),
            np.sqrt(_multiply_vectors(proxy_scores, proxy_scores)),
        )
        error_squares = weight_sum = called_count = np.float32(0)
        for sample in range(len(scores)):
            difference = scores[sample] / score_norm - proxy_scores[sample] / proxy_norm
            error_squares += weights[variant, sample] * difference * difference
            weight_sum += weights[variant, sample]
            called_count += np.float32(is_called[variant, sample])
        main_effect_z = np.sqrt(called_count * explained) / proxy_norm
        error = np.sqrt(called_count * error_squares / weight_sum)
        margins[variant] = error * (STANDARD_DEVIATION_COUNT + main_effect_z / np.sqrt(2.0))
