"""Manhattan and QQ plots."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import special

from gxg_cli.report.figures import AXIS_COLOR, LIGHT_BLUE, NAVY, RED, SHADING_COLOR
from gxg_cli.report.genome import compute_genome_layout
from gxg_cli.report.notation import format_variant_name, truncate_label
from gxg_cli.report.results import ScreenResults

MAX_PEAK_LABEL_COUNT = 8
THINNING_GRID_SHAPE = (1200, 400)  # Only one point is drawn per grid cell.
MAX_VECTOR_POINT_COUNT = 2000
MAX_QQ_POINT_COUNT = 600
CHARACTER_WIDTH = 0.0075  # As a fraction of the Manhattan plot's width.


def _clip_infinite_values(neg_log10_p: pl.Series) -> NDArray[np.float64]:
    """Replace infinite -log10 P, from a P value rounded to 0, by the largest finite value."""
    values = neg_log10_p.to_numpy()
    return np.minimum(values, values[np.isfinite(values)].max(initial=1))


def plot_manhattan(screen: ScreenResults, highlighted_variants: pl.DataFrame | None) -> Figure:
    """Draw a Manhattan plot, and mark the variants (CHROM, POS, ID) in `highlighted_variants`."""
    layout, heights = (
        compute_genome_layout(screen.variants, screen.is_complete),
        _clip_infinite_values(screen.variants["P"]),
    )
    y_max = 1.12 * max(heights.max(), screen.threshold or 0)
    cell_indices = np.floor(layout.coordinates * THINNING_GRID_SHAPE[0]) * (
        THINNING_GRID_SHAPE[1] + 1
    ) + np.floor(heights / y_max * THINNING_GRID_SHAPE[1])
    visible_indices = np.unique(cell_indices, return_index=True)[1]
    figure = Figure(figsize=(10, 3.3))
    axes = figure.add_axes((0.06, 0.15, 0.93, 0.78))
    is_rasterized = len(visible_indices) > MAX_VECTOR_POINT_COUNT
    for parity, color in enumerate((NAVY, LIGHT_BLUE)):
        points = visible_indices[layout.band_indices[visible_indices] % 2 == parity]
        marker_size = 2.8 if is_rasterized else 3.6
        axes.plot(
            layout.coordinates[points],
            heights[points],
            "o",
            ms=marker_size,
            mew=0,
            color=color,
            rasterized=is_rasterized,
        )
    if not is_rasterized:  # Shade alternate chromosomes, as sparse points do not show their boundaries.
        for start, end in zip(layout.starts[1::2], layout.ends[1::2], strict=True):
            axes.axvspan(start, end, color=SHADING_COLOR, alpha=0.3, linewidth=0, zorder=0)
    if screen.threshold is not None:
        axes.axhline(screen.threshold, color=AXIS_COLOR, linestyle="--", linewidth=0.8)

    variants = screen.variants.select("CHROM", "POS", "ID", x=layout.coordinates, y=heights)
    if highlighted_variants is not None and len(
        marked := variants.join(highlighted_variants, highlighted_variants.columns, "semi")
    ):
        axes.plot(
            marked["x"], marked["y"], "D", ms=5, color=RED, mec="white", mew=0.5, label="in an interaction"
        )
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, handletextpad=0, borderpad=0)
    peaks = screen.get_top_variants(MAX_PEAK_LABEL_COUNT).filter(pl.col("P") >= (screen.threshold or 0))
    label_boxes: list[tuple[float, float, float]] = []
    for peak in peaks.join(variants, ["CHROM", "POS", "ID"], maintain_order="left").iter_rows(named=True):
        name = truncate_label(format_variant_name(peak))
        half_width = CHARACTER_WIDTH * len(name) / 2
        x, y = float(np.clip(peak["x"], half_width, 1 - half_width)), peak["y"] + 0.02 * y_max
        if all(
            abs(x - other_x) > half_width + other_half_width or abs(y - other_y) > 0.06 * y_max
            for other_x, other_y, other_half_width in label_boxes
        ):
            label_boxes.append((x, y, half_width))
            axes.text(x, y, name, ha="center", va="bottom", fontsize=7.5)

    axes.set(xlim=(0, 1), ylim=(0, y_max), xlabel="Chromosome", ylabel="−log₁₀ P")
    labels = dict(layout.select_labels(CHARACTER_WIDTH))
    axes.set_xticks(list(labels), labels.values(), fontsize=7.5)
    axes.tick_params("x", length=0)
    return figure


def plot_qq(neg_log10_p: pl.Series, inflation: float | None) -> Figure:
    """Draw a QQ plot with a pointwise 95% band for independent null tests, labeled with `inflation`."""
    observed = np.sort(_clip_infinite_values(neg_log10_p))[::-1]
    test_count = len(observed)
    ranks = np.unique(np.geomspace(1, test_count, MAX_QQ_POINT_COUNT).round().astype(int))
    expected = -np.log10((ranks - 0.5) / test_count)
    band = (
        -np.log10(special.betaincinv(ranks, test_count + 1 - ranks, quantile)) for quantile in (0.025, 0.975)
    )
    figure = Figure(figsize=(4.2, 3.8))
    axes = figure.add_axes((0.15, 0.13, 0.82, 0.84))
    axes.fill_between(expected, *band, color=SHADING_COLOR, linewidth=0)
    axes.plot([0, expected[0]], [0, expected[0]], color=AXIS_COLOR, linewidth=0.8)
    axes.plot(expected, observed[ranks - 1], "o", ms=3.4, mew=0, color=NAVY)
    if inflation is not None:
        axes.text(0.05, 0.95, f"λ = {inflation:.2f}", transform=axes.transAxes, va="top", fontsize=10)
    axes.set(xlim=(0, None), ylim=(0, None), xlabel="Expected −log₁₀ P", ylabel="Observed −log₁₀ P")
    return figure
