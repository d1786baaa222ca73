"""A screen for variants that change the variance of a quantitative trait.

The response is the absolute deviation of each residual from the median of its genotype class, which is
regressed on the allele count and the covariates (Marderstein et al. 2021). The medians hardly affect the null
distribution, so the additive test of the deviations from the overall median supplies the saddlepoint
approximation and the mixed model, and only its response is adjusted for each variant.
"""

from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.cache import GenotypeCache
from gxg_cli.background.eigendecomposition import iter_tiles
from gxg_cli.background.fit import fit_covariate_model, is_confounded
from gxg_cli.background.model import BackgroundModel
from gxg_cli.background.reml import fit_polygenic_model
from gxg_cli.background.variant_model import fit_quantitative_variant_model
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.genotype_values import GenotypeValues, round_dosages
from gxg_cli.data.schemas.base import REAL
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.errors import GxgError
from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.screens.marginal import MarginalScreen
from gxg_cli.screens.projection import MissingCalls
from gxg_cli.screens.regression import ResponseSums, VariantRegression
from gxg_cli.stats.null_model import NullModel, fit_null_model

# Estimating a median reduces a class's sum of deviations by about this many mean deviations: π/4 for normal
# residuals. It is added back, since otherwise a rare genotype would appear to lower the variance.
MEDIAN_BIAS = np.pi / 4
MIN_DISTINCT_VALUE_COUNT = 3
VARIANT_BATCH_SIZE = 16


class VarianceScreen:
    """A `VariantScreen` whose BETA_VAR is the change in mean absolute deviation for each copy of A1."""

    schema = SCREEN_SCHEMA.with_columns(BETA_VAR=REAL, SE_VAR=REAL)
    buffer_count = VARIANT_BATCH_SIZE

    def __init__(self, mean_screen: MarginalScreen, deviation_screen: MarginalScreen) -> None:
        self._mean_screen, self._deviation_screen = mean_screen, deviation_screen

    @classmethod
    def prepare_cohort(cls, cohort: TraitCohort, config: ScreenConfig) -> TraitCohort:
        """Return `cohort`, unless its trait has only two values."""
        if len(np.unique(cohort.trait)) < MIN_DISTINCT_VALUE_COUNT:
            raise GxgError(
                f"`test=variance` needs a quantitative trait, but {cohort.trait_name} has only two values, "
                "so its variance follows from its mean. Use `test=latent`."
            )
        return cohort

    @classmethod
    def needs_mixed_model(cls, cohort: TraitCohort, cache: GenotypeCache) -> bool:
        """Return whether relatives or populations differ in variance, which inflates this screen."""
        deviations = _compute_deviations(fit_covariate_model(cohort).null.residuals)
        return is_confounded(replace(cohort, trait=deviations), cache)

    @classmethod
    def from_cohort(
        cls, cohort: TraitCohort, background: BackgroundModel, config: ScreenConfig, cache: GenotypeCache
    ) -> Self:
        """Fit the null model of the deviations, which is polygenic if `background` is."""
        residuals = background.null.residuals
        deviations = _compute_deviations(residuals)
        null, variant_model, rescaling = (
            fit_null_model(deviations, cohort.covariates, binary=False),
            None,
            1.0,
        )
        if background.variant_model is not None:
            fit = fit_polygenic_model(
                deviations, null.basis, background.variant_model.fit.covariance.relationships
            )
            variant_model = fit_quantitative_variant_model(
                fit, cohort.covariates, cohort.variants, cohort.genotypes, 1
            )
            null = variant_model.null
            rescaling = float(np.linalg.norm(null.trait) / np.linalg.norm(fit.residuals))
        deviation_screen = MarginalScreen(
            cohort.genotypes, BackgroundModel(null, variant_model=variant_model), cache
        )
        diagonal = None if variant_model is None else variant_model.precision_diagonal
        deviation_screen.regression = _DeviationRegression(null, diagonal, residuals, rescaling)
        return cls(MarginalScreen.from_cohort(cohort, background, config, cache), deviation_screen)

    def test_variants(self, variant_indices: NDArray[np.intp]) -> pl.DataFrame:
        """See `VariantScreen.test_variants`."""
        rows = self._deviation_screen.test_variants(variant_indices)
        return self._mean_screen.test_variants(variant_indices).with_columns(
            rows["STAT", "P", "NEG_LOG10_P", "ERRCODE"],
            BETA_VAR=rows["BETA_MARGINAL"],
            SE_VAR=rows["SE_MARGINAL"],
        )


def _compute_deviations(residuals: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.abs(residuals - np.median(residuals))


class _DeviationRegression(VariantRegression):
    """Adds `rescaling` times the change from overall to class medians to the residuals of `null`."""

    def __init__(
        self,
        null: NullModel,
        precision_diagonal: NDArray[np.float32] | None,
        trait_residuals: NDArray[np.float64],
        rescaling: float,
    ) -> None:
        super().__init__(null, precision_diagonal)
        self._scaled_residuals, self._order = rescaling * trait_residuals, np.argsort(trait_residuals)
        deviations = _compute_deviations(self._scaled_residuals)
        self._offsets, self._bias = null.residuals - deviations, MEDIAN_BIAS * deviations.mean()

    def sum_response(self, values: GenotypeValues, missing: MissingCalls) -> ResponseSums:
        """Return the sums of each variant's own response."""
        sums, basis_products = np.empty((len(values), 3)), np.empty((len(values), len(self.basis)))
        buffer = np.empty((VARIANT_BATCH_SIZE, values.shape[1]))
        for batch in iter_tiles(len(values), VARIANT_BATCH_SIZE):
            calls = round_dosages(values[batch])
            responses = buffer[: len(calls)]
            _compute_responses(
                values[batch],
                calls,
                self._scaled_residuals,
                self._order,
                self._offsets,
                self._bias,
                responses,
                sums[batch],
            )
            basis_products[batch] = responses @ self.weighted_rows
        return ResponseSums(sums[:, :2], basis_products, sums[:, 2])


@compile_vector_kernel
def _compute_responses(
    values: GenotypeValues,
    calls: NDArray[np.int8],
    residuals: NDArray[np.float64],
    order: NDArray[np.intp],
    offsets: NDArray[np.float64],
    bias: float,
    responses: NDArray[np.float64],
    sums: NDArray[np.float64],
) -> None:
    """Fill `responses` with `offsets` plus the deviations of `residuals`, which `order` sorts.

    Fill `sums` (variant_count, 3) with each response's products with the class terms and with itself.
    """
    sample_count = len(residuals)
    class_samples = np.empty((4, sample_count), np.int32)  # In sorted order. Row 3 has the missing calls.
    counts, medians, corrections = np.empty(4, np.intp), np.zeros(3), np.zeros(3)
    for variant in range(len(calls)):
        counts[0] = counts[1] = counts[2] = counts[3] = 0
        for sample in order:
            genotype = np.uintp(min(np.uint8(calls[variant, sample]), np.uint8(3)))
            class_samples[genotype, counts[genotype]] = sample
            counts[genotype] += 1
        for row in range(3):
            count = counts[row]
            if count:
                lower, upper = class_samples[row, (count - 1) // 2], class_samples[row, count // 2]
                medians[row], corrections[row] = (residuals[lower] + residuals[upper]) / 2, bias / count
        median0, median1, median2 = medians[0], medians[1], medians[2]
        correction0, correction1, correction2 = corrections[0], corrections[1], corrections[2]
        heterozygote_sum = homozygote_sum = square_sum = 0.0
        for sample in range(sample_count):
            call, x = calls[variant, sample], np.float64(values[variant, sample])
            deviation = abs(residuals[sample] - (median0 if call == 0 else median1 if call == 1 else median2))
            correction = correction0 if call == 0 else correction1 if call == 1 else correction2
            response = (offsets[sample] + deviation + correction) * (call >= 0)
            responses[variant, sample] = response
            heterozygote_sum += response * x * (2 - x)
            homozygote_sum += response * x * (x - 1) * 0.5
            square_sum += response * response
        sums[variant, 0], sums[variant, 1], sums[variant, 2] = heterozygote_sum, homozygote_sum, square_sum
