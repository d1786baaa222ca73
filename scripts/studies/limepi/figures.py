"""The study's plots."""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scripts.studies.limepi.anchors import TESTS
from scripts.studies.limepi.scenarios import SCENARIOS

DPI = 90


def _draw_strip_plot(panel: Axes, groups: dict[str, np.ndarray]) -> None:
    """Draw each replicate as a point, and each group's mean as a line."""
    rng = np.random.default_rng(0)
    for index, values in enumerate(groups.values()):
        panel.scatter(index + rng.uniform(-0.3, 0.3, len(values)), values, s=7, alpha=0.4, linewidths=0)
        panel.hlines(values.mean(), index - 0.4, index + 0.4, color="black")
    panel.set_xticks(range(len(groups)), list(groups), fontsize=8, rotation=30 * (len(groups) > 3))
    panel.spines[["top", "right"]].set_visible(False)


def _create_grid(row_labels: list[str]) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(12, 5), layout="constrained")
    panels = figure.subplots(len(row_labels), len(SCENARIOS), sharey="row")
    for panel, label in zip(panels[0], SCENARIOS, strict=True):
        panel.set_title(label, fontsize=10)
    for panel, label in zip(panels[:, 0], row_labels, strict=True):
        panel.set_ylabel(label)
    return figure, panels


def plot_rankings(path: Path, table: pl.DataFrame) -> None:
    figure, panels = _create_grid(["AUC, first stage", "AUC, second stage"])
    for column, rows in zip(panels.T, table.partition_by("SCENARIO"), strict=True):
        for panel, measure in zip(column, ("AUC1", "AUC2"), strict=True):
            _draw_strip_plot(
                panel, {part["SEARCH"][0]: part[measure].to_numpy() for part in rows.partition_by("SEARCH")}
            )
    figure.savefig(path, dpi=DPI)


def plot_anchors(path: Path, table: pl.DataFrame) -> None:
    figure, panels = _create_grid([f"SNPs passed, --test {test}" for test in TESTS])
    for column, rows in zip(panels.T, table.partition_by("SCENARIO"), strict=True):
        for panel, test in zip(column, TESTS, strict=True):
            parts = rows.filter(TEST=test).partition_by("SNPS", "GENERATION")
            names = [f"{part['SNPS'][0]:,} SNPs\ngeneration {part['GENERATION'][0]}" for part in parts]
            _draw_strip_plot(
                panel, {name: part["ANCHORS"].to_numpy() for name, part in zip(names, parts, strict=True)}
            )
    figure.savefig(path, dpi=DPI)
