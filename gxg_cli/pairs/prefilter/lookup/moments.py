"""The inputs of `matrix.margin`, computed from the profiles of hard-called variants."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.prefilter.bit_plane.profiles import TraitProfile, VariantProfile
from gxg_cli.pairs.prefilter.matrix.blocks import (
    MAX_STRUCTURE,
    MIN_CALLED_FRACTION,
    MIN_VARIANCE,
    MIN_WEIGHT_RATIO,
)
from gxg_cli.pairs.prefilter.matrix.margin import (
    CohortMoments,
    VariantMoments,
    compute_min_score,
    compute_squared_correlation_limit,
)

ALLELE_COUNTS = np.arange(3.0)[:, None]


class VariantFeatures(NamedTuple):
    """What the first tier needs of a variant. Fields are scalars, or arrays of one shape."""

    mean: Any
    inverse_sd: Any
    imputed_genotype: Any  # The genotype nearest to the mean, which replaces an anchor's missing calls.
    imputation_variance: Any  # Of the error that this causes in the score.
    carrier_fraction: Any  # Reduced by the samples that another variant's missing calls can exclude.
    moments: VariantMoments

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> VariantFeatures:
        """Return views of `array`, whose first axis has length `FEATURE_COUNT`."""
        return cls._make([*array[:_OWN_FIELD_COUNT], VariantMoments(*array[_OWN_FIELD_COUNT:])])


_OWN_FIELD_COUNT = len(VariantFeatures._fields) - 1
FEATURE_COUNT = _OWN_FIELD_COUNT + len(VariantMoments._fields)


def compute_variant_features(
    profiles: NDArray[np.float32], trait: TraitProfile, is_additive: bool
) -> NDArray[np.float32]:
    """Return the features (FEATURE_COUNT, variants) for `profiles` (PROFILE_SIZE, variants)."""
    profile, statistics = VariantProfile.from_array(profiles.astype(np.float64)), trait.statistics
    sample_count = float(statistics.sample_count)
    # Rows are the genotypes 0, 1 and 2. `scores` is Σr/√n.
    fractions = np.vstack([sample_count - profile.weights.sum(axis=0), profile.weights[:2]]) / sample_count
    fractions = fractions.clip(MIN_CALLED_FRACTION)
    scores = np.vstack([-profile.sums.sum(axis=0), profile.sums[:2]]) / sample_count**0.5
    called_fraction, intercept_score = fractions.sum(axis=0).clip(max=1), scores.sum(axis=0)
    mean = (fractions * ALLELE_COUNTS).sum(axis=0) / called_fraction
    variance = (fractions * (ALLELE_COUNTS - mean) ** 2).sum(axis=0).clip(MIN_VARIANCE)
    standardized = (ALLELE_COUNTS - mean) / np.sqrt(variance)
    weighted_squares = fractions * standardized**2
    kurtosis = (weighted_squares * standardized**2).sum(axis=0).clip(1)

    effects = scores / fractions - intercept_score / called_fraction
    if is_additive:
        effects = (scores * standardized).sum(axis=0) * standardized
    inflation = 1 / (1 - profile.covariate_r2.clip(max=MAX_STRUCTURE))
    missing_squares = profile.missing_squares / sample_count
    leakage = (intercept_score**2 + profile.missing_projection_norm**2 + missing_squares) / called_fraction
    main_squares = ((fractions * effects**2).sum(axis=0) + leakage) * inflation
    # As in `bit_plane.bound`. `CovariateProductDetector` finds the pairs that lose more variance.
    variance_loss = profile.covariate_r2 + statistics.covariate_chi2_bound * profile.leverage**2 / (
        2 * sample_count
    )
    weight_ratio = np.ones_like(mean)
    if trait.is_binary:
        shifts = (effects + intercept_score / called_fraction) / sample_count**0.5
        weights = fractions * (1 + statistics.skew * shifts - shifts**2).clip(MIN_WEIGHT_RATIO)
        centered = standardized - (weights * standardized).sum(axis=0) / weights.sum(axis=0)
        weight_ratio = (weights * centered**2).sum(axis=0).clip(MIN_WEIGHT_RATIO, 1)
    else:
        variance_loss += missing_squares + main_squares / sample_count
    moments = VariantMoments(
        main_effect=np.sqrt(main_squares),
        weighted_main_effect=np.sqrt((weighted_squares * effects**2).sum(axis=0) + 4 * leakage) * inflation,
        square_sd=np.sqrt(kurtosis - 1),
        relative_skewness=np.abs((weighted_squares * standardized).sum(axis=0)) / np.sqrt(kurtosis),
        structure=profile.covariate_r2,
        variance_loss=variance_loss,
        covariate_product=np.zeros_like(mean),
        information_deficit=1 / called_fraction - 1,
        weight_ratio=weight_ratio,
    )

    imputed_genotype, missing_fraction = np.rint(mean), profile.counts[2] / sample_count
    carrier_fraction = profile.counts[:2].sum(axis=0) / (sample_count - profile.counts[2]).clip(1)
    features = VariantFeatures(
        mean=mean,
        inverse_sd=variance**-0.5,
        imputed_genotype=imputed_genotype,
        imputation_variance=(imputed_genotype - mean) ** 2 / variance * missing_squares,
        carrier_fraction=carrier_fraction * (1 - 2 * missing_fraction).clip(0),
        moments=moments,
    )
    return np.array([*features[:-1], *moments], dtype=np.float32)


def compute_pair_limits(
    correlation: Any,
    anchor: VariantFeatures,
    partner: VariantFeatures,
    cohort: CohortMoments,
    rounding_variance: Any,
    min_joint_fraction: Any,
) -> tuple[Any, Any]:
    """Return the |score| below which a pair cannot be significant, and whether it has enough joint carriers.

    Accepts arrays and symbolic values. The carriers' correlation has the limit that the margin assumes.
    """
    moments = anchor.moments, partner.moments
    min_score = compute_min_score(
        correlation, *moments, cohort, rounding_variance + anchor.imputation_variance
    )
    first, second = anchor.carrier_fraction, partner.carrier_fraction
    excess = first * second - min_joint_fraction
    squared_limit = compute_squared_correlation_limit(correlation, *moments, cohort)
    return min_score, excess * abs(excess) > squared_limit * (first * (1 - first)) * (second * (1 - second))
