"""The commands on VCF and BGEN input."""

import gc

import pytest

from tests.helpers.cli import invoke_cli
from tests.helpers.genotype_writers import compute_probabilities, format_gt_vcf, write_bgen
from tests.helpers.input_files import InputFixture, make_sample_ids

SAMPLE_COUNT = 120


@pytest.fixture
def input_files(tmp_path):
    files = InputFixture(tmp_path)
    files.calls = files.draw_calls(12, SAMPLE_COUNT)
    files.write_fileset()
    files.write_table("trait.txt", make_sample_ids(SAMPLE_COUNT), Y=files.rng.normal(size=SAMPLE_COUNT))
    files.write_file("d.vcf", format_gt_vcf(files.calls))
    return files


def scan_pairs(directory, *flags):
    common_flags = ["--pheno", "trait.txt", "--all", "--gap", 0, "--max-p", 1, "--threads", 1]
    invoke_cli("limepi", "pairs", *common_flags, *flags, cwd=directory)


def test_hard_calls_give_same_bytes_from_bed_vcf_and_bgen(input_files, tmp_path):
    write_bgen(tmp_path / "d.bgen", compute_probabilities(input_files.calls))
    for name, value in (("bfile", "d"), ("vcf", "d.vcf"), ("bgen", "d.bgen")):
        scan_pairs(tmp_path, f"--{name}", value, "--out", name)
    expected = (tmp_path / "bfile.pairs.tsv").read_bytes()
    assert expected.count(b"\n") > 30
    assert (tmp_path / "vcf.pairs.tsv").read_bytes() == (tmp_path / "bgen.pairs.tsv").read_bytes() == expected


def test_vcf_shards_with_different_temp_directories_merge(input_files, tmp_path):
    scan_pairs(tmp_path, "--vcf", "d.vcf", "--out", "single")
    for number in (1, 2):
        (tmp_path / f"temp{number}").mkdir()
        scan_pairs(
            tmp_path,
            "--vcf",
            "d.vcf",
            "--parallel",
            number,
            2,
            "--temp-dir",
            f"temp{number}",
            "--out",
            "sharded",
        )
    gc.collect()
    for number in (1, 2):
        (tmp_path / f"temp{number}").rmdir()  # Fails unless the decoded copy was deleted.
    invoke_cli("merge", "sharded", cwd=tmp_path)
    assert (tmp_path / "sharded.pairs.tsv").read_bytes() == (tmp_path / "single.pairs.tsv").read_bytes()
