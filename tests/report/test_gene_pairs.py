"""The gene-pair sections of the report."""

from pathlib import Path

import polars as pl

import gxg_cli
from gxg_cli.report.network_plot import plot_gene_network
from gxg_cli.report.provenance import TableFile
from gxg_cli.report.results import GenePairResults

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"


def build_results():
    """Return a clump of two pairs, a linked pair, and a selected pair with P 0.19 in 30 pathways."""
    pairs = pl.DataFrame(
        [
            ("A", "B", 0, 12.0, 9.0, "interaction", 1),
            ("A", "B2", 0, 11.0, 8.0, "interaction", 1),
            ("C", "D", 5, 10.0, 7.0, "linked", 2),
            ("E", "F", 30, 0.72, 0.0, "unconfirmed", None),
        ],
        ["GENE1", "GENE2", "PATHWAY_CT", "P", "P_ADJ", "CALL", "CLUMP"],
        orient="row",
    )
    genes = pl.DataFrame(
        [("G", 9.0, 7.0, ".", 0), ("H", 2.0, 0.1, "main", 1), ("I", 1.0, 0.0, ".", 0)],
        ["GENE1", "P", "P_ADJ", "CALL", "SELECTED"],
        orient="row",
    )
    return GenePairResults([TableFile(Path("run.pathgxg.tsv"))], pairs, genes)


def test_network_widths_follow_significance_with_one_edge_per_clump():
    (lines,) = plot_gene_network(build_results()).axes[0].collections
    nonsignificant_width, linked_width, interaction_width = lines.get_linewidths()
    assert nonsignificant_width < linked_width < interaction_width


def test_clump_counts_once_and_lists_its_other_genes():
    results = build_results()
    assert results.count_calls("interaction") == 1
    assert results.pairs["other_genes"][0].to_list() == ["B2"]


def test_main_effects_include_significant_genes_that_are_not_selected():
    assert build_results().main_effects.drop("P").rows() == [("G", True, False), ("H", False, True)]


def test_report_shows_scan_and_fit(copy_example_files, render_report):
    prefix = copy_example_files("pathgxg.tsv", "pathgxg.json")
    cohort = gxg_cli.load_cohort(
        bfile=EXAMPLE_DIRECTORY / "cohort", pheno=EXAMPLE_DIRECTORY / "pathways.pheno"
    )
    summary = gxg_cli.scan_gene_pairs(
        cohort, gene_map=EXAMPLE_DIRECTORY / "pathways.genes", out=prefix
    ).summary
    page = render_report(prefix)
    assert f"Gene-pair scan Run 2: TRAIT {summary['interaction_count']} interacting gene pairs" in page.text
    assert {"GENE14", "GENE32", "interaction"} <= set(page.get_plot_texts("in the scan"))
    scan_text = page.text.rpartition("Gene-pair scan")[2].partition("Sources")[0]
    assert summary["main_effect_genes"]
    assert all(f"{gene} " in scan_text.partition("Main effects")[2] for gene in summary["main_effect_genes"])
