"""The statistics of the trait, and of each single variant, that the bound needs.

Residuals r and weights W are scaled so that W has mean 1 and r has variance W.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.pairs.prefilter.bit_plane.level_sums import LevelSummer
from gxg_cli.stats.class_summer import ClassSummer
from gxg_cli.stats.null_model import NullModel, compute_weighted_basis

NEG_LOG_TAIL_PROBABILITY = 20.0  # `covariate_chi2_bound` is exceeded with probability e^-20.
HIGH_LEVERAGE_SAMPLE_COUNT = 3
OUTLIER_COUNT = 10
# With more samples, several covariates share one sum of squares at no loss of power.
MAX_UNPOOLED_SAMPLE_COUNT = 4096
MAX_COVARIATE_GROUP_COUNT = 28
MAX_SQUARED_RESIDUAL = 9.0  # Limits the range of `TraitProfile.table_weights`.


class VariantProfile(NamedTuple):
    """Statistics of a variant. Each field may have a last axis of variants."""

    # (3,), over the heterozygous, the A1 homozygous and the missing calls:
    counts: Any  # the number of samples,
    sums: Any  # Σr,
    weights: Any  # and ΣW.
    shifts: Any  # (3,). Binary traits: the fitted Σr/ΣW with 0, 1 and 2 copies of A1.
    marginal_z: Any  # Binary traits: the square root of the variant's score statistic.
    missing_squares: Any  # Σr² over the missing calls.
    missing_projection_norm: Any  # The norm of the covariates' products with r over the missing calls.
    covariate_r2: Any  # The sum of the squared canonical correlations with the covariates, beyond chance.
    leverage: Any  # The mean leverage of the carriers relative to all samples, at least 1.

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> VariantProfile:
        """Return views of `array`, whose first axis has length `PROFILE_SIZE`."""
        return cls(array[0:3], array[3:6], array[6:9], array[9:12], *array[12:])


PROFILE_SIZE = 17


class TraitStatistics(NamedTuple):
    """Statistics of the null model, as float32."""

    sample_count: Any
    residual_df: Any
    covariate_chi2_bound: Any  # n times the largest R² of the covariates with an independent term.
    top_leverage: Any  # The sum of the largest few leverages.
    outlier_squares: Any  # Any d samples have Σr² ≤ outlier_squares + d·tail_square.
    tail_square: Any
    skew: Any  # Binary traits: a group with Σr = S and ΣW = W has the variance W + skew·S - S²/W.
    skew_sd: Any  # The standard deviation of `skew` among the samples.


class ClassSums(NamedTuple):
    """Sums of shape (..., 3, variants), over the heterozygous, the A1 homozygous and the missing calls."""

    counts: NDArray[np.float32]
    sums: NDArray[np.float32]
    weights: NDArray[np.float32]
    squares: NDArray[np.float32]
    covariates: NDArray[np.float32]  # ΣW·c for each covariate c of an orthonormal basis.
    covariate_squares: NDArray[np.float32]  # ΣW·c², pooled in groups of covariates.


class AbsorbedLevels(NamedTuple):
    """The covariates of a quantitative trait, as a categorical one and the others."""

    level_indices: NDArray[np.intp]
    within_basis: NDArray[np.float64]  # (covariates, samples): orthonormal, and centered within levels.


class TraitProfile:
    """The scaled null model, which computes the profiles of variants.

    Attributes
    ----------
    table_weights
        The second quantity that the 3×3 tables sum: W for a binary trait, and otherwise r², clipped.
    """

    def __init__(self, null: NullModel, levels: AbsorbedLevels | None = None) -> None:
        weights, basis = compute_weighted_basis(null)
        sample_count, self.covariate_count = len(weights), basis.shape[1] - 1
        unit = np.sqrt(weights.mean() if null.binary else np.mean(null.residuals**2))
        self.is_binary = null.binary
        self.residuals, self.weights = null.residuals / unit, weights / weights.mean()
        squares = self.residuals**2
        self.table_weights = self.weights if null.binary else np.minimum(squares, MAX_SQUARED_RESIDUAL)

        covariates = basis[:, 1:].T * np.sqrt(weights.mean())  # Orthonormal under the scaled weights.
        group_count = -(-self.covariate_count * MAX_UNPOOLED_SAMPLE_COUNT // sample_count)
        group_count = min(group_count, self.covariate_count, MAX_COVARIATE_GROUP_COUNT)
        groups = np.array_split(covariates, group_count) if group_count else []
        group_squares = np.reshape([(group**2).sum(axis=0) for group in groups], (-1, sample_count))
        group_squares *= self.weights
        self.covariate_square_totals = group_squares.sum(axis=1, dtype=np.float32)
        self.weighted_covariates = (covariates * self.weights).astype(np.float32, order="C")
        self._level_summers = None
        if levels is not None:
            covariates = levels.within_basis
            self._level_summers = [
                LevelSummer(levels.level_indices, values) for values in (self.weights, self.residuals)
            ]
        self._summed_covariate_count = len(covariates)
        summands = np.ones(sample_count), self.residuals, self.weights, squares, covariates * self.weights
        self._class_summer = ClassSummer(np.vstack([*summands, group_squares]), (1, 2, MISSING))
        self._missing_summer = ClassSummer(covariates * self.residuals, (MISSING,))

        largest_squares = np.sort(squares)[-OUTLIER_COUNT:]
        skews = (1 - 2 * (null.trait - null.residuals)) / unit if null.binary else np.zeros(sample_count)
        skew = np.mean(self.weights * skews)
        deviation = (
            2 * np.sqrt(self.covariate_count * NEG_LOG_TAIL_PROBABILITY) + 2 * NEG_LOG_TAIL_PROBABILITY
        )
        statistics = TraitStatistics(
            sample_count=sample_count,
            residual_df=sample_count - basis.shape[1],
            covariate_chi2_bound=self.covariate_count + deviation if self.covariate_count else 0,
            top_leverage=np.sort(group_squares.sum(axis=0))[-HIGH_LEVERAGE_SAMPLE_COUNT:].sum(),
            outlier_squares=(largest_squares - largest_squares[0]).sum(),
            tail_square=largest_squares[0],
            skew=skew,
            skew_sd=np.sqrt(np.mean(self.weights * (skews - skew) ** 2)),
        )
        self.statistics = TraitStatistics(*np.array(statistics, dtype=np.float32))

    def compute_class_sums(self, calls: NDArray[np.int8]) -> ClassSums:
        """Return the sums for `calls` (variants, samples)."""
        sums = np.ascontiguousarray(self._class_summer.compute_sums(calls).T)
        covariates, covariate_squares = np.split(sums[4:], [self._summed_covariate_count])
        if self._level_summers is not None:
            covariates = np.vstack([covariates, self._level_summers[0].compute_sums(calls)])
        return ClassSums._make([*sums[:4], covariates, covariate_squares])

    def compute_variant_profiles(
        self, calls: NDArray[np.int8], class_sums: ClassSums, is_additive: bool
    ) -> NDArray[np.float32]:
        """Return the profiles (PROFILE_SIZE, variants). If `is_additive`, main effects are linear."""
        array = np.zeros((PROFILE_SIZE, len(calls)), dtype=np.float32)
        profile, sample_count = VariantProfile.from_array(array), len(self.weights)
        profile.counts[:], profile.sums[:], profile.weights[:] = class_sums[:3]
        profile.missing_squares[:], profile.leverage[:] = class_sums.squares[2], 1
        weights = np.vstack([sample_count - profile.weights.sum(axis=0), profile.weights]).clip(1e-3)
        if self.covariate_count:
            if profile.counts[2].any():
                projections = self._missing_summer.compute_sums(calls)[:, 0].T
                if self._level_summers is not None:
                    projections = np.vstack([projections, self._level_summers[1].compute_sums(calls)[:, 2]])
                profile.missing_projection_norm[:] = np.linalg.norm(projections, axis=0)
            covariates = class_sums.covariates  # Their totals are 0, which gives the sums for genotype 0.
            squared_norms = np.vstack(
                [(covariates.sum(axis=1) ** 2).sum(axis=0), (covariates**2).sum(axis=0)]
            )
            # Without any association, n·R² is χ² with one degree of freedom for each covariate and class.
            df = self.covariate_count * (profile.counts > 0).sum(axis=0)
            null_chi2 = np.maximum(self.statistics.covariate_chi2_bound / 2, df + 1.5 * np.sqrt(2 * df))
            null_r2 = null_chi2 / sample_count
            profile.covariate_r2[:] = ((squared_norms / weights).sum(axis=0) - null_r2).clip(0)
            leverages = class_sums.covariate_squares.sum(axis=0) * (sample_count / self.covariate_count)
            squared_counts = (profile.counts[0] + 4 * profile.counts[1]).clip(1)
            profile.leverage[:] = ((leverages[0] + 4 * leverages[1]) / squared_counts).clip(1)
        if self.is_binary:
            scores, weights = np.vstack([-profile.sums.sum(axis=0), profile.sums[:2]]), weights[:3]
            # Half a case and half a control in each class, as in Firth's fit, keep all weights positive.
            shifts = scores / (weights + 2 + self.statistics.skew**2 / 2)
            if is_additive:
                allele_counts = np.arange(3)[:, None]
                centered = allele_counts - (weights * allele_counts).sum(axis=0) / weights.sum(axis=0)
                slopes = (scores * centered).sum(axis=0) / ((weights * centered**2).sum(axis=0) + 1)
                shifts = scores.sum(axis=0) / weights.sum(axis=0) + slopes * centered
            profile.shifts[:], profile.marginal_z[:] = shifts, np.sqrt((weights * shifts**2).sum(axis=0))
        return array
