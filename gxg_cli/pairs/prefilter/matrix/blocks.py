"""Standardized dosages of a block of variants, with the moments that the margin needs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gxg_cli.pairs.prefilter.matrix.margin import Array, VariantMoments
from gxg_cli.pairs.prefilter.matrix.trait import ScaledTrait

CARRIER_DOSAGE = 0.5  # Above it, the nearest genotype has a copy of A1.
CALLED_OFFSET = 1e-12  # Added to centered dosages, so that 0 denotes only missing values.
MIN_VARIANCE = 1e-10
MIN_CALLED_FRACTION = 1e-6
MIN_QUADRATIC_FRACTION = 1e-9  # With less of mean(u⁴) left, u² is collinear with 1 and u.
MIN_WEIGHT_RATIO = 0.01
MAX_STRUCTURE = 0.99
MIN_IMPUTATION_QUALITY = 0.5  # The margin at this R² allows V to fall to a quarter.


class QuadraticTerm(NamedTuple):
    """Per-variant coefficients of d = (u² - slope·u - offset)·scale, which is orthonormal to 1 and u."""

    slope: Array
    offset: Array
    scale: Array  # 0 if the model has no such term, or u² is collinear with 1 and u.


class VariantBlock(NamedTuple):
    """Arrays with one row for each variant."""

    standardized: Array  # float32 (variants, samples): u, in the order of `ScaledTrait.order`.
    is_carrier: Array  # bool (variants, samples), in the original order.
    carrier_fraction: Array
    has_missing: Array
    quadratic: QuadraticTerm
    moments: VariantMoments


def iter_slices(stop: int, step: int) -> Iterator[slice]:
    """Yield consecutive slices of `step` elements, at least 1, that cover range(stop)."""
    step = max(1, step)
    return (slice(start, min(start + step, stop)) for start in range(0, stop, step))


def map_fields(function: Any, *blocks: Any) -> Any:
    """Return the named tuple of `function` applied to the corresponding arrays of nested named tuples."""
    if isinstance(blocks[0], tuple):
        return type(blocks[0])(*(map_fields(function, *fields) for fields in zip(*blocks, strict=True)))
    return function(*blocks)


def standardize_dosages(dosages: Array, trait: ScaledTrait, has_quadratic: bool) -> VariantBlock:
    """Return the block of `dosages` (variants, samples), which are negative where missing.

    `has_quadratic` is whether the main effects include u².
    """
    xp, weights, sample_count = trait.xp, trait.weights, trait.sample_count
    mean_weights = weights / sample_count
    is_carrier = dosages > CARRIER_DOSAGE
    values = xp.astype(xp.take(dosages, trait.order, axis=1), xp.float32, copy=False)
    is_called = values >= 0
    called = xp.astype(is_called, xp.float32)
    called_fraction = xp.clip(called @ mean_weights, MIN_CALLED_FRACTION, 1.0)
    means = (values * called) @ mean_weights / called_fraction
    values -= means[:, None]
    values += CALLED_OFFSET
    values *= called
    variances = xp.maximum((values * values) @ mean_weights, MIN_VARIANCE)
    values *= variances[:, None] ** -0.5

    squares = values * values
    slope, offset = (squares * values) @ mean_weights, 1 / called_fraction
    quadratic = squares - slope[:, None] * values - offset[:, None] * called
    quadratic_variance = (quadratic * quadratic) @ mean_weights
    square_variance = slope**2 + quadratic_variance + (offset - 1)
    is_used = (quadratic_variance > MIN_QUADRATIC_FRACTION * (1 + square_variance)) & has_quadratic
    scale = xp.astype(is_used, xp.float32) / xp.sqrt(quadratic_variance + MIN_VARIANCE**2)

    linear_loadings = values @ trait.projection
    quadratic_loadings = (quadratic @ trait.projection) * scale[:, None]
    linear_score, quadratic_score = linear_loadings[:, 0], quadratic_loadings[:, 0]
    effects = linear_score[:, None] * values + (quadratic_score * scale)[:, None] * quadratic
    structure = xp.sum(linear_loadings[:, 1:] ** 2 + quadratic_loadings[:, 1:] ** 2, axis=1)
    # The factor by which the covariates can raise the variance of the variant's main effect.
    inflation = 1 / (1 - xp.clip(structure, 0.0, MAX_STRUCTURE))
    null_structure = trait.covariate_count / sample_count
    structure = xp.maximum(structure - (1 + xp.astype(is_used, xp.float32)) * null_structure, 0.0)

    # The residuals are orthogonal to the covariates over all samples, but not over the called ones.
    missing_sums, intercept_score = (1 - called) @ trait.residual_products, called @ trait.score_weights
    missing_squares = missing_sums[:, 0] / sample_count
    leakage = (intercept_score**2 + xp.sum(missing_sums[:, 1:] ** 2, axis=1) + missing_squares) * offset
    main_squares = (linear_score**2 + quadratic_score**2 + leakage) * inflation
    weighted_main_squares = ((squares * effects * effects) @ mean_weights + 4 * leakage) * inflation**2
    variance_loss = structure + 0.75 * null_structure
    weight_ratio = xp.ones_like(means)
    if trait.is_binary:
        effects += (intercept_score * offset)[:, None]
        weight_ratio = _compute_weight_ratio(values, effects, called, trait)
    else:
        variance_loss += missing_squares + main_squares / sample_count

    moments = VariantMoments(
        main_effect=xp.sqrt(main_squares),
        weighted_main_effect=xp.sqrt(weighted_main_squares),
        square_sd=xp.sqrt(square_variance),
        relative_skewness=xp.abs(slope) / xp.sqrt(1 + square_variance),
        structure=structure,
        variance_loss=variance_loss,
        covariate_product=xp.sqrt(_bound_covariate_product(squares, square_variance, trait) * inflation),
        information_deficit=_compute_information_deficit(xp, means, variances * offset, called_fraction),
        weight_ratio=weight_ratio,
    )
    carrier_fraction = xp.astype(xp.count_nonzero(is_carrier, axis=1), xp.float32) / sample_count
    has_missing = ~xp.all(is_called, axis=1)
    return VariantBlock(
        values, is_carrier, carrier_fraction, has_missing, QuadraticTerm(slope, offset, scale), moments
    )


def _compute_weight_ratio(values: Array, effects: Array, called: Array, trait: ScaledTrait) -> Array:
    """Return var(u) under the weights μ'(1 - μ'), where μ' is the null mean after one Newton step."""
    xp = trait.xp
    log_odds = trait.log_odds_scale * effects
    ratios = (1 + (1 - trait.means) * log_odds) * (1 - trait.means * log_odds)
    weights = xp.maximum(ratios, MIN_WEIGHT_RATIO) * called * (trait.weights / trait.sample_count)
    total, weighted = xp.sum(weights, axis=1) + MIN_VARIANCE, weights * values
    variance = xp.vecdot(weighted, values) - xp.sum(weighted, axis=1) ** 2 / total
    return xp.clip(variance, MIN_WEIGHT_RATIO, 1.0)


def _bound_covariate_product(squares: Array, square_variance: Array, trait: ScaledTrait) -> Array:
    """Return a limit on the fraction f of the variance of any product u·v that one covariate explains.

    A covariate c = √f·u·v + noise has cov(u², c²) = f·var(u²). If u² is nearly constant, as in a backcross,
    f cannot be estimated, and the limit is 1 or more.
    """
    xp = trait.xp
    if not trait.covariate_count:
        return xp.zeros_like(square_variance)
    square_variance = square_variance + MIN_VARIANCE
    estimate = xp.max(squares @ trait.square_projection, axis=1) / square_variance
    standard_error = xp.sqrt(2 / (trait.sample_count * square_variance))
    return xp.clip(1.25 * xp.maximum(estimate, 0.0) + standard_error, 0.0, 2.0)


def _compute_information_deficit(xp: Any, means: Array, variances: Array, called_fraction: Array) -> Array:
    """Return about how unevenly u² can be spread over subsets of the samples, such as genotyping batches."""
    quality = xp.clip(variances / (means * (1 - means / 2) + MIN_VARIANCE), MIN_IMPUTATION_QUALITY, 1.0)
    return (1 / called_fraction - 1) + 0.7 * (1 / quality - 1)
