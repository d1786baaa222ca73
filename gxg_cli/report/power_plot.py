"""Plot of the table that `gxg limepi power` writes."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gxg_cli.power.table import PowerCurve
from gxg_cli.report.figures import save_figure

PARAMETER_LABELS = {"SAMPLES": "samples", "SNPS": "SNPs", "H2": "H²", "MAF": "MAF", "LD": "LD (D)"}
BLUE, ORANGE, GREEN, PURPLE, GRAY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#777777"
# Label, color and line style, by column name.
T_STATISTIC_LINE_STYLES = {
    "T_LATENT": ("latent", BLUE, "-"),
    "T_MARGINAL": ("marginal", ORANGE, "-"),
    "T_EXHAUSTIVE": ("exhaustive", GREEN, "--"),
    "T_SNP_THRESHOLD": ("threshold, SNPs", GRAY, ":"),
    "T_PAIR_THRESHOLD": ("threshold, pairs", GRAY, "-."),
}
STRATEGY_LINE_STYLES = {
    "SCREEN": ("screen", BLUE, "-"),
    "MARGINAL": ("marginal", ORANGE, "-"),
    "TWO_STAGE": ("two-stage", PURPLE, "-"),
    "EXHAUSTIVE": ("exhaustive", GREEN, "--"),
}


def save_power_plot(
    path: Path, table: pl.DataFrame, curves: Sequence[PowerCurve], target_power: float
) -> None:
    """Write a figure to `path` with one column of panels per curve.

    The three rows show the paper's t statistic, the power of the default tests, and the sample size at which
    they reach `target_power`.
    """
    figure = Figure(figsize=(1.6 + 3.8 * len(curves), 8.5), layout="constrained")
    panels = figure.subplots(3, len(curves), sharex="col", squeeze=False)
    for (statistic_axes, power_axes, sample_size_axes), curve in zip(panels.T, curves, strict=True):
        rows = table[curve.row_indices]
        _draw_curves(statistic_axes, rows, curve.column, "", T_STATISTIC_LINE_STYLES)
        _draw_curves(power_axes, rows, curve.column, "POWER_", STRATEGY_LINE_STYLES)
        _draw_curves(sample_size_axes, rows, curve.column, "N_", STRATEGY_LINE_STYLES)
        fixed_parameters = [
            name for name in PARAMETER_LABELS if name != curve.column and rows[name].n_unique() == 1
        ]
        statistic_axes.set_title(
            ", ".join(f"{PARAMETER_LABELS[name]} {rows[name][0]:,.10g}" for name in fixed_parameters),
            fontsize=9,
        )
        power_axes.set_ylim(-0.03, 1.03)
        sample_size_axes.set(xlabel=PARAMETER_LABELS[curve.column], yscale="log")
    labels = ["The paper's t statistic", "Power of the default tests", f"Samples for power {target_power:g}"]
    for row, label in zip(panels, labels, strict=True):
        row[0].set_ylabel(label)
        row[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    with matplotlib.rc_context({"svg.hashsalt": "gxg"}):
        save_figure(figure, path, dpi=130)


def _draw_curves(
    axes: Axes,
    rows: pl.DataFrame,
    x_column: str,
    column_prefix: str,
    line_styles: dict[str, tuple[str, str, str]],
) -> None:
    for name, (label, color, style) in line_styles.items():
        values = rows[column_prefix + name].cast(pl.Float64).to_numpy()
        marker = "o" if len(rows) < 8 else ""
        axes.plot(rows[x_column].to_numpy(), values, label=label, color=color, linestyle=style, marker=marker)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
