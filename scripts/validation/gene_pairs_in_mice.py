"""Validate the calls of PathGxG on related mice, whose LD extends over megabases."""

import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import click
import numpy as np
import polars as pl

from gxg_cli.io.simulation_writer import write_gene_list
from scripts.gxg_adapter import read_table
from scripts.measurements import Measurement, data_option, report_and_exit
from scripts.simulation import standardize_values
from scripts.subprocesses import run_gxg
from scripts.validation.gene_pairs import PLANTED_MODEL, assess_false_calls, assess_power
from scripts.validation.mice import MouseData

GENE_COUNT = 60
MAX_GENE_SIZE = 6
TRAIT_MODELS = ("additive genes", "untyped variant", PLANTED_MODEL)


def write_inputs(
    mice: MouseData, model: str, is_binary: bool, run_count: int, directory: Path
) -> dict[str, set[str]]:
    """Write the files `genes`, `untyped` and `traits`. Return the genes of each trait's planted pair."""
    rng = np.random.default_rng([TRAIT_MODELS.index(model), is_binary])
    calls, chromosome = mice.calls, mice.variants["CHROM"].to_numpy()
    # Each gene is identified by the variant that precedes it.
    is_start = chromosome[: -MAX_GENE_SIZE - 1] == chromosome[MAX_GENE_SIZE + 1 :]
    starts = np.sort(rng.choice(np.flatnonzero(is_start)[:: 2 * MAX_GENE_SIZE], GENE_COUNT, replace=False))
    genes = {f"G{start}": start + 1 + np.arange(rng.integers(1, MAX_GENE_SIZE + 1)) for start in starts}
    write_gene_list(directory / "genes", genes, chromosome, mice.variants["POS"].to_numpy())
    untyped_ids = mice.variants["ID"].gather(starts).to_list() if model == "untyped variant" else ["none"]
    (directory / "untyped").write_text("\n".join(untyped_ids) + "\n")

    burdens = {start: calls[genes[f"G{start}"]].sum(axis=0) for start in starts}
    # Two variants in perfect negative LD have a constant sum, which cannot have an effect.
    candidates = [start for start in starts if burdens[start].std() > 0]
    traits, planted_genes = {}, {}
    for name in (f"T{index}" for index in range(run_count)):
        causal_starts = rng.choice(candidates, 4, replace=False)
        while chromosome[causal_starts[0]] == chromosome[causal_starts[1]]:
            causal_starts = rng.choice(candidates, 4, replace=False)
        values = standardize_values(np.array([burdens[start] for start in causal_starts]))
        effect = {
            "additive genes": np.sqrt(0.4) * standardize_values(values.sum(axis=0)),
            "untyped variant": np.sqrt(0.4) * standardize_values(calls[causal_starts[0]]),
            PLANTED_MODEL: np.sqrt(0.1) * (standardize_values(values[0] * values[1]) + values[0] + values[1]),
        }[model]
        polygenic_values = standardize_values(rng.normal(size=1000) @ calls[rng.choice(len(calls), 1000)])
        noise = np.sqrt(0.8 - effect.var()) * rng.normal(size=len(effect))
        trait = effect + np.sqrt(0.2) * polygenic_values + noise
        traits[name] = 1 + (trait > np.quantile(trait, 0.7)) if is_binary else trait
        planted_genes[name] = {f"G{start}" for start in causal_starts[:2] if model == PLANTED_MODEL}
    mice.sample_ids.hstack(pl.DataFrame(traits)).write_csv(directory / "traits", separator="\t")
    return planted_genes


def measure_calls(mice: MouseData, model: str, is_binary: bool, run_count: int) -> Iterator[Measurement]:
    false_call_count = found_count = 0
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        planted_genes = write_inputs(mice, model, is_binary, run_count, directory)
        flags = ["--pheno=traits", "--gene-map=genes", "--window=0", "--exclude=untyped", "--out=fit"]
        run_gxg("pathgxg", "fit", "--bfile", mice.prefix, *flags, "--threads=1", cwd=directory)
        for name, planted_pair in planted_genes.items():
            table = read_table(directory / f"fit.{name}.pathgxg.tsv").filter(CALL="interaction")
            clumps = [
                list(map(set, rows.select("GENE1", "GENE2").rows())) for rows in table.partition_by("CLUMP")
            ]
            found_count += any(planted_pair in pairs for pairs in clumps)
            false_call_count += any(planted_pair not in pairs for pairs in clumps)
    yield assess_false_calls(false_call_count, run_count)
    if model == PLANTED_MODEL:
        yield assess_power(found_count, run_count, has_limit=not is_binary)


@click.command()
@data_option
@click.option("--runs", "run_count", type=click.IntRange(2), default=40)
@click.option("--only", "substring", default="", help="Select the models whose name contains this.")
def pathgxg_mice(data_directory: Path, run_count: int, substring: str) -> None:
    """Measure the false calls and the power of `pathgxg fit` on the genotypes of related mice.

    Every trait is polygenic (h² 0.2), with one more effect in or next to 60 candidate genes. The cases of a
    binary trait are the top 30% of a quantitative one.
    """
    mice = MouseData(data_directory)
    report_and_exit(
        (
            f"{model}, {'binary' if is_binary else 'quantitative'}",
            measure_calls(mice, model, is_binary, run_count),
        )
        for model, is_binary in product(TRAIT_MODELS, (False, True))
        if substring in model
    )
