"""The division of a job's blocks into shards."""

from bisect import bisect_left
from collections.abc import Sequence

from gxg_cli.runtime.job import Block, Job


def select_shard_blocks(
    job: Job, blocks: Sequence[Block], shard_number: int, shard_count: int
) -> list[Block]:
    """Return an equal fraction of the work, interleaved over the grid because regions differ in cost.

    `shard_number` starts at 1.
    """
    interleaved = [
        block for first in range(min(shard_count, len(blocks))) for block in blocks[first::shard_count]
    ]
    total_count = sum(block.item_count for block in blocks)
    start, stop = total_count * (shard_number - 1) // shard_count, total_count * shard_number // shard_count
    selected = []
    for block in interleaved:
        part = block._replace(
            row_start=_find_split_row(job, block, start), row_stop=_find_split_row(job, block, stop)
        )
        if part.row_start < part.row_stop and (item_count := job.count_work(part)):
            selected.append(part._replace(item_count=item_count))
        start, stop = start - block.item_count, stop - block.item_count
    return sorted(selected)


def _find_split_row(job: Job, block: Block, item_count: int) -> int:
    """Return the row of `block` that has about `item_count` items before it."""
    if not job.is_divisible or not 0 < item_count < block.item_count:
        return block.row_stop if item_count > block.item_count / 2 else block.row_start
    rows = range(block.row_start, block.row_stop)
    return block.row_start + bisect_left(
        rows, item_count, key=lambda row: job.count_work(block._replace(row_stop=row))
    )
