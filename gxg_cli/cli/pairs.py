"""`gxg limepi pairs`."""

from typing import Any

import click

from gxg_cli.cli.analysis import analysis_options, call_analysis
from gxg_cli.cli.execution_options import shard_options
from gxg_cli.cli.gene_map_options import make_gene_map_options
from gxg_cli.cli.options import (
    get_given_options,
    make_choice_option,
    make_file_option,
    make_files_option,
    make_value_option,
)
from gxg_cli.config.pairs import Correction, PairScanConfig, PairTestName


@click.command(
    epilog="\b\nExample:\n  gxg limepi pairs --bfile cohort --pheno traits.tsv --covar pcs.tsv --out bmi"
)
@analysis_options
@click.option("--all", "all_pairs", is_flag=True, help="Test every pair, with no screen.")
@make_file_option("--screen", "Take the anchors from an earlier screen's table; - is standard input.")
@make_files_option("--anchors", "Take the anchors from a list of SNP IDs.")
@click.option(
    "--cis-window",
    type=float,
    metavar="KB",
    help="Take as anchors the SNPs this near each trait's gene in a BED --pheno.",
)
@make_files_option("--partners", "Test the anchors against these SNPs alone.")
@make_files_option(
    "--pair-list", "Give a row to each pair named, in two IDs a line or an earlier pairs table."
)
@make_value_option("--anchor-p", float, PairScanConfig.anchor_p, "P", "Anchors have a screen P up to this.")
@make_value_option("--top", int, PairScanConfig.top, "N", "The best N SNPs are anchors anyway.")
@make_value_option("--max-anchors", int, PairScanConfig.max_anchors, "N", "The maximum number of anchors.")
@make_choice_option(
    "--test",
    PairTestName,
    PairScanConfig.test,
    "The product term beside both SNPs' whole effects; all four interaction terms; the first on ranks of "
    "the residuals, for heavy tails; PLINK's --epistasis; or the paper's test. Only the first three are "
    "calibrated.",
)
@click.option(
    "--max-p",
    type=float,
    metavar="P",
    help="Write the pairs with P up to this.  [default: 1e-5, or the Bonferroni threshold if larger]",
)
@make_choice_option(
    "--correction",
    Correction,
    PairScanConfig.correction,
    "Correct P_ADJ for the number of pairs, or for the effective number of tests under LD.",
)
@make_value_option(
    "--gap", float, round(PairScanConfig.gap), "KB", "Skip pairs closer than this; 0 tests all."
)
@make_value_option(
    "--min-joint",
    int,
    PairScanConfig.min_joint,
    "N",
    "Skip pairs with fewer samples that carry both minor alleles.",
)
@make_files_option("--a1-allele", "SNP IDs, each with the allele that effects count.")
@make_gene_map_options()
@shard_options
@click.pass_context
def pairs(context: click.Context, /, **_: Any) -> None:
    """Test pairs of SNPs for interaction.

    By default every SNP is screened first, and the best are tested against all the others.
    """
    call_analysis("scan_pairs", PairScanConfig, "pairs", get_given_options(context))
