"""Columns of text, kept in a temporary file once they outgrow a small buffer."""

import bisect
import os
import tempfile
import weakref
from typing import NamedTuple

import numpy as np
import polars as pl

MAX_BUFFER_BYTES = 1 << 23
READ_AHEAD_BYTES = 512  # A wide table is read in many short pieces.
OFFSET_BYTES = 8


class _Block(NamedTuple):
    column_indices: range
    file_offset: int  # Of the columns' int64 boundaries, which precede their text.


class ColumnStore:
    """A table that is written in rectangular blocks and read by column, in memory independent of its size.

    Cells contain no newline. Instances are not thread-safe.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_BUFFER_BYTES, buffering=READ_AHEAD_BYTES)  # noqa: SIM115
        self._blocks: list[_Block] = []
        self.skipped_row_count = 0  # Leading rows that `read_column` omits.
        weakref.finalize(self, self._file.close)

    def append_block(self, cells: pl.Series, column_indices: range) -> None:
        """Append `cells`, in column-major order, to `column_indices`: the last block's, or the next ones."""
        if cells.is_empty():
            return
        cell_bytes = cells.str.len_bytes().to_numpy().reshape(len(column_indices), -1)
        column_bytes = cell_bytes.sum(axis=1, dtype=np.int64) + cell_bytes.shape[1]
        file_offset = self._file.seek(0, os.SEEK_END)
        text_offset = file_offset + OFFSET_BYTES * (len(column_indices) + 1)
        self._file.write((text_offset + np.cumulative_sum(column_bytes, include_initial=True)).tobytes())
        self._file.write(cells.str.join("\n").cast(pl.Binary)[0])
        self._file.write(b"\n")
        self._blocks.append(_Block(column_indices, file_offset))

    def read_column(self, column_index: int) -> pl.Series:
        """Return the cells of one column."""
        parts = []
        block_stop = bisect.bisect_right(
            self._blocks, column_index, key=lambda block: block.column_indices.start
        )
        block_start = bisect.bisect_right(
            self._blocks, column_index, key=lambda block: block.column_indices.stop
        )
        for column_indices, file_offset in self._blocks[block_start:block_stop]:
            self._file.seek(file_offset + OFFSET_BYTES * column_indices.index(column_index))
            start, stop = memoryview(self._file.read(2 * OFFSET_BYTES)).cast("q")
            self._file.seek(start)
            parts.append(self._file.read(stop - start))
        return pl.Series([b"".join(parts)[:-1].decode()]).str.split("\n")[0][self.skipped_row_count :]
