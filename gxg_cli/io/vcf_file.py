"""VCF and BCF files, decoded once through cyvcf2."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from itertools import batched
from pathlib import Path
from typing import BinaryIO

import cyvcf2
import polars as pl

from gxg_cli.data.chromosomes import normalize_chromosome_name
from gxg_cli.errors import make_file_error
from gxg_cli.io.decoded_file import DOSAGE_FLAG_COLUMN, open_decoded_file, write_record
from gxg_cli.io.genotype_file import Fileset
from gxg_cli.io.sample_file import build_sample_file
from gxg_cli.io.variant_file import VARIANT_SCHEMA, check_variant_count, parse_autosome_count
from gxg_cli.io.vcf_record import HaploidScaleCheck, RecordError, compute_record_dosages
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import record_warning

BGZF_PREFIX, BGZF_SUBFIELD = b"\x1f\x8b\x08\x04", b"BC\x02\x00"
BGZF_END_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
HTSLIB_LOG_ERRORS, HTSLIB_LOG_DEFAULT = 1, 3
DOSAGE_FIELD_PATTERN = re.compile(r"^##FORMAT=<(?:.*,)?ID=(DS|GP)[,>]", re.MULTILINE)
TABLE_SCHEMA = pl.Schema({**VARIANT_SCHEMA, DOSAGE_FLAG_COLUMN: pl.Boolean()})
TABLE_BATCH_SIZE = 10_000
PROGRESS_STEP_BYTES = 10**6


def open_vcfs(paths: Sequence[Path], resources: Resources, temp_directory: Path | None) -> list[Fileset]:
    """Decode VCF (plain, gzip or bgzip) or BCF files into `temp_directory`, one file per thread."""
    for path in paths:
        _check_file_end(path)
    is_cancelled = threading.Event()
    open_file = partial(
        _open_vcf, resources=resources, temp_directory=temp_directory, is_cancelled=is_cancelled
    )
    cyvcf2.cyvcf2.set_htslib_log_level(HTSLIB_LOG_ERRORS)
    pool = ThreadPoolExecutor(resources.thread_count)
    try:
        results = list(pool.map(open_file, paths))
    finally:
        is_cancelled.set()
        pool.shutdown(cancel_futures=True)
        cyvcf2.cyvcf2.set_htslib_log_level(HTSLIB_LOG_DEFAULT)
    for fileset, ignored_fields in results:
        if ignored_fields:
            record_warning(
                "undeclared_vcf_field",
                f"{fileset.paths[0]} has {' and '.join(ignored_fields)} without a ##FORMAT header line. As "
                "in PLINK, an undeclared field is ignored: add that line to use it.",
            )
    return [fileset for fileset, _ in results]


def _check_file_end(path: Path) -> None:
    """Detect the truncations that htslib accepts: between bgzip blocks, or in a line's last field."""
    if not path.is_file():
        raise make_file_error(path, "it is not a regular file. Save the VCF to a file first.")
    with path.open("rb") as file:
        head = file.read(16)
        file.seek(max(0, path.stat().st_size - len(BGZF_END_BLOCK)))
        tail = file.read()
    if head.startswith(BGZF_PREFIX) and head.endswith(BGZF_SUBFIELD) and tail != BGZF_END_BLOCK:
        raise make_file_error(
            path, "it is truncated: bgzip's end-of-file block is missing. Copy the file again."
        )
    if head.startswith(b"#") and not tail.endswith(b"\n"):
        raise make_file_error(
            path,
            "it is truncated: its last line has no line break. Copy it again, or append one if it is "
            "complete.",
        )


def _open_vcf(
    path: Path, resources: Resources, temp_directory: Path | None, is_cancelled: threading.Event
) -> tuple[Fileset, list[str]]:
    """Return the fileset, and the dosage fields that its records have but its header does not declare."""
    with path.open("rb", buffering=0) as file, closing(_open_reader(path, file)) as reader:
        if not reader.samples:
            raise make_file_error(path, "it has no sample columns. Use a file with genotypes.")
        header = reader.raw_header
        declared_fields = {"GT", *DOSAGE_FIELD_PATTERN.findall(header)}

        def write_records(output: BinaryIO) -> pl.DataFrame:
            records = _iter_records(path, file, reader, is_cancelled)
            rows = _decode_records(path, records, declared_fields, len(reader.samples), output)
            tables: list[pl.DataFrame] = []
            for batch in batched(rows, TABLE_BATCH_SIZE, strict=False):
                check_variant_count(TABLE_BATCH_SIZE * len(tables) + len(batch), path, resources)
                tables.append(pl.DataFrame(batch, TABLE_SCHEMA, orient="row"))
            return pl.concat(tables)

        genotypes, variants = open_decoded_file(path, len(reader.samples), temp_directory, write_records)
        # htslib has added a header line for each undeclared field that it met.
        ignored_fields = sorted(set(DOSAGE_FIELD_PATTERN.findall(reader.raw_header)) - declared_fields)
        samples = build_sample_file(path, reader.samples)
    return Fileset(
        (path,), genotypes, variants, samples, parse_autosome_count(header.splitlines())
    ), ignored_fields


def _open_reader(path: Path, file: BinaryIO) -> cyvcf2.VCF:
    """Return a reader that shares the offset of `file`, which therefore measures its progress."""
    try:
        return cyvcf2.VCF(os.dup(file.fileno()))
    except Exception as error:  # cyvcf2 raises the base class.
        raise make_file_error(
            path,
            "it has no valid VCF or BCF header. That starts with ##fileformat, and its #CHROM line is "
            "tab-separated and names each sample once.",
        ) from error


def _iter_records(
    path: Path, file: BinaryIO, reader: cyvcf2.VCF, is_cancelled: threading.Event
) -> Iterator[cyvcf2.Variant]:
    """Yield the records, of which there must be at least one, showing progress."""
    step_count = path.stat().st_size // PROGRESS_STEP_BYTES
    progress = track_progress(range(step_count), [1] * step_count, f"Decoding {path.name}", "MB")
    record_count = completed_step_count = 0
    while not is_cancelled.is_set():
        try:
            record = next(reader, None)
        except Exception as error:  # cyvcf2 raises the base class.
            raise make_file_error(
                path,
                f"record {record_count + 1:,} is truncated or malformed. Copy the file again, or check it "
                "with bcftools view.",
            ) from error
        if record is None:
            if not record_count:
                raise make_file_error(path, "it lists no SNPs.")
            return
        record_count += 1
        yield record
        while completed_step_count < file.tell() // PROGRESS_STEP_BYTES:
            completed_step_count += 1
            next(progress, None)
    raise CancelledError


def _decode_records(
    path: Path,
    records: Iterator[cyvcf2.Variant],
    declared_fields: set[str],
    sample_count: int,
    output: BinaryIO,
) -> Iterator[tuple[str, int, str, str, str, bool]]:
    """Write each record to the decoded file `output`, and yield its row of `TABLE_SCHEMA`."""
    normalize_name, scale_check = cache(normalize_chromosome_name), HaploidScaleCheck(sample_count)
    has_genotypes = False
    for record in records:
        fields, is_on_x = (
            declared_fields.intersection(record.FORMAT),
            normalize_name(record.CHROM) in ("X", "23"),
        )
        has_genotypes |= bool(fields)
        try:
            dosages = compute_record_dosages(record, fields, sample_count, is_on_x)
        except RecordError as error:
            raise make_file_error(path, f"the record at {record.CHROM}:{record.POS} {error}") from error
        if is_on_x and "GT" not in fields:
            scale_check.add_record(dosages)
        alt = ",".join(record.ALT) or "."
        yield record.CHROM, record.POS, record.ID or ".", alt, record.REF, write_record(output, dosages)
    if not has_genotypes:
        raise make_file_error(
            path,
            "it has no GT field, and no DS or GP that a ##FORMAT line declares. Call or impute genotypes "
            "first.",
        )
    if haploid_count := scale_check.count_haploid_samples():
        raise make_file_error(
            path,
            f"on X, {haploid_count:,} samples have no DS above 1, as if haploid, but there is no GT field "
            "to give their ploidy. Keep GT in the file.",
        )
