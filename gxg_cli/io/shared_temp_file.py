"""A temporary file that concurrent processes write once and share, and that the last of them deletes.

Users hold a shared `flock`, and the writer an exclusive one. Locks end with their process, so an unlocked
file was left by a killed run. The name determines the content, and the file is never emptied: on a file
system without locks, concurrent writers only repeat each other's work.
"""

import errno
import fcntl
import os
import random
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

NAME_PREFIX, NAME_SUFFIX = ".gxg-", ".decoded"
END_MARKER = b"GXGDONE1"
MAX_RETRY_SECONDS = 0.2


class SharedTempFile:
    """A file that stays open, and is deleted when its last user in any process is collected or exits."""

    def __init__(self, path: Path) -> None:
        """Open the file that another object created, as after unpickling."""
        self.path = path
        self._descriptor: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the path only."""
        return SharedTempFile, (self.path,)

    @classmethod
    def create_file(
        cls, directory: Path, key: str, write_content: Callable[[BinaryIO], None]
    ) -> SharedTempFile:
        """Return the file of `key`, calling `write_content` unless another run has completed it."""
        file = cls(directory.absolute() / f"{NAME_PREFIX}{os.getuid()}-{key}{NAME_SUFFIX}")
        _remove_unused_files(file.path)
        while True:
            descriptor = os.open(file.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                if _complete_file(descriptor, file.path, write_content):
                    break
            except BaseException:
                _release_file(descriptor, file.path, os.getpid())
                raise
            os.close(descriptor)
            time.sleep(random.uniform(0, MAX_RETRY_SECONDS))
        file._descriptor = descriptor
        weakref.finalize(file, _release_file, descriptor, file.path, os.getpid())
        return file

    @property
    def descriptor(self) -> int:
        """A file descriptor for positional reads."""
        if self._descriptor is None:
            descriptor = os.open(self.path, os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            self._descriptor = descriptor
        return self._descriptor

    @property
    def content_size(self) -> int:
        """The number of bytes that `write_content` wrote."""
        return os.fstat(self.descriptor).st_size - len(END_MARKER)


def _complete_file(descriptor: int, path: Path, write_content: Callable[[BinaryIO], None]) -> bool:
    """Return True with a shared lock on the complete file, or False if another process interfered."""
    _acquire_lock(descriptor, fcntl.LOCK_SH)  # Waits for a writer.
    if not _is_linked(descriptor, path):
        return False
    if os.fstat(descriptor).st_uid != os.geteuid() and path.parent.stat().st_mode & 0o002:
        raise PermissionError(errno.EPERM, "The file belongs to another user", str(path))
    if _is_complete(descriptor):
        return True
    if not _acquire_lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB):
        return False
    with open(descriptor, "wb", closefd=False) as output:
        write_content(output)
        output.flush()
        os.fsync(descriptor)  # After a crash, the marker must not follow lost content.
        output.write(END_MARKER)
        output.truncate()  # A killed run of another version may have written more.
    os.fsync(descriptor)  # Other nodes read it next.
    _acquire_lock(descriptor, fcntl.LOCK_SH)
    return True


def _acquire_lock(descriptor: int, operation: int, is_optional: bool = True) -> bool:
    """Return False on a conflict, and `is_optional` if the file system does not support locks."""
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        return False
    except OSError:
        return is_optional
    return True


def _is_linked(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError:
        return False


def _is_complete(descriptor: int) -> bool:
    offset = os.fstat(descriptor).st_size - len(END_MARKER)
    return offset > 0 and os.pread(descriptor, len(END_MARKER), offset) == END_MARKER


def _release_file(descriptor: int, path: Path, owner_pid: int) -> None:
    """Close `descriptor`, and delete the file if no one else uses it. A forked child leaves it."""
    with suppress(OSError):
        if (
            os.getpid() == owner_pid
            and _acquire_lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            and _is_linked(descriptor, path)
        ):
            path.unlink()
    with suppress(OSError):
        os.close(descriptor)


def _remove_unused_files(kept_path: Path) -> None:
    """Delete this user's files that killed runs left beside `kept_path`, which may be reused."""
    for path in kept_path.parent.glob(f"{NAME_PREFIX}{os.getuid()}-*{NAME_SUFFIX}"):
        if path != kept_path:
            with suppress(OSError), path.open("r+b") as file:
                if _acquire_lock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB, is_optional=False):
                    path.unlink()
