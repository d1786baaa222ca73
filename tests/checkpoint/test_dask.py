import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from gxg_cli.errors import GxgError
from gxg_cli.runtime.executor import run_job
from tests.helpers.jobs import ExpressionJob, assert_executor_contract
from tests.helpers.polling import wait_until

distributed = pytest.importorskip("distributed")

from gxg_cli.runtime import dask_executor  # noqa: E402

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"

# Records each job loaded and each block started. The first worker to start its third block is killed.
PRELOAD_SCRIPT = """
import contextlib, itertools, os, signal
from gxg_cli.pairs.jobs import PairScanJob
from gxg_cli.runtime.dask_worker import JobPlugin
def record_event(event):
    with open("events", "a") as events:
        print(event, os.getpid(), file=events)
def dask_setup(worker):
    run_block, load_job, counter = PairScanJob.run_block, JobPlugin.load_job, itertools.count(1)
    def record_and_run_block(self, block):
        record_event("block")
        if next(counter) == 3:
            with contextlib.suppress(FileExistsError):
                open("killed", "x").close()
                os.kill(os.getpid(), signal.SIGKILL)
        return run_block(self, block)
    PairScanJob.run_block = record_and_run_block
    JobPlugin.load_job = lambda *arguments: record_event("load") or load_job(*arguments)
"""


@contextmanager
def start_dask_process(directory, *arguments):
    """Run a Dask process on loopback, in a working directory that holds none of the inputs."""
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}  # For tests.helpers.
    with subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def start_worker(directory):
    return start_dask_process(directory, "worker", "--no-nanny", "--nthreads", "1", "--preload", "preload.py")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler without workers, until a test adds them."""
    directory = tmp_path_factory.mktemp("cluster")
    (directory / "preload.py").write_text(PRELOAD_SCRIPT)
    with ExitStack() as stack:
        stack.enter_context(start_dask_process(directory, "scheduler", "--port", "0"))
        file = directory / "scheduler.json"
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), timeout=120)
        client = stack.enter_context(distributed.Client(scheduler_file=str(file), set_as_default=False))

        def ensure_workers(count, min_running_count=None):
            started = [
                stack.enter_context(start_worker(directory)) for _ in range(count - len(client.nthreads()))
            ]
            client.wait_for_workers(min_running_count or count, timeout=120)
            return started

        yield directory, client, ensure_workers


def list_job_plugins(client):
    names = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    return [name for name in names if name.startswith("gxg")]


def test_scan_survives_late_and_killed_workers(
    cluster, search_arguments, assert_same_tables, working_directory
):
    directory, client, ensure_workers = cluster
    command = [
        sys.executable,
        "-m",
        "gxg_cli",
        *search_arguments,
        "--scheduler",
        directory / "scheduler.json",
        "--out",
        "out",
    ]
    client.register_plugin(distributed.WorkerPlugin(), name="gxg Client-killed-earlier 0")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as client_process:
        try:
            assert any(line.startswith("Waiting for Dask workers") for line in client_process.stderr)
            workers = ensure_workers(2, min_running_count=1)  # One can be killed before the other joins.
            stderr = client_process.communicate(timeout=240)[1]
        finally:
            client_process.kill()
    assert client_process.returncode == 0, stderr
    assert_same_tables("out")
    assert {process.poll() for process in workers} == {None, -signal.SIGKILL}
    events = (directory / "events").read_text().splitlines()
    assert [events.count(f"load {process.pid}") for process in workers] == [1, 1]
    assert min(events.count(f"block {process.pid}") for process in workers) == 3
    assert not list_job_plugins(client)


def test_all_pairs_match_local_run(cluster, run_cli, small_run_arguments, assert_same_tables):
    _, client, ensure_workers = cluster
    ensure_workers(1)
    command = ["limepi", "pairs", *small_run_arguments, "--all", "--max-p", 0.01]
    run_cli(*command, "--out", "single")
    run_cli(*command, "--scheduler", client.scheduler.address, "--out", "out")
    assert_same_tables("out", "single")


@pytest.mark.parametrize("analysis", ["fit", "scan"])
def test_gene_pairs_match_local_run(cluster, run_cli, assert_same_tables, monkeypatch, analysis):
    _, client, ensure_workers = cluster
    ensure_workers(1)
    command = [
        "pathgxg",
        analysis,
        "--bfile",
        EXAMPLE_DIRECTORY / "cohort",
        "--pheno",
        EXAMPLE_DIRECTORY / "pathways.pheno",
    ]
    command += [
        "--gene-map",
        EXAMPLE_DIRECTORY / "pathways.genes",
        "--gmt",
        EXAMPLE_DIRECTORY / "pathways.gmt",
    ]
    run_cli(*command, "--out", "single")
    task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    run_cli(*command, "--scheduler", client.scheduler.address, "--out", "out")
    assert client.run(lambda dask_worker: dask_worker.state.executed_count) != task_counts
    assert_same_tables("out", "single")

    monkeypatch.setattr("gxg_cli.gene_pairs.gene_set.BASE_MEMORY", 1 << 50)
    stderr = run_cli(*command, "--scheduler", client.scheduler.address, "--memory", 1 << 31, status=1)
    assert "The Dask worker" in stderr and "Give the workers more memory" in stderr


@pytest.fixture
def connection(cluster):
    _, client, ensure_workers = cluster
    ensure_workers(1)
    with closing(dask_executor.DaskCluster(client.scheduler.address)) as dask_cluster:
        yield dask_cluster


def test_executor_contract(connection):
    assert_executor_contract(connection.create_executor([]))


def test_worker_reports_insufficient_memory(connection):
    with pytest.raises(GxgError, match=r"needs about 1,073,741,824 MiB.*more memory"):
        list(run_job(ExpressionJob(bytes_per_thread=1 << 50), connection.create_executor([])))


def test_worker_reports_different_genotype_file(connection, working_directory, monkeypatch):
    monkeypatch.setattr("gxg_cli.runtime.dask_worker.compute_file_digest", lambda _: "of another file")
    with pytest.raises(GxgError, match=r"cannot read .*d\.bed, or finds another file"):
        list(run_job(ExpressionJob(), connection.create_executor([working_directory / "d.bed"])))


def test_worker_reports_different_release(connection, monkeypatch):
    monkeypatch.setattr(dask_executor, "__version__", "0.0")
    with pytest.raises(GxgError, match=r"and this is gxg 0\.0"):
        list(run_job(ExpressionJob(), connection.create_executor([])))


@pytest.mark.parametrize(
    "source, expected",
    [
        ("(lambda f: f(f))(lambda f: f(f))", "RecursionError"),
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("__import__('sys').exit(3)", "SystemExit: 3"),
        ("__import__('threading').Lock()", "TypeError: cannot pickle"),
    ],
)
def test_failing_task_gives_one_error(connection, source, expected):
    with pytest.raises(GxgError, match=f"A task failed on the Dask worker .*{expected}"):
        list(run_job(ExpressionJob(source), connection.create_executor([])))


def test_unreachable_scheduler(run_cli, small_run_arguments, working_directory, monkeypatch):
    import dask

    command = ["limepi", "pairs", *small_run_arguments, "--scheduler"]
    with socket.socket() as unused_socket, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
        assert f"No Dask scheduler answers at {address}" in run_cli(*command, address, status=1)
    assert "neither a file nor an address" in run_cli(*command, "absent.json", status=2)
    assert "not a file from `dask scheduler" in run_cli(
        *command, os.fspath(working_directory / "few"), status=1
    )
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[dask]"' in run_cli(*command, address, status=1)
