"""The files of `gxg simulate`, which appear together and replace only those of an earlier simulation."""

import filecmp
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gxg_cli.io.atomic import write_atomically
from gxg_cli.io.output_signatures import is_gxg_output
from gxg_cli.io.write_guard import make_foreign_file_error
from gxg_cli.runtime.summary import record_detail, record_info

FILE_LIST_LABEL = "Files written: "
DIGEST_LINE_PATTERN = re.compile(r"^SHA-256 of \.(\S+): ([0-9a-f]{64})$", re.MULTILINE)


def is_own_log_or_data_file(path: Path) -> bool:
    """Return False only for a foreign log; `check_simulation_outputs` checks the data files."""
    return path.suffix != ".log" or is_gxg_output(path)


def check_simulation_outputs(prefix: str, suffixes: Sequence[str]) -> list[str]:
    """Raise `GxgError` unless each existing file has the digest that the log of `prefix` records.

    Returns
    -------
    list of str
        The suffixes of existing files that a log of release 0.1.0 lists without a digest. Such a file may
        be replaced only by identical content.
    """
    log_text = _read_log_text(prefix)
    digests = dict(DIGEST_LINE_PATTERN.findall(log_text))
    listed_suffixes = " ".join(re.findall(f"^{FILE_LIST_LABEL}(.*)", log_text, re.MULTILINE)).split()
    unverified_suffixes = []
    for suffix in suffixes:
        path = Path(f"{prefix}.{suffix}")
        if not path.exists():
            continue
        if suffix not in digests and f".{suffix}" in listed_suffixes:
            unverified_suffixes.append(suffix)
        elif suffix not in digests or _compute_sha256(path) != digests[suffix]:
            raise make_foreign_file_error(path)
    return unverified_suffixes


@contextmanager
def write_files_atomically(prefix: str, suffixes: Sequence[str]) -> Iterator[dict[str, Path]]:
    """Yield temporary paths by suffix, and rename them once all are written and may replace their targets."""
    digests = dict(DIGEST_LINE_PATTERN.findall(_read_log_text(prefix)))  # Files not rewritten keep theirs.
    with ExitStack() as stack:
        paths = {
            suffix: stack.enter_context(write_atomically(Path(f"{prefix}.{suffix}"))) for suffix in suffixes
        }
        yield paths
        digests |= {suffix: _compute_sha256(path) for suffix, path in paths.items()}
        for suffix in check_simulation_outputs(prefix, suffixes):
            if not filecmp.cmp(paths[suffix], f"{prefix}.{suffix}", shallow=False):
                raise make_foreign_file_error(Path(f"{prefix}.{suffix}"))
    record_detail(FILE_LIST_LABEL + " ".join(f".{suffix}" for suffix in suffixes))
    for suffix, digest in digests.items():
        record_detail(f"SHA-256 of .{suffix}: {digest}")
    record_info(f"Output: {prefix}.{{{','.join(suffixes)}}}")


def _read_log_text(prefix: str) -> str:
    path = Path(f"{prefix}.simulate.log")
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
