"""Tail probabilities for millions of statistics, most of which are small.

SciPy's functions would take most of a screen's time on a small cohort. These kernels are three to five times
as fast up to MAX_STATISTIC, where they agree with SciPy's -log10 P to 1e-12; SciPy computes the rest.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.screens.latent_model import compute_latent_neg_log10_p
from gxg_cli.stats.special_functions import compute_erfc, compute_exp
from gxg_cli.stats.tails import LN10, compute_f_neg_log10_p

MAX_STATISTIC = 12.0
MIN_TRANSFORM_DF = 200
# The positive half of a Gauss-Legendre rule, for even integrands.
NODES, WEIGHTS = (values[12:].copy() for values in np.polynomial.legendre.leggauss(24))


def compute_t_squared_neg_log10_p(
    statistic: NDArray[np.float64], df: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the two-sided -log10 P of Student's t, given its square `statistic`."""
    neg_log10_p = np.empty(len(statistic))
    _compute_t_tails(statistic, df, neg_log10_p)
    indices = np.flatnonzero((df < MIN_TRANSFORM_DF) | (statistic > MAX_STATISTIC))
    neg_log10_p[indices] = compute_f_neg_log10_p(statistic[indices], 1, df[indices])
    return neg_log10_p


def compute_cone_neg_log10_p(
    statistic: NDArray[np.float64], angle: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return `compute_latent_neg_log10_p(statistic, angle)`."""
    neg_log10_p = np.empty(len(statistic))
    _compute_cone_tails(statistic, angle, NODES, WEIGHTS, neg_log10_p)
    indices = np.flatnonzero((statistic > MAX_STATISTIC) | (angle == 0))
    neg_log10_p[indices] = compute_latent_neg_log10_p(statistic[indices], angle[indices])
    return neg_log10_p


@compile_vector_kernel
def _compute_t_tails(
    statistics: NDArray[np.float64], dfs: NDArray[np.float64], neg_log10_p: NDArray[np.float64]
) -> None:
    """Transform t to a normal deviate, by Hill's (1970) Algorithm 395."""
    for index in range(len(statistics)):
        neg_log10_p[index] = math.log1p(statistics[index] / dfs[index])
    for index in range(len(statistics)):
        b, y = 48 * (dfs[index] - 0.5) ** 2, (dfs[index] - 0.5) * neg_log10_p[index]
        correction = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3
        neg_log10_p[index] = compute_erfc((correction / b + 1) * math.sqrt(y / 2))
    for index in range(len(statistics)):
        neg_log10_p[index] = abs(math.log(neg_log10_p[index]) / LN10)


@compile_vector_kernel
def _compute_cone_tails(
    statistics: NDArray[np.float64],
    angles: NDArray[np.float64],
    nodes: NDArray[np.float64],
    weights: NDArray[np.float64],
    neg_log10_p: NDArray[np.float64],
) -> None:
    """Evaluate OwenT(h, a) = exp(-h²/2)·a/(2π)·∫₀¹ exp(-h²a²t²/2)/(1 + a²t²) dt by quadrature.

    For a > 1 it uses 4·OwenT(h, a) = 2Q(h) + 2Q(ah) - 4Q(h)Q(ah) - 4·OwenT(ah, 1/a), with Q the normal tail.
    """
    count = len(statistics)
    tangents, slopes, rates, integrals = np.empty(count), np.empty(count), np.empty(count), np.zeros(count)
    for index in range(count):
        tangent = tangents[index] = math.tan(angles[index] / 2)
        slopes[index] = min(tangent, 1 / tangent)
        rates[index] = min(statistics[index], MAX_STATISTIC) / 2 / max(tangent, 1.0) ** 2
    for node in range(len(nodes)):
        square, weight = nodes[node] ** 2, weights[node]
        for index in range(count):
            integrals[index] += (
                weight * compute_exp(-rates[index] * square) / (1 + slopes[index] ** 2 * square)
            )
    for index in range(count):
        half_statistic, tangent = statistics[index] / 2, tangents[index]
        density, root = compute_exp(-half_statistic), math.sqrt(half_statistic)
        term = 2 / math.pi * slopes[index] * integrals[index]
        near_tail, far_tail = compute_erfc(root), compute_erfc(root / tangent)
        reflected_term = (
            near_tail + far_tail - near_tail * far_tail - compute_exp(-((root / tangent) ** 2)) * term
        )
        integrals[index] = angles[index] / math.pi * density + (
            density * term if tangent >= 1 else reflected_term
        )
    for index in range(count):
        neg_log10_p[index] = abs(math.log(integrals[index]) / LN10)
