"""The tail probability of a weighted sum of independent χ² variables with 1 df (Kuonen 1999)."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.stats.tails import LN10

BISECTION_STEP_COUNT = 45
MAX_LOG_GAP = 30.0
MIN_SIGNED_ROOT = 1e-3  # Nearer to the mean, r* is 0/0 in floating point and its limit is used.


def compute_quadratic_form_neg_log10_p(
    statistics: NDArray[np.float64], eigenvalues: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return -log10 P(Σ eigenvalue·χ² ≥ statistic) by the saddlepoint approximation.

    Parameters
    ----------
    statistics : (form_count,)
        NaN propagates.
    eigenvalues : (form_count, term_count)
        Non-negative, padded with zeros, and with at least one positive value in each row.
    """
    largest = eigenvalues.max(axis=1)
    weights, targets = eigenvalues / largest[:, None], np.maximum(statistics / largest, 1e-9)
    # Solve K'(t) = target for log(1 - 2t), where K(t) = -Σ log(1 - 2t·weight) / 2.
    log_gaps, step = np.zeros(len(targets)), MAX_LOG_GAP
    for _ in range(BISECTION_STEP_COUNT):
        slopes = (weights / (1 + weights * np.expm1(log_gaps)[:, None])).sum(axis=1)
        step /= 2
        log_gaps += np.where(slopes > targets, step, -step)
    t = -np.expm1(log_gaps) / 2
    increments = -2 * t[:, None] * weights
    signed_root = np.sign(t) * np.sqrt(np.abs(2 * t * targets + np.log1p(increments).sum(axis=1)))
    scaled_t = t * np.sqrt(2 * np.square(weights / (1 + increments)).sum(axis=1))
    skewness = 8 * (weights**3).sum(axis=1) / (2 * (weights**2).sum(axis=1)) ** 1.5
    with np.errstate(divide="ignore", invalid="ignore"):
        correction = np.log(scaled_t / signed_root) / signed_root
    r_star = signed_root + np.where(np.abs(signed_root) < MIN_SIGNED_ROOT, skewness / 6, correction)
    return -special.log_ndtr(-r_star) / LN10
