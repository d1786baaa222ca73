"""On-disk cache of compiled Numba kernels, safe to share between cluster nodes.

Numba's own cache is not used, for three reasons. It has no checksum, so a truncated file aborts every run.
It tracks only the kernel's own source file, although code from other modules is compiled in. And it
initializes the compiler before each load, which is a third of a short run.
"""

import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from gxg_cli import __version__

PACKAGE_DIRECTORY = Path(sys.modules["gxg_cli"].__path__[0])
CHECKSUM_SIZE = hashlib.sha256().digest_size


def get_cache_directory() -> Path:
    """Return the directory named by `GXG_CACHE_DIR`, or else the user's cache directory."""
    return Path(os.environ.get("GXG_CACHE_DIR") or platformdirs.user_cache_path("gxg"), __version__)


def iter_cache_directories(create: bool) -> Iterator[Path]:
    """Yield the cache directory, then a temporary one for when the first is read-only or over its quota."""
    yield get_cache_directory()
    temporary_directory = Path(tempfile.gettempdir(), f"gxg-{os.getuid()}")
    try:
        if create:
            temporary_directory.mkdir(mode=stat.S_IRWXU, exist_ok=True)
        status = temporary_directory.lstat()
    except OSError:
        return
    # Cache files are executed, so no other user may be able to write them.
    if status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        yield temporary_directory


@cache
def compute_source_digest(module_path: Path) -> str:
    """Return a digest of a module and of all the modules that it imports from this package."""
    source = module_path.read_bytes()
    imported = re.findall(r"^from gxg_cli\.([\w.]+) import", source.decode(), flags=re.MULTILINE)
    paths = [PACKAGE_DIRECTORY / f"{name.replace('.', '/')}.py" for name in imported]
    digests = "".join(compute_source_digest(path) for path in paths if path.exists())
    return hashlib.sha256(source + digests.encode()).hexdigest()


class KernelCache(NullCache):
    """Numba's cache interface, with one checksummed file for each signature of `function`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        """Return the cached kernel, or None if no intact file holds it."""
        file_name = self._make_file_name(sig, target_context.codegen())
        for directory in iter_cache_directories(create=False):
            with suppress(OSError):
                content = (directory / file_name).read_bytes()
                checksum, payload = content[:CHECKSUM_SIZE], content[CHECKSUM_SIZE:]
                if hashlib.sha256(payload).digest() == checksum:
                    rtsys.initialize(target_context)
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Write the kernel atomically to the first cache directory that accepts it."""
        if cres.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__qualname__} refers to a global that cannot be cached.")
        file_name, payload = self._make_file_name(sig, cres.codegen), dumps(cres._reduce())
        for directory in iter_cache_directories(create=True):
            partial_path = directory / f".{file_name}.{os.urandom(4).hex()}"
            try:
                directory.mkdir(parents=True, exist_ok=True)
                partial_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                partial_path.replace(directory / file_name)
                return
            except OSError:
                with suppress(OSError):
                    partial_path.unlink()

    def _make_file_name(self, signature: Any, codegen: Any) -> str:
        """Return a name that depends on the source, the argument types, the CPU and the library versions."""
        function = self._function
        key = (
            compute_source_digest(Path(function.__code__.co_filename)),
            function.__module__,
            function.__qualname__,
            dumps([cell.cell_contents for cell in function.__closure__ or ()]),
            signature,
            codegen.magic_tuple(),
            numba.__version__,
            sys.implementation.cache_tag,
        )
        return f"{function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.kernel"
