"""The `limepi` command."""

import logging
from pathlib import Path

import click
import polars as pl

import gxg_cli
from scripts.studies.limepi.additive import scan_additive_pairs
from scripts.studies.limepi.anchors import count_anchors, count_noise_anchors
from scripts.studies.limepi.figures import plot_anchors, plot_rankings
from scripts.studies.limepi.ranking import compute_rankings

PARTS = ("power", "ranking", "anchors", "noise", "additive")


def print_means(table: pl.DataFrame, *measures: str) -> None:
    values = pl.col(measures).cast(pl.Float64)
    groups = table.group_by(pl.exclude(measures), maintain_order=True)
    errors = (values.std() / pl.len().sqrt()).round(3).name.suffix("_SE")
    means = groups.agg(pl.len().alias("RUNS"), values.mean().round(3), errors)
    click.echo(means.write_csv(separator="\t", null_value="NA"), nl=False)


@click.command()
@click.option("--out", "output_directory", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--replicates", "replicate_count", type=click.IntRange(2), default=100)
@click.option("--seed", default=1)
def limepi(output_directory: Path, parts: tuple[str, ...], replicate_count: int, seed: int) -> None:
    """Replicate the simulation study of the LIMEpi paper (Kelemen et al. 2015) with gxg's own code.

    \b
    power     the paper's curves over H², MAF and LD, from `gxg limepi power`
    ranking   AUC of both stages, and how often the planted pair is significant
    anchors   SNPs that pass the screen, against overall LD and the number of SNPs
    noise     SNPs that pass it on pure noise, at the size of the paper's real study
    additive  the fraction of pairs of two additive SNPs that reach P < 1e-4

    Tables of means with standard errors go to standard output, and plots into the directory --out.
    """
    logging.getLogger("gxg").setLevel(logging.ERROR)  # Each replicate warns about the paper's tests.
    output_directory.mkdir(parents=True, exist_ok=True)
    if "power" in parts:
        gxg_cli.estimate_power(out=output_directory / "limepi")
        (output_directory / "limepi.power.png").replace(output_directory / "limepi_power.png")
    if "ranking" in parts:
        table = compute_rankings(replicate_count, seed)
        print_means(table, "AUC1", "AUC2", "FOUND")
        plot_rankings(output_directory / "limepi_ranking.png", table)
    if "anchors" in parts:
        table = count_anchors(replicate_count, seed)
        print_means(table, "ANCHORS")
        plot_anchors(output_directory / "limepi_anchors.png", table)
    if "noise" in parts:
        print_means(count_noise_anchors(replicate_count, seed), "ANCHORS")
    if "additive" in parts:
        print_means(scan_additive_pairs(replicate_count, seed), "BELOW_LEVEL")
