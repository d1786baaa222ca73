"""The threads and memory that a run may use."""

import math
import os
import resource
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from gxg_cli.errors import ResourceLimitError
from gxg_cli.runtime import address_space, batch_schedulers

MIB = 1 << 20
MIN_USABLE_MEMORY = 250 * MIB  # The interpreter and the libraries.
MEMORY_HINT = "Ask the scheduler for more, or raise `memory`."
PROC_SELF_PATH = Path("/proc/self")


@dataclass(frozen=True)
class Resources:
    """The thread count and the memory limit of a run."""

    thread_count: int = 1
    memory_bytes: int = 4096 * MIB

    def check_memory(self, required_bytes: float, task_name: str, hint: str = MEMORY_HINT) -> None:
        """Raise `ResourceLimitError` if `required_bytes` exceed the limit."""
        if required_bytes > self.memory_bytes:
            raise ResourceLimitError(
                f"{task_name} needs about {math.ceil(required_bytes / MIB):,} MiB of memory, and "
                f"{self.memory_bytes // MIB:,} MiB are allowed. {hint}"
            )

    def compute_thread_count(self, shared_bytes: float, bytes_per_thread: float, task_name: str) -> int:
        """Return how many threads fit in the memory, or raise `ResourceLimitError` if none does."""
        self.check_memory(shared_bytes + bytes_per_thread, task_name)
        return int(min(self.thread_count, (self.memory_bytes - shared_bytes) // bytes_per_thread))


def detect_resources(threads: int | None, memory_mib: int | None) -> Resources:
    """Return the given values, or else the least that the scheduler, ulimit, cgroups and node allow."""
    thread_count, memory = threads or _detect_cpu_count(), _detect_memory_limit()
    if limit := address_space.get_soft_limit(resource.RLIMIT_AS):
        thread_count = threads or min(thread_count, address_space.compute_max_thread_count(limit))
        usable_memory = address_space.compute_usable_memory(limit, thread_count)
        if usable_memory < MIN_USABLE_MEMORY and not memory_mib:
            raise ResourceLimitError(
                f"Virtual memory is limited to {limit // MIB:,} MiB (ulimit -v); `threads` {thread_count} "
                f"needs at least {(limit - usable_memory + MIN_USABLE_MEMORY) // MIB:,} MiB. Raise the limit."
            )
        memory = min(memory, usable_memory)
    return Resources(thread_count, memory_mib * MIB if memory_mib else memory)


def _detect_cpu_count() -> int:
    limits = [os.process_cpu_count() or 1, batch_schedulers.get_cpu_limit()]
    for directory in _iter_cgroup_directories("cpu"):
        quota = _read_integers(directory / "cpu.max") or [
            *_read_integers(directory / "cpu.cfs_quota_us"),
            *_read_integers(directory / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(filter(None, limits))


def _detect_memory_limit() -> int:
    limits = [
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        batch_schedulers.get_memory_limit(),
        address_space.get_soft_limit(resource.RLIMIT_RSS),  # How PBS and LSF pass on a job's memory.
        address_space.get_soft_limit(resource.RLIMIT_DATA),
    ]
    for directory in _iter_cgroup_directories("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _read_integers(directory / name)
    return min(filter(None, limits))


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup and of its ancestors, in cgroup v1 and v2."""
    groups = {}
    for line in _read_optional_text(PROC_SELF_PATH / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _read_optional_text(PROC_SELF_PATH / "mountinfo").splitlines():
        fields = line.split()
        root, mount, filesystem_type, options = (
            fields[3],
            fields[4],
            fields[fields.index("-") + 1],
            fields[-1],
        )
        if filesystem_type in groups and (filesystem_type == "cgroup2" or controller in options.split(",")):
            relative_path = (
                groups[filesystem_type].relative_to(root)
                if groups[filesystem_type].is_relative_to(root)
                else PurePosixPath()
            )
            yield from (Path(mount, ancestor) for ancestor in (relative_path, *relative_path.parents))


def _read_integers(path: Path) -> list[int]:
    """Return the integers in a file, without "max" and -1, which mean no limit."""
    return [int(word) for word in _read_optional_text(path).split() if word.isdecimal()]


def _read_optional_text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
