"""The container of checkpoints, shards and prepared files: checksummed records of JSON and NumPy arrays.

docs/cluster.md gives the layout. Every later release must read format 1.
"""

import json
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gxg_cli.errors import InputFileError, make_file_error

FORMAT_VERSION = 1
MAGIC_LINE = f"gxg work file, format {FORMAT_VERSION}\n".encode()
# The lengths of the metadata and of the arrays, then the CRC-32 of each.
RECORD_HEADER = struct.Struct("<QQII")
READ_BUFFER_SIZE = 1 << 22


@dataclass(frozen=True)
class Record:
    """A JSON object and any number of arrays."""

    metadata: dict[str, Any]
    arrays: list[NDArray[Any]] = field(default_factory=list)


@dataclass(frozen=True)
class StoredRecord:
    """A record whose arrays stay in the file until `load_record` is called."""

    path: Path
    metadata: dict[str, Any]
    start: int  # The byte offset of the arrays.
    stop: int
    checksum: int

    def is_intact(self, file: IO[bytes]) -> bool:
        """Return True if the arrays in `file` have the stored checksum."""
        file.seek(self.start)
        checksum = 0
        for start in range(self.start, self.stop, READ_BUFFER_SIZE):
            checksum = zlib.crc32(file.read(min(READ_BUFFER_SIZE, self.stop - start)), checksum)
        return checksum == self.checksum

    def load_record(self) -> Record:
        """Read the arrays, or raise `InputFileError` if they are corrupt."""
        arrays = []
        with self.path.open("rb") as file:
            if not self.is_intact(file):
                raise make_corrupt_file_error(self.path)
            file.seek(self.start)
            while file.tell() < self.stop:
                arrays.append(np.lib.format.read_array(file, allow_pickle=False))
        return Record(self.metadata, arrays)


def make_corrupt_file_error(path: Path) -> InputFileError:
    """Return the error for a stored file that fails a checksum or is truncated."""
    return make_file_error(
        path, "it is corrupt or truncated. Delete it, and repeat the command that wrote it."
    )


class _ChecksumWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.checksum = file, 0

    def write(self, data: bytes) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self.file.write(data)


def write_record(file: IO[bytes], record: Record) -> None:
    """Write `record` at the file's position. Its header goes last, so that a partial record has none."""
    metadata_bytes, header_offset = json.dumps(record.metadata).encode(), file.tell()
    file.write(bytes(RECORD_HEADER.size) + metadata_bytes)
    start, arrays = file.tell(), _ChecksumWriter(file)
    for array in record.arrays:
        np.lib.format.write_array(arrays, array, allow_pickle=False)
    stop = file.tell()
    file.seek(header_offset)
    file.write(
        RECORD_HEADER.pack(len(metadata_bytes), stop - start, zlib.crc32(metadata_bytes), arrays.checksum)
    )
    file.seek(stop)


def read_records(path: Path, check_arrays: bool = False) -> Iterator[StoredRecord]:
    """Yield the records up to the end of the file, or up to the first partial or corrupt one."""
    with path.open("rb") as file:
        _check_format(path, file.readline(100))
        file_size = path.stat().st_size
        while len(header := file.read(RECORD_HEADER.size)) == RECORD_HEADER.size:
            metadata_length, arrays_length, metadata_checksum, arrays_checksum = RECORD_HEADER.unpack(header)
            start = file.tell() + metadata_length
            if not metadata_length or start + arrays_length > file_size:
                return
            metadata_bytes = file.read(metadata_length)
            if zlib.crc32(metadata_bytes) != metadata_checksum:
                return
            record = StoredRecord(
                path, json.loads(metadata_bytes), start, start + arrays_length, arrays_checksum
            )
            if check_arrays and not record.is_intact(file):
                return
            yield record
            file.seek(record.stop)


def _check_format(path: Path, first_line: bytes) -> None:
    match = re.fullmatch(rb"gxg work file, format (\d+)\n", first_line)
    if not match:
        raise make_corrupt_file_error(path)
    if int(match[1]) > FORMAT_VERSION:
        raise make_file_error(
            path, f"a later release of gxg wrote it, in format {int(match[1])}. Use that one."
        )
