import gzip
import shutil
import subprocess
from compression import zstd
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.errors import GxgError
from gxg_cli.io.grm import read_grm
from gxg_cli.runtime.resources import Resources

SAMPLES = [(f"family{index // 2}", f"s{index}") for index in range(5)]
MATRIX = np.eye(5) + np.add.outer(2.0 ** np.arange(5), 2.0 ** np.arange(5)) / 64
MATRIX[0, 3] = MATRIX[3, 0] = 0
LOWER_INDICES = list(zip(*np.tril_indices(5), strict=True))


def format_rows(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()


LIST_CONTENT = format_rows((row + 1, column + 1, 100, MATRIX[row, column]) for row, column in LOWER_INDICES)
FORMATS = {
    "GCTA binary": (".grm.bin", MATRIX[np.tril_indices(5)].astype("<f4").tobytes()),
    "GCTA text": (".grm", LIST_CONTENT),
    "GCTA gzip": (".grm.gz", gzip.compress(LIST_CONTENT)),
    "list by zstd": (".grm.zst", zstd.compress(LIST_CONTENT)),
    "GCTA sparse": (
        ".grm.sp",
        format_rows((*indices, MATRIX[indices]) for indices in LOWER_INDICES if MATRIX[indices]),
    ),
    "sparse zstd": (
        ".grm.sp.zst",
        zstd.compress(format_rows((*index, MATRIX[index]) for index in LOWER_INDICES)),
    ),
    "square": (".rel", format_rows(MATRIX)),
    "square with zeros above": (".rel", format_rows(np.tril(MATRIX))),
    "triangle": (".rel.gz", gzip.compress(format_rows(row[: index + 1] for index, row in enumerate(MATRIX)))),
    "binary square": (".rel.bin", MATRIX.astype("<f8").tobytes()),
    "single-precision square": (".rel.bin", MATRIX.astype("<f4").tobytes()),
    "binary triangle": (".rel.bin", MATRIX[np.tril_indices(5)].astype("<f8").tobytes()),
}


def write_grm(directory, suffix, content, ids=SAMPLES):
    (directory / f"k{suffix}").write_bytes(content)
    (directory / f"k{suffix[:4]}.id").write_bytes(format_rows(ids))
    return directory / "k"


@pytest.mark.parametrize("format_name", FORMATS)
@given(order=st.permutations(range(5)), sample_count=st.integers(2, 5))
def test_each_format_returns_requested_samples_in_order(tmp_path_factory, format_name, order, sample_count):
    prefix = write_grm(tmp_path_factory.mktemp("grm"), *FORMATS[format_name])
    order = order[:sample_count]
    matrix = read_grm(prefix, [SAMPLES[index] for index in order], Resources())
    np.testing.assert_array_equal(matrix, MATRIX[np.ix_(order, order)])


@pytest.mark.parametrize("suffix", [".grm.bin", ".grm.id", ".grm.N.bin", ".grm"])
def test_file_name_is_accepted_as_prefix(tmp_path, suffix):
    prefix = write_grm(tmp_path, *FORMATS["GCTA binary"])
    np.testing.assert_array_equal(read_grm(f"{prefix}{suffix}", SAMPLES, Resources()), MATRIX)


@pytest.mark.parametrize(
    "ids",
    [
        [("#FID", "IID"), *SAMPLES],
        [("#IID",), *(sample[1:] for sample in SAMPLES)],
        [sample[1:] for sample in SAMPLES],
        [("0", sample[1]) for sample in SAMPLES],
        [[f'"{name}"' for name in sample] for sample in SAMPLES],
    ],
)
def test_id_files_of_plink2_and_r(tmp_path, ids):
    np.testing.assert_array_equal(
        read_grm(write_grm(tmp_path, *FORMATS["square"], ids), SAMPLES, Resources()), MATRIX
    )


@pytest.mark.parametrize(
    ("suffix", "content", "ids", "message"),
    [
        (".grm.bin", bytes(56), SAMPLES, "56 bytes do not fit the 5 samples"),
        (".grm", LIST_CONTENT.rsplit(b"\n", 2)[0], SAMPLES, "14 entries do not fit"),
        (".grm", LIST_CONTENT.replace(b"2\t1\t100", b"2\t1"), SAMPLES, "line 2: expected 4 numbers, found 3"),
        (
            ".grm",
            LIST_CONTENT.replace(b"2\t1\t", b"9\t1\t"),
            SAMPLES,
            "line 2: sample numbers must run from 1 to 5",
        ),
        (".grm.sp", b"0 0 1\n1 1 1\n", SAMPLES, "family1 s2 has no positive entry"),
        (".rel", format_rows(MATRIX[:4]), SAMPLES, "4 rows for the 5 samples"),
        (".rel", format_rows(MATRIX[:, :4]), SAMPLES, "line 1: 4 values"),
        (".rel", format_rows(MATRIX).replace(b".", b","), SAMPLES, "line 1: could not convert"),
        (
            ".rel",
            format_rows(np.where(MATRIX == 0, np.nan, MATRIX)),
            SAMPLES,
            "family1 s3 and family0 s0 is nan",
        ),
        (".rel", format_rows(np.ones((5, 5))), SAMPLES, "mean of the diagonal"),
        (".rel", format_rows(MATRIX), SAMPLES[1:], "1 of the 5 analyzed samples are not listed.*`keep`"),
        (".rel", format_rows(MATRIX), [*SAMPLES, SAMPLES[0]], "line 6: sample 's0' is also on line 1"),
        (".rel", format_rows(MATRIX), [("f", index) for index in range(5)], "no sample in common"),
        (".king", format_rows(MATRIX), SAMPLES, "no relationship matrix"),
    ],
)
def test_invalid_input_raises_with_cause(tmp_path, suffix, content, ids, message):
    with pytest.raises(GxgError, match=message):
        read_grm(write_grm(tmp_path, suffix, content, ids), SAMPLES, Resources())


@pytest.mark.parametrize(
    "command",
    [
        "plink1.9 --make-grm-bin",
        "plink1.9 --make-grm-gz",
        "plink1.9 --make-rel",
        "plink1.9 --make-rel bin",
        "plink2 --make-grm-list",
        "plink2 --make-grm-list zs",
        "plink2 --make-rel square",
        "plink2 --make-rel square zs",
        "plink2 --make-rel triangle bin4",
    ],
)
def test_matrices_written_by_plink(tmp_path, command):
    program, *flags = command.split()
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    calls = np.random.default_rng(0).binomial(2, 0.5, (80, 60))
    rows = [[*sample, 0, 0, 1, -9] for sample in [("f", f"s{index}") for index in range(60)]]
    genotypes = np.array(["A A", "A C", "C C"])[calls.T]
    Path(tmp_path, "k.ped").write_bytes(
        format_rows([*row, *alleles] for row, alleles in zip(rows, genotypes, strict=True))
    )
    Path(tmp_path, "k.map").write_bytes(format_rows((1, f"rs{index}", 0, index + 1) for index in range(80)))
    common = [program, "--threads", "1", "--memory", "700", "--out", "k"]
    inputs = ["--ped", "k.ped", "--map", "k.map"]
    subprocess.run([*common, *inputs, *flags], cwd=tmp_path, check=True, capture_output=True)
    frequency = calls.mean(axis=1, keepdims=True) / 2
    scaled = (calls - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))
    matrix = read_grm(tmp_path / "k", [tuple(row[:2]) for row in rows], Resources())
    np.testing.assert_allclose(matrix, scaled.T @ scaled / 80, atol=1e-5)
