"""Genotype plot of one SNP pair: an interaction plot and a 3×3 heatmap of trait means."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gxg_cli.report.cells import CellStatistics
from gxg_cli.report.figures import NAVY, RED, TEXT_COLOR
from gxg_cli.report.notation import (
    MISSING_VALUE_TEXT,
    format_number,
    format_p_value,
    format_pair_name,
    format_variant_name,
    truncate_label,
)

LINE_STYLES = ((NAVY, "o"), ("#e0a030", "s"), (RED, "^"))
SMALL_CELL_SAMPLE_COUNT = 10


def plot_genotype_means(cells: CellStatistics, y_label: str) -> Figure:
    """Plot the trait means of `cells`, with `y_label` on the vertical axis."""
    figure = Figure(figsize=(7.4, 3.4))
    pair = cells.pair
    figure.text(0.015, 0.945, format_pair_name(pair, 26), fontsize=10.5, weight="bold")
    figure.text(0.985, 0.945, f"P = {format_p_value(pair['P'])}", fontsize=9.5, ha="right")
    _draw_interaction_lines(figure.add_axes((0.095, 0.14, 0.44, 0.64)), cells, y_label)
    _draw_heatmap(figure.add_axes((0.67, 0.14, 0.315, 0.7)), cells)
    return figure


def _draw_interaction_lines(axes: Axes, cells: CellStatistics, y_label: str) -> None:
    for second_genotype, (color, marker) in enumerate(LINE_STYLES):
        x = np.arange(3) + 0.07 * (second_genotype - 1)
        means, is_small = (
            cells.means[:, second_genotype],
            cells.counts[:, second_genotype] < SMALL_CELL_SAMPLE_COUNT,
        )
        has_mean = ~np.isnan(means)
        axes.vlines(
            x,
            cells.lower_bounds[:, second_genotype],
            cells.upper_bounds[:, second_genotype],
            colors=color,
            linewidth=1.1,
        )
        axes.plot(x[has_mean], means[has_mean], marker=marker, ms=5.5, color=color, linewidth=1.5)
        if (is_small & has_mean).any():
            axes.plot(x[is_small], means[is_small], marker, ms=5.5, color=color, mfc="white", zorder=3)
    legend_handles = [line for line in axes.lines if line.get_linestyle() != "None"]
    axes.legend(
        legend_handles,
        cells.format_genotypes("2"),
        title=truncate_label(format_variant_name(cells.pair, "2"), 30),
        loc="lower center",
        bbox_to_anchor=(0.5, 0.98),
        ncols=3,
        borderaxespad=0,
        labelspacing=0.2,
        columnspacing=1.2,
        handletextpad=0.4,
    )
    # Exclude the wide intervals of the smallest cells from the y limits.
    is_precise = cells.counts >= SMALL_CELL_SAMPLE_COUNT / 2
    y_values = np.concatenate(
        [cells.means.ravel(), cells.lower_bounds[is_precise], cells.upper_bounds[is_precise]]
    )
    if len(y_values := y_values[np.isfinite(y_values)]):
        margin = 0.07 * (np.ptp(y_values) or 1)
        axes.set_ylim(y_values.min() - margin, y_values.max() + margin)
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    if cells.is_binary:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xticks(range(3), cells.format_genotypes("1"))
    axes.set(
        xlim=(-0.35, 2.35), xlabel=truncate_label(format_variant_name(cells.pair, "1"), 40), ylabel=y_label
    )


def _draw_heatmap(axes: Axes, cells: CellStatistics) -> None:
    """Draw each cell's mean and sample count, shaded from the minimum to the maximum mean."""
    finite_means = cells.means[np.isfinite(cells.means)]
    min_mean, mean_range = (finite_means.min(), np.ptp(finite_means) or 1) if len(finite_means) else (0, 1)
    shades = (cells.means - min_mean) / mean_range
    colors = colormaps["Blues"](0.06 + 0.8 * shades.T)
    colors[np.isnan(shades.T)] = (0.96, 0.96, 0.96, 1)
    axes.pcolormesh(colors, edgecolors="white", linewidth=1.5)
    decimal_count = int(np.clip(2 - np.floor(np.log10(mean_range)), 0, 9))
    format_spec = ".1%" if cells.is_binary else f"z,.{decimal_count}f" if 1e-3 < mean_range < 1e6 else ".2e"
    for (first_genotype, second_genotype), mean in np.ndenumerate(cells.means):
        is_dark, sample_count = (
            shades[first_genotype, second_genotype] > 0.65,
            cells.counts[first_genotype, second_genotype],
        )
        lines = [(0.54, MISSING_VALUE_TEXT if np.isnan(mean) else format_number(mean, format_spec), 9.5)]
        lines += [] if np.isnan(sample_count) else [(0.27, f"n = {sample_count:,.0f}", 7.5)]
        for y_offset, text, font_size in lines:
            axes.text(
                first_genotype + 0.5,
                second_genotype + y_offset,
                text,
                ha="center",
                size=font_size,
                c="white" if is_dark else TEXT_COLOR,
            )
    # Text artists render much faster than ticks, and a report can have 100 of these plots.
    axes.set_axis_off()
    for index, (first_name, second_name) in enumerate(zip(*map(cells.format_genotypes, "12"), strict=True)):
        axes.text(index + 0.5, -0.12, first_name, ha="center", va="top", size=min(8.5, 70 / len(first_name)))
        axes.text(
            -0.08, index + 0.5, second_name, ha="right", va="center", size=min(8.5, 50 / len(second_name))
        )
    axes.text(1.5, -0.44, truncate_label(format_variant_name(cells.pair, "1"), 30), ha="center", va="center")
    axes.text(
        -0.72,
        1.5,
        truncate_label(format_variant_name(cells.pair, "2"), 30),
        ha="center",
        va="center",
        rotation=90,
    )
