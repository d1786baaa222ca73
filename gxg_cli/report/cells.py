"""Trait means and confidence intervals in the nine two-locus genotypes of a SNP pair."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

UPPER_QUANTILE = 0.975  # Of a two-sided 95% confidence interval.
MAX_ALLELE_LENGTH = 6


def _are_proportions(
    counts: NDArray[np.float64], means: NDArray[np.float64], standard_errors: NDArray[np.float64]
) -> bool:
    """Return True if the cells have integer sums and binomial variances, as only a 0/1 trait does."""
    has_integer_sums = np.allclose(counts * means, np.rint(counts * means), 1e-5, 0)
    return bool(
        len(counts)
        and has_integer_sums
        and np.allclose(standard_errors**2 * (counts - 1), means * (1 - means), 1e-3, 1e-6)
    )


@dataclass(frozen=True)
class CellStatistics:
    """Per-genotype statistics of one SNP pair.

    Arrays have shape (3, 3), indexed by the A1 counts of the first and second SNP; NaN where undefined.
    """

    pair: dict  # One row of the cells table, for the columns that describe the pair.
    counts: NDArray[np.float64]
    means: NDArray[np.float64]
    lower_bounds: NDArray[np.float64]
    upper_bounds: NDArray[np.float64]
    is_binary: bool  # The trait is 0 or 1, so `means` are proportions.

    @classmethod
    def from_rows(cls, rows: pl.DataFrame) -> CellStatistics:
        """Build from one pair's `rows` of the cells table, with t intervals (Wilson for a 0/1 trait)."""
        rows_in_grid = rows.filter(pl.col("A1_CT1").is_between(0, 2), pl.col("A1_CT2").is_between(0, 2))
        grid = np.full((3, 3, 3), np.nan)
        first_indices, second_indices = (rows_in_grid[name].to_numpy() for name in ("A1_CT1", "A1_CT2"))
        grid[:, first_indices, second_indices] = rows_in_grid.select("OBS_CT", "MEAN", "SE").to_numpy().T
        counts, means, standard_errors = grid
        is_binary = _are_proportions(*grid[:, counts > 1])
        with np.errstate(divide="ignore", invalid="ignore"):
            if is_binary:
                z = special.ndtri(UPPER_QUANTILE)
                centers = (means * counts + z**2 / 2) / (counts + z**2)
                half_widths = z * np.sqrt(counts * means * (1 - means) + z**2 / 4) / (counts + z**2)
            else:
                centers, half_widths = means, special.stdtrit(counts - 1, UPPER_QUANTILE) * standard_errors
        return cls(
            rows.row(0, named=True), counts, means, centers - half_widths, centers + half_widths, is_binary
        )

    def format_genotypes(self, side: str) -> list[str]:
        """Return the labels of the genotypes with 0, 1 and 2 copies of A1 at SNP `side` ("1" or "2")."""
        a1, a2 = (self.pair[f"{name}_{side}"] or "?" for name in ("A1", "A2"))
        if max(len(a1), len(a2)) > MAX_ALLELE_LENGTH or not (a1 + a2).isprintable():
            a1, a2 = "A1", "A2"
        return [f"{a2}/{a2}", f"{a1}/{a2}", f"{a1}/{a1}"]
