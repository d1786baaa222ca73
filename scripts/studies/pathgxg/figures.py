"""The study's plots."""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

COLORS = ("#0072b2", "#e69f00", "#009e73", "#999999", "#cc79a7")


def plot_rates(
    table: pl.DataFrame, experiments: tuple[str, ...], measures: dict[str, str], path: Path
) -> None:
    figure = Figure(figsize=(10, 2.4 * len(experiments)), layout="constrained")
    panels = figure.subplots(len(experiments), len(measures), squeeze=False)
    for experiment, row in zip(experiments, panels, strict=True):
        methods = table.filter(EXPERIMENT=experiment).partition_by("METHOD")
        for (measure, title), axes in zip(measures.items(), row, strict=True):
            for index, method in enumerate(methods):
                mean, low, high = (method[measure + suffix].to_numpy() for suffix in ("", "_LOW", "_HIGH"))
                bar_positions = np.arange(len(method)) + 0.8 * ((index + 0.5) / len(methods) - 0.5)
                errors = np.abs([mean - low, high - mean])
                axes.bar(
                    bar_positions,
                    mean,
                    0.75 / len(methods),
                    yerr=errors,
                    color=COLORS[index],
                    label=method["METHOD"][0],
                )
            axes.set_xticks(
                range(len(methods[0])), [name.replace(", ", "\n") for name in methods[0]["SETTING"]]
            )
            axes.set_title(title, fontsize=10)
            axes.spines[["top", "right"]].set_visible(False)
        row[-1].legend(title=experiment, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, dpi=90)
