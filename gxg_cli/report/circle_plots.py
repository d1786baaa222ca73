"""Chord diagrams, and the map of SNP pairs on the circular genome."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Wedge
from numpy.typing import NDArray

from gxg_cli.report.figures import CALL_COLORS, LIGHT_BLUE, NAVY
from gxg_cli.report.genome import compute_genome_layout
from gxg_cli.report.results import CALL_ORDER, PairResults, ScreenResults

FIGURE_WIDTH, LEGEND_HEIGHT = 5.4, 0.3  # Inches.
MAX_CLUMP_CHORD_COUNT, MAX_SUGGESTIVE_CHORD_COUNT = 300, 100
MAX_LABELED_CHORD_COUNT = 10
LABEL_BOX_STYLE = {"boxstyle": "round,pad=0.3,rounding_size=0.6", "facecolor": "white", "linewidth": 0.8}


def create_circle_axes(x_limit: float, y_limit: float) -> tuple[Figure, Axes]:
    """Create axes spanning ±`x_limit` and ±`y_limit`, with space for a legend below them."""
    height = FIGURE_WIDTH * y_limit / x_limit + LEGEND_HEIGHT
    figure, bottom = Figure(figsize=(FIGURE_WIDTH, height)), LEGEND_HEIGHT / height
    axes = figure.add_axes((0, bottom, 1, 1 - bottom), xlim=(-x_limit, x_limit), ylim=(-y_limit, y_limit))
    axes.set_axis_off()
    return figure, axes


def map_to_circle(fraction: NDArray[np.float64] | float, radius: float = 1) -> NDArray[np.float64]:
    """Return (x, y), of shape (..., 2), at `fraction` of a full turn clockwise from the top."""
    return radius * np.stack([np.sin(2 * np.pi * fraction), np.cos(2 * np.pi * fraction)], axis=-1)


def compute_chord_curves(start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return quadratic Bézier curves (chord_count, 31, 2) between two arrays of circle fractions.

    The curves bend toward the center, so that a chord with coincident endpoints is still visible.
    """
    start, end = map_to_circle(start)[:, None], map_to_circle(end)[:, None]
    depth = 0.75 * (1 - np.linalg.norm(end - start, axis=2, keepdims=True) / 2) ** 1.5
    t = np.linspace(0, 1, 31)[:, None]
    return (1 - t) ** 2 * start + t * (1 - t) * depth * (start + end) + t**2 * end


def draw_legend(figure: Figure, calls: Iterable[str], *extra_handles: Line2D) -> None:
    """Add a legend of the colors of `calls`, followed by `extra_handles`."""
    sorted_calls = sorted(set(calls) & set(CALL_ORDER), key=CALL_ORDER.index)
    lines = [Line2D([], [], color=CALL_COLORS[call], linewidth=2, label=call) for call in sorted_calls]
    if handles := [*lines, *extra_handles]:
        figure.legend(handles=handles, loc="lower center", ncols=4, handlelength=1.4, columnspacing=1.4)


def draw_chord_labels(
    axes: Axes, curves: NDArray[np.float64], labels: Iterable[object], colors: Iterable[str]
) -> None:
    """Label each curve at the non-overlapping point nearest its midpoint; skip it if there is none."""
    occupied_points = np.full((1, 2), np.inf)
    for curve, label, color in zip(curves, labels, colors, strict=False):
        candidate_points = curve[[15, 11, 19, 7, 23, 4, 26]]
        is_free = np.linalg.norm(candidate_points[:, None] - occupied_points, axis=2).min(axis=1) > 0.11
        if is_free.any():
            occupied_points = np.vstack([occupied_points, candidate_points[is_free.argmax()]])
            box_style = {**LABEL_BOX_STYLE, "edgecolor": color}
            axes.annotate(
                str(label),
                tuple(occupied_points[-1]),
                ha="center",
                va="center",
                fontsize=7,
                bbox=box_style,
                zorder=5,
            )


def plot_genome_map(pairs: PairResults, screen: ScreenResults | None) -> Figure:
    """Plot a chord for each top clump and suggestive pair; label the top interactions by clump number."""
    rows = pl.concat(
        [
            pairs.clumps.drop("pair_count").head(MAX_CLUMP_CHORD_COUNT),
            pairs.suggestive_rows.head(MAX_SUGGESTIVE_CHORD_COUNT),
        ]
    )
    endpoints = [rows.select(CHROM=f"CHROM{side}", POS=f"POS{side}", ID=f"ID{side}") for side in "12"]
    screened_variants = [screen.variants.select("CHROM", "POS", "ID")] if screen else []
    layout = compute_genome_layout(
        pl.concat([*endpoints, *screened_variants]),
        is_complete=bool(screen and screen.is_complete and len(screen.variants)),
    )
    figure, axes = create_circle_axes(1.36, 1.22)
    for band, (start, end) in enumerate(zip(layout.starts, layout.ends, strict=True)):
        color = (NAVY, LIGHT_BLUE)[band % 2]
        axes.add_artist(Wedge((0, 0), 1.07, 90 - 360 * end, 90 - 360 * start, width=0.06, color=color, lw=0))
    for center, name in layout.select_labels(0.0045):
        rotation = 0 if len(name) < 3 else -360 * center + (180 if 0.25 < center < 0.75 else 0)
        axes.annotate(name, tuple(map_to_circle(center, 1.14)), ha="center", va="center", rotation=rotation)

    curves = compute_chord_curves(
        layout.coordinates[: len(rows)], layout.coordinates[len(rows) : 2 * len(rows)]
    )
    calls = rows["CALL"].fill_null("").to_numpy()
    for call in reversed(CALL_ORDER):
        if chord_count := np.count_nonzero(calls == call):
            opacities = np.where(
                np.arange(chord_count) < MAX_LABELED_CHORD_COUNT,
                1,
                min(1, (MAX_LABELED_CHORD_COUNT / chord_count) ** 0.3),
            )
            widths = opacities * {"interaction": 2.2, "suggestive": 0.8}.get(call, 1.2)
            colors = to_rgba_array(CALL_COLORS[call], opacities)
            axes.add_collection(LineCollection(list(curves[calls == call]), colors=colors, linewidths=widths))
    clump_numbers = rows.filter(CALL="interaction")["CLUMP"].drop_nulls().head(MAX_LABELED_CHORD_COUNT)
    draw_chord_labels(axes, curves, clump_numbers, [CALL_COLORS["interaction"]] * len(clump_numbers))
    draw_legend(figure, calls)
    return figure
