"""The part of `DaskExecutor` that runs on a worker."""

import os
import pickle
import textwrap
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from gxg_cli import __version__
from gxg_cli.errors import ExecutionError, GxgError
from gxg_cli.runtime.digests import compute_file_digest
from gxg_cli.runtime.job import Job
from gxg_cli.runtime.resources import Resources

MAX_ERROR_TEXT_LENGTH = 500
_job_load_lock = threading.Lock()


class JobPlugin(WorkerPlugin):
    """A job, which stays pickled until a task has checked that the worker can run it."""

    def __init__(self, job: Job, genotype_paths: Sequence[Path]) -> None:
        self.pickled_job = pickle.dumps(job, pickle.HIGHEST_PROTOCOL)
        self.shared_bytes, self.bytes_per_thread = job.estimate_memory()
        self.digests = {path.resolve(): compute_file_digest([path]) for path in genotype_paths}
        self.job: Job | None = None

    def load_job(self, worker: Any) -> Job:
        """Check the worker's genotype files and memory, and unpickle the job."""
        for path, expected_digest in self.digests.items():
            if not os.access(path, os.R_OK) or compute_file_digest([path]) != expected_digest:
                raise ExecutionError(
                    f"The Dask worker {worker.address} cannot read {path}, or finds another file there. Put "
                    "the genotypes on a file system that all nodes share, under one path."
                )
        if memory_limit := worker.memory_manager.memory_limit:
            thread_count = worker.state.nthreads
            Resources(thread_count, memory_limit).check_memory(
                self.shared_bytes + thread_count * self.bytes_per_thread,
                f"The Dask worker {worker.address}",
                "Give the workers more memory, or fewer threads.",
            )
        job = pickle.loads(self.pickled_job)
        threadpool_limits(1)  # As in a local run. Unpickling has loaded the BLAS libraries.
        return job


def run_task(plugin_name: str, release: str, pickled_block: bytes) -> bytes:
    """Return the pickled result of a block. The signature never changes, so the release check is reached."""
    worker = get_worker()
    if release != __version__:
        raise ExecutionError(
            f"The Dask worker {worker.address} has gxg {__version__}, and this is gxg {release}. Start the "
            "workers in this environment."
        )
    try:
        plugin = worker.plugins[plugin_name]
        assert isinstance(plugin, JobPlugin)
        with _job_load_lock:
            if plugin.job is None:
                plugin.job, plugin.pickled_job = plugin.load_job(worker), b""
        return pickle.dumps(plugin.job.run_block(pickle.loads(pickled_block)), pickle.HIGHEST_PROTOCOL)
    except GxgError as error:
        message = str(error)
    except BaseException as error:
        traceback.print_exc()
        message = (
            f"A task failed on the Dask worker {worker.address}: {describe_task_error(error)}. The worker's "
            "log has the traceback."
        )
    # Raised outside the handler: Dask pickles the whole exception chain, and hangs if that fails.
    raise ExecutionError(message)


def describe_task_error(error: BaseException) -> str:
    """Return the type and the shortened message of `error`."""
    return textwrap.shorten(f"{type(error).__name__}: {error}", MAX_ERROR_TEXT_LENGTH).rstrip(":.")
