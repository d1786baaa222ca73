"""A temporary, randomly accessible copy of genotypes whose own format must be read sequentially.

The file holds one record per variant, then a table with a row per variant in Arrow's IPC format, then that
table's offset. A record has one row for ALT, or one per allele if the variant is multiallelic. A row is in
the .bed encoding or, if the table flags the variant as having dosages, holds one dosage code per sample.
"""

import io
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import DOSAGE_UNIT, GenotypeValues, round_dosages
from gxg_cli.errors import ResourceLimitError, make_file_error
from gxg_cli.io.bed_codec import compute_bed_row_bytes, decode_bed_rows, encode_bed_rows
from gxg_cli.io.genotype_file import ALT_ALLELE_INDEX, GenotypeFile
from gxg_cli.io.shared_temp_file import SharedTempFile
from gxg_cli.io.variant_file import count_multiallelic_alleles
from gxg_cli.runtime.digests import compute_digest, compute_file_digest
from gxg_cli.runtime.jit import compile_kernel

FORMAT_VERSION = 1  # Increment when the layout or the decoding of any input changes.
DOSAGE_FLAG_COLUMN = "HAS_DOSAGES"
MISSING_CODE = 0xFFFF  # Other codes are dosages in multiples of DOSAGE_UNIT.
OFFSET_BYTES = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class DecodedFile(GenotypeFile):
    """The decoded copy of `path`.

    Attributes
    ----------
    record_offsets
        The offset of each variant's record, followed by the end of the last one.
    is_dosage_record
        Whether each variant's rows hold dosage codes.
    """

    temp_file: SharedTempFile
    record_offsets: NDArray[np.int64]
    is_dosage_record: NDArray[np.bool_]

    @property
    def read_paths(self) -> list[Path]:
        """The decoded copy."""
        return [self.temp_file.path]

    def read_dosages(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.float32]:
        """Return dosages from rows of either encoding."""
        is_dosage = self.is_dosage_record[variant_indices]
        if is_dosage.all():
            return self._read_rows(variant_indices, allele_index, True).astype(np.float32, copy=False)
        dosages = np.empty((len(variant_indices), self.sample_count), np.float32)
        dosages[is_dosage] = self._read_rows(variant_indices[is_dosage], allele_index, True)
        dosages[~is_dosage] = self._read_rows(variant_indices[~is_dosage], allele_index, False)
        return dosages

    def read_hard_calls(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.int8]:
        """Return the nearest genotypes."""
        if self.stores_dosages:
            return super().read_hard_calls(variant_indices, allele_index)
        return round_dosages(self._read_rows(variant_indices, allele_index, False))

    def _read_rows(
        self, variant_indices: NDArray[np.integer], allele_index: int, is_dosage: bool
    ) -> GenotypeValues:
        """Read variants of one encoding."""
        row_bytes = 2 * self.file_sample_count if is_dosage else compute_bed_row_bytes(self.file_sample_count)
        offsets = self.record_offsets[variant_indices]
        is_multiallelic = self.record_offsets[variant_indices + 1] - offsets > row_bytes
        offsets += is_multiallelic * allele_index * row_bytes
        if (rows := read_rows(self.temp_file.descriptor, offsets, row_bytes)) is None:
            raise make_file_error(
                self.temp_file.path, "it was truncated during the run. Start the run again."
            )
        stored = rows.view("<u2") if is_dosage else decode_bed_rows(rows, self.file_sample_count)
        stored = (
            np.ascontiguousarray(stored)
            if self.sample_indices is None
            else stored.take(self.sample_indices, axis=1)
        )
        values = decode_dosages(stored) if is_dosage else stored
        if allele_index == 0:
            np.subtract(2, values, out=values, where=~is_multiallelic[:, None] & (values != MISSING))
        return values


def read_rows(descriptor: int, offsets: NDArray[np.int64], row_bytes: int) -> NDArray[np.uint8] | None:
    """Return the rows at `offsets`, or None if the file is too short. Adjacent rows take one system call."""
    rows = np.empty((len(offsets), row_bytes), np.uint8)
    starts = np.flatnonzero(np.diff(offsets, prepend=offsets[:1]) != row_bytes).tolist()
    for start, stop in pairwise([*starts, len(rows)]):
        if os.preadv(descriptor, [rows[start:stop].data], offsets[start]) != rows[start:stop].size:
            return None
    return rows


def write_record(output: BinaryIO, dosages: NDArray[np.float32]) -> bool:
    """Write one variant's rows of dosages, NaN if missing, and return whether any is fractional."""
    codes, calls, has_dosages = encode_dosages(dosages)
    output.write((codes if has_dosages else encode_bed_rows(calls)).data)
    return has_dosages


def open_decoded_file(
    path: Path,
    sample_count: int,
    temp_directory: Path | None,
    write_records: Callable[[BinaryIO], pl.DataFrame],
) -> tuple[DecodedFile, pl.DataFrame]:
    """Return the decoded copy of `path` and its table, decoding it unless a concurrent run has done so.

    `write_records` writes all records and returns the table, which has `DOSAGE_FLAG_COLUMN`, and ALT if any
    variant is multiallelic. `temp_directory` defaults to the system's.
    """

    def write_content(output: BinaryIO) -> None:
        table = write_records(output)
        table_offset = output.tell()
        output.write(table.write_ipc(None, compression="zstd").getbuffer())
        output.write(table_offset.to_bytes(OFFSET_BYTES, "little"))

    directory, status = temp_directory or Path(tempfile.gettempdir()), path.stat()
    identity = np.array([FORMAT_VERSION, sample_count, status.st_mtime_ns])
    try:
        temp_file = SharedTempFile.create_file(
            directory, compute_digest(compute_file_digest([path]), identity), write_content
        )
    except OSError as error:
        raise ResourceLimitError(
            f"The decoded copy of {path} cannot be written to {directory}: {error.strerror}. It takes up "
            "to 2 bytes per genotype. Choose another directory with `temp_dir`."
        ) from error
    with open(temp_file.descriptor, "rb", closefd=False) as file:
        table_end = file.seek(temp_file.content_size - OFFSET_BYTES)
        table_offset = file.seek(int.from_bytes(file.read(OFFSET_BYTES), "little"))
        table = pl.read_ipc(io.BytesIO(file.read(table_end - table_offset)))
    is_dosage = table[DOSAGE_FLAG_COLUMN].to_numpy()
    allele_counts = count_multiallelic_alleles(table, path) if "ALT" in table else {}
    record_sizes = np.where(is_dosage, 2 * sample_count, compute_bed_row_bytes(sample_count))
    record_sizes[list(allele_counts)] *= np.fromiter(allele_counts.values(), np.int64)
    genotypes = DecodedFile(
        path=path.resolve(),
        file_sample_count=sample_count,
        variant_count=len(table),
        stores_dosages=bool(is_dosage.any()),
        allele_counts=allele_counts,
        temp_file=temp_file,
        record_offsets=np.cumulative_sum(record_sizes, include_initial=True),
        is_dosage_record=is_dosage,
    )
    return genotypes, table.drop(DOSAGE_FLAG_COLUMN)


@compile_kernel
def encode_dosages(dosages: NDArray[np.float32]) -> tuple[NDArray[np.uint16], NDArray[np.int8], bool]:
    """Return the dosage codes, their integer parts, and whether any is fractional. NaN is missing too."""
    codes, calls = np.empty(dosages.shape, np.uint16), np.empty(dosages.shape, np.int8)
    fraction_bits, scale = np.int32(0), np.float32(1 / DOSAGE_UNIT)
    for row in range(len(dosages)):
        for sample in range(dosages.shape[1]):
            dosage = dosages[row, sample]
            is_called = dosage > np.float32(MISSING)
            dosage = dosage if dosage > np.float32(0) else np.float32(0)
            code = np.int32((dosage if dosage < np.float32(2) else np.float32(2)) * scale + np.float32(0.5))
            fraction_bits = np.int32(fraction_bits | (code & 0x3FFF))
            codes[row, sample] = code if is_called else MISSING_CODE
            calls[row, sample] = code >> 14 if is_called else MISSING
    return codes, calls, fraction_bits != 0


@compile_kernel
def decode_dosages(codes: NDArray[np.uint16]) -> NDArray[np.float32]:
    """Return the dosages of `codes`, with `MISSING`."""
    dosages = np.empty(codes.shape, np.float32)
    for row in range(len(codes)):
        for sample in range(codes.shape[1]):
            code = codes[row, sample]
            dosages[row, sample] = (
                np.float32(MISSING) if code == MISSING_CODE else np.float32(code) * np.float32(DOSAGE_UNIT)
            )
    return dosages
