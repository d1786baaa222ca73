"""The latent-partner model of one variant: its mean curve, least-squares fit and null distribution.

The trait is y = β·x·z + ε, where x counts the variant's minor allele, of frequency q, and z is an unobserved
partner of frequency 1/2 in linkage disequilibrium D with it, |D| ≤ q/2. Under random mating,
E[y | x] = β·g_D(x), with g_D(x) = x·(1 + D·(x - 2q) / (q(1 - q))).

Since g_D(0) = 0, a curve is a vector of two values, for heterozygotes and for minor homozygotes. `score`,
of shape (2, variant_count), and `information`, of shape (2, 2, variant_count), refer to those two indicator
columns with the covariates projected out, so a curve g has the effect size g·score / g·information·g.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from gxg_cli.runtime.jit import compile_inline, compile_kernel
from gxg_cli.stats.tails import LN10

type Vector = tuple[float, float]

OWENS_T_ASYMPTOTE_THRESHOLD = 1000.0  # Larger statistics use the asymptote of Owen's T, to avoid underflow.


def compute_latent_curve(q: ArrayLike, d: ArrayLike) -> NDArray[np.float64]:
    """Return g_D(0), g_D(1) and g_D(2) along a new last axis."""
    curve = compute_carrier_curve(*(np.asarray(value, dtype=np.float64) for value in (q, d)))
    return np.stack([np.zeros_like(curve[0]), *curve], axis=-1)


def compute_carrier_curve(q: NDArray[np.float64], d: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return g_D(1) and g_D(2) along a new first axis."""
    return np.array(_compute_carrier_values(q, d))


def _compute_carrier_values[Values: (float, NDArray[np.float64])](
    q: Values, d: Values
) -> tuple[Values, Values]:
    curvature = d / (q * (1 - q))
    return 1 + curvature * (1 - 2 * q), 2 + 4 * curvature * (1 - q)


@dataclass(frozen=True)
class LatentFit:
    """The result of `fit_latent`; arrays have shape (variant_count,).

    Attributes
    ----------
    beta, d
        Estimates of β and D.
    statistic
        T, the reduction in the residual sum of squares divided by the null variance.
    angle
        θ, the angle between the curves at the two bounds of D.
    """

    beta: NDArray[np.float64]
    d: NDArray[np.float64]
    statistic: NDArray[np.float64]
    angle: NDArray[np.float64]


def compute_curve_inner_product(
    first_curve: NDArray[np.float64], information: NDArray[np.float64], second_curve: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return first_curve·information·second_curve for each variant; curves have shape (2, variant_count)."""
    return np.einsum("a...,ab...,b...->...", first_curve, information, second_curve)


def compute_curve_angle(q: NDArray[np.float64], information: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return θ, the angle between g_(-q/2) and g_(+q/2) in the metric `information`."""
    return fit_latent_model(q, np.zeros((2, len(q))), information, np.ones(len(q), bool)).angle


def fit_latent_model(
    q: NDArray[np.float64],
    score: NDArray[np.float64],
    information: NDArray[np.float64],
    is_d_free: NDArray[np.bool],
) -> LatentFit:
    """Fit β and D by least squares subject to |D| ≤ q/2, with D fixed at 0 where `is_d_free` is False.

    g_D is linear in D, so β·g_D = a·g_(-q/2) + b·g_(+q/2), and D is within its bounds if and only if a and
    b have the same sign. Otherwise the optimum is at one of the bounds.
    """
    results = np.empty((4, len(q)))
    _fit_variants(*map(np.ascontiguousarray, (q, score, information, is_d_free)), results)
    beta, d, statistic, cosine = results
    return LatentFit(beta, d, statistic, np.arccos(np.clip(cosine, -1, 1)))


@compile_kernel
def _fit_variants(
    frequencies: NDArray[np.float64],
    scores: NDArray[np.float64],
    information: NDArray[np.float64],
    is_d_free: NDArray[np.bool],
    results: NDArray[np.float64],
) -> None:
    """Fill the rows of `results` with β, D, T and cos θ."""
    for variant in range(len(frequencies)):
        q, score = frequencies[variant], (scores[0, variant], scores[1, variant])
        matrix = information[0, 0, variant], information[0, 1, variant], information[1, 1, variant]
        lower, upper = _compute_curve_terms(q, -q / 2), _compute_curve_terms(q, q / 2)
        lower_score, upper_score = _multiply_vectors(lower, score), _multiply_vectors(upper, score)
        lower_information = _multiply_through(lower, matrix, lower)
        upper_information = _multiply_through(upper, matrix, upper)
        cross_information = _multiply_through(lower, matrix, upper)
        # The solution of the normal equations, multiplied by their determinant.
        a = upper_information * lower_score - cross_information * upper_score
        b = lower_information * upper_score - cross_information * lower_score
        is_lower_better = lower_score**2 * upper_information > upper_score**2 * lower_information
        relative_d = (b - a) / (a + b) if a * b > 0 else 1.0 - 2.0 * is_lower_better
        d = relative_d * q / 2 if is_d_free[variant] else 0.0
        curve = _compute_curve_terms(q, d)
        curve_score = _multiply_vectors(curve, score)
        beta = curve_score / _multiply_through(curve, matrix, curve)
        cosine = cross_information / np.sqrt(lower_information * upper_information)
        results[0, variant], results[1, variant], results[2, variant] = beta, d, beta * curve_score
        results[3, variant] = cosine if is_d_free[variant] else 1.0


_compute_curve_terms = compile_inline(_compute_carrier_values)


@compile_inline
def _multiply_vectors(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1]


@compile_inline
def _multiply_through(first: Vector, matrix: tuple[float, float, float], second: Vector) -> float:
    """Return first·M·second, for the symmetric M with the upper triangle `matrix`."""
    product = matrix[0] * second[0] + matrix[1] * second[1], matrix[1] * second[0] + matrix[2] * second[1]
    return _multiply_vectors(first, product)


def compute_latent_neg_log10_p(
    statistic: NDArray[np.float64], angle: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return -log10 P of the statistic T for a normal trait, given the `angle` θ.

    √T is the largest projection of a bivariate standard normal vector on a double cone of angle θ. Inside
    the cone, a fraction θ/π of all directions, T is χ²₂; outside, the projection is on the nearer boundary:
    P = (θ/π)·exp(-T/2) + 4·OwenT(√T, cot(θ/2)). For large h, 4·OwenT(h, a) → erfc(h/√2)·erf(ah/√2).
    """
    with np.errstate(divide="ignore"):
        cotangent = 1 / np.tan(angle / 2)
    clipped_statistic = np.minimum(statistic, OWENS_T_ASYMPTOTE_THRESHOLD)
    # The second term of P, multiplied by exp(T/2).
    boundary_term = 4 * special.owens_t(np.sqrt(clipped_statistic), cotangent) * np.exp(clipped_statistic / 2)
    is_asymptotic = statistic > OWENS_T_ASYMPTOTE_THRESHOLD
    erf_argument = np.sqrt(statistic[is_asymptotic] / 2)
    boundary_term[is_asymptotic] = special.erfcx(erf_argument) * special.erf(
        erf_argument * cotangent[is_asymptotic]
    )
    return np.maximum((statistic / 2 - np.log(angle / np.pi + boundary_term)) / LN10, 0.0)


def compute_paper_statistic(
    sample_count: ArrayLike,
    q: NDArray[np.float64],
    d: NDArray[np.float64],
    beta: NDArray[np.float64],
    trait_variance: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the LIMEpi paper's t², which treats z as observed; NaN where σ² is not positive.

    t² = n·β²·v² / (E[(xz)²]·σ²), with v = var(xz) = 4D + q(3 - q), E[xz] = 2q + 2D and σ² = var(y) - β²v.
    """
    product_variance = 4 * d + q * (3 - q)
    residual_variance = trait_variance - beta**2 * product_variance
    mean_square = product_variance + (2 * q + 2 * d) ** 2
    denominator = mean_square * np.where(residual_variance > 0, residual_variance, np.nan)
    return np.multiply(sample_count, (beta * product_variance) ** 2) / denominator
