"""The margin between a pair's product score and the root of its exact statistic.

Let u and v be two variants, standardized under the null model's weights W (mean 1) with missing values at
0, and r the residual, with variance W. The score is S = Σ r·u·v / √n, and the exact root statistic is
(S - shift) / √V, where

- shift = mean(W·u·f₁·v) + mean(W·v·f₂·u), with f₁ and f₂ the variants' main effects on the scale of z scores;
- V = mean(W·u²·v²), less the part that the main effects and the covariates explain.

Both depend on the pair only through correlations between a function of u and a function of v. With c as
their limit, the errors are at most c·rms(u·f₁), c·rms(v·f₂) and, in √V, c·sd(u²)·sd(v²)/2 and
c²·(1 + var(u²) + var(v²))/2. The limit is probabilistic: it covers chance, relatives and ancestry, and rises
with the estimated correlation of u and v, which covers linkage disequilibrium.

The functions use only arithmetic operators, so they accept arrays of any library, which broadcast, and
scalars in a Numba kernel.
"""

from typing import Any, NamedTuple

type Array = Any  # An array of any array API library.

STANDARD_DEVIATION_COUNT = 5.5
LD_FACTOR = 2.0  # c is at least this multiple of the correlation.
MIN_RELATIVE_MARGIN = 0.1  # Covers dependence that does not shrink with the sample count.
MAX_LIKELIHOOD_RATIO_EXCESS = 2.0  # The likelihood ratio is at most 1 plus this, times the score statistic.
MIN_LOGISTIC_MARGIN = 0.1


class VariantMoments(NamedTuple):
    """What the margin needs of each variant. Fields are scalars, or arrays of one shape."""

    main_effect: Array  # rms(f).
    weighted_main_effect: Array  # rms(u·f), plus the effect of dropping the missing samples.
    square_sd: Array  # sd(u²).
    relative_skewness: Array  # |mean(u³)| / √mean(u⁴), at most 1.
    structure: Array  # The squared canonical correlations with the covariates, beyond chance.
    # The variant's share of the fraction by which V times the residual variance can fall short of 1.
    variance_loss: Array
    # For the next two, the product of both variants' values is the fraction of V that can be lost
    covariate_product: Array  # to a covariate that follows u·v;
    information_deficit: Array  # and if u and v are missing or poorly imputed in different samples.
    weight_ratio: Array  # Binary traits: var(u) under the weights of its own logistic fit, at most 1.


class CohortMoments(NamedTuple):
    """What the margin needs of the cohort and the test."""

    threshold: float  # The root statistic to reach.
    correlation_sd: float  # Of the correlations between functions of two unlinked variants.
    is_binary: bool
    log_odds_scale: float  # Binary traits: 1 / √Σμ(1 - μ), the log odds of one unit of z.
    asymmetry: float  # Binary traits: rms(1 - 2μ).


def clip_negative(values: Array) -> Array:
    """Return max(values, 0)."""
    return 0.5 * (values + abs(values))


def clip_above(values: Array, limit: float) -> Array:
    """Return min(values, limit)."""
    return limit - clip_negative(limit - values)


def compute_squared_correlation_limit(
    correlation: Array, first: VariantMoments, second: VariantMoments, cohort: CohortMoments
) -> Array:
    """Return c², given an estimate of mean(W·u·v)."""
    null_limit = (STANDARD_DEVIATION_COUNT * cohort.correlation_sd) ** 2
    return LD_FACTOR**2 * correlation * correlation + (
        LD_FACTOR**2 * first.structure * second.structure + null_limit
    )


def compute_logistic_threshold(
    variance: Array,
    squared_limit: Array,
    first: VariantMoments,
    second: VariantMoments,
    cohort: CohortMoments,
) -> Array:
    """Return the root score statistic, at the null model, below which a logistic test cannot be significant.

    `variance` is V, at most 1, and `squared_limit` is c². The terms allow for the curvature of the link
    function, the weights after fitting the main effects, Firth's penalty, and the excess of the likelihood
    ratio over the score statistic in cells that are depleted of cases or of controls.
    """
    scale, asymmetry = cohort.log_odds_scale, cohort.asymmetry
    weight_ratio = first.weight_ratio * second.weight_ratio
    kurtosis = (1 + first.square_sd**2) * (1 + second.square_sd**2)
    unit_log_odds = scale * (kurtosis / (variance * weight_ratio)) ** 0.5  # In the influential samples.
    log_odds = cohort.threshold * unit_log_odds
    limit = squared_limit**0.5
    skewness = (
        first.relative_skewness * second.relative_skewness + limit * (first.square_sd + second.square_sd) / 2
    )
    skewness = asymmetry * clip_above(skewness, 1.0)
    excess = log_odds * (skewness / 3 + log_odds * ((1 + 3 * asymmetry**2) / 24))
    excess = clip_above(excess, MAX_LIKELIHOOD_RATIO_EXCESS)
    root = cohort.threshold - MIN_LOGISTIC_MARGIN - (0.25 + 0.5 * skewness) * unit_log_odds

    effect_sum = first.weighted_main_effect + second.weighted_main_effect
    effect_products = first.main_effect * second.main_effect + 0.25 * limit * effect_sum**2
    curvature = scale * effect_products * (asymmetry + 0.5 * scale * effect_sum)
    return clip_negative(root * (weight_ratio / (1 + excess)) ** 0.5 - curvature / variance**0.5)


def compute_min_score(
    correlation: Array,
    first: VariantMoments,
    second: VariantMoments,
    cohort: CohortMoments,
    score_error_variance: Array = 0.0,
    product_variance: Array = 1.0,
    is_variance_known: bool = False,
) -> Array:
    """Return the |S| below which a pair cannot be significant. It may be negative.

    Parameters
    ----------
    correlation
        An estimate of mean(W·u·v), with an error of at most `cohort.correlation_sd` as standard deviation.
        0 serves for pairs that are known not to be in linkage disequilibrium.
    score_error_variance
        The variance of the error in the caller's S / √`product_variance`, such as from rounding.
    product_variance, is_variance_known
        mean(W·u²·v²), positive, and True; or its expectation of 1, and False. Knowing it narrows the margin.
    """
    squared_limit = compute_squared_correlation_limit(correlation, first, second, cohort)
    threshold = cohort.threshold
    if cohort.is_binary:
        threshold = compute_logistic_threshold(
            clip_above(product_variance, 1.0), squared_limit, first, second, cohort
        )
    squared_threshold, uncertainty = threshold * threshold, 0.0 if is_variance_known else 1.0

    first_variance, second_variance = first.square_sd**2, second.square_sd**2
    first_order = first.weighted_main_effect**2 + second.weighted_main_effect**2
    first_order += (0.25 * uncertainty * first_variance * squared_threshold) * second_variance
    second_order = (squared_limit * ((0.5 + 0.5 * first_variance) + 0.5 * second_variance)) ** 2
    second_order += (
        uncertainty * first.information_deficit * second.information_deficit + MIN_RELATIVE_MARGIN
    ) ** 2
    squared_margin = squared_limit * first_order + squared_threshold * second_order
    squared_margin += STANDARD_DEVIATION_COUNT**2 * score_error_variance

    variance = (1 - first.variance_loss) - second.variance_loss
    variance -= first.covariate_product * second.covariate_product
    return (threshold * clip_negative(variance) ** 0.5 - squared_margin**0.5) * product_variance**0.5
