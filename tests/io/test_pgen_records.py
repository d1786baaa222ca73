"""The decoder of dense .pgen dosage records, against pgenlib."""

import dataclasses
import shutil
import subprocess

import numpy as np
import pytest

from gxg_cli.errors import GxgError
from gxg_cli.io.fileset import open_plink_fileset
from gxg_cli.io.pgen_records import read_dense_dosages
from gxg_cli.runtime.resources import Resources
from tests.helpers.genotype_writers import format_vcf, write_dosage_pgen
from tests.helpers.input_files import InputFixture


def assert_equal_to_pgenlib(prefix, rng):
    """Return the types of the records that were decoded without pgenlib."""
    file = open_plink_fileset("`pfile`", str(prefix), Resources()).genotypes
    indices = np.concatenate([np.arange(file.variant_count), rng.integers(0, file.variant_count, 50)])
    for sample_indices in (None, np.arange(0, file.sample_count, 3, dtype=np.uint32)):
        subset = dataclasses.replace(file, sample_indices=sample_indices)
        expected = dataclasses.replace(subset, record_index=None).read_dosages(indices)
        assert np.array_equal(subset.read_dosages(indices), expected)
    output = np.empty((len(indices), file.sample_count), np.float32)
    is_decoded = read_dense_dosages(file.path, file.record_index, indices, file.sample_count, None, output)
    return set(file.record_index.types[indices[is_decoded]].tolist())


@pytest.mark.parametrize("sample_count", [37, 64, 301])
def test_records_of_any_density_equal_pgenlib(tmp_path, sample_count):
    files = InputFixture(tmp_path)
    rng, shape = files.rng, (60, sample_count)
    calls = files.draw_calls(*shape) * (np.arange(60) % 5 > 0)[:, None]
    has_dosage = rng.random(shape) < np.resize([0, 0.02, 0.3, 0.9, 1, 1, 0.5], 60)[:, None]
    prefix = write_dosage_pgen(files, np.where(has_dosage, rng.uniform(0, 2, shape), calls))
    assert assert_equal_to_pgenlib(prefix, rng) == {0x40, 0x60}


@pytest.mark.skipif(not shutil.which("plink2"), reason="pgenlib cannot write phases with dosages")
def test_phased_records_equal_pgenlib(tmp_path):
    rng = np.random.default_rng(0)
    cells = ["0|0:0", "0|1:1", "1|0:0.95", "1|1:1.7", "0|0:0.05", "./.:.", "0/1:1.02"]
    rows = [rng.choice(cells[: 6 + index % 2], 99) for index in range(40)]
    (tmp_path / "p.vcf").write_text(format_vcf("GT:DS", rows))
    command = [
        "plink2",
        "--vcf",
        "p.vcf",
        "dosage=DS",
        "--make-pgen",
        "--threads",
        "1",
        "--memory",
        "1024",
        "--out",
        "p",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert 0x70 in assert_equal_to_pgenlib(tmp_path / "p", rng)


@pytest.mark.parametrize("kept_bytes", [25, -1, -200])
def test_truncated_file_raises(tmp_path, kept_bytes):
    files = InputFixture(tmp_path)
    prefix = write_dosage_pgen(files, files.rng.uniform(0, 2, (12, 41)))
    files.write_file("p.pgen", (tmp_path / "p.pgen").read_bytes()[:kept_bytes])
    with pytest.raises(GxgError, match="Copy the whole fileset again"):
        open_plink_fileset("`pfile`", prefix, Resources())
