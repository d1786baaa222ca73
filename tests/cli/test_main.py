"""What all commands share: start-up, messages and the log of a failed run."""

import subprocess
import sys
from pathlib import Path

import click
import pytest

from gxg_cli.cli.flag_names import replace_parameter_names
from gxg_cli.cli.main import gxg
from tests.helpers.cli import invoke_cli

SCREEN = ["limepi", "screen", "--bfile", Path(__file__).parents[2] / "example_data" / "cohort", "--out", "r"]


@pytest.mark.parametrize(
    "message, expected",
    [
        ("Lower `max_p`, or pass `trait=binary`.", "Lower --max-p, or pass --trait binary."),
        ("`all_pairs` has no `interaction` call.", "--all has no `interaction` call."),
    ],
)
def test_parameter_names_become_flags(message, expected):
    assert replace_parameter_names(message, click.Context(gxg)) == expected


def test_help_imports_no_numerical_library():
    script = """
import sys, click
from gxg_cli.cli.flag_names import replace_parameter_names
from gxg_cli.cli.main import gxg
replace_parameter_names("`maf`", click.Context(gxg))  # Imports every command.
assert not {"numpy", "polars", "numba"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_failed_run_logs_error_and_keeps_earlier_outputs(tmp_path):
    invoke_cli(*SCREEN, cwd=tmp_path)
    earlier_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    first_error, second_error = (
        invoke_cli(*SCREEN, *flags, cwd=tmp_path, status=1).stderr.splitlines()[-1]
        for flags in (["--chr", "40"], ["--pheno-name", "ABSENT"])
    )
    log_lines = (tmp_path / "r.screen.failed.log").read_text().splitlines()
    assert [line for line in log_lines if line.startswith("Error: ")] == [first_error, second_error]
    assert {path: path.read_bytes() for path in earlier_files} == earlier_files
    invoke_cli(*SCREEN, cwd=tmp_path)
    assert set(tmp_path.iterdir()) == earlier_files.keys()


def test_failure_log_does_not_touch_foreign_file(tmp_path):
    path = tmp_path / "r.screen.failed.log"
    path.write_text("notes")
    invoke_cli(*SCREEN, "--chr", "40", cwd=tmp_path, status=1)
    invoke_cli(*SCREEN, cwd=tmp_path)
    assert path.read_text() == "notes"
