"""The genotypes in a .bed or a .pgen, read through pgenlib."""

import hashlib
import os
import threading
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pgenlib
from numpy.typing import NDArray

from gxg_cli.errors import make_file_error
from gxg_cli.io.bed_codec import BED_MAGIC, compute_bed_row_bytes, count_bed_genotypes, decode_bed_rows
from gxg_cli.io.genotype_file import ALT_ALLELE_INDEX, GenotypeFile
from gxg_cli.io.pgen_records import RecordIndex, read_dense_dosages

MAX_RANGE_RATIO = 2  # Of the variants that are read to those that are needed.

# A reader shared between threads returns wrong calls, and opening one takes time in proportion to the samples
# and variants. So each reader is used by one thread at a time, and a bounded pool of them stays open.
_idle_readers: deque[tuple[Hashable, pgenlib.PgenReader]] = deque(maxlen=128)
_idle_lock = threading.Lock()
os.register_at_fork(before=_idle_readers.clear)  # Two processes must not share a file offset.


@dataclass(frozen=True, eq=False, kw_only=True)
class PlinkFile(GenotypeFile):
    """A variant-major .bed, or a .pgen.

    Attributes
    ----------
    mtime_ns
        Keeps pooled readers of an earlier file at the same path from being reused.
    index_path
        The external .pgi index of a .pgen that has one.
    record_index
        The records of a .pgen with dosages.
    """

    mtime_ns: int
    is_bed: bool
    index_path: Path | None = None
    record_index: RecordIndex | None = None

    @property
    def source_paths(self) -> list[Path]:
        """The genotype file, and its external index."""
        return [self.path, self.index_path] if self.index_path else [self.path]

    def read_dosages(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.float32]:
        """Return the stored dosage, or else the hard call, of each sample."""
        dosages = np.empty((len(variant_indices), self.sample_count), np.float32)
        is_pending = np.ones(len(dosages), bool)
        if self.record_index and allele_index == ALT_ALLELE_INDEX:
            is_pending = ~read_dense_dosages(
                self.path,
                self.record_index,
                variant_indices,
                self.file_sample_count,
                self.sample_indices,
                dosages,
            )
        if is_pending.any():
            rows = (
                dosages if is_pending.all() else np.empty((is_pending.sum(), self.sample_count), np.float32)
            )
            with self._acquire_reader() as reader:
                reader.read_dosages_list(variant_indices[is_pending].astype(np.uint32), rows, allele_index)
            if rows is not dosages:
                dosages[is_pending] = rows
        return dosages

    def read_hard_calls(
        self, variant_indices: NDArray[np.integer], allele_index: int = ALT_ALLELE_INDEX
    ) -> NDArray[np.int8]:
        """Return the stored hard calls, which are missing where a dosage is uncertain."""
        if (
            self.sample_indices is None
            and allele_index == ALT_ALLELE_INDEX
            and self._is_dense_in_bed(variant_indices)
        ):
            return decode_bed_rows(
                self._read_bed_range(variant_indices),
                self.sample_count,
                variant_indices.astype(np.intp) - variant_indices.min(),
            )
        calls = np.empty((len(variant_indices), self.sample_count), np.int8)
        with self._acquire_reader() as reader:
            reader.read_list(variant_indices.astype(np.uint32), calls, allele_index)
        return calls

    def count_genotypes(self, variant_indices: NDArray[np.integer]) -> NDArray[np.int32]:
        """Count the stored hard calls without unpacking them."""
        if self._is_dense_in_bed(variant_indices):
            counts = count_bed_genotypes(
                self._read_bed_range(variant_indices), self._bed_sample_mask, self.sample_count
            )
            return counts[variant_indices - variant_indices.min()]
        counts = np.empty((len(variant_indices), 4), np.uint32)
        with self._acquire_reader() as reader:
            for variant_index, row in zip(variant_indices.tolist(), counts, strict=True):
                reader.count(variant_index, row)
        return counts[:, :3].astype(np.int32)

    def _is_dense_in_bed(self, variant_indices: NDArray[np.integer]) -> bool:
        """Return whether to read one range of bytes. pgenlib reacquires the GIL after every variant."""
        return (
            self.is_bed
            and len(variant_indices) > 0
            and bool(np.ptp(variant_indices) < MAX_RANGE_RATIO * len(variant_indices))
        )

    def _read_bed_range(self, variant_indices: NDArray[np.integer]) -> NDArray[np.uint8]:
        """Return the rows from the lowest to the highest of `variant_indices`."""
        start, stop = int(variant_indices.min()), int(variant_indices.max()) + 1
        rows = np.empty((stop - start, compute_bed_row_bytes(self.file_sample_count)), np.uint8)
        with self.path.open("rb") as file:
            file.seek(len(BED_MAGIC) + start * rows.shape[1])
            if file.readinto(rows.data) != rows.size:
                raise make_file_error(self.path, "it was truncated during the run. Start the run again.")
        return rows

    @cached_property
    def _bed_sample_mask(self) -> NDArray[np.uint8]:
        bits = np.zeros((self.file_sample_count, 2), bool)
        bits[slice(None) if self.sample_indices is None else self.sample_indices, 0] = True
        return np.packbits(bits, bitorder="little")

    @cached_property
    def _reader_key(self) -> Hashable:
        subset = None if self.sample_indices is None else hashlib.blake2b(self.sample_indices.data).digest()
        return self.path, self.mtime_ns, self.file_sample_count, self.variant_count, subset

    @contextmanager
    def _acquire_reader(self) -> Iterator[pgenlib.PgenReader]:
        """Yield a reader that no other thread holds."""
        with _idle_lock:
            entry = next((entry for entry in reversed(_idle_readers) if entry[0] == self._reader_key), None)
            if entry:
                _idle_readers.remove(entry)
        try:
            reader = entry[1] if entry else self._open_reader()
            yield reader
        except RuntimeError as error:
            detail = error.args[0]
            detail = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
            raise make_file_error(
                self.path, f"it cannot be read ({detail.strip().rstrip('.')}). Copy the whole fileset again."
            ) from error
        with _idle_lock:
            _idle_readers.append((self._reader_key, reader))

    def _open_reader(self) -> pgenlib.PgenReader:
        allele_offsets = None
        if self.allele_counts:
            allele_counts = np.full(self.variant_count + 1, 2, np.uintp)
            allele_counts[0] = 0
            allele_counts[1:][list(self.allele_counts)] = list(self.allele_counts.values())
            allele_offsets = np.cumsum(allele_counts)
        return pgenlib.PgenReader(
            os.fsencode(self.path),
            self.file_sample_count,
            self.variant_count,
            self.sample_indices,
            allele_offsets,
        )
