"""Running the command line in the test's own process."""

import contextlib
import signal
from dataclasses import dataclass

from click.testing import CliRunner

from gxg_cli.cli.main import gxg


@dataclass(frozen=True)
class CliResult:
    stdout: str
    stderr: str


def invoke_cli(*arguments, status=0, stdin=None, cwd=".", env=None):
    """Run `gxg` with `arguments`, and assert that it exits with `status`."""
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        with contextlib.chdir(cwd):
            result = CliRunner().invoke(
                gxg, list(map(str, arguments)), input=stdin, env=env, catch_exceptions=False, prog_name="gxg"
            )
    finally:
        signal.signal(signal.SIGTERM, sigterm_handler)
    assert result.exit_code == status, result.stderr
    return CliResult(result.stdout, result.stderr)
