"""A genotype source that is decoded once, for many traits."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import ArrayGenotypes, GenotypeSource
from gxg_cli.runtime.threads import map_on_threads

VALUES_PER_READ = 1 << 22


def estimate_cache_bytes(source: GenotypeSource) -> int:
    """Return the memory that `CachedGenotypes(source)` takes."""
    return source.variant_count * source.sample_count * (5 if source.has_dosages else 1)


class CachedGenotypes:
    """Holds all values of `source` in memory. It is pickled as `source`, so Dask workers read the files."""

    def __init__(self, source: GenotypeSource, thread_count: int) -> None:
        self.source = source
        self.sample_count, self.variant_count = source.sample_count, source.variant_count
        self.has_dosages = source.has_dosages
        self.arrays = ArrayGenotypes(
            self._read_all(source.read_hard_calls, np.int8, thread_count),
            self._read_all(source.read_dosages, np.float32, thread_count) if source.has_dosages else None,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _return_source, (self.source,)

    @property
    def paths(self) -> list[Path]:
        """The files of `source`."""
        return self.source.paths

    def compute_digest(self) -> str:
        """Return the digest of `source`."""
        return self.source.compute_digest()

    def read_hard_calls(self, variant_indices: NDArray[np.integer]) -> NDArray[np.int8]:
        """Return the values of `source.read_hard_calls`."""
        return self.arrays.read_hard_calls(variant_indices)

    def read_dosages(self, variant_indices: NDArray[np.integer]) -> NDArray[np.float32]:
        """Return the values of `source.read_dosages`."""
        return self.arrays.read_dosages(variant_indices)

    def _read_all(self, read: Callable[[Any], NDArray[Any]], dtype: type, thread_count: int) -> NDArray[Any]:
        values: NDArray[Any] = np.empty((self.variant_count, self.sample_count), dtype)
        step = max(1, VALUES_PER_READ // self.sample_count)

        def read_block(start: int) -> None:
            values[start : start + step] = read(np.arange(start, min(start + step, self.variant_count)))

        list(map_on_threads(read_block, range(0, self.variant_count, step), thread_count))
        return values


def view_genotype_values(
    source: GenotypeSource, variant_indices: NDArray[np.integer], as_hard_calls: bool = False
) -> NDArray[Any]:
    """Return `read_genotype_values`, or the hard calls. It may be a view, and must not be modified."""
    uses_dosages = source.has_dosages and not as_hard_calls
    if isinstance(source, CachedGenotypes):
        values = source.arrays.dosages if uses_dosages else source.arrays.calls
        assert values is not None
        return values[convert_to_slice(variant_indices)]
    return source.read_dosages(variant_indices) if uses_dosages else source.read_hard_calls(variant_indices)


def convert_to_slice(indices: NDArray[np.integer]) -> slice | NDArray[np.integer]:
    """Return the equivalent slice if `indices` are consecutive, and otherwise `indices`."""
    is_range = len(indices) and (np.diff(indices) == 1).all()
    return slice(indices[0], indices[-1] + 1) if is_range else indices


def _return_source(source: GenotypeSource) -> GenotypeSource:
    return source
