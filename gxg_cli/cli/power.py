"""`gxg limepi power`."""

import sys
from typing import Any

import click

import gxg_cli
from gxg_cli.cli.options import (
    Decorator,
    get_given_options,
    make_choice_option,
    make_prefix_option,
    make_value_option,
)
from gxg_cli.cli.process import log_failure
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.power import MAX_SCENARIO_COUNT, FigureFormat, PowerConfig


class ValueList(click.ParamType):
    """A list such as 1,2,5, in which FROM:TO:COUNT stands for evenly spaced values."""

    name = "values"

    def __init__(self, item_type: click.ParamType) -> None:
        self.item_type = item_type

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        """Return the values of the list."""
        values = []
        for item in value.split(","):
            match item.split(":"):
                case [number]:
                    values.append(self.item_type.convert(number, param, ctx))
                case [start_text, stop_text, count_text]:
                    start, stop = (
                        self.item_type.convert(text, param, ctx) for text in (start_text, stop_text)
                    )
                    count = click.IntRange(2, MAX_SCENARIO_COUNT).convert(count_text, param, ctx)
                    digits = 12 if isinstance(start, float) else None
                    values += [
                        round(start + (stop - start) * step / (count - 1), digits) for step in range(count)
                    ]
                case _:
                    self.fail(f"{item} is neither a number nor FROM:TO:COUNT.", param, ctx)
        return values


def _make_list_option(flag: str, item_type: click.ParamType, help: str) -> Decorator:
    return click.option(flag, type=ValueList(item_type), help=help)


@click.command(
    epilog="\b\nExample:\n  gxg limepi power --samples 2000:20000:10 --snps 500000 --h2 0.02 --out plan"
)
@_make_list_option("--samples", click.INT, "Samples in the study.  [default: 2000]")
@_make_list_option("--snps", click.INT, "SNPs in the study.  [default: 3395]")
@_make_list_option("--h2", click.FLOAT, "Fraction of the trait's variance due to the pair.  [default: 0.02]")
@_make_list_option("--maf", click.FLOAT, "Minor allele frequency of both SNPs.  [default: 0.2]")
@_make_list_option("--ld", click.FLOAT, "Linkage disequilibrium D between them.  [default: 0]")
@make_value_option("--power", float, PowerConfig.power, None, "The target power.")
@make_value_option("--alpha", float, PowerConfig.alpha, None, "Family-wise error rate.")
@make_prefix_option("--out", "Write PREFIX.power.tsv and a plot.  [default: standard output]")
@make_choice_option("--figure", FigureFormat, PowerConfig.figure, "Plot format.")
@click.pass_context
def power(context: click.Context, /, out: str | None, **_: Any) -> None:
    """Compute the power to find one interacting pair, and the samples needed.

    The first five flags take a value, a list (0.01,0.02) or a range (FROM:TO:COUNT), and the table has a row
    for each combination. With none of them, it holds the LIMEpi paper's curves over H², MAF and LD.
    """
    options = get_given_options(context)
    PowerConfig.from_arguments(options)
    with log_failure(ExecutionConfig(out=out), "power"):
        options.setdefault("out", sys.stdout.buffer)
        gxg_cli.estimate_power(**options)
