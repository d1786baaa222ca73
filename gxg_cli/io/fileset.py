"""A PLINK 1 or PLINK 2 fileset, validated for consistency between its files."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from gxg_cli.errors import InputFileError, make_file_error
from gxg_cli.io.bed_codec import (
    BED_MAGIC,
    SAMPLE_MAJOR_BED_MAGIC,
    compute_bed_row_bytes,
    decode_bed_rows,
    encode_bed_rows,
)
from gxg_cli.io.decoded_file import DOSAGE_FLAG_COLUMN, open_decoded_file
from gxg_cli.io.genotype_file import Fileset, GenotypeFile
from gxg_cli.io.pgen_header import PGEN_PREFIXES, get_index_path, read_pgen_header
from gxg_cli.io.plink_file import PlinkFile
from gxg_cli.io.sample_file import read_sample_file
from gxg_cli.io.variant_file import (
    check_variant_count,
    count_multiallelic_alleles,
    read_autosome_count,
    read_variants,
)
from gxg_cli.runtime.resources import Resources

SUFFIXES = {"`bfile`": (".bed", ".bim", ".fam"), "`pfile`": (".pgen", ".pvar", ".psam")}
PADDING_CHECK_ROW_COUNT = 200
TRANSPOSE_BATCH_BYTES = 1 << 22


def open_plink_fileset(
    parameter: str, prefix: str, resources: Resources, temp_directory: Path | None = None
) -> Fileset:
    """Open the fileset that `prefix`, the value of `parameter`, names.

    A sample-major .bed is transposed into `temp_directory`.
    """
    paths = find_fileset_paths(parameter, prefix)
    genotype_path, variant_path, sample_path = paths[:3]
    with genotype_path.open("rb") as file:
        magic = file.read(len(BED_MAGIC))
    if magic not in (BED_MAGIC, SAMPLE_MAJOR_BED_MAGIC, *PGEN_PREFIXES):
        raise make_file_error(
            genotype_path,
            f"this is not a PLINK genotype file: its {genotype_path.stat().st_size:,} bytes start with "
            f"'{magic.hex(' ')}', where a .bed starts with '{BED_MAGIC.hex(' ')}'. "
            "Decompress it if it is compressed, or else make the fileset again.",
        )
    samples = read_sample_file(sample_path)
    sample_count, status = len(samples.sex), genotype_path.stat()
    header = read_pgen_header(genotype_path.resolve()) if magic in PGEN_PREFIXES else None
    stated_count = header.variant_count if header else status.st_size // compute_bed_row_bytes(sample_count)
    check_variant_count(stated_count, genotype_path, resources)
    variants = read_variants(variant_path, resources.thread_count)
    if header is None:
        _check_bed_size(paths, sample_count, len(variants), magic == SAMPLE_MAJOR_BED_MAGIC)
    elif (header.variant_count, header.sample_count) != (len(variants), sample_count):
        raise make_file_error(
            genotype_path,
            f"it holds {header.variant_count:,} SNPs and {header.sample_count:,} samples, but "
            f"{variant_path} lists {len(variants):,} SNPs and {sample_path} {sample_count:,} samples. Use "
            "three files that were made together.",
        )
    genotypes: GenotypeFile
    if magic == SAMPLE_MAJOR_BED_MAGIC:
        genotypes, _ = open_decoded_file(
            genotype_path,
            sample_count,
            temp_directory,
            lambda output: _transpose_bed(genotype_path, sample_count, len(variants), output),
        )
    else:
        if header is None:
            _check_bed_padding(paths, sample_count, len(variants))
        genotypes = PlinkFile(
            path=genotype_path.resolve(),
            file_sample_count=sample_count,
            variant_count=len(variants),
            stores_dosages=bool(header and header.stores_dosages),
            allele_counts=count_multiallelic_alleles(variants, variant_path) if header else {},
            mtime_ns=status.st_mtime_ns,
            is_bed=header is None,
            index_path=header.index_path if header else None,
            record_index=header.record_index if header else None,
        )
    genotypes.read_dosages(
        np.array([len(variants) - 1]), allele_index=0
    )  # Raises now if the file is truncated.
    return Fileset(paths, genotypes, variants, samples, read_autosome_count(variant_path))


def find_fileset_paths(parameter: str, value: str) -> tuple[Path, ...]:
    """Return the genotype, variant and sample files, and any .pgi index, without reading them.

    `value` is the files' common prefix, or the name of one of them. `parameter` is a key of `SUFFIXES`.
    """

    def find_file(name: str) -> Path | None:
        return next((path for ending in ("", ".gz", ".zst") if (path := Path(name + ending)).is_file()), None)

    suffixes, prefix = SUFFIXES[parameter], value
    if not find_file(value + suffixes[0]):
        endings = (".", *SUFFIXES["`bfile`"], *SUFFIXES["`pfile`"], ".pvar.zst")
        prefix = next((value.removesuffix(ending) for ending in endings if value.endswith(ending)), value)
    paths = [find_file(prefix + suffix) for suffix in suffixes]
    if paths[0] and paths[1] and paths[2]:
        index_path = get_index_path(paths[0])
        return paths[0], paths[1], paths[2], *([index_path] if index_path.is_file() else [])
    other_parameter = next(name for name in SUFFIXES if name != parameter)
    hint = f"Give the prefix that the {', '.join(suffixes)} files share."
    if not paths[0] and find_file(prefix + SUFFIXES[other_parameter][0]):
        hint = f"There is a {prefix}{SUFFIXES[other_parameter][0]}: use {other_parameter}."
    elif value.endswith((".vcf", ".vcf.gz", ".bcf", ".bgen")):
        hint = "Use `bgen` for this file." if value.endswith(".bgen") else "Use `vcf` for this file."
    raise InputFileError(f"{parameter} {value}: {prefix}{suffixes[paths.index(None)]} does not exist. {hint}")


def _check_bed_size(
    paths: tuple[Path, ...], sample_count: int, variant_count: int, is_sample_major: bool
) -> None:
    bed_path, bim_path, fam_path = paths[:3]
    row_count, column_count = (
        (sample_count, variant_count) if is_sample_major else (variant_count, sample_count)
    )
    actual, expected = (
        bed_path.stat().st_size,
        len(BED_MAGIC) + row_count * compute_bed_row_bytes(column_count),
    )
    if actual != expected:
        raise make_file_error(
            bed_path,
            f"it has {actual:,} bytes, but the {variant_count:,} SNPs in {bim_path} and the "
            f"{sample_count:,} samples in {fam_path} need {expected:,}. Use three complete files that were "
            "made together, and drop samples or SNPs with `remove` and `exclude`, never by deleting lines.",
        )


def _check_bed_padding(paths: tuple[Path, ...], sample_count: int, variant_count: int) -> None:
    """Detect a .fam that lacks up to three lines: the .bed has the right size, but calls in its padding."""
    bed_path, _, fam_path = paths[:3]
    if sample_count % 4 == 0:
        return
    paddings = set()
    with bed_path.open("rb", buffering=0) as file:
        for row in range(0, variant_count, max(1, variant_count // PADDING_CHECK_ROW_COUNT)):
            file.seek(len(BED_MAGIC) + (row + 1) * compute_bed_row_bytes(sample_count) - 1)
            paddings.add(file.read(1)[0] >> 2 * (sample_count % 4))
    if len(paddings) > 1:
        raise make_file_error(
            fam_path,
            f"it lists {sample_count:,} samples, but {bed_path} holds calls for more. Restore the lines "
            "that were deleted, and drop samples with `remove`.",
        )


def _transpose_bed(path: Path, sample_count: int, variant_count: int, output: BinaryIO) -> pl.DataFrame:
    """Write the calls of a sample-major .bed as the rows of a decoded file, and return that file's table."""
    rows = np.memmap(
        path, np.uint8, "r", len(BED_MAGIC), (sample_count, compute_bed_row_bytes(variant_count))
    )
    step = max(1, TRANSPOSE_BATCH_BYTES // sample_count)
    for start in range(0, rows.shape[1], step):
        calls = decode_bed_rows(rows[:, start : start + step], variant_count - 4 * start)
        output.write(encode_bed_rows(np.ascontiguousarray(calls.T)).data)
    return pl.DataFrame({DOSAGE_FLAG_COLUMN: np.zeros(variant_count, bool)})
