import errno
import itertools
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gxg_cli.checkpoint.file import CheckpointFile
from gxg_cli.pairs import pair_set
from gxg_cli.pairs.jobs import PairScanJob
from gxg_cli.screens.job import VariantScreenJob


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    """Save the checkpoint after every block."""
    monkeypatch.setenv("GXG_CHECKPOINT_SECONDS", "0")


@pytest.fixture
def run_until_block(run_cli, monkeypatch):
    """Run gxg in this process until the Nth block of pairs."""

    def run_interrupted(block_number, *arguments):
        run_block, counter = PairScanJob.run_block, itertools.count(1)
        with monkeypatch.context() as patch:
            patch.setattr(
                PairScanJob,
                "run_block",
                lambda *call: run_block(*call) if next(counter) < block_number else sys.exit(143),
            )
            run_cli(*arguments, "--threads", 1, status=143)

    return run_interrupted


@pytest.fixture
def computed_blocks(monkeypatch):
    """Collect the blocks of pairs that this process computes."""
    blocks, run_block = [], PairScanJob.run_block
    monkeypatch.setattr(
        PairScanJob, "run_block", lambda job, block: blocks.append(block) or run_block(job, block)
    )
    return blocks


def read_saved_blocks(path, trait="Y"):
    jobs = CheckpointFile(Path(path), require_end_record=False).traits[trait].jobs
    return {name: set(job.block_records) for name, job in jobs.items()}


def test_resume_after_three_kills(
    run_until_signal,
    run_cli,
    search_arguments,
    assert_same_tables,
    working_directory,
    frequent_checkpoints,
    computed_blocks,
    monkeypatch,
):
    command = [*search_arguments, "--out", "out", "--resume"]
    for name in ("screen", "pairs", "cells"):
        (working_directory / f"out.{name}.tsv").touch()

    assert run_until_signal(VariantScreenJob, 3, signal.SIGKILL, *command)[0] == -signal.SIGKILL
    assert {path.read_text() for path in working_directory.glob("out.*.tsv")} == {""}
    assert list(working_directory.glob(".out.screen.tsv.*"))
    status, stderr = run_until_signal(PairScanJob, 8, signal.SIGKILL, *command)
    assert status == -signal.SIGKILL
    before = read_saved_blocks("out.pairs.checkpoint")["pairs"]
    assert before

    monkeypatch.delenv("GXG_CHECKPOINT_SECONDS")  # So that only the signal can cause a save.
    status, stderr = run_until_signal(PairScanJob, 5, signal.SIGTERM, *command)
    assert status == 128 + signal.SIGTERM and "Pairs resumed" in stderr
    saved = read_saved_blocks("out.pairs.checkpoint")["pairs"]
    assert saved > before
    assert (
        (working_directory / "out.pairs.tsv").read_text()
        == (working_directory / "out.cells.tsv").read_text()
        == ""
    )

    monkeypatch.delattr("gxg_cli.pipeline.context.fit_background")
    run_cli(*command, "--threads", 2)
    assert_same_tables("out")
    assert computed_blocks and not saved & set(computed_blocks)
    assert "Heritability" in (working_directory / "out.pairs.log").read_text()
    assert not [*working_directory.glob("*checkpoint"), *working_directory.glob(".*")]


@pytest.mark.parametrize("max_file_bytes", [100_000, 1_000_000], ids=["in the checkpoint", "in a table"])
def test_resume_after_full_disk(
    run_cli, search_arguments, assert_same_tables, working_directory, monkeypatch, max_file_bytes
):
    """A limit on the size of files fails a write part of the way through, as a full disk does."""
    monkeypatch.setenv("GXG_CHECKPOINT_SECONDS", "0" if max_file_bytes == 100_000 else "1000")
    (working_directory / "out.screen.tsv").touch()
    command = [*search_arguments, "--out", "out", "--resume"]
    limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes},) * 2)"
    script = f"import resource; {limit}; import gxg_cli.__main__"
    process = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
    failed_name = "out.pairs.checkpoint" if max_file_bytes == 100_000 else "out.screen.tsv"
    assert process.returncode == 1 and process.stderr.endswith(f"Error: {failed_name}: File too large\n")
    assert [path.read_text() for path in working_directory.glob("out.*.tsv")] == [""]
    assert not list(working_directory.glob(".*"))
    run_cli(*command)
    assert_same_tables("out")
    assert not list(working_directory.glob("*checkpoint"))


def test_full_disk_at_final_table_loses_no_block(
    run_cli,
    small_run_arguments,
    assert_same_tables,
    working_directory,
    frequent_checkpoints,
    computed_blocks,
    monkeypatch,
):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = ["limepi", "pairs", *small_run_arguments, "--all"]
    with monkeypatch.context() as patch:
        patch.setattr("gxg_cli.io.result_writer.format_rows", raise_disk_full)
        assert "out.pairs.tsv: No space left" in run_cli(*command, "--out", "out", status=1)
    computed_blocks.clear()
    run_cli(*command, "--out", "out", "--resume")
    assert not computed_blocks
    run_cli(*command, "--out", "single")
    assert_same_tables("out", "single")


def test_short_run_writes_no_checkpoint(run_cli, small_run_arguments, working_directory, monkeypatch):
    monkeypatch.setenv("GXG_CHECKPOINT_SECONDS", "1000")
    monkeypatch.delattr("gxg_cli.checkpoint.file.write_record")
    monkeypatch.delattr("gxg_cli.checkpoint.input_digests.compute_digest")
    run_cli("limepi", "pairs", *small_run_arguments, "--out", "out", "--resume")
    assert {path.suffix for path in working_directory.glob("out*")} == {".tsv", ".json", ".log"}


def test_resume_rejects_changed_inputs_and_keeps_checkpoint(
    run_cli, run_until_block, small_run_arguments, assert_same_tables, working_directory, computed_blocks
):
    (working_directory / "anchors").write_text((working_directory / "few").read_text())
    command = ["limepi", "pairs", *small_run_arguments, "--anchors", "anchors", "--max-p", 0.01, "--out"]
    run_until_block(6, *command, "out")
    checkpoint = (working_directory / "out.pairs.checkpoint").read_bytes()
    assert "--min-joint is 3, not 10" in run_cli(*command, "out", "--resume", "--min-joint", 3, status=1)
    for name, change, expected in [
        ("d.pheno", lambda text: text.replace(b"i9 ", b"j9 "), "the samples differ"),
        ("d.pheno", lambda text: text.replace(b" 0.", b" 1.", 1), "the trait values differ"),
        ("d.bim", lambda text: text.replace(b"A G", b"A C", 1), "the SNPs differ"),
        ("d.bed", lambda data: data[:9] + bytes([data[9] ^ 1]) + data[10:], "the genotypes differ"),
        ("anchors", lambda text: text[3:], "the file of --anchors differs"),
    ]:
        original = (working_directory / name).read_bytes()
        (working_directory / name).write_bytes(change(original))
        assert expected in run_cli(*command, "out", "--resume", status=1)
        (working_directory / name).write_bytes(original)
    assert (working_directory / "out.pairs.checkpoint").read_bytes() == checkpoint

    (working_directory / "copy").write_bytes(
        (working_directory / "d.pheno").read_bytes().replace(b"\n", b"\r\n")
    )
    moved_command = ["copy" if argument == "d.pheno" else argument for argument in command]
    assert "Pairs resumed" in run_cli(*moved_command, "out", "--resume", "--memory", 900)
    run_cli(*command, "single")
    assert_same_tables("out", "single")


@pytest.mark.parametrize(
    "flags, expected",
    [([], "Pairs resumed"), (["--gap", 0], "starts again"), (["--transform", "rank-normal"], "starts again")],
)
def test_rerun_without_resume_uses_only_matching_checkpoint(
    run_cli, run_until_block, small_run_arguments, assert_same_tables, working_directory, flags, expected
):
    command = ["limepi", "pairs", *small_run_arguments, "--all", "--max-p", 0.01]
    run_until_block(6, *command, "--out", "out")
    assert expected in run_cli(*command, *flags, "--out", "out")
    run_cli(*command, *flags, "--out", "single")
    assert_same_tables("out", "single")


@pytest.mark.parametrize("has_covariates", [False, True])
def test_checkpoint_of_first_release_is_recomputed_only_if_outdated(
    run_cli, run_until_block, small_run_arguments, assert_same_tables, monkeypatch, has_covariates
):
    flags = [flag for flag in small_run_arguments if has_covariates or flag not in ("--covar", "d.covar")]
    command = ["limepi", "pairs", *flags, "--all", "--max-p", 0.05]
    with monkeypatch.context() as patch:
        patch.setattr("gxg_cli.checkpoint.manager.STATISTICS_REVISION", 1)
        run_until_block(6, *command, "--out", "out")
    stderr = run_cli(*command, "--out", "out", "--resume")
    assert ("recomputed" in stderr, "Pairs resumed" in stderr) == (has_covariates, not has_covariates)
    run_cli(*command, "--out", "single")
    assert_same_tables("out", "single")


def test_resume_with_different_tile_shape(
    run_cli, run_until_block, small_run_arguments, assert_same_tables, working_directory, monkeypatch
):
    command = ["limepi", "pairs", *small_run_arguments, "--all", "--max-p", 0.05]
    run_cli(*command, "--out", "single")
    run_until_block(6, *command, "--out", "out")
    monkeypatch.setattr(pair_set, "TILE_UNIT", 64)
    assert "Pairs resumed" in run_cli(*command, "--out", "out", "--resume")
    assert_same_tables("out", "single")


@pytest.mark.parametrize("corruption", ["cut", "zeros", "bit"])
def test_corrupt_checkpoint_is_read_up_to_last_intact_record(
    run_cli, run_until_block, small_run_arguments, assert_same_tables, working_directory, corruption
):
    command = ["limepi", "pairs", *small_run_arguments, "--all", "--max-p", 0.05]
    run_cli(*command, "--out", "single")
    run_until_block(9, *command, "--out", "out")
    data = (working_directory / "out.pairs.checkpoint").read_bytes()
    offset = len(data) - 5000
    tails = {"cut": b"", "zeros": bytes(5000), "bit": bytes([data[offset] ^ 1]) + data[offset + 1 :]}
    (working_directory / "out.pairs.checkpoint").write_bytes(data[:offset] + tails[corruption])
    run_until_block(5, *command, "--out", "out", "--resume")
    assert "Pairs resumed" in run_cli(*command, "--out", "out", "--resume")
    assert_same_tables("out", "single")


@pytest.mark.parametrize("shard", [[], ["--parallel", 1, 1]], ids=["single", "shard"])
def test_finished_traits_are_not_recomputed(
    run_cli,
    run_until_block,
    small_run_arguments,
    assert_same_tables,
    working_directory,
    computed_blocks,
    shard,
):
    command = ["limepi", "pairs", *small_run_arguments, "--pheno-name", "ILL", "--all", "--max-p", 0.01]
    run_cli(*command, "--out", "single")
    blocks = len(computed_blocks)
    run_until_block(blocks - 3, *command, *shard, "--out", "out")
    computed_blocks.clear()
    assert "Nothing to do" in run_cli(*command, *shard, "--out", "out", "--resume")
    assert len(computed_blocks) == 4
    if shard:
        run_cli("merge", "out")
    assert_same_tables("out", "single")
    assert "Findings" in (working_directory / "out.Y.pairs.log").read_text()
