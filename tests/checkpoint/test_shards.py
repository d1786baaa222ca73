import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.checkpoint.sharding import select_shard_blocks
from gxg_cli.pairs import pair_set
from gxg_cli.pairs.jobs import PairScanJob
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.runtime.job import Block
from gxg_cli.screens.job import VariantScreenJob

ROOT = Path(__file__).parents[2]


def run_shards(run_cli, command, count, numbers=None, out="part"):
    return [run_cli(*command, "--parallel", k, count, "--out", out) for k in numbers or range(1, count + 1)]


def read_stable_log_lines(path):
    """Return the lines of a log, without those that differ from run to run."""
    varying_labels = (
        "Command",
        "Time",
        "Peak",
        "Threads",
        "Shards",
        "Prepared",
        "Fileset",
        "Trait file",
        "Covariate file",
    )
    lines = Path(path).read_text().splitlines()
    return [line for line in lines if not line.startswith(varying_labels) and not line.endswith(" left")]


def test_seven_shards_give_the_bytes_and_the_log_of_one_run(
    run_cli, search_arguments, assert_same_tables, working_directory
):
    stderr = run_shards(run_cli, search_arguments, 7)
    assert not list(working_directory.glob("part*.tsv"))
    sizes = [int(re.search(r"in this shard: ([\d,]+)", text)[1].replace(",", "")) for text in stderr]
    assert max(sizes) < 1.03 * min(sizes)
    run_cli("merge", "part", "--threads", 1)
    assert_same_tables("part")
    assert read_stable_log_lines("part.pairs.log") == read_stable_log_lines("one.pairs.log")
    assert not [*working_directory.glob("*checkpoint"), *working_directory.glob(".*")]


def test_shards_reuse_prepared_model_and_screen(run_cli, search_arguments, assert_same_tables, monkeypatch):
    run_cli(*search_arguments, "--prepare", "--out", "part")
    monkeypatch.delattr("gxg_cli.pipeline.context.fit_background")
    monkeypatch.delattr(VariantScreenJob, "run_block")
    run_shards(run_cli, search_arguments, 2)
    run_cli("merge", "part")
    assert_same_tables("part")
    assert read_stable_log_lines("part.pairs.log") == read_stable_log_lines("one.pairs.log")
    stderr = run_cli(
        *search_arguments, "--transform", "rank-normal", "--parallel", 1, 2, "--out", "part", status=1
    )
    assert "part.pairs.prepared is from another run: here, the trait values differ" in stderr


def test_screen_on_prepared_model_is_bit_identical(run_cli, search_arguments, working_directory):
    screen = ["limepi", "screen", *search_arguments[2:-4]]
    run_cli(*screen, "--prepare", "--out", "part")
    run_shards(run_cli, screen, 4)  # One more than there are blocks.
    run_cli("merge", "part")
    assert (working_directory / "part.screen.tsv").read_bytes() == (
        working_directory / "one.screen.tsv"
    ).read_bytes()
    assert "Heritability" in (working_directory / "part.screen.log").read_text()


def test_frequency_order_does_not_change_table(run_cli, small_run_arguments, assert_same_tables, monkeypatch):
    command, orders = ["limepi", "pairs", *small_run_arguments, "--all", "--max-p", 0.01], []
    with monkeypatch.context() as patch:
        patch.setattr(PairSet, "sort_by_frequency", lambda pairs, _: pairs)
        run_cli(*command, "--out", "single")
    run_block = PairScanJob.run_block
    monkeypatch.setattr(
        PairScanJob,
        "run_block",
        lambda job, block: orders.append(job.scan.pairs.anchors) or run_block(job, block),
    )
    run_shards(run_cli, command, 7)
    assert orders and all((np.diff(order) < 0).any() for order in orders)
    run_cli("merge", "part")
    assert_same_tables("part", "single")


def test_several_traits_compressed(run_cli, small_run_arguments, assert_same_tables, working_directory):
    command = [
        "limepi",
        "pairs",
        *small_run_arguments,
        "--pheno-name",
        "ILL",
        "--all",
        "--max-p",
        0.01,
        "--gz",
    ]
    run_cli(*command, "--out", "single")
    run_shards(run_cli, command, 3)
    run_cli("merge", "part")
    assert_same_tables("part", "single")
    assert (working_directory / "part.ILL.cells.tsv.gz").exists() and (
        working_directory / "part.ILL.pairs.log"
    ).exists()


@pytest.mark.parametrize("pair_count", [2500, 1])
def test_listed_pairs(run_cli, small_run_arguments, assert_same_tables, working_directory, pair_count):
    pairs = np.random.default_rng(0).choice((working_directory / "few").read_text().split(), (pair_count, 2))
    (working_directory / "list").write_text("".join(f"{a} {b}\n" for a, b in [*pairs, ("s10", "unknown")]))
    command = ["limepi", "pairs", *small_run_arguments, "--pair-list", "list"]
    run_cli(*command, "--out", "single")
    run_shards(run_cli, command, 3)
    run_cli("merge", "part")
    assert_same_tables("part", "single")


def test_merge_does_not_reread_piped_screen(
    gxg, run_cli, small_run_arguments, assert_same_tables, working_directory
):
    command = ["limepi", "pairs", *small_run_arguments, "--max-p", 0.01]
    run_cli(*command, "--screen", "one.screen.tsv", "--out", "single")
    gxg(
        *command,
        "--screen",
        "-",
        "--parallel",
        1,
        1,
        "--out",
        "part",
        stdin=Path("one.screen.tsv").read_text(),
    )
    run_cli("merge", "part")
    assert_same_tables("part", "single")


def test_merge_locates_moved_inputs(run_cli, small_run_arguments, assert_same_tables, working_directory):
    command = ["limepi", "pairs", *small_run_arguments]
    run_cli(*command, "--out", "single")
    run_shards(run_cli, command, 2)
    os.chdir(working_directory.parent)
    run_cli("merge", working_directory / "part")
    assert_same_tables("part", "single")
    os.chdir(working_directory)
    for suffix in ("bed", "bim", "fam"):
        shutil.copy(f"d.{suffix}", f"moved.{suffix}")
        Path(f"d.{suffix}").unlink()
    Path("d.pheno").rename("moved.pheno")
    assert "d.pheno, which is not there now. Add --pheno" in run_cli("merge", "part", status=1)
    moved = ["--bfile", "moved", "--pheno=moved.pheno"]
    run_cli("merge", "part", *moved)
    assert_same_tables("part", "single")
    assert "--maf is 0.3, not 0.01" in run_cli("merge", "part", *moved, "--maf", 0.3, status=1)
    Path("d.covar").write_text(Path("d.covar").read_text().replace("f i7 ", "f i7 1").replace("1-", "1"))
    assert "the covariates differ" in run_cli("merge", "part", *moved, status=1)


def test_merge_lists_every_invalid_shard(run_cli, small_run_arguments, working_directory, monkeypatch):
    command = ["limepi", "pairs", *small_run_arguments, "--all"]
    assert "There are no shards" in run_cli("merge", "part", status=1)
    run_shards(run_cli, command, 20, [13])
    run_shards(run_cli, command, 12, [2, 3, 4, 10])
    run_shards(run_cli, [*command, "--max-p", 0.01], 12, [1])
    shutil.copy("part.2.pairs.shard", "part.11.pairs.shard")
    Path("part.10.pairs.shard").write_bytes(Path("part.10.pairs.shard").read_bytes()[:-9])
    with monkeypatch.context() as patch:
        patch.setattr(PairScanJob, "run_block", lambda *_: sys.exit(143))
        run_cli(*command, "--parallel", 9, 12, "--out", "part", status=143)
    calls = bytearray(Path("d.bed").read_bytes())
    calls[3], calls[4] = calls[4], calls[3]  # The same counts, in other samples.
    Path("d.bed").write_bytes(calls)
    run_shards(run_cli, command, 12, [8])

    lines = run_cli("merge", "part", status=1).splitlines()
    assert [line.strip() for line in lines[1:]] == [
        "shard 1: unlike part.2.pairs.shard: --max-p is 0.01, not absent",
        "shards 5-7,12: missing",
        "shard 8: unlike part.2.pairs.shard: the genotypes differ",
        "shard 9: unfinished; wait, or run again with --resume",
        "shard 10: part.10.pairs.shard: it is corrupt or truncated. Delete it, and repeat the command that "
        "wrote it.",
        "shard 11: renamed from shard 2",
        "shard 13: left from a run in 20 shards; delete part.K.* for each",
    ]
    assert not list(working_directory.glob("part*.tsv"))


def test_merge_rejects_different_tilings(run_cli, small_run_arguments, working_directory, monkeypatch):
    command = ["limepi", "pairs", *small_run_arguments, "--all"]
    run_shards(run_cli, command, 2, [1])
    monkeypatch.setattr(pair_set, "TILE_UNIT", 64)
    run_shards(run_cli, command, 2, [2])
    assert "Block layout mismatch" in run_cli("merge", "part", status=1)
    run_shards(run_cli, command, 2, [1])
    monkeypatch.setattr(pair_set, "TILE_UNIT", 128)  # The merge's own tiles do not matter.
    run_cli("merge", "part")


def test_resume_skips_finished_shard(run_cli, small_run_arguments, working_directory, monkeypatch):
    command = ["limepi", "pairs", *small_run_arguments, "--parallel", 1, 2, "--out", "part", "--resume"]
    run_cli(*command)
    before = {path: path.read_bytes() for path in working_directory.glob("part*")}
    monkeypatch.delattr(PairScanJob, "run_block")
    assert "Nothing to do" in run_cli(*command)
    assert {path: path.read_bytes() for path in working_directory.glob("part*")} == before
    assert "--gap is 0.0, not 1000.0" in run_cli(*command, "--gap", 0, status=1)


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--parallel 1 2", "--parallel needs --out"),
        ("--resume", "--resume needs --out"),
        ("--parallel 3 2 --out x", "K cannot be above N"),
        ("--parallel 0 2 --out x", "--parallel"),
        ("--parallel 1 2 --prepare --out x", "--prepare runs once"),
    ],
)
def test_invalid_shard_options(run_cli, small_run_arguments, working_directory, flags, expected):
    assert expected in run_cli("limepi", "pairs", *small_run_arguments, *flags.split(), status=2)


@given(st.integers(1, 1500), st.integers(1, 1500), st.integers(1, 40))
def test_shards_partition_pairs_evenly(variant_count, anchors, count):
    pairs = PairSet(
        np.arange(min(anchors, variant_count)), np.arange(variant_count), np.arange(variant_count), 0
    )
    job = PairScanJob(SimpleNamespace(pairs=pairs, tasks=pairs.build_tiles(2000)))
    shard_blocks = [
        select_shard_blocks(job, job.plan_blocks(), shard, count) for shard in range(1, count + 1)
    ]
    is_tested = pairs.contains_pairs(pairs.anchors[:, None], pairs.partners)
    visits = np.zeros(is_tested.shape, int)
    for block in (Block(*block) for blocks in shard_blocks for block in blocks):
        area = slice(block.row_start, block.row_stop), slice(block.column_start, block.column_stop)
        visits[area] += 1
        assert block.item_count == is_tested[area].sum()
    assert (visits[is_tested] == 1).all()
    item_counts = np.array([sum(block.item_count for block in blocks) for blocks in shard_blocks])
    assert np.abs(item_counts - pairs.test_count / count).max() <= variant_count + 1  # One anchor's row.


@pytest.mark.parametrize("use_small_tiles", [False])  # The fixture cannot reach the script's process.
def test_documented_slurm_script(run_cli, assert_same_tables, working_directory):
    (script,) = re.findall(r"```slurm\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)
    for suffix in ("bed", "bim", "fam", "pheno"):
        shutil.copy(ROOT / f"example_data/cohort.{suffix}", working_directory)
    count = int(re.search(r"--array=1-(\d+)", script)[1])
    slurm = {"SLURM_ARRAY_TASK_ID": "2", "SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_NODE": "999"}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["bash", "-c", script], env={**os.environ, **slurm, "PATH": path}, check=True)
    assert "Threads: 1\nMemory allowed: 999 MiB" in Path("scan.2.pairs.log").read_text()

    words = shlex.split(script[script.index("\ngxg ") :].replace("\\\n", ""))[1:]
    for number in range(1, count + 1):
        run_cli(*(word.replace("$SLURM_ARRAY_TASK_ID", str(number)) for word in words))
    run_cli("merge", "scan")
    run_cli(*words[: words.index("--parallel")], "--out", "single")
    assert_same_tables("scan", "single")
