"""Validate concurrent shards and Dask workers."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

from scripts.gxg_adapter import read_table
from scripts.measurements import Measurement, report_and_exit
from scripts.subprocesses import (
    AVX2_ENVIRONMENT,
    GXG_COMMAND,
    REPOSITORY_ROOT,
    CommandResult,
    compute_pair_rate,
    parse_labeled_number,
    run_command,
    run_gxg,
    run_in_background,
)

EXAMPLE_PREFIX = REPOSITORY_ROOT / "example_data/cohort"
RELATIVE_TOLERANCE = 1e-5  # Tables have six digits, and CPU types round differently.
MIN_DASK_RATE_FRACTION = 0.8
DASK_SAMPLE_COUNT, DASK_WORKER_COUNT = 2000, 2
# File permissions apply to root only without the capability to override them.
DROP_OVERRIDE_COMMAND = ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override")


def make_read_only_install(directory: Path) -> None:
    """Copy the package into `directory`, without bytecode or write permission."""
    shutil.copytree(
        REPOSITORY_ROOT / "gxg_cli", directory / "gxg_cli", ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in [directory, *directory.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)


def count_differing_rows(first_path: Path, second_path: Path) -> int:
    first_table, second_table = read_table(first_path), read_table(second_path)
    if first_table.shape != second_table.shape:
        return max(len(first_table), len(second_table))
    is_equal = [
        np.isclose(first, second, rtol=RELATIVE_TOLERANCE, atol=0, equal_nan=True)
        if first.dtype.is_float()
        else first.eq_missing(second).to_numpy()
        for first, second in zip(first_table, second_table, strict=True)
    ]
    return int((~np.all(is_equal, axis=0)).sum())


def measure_cold_start(directory: Path, shard_count: int) -> Iterator[Measurement]:
    install_directory, cache_directory = directory / "install", directory / "cache"
    make_read_only_install(install_directory)
    scan_arguments = ["limepi", "pairs", "--bfile", EXAMPLE_PREFIX, "--all", "--max-p", 1e-3, "--threads", 1]

    def run_in_install(*arguments: object, is_avx2: bool = False) -> CommandResult:
        """Python imports from its working directory first."""
        wrapper = DROP_OVERRIDE_COMMAND if os.geteuid() == 0 else ()
        env = {
            "GXG_CACHE_DIR": str(cache_directory),
            "PYTHONPATH": "",
            **(AVX2_ENVIRONMENT if is_avx2 else {}),
        }
        return run_command(*wrapper, *arguments, cwd=install_directory, env=env, check=False)

    def run_shard(number: int) -> CommandResult:
        flags = ["--out", directory / "sharded", "--parallel", number, shard_count]
        return run_in_install(*GXG_COMMAND, *scan_arguments, *flags, is_avx2=number % 2 == 1)

    def run_shards(started_count: int) -> list[CommandResult]:
        with ThreadPoolExecutor(started_count) as executor:
            return list(executor.map(run_shard, range(1, started_count + 1)))

    def list_kernel_versions() -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in cache_directory.rglob("*.kernel")}

    result = run_in_install(
        sys.executable, "-c", "import gxg_cli; open(gxg_cli.__path__[0] + '/new_file', 'w')"
    )
    yield Measurement("the install is read-only", "PermissionError" in result.stderr, 1)
    yield Measurement("successful shards", _count_successes(run_shards(shard_count)), shard_count)
    cached_kernels = list_kernel_versions()
    yield Measurement("cached kernels", len(cached_kernels), 1)
    yield Measurement("successful shards with a warm cache", _count_successes(run_shards(2)), 2)
    yield Measurement("kernels compiled again", len(list_kernel_versions() - cached_kernels), maximum=0)

    is_merged = _count_successes(
        [run_in_install(*GXG_COMMAND, "merge", directory / "sharded", "--threads", 1)]
    )
    yield Measurement("the merge succeeds", is_merged, 1)
    if is_merged:
        result = run_gxg(*scan_arguments, "--out", directory / "single")
        single_path, merged_path = directory / "single.pairs.tsv", directory / "sharded.pairs.tsv"
        yield Measurement("rows of a single run", parse_labeled_number(result.stderr, "Rows written:"), 100)
        yield Measurement(
            "rows that differ after the merge", count_differing_rows(single_path, merged_path), maximum=0
        )
        yield Measurement(
            "the tables are byte-identical", single_path.read_bytes() == merged_path.read_bytes()
        )


def measure_dask_rate(directory: Path, variant_count: int) -> Iterator[Measurement]:
    from distributed import Client  # An optional dependency.

    prefix, scheduler_path = directory / "cohort", directory / "scheduler.json"
    size_flags = ["--samples", DASK_SAMPLE_COUNT, "--snps", variant_count]
    run_gxg("simulate", *size_flags, "--h2", 0.1, "--seed", 1, "--out", prefix)

    def time_scan(name: str, *flags: object) -> CommandResult:
        arguments = [
            "limepi",
            "pairs",
            "--all",
            "--threads",
            DASK_WORKER_COUNT,
            "--out",
            directory / name,
            *flags,
        ]
        run_gxg(*arguments, "--bfile", EXAMPLE_PREFIX)  # Loads the kernels.
        return run_gxg(*arguments, "--bfile", prefix)

    local_result = time_scan("local")
    roles = [("scheduler", "--port", "0")] + [("worker", "--no-nanny", "--nthreads=1")] * DASK_WORKER_COUNT
    network_flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        for role in roles:
            command = [
                sys.executable,
                "-m",
                "dask",
                *role,
                "--scheduler-file",
                scheduler_path,
                *network_flags,
            ]
            stack.enter_context(run_in_background(*command, cwd=directory))
        with Client(scheduler_file=str(scheduler_path), timeout=120) as client:
            client.wait_for_workers(DASK_WORKER_COUNT, timeout=120)
        dask_result = time_scan("dask", "--scheduler", scheduler_path)
    for name, result in ("two threads", local_result), ("two workers", dask_result):
        yield Measurement(f"{name}: seconds", result.wall_seconds)
        yield Measurement(f"{name}: million pairs per second", compute_pair_rate(result) / 1e6)
    rate_fraction = local_result.wall_seconds / dask_result.wall_seconds
    yield Measurement("rate of the workers over that of the threads", rate_fraction, MIN_DASK_RATE_FRACTION)
    is_identical = (directory / "local.pairs.tsv").read_bytes() == (directory / "dask.pairs.tsv").read_bytes()
    yield Measurement("the tables are byte-identical", is_identical, 1)


def _count_successes(results: Sequence[CommandResult]) -> int:
    """Return the number of `results` with exit status 0, and print the errors of the others."""
    for result in results:
        if result.exit_status:
            click.echo(result.stderr, err=True)
    return sum(result.exit_status == 0 for result in results)


@click.command()
@click.argument("checks", nargs=-1, type=click.Choice(["cold", "dask"]))
@click.option(
    "--snps", "variant_count", default=150_000, help=f"For dask, with {DASK_SAMPLE_COUNT:,} samples."
)
@click.option("--shards", "shard_count", type=click.IntRange(2), default=20, help="For cold.")
def cluster(checks: tuple[str, ...], variant_count: int, shard_count: int) -> None:
    """Validate concurrent shards and Dask workers.

    \b
    cold  concurrent shards on an empty kernel cache and a read-only install, half of them
          compiled for Haswell; requires about 400 MiB for each
    dask  two one-thread Dask workers on loopback against two local threads; requires two idle cores
    """
    with tempfile.TemporaryDirectory() as directory:
        measurements = {
            "cold": measure_cold_start(Path(directory), shard_count),
            "dask": measure_dask_rate(Path(directory), variant_count),
        }
        report_and_exit((name, measurements[name]) for name in checks or measurements)
