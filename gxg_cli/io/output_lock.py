"""Mutual exclusion between processes that write the same files.

Each output file name maps to one byte of a lock file in its directory, which is locked with a POSIX record
lock. NFS, Lustre and GPFS enforce such locks between nodes, and a lock ends with its process. Every
process also holds a shared lock on byte 0, so that the last one can detect that it may delete the file.
"""

import errno
import fcntl
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gxg_cli.errors import ExecutionError

LOCK_FILE_NAME = ".gxg.lock"
CONFLICT_ERRNOS = (errno.EACCES, errno.EAGAIN)


@contextmanager
def lock_outputs(paths: Sequence[Path]) -> Iterator[OSError | None]:
    """Lock `paths`, which share one directory, or raise `ExecutionError` if another process has locked one.

    Yields None, or the error of a file system that does not support locks; nothing is locked then.
    """
    if not paths:
        yield None
        return
    lock_path = paths[0].absolute().with_name(LOCK_FILE_NAME)
    descriptor, locking_error = None, None
    try:
        try:
            descriptor = _open_lock_file(lock_path)
            for key, path in {_get_lock_key(path): path for path in reversed(paths)}.items():
                _acquire_key(descriptor, key, path)
        except OSError as error:
            locking_error = error
        yield locking_error
    finally:
        if descriptor is not None:
            _release_lock_file(descriptor, lock_path)


def _open_lock_file(lock_path: Path) -> int:
    """Return a descriptor of `lock_path` with a shared lock on byte 0, which prevents its deletion."""
    while True:
        descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            with suppress(OSError):  # Other users of the directory need write access; only the owner can.
                os.fchmod(descriptor, 0o666)
            fcntl.lockf(descriptor, fcntl.LOCK_SH, 1)
            if _is_linked(descriptor, lock_path):
                return descriptor
        except OSError as error:
            if error.errno != errno.ESTALE:  # NFS reports ESTALE if another node deleted the file.
                os.close(descriptor)
                lock_path.unlink(missing_ok=True)
                raise
        os.close(descriptor)


def _is_linked(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _get_lock_key(path: Path) -> str:
    """Return one key for an analysis's tables and log, since each lock costs time linear in those held."""
    stem = re.sub(r"\.(tsv|tsv\.gz|log)$", "", path.name)
    return re.sub(r"\.tuning$", ".pathgxg", re.sub(r"\.cells$", ".pairs", stem))


def _acquire_key(descriptor: int, key: str, path: Path) -> None:
    offset = 1 + int.from_bytes(hashlib.sha256(os.fsencode(key)).digest()[:7])
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
    except OSError as error:
        if error.errno not in CONFLICT_ERRNOS:
            raise
        raise ExecutionError(
            f"Another running gxg process writes {path}. Wait until it ends, or choose another `out`."
        ) from None


def _release_lock_file(descriptor: int, lock_path: Path) -> None:
    """Release all locks, and delete `lock_path` unless another process holds a lock on it."""
    with suppress(OSError):
        fcntl.lockf(descriptor, fcntl.LOCK_UN)
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1)
        if _is_linked(descriptor, lock_path):
            lock_path.unlink()
    os.close(descriptor)
