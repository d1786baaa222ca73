"""The fields of a .pgen header that pgenlib does not expose."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from gxg_cli.errors import make_file_error
from gxg_cli.io.pgen_records import RecordIndex

MAGIC = b"\x6c\x1b"
HEADER = struct.Struct("<2sBIIB")  # Magic number, mode, variant count, sample count, control byte.
HARD_CALL_MODE, DOSAGE_MODES = 0x02, (0x03, 0x04)
INDEXED_MODES, EXTERNAL_INDEX_MODES = (0x10, 0x11), (0x20, 0x21)
PGEN_PREFIXES = tuple(
    MAGIC + bytes([mode]) for mode in (HARD_CALL_MODE, *DOSAGE_MODES, *INDEXED_MODES, *EXTERNAL_INDEX_MODES)
)
VARIANTS_PER_INDEX_BLOCK = 1 << 16
DOSAGE_RECORD_BITS = 0x60


@dataclass(frozen=True)
class PgenHeader:
    """The dimensions of a .pgen, the path of any external index, and its records if any has dosages."""

    variant_count: int
    sample_count: int
    stores_dosages: bool
    index_path: Path | None
    record_index: RecordIndex | None


def get_index_path(path: Path) -> Path:
    """Return the path at which pgenlib looks for the external index of the .pgen `path`."""
    return path.with_name(f"{path.name}.pgi")


def read_pgen_header(path: Path) -> PgenHeader:
    """Read the header of a file that starts with one of `PGEN_PREFIXES`."""
    with path.open("rb") as file:
        mode = file.read(3)[2]
    index_path = get_index_path(path) if mode in EXTERNAL_INDEX_MODES else None
    if index_path and not index_path.is_file():
        raise make_file_error(path, f"its index, {index_path}, does not exist. Copy that file too.")
    with (index_path or path).open("rb") as file:
        if len(header := file.read(HEADER.size)) < HEADER.size:
            raise make_file_error(index_path or path, "it is truncated. Copy the whole fileset again.")
        _, _, variant_count, sample_count, control = HEADER.unpack(header)
        stores_dosages = mode in DOSAGE_MODES or (mode != HARD_CALL_MODE and bool(control & 0x08))
        record_index = None
        if mode in INDEXED_MODES + EXTERNAL_INDEX_MODES and control & 0x0C == 0x04:
            record_index = _read_record_index(file, variant_count, control)
            stores_dosages = bool((record_index.types & DOSAGE_RECORD_BITS).any())
    return PgenHeader(
        variant_count, sample_count, stores_dosages, index_path, record_index if stores_dosages else None
    )


def _read_record_index(file: BinaryIO, variant_count: int, control: int) -> RecordIndex:
    """Read the blocks' offsets, then each block's record types (8 bits), sizes and unused fields."""

    def read_bytes(count: int) -> NDArray[np.uint8]:
        if len(content := file.read(count)) < count:
            raise make_file_error(file.name, "it is truncated. Copy the whole fileset again.")
        return np.frombuffer(content, np.uint8)

    block_starts = range(0, variant_count, VARIANTS_PER_INDEX_BLOCK)
    size_bytes, allele_count_bytes = 1 + (control & 3), control >> 4 & 3
    types, starts, stops = [np.empty(0, np.uint8)], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for start, offset in zip(block_starts, read_bytes(8 * len(block_starts)).view("<i8"), strict=True):
        count = min(VARIANTS_PER_INDEX_BLOCK, variant_count - start)
        types.append(read_bytes(count))
        sizes = read_bytes(count * size_bytes).reshape(count, size_bytes) @ 256 ** np.arange(size_bytes)
        stops.append(offset + np.cumsum(sizes))
        starts.append(stops[-1] - sizes)
        flag_bytes = (count + 7) // 8 if control >> 6 == 3 else 0
        file.seek(count * allele_count_bytes + flag_bytes, os.SEEK_CUR)
    return RecordIndex(np.concatenate(types), np.concatenate(starts), np.concatenate(stops))
