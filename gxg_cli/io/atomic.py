"""Files that appear under their names only once they are complete."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from gxg_cli.io.write_guard import check_before_write


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces `path` if the block ends without an error."""
    remove_partial_files(path)
    partial_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with attach_error_path(path):
            yield partial_path
            with partial_path.open("rb") as file:
                os.fsync(file.fileno())
        check_before_write(path)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


@contextmanager
def attach_error_path(path: Path) -> Iterator[None]:
    """Add `path` to an `OSError` that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def remove_partial_files(path: Path) -> None:
    """Delete the partial copies of `path` that killed runs left."""
    for partial_path in _find_partial_files(path.absolute().parent).pop(path.name, []):
        partial_path.unlink(missing_ok=True)


@cache
def _find_partial_files(directory: Path) -> dict[str, list[Path]]:
    """Return the partial files by final name. Cached, since a run may write thousands of tables."""
    paths_by_name = defaultdict(list)
    for partial_path in directory.glob(f".*.{'[0-9a-f]' * 8}.partial"):
        paths_by_name[partial_path.name[1:].rsplit(".", 2)[0]].append(partial_path)
    return paths_by_name
