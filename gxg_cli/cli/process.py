"""Process settings, logging handlers and the log of a failed run."""

import logging
import os
import shlex
import signal
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gxg_cli import __version__
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.errors import GxgError
from gxg_cli.runtime.allocator import configure_allocator
from gxg_cli.runtime.resources import detect_resources
from gxg_cli.runtime.summary import logger, message_formatter

MAX_FAILURE_LOG_LINE_COUNT = 1000
LOG_SIGNATURE = "Version: gxg "


def configure_process(execution: ExecutionConfig) -> None:
    """Apply the thread count and handle SIGTERM. Call it before polars, which sizes its pool on import."""
    os.environ["POLARS_MAX_THREADS"] = str(detect_resources(execution.threads, execution.memory).thread_count)
    configure_allocator()
    # Unwinding saves the checkpoint and deletes partial tables.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


@contextmanager
def attach_log_handler(handler: logging.Handler) -> Iterator[None]:
    """Send every message of the block to `handler`."""
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def describe_error(error: BaseException) -> str:
    """Return the message of `error`, with flags in place of parameter names."""
    if isinstance(error, MemoryError):
        return "Out of memory. Ask for more, or pass a smaller --memory."
    if isinstance(error, OSError):
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}"
    return message_formatter.get()(str(error)) if isinstance(error, GxgError) else repr(error)


class _RecentMessageHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: deque[str] = deque(maxlen=MAX_FAILURE_LOG_LINE_COUNT)

    def emit(self, record: logging.LogRecord) -> None:
        if not (text := record.getMessage()).startswith((LOG_SIGNATURE, "Command: ")):
            self.lines.append(text)


@contextmanager
def log_failure(execution: ExecutionConfig, stem: str) -> Iterator[None]:
    """Append the messages and error of a failed block to PREFIX.`stem`.failed.log; delete it on success."""
    if execution.prefix is None:
        yield
        return
    shard = f".{execution.parallel[0]}" if execution.parallel else ""
    path, handler = Path(f"{execution.prefix}{shard}.{stem}.failed.log"), _RecentMessageHandler()
    try:
        with attach_log_handler(handler):
            yield
    except Exception as error:
        command = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])
        lines = [f"{LOG_SIGNATURE}{__version__}", f"Command: {command}", *handler.lines]
        with suppress(OSError):  # The run's own error is the one to report.
            if not path.exists(follow_symlinks=False) or _is_own_log(path):
                with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                    print(*lines, f"Error: {describe_error(error)}", sep="\n", file=file)
        raise
    if _is_own_log(path):
        path.unlink(missing_ok=True)


def _is_own_log(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(LOG_SIGNATURE)) == LOG_SIGNATURE.encode()
