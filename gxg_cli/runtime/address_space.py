"""Limits on virtual memory (`ulimit -v`), which also count address space that is never resident."""

import resource

# Measured: shared libraries and allocator reservations; each thread's stacks and BLAS buffers.
BASE_RESERVED_BYTES = 600 << 20
THREAD_RESERVED_BYTES = 48 << 20
MAX_THREAD_RESERVED_FRACTION = 0.25


def get_soft_limit(limit_id: int) -> int | None:
    """Return the soft value of a `resource.RLIMIT_*` limit, or None if it is unlimited."""
    limit = resource.getrlimit(limit_id)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def compute_max_thread_count(limit: int) -> int:
    """Return the thread count whose reservations leave most of `limit` bytes for data."""
    return max(1, int((limit - BASE_RESERVED_BYTES) * MAX_THREAD_RESERVED_FRACTION / THREAD_RESERVED_BYTES))


def compute_usable_memory(limit: int, thread_count: int) -> int:
    """Return the resident bytes that fit in `limit` bytes of address space; negative if none do."""
    return limit - BASE_RESERVED_BYTES - thread_count * THREAD_RESERVED_BYTES
