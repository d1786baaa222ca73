"""Tasks that share their work with the idle threads of a pool."""

import threading

import pytest

from gxg_cli.runtime.threads import map_on_threads, run_with_idle_threads

TIMEOUT_SECONDS = 30


@pytest.mark.parametrize("thread_count", [1, 2, 5])
def test_each_subtask_runs_once_on_the_threads_of_the_pool(thread_count):
    thread_ids = set()

    def run_task(subtask_count):
        finished = []
        run_with_idle_threads(
            lambda index: (finished.append(index), thread_ids.add(threading.get_ident())),
            range(subtask_count),
        )
        return sorted(finished)

    assert list(map_on_threads(run_task, range(20), thread_count)) == [list(range(n)) for n in range(20)]
    assert len(thread_ids) <= thread_count


def test_error_on_an_idle_thread_reaches_the_caller():
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def run_subtask(index):
        barrier.wait()  # Returns only if another thread runs the other subtask.
        if index:
            raise KeyError(index)

    with pytest.raises(KeyError):
        list(map_on_threads(lambda _: run_with_idle_threads(run_subtask, range(2)), [0], 2))
