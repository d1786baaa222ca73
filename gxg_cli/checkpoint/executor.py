"""The executor that resumes a job, selects its shard, and stores its results."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gxg_cli.checkpoint import format_v1
from gxg_cli.checkpoint.file import StoredJob
from gxg_cli.checkpoint.format_v1 import RecordKey, RecordKind
from gxg_cli.checkpoint.records import StoredRecord, make_corrupt_file_error
from gxg_cli.checkpoint.sharding import select_shard_blocks
from gxg_cli.checkpoint.store import TraitCheckpoint
from gxg_cli.errors import ExecutionError
from gxg_cli.io.write_guard import check_inputs_unchanged
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.runtime.executor import BlockTransform, Executor
from gxg_cli.runtime.job import Block, Job
from gxg_cli.runtime.summary import record_info, record_warning
from gxg_cli.runtime.threads import map_on_threads


class _Plan(NamedTuple):
    completed_blocks: dict[Block, StoredRecord]
    pending_blocks: list[Block]


@dataclass(frozen=True)
class CheckpointExecutor:
    """Wraps `executor`, which runs only the blocks that `checkpoint` lacks.

    A job `is_shared` if every shard needs all of its blocks. `thread_count` threads load stored blocks.
    """

    executor: Executor
    checkpoint: TraitCheckpoint
    is_shared: bool = False
    thread_count: int = 1

    def map_blocks[Value](
        self, job: Job, blocks: Sequence[Block], transform: BlockTransform[Value]
    ) -> Iterator[Value]:
        """Yield the transformed results of this shard. A stored plan takes precedence over `blocks`."""
        completed_blocks, pending_blocks = self._make_plan(job, blocks)
        completed_count = sum(block.item_count for block in completed_blocks)
        if self.checkpoint.shard and not self.is_shared:
            item_count = completed_count + sum(block.item_count for block in pending_blocks)
            unit = job.unit[0].upper() + job.unit[1:]
            record_info(f"{unit} in this shard: {item_count:,}", shard_item_count=item_count)
        if completed_blocks and pending_blocks:
            record_info(f"{job.label} resumed: {completed_count:,} {job.unit} were done")

        def load_block(block: Block) -> Value:
            return transform(block, format_v1.decode_block_result(completed_blocks[block].load_record()))

        yield from map_on_threads(load_block, sorted(completed_blocks), self.thread_count)
        computed = self.executor.map_blocks(
            job, pending_blocks, lambda block, result: (result, transform(block, result))
        )
        for block, (result, value) in zip(pending_blocks, computed, strict=True):
            check_inputs_unchanged()
            byte_count = int(result.rows.estimated_size()) + sum(array.nbytes for array in result.arrays)
            encode = functools.partial(format_v1.encode_block_result, block, result)
            self.checkpoint.store_record(RecordKind.PART, job.name, self.is_shared, encode, byte_count)
            yield value

    def _make_plan(self, job: Job, blocks: Sequence[Block]) -> _Plan:
        checkpoint = self.checkpoint
        if checkpoint.merged_shards and not self.is_shared:
            return self._merge_plans(job)
        if stored := self._find_stored_job(job):
            return _load_plan(stored)
        selected = list(blocks)
        if checkpoint.shard and not self.is_shared:
            selected = select_shard_blocks(job, blocks, *checkpoint.shard)

        def encode_plan() -> tuple[dict[str, Any], list[NDArray[Any]]]:
            metadata: dict[str, Any] = {
                RecordKey.JOB_DIGEST: job.compute_digest(),
                RecordKey.TILING_DIGEST: compute_digest(format_v1.encode_blocks(blocks)),
            }
            return metadata, [format_v1.encode_blocks(selected)]

        checkpoint.store_record(RecordKind.PLAN, job.name, self.is_shared, encode_plan)
        return _Plan({}, selected)

    def _find_stored_job(self, job: Job) -> StoredJob | None:
        checkpoint = self.checkpoint
        sources = [checkpoint.previous_run, *(checkpoint.shared_sources if self.is_shared else [])]
        for stored in filter(None, (source.jobs.get(job.name) for source in sources if source)):
            if stored.plan.metadata[RecordKey.JOB_DIGEST] == job.compute_digest():
                return stored
            if checkpoint.must_resume:
                raise ExecutionError(
                    f"{stored.plan.path} is for other {job.unit} than these. Restore the inputs, or drop "
                    "`resume` to start again."
                )
            record_warning(
                "checkpoint_recomputed",
                f"{stored.plan.path} is for other {job.unit} or another model. Its blocks are recomputed.",
            )
        return None

    def _merge_plans(self, job: Job) -> _Plan:
        stored_jobs = [shard.jobs[job.name] for shard in self.checkpoint.merged_shards]
        reference = stored_jobs[0].plan

        def list_mismatches(key: RecordKey, expected: str) -> str:
            return ", ".join(
                str(stored.plan.path) for stored in stored_jobs if stored.plan.metadata[key] != expected
            )

        if paths := list_mismatches(RecordKey.JOB_DIGEST, job.compute_digest()):
            raise ExecutionError(
                f"These shards tested other {job.unit}, or used another model of relatedness, than this "
                f"merge would: {paths}. Use `prepare`, and run them again."
            )
        if paths := list_mismatches(RecordKey.TILING_DIGEST, reference.metadata[RecordKey.TILING_DIGEST]):
            raise ExecutionError(
                f"Block layout mismatch: {paths} are tiled differently from {reference.path}. Run all shards "
                "with one release."
            )
        completed_blocks: dict[Block, StoredRecord] = {}
        for stored in stored_jobs:
            plan = _load_plan(stored)
            if plan.pending_blocks:
                raise make_corrupt_file_error(stored.plan.path)
            completed_blocks |= plan.completed_blocks
        return _Plan(completed_blocks, [])


def _load_plan(stored: StoredJob) -> _Plan:
    blocks = map(format_v1.decode_block, stored.plan.load_record().arrays[0].tolist())
    return _Plan(stored.block_records, [block for block in blocks if block not in stored.block_records])
