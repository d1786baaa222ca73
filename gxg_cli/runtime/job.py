"""The description of a scan as independent blocks, which threads, shards, checkpoints and Dask all run."""

from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray


class Block(NamedTuple):
    """A rectangle of a job's grid, with exclusive stops, and the number of variants or pairs in it."""

    row_start: int
    row_stop: int
    column_start: int
    column_stop: int
    item_count: int


class BlockResult(NamedTuple):
    """Rows of a table, counts that are specific to the job, and any further arrays."""

    rows: pl.DataFrame
    counts: NDArray[np.int64]
    arrays: tuple[NDArray[Any], ...] = ()


class MemoryEstimate(NamedTuple):
    """Peak bytes: for the process, and for each thread that runs a block."""

    shared: float
    per_thread: float


class Job(Protocol):
    """A picklable scan. It accepts any block of its grid, so blocks planned by an earlier release still run.

    Attributes
    ----------
    name
        Identifies the job in stored files, and so never changes.
    label, unit
        Name the job and its items in messages.
    is_divisible
        Whether a block may be split between rows with no change in any result.
    """

    name: str
    label: str
    unit: str
    is_divisible: bool = True

    def plan_blocks(self) -> list[Block]:
        """Return all blocks, in order. Their shapes depend on the size of the data alone."""
        ...

    def count_work(self, block: Block) -> int:
        """Return the number of items in the rectangle of `block`, ignoring its `item_count`."""
        return block.row_stop - block.row_start

    def compute_digest(self) -> str:
        """Return a digest of what the rows and columns of the grid stand for."""
        ...

    def estimate_memory(self) -> MemoryEstimate:
        """Return the memory that running the blocks takes."""
        ...

    def estimate_seconds(self, item_count: int) -> float:
        """Return the approximate CPU time of `item_count` items, or 0 if it is unknown."""
        return 0.0

    def run_block(self, block: Block) -> BlockResult:
        """Compute one block. Safe to call from several threads at once."""
        ...


def plan_row_blocks(row_count: int, rows_per_block: int) -> list[Block]:
    """Return consecutive blocks of a grid with one column, and one item in each row."""
    bounds = [*range(0, row_count, rows_per_block), row_count]
    return [Block(start, stop, 0, 1, stop - start) for start, stop in pairwise(bounds)]
