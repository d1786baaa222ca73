"""Properties of a trait's distribution that matter to the rank test: its ties and its tails."""

import numpy as np
from numpy.typing import NDArray

MIN_HEAVY_KURTOSIS = 2.0  # The excess kurtosis at which the rank test saves about a tenth of the samples.
KURTOSIS_Z_SCORE = 3.0
MAX_TIED_FRACTION = 0.5


def draw_tie_noise(trait: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return seeded noise with mean 0 for the tied values of `trait`, in units of its standard deviation.

    Without it, two negligible main effects would decide the ranks within each tie, which is not additive. A
    value that a fraction f of the samples share is spread over half the range of the trait's quantiles from
    f/2 below the tie to f/2 above it. For a rounded trait, that is one rounding unit.
    """
    sorted_trait = np.sort(trait)
    starts, stops = sorted_trait.searchsorted(trait), sorted_trait.searchsorted(trait, "right")
    flank_counts = (stops - starts + 1) // 2
    ranges = (
        sorted_trait.take(stops - 1 + flank_counts, mode="clip")
        - sorted_trait[(starts - flank_counts).clip(0)]
    )
    noise = np.random.default_rng(0).uniform(-0.25, 0.25, len(trait)) * ranges / trait.std()
    return np.where(stops - starts > 1, noise, 0)


def compute_excess_kurtosis(residuals: NDArray[np.float64]) -> float:
    """Return the excess kurtosis of `residuals`, whose mean is 0."""
    return float(np.mean(residuals**4) / np.mean(residuals**2) ** 2 - 3)


def has_heavy_tails(trait: NDArray[np.float64], excess_kurtosis: float) -> bool:
    """Return True if the rank test is likely to have more power than the conditional test."""
    is_mostly_tied = np.unique_counts(trait).counts.max() > MAX_TIED_FRACTION * len(trait)
    threshold = MIN_HEAVY_KURTOSIS + KURTOSIS_Z_SCORE * np.sqrt(24 / len(trait))
    return bool(excess_kurtosis > threshold and not is_mostly_tied)
