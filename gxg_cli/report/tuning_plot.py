"""Heatmap of BIC over the gene and pair penalties of the lasso."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from gxg_cli.report.figures import RED

UNIT_SQUARE_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def plot_bic_grid(grid: pl.DataFrame) -> Figure:
    """Plot the tuning table `grid`, with one row of cells per regularization path."""
    ratios, row_indices = np.unique(grid["RATIO"].to_numpy(), return_inverse=True)
    centers = np.column_stack([np.log10(grid["LAMBDA1"].to_numpy()), row_indices])
    steps = np.concatenate([np.diff(np.unique(centers[row_indices == row, 0])) for row in range(len(ratios))])
    cell_width = steps.min() if len(steps) else 0.1
    delta_bic = grid["BIC"].to_numpy() - grid["BIC"].to_numpy().min()
    max_delta_bic = max(delta_bic.max(), 2)
    color_scale = ScalarMappable(SymLogNorm(1, 0.3, 0, max_delta_bic), colormaps["YlGnBu"])
    colors = color_scale.to_rgba(delta_bic)
    figure = Figure(figsize=(5.4, 3.8))
    axes = figure.add_axes((0.12, 0.13, 0.7, 0.78))
    cells = centers[:, None] + UNIT_SQUARE_CORNERS * (cell_width, 0.92)
    axes.add_collection(PolyCollection(list(cells), facecolors=colors, edgecolors=colors, linewidths=0.3))
    chosen_centers = centers[(grid["CHOSEN"] == 1).fill_null(False).to_numpy()]
    axes.plot(
        *chosen_centers.T, "*", ms=13, color=RED, mec="white", mew=0.6, label="chosen model", clip_on=False
    )
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, handletextpad=0.2)
    axes.autoscale_view()
    axes.set_yticks(range(len(ratios)), [f"{ratio:g}" for ratio in ratios])
    axes.set(xlabel="log₁₀ λ₁, the penalty on genes", ylabel="λ₂ / λ₁, pairs' penalty over genes'")
    ticks = [tick for tick in (0, *(10**exponent for exponent in range(9))) if tick <= max_delta_bic]
    colorbar = figure.colorbar(
        color_scale, figure.add_axes((0.845, 0.13, 0.025, 0.78)), label="BIC above the least"
    )
    colorbar.set_ticks(ticks, labels=[f"{tick:,}" for tick in ticks])
    colorbar.minorticks_off()
    return figure
