"""The page of one trait: its plots, and the findings that get one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from gxg_cli.config.pairs import MIN_CONFIRMED_NEG_LOG10_P
from gxg_cli.report import notation
from gxg_cli.report.cells import CellStatistics
from gxg_cli.report.circle_plots import plot_genome_map
from gxg_cli.report.figures import apply_plot_style, encode_data_uri, save_figure
from gxg_cli.report.finding_plot import plot_genotype_means
from gxg_cli.report.network_plot import plot_gene_network, select_edges
from gxg_cli.report.rendering import write_html
from gxg_cli.report.result_loader import PrefixResults
from gxg_cli.report.results import GenePairResults, PairResults
from gxg_cli.report.screen_plots import plot_manhattan, plot_qq
from gxg_cli.report.summary import summarize_gene_pairs, summarize_pairs, summarize_screen
from gxg_cli.report.tuning_plot import plot_bic_grid

MAX_CARD_COUNT, FALLBACK_CARD_COUNT = 100, 3
MIN_QQ_TEST_COUNT = 10


@dataclass(frozen=True)
class Card:
    """One SNP pair's genotype plot and statistics in the report."""

    name: str  # HTML id, and part of the figure's file name.
    row: dict
    cells: CellStatistics
    rank_normal_neg_log10_p: float | None
    passes_rank_normal: bool | None


def write_page(prefix: str, results: PrefixResults, figure_format: str | None) -> list[Path]:
    """Write `prefix.html`, and each plot as a file if `figure_format` is set.

    Return the path of the HTML file, followed by those of the plots.
    """
    pairs, screen = results.pairs, results.screen
    cards = _build_cards(pairs) if pairs else []
    output_paths, images = [Path(f"{prefix}.html")], {}
    with apply_plot_style():
        for name, figure in _iter_plots(results, cards):
            images[name] = encode_data_uri(figure)
            if figure_format:
                output_paths.append(Path(f"{prefix}.{name}.{figure_format}"))
                save_figure(figure, output_paths[-1])
    trait_names = dict.fromkeys(filter(None, (run.summary.get("trait_name") for run in results.runs)))
    write_html(
        output_paths[0],
        "page.html",
        name=Path(prefix).name,
        trait_names=list(trait_names),
        summaries=[
            *([summarize_pairs(pairs)] if pairs else []),
            *map(summarize_gene_pairs, results.genes),
            *([summarize_screen(screen, is_first_stage=results.has_joint_screen)] if screen else []),
        ],
        pairs=pairs,
        cards=cards,
        screen=screen,
        images=images,
        results=results,
    )
    return output_paths


def _build_cards(pairs: PairResults) -> list[Card]:
    """Return a card for each `interaction` or `linked` clump that is in the cells table.

    If there is none, use the top `FALLBACK_CARD_COUNT` distinct signals. For a pair list, use all pairs.
    """
    threshold = min(MIN_CONFIRMED_NEG_LOG10_P, pairs.threshold or MIN_CONFIRMED_NEG_LOG10_P)
    rows = pl.concat(
        [pairs.clumps, pairs.unclumped if pairs.is_pair_list else pairs.suggestive_signals], how="diagonal"
    )
    rows = rows.filter(pl.col("key").is_in(list(pairs.cells)))
    if not pairs.is_pair_list:
        significant_rows = rows.filter(pl.col("CALL").is_in(["interaction", "linked"]))
        rows = significant_rows if len(significant_rows) else rows.head(FALLBACK_CARD_COUNT)
    cards: list[Card] = []
    for row in rows.head(MAX_CARD_COUNT).iter_rows(named=True):
        cells = CellStatistics.from_rows(pairs.cells[row["key"]])
        # A rank-normal transform is affine for a binary trait, so its P value is uninformative.
        rank_normal_neg_log10_p = None if cells.is_binary else cells.pair["P_RANK_NORMAL"]
        passes_threshold = (
            None
            if rank_normal_neg_log10_p is None or row["CALL"] != "interaction"
            else bool(rank_normal_neg_log10_p >= threshold)
        )
        name = f"suggestive{len(cards) + 1}" if row["CLUMP"] is None else f"clump{row['CLUMP']}"
        cards.append(Card(name, row, cells, rank_normal_neg_log10_p, passes_threshold))
    return cards


def _format_trait_label(pairs: PairResults, cells: CellStatistics) -> str:
    summary = pairs.summary
    if cells.is_binary and summary.get("is_binary", True):
        return "Proportion of cases"
    label = f"Mean {notation.truncate_label(summary.get('trait_name', 'trait'), 20)}"
    return f"{label} ({transform})" if (transform := summary.get("transform")) else label


def _iter_plots(results: PrefixResults, cards: list[Card]) -> Iterator[tuple[str, Figure]]:
    """Yield the name and figure of each plot for which there is data."""
    pairs, screen = results.pairs, results.screen
    interacting_variants = None
    if pairs and len(pairs.rows) > len(pairs.untested):
        yield "map", plot_genome_map(pairs, screen if results.has_joint_screen else None)
        for card in cards:
            yield card.name, plot_genotype_means(card.cells, _format_trait_label(pairs, card.cells))
    if pairs and results.has_joint_screen:
        interactions = pairs.clumps.filter(CALL="interaction").head(MAX_CARD_COUNT)
        interacting_variants = pl.concat(
            interactions.select(CHROM=f"CHROM{side}", POS=f"POS{side}", ID=f"ID{side}") for side in "12"
        )
    if pairs and len(neg_log10_p := pairs.summary.get("sampled_pair_neg_log10_p", [])) >= MIN_QQ_TEST_COUNT:
        yield "pair-qq", plot_qq(pl.Series(neg_log10_p, dtype=pl.Float64).drop_nulls(), None)
    for genes in results.genes:
        yield from _iter_gene_plots(genes)
    if screen and len(screen.variants):
        yield "manhattan", plot_manhattan(screen, interacting_variants)
        if screen.is_complete and len(screen.variants) >= MIN_QQ_TEST_COUNT:
            yield "qq", plot_qq(screen.variants["P"], screen.inflation)


def _iter_gene_plots(genes: GenePairResults) -> Iterator[tuple[str, Figure]]:
    if len(select_edges(genes)) or len(genes.main_effects):
        yield "scan-network" if genes.is_scan else "network", plot_gene_network(genes)
    if genes.tuning is not None and len(
        grid := genes.tuning.drop_nulls(["RATIO", "BIC"]).filter(pl.col("LAMBDA1") > 0)
    ):
        yield "bic", plot_bic_grid(grid)
    neg_log10_p = genes.pair_terms["P"].drop_nulls()
    if not genes.is_scan and genes.is_complete and len(neg_log10_p) >= MIN_QQ_TEST_COUNT:
        yield "gene-qq", plot_qq(neg_log10_p, genes.summary.get("gene_pair_inflation"))
