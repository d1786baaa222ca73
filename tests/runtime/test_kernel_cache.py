"""The kernel cache under corruption, a full quota and a changed source file."""

import errno
import importlib.util
import os
import tempfile
from pathlib import Path

import pytest

from gxg_cli.runtime import kernel_cache
from gxg_cli.runtime.jit import compile_kernel


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Call a new dispatcher of one small kernel, and return its result and whether the cache was hit."""
    monkeypatch.setenv("GXG_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(increment=1):
        path = tmp_path / f"module_{increment}.py"
        path.write_text(f"def add_increment(value):\n    return value + {increment}\n")
        spec = importlib.util.spec_from_file_location(__name__, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.add_increment.__module__ = "builtins"
        dispatcher = compile_kernel(module.add_increment)
        return dispatcher(41), bool(dispatcher.stats.cache_hits)

    return run


def test_cache_is_hit_until_source_changes(run_kernel):
    assert run_kernel() == (42, False)
    assert run_kernel() == (42, True)
    assert run_kernel(increment=2) == (43, False)


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:2000] + b"\xff" * 8 + data[2008:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_corrupt_file_is_rebuilt(run_kernel, corrupt):
    run_kernel()
    (path,) = kernel_cache.get_cache_directory().iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert run_kernel() == (42, False)
    assert run_kernel() == (42, True)


@pytest.fixture
def full_quota(monkeypatch):
    write_bytes = Path.write_bytes

    def write_within_quota(path, data):
        if path.parent == kernel_cache.get_cache_directory():
            write_bytes(path, data[:10])
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_within_quota)


@pytest.mark.usefixtures("full_quota")
def test_full_quota_falls_back_to_temporary_directory(run_kernel):
    assert run_kernel() == (42, False)
    assert run_kernel() == (42, True)
    assert not list(kernel_cache.get_cache_directory().iterdir())


@pytest.mark.usefixtures("full_quota")
def test_world_writable_temporary_directory_is_ignored(run_kernel, tmp_path):
    run_kernel()
    (tmp_path / f"gxg-{os.getuid()}").chmod(0o777)
    assert run_kernel() == (42, False)
