"""Entry point of `python -m scripts.benchmarks`."""

import os
import tempfile
from pathlib import Path
from typing import Any

import click

from scripts.benchmarks.context import BenchmarkContext
from scripts.benchmarks.gene_pair_scan import pathgxg_scan
from scripts.benchmarks.jobs import JOBS
from scripts.measurements import (
    CONTEXT_SETTINGS,
    DATA_DIRECTORY_TYPE,
    report_and_exit,
    seed_option,
    threads_option,
)


@click.group(commands=[pathgxg_scan], context_settings=CONTEXT_SETTINGS)
def main() -> None:
    """Time gxg. A command exits with status 1 if a measurement is outside its limit."""


@main.command()
@click.argument("jobs", nargs=-1, type=click.Choice(list(JOBS)))
@click.option("--data", "data_directory", type=DATA_DIRECTORY_TYPE, help="Public cohorts, for the mice.")
@click.option("--work", "work_directory", type=click.Path(path_type=Path), help="Caches simulated cohorts.")
@click.option("--threads", "thread_count", default=min(2, os.cpu_count() or 1))
@click.option(
    "--baseline", "baseline_command", help="The gxg command of release 0.1.0, for `large-two-stage`."
)
@seed_option
def suite(jobs: tuple[str, ...], work_directory: Path | None, **options: Any) -> None:
    """Time gxg, plink1.9 and plink2 as whole processes, with the same thread count."""
    with tempfile.TemporaryDirectory() as directory:
        context = BenchmarkContext(work_directory or Path(directory), **options)
        context.work_directory.mkdir(parents=True, exist_ok=True)
        report_and_exit((name, JOBS[name](context)) for name in jobs or JOBS)


@main.command()
@click.argument("flags", nargs=-1)
@click.option("--genes", "gene_count", default=76)
@click.option("--samples", "sample_count", default=1500)
@click.option("--ld/--no-ld", "has_ld", default=True, help="Independent SNPs are the slowest case.")
@click.option("--covariates", "covariate_count", default=0)
@click.option("--missing-rate", default=0.0)
@click.option("--binary", "is_binary", is_flag=True)
@click.option("--peer-pairs", "pair_count", default=200, help="Pairs timed by SVD; 0 skips the baseline.")
@click.option("--full-svd", is_flag=True, help="Also time a full SVD, on a tenth as many pairs.")
@threads_option
def pathgxg(
    flags: tuple[str, ...], pair_count: int, full_svd: bool, thread_count: int, **design: Any
) -> None:
    """Time `gxg pathgxg fit`, with the FLAGS after --, against computing its features by explicit SVD."""
    from scripts.benchmarks.gene_pairs import GenePanelDesign, measure_gene_pair_fit

    pair_counts = {"truncated": pair_count, "full": full_svd * -(-pair_count // 10)}
    pair_counts = {method: count for method, count in pair_counts.items() if count}
    report_and_exit(
        [("pathgxg", measure_gene_pair_fit(GenePanelDesign(**design), thread_count, pair_counts, flags))]
    )


@main.command()
@click.argument("bfile")
@click.option("--traits", "trait_counts", multiple=True, type=click.IntRange(1), default=(100, 10_000))
@click.option("--layout", type=click.Choice(["bed", "columns"]), default="bed")
def traits(bfile: str, trait_counts: tuple[int, ...], layout: str) -> None:
    """Time the loading of many traits for the samples of the fileset BFILE."""
    from scripts.benchmarks.trait_loading import measure_trait_loading

    report_and_exit([("traits", measure_trait_loading(bfile, trait_counts, layout))])


@main.command()
@click.argument("bfile")
@click.option("--traits", "trait_count", default=1000, help="For the two-stage search; 0 skips it.")
@click.option("--cis-traits", "cis_trait_count", default=10_000, help="For --cis-window; 0 skips it.")
@click.option("--baseline", help="The gxg command of another release.")
@threads_option
@seed_option
def study(**options: Any) -> None:
    """Time `gxg limepi pairs` on many traits for the samples of the fileset BFILE."""
    from scripts.benchmarks.many_traits import measure_many_traits

    report_and_exit([("study", measure_many_traits(**options))])


@main.command()
@click.option("--snps", "variant_count", default=40_000)
@threads_option
@seed_option
def screens(variant_count: int, **options: Any) -> None:
    """Time the variance and interaction screens against `plink2 --glm interaction`."""
    from scripts.benchmarks.screens import measure_screen_tests

    with tempfile.TemporaryDirectory() as directory:
        context = BenchmarkContext(Path(directory), data_directory=None, **options)
        report_and_exit([("screens", measure_screen_tests(context, variant_count))])


@main.command()
@click.option("--baseline", help="The gxg command of another release.")
@threads_option
def first_run(baseline: str | None, thread_count: int) -> None:
    """Time runs on an empty kernel cache, and check that `gxg compile` leaves nothing to compile."""
    from scripts.benchmarks.first_run import measure_first_runs

    report_and_exit([("first-run", measure_first_runs(baseline, thread_count))])


if __name__ == "__main__":
    main()
