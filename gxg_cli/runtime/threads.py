"""Ordered maps on a pool of threads."""

import contextvars
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import zip_longest

PENDING_TASKS_PER_THREAD = 3

_current_pool: contextvars.ContextVar[ThreadPoolExecutor | None] = contextvars.ContextVar(
    "pool", default=None
)


def map_on_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], thread_count: int
) -> Iterator[Result]:
    """Yield `function(task)` in order. Only a few tasks run ahead of the consumer, which bounds memory."""
    context, pool = contextvars.copy_context(), ThreadPoolExecutor(thread_count) if thread_count > 1 else None
    context.run(_current_pool.set, pool)

    def run_task(task: Task) -> Result:
        return context.copy().run(function, task)

    if pool is None:
        yield from map(run_task, tasks)
        return
    try:
        yield from pool.map(run_task, tasks, buffersize=PENDING_TASKS_PER_THREAD * thread_count)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def provide_idle_threads(thread_count: int) -> Iterator[None]:
    """Let `run_with_idle_threads` use `thread_count` threads in this block, with the calling one."""
    with (
        ThreadPoolExecutor(max(1, thread_count - 1)) as pool,
        _current_pool.set(pool if thread_count > 1 else None),
    ):
        yield


def run_with_idle_threads[Task](function: Callable[[Task], None], tasks: Sequence[Task]) -> None:
    """Call `function` on each task. The idle threads of `map_on_threads` or `provide_idle_threads` help."""
    pool = _current_pool.get()
    futures = [pool.submit(function, task) for task in tasks[1:]] if pool else []
    started_futures = []
    for task, future in zip_longest(tasks, [None, *futures][: len(tasks)]):
        if future is None or future.cancel():
            function(task)
        else:
            started_futures.append(future)
    for future in started_futures:
        future.result()
