"""The executor on the workers of a Dask cluster, which read the genotypes from a shared file system."""

import pickle
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker, Scheduler
from distributed.client import ClosedClientError

from gxg_cli import __version__
from gxg_cli.errors import ConfigurationError, ExecutionError, GxgError
from gxg_cli.runtime.dask_worker import JobPlugin, describe_task_error, run_task
from gxg_cli.runtime.executor import BlockTransform
from gxg_cli.runtime.job import Block, BlockResult, Job
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.summary import record_info

PENDING_TASKS_PER_THREAD = 4
POLL_INTERVAL_SECONDS = 1.0
CONNECTION_ERRORS = (OSError, CancelledError, ClosedClientError)


class DaskCluster:
    """A connection to `scheduler`: an address, or the file that `dask scheduler --scheduler-file` writes."""

    def __init__(self, scheduler: str) -> None:
        self.scheduler = scheduler
        is_file = Path(scheduler).is_file()
        if not is_file and ":" not in scheduler:
            raise ConfigurationError(
                f"`scheduler` {scheduler} is neither a file nor an address like tcp://node:8786."
            )
        if is_file and b'"address"' not in Path(scheduler).read_bytes():
            raise ExecutionError(f"{scheduler} is not a file from `dask scheduler --scheduler-file`.")
        try:
            location: dict[str, Any] = {"scheduler_file" if is_file else "address": scheduler}
            self.client = Client(**location, set_as_default=False)
        except ValueError as error:
            raise ConfigurationError(
                f"`scheduler` {scheduler} is no address like tcp://node:8786: {error}"
            ) from error
        except OSError as error:
            raise ExecutionError(
                f"No Dask scheduler answers at {scheduler}. Start one, or check the address."
            ) from error

    def close(self) -> None:
        """Close the connection."""
        self.client.close()

    def create_executor(self, genotype_paths: Sequence[Path]) -> DaskExecutor:
        """Return an executor of jobs that read `genotype_paths`."""
        return DaskExecutor(self.client, self.scheduler, genotype_paths)


@dataclass(frozen=True)
class DaskExecutor:
    """Runs blocks on the workers, which first verify that they read the same `genotype_paths`."""

    client: Client
    scheduler: str
    genotype_paths: Sequence[Path]

    def map_blocks[Value](
        self, job: Job, blocks: Sequence[Block], transform: BlockTransform[Value]
    ) -> Iterator[Value]:
        """Yield `transform(block, job.run_block(block))` in order, and report progress."""
        if not blocks:
            return iter(())
        values = map(transform, blocks, self._run_blocks(job, blocks), strict=True)
        return track_progress(values, [block.item_count for block in blocks], job.label, job.unit)

    def _run_blocks(self, job: Job, blocks: Sequence[Block]) -> Iterator[BlockResult]:
        try:
            with self._register_plugin(JobPlugin(job, self.genotype_paths)) as plugin_name:
                yield from self._iter_results(plugin_name, blocks)
        except KilledWorker as error:
            raise ExecutionError(
                "Several Dask workers died while running one task. Their logs say why; most often they need "
                "more memory."
            ) from error
        except CONNECTION_ERRORS as error:
            raise ExecutionError(
                f"The Dask scheduler at {self.scheduler} was lost during the run."
            ) from error

    @contextmanager
    def _register_plugin(self, plugin: JobPlugin) -> Iterator[str]:
        """Yield the name under which the scheduler sends `plugin` to each worker, also to later ones."""
        name = f"gxg {self.client.id} {uuid.uuid4().hex}"
        try:
            for orphan_name in self.client.run_on_scheduler(_find_orphaned_plugins):
                with suppress(ValueError, OSError):  # Another run has unregistered it.
                    self.client.unregister_worker_plugin(orphan_name)
            try:
                self.client.register_plugin(plugin, name=name)
            except OSError:  # A worker died during the call.
                self.client.register_plugin(plugin, name=name)
            yield name
        except ImportError as error:
            raise ExecutionError(
                f"The Dask scheduler or a worker cannot import gxg ({error}). Start them in this environment."
            ) from error
        finally:
            if self.client.status == "running":
                with suppress(ValueError, *CONNECTION_ERRORS):
                    self.client.unregister_worker_plugin(name)

    def _iter_results(self, plugin_name: str, blocks: Sequence[Block]) -> Iterator[BlockResult]:
        pending: deque[Future] = deque()
        submitted_count, thread_count, last_poll_time, is_waiting = 0, 0, -POLL_INTERVAL_SECONDS, False
        try:
            while pending or submitted_count < len(blocks):
                if (now := time.monotonic()) - last_poll_time >= POLL_INTERVAL_SECONDS:
                    thread_count, last_poll_time = self.client.run_on_scheduler(_count_running_threads), now
                    if not thread_count and not is_waiting:
                        record_info(f"Waiting for Dask workers to join {self.scheduler}")
                    is_waiting = not thread_count
                max_pending_count = PENDING_TASKS_PER_THREAD * max(thread_count, 2)
                while submitted_count < len(blocks) and len(pending) < max_pending_count:
                    arguments = (plugin_name, __version__, pickle.dumps(blocks[submitted_count]))
                    key = f"gxg-{uuid.uuid4().hex}"
                    pending.append(
                        self.client.submit(run_task, *arguments, key=key, priority=-submitted_count)
                    )
                    submitted_count += 1
                if _wait_for_future(pending[0]):
                    yield _get_result(pending.popleft())
        finally:
            for future in pending:
                future.release()


def _count_running_threads(dask_scheduler: Scheduler) -> int:
    """Return the thread count of the workers that accept tasks: neither paused nor closing."""
    return sum(worker.nthreads for worker in dask_scheduler.running)


def _find_orphaned_plugins(dask_scheduler: Scheduler) -> list[str]:
    """Return the names of the plugins of runs that were killed."""
    names = (name.split() for name in dask_scheduler.worker_plugins if name.startswith("gxg "))
    return [" ".join(words) for words in names if words[1] not in dask_scheduler.clients]


def _wait_for_future(future: Future) -> bool:
    """Wait up to `POLL_INTERVAL_SECONDS`, and return True if `future` is done."""
    with suppress(TimeoutError):
        future.exception(timeout=POLL_INTERVAL_SECONDS)
    return future.done()


def _get_result(future: Future) -> BlockResult:
    """Return the result of a finished task; raise `ExecutionError` if Dask itself failed to run it."""
    error = future.exception()
    if error is not None and not isinstance(error, GxgError | KilledWorker):
        raise ExecutionError(
            f"A Dask task failed: {describe_task_error(error)}. See the workers' logs."
        ) from error
    return pickle.loads(future.result())
