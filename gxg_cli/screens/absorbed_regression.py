"""The regression of a screen beside a categorical covariate with many levels, without indicator columns."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.genotype_values import GenotypeValues
from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.screens.called_gram import MIN_DIAGONAL
from gxg_cli.screens.projection import MissingCalls
from gxg_cli.screens.regression import GenotypeSums, ResponseSums, VariantFit, VariantRegression
from gxg_cli.stats.cholesky import factor_cholesky, solve_cholesky
from gxg_cli.stats.fit_result import compute_rank
from gxg_cli.stats.levels import compute_within_basis, sum_by_level
from gxg_cli.stats.null_model import NullModel

CLASS_TERM_COUNT = 2


class _LevelModel(NamedTuple):
    """The columns that no variant changes: the covariates within levels, then the working response."""

    level_indices: NDArray[np.uintp]
    weights: NDArray[np.float64]
    columns: NDArray[np.float64]  # (samples, columns).
    gram: NDArray[np.float64]  # Weighted, like the sums below.
    level_totals: NDArray[np.float64]  # (levels, columns + 2): those of `columns`, the weight and the count.


class AbsorbedRegression(VariantRegression):
    """A `VariantRegression` whose time for a variant hardly grows with the number of levels."""

    def __init__(
        self,
        null: NullModel,
        precision_diagonal: NDArray[np.float32] | None,
        level_indices: NDArray[np.intp],
    ) -> None:
        self._level_indices = level_indices
        super().__init__(null, precision_diagonal)
        within_basis, weights = self._summed_basis[1:].T, self.weights[:, None]
        columns = np.ascontiguousarray(np.column_stack([within_basis, self.residuals / self.weights]))
        totals = sum_by_level(np.hstack([weights * columns, weights, np.ones_like(weights)]), level_indices)
        self._model = _LevelModel(
            level_indices.astype(np.uintp), self.weights, columns, columns.T @ (weights * columns), totals
        )
        # The coordinates in `basis` of each level's indicator, and of each column of `within_basis`.
        weighted_basis = self.basis.T * weights
        self._coordinates = np.vstack(
            [sum_by_level(weighted_basis, level_indices), within_basis.T @ weighted_basis]
        )

    def _select_summed_basis(self) -> NDArray[np.float64]:
        return np.vstack(
            [self.basis[0], compute_within_basis(self.basis.T, self.weights, self._level_indices).T]
        )

    def _fit_variants(self, values: GenotypeValues, sums: GenotypeSums, response: ResponseSums) -> VariantFit:
        products = np.concatenate([sums.products[:, :, 1:], response.class_products[:, :, None]], axis=2)
        gram, rank = np.empty((len(values), 3, 3)), np.empty(len(values), np.int64)
        coefficients = np.zeros((len(values), CLASS_TERM_COUNT, len(self._coordinates)))
        _absorb_levels(values, sums.missing, self._model, sums.gram, products, gram, coefficients, rank)
        converted = coefficients.reshape(-1, len(self._coordinates)) @ self._coordinates
        return VariantFit.from_gram(
            gram, converted.reshape(len(values), CLASS_TERM_COUNT, len(self.basis)), rank
        )


@compile_vector_kernel
def _absorb_levels(
    values: GenotypeValues,
    missing: MissingCalls,
    model: _LevelModel,
    class_grams: NDArray[np.float64],
    class_products: NDArray[np.float64],
    residual_grams: NDArray[np.float64],
    coefficients: NDArray[np.float64],
    ranks: NDArray[np.int64],
) -> None:
    """Regress each variant's class terms and the response on the levels and the other covariates.

    Parameters
    ----------
    class_grams, class_products
        The weighted products of the class terms with themselves, and with `model.columns`.
    residual_grams : (variants, 3, 3)
        Filled for the class terms and the response.
    coefficients : (variants, 2, levels + covariates)
        Filled for the class terms. Initially 0.
    """
    level_count, fixed_count = len(model.level_totals), model.columns.shape[1]
    covariate_count, size = fixed_count - 1, fixed_count + CLASS_TERM_COUNT
    gram, level_sums = np.empty((size, size)), np.empty((level_count, size + 2))
    weight_column, count_column, solution = size, size + 1, np.empty(size)
    for variant in range(len(values)):
        for row in range(fixed_count):
            for column in range(row + 1):
                gram[row, column] = model.gram[row, column]
        for term in range(CLASS_TERM_COUNT):
            for column in range(fixed_count):
                gram[fixed_count + term, column] = class_products[variant, term, column]
            for other in range(term + 1):
                gram[fixed_count + term, fixed_count + other] = class_grams[variant, term, other]
        for level in range(level_count):
            for column in range(fixed_count):
                level_sums[level, column] = model.level_totals[level, column]
            for offset in range(2):
                level_sums[level, fixed_count + offset] = 0.0
                level_sums[level, weight_column + offset] = model.level_totals[level, fixed_count + offset]
        for sample in range(values.shape[1]):
            x, sample_level = max(np.float64(values[variant, sample]), 0.0), model.level_indices[sample]
            level_sums[sample_level, np.uintp(fixed_count)] += model.weights[sample] * x * (2 - x)
            level_sums[sample_level, np.uintp(fixed_count + 1)] += model.weights[sample] * x * (x - 1) * 0.5
        for sample in missing.sample_indices[missing.offsets[variant] : missing.offsets[variant + 1]]:
            sample_level, weight = model.level_indices[sample], model.weights[sample]
            level_sums[sample_level, weight_column] -= weight
            level_sums[sample_level, count_column] -= 1
            for row in range(fixed_count):
                weighted = weight * model.columns[sample, row]
                level_sums[sample_level, row] -= weighted
                for column in range(row + 1):
                    gram[row, column] -= weighted * model.columns[sample, column]

        ranks[variant] = 0
        for level in range(level_count):  # Afterwards, `level_sums` holds the means.
            is_present = level_sums[level, count_column] > 0
            ranks[variant] += is_present
            inverse_weight = 1 / level_sums[level, weight_column] if is_present else 0.0
            for row in range(size - 1, -1, -1):
                mean = level_sums[level, row] * inverse_weight
                for column in range(row + 1):
                    gram[row, column] -= mean * level_sums[level, column]
                level_sums[level, row] = mean
        for row in range(covariate_count):
            gram[row, row] = gram[row, row] if gram[row, row] > MIN_DIAGONAL else 0.0
        factor_cholesky(gram, covariate_count)
        ranks[variant] += compute_rank(gram, np.int64(0), covariate_count)

        for term in range(3):
            row = fixed_count + term if term < CLASS_TERM_COUNT else covariate_count
            for column in range(covariate_count):
                solution[column] = gram[row, column]
            solve_cholesky(gram, covariate_count, solution)
            for other in range(term + 1):
                other_row = fixed_count + other if other < CLASS_TERM_COUNT else covariate_count
                residual = gram[max(row, other_row), min(row, other_row)]
                for column in range(covariate_count):
                    residual -= solution[column] * gram[other_row, column]
                residual_grams[variant, term, other] = residual_grams[variant, other, term] = residual
            if term < CLASS_TERM_COUNT:
                for column in range(covariate_count):
                    coefficients[variant, term, level_count + column] = solution[column]
                for level in range(level_count):
                    coefficients[variant, term, level] = level_sums[level, row]
                    for column in range(covariate_count):
                        coefficients[variant, term, level] -= solution[column] * level_sums[level, column]
