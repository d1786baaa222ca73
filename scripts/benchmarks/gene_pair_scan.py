"""Time `gxg pathgxg scan` on a simulated genome."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import polars as pl

from gxg_cli.io import simulation_writer
from scripts.gxg_adapter import read_table, write_fileset
from scripts.measurements import Measurement, report_and_exit
from scripts.simulation import VARIANT_SPACING_BP, GenePopulation, format_gene_name, standardize_values
from scripts.subprocesses import CommandResult, run_gxg

MEAN_GENE_SIZE = 15
GENE_SPACING_BP = 400_000
CHROMOSOME_COUNT = 22
PLANTED_CHI2 = 130
TARGET_GENE_COUNT, TARGET_SAMPLE_COUNT, TARGET_CORE_COUNT = 20_000, 1500, 2
MAX_TARGET_MINUTES, MAX_MEMORY_MIB = 30, 2048


def write_dataset(prefix: Path, gene_count: int, sample_count: int, has_ld: bool) -> None:
    """Write PREFIX.bed/.bim/.fam/.genes. One SNP of the first gene interacts with one of the last."""
    rng = np.random.default_rng(1)
    sizes = 1 + rng.negative_binomial(2, 2 / (1 + MEAN_GENE_SIZE), gene_count)
    panel = GenePopulation(sizes, rng, has_ld).draw_panel(np.arange(sample_count))
    first, second = (
        standardize_values(calls[calls.var(axis=1).argmax()])
        for calls in (panel.gene_calls[0], panel.gene_calls[-1])
    )
    trait = np.sqrt(PLANTED_CHI2 / sample_count) * first * second + rng.normal(size=sample_count)
    owners = np.repeat(np.arange(gene_count), sizes)
    chromosome, rank = np.divmod(owners, -(-gene_count // CHROMOSOME_COUNT))
    position = GENE_SPACING_BP * rank + VARIANT_SPACING_BP * (
        1 + np.arange(len(owners)) - owners.searchsorted(owners)
    )
    variants = pl.DataFrame(
        {"CHROM": chromosome + 1, "ID": [f"snp{index}" for index in range(len(owners))], "POS": position}
    )
    write_fileset(prefix, panel.gene_calls, variants, trait)
    simulation_writer.write_gene_list(Path(f"{prefix}.genes"), panel.genes, chromosome + 1, position)


def time_scan(
    directory: Path, gene_count: int, sample_count: int, has_ld: bool, thread_count: int
) -> tuple[Path, CommandResult]:
    prefix = directory / f"genes{gene_count}x{sample_count}{'' if has_ld else 'independent'}"
    if not Path(f"{prefix}.genes").exists():
        write_dataset(prefix, gene_count, sample_count, has_ld)
    files = [f"--bfile={prefix}", f"--gene-map={prefix}.genes", f"--out={prefix}"]
    return prefix, run_gxg("pathgxg", "scan", *files, "--window=0", f"--threads={thread_count}")


def measure_scan(
    directory: Path, gene_count: int, sample_count: int, has_ld: bool, thread_count: int
) -> Iterator[Measurement]:
    time_scan(directory, 50, sample_count, has_ld, thread_count)  # Fills the kernel cache.
    prefix, result = time_scan(directory, gene_count, sample_count, has_ld, thread_count)
    values = json.loads(Path(f"{prefix}.gene_pairs.json").read_text())["values"]
    pair_count, is_target = (
        values["gene_pair_count"],
        (gene_count, sample_count) == (TARGET_GENE_COUNT, TARGET_SAMPLE_COUNT),
    )
    exact_count = values["exact_test_count"]
    detail = f"{result.cpu_seconds:.1f} CPU-s for {pair_count:,} pairs, {exact_count:,} tested exactly"
    yield Measurement(
        "minutes",
        result.wall_seconds / 60,
        maximum=MAX_TARGET_MINUTES if is_target and thread_count == TARGET_CORE_COUNT else np.inf,
    )
    yield Measurement("CPU-µs per pair", 1e6 * result.cpu_seconds / pair_count, detail=detail)
    yield Measurement("MiB", result.peak_memory_mib, maximum=MAX_MEMORY_MIB)
    planted = (
        read_table(Path(f"{prefix}.gene_pairs.tsv"))
        .rename({"#GENE1": "GENE1"}, strict=False)
        .filter(GENE1=format_gene_name(0), GENE2=format_gene_name(gene_count - 1), CALL="interaction")
    )
    yield Measurement("planted pairs called", len(planted), minimum=1)


@click.command()
@click.option("--genes", "gene_counts", type=int, multiple=True, default=[TARGET_GENE_COUNT])
@click.option("--samples", "sample_counts", type=int, multiple=True, default=[TARGET_SAMPLE_COUNT])
@click.option("--ld/--no-ld", "has_ld", default=True, help="Independent SNPs are the slowest case.")
@click.option("--work", "work_directory", type=click.Path(path_type=Path), help="Caches simulated cohorts.")
@click.option("--threads", "thread_count", default=TARGET_CORE_COUNT)
def pathgxg_scan(
    gene_counts: tuple[int, ...],
    sample_counts: tuple[int, ...],
    has_ld: bool,
    work_directory: Path | None,
    thread_count: int,
) -> None:
    """Time `gxg pathgxg scan` on all pairs of genes with 15 SNPs on average, for each size given."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = work_directory or Path(temporary_directory)
        report_and_exit(
            (
                f"{gene_count:,} genes, {sample_count:,} samples",
                measure_scan(directory, gene_count, sample_count, has_ld, thread_count),
            )
            for gene_count in gene_counts
            for sample_count in sample_counts
        )
