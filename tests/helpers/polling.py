"""Synchronization of tests with other processes and threads."""

import time

POLL_INTERVAL_SECONDS = 0.05


def wait_until(condition, timeout):
    """Poll until `condition()` is true; raise `TimeoutError` after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() >= deadline:
            raise TimeoutError(f"Condition {condition!r} is still false after {timeout} s.")
        time.sleep(POLL_INTERVAL_SECONDS)
