"""Layout of variants on one linear axis, with one band per chromosome."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.report.notation import truncate_label

MAX_CHROMOSOME_COUNT = 60  # The remaining contigs, those with the lowest variant counts, share one band.
OTHER_BAND, UNPLACED_BAND = "other", "unplaced"
MAX_RELATIVE_GAP = 50  # Relative to the median distance between adjacent variants.
PADDING_FRACTION = 0.1  # Fraction of the axis that lies between bands.
MIN_RELATIVE_BAND_WIDTH = 0.15  # Relative to the mean band width.


@dataclass(frozen=True)
class GenomeLayout:
    """Coordinates of variants and chromosome bands on an axis from 0 to 1."""

    coordinates: NDArray[np.float64]  # Axis coordinate of each variant.
    band_indices: NDArray[np.intp]  # Each variant's index into `names`, `starts` and `ends`.
    names: list[str]
    starts: NDArray[np.float64]
    ends: NDArray[np.float64]

    def select_labels(self, character_width: float) -> list[tuple[float, str]]:
        """Return (center, name) of the band labels that fit without overlap, in axis order.

        Non-numeric names, such as X, take priority. `character_width` is in axis units.
        """
        selected_labels: list[tuple[float, str]] = []
        centers = (self.starts + self.ends) / 2
        by_priority = sorted(range(len(centers)), key=lambda band: self.names[band].isdecimal() or -band)
        for band in by_priority:
            name = truncate_label(self.names[band], 12)
            is_wide_enough = len(name) < 3 or self.ends[band] - self.starts[band] > 1.5 * character_width
            if is_wide_enough and all(
                abs(centers[band] - center) > character_width * (len(name) + len(other_name) + 0.8) / 2
                for center, other_name in selected_labels
            ):
                selected_labels.append((centers[band], name))
        return sorted(selected_labels)


def _make_chromosome_sort_key(name: str) -> tuple:
    """Return a natural sort key that orders standard chromosome names before other contigs."""
    parts = re.split(r"([0-9]{1,9})", name)
    is_standard = re.fullmatch(r"[0-9]+[A-Z]?|[IVX]+|[WYZ]|XY|PAR[12]", name) is not None
    return not is_standard, [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _assign_bands(variants: pl.DataFrame) -> tuple[list[str], NDArray[np.int64]]:
    """Return the chromosomes that get their own band, and each variant's band index.

    The two indices after the last chromosome are those of `OTHER_BAND` and `UNPLACED_BAND`.
    """
    is_placed = (pl.col("POS").fill_null(0) > 0) & ~pl.col("CHROM").is_in(["0", "NA"])
    counts = (
        variants.filter(is_placed)["CHROM"].value_counts().sort("count", "CHROM", descending=[True, False])
    )
    names = sorted(counts["CHROM"].head(MAX_CHROMOSOME_COUNT), key=_make_chromosome_sort_key)
    band_index = pl.col("CHROM").replace_strict(
        names, range(len(names)), default=len(names), return_dtype=pl.Int64
    )
    return names, variants.select(
        pl.when(is_placed).then(band_index).otherwise(len(names) + 1)
    ).to_series().to_numpy()


def _compute_band_offsets(
    variants: pl.DataFrame, band_indices: NDArray[np.int64], chromosome_count: int, is_complete: bool
) -> NDArray[np.float64]:
    """Return each variant's offset from the start of its band, in units of the median gap."""
    rows = (
        variants.select("POS", band=band_indices)
        .with_row_index()
        .filter(pl.col("band") < chromosome_count)
        .sort("band", "POS")
    )
    gap = pl.col("POS").diff().over("band").fill_null(0 if is_complete else pl.col("POS"))
    rows = rows.with_columns(gap=gap)
    gap = pl.col("gap") / pl.col("gap").filter(pl.col("gap") > 0).median().fill_null(1)
    steps = gap.clip(0, MAX_RELATIVE_GAP if is_complete else np.inf)
    offsets = np.empty(len(variants))
    offsets[rows["index"]] = rows.with_columns(gap=steps).select(pl.col("gap").cum_sum().over("band"))["gap"]
    for band in (chromosome_count, chromosome_count + 1):
        rank = pl.struct("CHROM", "POS", "ID").rank("dense") - 1
        offsets[band_indices == band] = variants.filter(band_indices == band).select(rank).to_series()
    return offsets


def compute_genome_layout(variants: pl.DataFrame, is_complete: bool) -> GenomeLayout:
    """Assign an axis coordinate to each variant.

    Parameters
    ----------
    variants
        Has the columns CHROM, POS and ID. Unplaced variants are spaced evenly in a band of their own.
    is_complete
        If True, `variants` is the entire panel, and gaps are clipped to `MAX_RELATIVE_GAP`. Otherwise each
        chromosome extends from position 0 to its last variant.
    """
    names, band_indices = _assign_bands(variants)
    offsets = _compute_band_offsets(variants, band_indices, len(names), is_complete) + 0.5
    used_bands, band_indices = np.unique(band_indices, return_inverse=True)
    lengths = np.zeros(len(used_bands))
    np.maximum.at(lengths, band_indices, offsets + 0.5)
    widths = np.maximum(lengths, MIN_RELATIVE_BAND_WIDTH * lengths.mean())
    widths *= (1 - PADDING_FRACTION) / widths.sum()
    starts = (
        np.cumsum(widths) - widths + PADDING_FRACTION / len(used_bands) * (np.arange(len(used_bands)) + 0.5)
    )
    coordinates = starts[band_indices] + offsets * (widths / lengths)[band_indices]
    return GenomeLayout(
        coordinates,
        band_indices,
        [[*names, OTHER_BAND, UNPLACED_BAND][band] for band in used_bands],
        starts,
        starts + widths,
    )
