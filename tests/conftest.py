import os
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import gxg_cli.cli.main  # noqa: F401  Keeps BLAS single-threaded, as in a real run.

# isort: split
import polars as pl
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def gxg():
    """Run the command line in a subprocess, and assert that it exits with `status`."""

    def run_process(*arguments, status=0, stdin=None, cwd=None, env=None):
        process = subprocess.run(
            [sys.executable, "-m", "gxg_cli", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=cwd,
            env={**os.environ, **(env or {})},
        )
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == status, process.stderr
        return process

    return run_process


@pytest.fixture(scope="session")
def read_table():
    """Parse a result table from its path or its text."""

    def parse_table(source):
        data = source if isinstance(source, Path) else BytesIO(source.encode())
        table = pl.read_csv(data, separator="\t", null_values="NA", infer_schema_length=None, quote_char=None)
        return table.rename({table.columns[0]: table.columns[0].removeprefix("#")})

    return parse_table


@pytest.fixture(scope="session")
def public_data():
    """The directory of public cohorts, which is not part of the project."""
    directory = Path(os.environ.get("GXG_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("needs the public cohorts")
    return directory
