"""The variance of a single variant's score under the polygenic model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.call_patterns import average_over_called, compute_similarities, select_patterns
from gxg_cli.background.eigendecomposition import iter_tiles
from gxg_cli.background.inflation import compute_variant_statistics
from gxg_cli.background.markers import compute_class_terms, sample_markers
from gxg_cli.background.reml import PolygenicFit
from gxg_cli.background.scale_factors import (
    VARIANT_BATCH_SIZE,
    center_on_called,
    estimate_precision_diagonal,
    estimate_variant_precisions,
    fit_residual_model,
)
from gxg_cli.background.score_test import ScoreTest
from gxg_cli.data.cohort import MISSING, GenotypeSource, VariantTable
from gxg_cli.data.genotype_values import GenotypeValues, read_genotype_values
from gxg_cli.runtime.threads import map_on_threads
from gxg_cli.stats.null_model import NullModel

EXACT_CHI2_THRESHOLD = 4.0  # χ² on two degrees of freedom, exceeded by one null variant in seven.
MIN_CALIBRATION_VARIANT_COUNT = 200
PATTERN_VARIANT_COUNT = 256  # Sampled to find call patterns.
INFLATION_VARIANT_COUNT = 1024  # Sampled to measure a pattern's inflation.
MIN_SINGULAR_VALUE = 1e-4  # Of the orthonormal covariates, restricted to a pattern.
MAX_SAMPLED_CHI2 = 12.0  # Limits the influence of true associations on that measure.


@dataclass(frozen=True)
class MixedVariantModel:
    """The information of columns C is `ols_weight` times that of least squares, plus `gls_weight`·CᵀPC.

    It is exact for variants with χ² above EXACT_CHI2_THRESHOLD, and estimated by `mean_ratios` for the rest.
    P is scaled for each variant, so that its diagonal matches the residual variance of the called samples.
    """

    fit: PolygenicFit
    null: NullModel  # Replaces `BackgroundModel.null` and its scale factors in tests of single variants.
    ols_weight: float
    gls_weight: float
    mean_ratios: NDArray[
        np.float64
    ]  # To the least-squares information, for the additive and dominance columns.
    precision_diagonal: NDArray[np.float32] | None = None  # Of P, scaled to mean 1. None is constant.
    # Packed masks (patterns, bytes) of frequent sets of called samples, and the genomic control factor of
    # each. One study of a merged cohort can be more heritable than the model, which is fitted to all.
    pattern_masks: NDArray[np.uint8] | None = None
    pattern_inflation: NDArray[np.float64] | None = None

    def compute_gls_terms(
        self,
        genotypes: GenotypeSource,
        variant_indices: NDArray[np.intp],
        score: NDArray[np.float64],
        information: NDArray[np.float64],
        variance: NDArray[np.float64],
        mean_diagonal: NDArray[np.float64],
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the GLS score and information of the two class terms (see `compute_class_terms`).

        Parameters
        ----------
        variant_indices : (variant_count,)
            Indices into `genotypes`.
        score, information : (2, variant_count) and (2, 2, variant_count)
            The least-squares or logistic terms over each variant's called samples, scaled by `variance`.
        variance : (variant_count,)
            The residual variance of the called samples; for a binary trait, relative to the cohort's.
        mean_diagonal : (variant_count,)
            The mean of `precision_diagonal` over the called samples.
        """
        factors = self.gls_weight * variance / mean_diagonal
        if not self.null.binary:
            factors = self.precision_factor * mean_diagonal / variance
            score, information = score * mean_diagonal, information * mean_diagonal**2
        additive_products = information[:, 0] + 2 * information[:, 1]
        additive = (
            additive_products[:, None] * additive_products / (additive_products[0] + 2 * additive_products[1])
        )
        corrected = self.mean_ratios[0] * additive + self.mean_ratios[1] * (information - additive)
        # The ridge regularizes variants with two genotype classes, whose information has rank one.
        (first, covariance), (_, second) = corrected + 1e-6 * np.eye(2)[:, :, None] * np.trace(corrected)
        statistic = (
            second * score[0] ** 2 - 2 * covariance * score[0] * score[1] + first * score[1] ** 2
        ) / (first * second - covariance**2)
        exact_indices = np.flatnonzero(statistic > EXACT_CHI2_THRESHOLD)
        for tile in iter_tiles(len(exact_indices), VARIANT_BATCH_SIZE):
            batch = exact_indices[tile]
            precision = self.fit.compute_information(
                self._build_class_columns(read_genotype_values(genotypes, variant_indices[batch]))
            )
            corrected[:, :, batch] = self.ols_weight * information[:, :, batch] + factors[batch] * precision
        inflation = self._get_inflation(genotypes, variant_indices)
        return score / inflation, corrected / inflation

    @property
    def precision_factor(self) -> float:
        """`gls_weight`, times the cohort's residual variance if the trait is quantitative."""
        sample_count, column_count = self.null.basis.shape
        variance = self.null.residuals @ self.null.residuals / (sample_count - column_count)
        return self.gls_weight if self.null.binary else self.gls_weight * float(variance)

    def _get_inflation(
        self, genotypes: GenotypeSource, variant_indices: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """Return the `pattern_inflation` of the pattern nearest to each SNP's called samples."""
        inflation = np.ones(len(variant_indices))
        if self.pattern_masks is not None and self.pattern_inflation is not None:
            for tile in iter_tiles(len(variant_indices), VARIANT_BATCH_SIZE):
                masks = np.packbits(genotypes.read_hard_calls(variant_indices[tile]) != MISSING, axis=1)
                nearest = compute_similarities(masks, self.pattern_masks).argmax(axis=1)
                inflation[tile] = self.pattern_inflation[nearest]
        return inflation

    def calibrate_patterns(
        self, variants: VariantTable, genotypes: GenotypeSource, thread_count: int
    ) -> MixedVariantModel:
        """Return the model with a genomic control factor, at least 1, for each incomplete call pattern.

        The factor is the mean χ² of SNPs from the whole genome, restricted to the pattern's samples. The
        pattern's own SNPs would not do: they may have been typed because they are associated.
        """
        markers, sample_count = sample_markers(variants, INFLATION_VARIANT_COUNT), genotypes.sample_count
        if not len(markers):
            return self
        is_called = genotypes.read_hard_calls(markers[:PATTERN_VARIANT_COUNT]) != MISSING
        masks = select_patterns(np.packbits(is_called, axis=1), sample_count)
        if len(masks) == 1:
            return self
        inflation, test = np.ones(len(masks)), ScoreTest.from_null_model(self.null)
        batches = [markers[tile] for tile in iter_tiles(len(markers), VARIANT_BATCH_SIZE)]
        for index in range(1, len(masks)):
            in_pattern = np.unpackbits(masks[index], count=sample_count).astype(bool)
            refitted = _refit_covariates(test, in_pattern)
            compute_statistics = partial(self._compute_pattern_statistics, test, refitted, genotypes)
            statistics = np.concatenate(list(map_on_threads(compute_statistics, batches, thread_count)))
            if len(statistics) >= MIN_CALIBRATION_VARIANT_COUNT:
                inflation[index] = max(np.minimum(statistics, MAX_SAMPLED_CHI2).mean(), 1)
        return replace(self, pattern_masks=masks, pattern_inflation=inflation)

    def _compute_pattern_statistics(
        self,
        test: ScoreTest,
        refitted: ScoreTest,
        genotypes: GenotypeSource,
        variant_indices: NDArray[np.intp],
    ) -> NDArray[np.float64]:
        """Return the additive χ² over the samples of `refitted`, of the variants that are called in most."""
        values, in_pattern = read_genotype_values(genotypes, variant_indices), refitted.weights > 0
        is_called = (values != MISSING) & in_pattern
        x = center_on_called(values.astype(np.float32), is_called)
        is_usable = (2 * is_called.sum(axis=1) > in_pattern.sum()) & x.any(axis=1)
        if self.precision_diagonal is None or not is_usable.any():
            return np.empty(0)
        x, is_called = x[is_usable], is_called[is_usable]
        precision = self.fit.compute_information((x * np.sqrt(test.weights))[None])[0, 0]
        precision /= average_over_called(self.precision_diagonal, is_called)
        variance = self.ols_weight * refitted.compute_information(x) + self.precision_factor * precision
        variance *= test.compute_called_dispersion(is_called)
        return (x @ refitted.scores)[variance > 0] ** 2 / variance[variance > 0]

    def _build_class_columns(self, values: GenotypeValues) -> NDArray[np.float32]:
        """Return the two centered class terms times the square root of the weights; missing calls are 0."""
        weights = (values != MISSING) * self.null.weights.astype(np.float32)
        classes = compute_class_terms(values)
        fractions = (classes * weights).sum(axis=2, keepdims=True) / weights.sum(axis=1, keepdims=True)
        return (classes - fractions) * np.sqrt(weights)


def _refit_covariates(test: ScoreTest, in_pattern: NDArray[np.bool_]) -> ScoreTest:
    """Return `test` on the samples `in_pattern` alone, with the covariates projected out among them."""
    root = np.sqrt(test.weights) * in_pattern
    inverse_root = np.divide(1, root, out=np.zeros_like(root), where=root > 0)
    vectors, values, _ = np.linalg.svd(test.covariates * inverse_root[:, None], full_matrices=False)
    basis = vectors[:, values > MIN_SINGULAR_VALUE]
    covariates = root[:, None] * basis
    scores = test.scores * in_pattern - covariates @ ((test.scores * inverse_root) @ basis)
    return ScoreTest(scores, root**2, covariates)


def fit_quantitative_variant_model(
    fit: PolygenicFit,
    covariates: NDArray[np.float64],
    variants: VariantTable,
    genotypes: GenotypeSource,
    thread_count: int,
) -> MixedVariantModel:
    """Return the GLS model, whose information is c·CᵀPC divided by the null variance c·σ²."""
    null, rescaling = fit_residual_model(fit, covariates)
    diagonal = estimate_precision_diagonal(fit)
    precisions = estimate_variant_precisions(fit, diagonal, null.basis, variants, genotypes, thread_count)
    model = MixedVariantModel(fit, null, 0.0, 1 / fit.variance, rescaling * precisions, diagonal)
    return model.calibrate_patterns(variants, genotypes, thread_count)


def fit_binary_variant_model(
    fit: PolygenicFit, null: NullModel, variants: VariantTable, genotypes: GenotypeSource, thread_count: int
) -> MixedVariantModel:
    """Return the model for the logistic `null`, whose covariates include the leave-one-out prediction.

    Relatives predict each other, so their residuals are negatively correlated, and a score has less variance
    than the logistic model assumes. In a linear model the ratio would be CᵀPC divided by CᵀC and by the mean
    diagonal of P. The true ratio lies between that and 1, and is estimated from the mean χ² of the variants.
    True associations bias the estimate toward 1, which is conservative.
    """
    diagonal = 1 - float(fit.covariance.shrinkage @ fit.covariance.relationships.eigenvalues) / len(
        null.trait
    )
    relative_diagonal = estimate_precision_diagonal(fit)
    linear_ratios = (
        estimate_variant_precisions(fit, relative_diagonal, null.basis, variants, genotypes, thread_count)
        / diagonal
    )
    statistics, _ = compute_variant_statistics(
        ScoreTest.from_null_model(null), variants, genotypes, thread_count
    )
    gls_fraction = 0.0
    if len(statistics) >= MIN_CALIBRATION_VARIANT_COUNT and linear_ratios[0] < 1:
        gls_fraction = float(np.clip((1 - statistics.mean()) / (1 - linear_ratios[0]), 0, 1))
    model = MixedVariantModel(
        fit,
        null,
        1 - gls_fraction,
        gls_fraction / diagonal,
        1 - gls_fraction + gls_fraction * linear_ratios,
        relative_diagonal,
    )
    return model.calibrate_patterns(variants, genotypes, thread_count)
