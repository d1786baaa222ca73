"""BGEN input."""

import pickle

import numpy as np
import pytest

from gxg_cli.errors import GxgError
from gxg_cli.io.bgen_file import open_bgen
from gxg_cli.runtime.resources import Resources
from tests.helpers.genotype_writers import compute_probabilities, write_bgen
from tests.helpers.genotypes import draw_dosages
from tests.helpers.input_files import InputFixture


@pytest.fixture
def input_files(tmp_path):
    return InputFixture(tmp_path)


def read_all_dosages(path, allele_index=1):
    file = open_bgen(path, None, Resources()).genotypes
    return file.read_dosages(np.arange(file.variant_count), allele_index)


def write_sample_file(input_files, sample_ids):
    lines = (f"{fid} {iid} 0 2 {index % 7 + 0.5}\n" for index, (fid, iid) in enumerate(sample_ids))
    return input_files.write_file("b.sample", "ID_1 ID_2 missing sex Y\n0 0 0 D P\n" + "".join(lines))


@pytest.mark.parametrize(
    ("layout", "compression", "bit_depth", "phased"),
    [
        (2, "zlib", 8, False),
        (2, "zstd", 16, False),
        (2, None, 16, True),
        (2, "zlib", 8, True),
        (2, "zlib", 11, False),
        (2, "zstd", 12, True),
        (1, "zlib", 16, False),
    ],
)
def test_dosages_match_to_stored_precision(input_files, tmp_path, layout, compression, bit_depth, phased):
    dosages = draw_dosages(input_files.rng, input_files.calls)
    probabilities = compute_probabilities(dosages)
    if phased:
        halves = np.where(dosages == -9, np.nan, dosages / 2).astype(float)
        first, second = halves**2, 2 * halves - halves**2
        probabilities = np.stack([1 - first, first, 1 - second, second], axis=-1)
    path = write_bgen(
        tmp_path / "b.bgen",
        probabilities,
        compression=compression,
        layout=layout,
        bit_depth=bit_depth,
        phased=phased,
    )
    tolerance = 2 / 2**bit_depth + 2**-13
    np.testing.assert_allclose(read_all_dosages(path), dosages, atol=tolerance, rtol=0)
    np.testing.assert_allclose(
        read_all_dosages(path, 0), np.where(dosages < 0, -9, 2 - dosages), atol=tolerance, rtol=0
    )


def test_hard_calls_equal_bed_with_sample_file(input_files, tmp_path):
    path = write_bgen(tmp_path / "b.bgen", compute_probabilities(input_files.calls), has_sample_ids=False)
    remove = input_files.write_file("remove", "s3\n")
    assert "`sample`" in input_files.get_error_message(bgen=path)
    cohort = input_files.load_cohort(
        bgen=path, sample=write_sample_file(input_files, input_files.sample_ids), remove=remove
    )
    expected = input_files.load_cohort(remove=remove)
    assert not cohort.genotypes.has_dosages
    assert (cohort.sample_ids, cohort.trait_name) == (expected.sample_ids, "Y")
    assert cohort.variants.labels.equals(expected.variants.labels)
    indices = np.array([5, 0, 5, 11])
    assert np.array_equal(
        pickle.loads(pickle.dumps(cohort.genotypes)).read_hard_calls(indices),
        expected.genotypes.read_hard_calls(indices),
    )


def test_mismatched_sample_file_raises(input_files, tmp_path):
    path = write_bgen(tmp_path / "b.bgen", compute_probabilities(input_files.calls))
    for sample_ids, expected in (
        (input_files.sample_ids[1:], "40 samples"),
        (input_files.sample_ids[::-1], "another order"),
    ):
        assert expected in input_files.get_error_message(
            bgen=path, sample=write_sample_file(input_files, sample_ids)
        )


def test_haploid_samples_count_double_at_multiallelic_site(tmp_path):
    probabilities = np.array([[[0, 0, 0, 0, 1, 0], [0, 0.2, 0.8, np.nan, np.nan, np.nan]]])
    path = write_bgen(tmp_path / "b.bgen", probabilities, "GAT", ploidy=np.array([2, 1], np.uint8))
    np.testing.assert_allclose(
        [read_all_dosages(path, index)[0] for index in range(3)], [[0, 0], [1, 0.4], [1, 1.6]], atol=1e-4
    )


def test_triploid_sample_raises(tmp_path):
    with pytest.raises(GxgError, match="1:100 has a genotype of ploidy above 2"):
        read_all_dosages(write_bgen(tmp_path / "b.bgen", np.array([[[0.0, 1, 0, 0]]]), ploidy=3))


@pytest.mark.parametrize("kept_bytes", [0, 10, 100, 700, -1, -30])
def test_truncated_file_raises(input_files, tmp_path, kept_bytes):
    path = write_bgen(tmp_path / "b.bgen", compute_probabilities(input_files.calls))
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(GxgError, match="truncated"):
        open_bgen(path, None, Resources())


def test_corrupt_block_raises(input_files, tmp_path):
    path = write_bgen(tmp_path / "b.bgen", compute_probabilities(input_files.calls))
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(GxgError, match="corrupt"):
        read_all_dosages(path)


@pytest.mark.parametrize(("cache_bytes", "is_disk_full"), [(10**6, False), (5 * 82, False), (10**6, True)])
def test_cache_does_not_change_dosages(input_files, tmp_path, monkeypatch, cache_bytes, is_disk_full):
    path = write_bgen(
        tmp_path / "b.bgen", compute_probabilities(draw_dosages(input_files.rng, input_files.calls))
    )
    expected, file = (
        read_all_dosages(path),
        open_bgen(path, None, Resources(), tmp_path, cache_bytes).genotypes,
    )
    for request_count, indices in enumerate(map(np.array, ([3, 3, 1], [1, 3], range(12), [11, 1, 2]))):
        if is_disk_full and request_count == 2:
            monkeypatch.setattr("os.pwrite", lambda *_: 0)
        assert np.array_equal(file.read_dosages(indices), expected[indices])
    assert (file.cache.read(np.array([1])) is None) == is_disk_full
    assert (file.cache.read(np.array([5])) is None) == (is_disk_full or cache_bytes < 1000)
