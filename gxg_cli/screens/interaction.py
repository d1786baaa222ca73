"""A screen for the interaction of each variant x with one covariate e.

The tested column x·e is adjusted for both class terms of x, for the covariates, for e times each other
covariate, and for a quadratic spline in e. As in the pair test, a quantitative trait takes the largest of
three variance estimates: pooled; HC3; and s²(x)·s²(e)/s², from the variances by genotype and by tertile of e.
A binary trait gets a score test, and Firth's likelihood-ratio test wherever that shows any association.
"""

from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.cache import GenotypeCache
from gxg_cli.background.call_patterns import average_over_called
from gxg_cli.background.eigendecomposition import iter_tiles
from gxg_cli.background.markers import compute_class_terms, sample_markers
from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.cohort import MISSING, TraitCohort
from gxg_cli.data.genotype_values import GenotypeValues, read_genotype_values
from gxg_cli.data.schemas.base import REAL
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.screens.interaction_covariates import add_interaction_covariates, find_covariate
from gxg_cli.screens.interaction_regression import InteractionFit, InteractionRegression
from gxg_cli.screens.marginal import VARIANCE_TOLERANCE, MarginalScreen
from gxg_cli.screens.tails import compute_t_squared_neg_log10_p
from gxg_cli.stats.fit_result import (
    COLLINEAR,
    ERROR_CODES,
    FEW_EFFECTIVE,
    MIN_EFFECTIVE_SAMPLE_SIZE,
    NO_RESIDUAL,
    NO_THRESHOLDS,
    TESTED,
    FitResult,
)
from gxg_cli.stats.logistic_fit import fit_logistic_terms
from gxg_cli.stats.tails import compute_normal_neg_log10_p

# Above either χ², a variant gets the exact fit: Firth's, or generalized least squares.
EXACT_INTERACTION_CHI2 = 3.84  # P = 0.05.
EXACT_MAIN_EFFECT_CHI2 = 13.8  # P = 0.001 on two degrees of freedom.
SAMPLED_VARIANT_COUNT = 64
VALUES_PER_BATCH = 1 << 15
MIN_BATCH_SIZE = 4
COVARIATES_PER_BATCH_VARIANT = 10  # A batch reads all covariates twice, so it grows with them.


class InteractionScreen:
    """A `VariantScreen` whose BETA_INT is the effect of the allele count times the covariate `interact`."""

    schema = SCREEN_SCHEMA.with_columns(BETA_INT=REAL, SE_INT=REAL)

    def __init__(
        self, cohort: TraitCohort, exposure: NDArray[np.float64], mean_screen: MarginalScreen
    ) -> None:
        self._mean_screen, self._null = mean_screen, mean_screen.null
        self._regression = InteractionRegression(mean_screen.regression, exposure)
        self._batch_size = max(
            MIN_BATCH_SIZE,
            VALUES_PER_BATCH // cohort.sample_count,
            self._null.basis.shape[1] // COVARIATES_PER_BATCH_VARIANT,
        )
        self.buffer_count = 10 * self._batch_size + (3 * self._null.basis.shape[1] if cohort.is_binary else 0)
        self._mean_variance_ratio = 1.0 if cohort.is_binary else self._estimate_variance_ratio(cohort)

    @classmethod
    def prepare_cohort(cls, cohort: TraitCohort, config: ScreenConfig) -> TraitCohort:
        """Return `cohort` with the covariates that involve `config.interact` appended."""
        covariates, names = add_interaction_covariates(cohort, find_covariate(cohort, str(config.interact)))
        return replace(cohort, covariates=covariates, covariate_names=names)

    @classmethod
    def needs_mixed_model(cls, cohort: TraitCohort, cache: GenotypeCache) -> bool:
        """Return False: the inflation of the trait itself decides."""
        return False

    @classmethod
    def from_cohort(
        cls, cohort: TraitCohort, background: BackgroundModel, config: ScreenConfig, cache: GenotypeCache
    ) -> Self:
        """Return the screen of a prepared `cohort`."""
        exposure = cohort.covariates[:, find_covariate(cohort, str(config.interact))]
        return cls(cohort, exposure, MarginalScreen(cohort.genotypes, background, cache))

    def test_variants(self, variant_indices: NDArray[np.intp]) -> pl.DataFrame:
        """See `VariantScreen.test_variants`."""
        rows = self._mean_screen.test_variants(variant_indices)
        tested = np.flatnonzero((rows["ERRCODE"] == ".").to_numpy())
        results = np.full((5, len(rows)), np.nan)
        for batch in iter_tiles(len(tested), self._batch_size):
            values = read_genotype_values(self._mean_screen.genotypes, variant_indices[tested[batch]])
            results[:, tested[batch]] = self._test_batch(values)
        outcomes = results[0, tested]
        results[1:, results[0] != TESTED] = np.nan
        beta, standard_error, statistic = results[2:]
        if self._null.binary:
            neg_log10_p = compute_normal_neg_log10_p(np.sqrt(statistic))
        else:
            neg_log10_p = compute_t_squared_neg_log10_p(statistic, results[1])
        error_codes = rows["ERRCODE"].scatter(tested, pl.Series(ERROR_CODES).gather(outcomes.astype(np.intp)))
        columns = {"STAT": statistic, "P": neg_log10_p, "NEG_LOG10_P": neg_log10_p, "ERRCODE": error_codes}
        return rows.with_columns(pl.DataFrame({**columns, "BETA_INT": beta, "SE_INT": standard_error}))

    def _test_batch(self, values: GenotypeValues) -> NDArray[np.float64]:
        """Return the outcome code, residual df, effect, standard error and statistic, as rows."""
        fit = self._regression.fit_variants(values)
        norms = fit.lower[:, 2, 2]
        conditions = [
            norms == 0,
            (fit.lower[:, 3, 3] == 0) | (fit.residual_df < 1),
            fit.effective_sample_size < MIN_EFFECTIVE_SAMPLE_SIZE,
        ]
        outcomes = np.select(conditions, [COLLINEAR, NO_RESIDUAL, FEW_EFFECTIVE], TESTED)
        with np.errstate(divide="ignore", invalid="ignore"):  # Only where the outcome is not TESTED.
            if self._null.binary:
                effects, variances = fit.lower[:, 3, 2], np.ones(len(values))
            else:
                effects, variances = self._fit_linear(fit, outcomes == TESTED)
                variances *= fit.robust_variance_ratio
            estimates = effects / norms, np.sqrt(variances) / norms, effects**2 / variances
        results = np.vstack([outcomes, fit.residual_df, *estimates])
        if self._null.binary:
            for index in _select_exact_fits(fit, outcomes == TESTED, 1.0):
                results[[0, 2, 3, 4], index] = self._fit_firth(values[index])[:4]
        return results

    def _fit_firth(self, values: GenotypeValues) -> FitResult:
        """Return Firth's test of one variant."""
        product = np.maximum(values, 0) * self._regression.exposure
        design = np.vstack([self._mean_screen.regression.basis, compute_class_terms(values), product])
        trials, size, null = (values != MISSING).astype(np.float64), len(design), self._null
        return fit_logistic_terms(
            design,
            size - 1,
            size,
            trials,
            trials * null.trait,
            null.linear_predictor,
            True,
            NO_THRESHOLDS,
            np.empty_like(design),
        )

    def _fit_linear(
        self, fit: InteractionFit, is_testable: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the effect along the direction of x·e, and its variance under a pooled residual variance."""
        scores, square_sums = fit.lower[:, 3, :3], fit.lower[:, 3, 3] ** 2
        model = self._mean_screen.mixed_model
        if model is None or model.precision_diagonal is None:
            return scores[:, 2], square_sums / fit.residual_df
        mean_diagonal = average_over_called(model.precision_diagonal, fit.is_called)
        information = np.eye(3) * self._mean_variance_ratio * mean_diagonal[:, None, None]
        exact = _select_exact_fits(
            fit, is_testable, self._mean_variance_ratio * square_sums / fit.residual_df
        )
        if len(exact):
            is_collinear = np.einsum("vcc->vc", fit.lower[exact, :3, :3]) == 0
            information[exact] = self._compute_gls_information(fit.directions[exact, :3])
            information[exact] += np.eye(3) * is_collinear[:, None]
        covariance = np.linalg.inv(information)
        effects = np.einsum("vab,vb->va", covariance, scores)
        gls_square_sums = square_sums + (scores * (scores - mean_diagonal[:, None] * effects)).sum(axis=1)
        pooled = np.maximum(gls_square_sums, VARIANCE_TOLERANCE * square_sums) / fit.residual_df
        return effects[:, 2], covariance[:, 2, 2] * pooled / mean_diagonal

    def _compute_gls_information(self, directions: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return c·CᵀPC for each variant's columns C, on the scale on which least squares has CᵀC."""
        model = self._mean_screen.mixed_model
        assert model is not None
        groups = np.ascontiguousarray(directions.transpose(1, 0, 2), dtype=np.float32)
        return model.precision_factor * model.fit.compute_information(groups).transpose(2, 0, 1)

    def _estimate_variance_ratio(self, cohort: TraitCohort) -> float:
        """Return the mean ratio of the GLS information of x·e to that of least squares."""
        model = self._mean_screen.mixed_model
        if model is None or model.precision_diagonal is None:
            return 1.0
        markers, ratios = sample_markers(cohort.variants, SAMPLED_VARIANT_COUNT), []
        for batch in iter_tiles(len(markers), self._batch_size):
            fit = self._regression.fit_variants(read_genotype_values(cohort.genotypes, markers[batch]))
            information = self._compute_gls_information(fit.directions[:, 2:3])[:, 0, 0]
            mean_diagonal = average_over_called(model.precision_diagonal, fit.is_called)
            ratios += (information / mean_diagonal)[information > 0].tolist()
        return float(np.mean(ratios)) if ratios else 1.0


def _select_exact_fits(
    fit: InteractionFit, is_testable: NDArray[np.bool_], score_variance: NDArray[np.float64] | float
) -> NDArray[np.intp]:
    """Return the indices of the variants whose interaction or main effect calls for the exact fit."""
    squares = fit.lower[:, 3, :3] ** 2
    has_interaction = squares[:, 2] > EXACT_INTERACTION_CHI2 * score_variance
    has_main_effect = squares[:, :2].sum(axis=1) > EXACT_MAIN_EFFECT_CHI2 * score_variance
    return np.flatnonzero(is_testable & (has_interaction | has_main_effect))
