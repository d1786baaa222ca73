"""`gxg report`: a run's results as one page."""

import click

from gxg_cli.cli.process import configure_process
from gxg_cli.config.execution import ExecutionConfig


@click.command(epilog="\b\nExample:\n  gxg report bmi --figures pdf")
@click.argument("prefix", type=click.Path())
@click.option(
    "--figures",
    type=click.Choice(["pdf", "svg", "png"]),
    help="Also save each plot, as PREFIX.<plot>.<format>.",
)
def report(prefix: str, figures: str | None) -> None:
    """Show a run's results as one page that opens offline.

    PREFIX is the --out of a screen, a pair search or a gene-pair analysis. The page is PREFIX.html. After a
    run on several traits it is an overview, with links to the traits that have findings; PREFIX.<trait>
    gives the page of any trait.
    """
    configure_process(ExecutionConfig())
    from gxg_cli.report.writer import write_report

    for page, *plots in write_report(prefix, figures):
        click.echo(f"Page: {page}", err=True)
        if plots:
            click.echo(f"Plots: {len(plots):,}, such as {plots[0]}", err=True)
