"""`gxg limepi screen`."""

from typing import Any

import click

from gxg_cli.cli.analysis import analysis_options, call_analysis
from gxg_cli.cli.execution_options import shard_options
from gxg_cli.cli.options import get_given_options, make_choice_option
from gxg_cli.config.screen import SCREENS, ScreenConfig


@click.command(
    epilog="\b\nExample:\n  gxg limepi screen --bfile cohort --pheno traits.tsv --covar pcs.tsv --out bmi"
)
@make_choice_option(
    "--test",
    tuple(SCREENS),
    ScreenConfig.test,
    "What STAT and P test. " + " ".join(f"{name}: {entry.description}." for name, entry in SCREENS.items()),
)
@click.option("--interact", metavar="NAME", help="The covariate of --test interaction.")
@analysis_options
@shard_options
@click.pass_context
def screen(context: click.Context, /, **_: Any) -> None:
    """Test each SNP on its own, by default for an interaction with an unobserved partner."""
    call_analysis("screen_variants", ScreenConfig, "screen", get_given_options(context))
