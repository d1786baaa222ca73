"""A bounded disk cache of decoded dosages, for a format whose variants are slow to decompress."""

import os
import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gxg_cli.io.decoded_file import decode_dosages, encode_dosages, read_rows

NOT_CACHED = -1
SPACE_CHECK_BYTES = 1 << 24


class DosageCache:
    """Rows of dosages in a file without a name, which therefore cannot outlive the process. Thread-safe.

    It stops growing at `max_bytes`, or once half of the free space is gone, and is discarded if a write
    fails. A pickled copy caches nothing.
    """

    def __init__(self, variant_count: int, sample_count: int, directory: Path | None, max_bytes: int) -> None:
        """Create an empty cache in `directory`, which defaults to the system's temporary directory."""
        self._row_bytes, self._max_bytes, self._size = 2 * sample_count, max_bytes, 0
        self._offsets = np.full(variant_count, NOT_CACHED, np.int64)
        self._directory, self._lock = directory or Path(tempfile.gettempdir()), threading.Lock()
        self._file: IO[bytes] | None = None
        if max_bytes:
            with suppress(OSError):
                self._min_free_bytes = shutil.disk_usage(self._directory).free // 2
                self._file = tempfile.TemporaryFile(buffering=0, dir=self._directory)  # noqa: SIM115
                weakref.finalize(self, self._file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a disabled cache."""
        return DosageCache, (0, 0, None, 0)

    def read(self, variant_indices: NDArray[np.integer]) -> NDArray[np.float32] | None:
        """Return the dosages of `variant_indices`, or None unless all of them are cached."""
        if (file := self._file) is None or (offsets := self._offsets[variant_indices]).min() == NOT_CACHED:
            return None
        rows = read_rows(file.fileno(), offsets, self._row_bytes)
        return None if rows is None or self._file is None else decode_dosages(rows.view("<u2"))

    def write(self, variant_indices: NDArray[np.integer], dosages: NDArray[np.float32]) -> None:
        """Add those rows of `dosages` that are not cached yet, if they fit."""
        if (file := self._file) is None:
            return
        is_new = self._offsets[variant_indices] == NOT_CACHED
        with self._lock:
            offset, size = self._size, int(is_new.sum()) * self._row_bytes
            if not size or offset + size > self._max_bytes:
                return
            self._size += size
        codes = encode_dosages(dosages if is_new.all() else dosages[is_new])[0]
        try:
            if (
                offset // SPACE_CHECK_BYTES != (offset + size) // SPACE_CHECK_BYTES
                and shutil.disk_usage(self._directory).free < self._min_free_bytes
            ):
                self._max_bytes = 0
            if os.pwrite(file.fileno(), codes.data, offset) != size:
                raise OSError("short write")
        except OSError:
            self._file = None
            with suppress(OSError):
                file.truncate(0)
            return
        self._offsets[variant_indices[is_new]] = np.arange(offset, offset + size, self._row_bytes)
