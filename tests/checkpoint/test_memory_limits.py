import re
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize("limit_mib, expected_status", [(500, 1), (1600, 0)])
def test_run_under_virtual_memory_limit(small_run_arguments, working_directory, limit_mib, expected_status):
    command = [
        "sh",
        "-c",
        f'ulimit -v {limit_mib * 1024} && exec "$@"',
        "sh",
        sys.executable,
        "-m",
        "gxg_cli",
    ]
    process = subprocess.run(
        [*command, "limepi", "pairs", *small_run_arguments], capture_output=True, text=True
    )
    assert process.returncode == expected_status, process.stderr
    assert ("(ulimit -v)" if expected_status else "Findings") in process.stderr


def test_pair_scan_reports_required_memory_before_fitting(
    run_cli, search_arguments, assert_same_tables, working_directory
):
    stderr = run_cli(*search_arguments, "--memory", 300, "--out", "out", status=1)
    assert "Background" not in stderr and not list(working_directory.glob("out*.tsv"))
    required_mib = int(re.search(r"The pair scan needs about ([\d,]+) MiB", stderr)[1])
    assert "Threads for the pairs: 1" in run_cli(
        *search_arguments, "--memory", required_mib + 5, "--threads", 8, "--out", "out"
    )
    assert_same_tables("out")
