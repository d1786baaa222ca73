"""Settings of glibc's memory allocator, for a process that gxg owns."""

import ctypes
import resource

from gxg_cli.runtime.address_space import get_soft_limit

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # The parameters of mallopt.
MMAP_THRESHOLD_BYTES = 32 << 20  # The maximum that glibc accepts.


def configure_allocator() -> None:
    """Reuse freed arrays of a few MiB, whose page faults otherwise take a tenth of a run.

    Under `ulimit -v`, also stop glibc from reserving 64 MiB of address space for each thread.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD_BYTES)
        if get_soft_limit(resource.RLIMIT_AS):
            mallopt(M_ARENA_MAX, 1)
