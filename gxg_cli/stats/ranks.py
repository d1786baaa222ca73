"""The rank-based inverse normal transform."""

from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special


def compute_rank_normal_scores(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return Φ⁻¹((rank - 1/2) / n) for each of the n `values`. Ties get their average rank."""
    return special.ndtri((pl.Series(values).rank().to_numpy() - 0.5) / len(values))


@lru_cache(32)
def compute_normal_quantiles(count: int) -> NDArray[np.float64]:
    """Return the scores of `count` increasing values. Callers must not modify the result."""
    return special.ndtri((np.arange(count) + 0.5) / count)
