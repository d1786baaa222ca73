"""`gxg pathgxg fit`."""

from typing import Any

import click

from gxg_cli.cli.analysis import analysis_options, call_analysis
from gxg_cli.cli.gene_selection import gene_selection_options, print_pathways
from gxg_cli.cli.options import get_given_options, make_choice_option, make_value_option
from gxg_cli.config.gene_pairs import WEIGHT_NAMES, EffectWeightMethod, GenePairConfig, SummaryMethod

EXAMPLE = """\b
Example:
  gxg pathgxg fit --bfile cohort --pheno traits.tsv --gene-map glist-hg19 \\
    --gmt reactome.gmt --pathway-regex 'interleukin-12|TCR' --out results"""


@click.command(epilog=EXAMPLE)
@gene_selection_options
@make_choice_option(
    "--summary",
    SummaryMethod,
    GenePairConfig.summary,
    "A pair's feature: the first component of its SNP products, the product of the genes' first components, "
    "or the components that explain 80%.",
)
@make_value_option(
    "--weights", str, ",".join(WEIGHT_NAMES), "A,B", "Weights on the penalty: any of these, or none."
)
@make_choice_option(
    "--effect-weights",
    EffectWeightMethod,
    GenePairConfig.effect_weights,
    "The estimates behind the effect weight.",
)
@analysis_options
@click.pass_context
def fit(context: click.Context, /, list_pathways: bool, **_: Any) -> None:
    """Select gene pairs by a pathway-weighted lasso, and test every pair for interaction."""
    if list_pathways:
        print_pathways(get_given_options(context))
    else:
        call_analysis("fit_gene_pairs", GenePairConfig, "pathgxg", get_given_options(context))
