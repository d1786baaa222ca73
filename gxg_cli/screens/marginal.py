"""The additive test of each variant, and the columns that all screens share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.eigendecomposition import iter_tiles
from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.cached_genotypes import view_genotype_values
from gxg_cli.data.cohort import GenotypeSource, TraitCohort
from gxg_cli.data.genotype_values import read_genotype_values
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.screens.absorbed_regression import AbsorbedRegression
from gxg_cli.screens.latent_model import LatentFit, compute_curve_inner_product, fit_latent_model
from gxg_cli.screens.regression import VariantRegression, VariantSums
from gxg_cli.screens.score_tail import ScoreTail, passes_normality_test
from gxg_cli.screens.tails import compute_t_squared_neg_log10_p
from gxg_cli.stats.levels import find_level_indices
from gxg_cli.stats.tails import compute_normal_neg_log10_p

ERROR_CODES = (".", "CONST_GENOTYPE", "TOO_FEW_SAMPLES", "CONST_TRAIT", "COLLINEAR", "NO_NOISE_LEFT")
_ERROR_CODE_SERIES = pl.Series(ERROR_CODES)

SADDLEPOINT_NEG_LOG10_P = 2.0  # Smaller P values come from the saddlepoint approximation.
VARIANCE_TOLERANCE = 1e-10  # A smaller fraction of a variance is rounding error.
BYTES_PER_READ = 1 << 22
MIN_VARIANTS_PER_READ = 4
MAX_SADDLEPOINT_BATCH_SIZE = 256


@dataclass(frozen=True)
class MarginalFit:
    """The additive and latent fits of testable variants. Arrays have shape (variant_count,).

    Attributes
    ----------
    dispersion
        The factor φ in var(Σ c·r) = φ·Σ w·c², over the called samples.
    """

    variant_indices: NDArray[np.intp]
    sums: VariantSums
    allele_frequency: NDArray[np.float64]
    dispersion: NDArray[np.float64]
    latent: LatentFit
    statistic: NDArray[np.float64]
    neg_log10_p: NDArray[np.float64]


class MarginalScreen:
    """A `VariantScreen` with the additive test as STAT and P. Subclasses override `compute_test`."""

    schema = SCREEN_SCHEMA
    buffer_count = 1

    def __init__(
        self,
        genotypes: GenotypeSource,
        background: BackgroundModel,
        cache: GenotypeCache = NO_CACHE,
        level_indices: NDArray[np.intp] | None = None,
    ) -> None:
        """`level_indices`, from `find_level_indices`, only saves time."""
        self.genotypes, self.mixed_model = genotypes, background.variant_model
        self.null = background.null if self.mixed_model is None else self.mixed_model.null
        diagonal = None if self.mixed_model is None else self.mixed_model.precision_diagonal
        self.regression = (
            VariantRegression(self.null, diagonal)
            if level_indices is None
            else AbsorbedRegression(self.null, diagonal, level_indices)
        )
        self.is_normal = not self.null.binary and passes_normality_test(self.null.residuals)
        self._tail = ScoreTail(self.null, self.regression.basis)
        # The weights of a binary trait are its own, so no other trait can use its genotype sums.
        self._sums_cache = NO_CACHE if self.null.binary else cache
        self._basis_digest = compute_digest(self.null.basis) if self._sums_cache.max_bytes else None

    @classmethod
    def prepare_cohort(cls, cohort: TraitCohort, config: ScreenConfig) -> TraitCohort:
        """Return `cohort` unchanged."""
        return cohort

    @classmethod
    def needs_mixed_model(cls, cohort: TraitCohort, cache: GenotypeCache) -> bool:
        """Return False: the inflation of the trait itself decides."""
        return False

    @classmethod
    def from_cohort(
        cls, cohort: TraitCohort, background: BackgroundModel, config: ScreenConfig, cache: GenotypeCache
    ) -> Self:
        """Return the screen of `cohort`."""
        return cls(cohort.genotypes, background, cache, find_level_indices(cohort.covariates))

    def test_variants(self, variant_indices: NDArray[np.intp]) -> pl.DataFrame:
        """See `VariantScreen.test_variants`."""
        batches = [
            self._compute_sums(variant_indices[batch]) for batch in self._iter_batches(len(variant_indices))
        ]
        sums = batches[0] if len(batches) == 1 else VariantSums.concatenate_sums(batches)
        error_indices = self._find_errors(sums)
        is_tested = error_indices == 0
        tested_sums = sums if is_tested.all() else sums.select_variants(is_tested)
        columns = self._compute_statistics(variant_indices[is_tested], tested_sums)
        if tested_sums is not sums:
            for name, tested_values in columns.items():
                columns[name] = np.full(len(variant_indices), np.nan)
                columns[name][is_tested] = tested_values
        error_indices[is_tested & np.isnan(columns["STAT"])] = ERROR_CODES.index("NO_NOISE_LEFT")
        if error_indices.any():
            error_codes = _ERROR_CODE_SERIES.gather(error_indices)
        else:
            error_codes = _ERROR_CODE_SERIES.new_from_index(0, len(error_indices))
        return pl.DataFrame({"OBS_CT": sums.called_count.astype(np.int64), **columns, "ERRCODE": error_codes})

    def compute_test(self, fit: MarginalFit) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return STAT and -log10 P."""
        return fit.statistic, fit.neg_log10_p

    def compute_saddlepoint_p(
        self,
        fit: MarginalFit,
        mask: NDArray[np.bool_],
        curves: NDArray[np.float64],
        statistic: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """Return -log10 P of the score `statistic` of the variants in `mask`, along their `curves`."""
        variant_indices, sums = fit.variant_indices[mask], fit.sums.select_variants(mask)
        coefficients = (curves[:, None] * sums.coefficients).sum(axis=0).T
        score_sd = np.sqrt(fit.dispersion[mask] * compute_curve_inner_product(curves, sums.gram, curves))
        arguments = curves.T, coefficients, np.sqrt(statistic[mask]), score_sd, sums.trait_sum
        neg_log10_p = np.empty(len(variant_indices))
        for batch in (
            self._iter_batches(len(variant_indices), MAX_SADDLEPOINT_BATCH_SIZE) if mask.any() else ()
        ):
            values = read_genotype_values(self.genotypes, variant_indices[batch])
            neg_log10_p[batch] = self._tail.compute_neg_log10_p(
                values, *(array[batch] for array in arguments)
            )
        return neg_log10_p

    def _iter_batches(self, variant_count: int, max_size: int = BYTES_PER_READ) -> Iterator[slice]:
        """Yield at least one slice of variants, each of which is read at once."""
        row_bytes = self.genotypes.sample_count * (4 if self.genotypes.has_dosages else 1)
        size = min(max_size, max(MIN_VARIANTS_PER_READ, BYTES_PER_READ // row_bytes))
        return iter_tiles(max(variant_count, 1), size)

    def _compute_sums(self, variant_indices: NDArray[np.intp]) -> VariantSums:
        key = variant_indices.tobytes()
        values = view_genotype_values(self.genotypes, variant_indices)
        genotype_sums = self._sums_cache.get_or_compute(
            self.genotypes,
            ("sums", key, self._basis_digest, type(self.regression).__name__),
            lambda: self.regression.sum_genotypes(values),
        )
        return self.regression.compute_sums(values, genotype_sums)

    def _estimate_dispersion(self, sums: VariantSums) -> NDArray[np.float64]:
        """Return `MarginalFit.dispersion`.

        For a binary trait it is 1 unless missing calls change the case fraction. Without covariates, it then
        gives the score test of a null model refitted to the called samples.
        """
        if not self.null.binary:
            return sums.refitted_square_sum / (sums.called_count - sums.rank)
        centered_square_sum = sums.residual_square_sum - sums.residual_sum**2 / sums.called_count
        cohort_dispersion = self.regression.residual_square_sum / self.regression.weight_sum
        return centered_square_sum / sums.weight_sum / cohort_dispersion

    def _find_errors(self, sums: VariantSums) -> NDArray[np.intp]:
        """Return each variant's index into ERROR_CODES."""
        if self.null.binary:
            is_trait_constant = (sums.trait_sum == 0) | (sums.trait_sum == sums.called_count)
        else:
            is_trait_constant = (
                sums.refitted_square_sum <= VARIANCE_TOLERANCE * self.regression.residual_square_sum
            )
        conditions = [
            sums.dosage_sum**2 >= (1 - VARIANCE_TOLERANCE) * sums.called_count * sums.dosage_square_sum,
            sums.called_count - sums.rank < 3,
            is_trait_constant,
            _convert_to_additive(_convert_to_additive(sums.gram))
            <= VARIANCE_TOLERANCE * self.regression.weight_sum,
        ]
        return np.select(conditions, range(1, 1 + len(conditions)))

    def _compute_statistics(
        self, variant_indices: NDArray[np.intp], sums: VariantSums
    ) -> dict[str, NDArray[np.float64]]:
        dispersion, gram = self._estimate_dispersion(sums), sums.gram
        score, information = (
            (sums.score, gram * dispersion)
            if self.null.binary
            else (sums.score / dispersion, gram / dispersion)
        )
        if self.mixed_model is not None:
            score, information = self.mixed_model.compute_gls_terms(
                self.genotypes,
                variant_indices,
                score,
                information,
                dispersion,
                sums.diagonal_sum / sums.called_count,
            )
        allele_frequency = sums.dosage_sum / (2 * sums.called_count)
        determinant, trace = gram[0, 0] * gram[1, 1] - gram[0, 1] ** 2, gram[0, 0] + gram[1, 1]
        has_full_rank = determinant > VARIANCE_TOLERANCE * self.regression.weight_sum * trace
        latent = fit_latent_model(allele_frequency, score, information, has_full_rank)

        additive_information = _convert_to_additive(_convert_to_additive(information))
        beta = _convert_to_additive(score) / additive_information
        score_statistic = beta**2 * additive_information
        if self.null.binary:
            beta_variance = 1 / additive_information
            marginal_p = compute_normal_neg_log10_p(np.sqrt(score_statistic))
        else:
            df = sums.called_count - sums.rank - 1
            scaled_square_sum = np.maximum(df + 1 - score_statistic, VARIANCE_TOLERANCE * df)
            beta_variance = scaled_square_sum / (df * additive_information)
            marginal_p = compute_t_squared_neg_log10_p(beta**2 / beta_variance, df)
        fit = MarginalFit(
            variant_indices, sums, allele_frequency, dispersion, latent, beta**2 / beta_variance, marginal_p
        )
        if not self.is_normal:
            is_small = marginal_p > SADDLEPOINT_NEG_LOG10_P
            curves = np.repeat([[1.0], [2.0]], is_small.sum(), axis=1)
            marginal_p[is_small] = self.compute_saddlepoint_p(fit, is_small, curves, score_statistic)

        statistic, neg_log10_p = self.compute_test(fit)
        return {
            "BETA_LATENT": latent.beta,
            "D_LATENT": np.where(has_full_rank, latent.d, np.nan),
            "STAT": statistic,
            "P": neg_log10_p,
            "NEG_LOG10_P": neg_log10_p,
            "BETA_MARGINAL": beta,
            "SE_MARGINAL": np.sqrt(beta_variance),
            "P_MARGINAL": marginal_p,
        }


def _convert_to_additive(by_class: NDArray[np.float64]) -> NDArray[np.float64]:
    """Combine the two class terms, along the first axis, into the allele count."""
    return by_class[0] + 2 * by_class[1]
