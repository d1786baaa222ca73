"""VCF and BCF input, and the life cycle of its decoded copy."""

import errno
import gc
import gzip
import os
import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import cyvcf2
import numpy as np
import pytest

from gxg_cli.errors import GxgError
from gxg_cli.io import vcf_file
from gxg_cli.io.shared_temp_file import SharedTempFile
from gxg_cli.runtime.resources import Resources
from tests.helpers.genotype_writers import (
    VCF_HEADER,
    format_ds_vcf,
    format_gt_vcf,
    format_vcf,
    write_dosage_pgen,
)
from tests.helpers.genotypes import draw_dosages
from tests.helpers.input_files import InputFixture

ENCODINGS = ["plain", "gzip", "wz", "wb", "wbu"]


@pytest.fixture
def input_files(tmp_path):
    return InputFixture(tmp_path)


def write_vcf(directory, text, encoding="plain", name="input"):
    """Write `text` as it is, with gzip, or in one of htslib's modes: bgzip, BCF or uncompressed BCF."""
    path = directory / name
    path.write_bytes(gzip.compress(text.encode()) if encoding == "gzip" else text.encode())
    if encoding.startswith("w"):
        reader = cyvcf2.VCF(str(path))
        writer = cyvcf2.Writer(str(path := directory / f"{name}.{encoding}"), reader, mode=encoding)
        for record in reader:
            writer.write_record(record)
        writer.close()
    return path


def open_vcf(path):
    return vcf_file.open_vcfs([path], Resources(), path.parent)[0]


def list_decoded_files(directory):
    gc.collect()
    return list(directory.glob(".gxg-*"))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_hard_calls_equal_bed(input_files, tmp_path, encoding):
    options = {
        "pheno": input_files.write_table(Y=input_files.trait),
        "remove": input_files.write_file("remove", "s3\n"),
    }
    path = write_vcf(tmp_path, format_gt_vcf(input_files.calls), encoding)
    cohort, expected = (
        input_files.load_cohort(vcf=path, temp_dir=tmp_path, **options),
        input_files.load_cohort(**options),
    )
    assert not cohort.genotypes.has_dosages
    assert cohort.variants.labels.equals(expected.variants.labels)
    assert np.array_equal(input_files.read_calls(cohort), input_files.read_calls(expected))
    assert np.array_equal(cohort.trait, expected.trait)


def test_several_files_equal_pgen_in_any_order_and_after_pickling(input_files, tmp_path):
    dosages = draw_dosages(input_files.rng, input_files.calls)
    dosages[[1, 2, 7, 8, 9, 10, 11]] = input_files.calls[[1, 2, 7, 8, 9, 10, 11]]
    paths = [
        write_vcf(tmp_path, format_ds_vcf(dosages[:7]), name="first"),
        write_vcf(tmp_path, format_gt_vcf(input_files.calls[7:], [2] * 5), name="second"),
    ]
    _, _, genotypes = input_files.load_genotypes(thread_count=2, vcf=paths, temp_dir=tmp_path)
    _, _, expected = input_files.load_genotypes(pfile=write_dosage_pgen(input_files, dosages))
    copy = pickle.loads(pickle.dumps(genotypes))
    requests = [input_files.rng.integers(0, 12, size) for size in range(40)]
    with ThreadPoolExecutor(3) as pool:
        for indices, actual in zip(requests, pool.map(copy.read_dosages, requests), strict=True):
            assert actual.dtype == np.float32 and actual.flags.c_contiguous
            assert np.array_equal(actual, expected.read_dosages(indices))
            assert np.array_equal(copy.read_hard_calls(indices), expected.read_hard_calls(indices))


@pytest.mark.parametrize(
    ("format_field", "cells", "chromosome", "expected"),
    [
        (
            "GT:DS:GP",
            ["0/0:0.25:0,0,1", "0/0:.:0,0.5,0.5", "1/1", "./.:1.25", "./."],
            1,
            [0.25, 1.5, 2, 1.25, -9],
        ),
        ("GT", ["0", "1", "0/1", "./1", "."], "X", [0, 2, 1, -9, -9]),
        ("GT:DS", ["0:0.25", "1:1", "0/1:0.75", ".:0.5"], "chrX", [0.5, 2, 0.75, 1]),
        ("GT:DS", ["0/0:0.25", ".:1.5"], 1, [0.25, 1.5]),
        ("GP", ["0.75,0.25", "0,0.5,0.5", "0,0,0", ".", "0.49,0,0.49"], "X", [0.5, 1.5, -9, -9, 1]),
        ("GP", ["0,99,99", "99,3.0103,3.0103"], 1, [0, 1.5]),
        ("DS", ["2.001", "0"], 1, [2, 0]),
    ],
)
def test_record_dosages(tmp_path, format_field, cells, chromosome, expected):
    fileset = open_vcf(write_vcf(tmp_path, format_vcf(format_field, [cells], [chromosome])))
    assert fileset.genotypes.read_dosages(np.array([0])).tolist() == [expected]


@pytest.mark.parametrize(
    ("format_field", "cells", "expected"),
    [
        ("GT", ["2/2", "1/2", "0/1", "2", "./."], [0, 1, 2, 0, -9]),
        ("GT:DS", ["2/2:2", "1/2:2", "0/1:1", "2:1", "./."], [0, 1, 2, 0, -9]),
        ("DS", ["0,1.75", "1,1", "0.5,0", "0,2", "."], [0.25, 1, 2, 0, -9]),
        ("GP", ["0,0,0,0.25,0,0.75", "0,0,0,0,1,0", "0,1,0,0,0,0", "0,0,1", "."], [0.25, 1, 2, 0, -9]),
    ],
)
def test_multiallelic_site_is_major_allele_against_the_rest(
    input_files, tmp_path, format_field, cells, expected
):
    path = write_vcf(tmp_path, format_vcf(format_field, [cells], alt="A,T"))
    _, variants, genotypes = input_files.load_genotypes(vcf=path, temp_dir=tmp_path)
    assert variants.labels.select("A1", "A2").row(0) == ("G,A", "T")
    assert genotypes.read_dosages(np.array([0])).tolist() == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (format_vcf("GT", [["0/0/1", "0/1"]]), "1:100 has a genotype of ploidy above 2"),
        (format_vcf("GT", [["0/2", "0/1"]]), "ALT does not list"),
        (format_vcf("DS", [["2.5", "0"]]), "above the sample's ploidy"),
        (format_vcf("GT:DS", [["1:2", "0:0"]]), "above the sample's ploidy"),
        (format_vcf("DS", [["0.5,0.5", "0,0"]]), "2 DS values"),
        (format_vcf("GP", [["1,0,0,0", "1,0,0"]]), "neither 2"),
        (format_vcf("GP", [["1,1,1", "1,0,0"]]), "do not sum to 1"),
        (format_vcf("AD", [["3,4", "1,0"]]), "no GT field"),
        (format_vcf("DS", [["0.5", "1"]]).replace("Float", "String"), "does not declare as Float"),
        (format_vcf("DS", [["0.5", "1", "2", "2"]] * 60, ["X"] * 60), "2 samples have no DS above 1"),
        (format_vcf("GT", [["0/0", "0/1"], ["0/0"]]), "record 2 is truncated or malformed"),
        (format_vcf("GT", [["0/0", "0/1"]]).replace("s1", "s0"), "names each sample once"),
        (format_vcf("GT", [["0/0"]]).rsplit("\n", 2)[0] + "\n", "lists no SNPs"),
        (VCF_HEADER + "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n", "no sample columns"),
        ("FID IID\n", "no valid VCF or BCF header"),
        ("", "no valid VCF or BCF header"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_invalid_file_raises_and_leaves_no_copy(tmp_path, text, expected):
    with pytest.raises(GxgError, match=re.escape(expected)):
        open_vcf(write_vcf(tmp_path, text))
    assert not list_decoded_files(tmp_path)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("removed_bytes", [2, 28, 500])
def test_truncated_file_raises(input_files, tmp_path, encoding, removed_bytes):
    path = write_vcf(tmp_path, format_ds_vcf(draw_dosages(input_files.rng, input_files.calls)), encoding)
    path.write_bytes(path.read_bytes()[:-removed_bytes])
    with pytest.raises(GxgError, match="truncated"):
        open_vcf(path)


def test_undeclared_dosages_are_ignored_with_warning(input_files, tmp_path):
    text = format_vcf("GT:DS", [["0/0:0.25", "0/1:0.75"]], header="##fileformat=VCFv4.2\n")
    assert not input_files.load_genotypes(vcf=write_vcf(tmp_path, text), temp_dir=tmp_path)[2].has_dosages
    assert input_files.summary.has_warning("undeclared_vcf_field")


def test_digest_does_not_depend_on_locations(input_files, tmp_path):
    path, directory = write_vcf(tmp_path, format_gt_vcf(input_files.calls)), tmp_path / "other"
    directory.mkdir()
    first = input_files.load_genotypes(vcf=path, temp_dir=tmp_path)[2]
    second = input_files.load_genotypes(vcf=shutil.copy(path, directory), temp_dir=directory)[2]
    assert first.compute_digest() == second.compute_digest()
    assert second.paths == list_decoded_files(directory)


def test_concurrent_users_share_one_copy_and_the_last_deletes_it(tmp_path):
    writes = []

    def create_file(_):
        return SharedTempFile.create_file(
            tmp_path, "key", lambda output: writes.append(output.write(b"content"))
        )

    with ThreadPoolExecutor(4) as pool:
        files = list(pool.map(create_file, range(4)))
    assert writes == [7]
    del files[1:]
    assert list_decoded_files(tmp_path) == [files[0].path]
    files.clear()
    assert not list_decoded_files(tmp_path)


def test_files_of_killed_runs_are_rewritten_or_deleted(tmp_path):
    in_use = SharedTempFile.create_file(tmp_path, "used", lambda output: output.write(b"x"))
    for key in ("key", "other"):
        in_use.path.with_name(in_use.path.name.replace("used", key)).write_bytes(b"incomplete" * 5)
    file = SharedTempFile.create_file(tmp_path, "key", lambda output: output.write(b"content"))
    assert os.pread(file.descriptor, file.content_size, 0) == b"content"
    assert sorted(list_decoded_files(tmp_path)) == [file.path, in_use.path]


def test_full_disk_names_temp_dir(input_files, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(vcf_file, "write_record", raise_disk_full)
    with pytest.raises(GxgError, match=r"No space left.*`temp_dir`"):
        open_vcf(write_vcf(tmp_path, format_gt_vcf(input_files.calls)))
    assert not list_decoded_files(tmp_path)
