"""A trivial job, and the contract that every executor must meet."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gxg_cli.runtime.job import BlockResult, Job, MemoryEstimate, plan_row_blocks


@dataclass
class ExpressionJob(Job):
    """Each block returns its row indices, and the value of `source` as its only array."""

    source: str = "np.arange(3)"
    bytes_per_thread: int = 1
    name, label, unit = "expression", "Rows", "rows"

    def plan_blocks(self):
        return plan_row_blocks(100, 7)

    def compute_digest(self):
        return self.source

    def estimate_memory(self):
        return MemoryEstimate(0, self.bytes_per_thread)

    def run_block(self, block):
        rows = pl.DataFrame({"index": np.arange(block.row_start, block.row_stop)})
        return BlockResult(rows, np.array([block.item_count]), (eval(self.source),))


def assert_executor_contract(executor):
    """Assert that `executor` transforms the result of each given block once, in order."""
    job = ExpressionJob()
    blocks = job.plan_blocks()
    values = list(executor.map_blocks(job, blocks, lambda block, result: (block, result)))
    assert [block for block, _ in values] == blocks
    assert pl.concat(result.rows for _, result in values)["index"].to_list() == list(range(100))
    assert all(result.counts == [block.item_count] for block, result in values)
    assert all(result.arrays[0].tolist() == [0, 1, 2] for _, result in values)
    assert not list(executor.map_blocks(job, [], lambda *_: None))
