"""Run external commands and measure their resource usage."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click

REPOSITORY_ROOT = Path(__file__).parents[1]
GXG_COMMAND = (sys.executable, "-m", "gxg_cli")
REMOVED_VARIABLES = "OPENBLAS_", "PYTHONDONTWRITEBYTECODE"
AVX2_ENVIRONMENT = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}


@dataclass(frozen=True)
class CommandResult:
    exit_status: int
    stdout: str
    stderr: str
    wall_seconds: float
    cpu_seconds: float
    peak_memory_mib: float


def run_command(
    *arguments: object, cwd: Path | None = None, env: Mapping[str, str] | None = None, check: bool = True
) -> CommandResult:
    """Run a command to completion, with `env` added to the environment.

    Inherited OpenBLAS variables are removed, since they would select the kernels of every program compared.
    So is PYTHONDONTWRITEBYTECODE, since an installed package has bytecode.

    Raises
    ------
    click.ClickException
        If `check` is set and the exit status is not 0.
    """
    command = [str(argument) for argument in arguments]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(REMOVED_VARIABLES)}
    with suppress(OSError):  # Reset this process's peak memory, which Linux passes on to the child.
        Path("/proc/self/clear_refs").write_text("5")
    with (
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=stdout, stderr=stderr, cwd=cwd, env={**inherited, **(env or {})}
        )
        _, wait_status, usage = os.wait4(process.pid, 0)  # Popen.wait does not return the resource usage.
        wall_seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        stdout.seek(0)
        stderr.seek(0)
        result = CommandResult(
            exit_status=process.returncode,
            stdout=stdout.read(),
            stderr=stderr.read(),
            wall_seconds=wall_seconds,
            cpu_seconds=usage.ru_utime + usage.ru_stime,
            peak_memory_mib=usage.ru_maxrss / 1024,
        )
    if check and result.exit_status:
        raise click.ClickException(
            f"{shlex.join(command)} exited with status {result.exit_status}:\n{result.stdout}{result.stderr}"
        )
    return result


def run_gxg(
    *arguments: object, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> CommandResult:
    """Run the gxg command line in a child process; see `run_command`."""
    return run_command(*GXG_COMMAND, *arguments, cwd=cwd, env=env)


@contextmanager
def run_in_background(*arguments: object, cwd: Path) -> Iterator[None]:
    """Run a command until the context exits."""
    with subprocess.Popen(list(map(str, arguments)), cwd=cwd, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def parse_labeled_number(text: str, label: str) -> float:
    """Return the number after the first occurrence of `label` in `text`, as in "Anchors: 1,234"."""
    match = re.search(rf"{re.escape(label)}\s*([-\d.,e]+)", text)
    if match is None:
        raise click.ClickException(f"No number follows {label!r} in this output:\n{text}")
    return float(match[1].replace(",", ""))


def compute_pair_rate(result: CommandResult) -> float:
    """Return the pairs tested per second by a run of `gxg limepi pairs`."""
    return parse_labeled_number(result.stderr, "Pairs in the search:") / result.wall_seconds
