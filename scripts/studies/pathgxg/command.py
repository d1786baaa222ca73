"""The `pathgxg` command."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import click
from tqdm import trange

from gxg_cli.io.result_writer import write_table
from scripts.studies.pathgxg import simulation_one, simulation_two
from scripts.studies.pathgxg.figures import plot_rates
from scripts.studies.pathgxg.intervals import summarize_rates
from scripts.studies.pathgxg.trials import SelectionRates

RATE_TITLES = {"TPR": "TPR", "FPR": "FPR", "D": "D"}
FRACTION_TITLES = {"TPR": "Share of A×B, C×D and I×J", "FPR": "Share of the other pairs"}


class StudyPart(NamedTuple):
    run_replicate: Callable[[int], Iterable[SelectionRates]]
    replicate_count: int
    plotted_experiments: tuple[str, ...]
    measures: dict[str, str] = RATE_TITLES  # With their titles.


PARTS = {
    "one": StudyPart(simulation_one.compare_weights, 200, ("size weight", "pathway weight", "effect weight")),
    "twins": StudyPart(simulation_one.compare_with_additive_model, 100, ("planted pairs",), FRACTION_TITLES),
    "two": StudyPart(simulation_two.compare_quantitative_weights, 50, ("quantitative",)),
    "binary": StudyPart(simulation_two.compare_binary_weights, 30, ("binary",)),
    "summaries": StudyPart(simulation_two.compare_summaries, 10, ("summary",)),
    "calls": StudyPart(simulation_two.compare_calls, 20, ()),
}


def write_part(output_directory: Path, name: str, rates: Iterable[SelectionRates]) -> None:
    table, part = summarize_rates(rates), PARTS[name]
    write_table(output_directory / f"pathgxg_{name}.tsv", table)
    if part.plotted_experiments:
        plot_rates(table, part.plotted_experiments, part.measures, output_directory / f"pathgxg_{name}.png")


@click.command()
@click.option("--out", "output_directory", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--part", "names", type=click.Choice(PARTS), multiple=True, default=tuple(PARTS))
@click.option("--replicates", "replicate_count", type=click.IntRange(1), help="[default: 10 to 200, by part]")
def pathgxg(output_directory: Path, names: tuple[str, ...], replicate_count: int | None) -> None:
    """Replicate the simulations of the PathGxG paper with gxg's own features, weights and selection.

    \b
    one        Simulation I: the size, pathway and effect weights
    twins      Simulation I and its additive counterpart: selection and calls
    two        Simulation II, quantitative: the weights, the hard filter and Table 1
    binary     Simulation II, binary: the weights
    summaries  Simulation II: PC1, the product of the genes' components, and PC80
    calls      Simulation II: selection versus the call `interaction`

    Each part writes a table of TPR, FPR and D = ln TPR - ln FPR, with 95% bootstrap intervals over the
    replicates, into the directory --out; most also write a plot.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        replicate_indices = trange(replicate_count or PARTS[name].replicate_count, desc=name, mininterval=10)
        write_part(
            output_directory,
            name,
            (rates for index in replicate_indices for rates in PARTS[name].run_replicate(index)),
        )
