"""Saddlepoint approximation of the tail probability of a sum of independent discrete terms."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.stats.tails import LN10

MIN_NORMAL_VARIANCE = 1e-3  # Keeps the support of the sum unbounded, so that every z has a saddlepoint.
MAX_NEWTON_ITERATIONS = 100


def compute_saddlepoint_neg_log10_p(
    z: NDArray[np.float64],
    term_counts: NDArray[np.number],
    probabilities: NDArray[np.float64],
    values: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return -log10 P(|S| ≥ |z|) for each of several sums S with mean 0 and variance 1.

    Each sum consists of independent discrete terms with mean 0, and a normal term that supplies the
    remaining variance. If the discrete terms exceed a variance of `1 - MIN_NORMAL_VARIANCE`, they are scaled
    down to it.

    Parameters
    ----------
    z
        Observed sums, shape (sum_count,). The approximation requires |z| > 1.
    term_counts
        Number of terms with each distribution, shape (sum_count, distribution_count).
    probabilities, values
        The discrete distributions, shape (sum_count, distribution_count, outcome_count).
    """
    unscaled_variance = (term_counts * (probabilities * values**2).sum(axis=2)).sum(axis=1)
    discrete_variance = np.minimum(unscaled_variance, 1 - MIN_NORMAL_VARIANCE)
    scale = np.sqrt(discrete_variance / np.maximum(unscaled_variance, np.finfo(float).tiny))
    values = values * scale[:, None, None]
    term_counts = np.ascontiguousarray(term_counts, dtype=np.float64)
    probabilities = np.ascontiguousarray(probabilities)

    def compute_log_tail(signed_values: NDArray[np.float64]) -> NDArray[np.float64]:
        r_star = _compute_r_star(
            np.abs(z), term_counts, probabilities, np.ascontiguousarray(signed_values), 1 - discrete_variance
        )
        return special.log_ndtr(-r_star)

    return np.maximum(-np.logaddexp(compute_log_tail(values), compute_log_tail(-values)) / LN10, 0.0)


@compile_kernel
def _compute_r_star(
    z: NDArray[np.float64],
    term_counts: NDArray[np.float64],
    probabilities: NDArray[np.float64],
    values: NDArray[np.float64],
    normal_variances: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return Barndorff-Nielsen's r* for each sum, such that P(S ≥ z) ≈ Φ(-r*).

    With the cumulant generating function K and K'(t) = z: r* = w + log(v/w)/w, w = √(2(tz - K(t))) and
    v = t·√K''(t). Newton's method finds t. An outlier makes K' nearly a step function, on which that can
    cycle, so a step that leaves the bracket or exceeds half the previous step is replaced by bisection.
    """
    r_star = np.empty(len(z))
    for row in range(len(z)):
        normal_variance = normal_variances[row]
        lower, upper, t = 0.0, 2 * z[row] / normal_variance, z[row]
        previous_step_size = upper
        for _ in range(MAX_NEWTON_ITERATIONS):
            # K(t), K'(t) and K''(t).
            cumulant, slope, curvature = normal_variance * t * t / 2, normal_variance * t, normal_variance
            for distribution in range(term_counts.shape[1]):
                term_count = term_counts[row, distribution]
                if term_count == 0:
                    continue
                max_value = -math.inf  # Subtracted from the values to prevent overflow in exp.
                for outcome in range(values.shape[2]):
                    value = values[row, distribution, outcome]
                    if probabilities[row, distribution, outcome] > 0 and value > max_value:
                        max_value = value
                normalizer = first_moment = second_moment = 0.0
                for outcome in range(values.shape[2]):
                    probability = probabilities[row, distribution, outcome]
                    if probability > 0:
                        shifted_value = values[row, distribution, outcome] - max_value
                        tilted_probability = probability * math.exp(t * shifted_value)
                        normalizer += tilted_probability
                        first_moment += tilted_probability * shifted_value
                        second_moment += tilted_probability * shifted_value * shifted_value
                mean = first_moment / normalizer
                cumulant += term_count * (t * max_value + math.log(normalizer))
                slope += term_count * (max_value + mean)
                curvature += term_count * (second_moment / normalizer - mean * mean)
            step = (z[row] - slope) / curvature
            if abs(step) < 1e-8 * t:
                break
            if step > 0:
                lower = t
            else:
                upper = t
            if not lower < t + step < upper or abs(step) > previous_step_size / 2:
                step = min((lower + upper) / 2, 4 * t) - t
            t, previous_step_size = t + step, abs(step)
        w = math.sqrt(2 * (t * z[row] - cumulant))
        r_star[row] = w + math.log(t * math.sqrt(curvature) / w) / w
    return r_star
