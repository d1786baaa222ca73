"""PLINK 1 and PLINK 2 filesets."""

import dataclasses
import gzip
import pickle
import re
from compression import zstd
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gxg_cli.io import fileset
from gxg_cli.io import text as text_module
from gxg_cli.loading import genotype_counts
from gxg_cli.runtime.resources import Resources
from tests.helpers.genotype_writers import open_pgen_writer, write_dosage_pgen
from tests.helpers.genotypes import draw_dosages


def rewrite_file(input_files, name, transform):
    input_files.write_file(name, transform((input_files.directory / name).read_text()))


def test_calls_count_minor_allele_or_column_five_on_tie(input_files):
    calls = np.array([[0] * 30 + [1] * 10 + [2], [2] * 30 + [1] * 10 + [-9], [0] * 20 + [2] * 20 + [1]])
    input_files.write_fileset(calls=calls)
    cohort = input_files.load_cohort()
    assert np.array_equal(input_files.read_calls(cohort), [calls[0], [0] * 30 + [1] * 10 + [-9], calls[2]])
    assert cohort.variants.labels.rows() == [
        ("1", 100, "rs0", "A", "G", 12 / 82),
        ("1", 200, "rs1", "G", "A", 10 / 80),
        ("1", 300, "rs2", "A", "G", 0.5),
    ]
    assert cohort.variants.genotype_counts.tolist() == [[30, 10, 1], [30, 10, 0], [20, 1, 20]]


@given(data=st.data(), shape=st.tuples(st.integers(1, 9), st.integers(1, 70)))
def test_bed_round_trip_and_counts(shared_input_files, data, shape):
    calls = data.draw(arrays(np.int8, shape, elements=st.sampled_from([0, 1, 2, -9]), fill=st.nothing()))
    samples = np.array(sorted(data.draw(st.sets(st.integers(0, shape[1] - 1), min_size=1))), np.uint32)
    variant_indices = np.array(sorted(data.draw(st.sets(st.integers(0, shape[0] - 1), min_size=1))))
    complete_file = fileset.open_plink_fileset(
        "`bfile`", shared_input_files.write_fileset("any", calls), Resources()
    ).genotypes
    file = dataclasses.replace(complete_file, sample_indices=samples)
    expected = calls[variant_indices][:, samples]
    assert np.array_equal(file.read_hard_calls(variant_indices), expected)
    assert np.array_equal(
        file.count_genotypes(variant_indices).T, [(expected == copies).sum(axis=1) for copies in range(3)]
    )


def test_concurrent_unordered_reads_after_pickling(input_files, monkeypatch):
    monkeypatch.setattr(genotype_counts, "BLOCK_BYTES", 100)
    monkeypatch.chdir(input_files.directory)
    calls = input_files.draw_calls(300)
    input_files.write_fileset(calls=calls)
    cohort = input_files.load_cohort(
        thread_count=3, bfile=("d",), remove=input_files.write_file("remove", "s3\n")
    )
    expected = input_files.orient_to_minor_allele(np.delete(calls, 3, axis=1))
    assert np.array_equal(
        cohort.variants.genotype_counts.T, [(expected == copies).sum(axis=1) for copies in range(3)]
    )
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(cohort.genotypes))
    requests = [input_files.rng.integers(0, 300, size) for size in range(0, 2000, 10)]
    with ThreadPoolExecutor(4) as pool:
        for variant_indices, actual in zip(requests, pool.map(copy.read_hard_calls, requests), strict=True):
            assert actual.dtype == np.int8 and actual.flags.c_contiguous
            assert np.array_equal(actual, expected[variant_indices])


@pytest.mark.parametrize("prefix", ["a.v1.2", "a.v1.2.bed", "a.v1.2.fam", "a.v1.2."])
def test_prefix_may_include_file_suffix(input_files, prefix):
    input_files.write_fileset("a.v1.2", input_files.calls[:3])
    assert len(input_files.load_cohort(bfile=(str(input_files.directory / prefix),)).variants) == 3


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("d.fam", lambda text: text.replace(" ", "\t")),
        ("d.fam", lambda text: text.replace("\n", " 7 NA x\r\n")),
        ("d.fam", lambda text: "FID IID PAT MAT SEX PHENO\n" + text),
        ("d.bim", lambda text: "\ufeff" + text.replace("\t", "  ").replace("\n", " \r\n\r\n")),
        ("d.bim", lambda text: text.replace("\t0\t", "\t")),
        ("d.bim", lambda text: text.replace("\t1000\t", "\t1e+03\t").rstrip()),
        ("d.bim", lambda text: "".join("chr" + line for line in text.splitlines(keepends=True))),
        ("d.bim", lambda text: text.replace("\n", "\t0.25\n")),
        ("d.bim", lambda text: gzip.compress(text.encode())),
    ],
)
def test_fam_and_bim_dialects_give_same_cohort(input_files, monkeypatch, name, transform):
    expected = input_files.load_cohort()
    monkeypatch.setattr(text_module, "BLOCK_CHARACTER_COUNT", 50)
    rewrite_file(input_files, name, transform)
    cohort = input_files.load_cohort()
    assert cohort.variants.labels.equals(expected.variants.labels)
    assert cohort.sample_ids == input_files.sample_ids
    assert np.array_equal(cohort.trait, input_files.trait)


def test_fam_trait_column_is_ignored_with_pheno(input_files):
    input_files.write_fileset(trait=[f"colour{index}" for index in range(41)])
    assert np.array_equal(
        input_files.load_cohort(pheno=input_files.write_table(Y=input_files.trait)).trait, input_files.trait
    )


@pytest.mark.parametrize(
    ("name", "transform", "expected"),
    [
        ("d.bed", lambda data: data[:-1], "has 134 bytes.*need 135"),
        ("d.bed", lambda data: b"\x1f\x8b" + data[2:], "135 bytes start with '1f 8b 01'.*'6c 1b 01'"),
        ("d.bed", lambda data: b"", "0 bytes"),
        ("d.bim", lambda data: data.replace(b"rs", b"rs "), "line 1: found 7 columns"),
        ("d.bim", lambda data: data.split(b"\n", 1)[1], "has 135 bytes.*11 SNPs.*need 124"),
        ("d.bim", lambda data: data.replace(b"rs2\t", b"rs 2\t"), "line 3: found 7 columns"),
        ("d.bim", lambda data: data[:-3], "line 12: found 5 columns"),
        ("d.bim", lambda data: data.replace(b"\t300\t", b"\tNA\t"), "line 3: the position 'NA'"),
        ("d.bim", lambda data: b"", "lists no SNPs"),
        ("d.fam", lambda data: data.split(b"\n", 1)[1], "has 135 bytes.*40 samples.*need 123"),
        ("d.fam", lambda data: data.replace(b"s2 0 0", b"s2 0"), "line 3: found 5 columns"),
    ],
)
def test_corrupt_fileset_raises(input_files, name, transform, expected):
    input_files.write_file(name, transform((input_files.directory / name).read_bytes()))
    assert re.search(expected, input_files.get_error_message())


def test_missing_fam_line_is_detected_from_bed_padding(input_files):
    input_files.write_fileset(calls=input_files.draw_calls(12, sample_count=43))
    rewrite_file(input_files, "d.fam", lambda text: text.split("\n", 1)[1])
    assert "holds calls for more" in input_files.get_error_message()


def test_error_names_missing_file(input_files):
    assert "use `bfile`" in input_files.get_error_message(pfile=(str(input_files.directory / "d"),))
    (input_files.directory / "d.bim").unlink()
    assert "d.bim does not exist" in input_files.get_error_message()
    assert "`bfile` PREFIX" in input_files.get_error_message(bfile=())


def test_filesets_with_different_sample_orders_are_merged(input_files):
    order = input_files.rng.permutation(np.arange(1, 41))
    first = input_files.write_fileset("c1", input_files.calls[:5])
    second = input_files.write_fileset(
        "c2", input_files.calls[5:, order], ids=[input_files.sample_ids[i] for i in order], chrom=[2] * 7
    )
    cohort = input_files.load_cohort(bfile=(first, second))
    assert cohort.sample_ids == input_files.sample_ids[1:]
    assert cohort.variants.labels["CHROM"].to_list() == ["1"] * 5 + ["2"] * 7
    requests = np.array([11, 0, 5, 4, 11])
    assert np.array_equal(
        cohort.genotypes.read_hard_calls(requests),
        input_files.orient_to_minor_allele(input_files.calls[requests, 1:]),
    )
    assert "twice" in input_files.get_error_message(bfile=(first, first + ".bed"))
    others = input_files.write_fileset("batch", ids=[("x", f"t{index}") for index in range(41)])
    assert "no sample in common" in input_files.get_error_message(bfile=(first, others))


def test_pgen_equals_bed(input_files):
    with open_pgen_writer(input_files, ["A"] * 12) as writer:
        writer.append_biallelic_batch(input_files.calls)
    cohort, from_bed = (
        input_files.load_cohort(pfile=(str(input_files.directory / "p"),)),
        input_files.load_cohort(),
    )
    assert cohort.trait_name == "BMI"
    assert cohort.variants.labels.equals(from_bed.variants.labels)
    assert np.array_equal(
        input_files.read_calls(cohort), input_files.orient_to_minor_allele(input_files.calls)
    )
    input_files.write_file("p.pgen", (input_files.directory / "p.pgen").read_bytes()[:-3])
    assert "cannot be read" in input_files.get_error_message(pfile=(str(input_files.directory / "p"),))
    rewrite_file(input_files, "p.psam", lambda text: text + "extra\tNA\t1\n")
    assert "41 samples, but" in input_files.get_error_message(pfile=(str(input_files.directory / "p"),))


def test_multiallelic_site_is_major_allele_against_the_rest(input_files):
    frequencies = [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8], [0.27, 0.46, 0.27], [0.6, 0.4, 0]]
    sites = [
        input_files.rng.permutation(np.repeat([0, 1, 2], np.multiply(site_frequencies, 100).astype(int)))[:82]
        for site_frequencies in frequencies
    ]
    sites[2] = input_files.rng.permutation(np.repeat([0, 1, 2], [22, 38, 22]))
    with open_pgen_writer(input_files, ["A,T", "A,T", "A,T", "A"], allele_ct_limit=3) as writer:
        for alleles, count in zip(sites, [3, 3, 3, 2], strict=True):
            writer.append_alleles(alleles.astype(np.int32), allele_ct=count)
    cohort = input_files.load_cohort(pfile=(str(input_files.directory / "p"),))
    assert cohort.variants.labels.select("A1", "A2").rows() == [
        ("A,T", "G"),
        ("G,A", "T"),
        ("A", "G,T"),
        ("A", "G"),
    ]
    expected = np.reshape([sites[0] != 0, sites[1] != 2, sites[2] == 1, sites[3] == 1], (4, 41, 2)).sum(
        axis=2
    )
    assert np.array_equal(input_files.read_calls(cohort), expected)
    assert np.array_equal(cohort.variants.genotype_counts[:, 1], (expected == 1).sum(axis=1))
    assert input_files.summary["multiallelic_site_count"] == 3


def test_zstd_compressed_pvar(input_files):
    with open_pgen_writer(input_files, ["A"] * 12) as writer:
        writer.append_biallelic_batch(input_files.calls)
    text = (input_files.directory / "p.pvar").read_bytes()
    (input_files.directory / "p.pvar").unlink()
    frame = zstd.compress(text)
    input_files.write_file("p.pvar.zst", frame)
    assert input_files.load_cohort(pfile=(str(input_files.directory / "p"),)).variants.labels.equals(
        input_files.load_cohort().variants.labels
    )
    input_files.write_file("p.pvar.zst", frame[:-20])
    assert "truncated" in input_files.get_error_message(pfile=(str(input_files.directory / "p"),))


@pytest.mark.parametrize("variant_count", [11, 12])
def test_sample_major_bed_equals_variant_major(input_files, monkeypatch, variant_count):
    monkeypatch.setattr(fileset, "TRANSPOSE_BATCH_BYTES", 100)
    calls = input_files.calls[:variant_count]
    input_files.write_fileset("transposed", calls.T)
    input_files.write_fileset(calls=calls)
    input_files.write_file(
        "d.bed", b"\x6c\x1b\x00" + (input_files.directory / "transposed.bed").read_bytes()[3:]
    )
    cohort = input_files.load_cohort(temp_dir=input_files.directory)
    assert np.array_equal(input_files.read_calls(cohort), input_files.orient_to_minor_allele(calls))


def test_pgen_with_external_index(input_files):
    dosages = draw_dosages(input_files.rng, input_files.calls)
    prefix = write_dosage_pgen(input_files, dosages)
    expected = input_files.load_cohort(pfile=prefix).genotypes.read_dosages(np.arange(12))
    content = (input_files.directory / "p.pgen").read_bytes()
    records_offset = int.from_bytes(content[12:20], "little")
    input_files.write_file("p.pgen", b"\x6c\x1b\x20" + content[records_offset:])
    assert "p.pgen.pgi, does not exist" in input_files.get_error_message(pfile=prefix)
    index = b"\x6c\x1b\x30" + content[3:12] + (3).to_bytes(8, "little") + content[20:records_offset]
    input_files.write_file("p.pgen.pgi", index)
    assert np.array_equal(
        input_files.load_cohort(pfile=prefix).genotypes.read_dosages(np.arange(12)), expected
    )
