"""Time `gxg pathgxg fit` against computing its features by explicit SVD."""

import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from gxg_cli.data.cohort import MISSING
from gxg_cli.io import simulation_writer
from scripts.benchmarks import svd_baseline
from scripts.gxg_adapter import write_fileset
from scripts.measurements import Measurement
from scripts.simulation import (
    GenePanel,
    GenePopulation,
    compute_burden,
    compute_gene_signal,
    format_gene_name,
)
from scripts.subprocesses import CommandResult, run_command, run_gxg

MIN_SPEEDUP = 10  # Over the truncated SVD.


@dataclass(frozen=True)
class GenePanelDesign:
    """By default the paper's size. Genes have 1 to 100 SNPs, and ten pairs interact."""

    gene_count: int = 76
    sample_count: int = 1500
    has_ld: bool = True
    covariate_count: int = 0
    missing_rate: float = 0.0
    is_binary: bool = False


def write_dataset(prefix: Path, design: GenePanelDesign) -> GenePanel:
    """Write PREFIX.bed/.bim/.fam/.covar/.genes/.gmt."""
    rng, gene_count, sample_count = np.random.default_rng(1), design.gene_count, design.sample_count
    panel = GenePopulation(rng.integers(1, 101, gene_count), rng, design.has_ld).draw_panel(
        np.arange(sample_count)
    )
    causal_genes = rng.permutation(gene_count)[:22].tolist()
    pairs = list(zip(causal_genes[2::2], causal_genes[3::2], strict=False))
    burdens = {gene: compute_burden(panel.gene_calls[gene]) for gene in causal_genes}
    trait = compute_gene_signal(burdens, causal_genes[:2], pairs, has_equal_variances=True) + rng.normal(
        size=sample_count
    )
    covariate_columns = {
        f"C{index}": rng.normal(size=sample_count) for index in range(design.covariate_count)
    }
    trait += 0.1 * sum(covariate_columns.values())
    trait_codes = 1 + (trait > 0) if design.is_binary else trait
    call_blocks = (
        np.where(rng.random(calls.shape) < design.missing_rate, np.int8(MISSING), calls)
        for calls in panel.gene_calls
    )

    # Several genes to a chromosome, 20 Mb apart.
    gene = np.repeat(np.arange(gene_count), [len(calls) for calls in panel.gene_calls])
    chromosome = 1 + gene * 22 // gene_count
    position = 20_000_000 * (gene % -(-gene_count // 22)) + 3000 * (
        1 + np.arange(len(gene)) - gene.searchsorted(gene)
    )
    ids = pl.Series([f"snp{snp}" for snp in range(len(gene))])
    variants = pl.DataFrame({"CHROM": chromosome, "ID": ids, "POS": position})
    sample_ids = write_fileset(prefix, call_blocks, variants, trait_codes)
    sample_ids.hstack(pl.DataFrame(covariate_columns)).write_csv(f"{prefix}.covar", separator="\t")
    simulation_writer.write_gene_list(Path(f"{prefix}.genes"), panel.genes, chromosome, position)
    names = [format_gene_name(gene) for gene in range(gene_count)]
    simulation_writer.write_gmt(Path(f"{prefix}.gmt"), {"SMALL": names[:12], "LARGE": names[9:]})
    return panel


def time_fit(
    prefix: Path, design: GenePanelDesign, thread_count: int, flags: Sequence[str] = ()
) -> CommandResult:
    files = [f"--bfile={prefix}", f"--gene-map={prefix}.genes", f"--gmt={prefix}.gmt", f"--out={prefix}"]
    files += [f"--covar={prefix}.covar"] if design.covariate_count else []
    return run_gxg("pathgxg", "fit", *files, f"--threads={thread_count}", *flags)


def measure_gene_pair_fit(
    design: GenePanelDesign,
    thread_count: int,
    pair_counts: dict[str, int],
    flags: Sequence[str] = (),
    max_memory_mib: float = math.inf,
) -> Iterator[Measurement]:
    """Time the command, and each SVD method of `pair_counts` on that many pairs, scaled to all pairs.

    BLAS threads do not speed up such small matrices, so the SVD is timed on one and assumed to scale.
    """
    with tempfile.TemporaryDirectory() as directory:
        prefix, small_design = Path(directory, "benchmark"), replace(design, gene_count=22, sample_count=1000)
        write_dataset(prefix, small_design)
        time_fit(prefix, small_design, thread_count, flags)  # Fills the kernel cache.
        panel = write_dataset(prefix, design)
        results = [time_fit(prefix, design, thread_count, flags) for _ in range(2 if pair_counts else 1)]
        result = min(results, key=lambda run: run.wall_seconds)
        name = f"{design.gene_count} genes, {design.sample_count:,} samples, MiB"
        detail = f"{result.wall_seconds:.2f} s, {result.cpu_seconds:.2f} CPU-s"
        yield Measurement(name, result.peak_memory_mib, maximum=max_memory_mib, detail=detail)
        for method, pair_count in pair_counts.items():
            np.savez(prefix, *panel.gene_calls)
            command = [sys.executable, svd_baseline.__file__, f"{prefix}.npz", pair_count, method]
            output = run_command(*command, env={"OPENBLAS_NUM_THREADS": "1"}).stdout
            wall_seconds, cpu_seconds = map(float, output.split())
            yield Measurement(
                f"times as fast as {method} SVD",
                wall_seconds / thread_count / result.wall_seconds,
                MIN_SPEEDUP if method == "truncated" else -math.inf,
                detail=f"SVD: {wall_seconds / thread_count:,.1f} s, {cpu_seconds:,.1f} CPU-s",
            )
