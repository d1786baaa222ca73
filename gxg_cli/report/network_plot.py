"""The network of gene pairs, with the significant ones most prominent."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from gxg_cli.report.circle_plots import (
    compute_chord_curves,
    create_circle_axes,
    draw_chord_labels,
    draw_legend,
    map_to_circle,
)
from gxg_cli.report.figures import CALL_COLORS, TEXT_COLOR
from gxg_cli.report.notation import truncate_label
from gxg_cli.report.results import GenePairResults

MAX_EDGE_COUNT, MAX_ISOLATED_NODE_COUNT = 40, 12
MAX_NONSIGNIFICANT_EDGE_COUNT = 10
MAX_HORIZONTAL_LABEL_COUNT = 14
# Line widths in points. An interaction's grows with -log10 P, up to the maximum.
NONSIGNIFICANT_WIDTH, SIGNIFICANT_WIDTH = 0.8, 1.6
MIN_INTERACTION_WIDTH, MAX_INTERACTION_WIDTH = 2.6, 5.0
NONSIGNIFICANT_STYLE = (0, (4, 3))


def select_edges(genes: GenePairResults) -> pl.DataFrame:
    """Return the significant pairs, then a few others that the lasso selects or that a scan ranks first."""
    others = (genes.pairs if genes.is_scan else genes.called_pairs).filter(~pl.col("is_significant"))
    significant = genes.pairs.filter("is_significant")
    return pl.concat([significant, others.head(MAX_NONSIGNIFICANT_EDGE_COUNT)]).head(MAX_EDGE_COUNT)


def compute_edge_widths(edges: pl.DataFrame) -> NDArray[np.float64]:
    """Return the line width of each row of `select_edges`."""
    neg_log10_p = edges["P"].fill_null(0).clip(1, 300).to_numpy()
    fractions = neg_log10_p / neg_log10_p.max(initial=1)
    return np.select(
        [edges["CALL"].eq_missing("interaction").to_numpy(), edges["is_significant"].to_numpy()],
        [
            MIN_INTERACTION_WIDTH + fractions * (MAX_INTERACTION_WIDTH - MIN_INTERACTION_WIDTH),
            SIGNIFICANT_WIDTH,
        ],
        NONSIGNIFICANT_WIDTH,
    )


def plot_gene_network(genes: GenePairResults) -> Figure:
    """Plot `select_edges`, labeled with their pathway support. Significant main effects are filled nodes."""
    edges = select_edges(genes)
    main_effect_genes = genes.main_effects.filter("is_significant")["GENE"].to_list()
    gene_pairs = edges.select("GENE1", "GENE2").rows()
    gene_names = _sort_genes_depth_first(gene_pairs)
    isolated_genes = [gene for gene in genes.main_effects["GENE"] if gene not in gene_names]
    gene_names += isolated_genes[:MAX_ISOLATED_NODE_COUNT]
    circle_fractions = {gene: (index + 0.5) / len(gene_names) for index, gene in enumerate(gene_names)}
    is_horizontal = len(gene_names) <= MAX_HORIZONTAL_LABEL_COUNT
    figure, axes = create_circle_axes(2.0, 1.3) if is_horizontal else create_circle_axes(1.65, 1.65)
    interacting_genes = set(edges.filter(CALL="interaction").select("GENE1", "GENE2").to_numpy().flat)
    for gene, fraction in circle_fractions.items():
        color = CALL_COLORS["main"] if gene in main_effect_genes else "white"
        size = 15 if is_horizontal else 7
        axes.plot(*map_to_circle(fraction), "o", ms=size, color=color, mec=TEXT_COLOR, mew=0.8, zorder=4)
        _draw_gene_label(axes, gene, fraction, is_horizontal, is_bold=gene in interacting_genes)
    if gene_pairs:
        _draw_edges(axes, edges, np.array([[circle_fractions[gene] for gene in pair] for pair in gene_pairs]))
    handles = []
    if not edges["is_significant"].all():
        color, width = CALL_COLORS["suggestive"], NONSIGNIFICANT_WIDTH
        handles.append(
            Line2D([], [], color=color, lw=width, ls=NONSIGNIFICANT_STYLE, label="not significant")
        )
    if main_effect_genes:
        color = CALL_COLORS["main"]
        handles.append(
            Line2D([], [], marker="o", ls="", color=color, mec=TEXT_COLOR, ms=8, label="main effect")
        )
    draw_legend(figure, edges.filter("is_significant")["CALL"], *handles)
    return figure


def _sort_genes_depth_first(edges: list[tuple[str, str]]) -> list[str]:
    """Return the genes of `edges` in depth-first order, so that connected genes are adjacent."""
    visited: dict[str, None] = {}
    stack = [gene for edge in edges for gene in edge][::-1]
    while stack:
        if (gene := stack.pop()) not in visited:
            visited[gene] = None
            stack += [other for edge in reversed(edges) if gene in edge for other in edge]
    return list(visited)


def _draw_gene_label(axes: Axes, gene: str, fraction: float, is_horizontal: bool, is_bold: bool) -> None:
    is_right_half = fraction <= 0.5
    is_centered = is_horizontal and abs(fraction - 0.5) < 0.01
    axes.annotate(
        truncate_label(gene, 12 if is_horizontal else 15),
        tuple(map_to_circle(fraction, 1.16 if is_horizontal else 1.07)),
        ha="center" if is_centered else "left" if is_right_half else "right",
        va="center",
        rotation=0 if is_horizontal else (90 if is_right_half else 270) - 360 * fraction,
        rotation_mode="anchor",
        fontsize=9.5 if is_horizontal else 7.5,
        style="italic",
        weight="bold" if is_bold else "normal",
    )


def _draw_edges(axes: Axes, edges: pl.DataFrame, circle_fractions: NDArray[np.float64]) -> None:
    """Draw `edges` between their `circle_fractions` (edge_count, 2), with the first on top."""
    curves = compute_chord_curves(*circle_fractions.T)
    colors = [
        CALL_COLORS.get(call, CALL_COLORS["unconfirmed"]) if is_significant else CALL_COLORS["suggestive"]
        for call, is_significant in edges.select("CALL", "is_significant").rows()
    ]
    styles = [
        "solid" if is_significant else NONSIGNIFICANT_STYLE for is_significant in edges["is_significant"]
    ]
    widths = compute_edge_widths(edges)
    axes.add_collection(
        LineCollection(
            list(curves[::-1]), colors=colors[::-1], linewidths=widths[::-1], linestyles=styles[::-1]
        )
    )
    support = edges.filter("is_significant")["PATHWAY_CT"].fill_null(0)
    if support.sum():
        draw_chord_labels(axes, curves, support, colors)
