"""`gxg pathgxg scan`."""

from typing import Any

import click

from gxg_cli.cli.analysis import analysis_options, call_analysis
from gxg_cli.cli.execution_options import shard_options
from gxg_cli.cli.gene_selection import gene_selection_options, print_pathways
from gxg_cli.cli.options import get_given_options
from gxg_cli.config.gene_pairs import GenePairScanConfig

EXAMPLE = """\b
Example:
  gxg pathgxg scan --bfile cohort --pheno traits.tsv --gene-map glist-hg19 --out results"""


@click.command(epilog=EXAMPLE)
@gene_selection_options
@click.option(
    "--max-p",
    type=float,
    metavar="P",
    help="Write the pairs with P up to this.  [default: 1e-5, or the Bonferroni threshold if larger]",
)
@analysis_options
@shard_options
@click.pass_context
def scan(context: click.Context, /, list_pathways: bool, **_: Any) -> None:
    """Test the pairs of any number of genes for interaction, up to the whole genome."""
    if list_pathways:
        print_pathways(get_given_options(context))
    else:
        call_analysis("scan_gene_pairs", GenePairScanConfig, "gene_pairs", get_given_options(context))
