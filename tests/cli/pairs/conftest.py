from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from tests.helpers.cli import invoke_cli
from tests.helpers.genotypes import draw_genotypes
from tests.helpers.input_files import InputFixture


@dataclass(frozen=True)
class TableResult:
    stdout: str
    stderr: str
    table: pl.DataFrame | None

    @property
    def log_fields(self):
        return dict(line.split(": ", 1) for line in self.stderr.splitlines() if ": " in line)

    @property
    def id_pairs(self):
        return self.table.select("ID1", "ID2").rows()

    @property
    def first_row(self):
        return self.table.row(0, named=True)


@pytest.fixture(scope="session")
def run_limepi(read_table):
    """Run a `gxg limepi` command in this process, and parse the table that it prints."""

    def run_command(*arguments, **options):
        result = invoke_cli("limepi", *arguments, **options)
        return TableResult(result.stdout, result.stderr, read_table(result.stdout) if result.stdout else None)

    return run_command


@pytest.fixture
def input_files(tmp_path):
    return InputFixture(tmp_path)


@dataclass(frozen=True)
class Fileset:
    """Four chromosomes of ten SNPs, 600 kb apart, in which rs3 and rs25 interact."""

    prefix: str
    calls: np.ndarray  # Of allele A, which is the minor one except at rs25 and rs30.
    trait: np.ndarray
    chrom: list[int]
    pos: list[int]


@pytest.fixture(scope="session")
def fileset(tmp_path_factory):
    rng = np.random.default_rng(1)
    calls = draw_genotypes(rng, 40, 600, frequency_range=(0.2, 0.4))
    trait = (rng.normal(size=600) + 1.2 * calls[3] * calls[25]).round(5)
    calls[[25, 30]] = 2 - calls[[25, 30]]
    calls[rng.random(calls.shape) < 0.02] = -9
    chrom, pos = [1 + index // 10 for index in range(40)], [600_000 * (1 + index % 10) for index in range(40)]
    files = InputFixture(tmp_path_factory.mktemp("fileset"))
    return Fileset(
        files.write_fileset("fileset", calls, trait=trait, chrom=chrom, pos=pos), calls, trait, chrom, pos
    )


@pytest.fixture(scope="session")
def run_pairs(run_limepi, fileset):
    """Run `gxg limepi pairs` on `fileset`."""
    return lambda *flags, **options: run_limepi("pairs", "--bfile", fileset.prefix, *flags, **options)
