"""A cache of trait-independent results, shared by the traits of one set of samples."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gxg_cli.data.cohort import GenotypeSource


class GenotypeCache:
    """Values computed from a `GenotypeSource`, which is compared by identity. Thread-safe.

    A cached value equals a recomputed one, so results never depend on the cache. Callers must not modify
    a value. Every trait requests the values in the same order, so a full cache keeps its entries and admits
    no more. A pickled cache is disabled.

    Parameters
    ----------
    max_bytes
        The limit on the total size of cached arrays. 0 disables the cache.
    """

    def __init__(self, max_bytes: int = 0) -> None:
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        self._cohort_genotypes: GenotypeSource | None = None
        # An entry refers to its source, so that no other source can have the same id.
        self._entries: dict[tuple[int, Hashable], tuple[GenotypeSource, Any]] = {}
        self._byte_count = 0

    def __reduce__(self) -> tuple[type[GenotypeCache], tuple[()]]:
        """Pickle as a disabled cache."""
        return GenotypeCache, ()

    def select_cohort(self, genotypes: GenotypeSource) -> None:
        """Discard all entries, unless the previous call passed the same `genotypes`."""
        with self._lock:
            if self.max_bytes and genotypes is not self._cohort_genotypes:
                self._cohort_genotypes, self._entries, self._byte_count = genotypes, {}, 0

    def get_or_compute[Value](
        self, genotypes: GenotypeSource, key: Hashable, compute: Callable[[], Value]
    ) -> Value:
        """Return the value of `key` for `genotypes`, calling `compute` if it is not cached.

        Arrays, also in nested tuples, count toward `max_bytes`. Other objects are always admitted: the
        relationship eigendecomposition is one, whose memory each trait's model holds in any case.
        """
        if entry := self._entries.get((id(genotypes), key)):
            return entry[1]
        value = compute()
        with self._lock:
            if self.max_bytes and (byte_count := self._byte_count + _count_bytes(value)) <= self.max_bytes:
                self._entries[id(genotypes), key], self._byte_count = (genotypes, value), byte_count
        return value


def _count_bytes(value: object) -> int:
    if isinstance(value, tuple):
        return sum(map(_count_bytes, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


NO_CACHE = GenotypeCache()
