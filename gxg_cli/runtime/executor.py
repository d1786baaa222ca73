"""The executor protocol, and its implementation on a pool of threads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from tqdm import tqdm

from gxg_cli.runtime.job import Block, BlockResult, Job
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import record_info
from gxg_cli.runtime.threads import map_on_threads

MIN_REPORTED_SECONDS = 10

type BlockTransform[Value] = Callable[[Block, BlockResult], Value]


class Executor(Protocol):
    """Runs the blocks of a job."""

    def map_blocks[Value](
        self, job: Job, blocks: Sequence[Block], transform: BlockTransform[Value]
    ) -> Iterator[Value]:
        """Yield `transform(block, job.run_block(block))` in order. `transform` may run on any thread."""
        ...


def run_job(job: Job, executor: Executor) -> Iterator[BlockResult]:
    """Yield the result of each block of `job`, in order."""
    return executor.map_blocks(job, job.plan_blocks(), lambda _, result: result)


@dataclass(frozen=True)
class ThreadExecutor:
    """Runs blocks on as many threads as `resources` allow, with `reserved_bytes` of memory already in use."""

    resources: Resources = Resources()  # noqa: RUF009  It is frozen.
    reserved_bytes: int = 0

    def map_blocks[Value](
        self, job: Job, blocks: Sequence[Block], transform: BlockTransform[Value]
    ) -> Iterator[Value]:
        """Yield `transform(block, job.run_block(block))` in order, and report progress."""
        if not blocks:
            return iter(())
        memory = job.estimate_memory()
        thread_count = self.resources.compute_thread_count(
            memory.shared + self.reserved_bytes, memory.per_thread, f"The scan of {job.unit}"
        )
        if thread_count < self.resources.thread_count:
            record_info(f"Threads for the {job.unit}: {thread_count}, as many as the memory allows")
        item_counts = [block.item_count for block in blocks]
        seconds = job.estimate_seconds(sum(item_counts)) / thread_count
        if seconds > MIN_REPORTED_SECONDS:
            threads = f"{thread_count} thread{'' if thread_count == 1 else 's'}"
            record_info(f"Time estimate: roughly {tqdm.format_interval(seconds)} on {threads}")
        values = map_on_threads(lambda block: transform(block, job.run_block(block)), blocks, thread_count)
        return track_progress(values, item_counts, job.label, job.unit)
