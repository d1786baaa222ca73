"""The `GenotypeSource` whose genotypes stay in their files until they are read."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import GenotypeValues, round_dosages
from gxg_cli.io.genotype_file import ALT_ALLELE_INDEX, GenotypeFile
from gxg_cli.runtime.digests import compute_digest, compute_file_digest
from gxg_cli.runtime.jit import compile_kernel


@dataclass(frozen=True)
class FilesetSegment:
    """One fileset's part of the genotypes.

    Attributes
    ----------
    variant_offset
        The number of variants in the preceding filesets.
    sample_order
        The permutation to the sample order of the first fileset, or None if the orders are equal.
    """

    file: GenotypeFile
    variant_offset: int
    sample_order: NDArray[np.intp] | None = None


@dataclass(frozen=True)
class FileGenotypes:
    """The genotypes of one or more filesets.

    Attributes
    ----------
    variant_indices
        Indices into the concatenated filesets.
    allele_indices
        The allele that is read at each variant.
    is_flipped
        Whether each variant counts the other alleles instead.
    is_on_x, is_male
        Per variant and per sample. A male's value of exactly 1 on X is missing.
    has_dosages
        If False, any stored dosages are rounded: a male's on X to 0 or 2.
    """

    segments: tuple[FilesetSegment, ...]
    variant_indices: NDArray[np.uint32]
    allele_indices: NDArray[np.uint8]
    is_flipped: NDArray[np.bool_]
    is_on_x: NDArray[np.bool_]
    is_male: NDArray[np.bool_]
    has_dosages: bool

    @property
    def sample_count(self) -> int:
        """The number of samples."""
        return len(self.is_male)

    @property
    def variant_count(self) -> int:
        """The number of variants."""
        return len(self.variant_indices)

    @property
    def stores_dosages(self) -> bool:
        """Whether any of the files may hold fractional values."""
        return any(segment.file.stores_dosages for segment in self.segments)

    @property
    def paths(self) -> list[Path]:
        """The files that the read methods open."""
        return [path for segment in self.segments for path in segment.file.read_paths]

    def compute_digest(self) -> str:
        """Return a digest of the user's genotype files, and of whether their dosages are rounded."""
        digest = compute_file_digest(path for segment in self.segments for path in segment.file.source_paths)
        extras = [segment.file.memory_digest for segment in self.segments if segment.file.memory_digest]
        if self.stores_dosages:
            extras.append("dosages" if self.has_dosages else "rounded")
        return compute_digest(digest, *extras) if extras else digest

    def select_variants(self, mask: NDArray[np.bool_]) -> FileGenotypes:
        """Return the genotypes of the variants in `mask`."""
        names = ("variant_indices", "allele_indices", "is_flipped", "is_on_x")
        return dataclasses.replace(self, **{name: getattr(self, name)[mask] for name in names})

    def iter_segments(
        self, variant_indices: NDArray[np.integer]
    ) -> Iterator[tuple[FilesetSegment, NDArray[np.intp], NDArray[np.uint32]]]:
        """Yield each segment that holds any of the variants, with their request rows and file indices."""
        merged_indices = self.variant_indices[variant_indices]
        for segment in self.segments:
            start, stop = segment.variant_offset, segment.variant_offset + segment.file.variant_count
            rows = np.flatnonzero((merged_indices >= start) & (merged_indices < stop))
            if len(rows):
                yield segment, rows, merged_indices[rows] - start

    def read_hard_calls(self, variant_indices: NDArray[np.integer]) -> NDArray[np.int8]:
        """Return hard calls; for dosages, the nearest genotypes."""
        return round_dosages(self._read_coded_values(variant_indices))

    def read_dosages(self, variant_indices: NDArray[np.integer]) -> NDArray[np.float32]:
        """Return dosages if `has_dosages`, or else hard calls."""
        values = self._read_coded_values(variant_indices)
        return (values if self.has_dosages else round_dosages(values)).astype(np.float32, copy=False)

    def read_stored_values(self, variant_indices: NDArray[np.integer]) -> GenotypeValues:
        """Return the values of `allele_indices` as stored: not flipped, not rounded, and not recoded on X."""
        variant_indices = np.asarray(variant_indices, np.intp)
        parts = [
            (rows, self._read_segment(segment, file_indices, self.allele_indices[variant_indices[rows]]))
            for segment, rows, file_indices in self.iter_segments(variant_indices)
        ]
        dtype = np.float32 if self.stores_dosages else np.int8
        if len(parts) == 1:
            return parts[0][1].astype(dtype, copy=False)  # type: ignore[return-value]
        values = np.empty((len(variant_indices), self.sample_count), dtype)
        for rows, part in parts:
            values[rows] = part
        return values

    def _read_segment(
        self, segment: FilesetSegment, file_indices: NDArray[np.uint32], allele_indices: NDArray[np.uint8]
    ) -> GenotypeValues:
        file = segment.file
        read: Callable[..., GenotypeValues] = (
            file.read_dosages if file.stores_dosages else file.read_hard_calls
        )
        values = read(file_indices)
        for allele_index in set(allele_indices[allele_indices != ALT_ALLELE_INDEX].tolist()):
            mask = allele_indices == allele_index
            values[mask] = read(file_indices[mask], allele_index)
        return values if segment.sample_order is None else values.take(segment.sample_order, axis=1)

    def _read_coded_values(self, variant_indices: NDArray[np.integer]) -> GenotypeValues:
        variant_indices = np.asarray(variant_indices, np.intp)
        values = self.read_stored_values(variant_indices)
        _flip_rows(values, self.is_flipped[variant_indices])
        if len(x_rows := np.flatnonzero(self.is_on_x[variant_indices])):
            x_values = values[x_rows]
            x_values[(x_values == 1) & self.is_male] = MISSING
            if self.stores_dosages and not self.has_dosages:
                np.copyto(x_values, np.int8(2) * (x_values > 1), where=(x_values > 0) & self.is_male)
            values[x_rows] = x_values
        return values


@compile_kernel
def _flip_rows(values: GenotypeValues, is_flipped: NDArray[np.bool_]) -> None:
    """Replace each non-missing value x of the flagged rows by 2 - x, in place."""
    for row in range(len(values)):
        if is_flipped[row]:
            for sample in range(values.shape[1]):
                value = values[row, sample]
                values[row, sample] = value if value == MISSING else np.int8(2) - value
