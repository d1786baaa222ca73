import errno
import fcntl
import gzip
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from gxg_cli.io.output_signatures import is_gxg_output
from gxg_cli.pairs.jobs import PairScanJob

SIMULATE = ["simulate", "--samples", 120, "--snps", 120, "--generations", 0]
PAIRS = ["limepi", "pairs", "--bfile", "d", "--background", "none"]
SCREEN = ["limepi", "screen", "--bfile", "d", "--background", "none"]
FIT = ["pathgxg", "fit", "--bfile", "d", "--background", "none", "--gene-map", "d.genes"]
POWER = ["limepi", "power", "--samples", 1000]
USER_DATA = "FID IID BMI\n1 1 23.5\n"

LOCK_HOLDER = """
import sys
from pathlib import Path
from gxg_cli.io.output_lock import lock_outputs
with lock_outputs([Path(name) for name in sys.argv[1:]]):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, run_cli):
    monkeypatch.chdir(tmp_path)
    run_cli(*SIMULATE, "--out", "d")


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir() if not path.match("*.failed.log")}


@contextmanager
def hold_locks(*names):
    command = [sys.executable, "-c", LOCK_HOLDER, *names]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process


@pytest.mark.parametrize("create_alias", [None, os.symlink, os.link])
def test_input_table_is_not_replaced(run_cli, create_alias):
    run_cli(*PAIRS, "--all", "--max-p", 0.01, "--out", "r")
    if create_alias:
        create_alias("r.pairs.tsv", "alias")
    expected = read_directory()
    pair_list = "alias" if create_alias else "r.pairs.tsv"
    assert "is also an input" in run_cli(*PAIRS, "--pair-list", pair_list, "--out", "r", status=1)
    assert read_directory() == expected


@pytest.mark.parametrize("flag, value", [("--pair-list", "/dev/stdin"), ("--screen", "-")])
def test_standard_input_is_not_replaced(run_cli, flag, value):
    run_cli(*PAIRS, "--max-p", 0.01, "--out", "r")
    if flag == "--screen":
        Path("r.screen.tsv").replace("r.pairs.tsv")
    expected = read_directory()
    with Path("r.pairs.tsv").open() as table:
        command = [sys.executable, "-m", "gxg_cli", *PAIRS, flag, value, "--out", "r"]
        process = subprocess.run(command, stdin=table, capture_output=True, text=True)
    assert process.returncode == 1 and "is also an input" in process.stderr
    assert read_directory() == expected


def test_screen_table_is_an_input_among_other_outputs(run_cli):
    run_cli(*SCREEN, "--out", "r")
    expected = Path("r.screen.tsv").read_bytes()
    run_cli(*PAIRS, "--screen", "r.screen.tsv", "--out", "r")
    assert Path("r.screen.tsv").read_bytes() == expected


def test_merge_does_not_replace_its_pair_list(run_cli):
    run_cli(*PAIRS, "--all", "--max-p", 0.01, "--out", "r")
    run_cli(*PAIRS, "--pair-list", "r.pairs.tsv", "--parallel", 1, 1, "--out", "r")
    assert "is also an input" in run_cli("merge", "r", status=1)
    run_cli("merge", "r", "--out", "replication")


@pytest.mark.parametrize(
    "command, name",
    [
        (SCREEN, "r.screen.tsv"),
        ([*SCREEN, "--gz"], "r.screen.tsv.gz"),
        (SCREEN, "r.screen.log"),
        (PAIRS, "r.screen.tsv"),
        (PAIRS, "r.cells.tsv"),
        (PAIRS, "r.pairs.checkpoint"),
        ([*PAIRS, "--prepare"], "r.pairs.prepared"),
        ([*PAIRS, "--parallel", 2, 2], "r.2.pairs.shard"),
        (FIT, "r.tuning.tsv"),
        (POWER, "r.power.tsv"),
        (POWER, "r.power.png"),
        (SIMULATE, "r.simulate.log"),
    ],
)
def test_foreign_file_is_not_replaced(run_cli, command, name):
    Path(name).write_bytes(gzip.compress(USER_DATA.encode()) if name.endswith("gz") else USER_DATA.encode())
    expected = read_directory()
    assert f"{name} exists" in run_cli(*command, "--out", "r", status=1)
    assert read_directory() == expected


@pytest.mark.parametrize("name", ["r.html", "r.qq.svg"])
def test_report_does_not_replace_foreign_file(run_cli, name):
    run_cli(*SCREEN, "--out", "r")
    Path(name).write_text(USER_DATA)
    assert f"{name} exists" in run_cli("report", "r", "--figures", "svg", status=1)
    assert Path(name).read_text() == USER_DATA


@pytest.mark.parametrize(
    "commands",
    [
        [[*PAIRS, "--gz", "--out", "r"]],
        [[*PAIRS, "--prepare", "--out", "r"], [*PAIRS, "--parallel", 1, 1, "--out", "r"], ["merge", "r"]],
        [[*FIT, "--out", "r"]],
        [[*POWER, "--figure", figure_format, "--out", "r"] for figure_format in ("png", "pdf", "svg")],
        [[*SCREEN, "--out", "r"], ["report", "r", "--figures", "png"]],
    ],
)
def test_rerun_replaces_own_outputs(run_cli, commands):
    for command in commands * 2:
        run_cli(*command)
    assert not list(Path().glob(".*"))


def test_unmarked_figure_is_recognized_only_with_output_of_first_release():
    Path("r.qq.png").write_bytes(b"\x89PNG Software Matplotlib")
    Path("r.html").write_text("Made by gxg 0.2.0")
    assert not is_gxg_output(Path("r.qq.png"))
    Path("r.html").write_text("Made by gxg 0.1.0")
    assert is_gxg_output(Path("r.qq.png"))


@pytest.mark.parametrize("output_flags", [["--out", "r"], ["--out", "r", "--parallel", 1, 1], []])
def test_genotypes_modified_during_scan_give_no_table(run_cli, monkeypatch, output_flags):
    run_cli(*SIMULATE, "--seed", 2, "--out", "other")
    run_block = PairScanJob.run_block

    def overwrite_and_run_block(job, block):
        with Path("d.bed").open("r+b") as file:
            file.write(Path("other.bed").read_bytes())
        return run_block(job, block)

    monkeypatch.setattr(PairScanJob, "run_block", overwrite_and_run_block)
    assert "d.bed was modified" in run_cli(*PAIRS, "--all", *output_flags, status=1)
    assert not [*Path().glob("r.*.tsv"), *Path().glob("r.*.shard")]


def test_screen_without_testable_variant_gives_no_table(run_cli):
    Path("d.bed").write_bytes(b"\x6c\x1b\x01" + bytes([0b11101110]) * 30 * 120)  # Counts 1, 0, 1, 0, ...
    sample_ids = [line.split()[:2] for line in Path("d.fam").read_text().splitlines()]
    rows = [f"{fid} {iid} {index % 2}\n" for index, (fid, iid) in enumerate(sample_ids)]
    Path("covariates").write_text("".join(["FID IID GENOTYPE\n", *rows]))
    assert "None of the 120 SNPs" in run_cli(*SCREEN, "--covar", "covariates", "--out", "r", status=1)
    assert [path.name for path in Path().glob("r.*")] == ["r.screen.failed.log"]


def test_trait_file_may_change_after_it_is_read(run_cli, monkeypatch):
    shutil.copy("d.pheno", "traits")
    run_block = PairScanJob.run_block
    monkeypatch.setattr(
        PairScanJob, "run_block", lambda *arguments: Path("traits").write_text("") or run_block(*arguments)
    )
    run_cli(*PAIRS, "--all", "--pheno", "traits", "--out", "r")


def test_live_process_blocks_only_runs_with_common_outputs(run_cli):
    with hold_locks("r.screen.tsv", "r.1.pairs.shard", "d.bed"):
        for command in (SCREEN, PAIRS, [*PAIRS, "--parallel", 1, 2]):
            assert "Another running gxg process writes r." in run_cli(*command, "--out", "r", status=1)
        assert "Another running" in run_cli(*SIMULATE, "--out", "d", status=1)
        assert set(Path().glob("r.*")) == set(Path().glob("r.*.failed.log"))
        run_cli(*PAIRS, "--parallel", 2, 2, "--out", "r")
        run_cli(*SCREEN, "--out", "other")
        assert "Another running" in run_cli(*SCREEN, "--out", "r", status=1)
    assert not list(Path().glob(".*"))


def test_killed_process_leaves_no_lock(run_cli):
    with hold_locks("r.screen.tsv") as process:
        process.kill()
    run_cli(*SCREEN, "--out", "r")
    assert not list(Path().glob(".*"))


def test_file_system_without_locks_gives_warning(run_cli, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "lockf", raise_unsupported)
    assert "cannot lock files" in run_cli(*SCREEN, "--out", "r")
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    "command, flag",
    [
        ([*PAIRS, "--maf", 0.1, "--maf=0.2"], "--maf"),
        ([*SCREEN, "--pheno", "d.pheno", "--pheno", "d.fam"], "--pheno"),
        ([*POWER, "--samples", 2000], "--samples"),
        ([*SIMULATE, "--out", "a", "--out", "b"], "--out"),
        (["merge", "r", "--out", "a", "--out", "b"], "--out"),
    ],
)
def test_repeated_flag_is_usage_error(run_cli, command, flag):
    if command[0] == "merge":
        run_cli(*SCREEN, "--parallel", 1, 1, "--out", "r")
    assert f"{flag} is given 2 times" in run_cli(*command, status=2)
