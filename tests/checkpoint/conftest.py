import shutil
import subprocess
import sys
from contextlib import chdir

import numpy as np
import pytest

from gxg_cli.pairs import scan
from tests.helpers.cli import invoke_cli

SAMPLE_COUNT, VARIANT_COUNT, SIBLING_COUNT = 320, 17_000, 4  # Three blocks of the screen, in relatives.
INPUTS = ["--bfile", "d", "--pheno", "d.pheno", "--covar", "d.covar"]

# Runs gxg, and sends itself a signal at the start of the Nth block of a job class.
SIGNAL_SCRIPT = """
import itertools, os, pkgutil, sys, time
from gxg_cli.cli.main import gxg
from gxg_cli.pairs import scan
scan.MIN_PREFILTERED_TILE_WORK = scan.MIN_EXACT_TILE_WORK
job_class, block_number, signal_number = pkgutil.resolve_name(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
run_block, counter = job_class.run_block, itertools.count(1)
def signal_or_run_block(self, block):
    if next(counter) == block_number:
        time.sleep(0.3)
        os.kill(os.getpid(), signal_number)
        time.sleep(0.3)
    return run_block(self, block)
job_class.run_block = signal_or_run_block
gxg(sys.argv[4:])
"""


def write_inputs(directory):
    rng = np.random.default_rng(6)
    parents = rng.random((4, VARIANT_COUNT, SAMPLE_COUNT // SIBLING_COUNT)) < rng.uniform(
        0.2, 0.5, (VARIANT_COUNT, 1)
    )
    parents = parents.repeat(SIBLING_COUNT, axis=2)
    calls = sum(
        np.where(rng.random((VARIANT_COUNT, SAMPLE_COUNT)) < 0.5, *parents[side : side + 2]) * 1
        for side in (0, 2)
    )
    centered = calls - calls.mean(axis=1, keepdims=True)
    age = rng.normal(size=SAMPLE_COUNT)
    polygenic = rng.normal(size=VARIANT_COUNT) @ centered / np.sqrt(0.45 * VARIANT_COUNT)
    trait = polygenic + 0.3 * age + 1.5 * calls[10] * calls[9000] + rng.normal(size=SAMPLE_COUNT)
    codes = np.where(rng.random(calls.shape) < 0.01, 1, np.array([3, 2, 0])[calls])
    packed = (codes.reshape(VARIANT_COUNT, -1, 4) << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8)
    (directory / "d.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    texts = {
        "d.bim": [
            f"{1 + index // 1000} s{index} 0 {1 + index % 1000 * 100_000} A G"
            for index in range(VARIANT_COUNT)
        ],
        "d.fam": [f"f i{sample} 0 0 0 -9" for sample in range(SAMPLE_COUNT)],
        "d.pheno": ["FID IID Y ILL"]
        + [f"f i{index} {y:.4f} {'NA' if index < 5 else 1 + (y > 1)}" for index, y in enumerate(trait)],
        "d.covar": ["FID IID AGE"] + [f"f i{index} {value:.3f}" for index, value in enumerate(age)],
        "few": [f"s{index}" for index in (*range(0, 1200, 10), *range(8000, 9500, 10))],
    }
    for name, lines in texts.items():
        (directory / name).write_text("\n".join(lines) + "\n")


@pytest.fixture(autouse=True)
def use_small_tiles(monkeypatch):
    """Divide the small searches of these tests into many blocks."""
    monkeypatch.setattr(scan, "MIN_PREFILTERED_TILE_WORK", scan.MIN_EXACT_TILE_WORK)


@pytest.fixture(scope="session")
def search_arguments():
    """A two-stage search with a mixed model, a covariate, missing calls and thousands of rows."""
    model = ["--pheno-name", "Y", "--background", "polygenic"]
    return ["limepi", "pairs", *INPUTS, *model, "--top", "60", "--max-p", "0.003"]


@pytest.fixture(scope="session")
def small_run_arguments():
    """The inputs of a quick run, on 270 SNPs."""
    return [*INPUTS, "--pheno-name", "Y", "--extract", "few", "--background", "none"]


@pytest.fixture(scope="session")
def input_directory(tmp_path_factory, search_arguments):
    """The inputs, and the tables of one plain run of `search_arguments` under the prefix `one`."""
    directory = tmp_path_factory.mktemp("study")
    write_inputs(directory)
    with chdir(directory):
        stderr = invoke_cli(*search_arguments, "--out", "one").stderr
    assert "Best finding: s10 x s9000" in stderr
    assert (directory / "one.pairs.tsv").read_text().count("\n") > 1000
    return directory


@pytest.fixture
def working_directory(input_directory, tmp_path, monkeypatch):
    """The working directory: a copy of `input_directory`."""
    directory = shutil.copytree(input_directory, tmp_path / "work")
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture(scope="session")
def run_cli():
    """Run gxg in this process, and return its standard error."""
    return lambda *arguments, **options: invoke_cli(*arguments, **options).stderr


@pytest.fixture
def run_until_signal(working_directory):
    """Run gxg on one thread until it gets `signal` at a block. Return its status and standard error."""

    def run_process(job_class, block, signal, *arguments):
        command = [
            sys.executable,
            "-c",
            SIGNAL_SCRIPT,
            f"{job_class.__module__}:{job_class.__name__}",
            block,
            int(signal),
            *arguments,
            "--threads",
            1,
        ]
        process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        assert "Traceback" not in process.stderr, process.stderr
        return process.returncode, process.stderr

    return run_process


@pytest.fixture
def assert_same_tables(working_directory):
    """Assert that two prefixes have the same tables, byte for byte."""

    def compare_tables(prefix, expected="one"):
        tables = sorted(
            path.name.removeprefix(expected) for path in working_directory.glob(f"{expected}.*tsv*")
        )
        assert tables
        assert (
            sorted(path.name.removeprefix(prefix) for path in working_directory.glob(f"{prefix}.*tsv*"))
            == tables
        )
        for name in tables:
            assert (working_directory / f"{prefix}{name}").read_bytes() == (
                working_directory / f"{expected}{name}"
            ).read_bytes(), name

    return compare_tables
