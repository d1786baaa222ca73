"""Tail probabilities as -log10 P, which is finite even where P underflows. NaN propagates."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

LN10 = float(np.log(10))
UNDERFLOW_THRESHOLD = 1e-290  # Smaller P values are computed on the log scale.


def compute_normal_neg_log10_p(z: ArrayLike) -> NDArray[np.float64]:
    """Return the two-sided -log10 P of the standard normal statistic `z`."""
    return np.maximum(-(special.log_ndtr(-np.abs(z)) + np.log(2)) / LN10, 0.0)


def compute_t_neg_log10_p(t: ArrayLike, df: ArrayLike) -> NDArray[np.float64]:
    """Return the two-sided -log10 P of Student's `t` with `df` degrees of freedom."""
    return compute_f_neg_log10_p(np.square(t), 1, df)


def compute_f_neg_log10_p(f: ArrayLike, df1: ArrayLike, df2: ArrayLike) -> NDArray[np.float64]:
    """Return the upper-tail -log10 P of the F statistic `f` with `df1` and `df2` degrees of freedom.

    P = I_x(a, b) with a = df2/2, b = df1/2 and x = df2/(df2 + df1·F). Where that underflows,
    I_x(a, b) = x^a (1 - x)^b / (a B(a, b)) · Σ_k x^k (a + b)_k / (a + 1)_k.
    """
    f, df1, df2 = np.broadcast_arrays(*(np.asarray(value, dtype=np.float64) for value in (f, df1, df2)))
    p = special.fdtrc(df1, df2, f)
    log_p = np.array(np.log(np.maximum(p, UNDERFLOW_THRESHOLD)))
    is_underflow = p < UNDERFLOW_THRESHOLD
    if is_underflow.any():
        a, b = df2[is_underflow] / 2, df1[is_underflow] / 2
        x = np.maximum(a / (a + b * f[is_underflow]), np.finfo(float).tiny)
        series, term, k = np.ones_like(x), np.ones_like(x), 0
        while (term > 1e-17 * series).any():
            term *= x * (a + b + k) / (a + 1 + k)
            series += term
            k += 1
        log_p[is_underflow] = (
            a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b) + np.log(series)
        )
    return np.maximum(-log_p / LN10, 0.0)


def compute_chi2_neg_log10_p(statistic: ArrayLike, df: ArrayLike) -> NDArray[np.float64]:
    """Return the upper-tail -log10 P of a chi-squared `statistic` with `df` degrees of freedom.

    Where P underflows, use Γ(a, x) = x^(a-1) e^(-x) U(1, 1 + a, x)·x, with a = df/2, x = statistic/2
    and U the confluent hypergeometric function of the second kind.
    """
    x, a = np.broadcast_arrays(np.maximum(statistic, 0.0) / 2, np.asarray(df, dtype=np.float64) / 2)
    p = special.gammaincc(a, x)
    log_p = np.array(np.log(np.maximum(p, UNDERFLOW_THRESHOLD)))
    is_underflow = p < UNDERFLOW_THRESHOLD
    x, a = x[is_underflow], a[is_underflow]
    log_p[is_underflow] = a * np.log(x) - x + np.log(special.hyperu(1.0, 1 + a, x)) - special.gammaln(a)
    return np.maximum(-log_p / LN10, 0.0)
