"""Checks that a run replaces only gxg's own outputs, and writes no result from inputs that changed."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from gxg_cli.errors import ExecutionError, GxgError
from gxg_cli.io.output_lock import lock_outputs
from gxg_cli.io.output_signatures import is_gxg_output
from gxg_cli.io.text import STANDARD_INPUT
from gxg_cli.runtime.summary import record_warning

# Locking takes quadratic time. A run with more outputs locks the first, which include those of the whole run.
MAX_LOCK_COUNT = 2000

type FileVersion = tuple[int, int, int] | None  # Inode, size and modification time; None if absent.
type FileVersions = Mapping[Path, FileVersion]
type FileIdentity = tuple[int, int]  # Device and inode.

_input_versions: ContextVar[FileVersions | None] = ContextVar("input_versions", default=None)
_output_policy: ContextVar[_OutputPolicy | None] = ContextVar("output_policy", default=None)


def get_file_versions(paths: Iterable[Path]) -> FileVersions:
    """Return the current version of each file, by its resolved path."""
    return {path: _get_file_version(path) for path in map(Path.resolve, paths)}


@contextmanager
def watch_inputs(versions: FileVersions) -> Iterator[None]:
    """Make `check_inputs_unchanged` compare the files with `versions` during the block."""
    with _input_versions.set(versions):
        try:
            yield
        except Exception:
            check_inputs_unchanged()  # A changed input is the cause of any other failure.
            raise


def check_inputs_unchanged() -> None:
    """Raise `ExecutionError` if a file of the enclosing `watch_inputs` was modified, replaced or deleted."""
    for path, version in (_input_versions.get() or {}).items():
        if _get_file_version(path) != version:
            raise ExecutionError(
                f"{path} was modified, replaced or deleted during the run, so no further result is written. "
                "Repeat the command once no other program writes that file."
            )


def _get_file_version(path: Path) -> FileVersion:
    try:
        with path.open("rb", buffering=0) as file:  # Opening revalidates NFS's attribute cache.
            status = os.fstat(file.fileno())
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class _OutputPolicy:
    input_paths: dict[FileIdentity, Path]
    is_own_output: Callable[[Path], bool]

    def check_replaceable(self, path: Path) -> None:
        if not path.exists():
            return
        status = path.stat()
        if input_path := self.input_paths.get(_get_identity(status)):
            source = "standard input" if str(input_path) == STANDARD_INPUT else input_path
            raise ExecutionError(
                f"The output {path} is also an input of this run ({source}). Choose another `out`."
            )
        is_redirected_log = path.suffix == ".log" and _get_identity(status) in _get_stream_identities(1, 2)
        if not stat.S_ISREG(status.st_mode) or not (
            status.st_size == 0 or is_redirected_log or self.is_own_output(path)
        ):
            raise make_foreign_file_error(path)


def make_foreign_file_error(path: Path) -> GxgError:
    """Return the error for an existing output `path` whose content gxg did not write."""
    return ExecutionError(
        f"{path} exists, and its content is not what this command writes, so it may be your own data. "
        "Move or delete the file, or choose another output prefix."
    )


@contextmanager
def guard_outputs(
    output_paths: Sequence[Path],
    input_paths: Iterable[Path] = (),
    is_own_output: Callable[[Path], bool] = is_gxg_output,
) -> Iterator[None]:
    """Lock `output_paths`, and check them now; `check_before_write` checks any path again in the block.

    Parameters
    ----------
    output_paths
        The files that the run will write, all in one directory.
    input_paths
        The files that it reads, under any name or link; `-` is standard input.
    is_own_output
        Whether an existing, non-empty regular file may be replaced.
    """
    identities: dict[FileIdentity, Path] = {}
    for path in input_paths if output_paths else ():
        is_stream = str(path) == STANDARD_INPUT
        if not is_stream and not path.exists():  # A list that was deleted after it was loaded.
            continue
        identities |= dict.fromkeys(
            _get_stream_identities(0) if is_stream else [_get_identity(path.stat())], path
        )
    policy = _OutputPolicy(identities, is_own_output)
    with lock_outputs(output_paths[:MAX_LOCK_COUNT]) as locking_error, _output_policy.set(policy):
        for path in output_paths:
            policy.check_replaceable(path)
        if locking_error:
            record_warning(
                "outputs_not_locked",
                f"cannot lock files in {output_paths[0].absolute().parent} ({locking_error.strerror}), so a "
                "concurrent run with the same outputs is not detected.",
            )
        yield


def check_before_write(path: Path) -> None:
    """Raise `ExecutionError` if a watched input changed, or the enclosing `guard_outputs` protects `path`."""
    check_inputs_unchanged()
    if policy := _output_policy.get():
        policy.check_replaceable(path)


def _get_identity(status: os.stat_result) -> FileIdentity:
    return status.st_dev, status.st_ino


def _get_stream_identities(*descriptors: int) -> list[FileIdentity]:
    identities = []
    for descriptor in descriptors:
        with suppress(OSError):  # The stream is closed.
            identities.append(_get_identity(os.fstat(descriptor)))
    return identities
