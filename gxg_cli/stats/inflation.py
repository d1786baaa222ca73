"""The genomic inflation factor λ of a set of P values."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.stats.tails import LN10

LAMBDA_WARNING_THRESHOLD = 1.15


def compute_inflation_factor(neg_log10_p: NDArray[np.float64]) -> float:
    """Return λ: the median P value as a χ² statistic with one degree of freedom, over its expectation."""
    median_z = special.ndtri_exp(-np.median(neg_log10_p) * LN10 - np.log(2))
    return float((median_z / special.ndtri(0.25)) ** 2)
