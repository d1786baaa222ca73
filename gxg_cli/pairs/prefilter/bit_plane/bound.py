"""An upper bound of a pair's statistic, from its 3×3 table, for vector functions.

The table gives the classical or score statistic without covariates. Its square root is increased by

- six standard deviations of the error from quantizing the residuals;
- the effect of the covariates. If they explain a fraction f of the tested term's sum of squares, and the
  residuals after the main effects have a projection of norm L on them, the root changes by at most √f·L and
  is then divided by √(1 - f). f is at most its limit under independence plus both variants' `covariate_r2`;
- for a binary trait, the curvature of the likelihood: each cell's variance is the mean of its expected and
  observed values, if that is lower than the expected one.

If the cells' Σr² are known, a lower bound of the HC3 variance also applies. For a trait with heavy tails it
rejects the pairs whose classical statistic is large because of one outlier.
"""

from typing import Any, NamedTuple

import numpy as np

from gxg_cli.pairs.models import PAIR_MODELS
from gxg_cli.pairs.prefilter.bit_plane.cell_algebra import (
    EPSILON,
    Row,
    Table,
    center_codes,
    compute_additive_score,
    compute_adjusted_product,
    compute_conditional_score,
    compute_row_sums_of_squares,
    fit_main_effects,
)
from gxg_cli.pairs.prefilter.bit_plane.profiles import TraitStatistics, VariantProfile
from gxg_cli.runtime.simd import (
    Value,
    compute_maximum,
    compute_minimum,
    make_zeros,
    select_branch,
    select_values,
)

MARGIN_STANDARD_DEVIATIONS = 6.0
MIN_CELL_COUNT = PAIR_MODELS["genotypic"].min_cell_count
MAX_COVARIATE_R2 = 0.95
MIN_PROBABILITY_RATIO = 0.02  # Of a genotype's cases or controls, relative to the null model.
BINARY_MARGIN = 0.1
ROBUST_SD_FACTOR = 0.95  # Covers the effect of the quantized residual sums on the HC3 standard error.


class BoundKind(NamedTuple):
    """The compile-time parameters of the bound."""

    is_genotypic: bool
    is_additive: bool
    is_binary: bool


class BoundThresholds(NamedTuple):
    """The limits that a pair must reach, as float32."""

    chi2_thresholds: tuple[Any, ...]  # For 1 to 4 degrees of freedom.
    min_joint_count: Any


class QuantizationErrors(NamedTuple):
    """The mean and variance, for each of an anchor's groups, of a value minus its quantized value."""

    residual_means: Any
    residual_variances: Any
    weight_means: Any
    weight_variances: Any


class GroupTotals(NamedTuple):
    """Totals over an anchor's groups (rows) and a partner's heterozygous, A1 homozygous and missing calls.

    The groups are the two genotypes other than the reference genotype, and the missing calls. `sums` and
    `weights` are of quantized values. For a quantitative trait only `weights[2, 2]` is used: at most Σr².
    """

    counts: Table
    sums: Table
    weights: Table


class RobustInputs(NamedTuple):
    """The inputs of the bound of the HC3 variance."""

    squares: Table  # Lower bounds of Σr² in the 3×3 table.
    max_covariate_variance: Value  # The maximum of Σr²·c² over the unit vectors c in the covariates' span.
    max_leverage: Value


class _RootStatistic(NamedTuple):
    value: Value
    error_variance: Value  # From quantization.
    information: Any  # Approximately the number of samples that determine `value`.
    chi2_threshold: Value


class _CovariateEffects(NamedTuple):
    """Limits on what the covariates change. All are 0 without covariates."""

    shift: Value  # Of the root statistic, from the measured correlations.
    shift_variance: Value  # From chance correlations.
    projection_squares: Value  # L².
    explained_fraction: Value  # f.
    term_error: Value  # The relative change of the tested term along any one direction in their span.


def _use_heterozygous_reference(
    profile: VariantProfile, is_used: Value, sample_count: Value
) -> VariantProfile:
    """Return `profile` with the genotypes 0 and 1 exchanged, if `is_used`."""

    def replace_first(row: Row, total: Any) -> Row:
        return np.array([select_values(is_used, total - row.sum(), row[0]), *row[1:]])

    shifts = profile.shifts
    exchanged = (select_values(is_used, shifts[1 - index], shifts[index]) for index in range(2))
    return profile._replace(
        counts=replace_first(profile.counts, sample_count),
        sums=replace_first(profile.sums, 0),
        weights=replace_first(profile.weights, sample_count),
        shifts=np.array([*exchanged, shifts[2]]),
    )


def complete_table(group_totals: Table, anchor_totals: Row, partner_totals: Row, total: Any) -> Table:
    """Return the table of the samples called at both variants. Row 0 and column 0 follow by subtraction."""
    reference_row = partner_totals - group_totals.sum(axis=0)
    first_column = anchor_totals - group_totals.sum(axis=1)
    return np.array(
        [
            [total - anchor_totals.sum() - reference_row.sum(), *reference_row[:2]],
            *([first_column[row], *group_totals[row, :2]] for row in range(2)),
        ]
    )


def _adjust_for_marginal_effects(
    weights: Table, sums: Table, anchor_shifts: Row, partner_shifts: Row, skew: Value
) -> tuple[Table, Table, Table]:
    """Return the variances and residual sums given both marginal fits, and the observed variances.

    With the null mean μ, a shift s multiplies the case probability by 1 + s·√((1 - μ)/μ), and the control
    probability by 1 - s·√(μ/(1 - μ)). The odds ratios of the two variants multiply.
    """
    case_slope = 0.5 * (skew + (skew**2 + 4) ** 0.5)
    control_slope = case_slope - skew
    cases, controls = (
        compute_maximum(1 + slope * anchor_shifts, MIN_PROBABILITY_RATIO)[:, None]
        * compute_maximum(1 + slope * partner_shifts, MIN_PROBABILITY_RATIO)
        for slope in (case_slope, -control_slope)
    )
    shifts = (cases - controls) / (control_slope * cases + case_slope * controls)
    observed = compute_maximum(weights + skew * sums - sums**2 / (weights + EPSILON), 0.0)
    return weights * (1 + shifts * (skew - shifts)), sums - weights * shifts, observed


def _compute_rms_squared_shift(profile: VariantProfile, sample_count: Value) -> Value:
    """Return the root mean square of s², weighted by each genotype's contribution to the variance."""
    weights = np.array([sample_count - profile.weights.sum(), *profile.weights[:2]])
    weights = compute_maximum(weights, EPSILON) * center_codes(weights, (1, 2)) ** 2
    return ((weights * (profile.shifts**2) ** 2).sum() / (weights.sum() + EPSILON)) ** 0.5


def _compute_conservative_variance(expected: Any, observed: Any) -> Any:
    return compute_minimum(expected, 0.5 * (expected + observed))


def _compute_genotypic_root(
    residual_sums: Table,
    variances: Table,
    counts: Table,
    is_large: Table,
    error_variances: Row,
    missing_count: Value,
    thresholds: BoundThresholds,
) -> _RootStatistic:
    inverse_variances = 1 / (variances + EPSILON)
    group_errors = error_variances[:2, None] * counts[1:]
    reference_errors = group_errors.sum(axis=0) + error_variances[2] * missing_count
    column_errors = (is_large * np.array([reference_errors, *group_errors]) * inverse_variances).sum(axis=0)
    error_variance = compute_maximum(compute_maximum(column_errors[0], column_errors[1]), column_errors[2])

    row_count, column_count = (compute_minimum(is_large.sum(axis=axis), 1.0).sum() for axis in (1, 0))
    tested_df = is_large.sum() - row_count - column_count + 1
    threshold = thresholds.chi2_thresholds[0]
    for df in range(2, 5):
        threshold = select_values(tested_df >= df, thresholds.chi2_thresholds[df - 1], threshold)
    root = (residual_sums**2 * inverse_variances).sum() ** 0.5
    return _RootStatistic(root, error_variance, float(MIN_CELL_COUNT), threshold)


def _bound_covariate_effects(
    anchor: VariantProfile,
    partner: VariantProfile,
    trait: TraitStatistics,
    information: Any,
    inverse_count: Value,
    main_squares: Value,
    excluded_projection: Value,
) -> _CovariateEffects:
    covariate_r2 = compute_minimum(anchor.covariate_r2 + partner.covariate_r2, MAX_COVARIATE_R2)
    null_r2 = anchor.leverage * partner.leverage * inverse_count  # Of one covariate with the tested term.
    main_projection = abs(main_squares) * (covariate_r2 + trait.covariate_chi2_bound * inverse_count)
    projection = (main_projection / (1 - covariate_r2)) ** 0.5
    projection += excluded_projection * (trait.sample_count * inverse_count) ** 0.5
    leverage_fraction = 4 * trait.top_leverage / information  # From the few most extreme samples.
    explained_fraction = compute_minimum(covariate_r2 + leverage_fraction, 1.0)
    # Among many covariates, only a small part of L lies along the direction of any one sample.
    alignment = MARGIN_STANDARD_DEVIATIONS**2 / (trait.sample_count - trait.residual_df)
    aligned_fraction = covariate_r2 + leverage_fraction * compute_minimum(alignment, 1.0)
    return _CovariateEffects(
        shift=compute_minimum(aligned_fraction, 1.0) ** 0.5 * projection,
        shift_variance=null_r2 * projection**2,
        projection_squares=projection**2,
        explained_fraction=explained_fraction + trait.covariate_chi2_bound * null_r2,
        term_error=(explained_fraction + MARGIN_STANDARD_DEVIATIONS**2 * null_r2) ** 0.5,
    )


def has_few_joint_carriers(
    group_counts: Table,
    has_heterozygous_reference: Value,
    partner: VariantProfile,
    thresholds: BoundThresholds,
) -> Value:
    """Return a mask of the pairs below `min_joint_count`. `group_counts` is `GroupTotals.counts`."""
    first_group, homozygous, missing = group_counts[:, :2].sum(axis=1)
    reference_complement = partner.counts[:2].sum() - first_group - missing
    joint_count = select_values(has_heterozygous_reference, reference_complement, first_group + homozygous)
    return joint_count < thresholds.min_joint_count


def can_reach_threshold(
    totals: GroupTotals,
    anchor: VariantProfile,
    has_heterozygous_reference: Value,
    errors: QuantizationErrors,
    partner: VariantProfile,
    trait: TraitStatistics,
    thresholds: BoundThresholds,
    kind: BoundKind,
    robust: RobustInputs | None = None,
) -> Value:
    """Return a mask of the pairs whose statistic can reach the threshold.

    The anchor's reference genotype is 1 if `has_heterozygous_reference`, and otherwise 0. `robust` applies
    only to the conditional test of a quantitative trait.
    """
    sample_count = trait.sample_count
    squared_shifts = [_compute_rms_squared_shift(profile, sample_count) for profile in (anchor, partner)]
    anchor = _use_heterozygous_reference(anchor, has_heterozygous_reference, sample_count)
    group_sums = totals.sums + errors.residual_means[:, None] * totals.counts
    group_weights = totals.weights + errors.weight_means[:, None] * totals.counts
    counts = weights = complete_table(totals.counts, anchor.counts, partner.counts, sample_count)
    sums = complete_table(group_sums, anchor.sums, partner.sums, 0)
    if kind.is_binary:
        weights = complete_table(group_weights, anchor.weights, partner.weights, sample_count)
        weights = compute_maximum(weights, 0.0)

    used_count = counts.sum()
    excluded_squares = anchor.missing_squares + partner.missing_squares
    if not kind.is_binary:  # Samples that are missing at both variants are excluded only once.
        shared_error = MARGIN_STANDARD_DEVIATIONS * (errors.weight_variances[2] * totals.counts[2, 2]) ** 0.5
        excluded_squares -= compute_maximum(group_weights[2, 2] - shared_error, 0.0)
    excluded_projection = anchor.missing_projection_norm + partner.missing_projection_norm
    if kind.is_genotypic:  # The test also excludes the samples in small cells.
        is_large = np.array(
            [[(count >= MIN_CELL_COUNT).astype(np.float32) for count in row] for row in counts]
        )
        weights, sums = weights * is_large, sums * is_large
        small_count = used_count - (counts * is_large).sum()
        small_squares = compute_minimum(small_count, 1.0) * trait.outlier_squares
        small_squares += small_count * trait.tail_square
        used_count, excluded_squares = used_count - small_count, excluded_squares + small_squares
        excluded_projection += (compute_minimum(small_count * trait.top_leverage, 1.0) * small_squares) ** 0.5
    observed = weights
    if kind.is_binary:
        weights, sums, observed = _adjust_for_marginal_effects(
            weights, sums, anchor.shifts, partner.shifts, trait.skew
        )
    main_squares, residual_sums = fit_main_effects(weights, sums)

    if kind.is_genotypic:
        variances = _compute_conservative_variance(weights, observed) if kind.is_binary else weights
        statistic = _compute_genotypic_root(
            residual_sums,
            variances,
            counts,
            is_large,
            errors.residual_variances,
            anchor.counts[2],
            thresholds,
        )
    else:
        row_codes = np.array(
            [select_values(has_heterozygous_reference, *pair) for pair in [(-1.0, 1), (1.0, 2)]]
        )
        compute_score = compute_additive_score if kind.is_additive else compute_conditional_score
        score, information = compute_score(weights, sums, row_codes)
        # The sums of squares of the coefficients with which each group's errors enter the score.
        missing_squares = totals.counts[2, 0] + 4 * totals.counts[2, 1]
        error_scales = np.array([*(row_codes**2 * compute_row_sums_of_squares(counts)[1:]), missing_squares])
        if kind.is_binary:
            _, observed_information = compute_score(observed, sums, row_codes)
            weight_variance = (errors.weight_variances * error_scales * np.array([1, 4, 1])).sum()
            information = _compute_conservative_variance(information, observed_information)
            information -= MARGIN_STANDARD_DEVIATIONS * weight_variance**0.5
        inverse = 1 / compute_maximum(information, EPSILON**2)
        error_variance = (errors.residual_variances * error_scales).sum() * inverse
        statistic = _RootStatistic(
            abs(score) * inverse**0.5,
            error_variance,
            compute_maximum(information, EPSILON),
            thresholds.chi2_thresholds[0],
        )

    inverse_count = 1 / compute_maximum(used_count, 1.0)
    shift, shift_variance, projection_squares, explained_fraction, term_error = select_branch(
        trait.covariate_chi2_bound > 0,
        lambda: _bound_covariate_effects(
            anchor, partner, trait, statistic.information, inverse_count, main_squares, excluded_projection
        ),
        lambda: [make_zeros(np.float32)] * len(_CovariateEffects._fields),
    )
    root = (
        statistic.value
        + shift
        + MARGIN_STANDARD_DEVIATIONS * (statistic.error_variance + shift_variance) ** 0.5
    )
    threshold = statistic.chi2_threshold * (1 - explained_fraction)
    if kind.is_binary:
        z_product = anchor.marginal_z * partner.marginal_z
        curvature = (abs(trait.skew) + trait.skew_sd + 1) * main_squares + trait.skew_sd * z_product
        root += BINARY_MARGIN + curvature * inverse_count**0.5
        root += z_product * (anchor.marginal_z + partner.marginal_z) * inverse_count
        # If `skew` varies between samples, their fitted means under a shift s have errors of skew_sd·s²/2.
        for squared_shift, other in zip(squared_shifts, (partner, anchor), strict=True):
            error_count = MARGIN_STANDARD_DEVIATIONS + trait.skew_sd * other.marginal_z
            root += 0.5 * trait.skew_sd * squared_shift * error_count
        root += (1 + 0.5 * abs(trait.skew)) / statistic.information**0.5
    else:  # t² ≥ T if root² ≥ T·RSS / (df + T), with the RSS of the model without the tested terms.
        residual_squares = sample_count - excluded_squares - main_squares - projection_squares
        residual_df = compute_minimum(used_count, trait.residual_df)
        threshold *= compute_maximum(residual_squares, 0.0) / (residual_df + statistic.chi2_threshold)
    if robust is not None:
        # The errors within a cell have at least its centered sum of squares. The covariates change both
        # the tested term and the errors, which lowers the standard error by at most the last two terms.
        error_squares = compute_maximum(robust.squares - sums**2 / (counts + EPSILON), 0.0)
        variance = (compute_adjusted_product(counts, row_codes) ** 2 * error_squares).sum()
        robust_sd = ROBUST_SD_FACTOR * (variance / statistic.information) ** 0.5
        robust_sd -= term_error * robust.max_covariate_variance**0.5
        robust_sd -= (robust.max_leverage * (projection_squares + explained_fraction * root**2)) ** 0.5
        threshold = compute_maximum(
            threshold, statistic.chi2_threshold * compute_maximum(robust_sd, 0.0) ** 2
        )
    return ~(root**2 < threshold)
