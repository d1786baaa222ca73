"""Digests that tell whether two runs had the same inputs. Their computation is part of the stored format."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

SAMPLED_CHUNK_COUNT, CHUNK_BYTE_COUNT = 1024, 1 << 16


def compute_digest(*values: NDArray[Any] | str) -> str:
    """Hash strings and arrays: integers as int64, and floats as float32, as their last bits vary by CPU."""
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, str):
            data = value.encode(errors="backslashreplace")
        else:
            data = value.astype("<f4" if value.dtype.kind == "f" else "<i8").tobytes()
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()[:32]


def compute_file_digest(paths: Iterable[Path]) -> str:
    """Hash each file's size, and its content up to 64 MiB; of a larger file, evenly spaced chunks."""
    files = ((path.absolute(), path.stat()) for path in paths)
    return _hash_file_chunks(tuple((path, status.st_size, status.st_ctime_ns) for path, status in files))


@lru_cache(maxsize=8)
def _hash_file_chunks(files: tuple[tuple[Path, int, int], ...]) -> str:
    """Hash (path, size, ctime) entries. The ctime only invalidates the cache."""
    hasher = hashlib.sha256()
    for path, size, _ in files:
        hasher.update(size.to_bytes(8, "little"))
        step = max(CHUNK_BYTE_COUNT, (size - CHUNK_BYTE_COUNT) // (SAMPLED_CHUNK_COUNT - 1))
        with path.open("rb") as file:
            for start in range(0, size, step):
                file.seek(start)
                hasher.update(file.read(CHUNK_BYTE_COUNT))
    return hasher.hexdigest()[:32]
