"""Passes over the genotypes that compute per-variant and per-sample statistics, in blocks and on threads."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import count_genotype_classes
from gxg_cli.io.file_genotypes import FileGenotypes
from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.runtime.progress import track_progress
from gxg_cli.runtime.threads import map_on_threads

BLOCK_BYTES = 1 << 21
BLOCKS_PER_TASK = 16


@dataclass(frozen=True)
class GenotypeCounts:
    """Unflipped `genotypes` with their per-variant statistics.

    Attributes
    ----------
    counts
        Shape (variant_count, 3): how often `read_hard_calls` gives 0, 1 and 2.
    missing_counts
        The values that are missing in the files, which excludes males' heterozygous calls on X.
    dosage_sums
        Shape (variant_count, 3): the sums of x, x**2 and |x - round(x)| over the non-missing dosages x,
        before any rounding. None if the files store only hard calls.
    """

    genotypes: FileGenotypes
    counts: NDArray[np.int32]
    missing_counts: NDArray[np.int32]
    dosage_sums: NDArray[np.float64] | None

    @property
    def called_counts(self) -> NDArray[np.int32]:
        """The number of non-missing values of each variant."""
        return self.counts[:, 0] + self.counts[:, 1] + self.counts[:, 2]

    @property
    def is_fractional(self) -> NDArray[np.bool_]:
        """Whether each variant has a stored dosage that is not an integer."""
        return np.zeros(len(self.counts), bool) if self.dosage_sums is None else self.dosage_sums[:, 2] > 0

    def select_variants(self, mask: NDArray[np.bool_]) -> GenotypeCounts:
        """Return the genotypes and statistics of the variants in `mask`."""
        if mask.all():
            return self
        dosage_sums = None if self.dosage_sums is None else self.dosage_sums[mask]
        return GenotypeCounts(
            self.genotypes.select_variants(mask), self.counts[mask], self.missing_counts[mask], dosage_sums
        )

    def compute_allele_sums(self) -> NDArray[np.float64]:
        """Return the sum of each variant's values as analyzed: dosages or hard calls."""
        if self.genotypes.has_dosages and self.dosage_sums is not None:
            return self.dosage_sums[:, 0]
        return self.counts[:, 1] + 2.0 * self.counts[:, 2]

    def compute_minor_allele_frequencies(self) -> NDArray[np.float64]:
        """Return the frequency of each variant's rarer allele, from the values as analyzed."""
        allele_sums, allele_counts = self.compute_allele_sums(), 2 * self.called_counts
        return np.minimum(allele_sums, allele_counts - allele_sums) / np.maximum(allele_counts, 1)

    def compute_dosage_moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the means and variances of the unrounded dosages. The files must store dosages."""
        assert self.dosage_sums is not None
        means, mean_squares = self.dosage_sums[:, :2].T / np.maximum(self.called_counts, 1)
        return means, np.maximum(mean_squares - means**2, 0)

    def compute_imputation_r2(self) -> NDArray[np.float64]:
        """Return MaCH's r2, the dosages' variance over that of true genotypes; 1 for hard calls only."""
        r2 = np.ones(len(self.counts))
        if self.dosage_sums is not None:
            means, variances = self.compute_dosage_moments()
            # A male's genotype on X, 0 or 2, has twice the variance.
            expected = means * (1 - means / 2) * (1 + self.genotypes.is_on_x * self.genotypes.is_male.mean())
            np.divide(variances, expected, out=r2, where=self.is_fractional & (expected > 0))
        return r2


def count_genotypes(genotypes: FileGenotypes, thread_count: int) -> GenotypeCounts:
    """Compute the statistics of unflipped `genotypes`, counting the major allele at multiallelic sites."""
    genotypes = select_major_alleles(genotypes, thread_count)
    variant_count, is_multiallelic = genotypes.variant_count, _get_allele_counts(genotypes) > 2
    counts, missing_counts = np.empty((variant_count, 3), np.int32), np.empty(variant_count, np.int32)
    dosage_sums = np.empty((variant_count, 3)) if genotypes.stores_dosages else None
    unrounded = dataclasses.replace(genotypes, has_dosages=True)

    def count_block(indices: NDArray[np.intp]) -> None:
        is_recoded = genotypes.is_on_x[indices]
        if dosage_sums is None:
            is_recoded = is_recoded | is_multiallelic[indices]
            for segment, rows, file_indices in genotypes.iter_segments(indices):
                counts[indices[rows]] = segment.file.count_genotypes(file_indices)
        else:
            counts[indices], dosage_sums[indices] = _sum_dosages(genotypes.read_stored_values(indices))
        missing_counts[indices] = genotypes.sample_count - counts[indices].sum(axis=1)
        if len(recoded := indices[is_recoded]):
            if dosage_sums is not None:
                counts[recoded], dosage_sums[recoded] = _sum_dosages(unrounded.read_dosages(recoded))
            if not genotypes.has_dosages:
                counts[recoded] = count_genotype_classes(genotypes.read_hard_calls(recoded))

    for _ in _map_blocks(count_block, genotypes, np.arange(variant_count), thread_count, "Counting"):
        pass
    return GenotypeCounts(genotypes, counts, missing_counts, dosage_sums)


def count_missing_values_by_sample(
    genotypes: FileGenotypes, thread_count: int, includes_recoded: bool = False
) -> NDArray[np.int64]:
    """Count each sample's missing values; with `includes_recoded`, also males' heterozygous calls on X."""
    read = genotypes.read_hard_calls if includes_recoded else genotypes.read_stored_values

    def count_block(indices: NDArray[np.intp]) -> NDArray[np.int64]:
        return (read(indices) == MISSING).sum(axis=0, dtype=np.int32).astype(np.int64)

    blocks = _map_blocks(
        count_block, genotypes, np.arange(genotypes.variant_count), thread_count, "Missing calls"
    )
    return sum(blocks, np.zeros(genotypes.sample_count, np.int64))


def select_major_alleles(genotypes: FileGenotypes, thread_count: int) -> FileGenotypes:
    """Return `genotypes`, changed to read the most frequent allele at each multiallelic site."""
    allele_counts = _get_allele_counts(genotypes)

    def find_major_alleles(indices: NDArray[np.intp]) -> NDArray[np.intp]:
        sums = np.zeros((len(indices), allele_counts[indices].max()))
        for segment, rows, file_indices in genotypes.iter_segments(indices):
            read = segment.file.read_dosages if segment.file.stores_dosages else segment.file.read_hard_calls
            for allele_index in range(sums.shape[1]):
                has_allele = allele_counts[indices[rows]] > allele_index
                values = read(file_indices[has_allele], allele_index)
                sums[rows[has_allele], allele_index] = values.clip(0).sum(axis=1, dtype=np.float64)
        return sums.argmax(axis=1)

    allele_indices = genotypes.allele_indices.copy()
    if len(sites := np.flatnonzero(allele_counts > 2)):
        blocks = _map_blocks(find_major_alleles, genotypes, sites, thread_count, "Multiallelic sites")
        allele_indices[sites] = np.concatenate(list(blocks))
    return dataclasses.replace(genotypes, allele_indices=allele_indices)


def _get_allele_counts(genotypes: FileGenotypes) -> NDArray[np.uint8]:
    last_segment = genotypes.segments[-1]
    allele_counts = np.full(last_segment.variant_offset + last_segment.file.variant_count, 2, np.uint8)
    for segment in genotypes.segments:
        sites = segment.file.allele_counts
        allele_counts[segment.variant_offset :][list(sites)] = list(sites.values())
    return allele_counts[genotypes.variant_indices]


def _map_blocks[Result](
    function: Callable[[NDArray[np.intp]], Result],
    genotypes: FileGenotypes,
    variant_indices: NDArray[np.intp],
    thread_count: int,
    label: str,
) -> Iterator[Result]:
    """Apply `function` to blocks of `variant_indices` whose values take `BLOCK_BYTES`, showing progress."""
    size = max(1, BLOCK_BYTES // (genotypes.sample_count * (4 if genotypes.stores_dosages else 1)))
    blocks = (variant_indices[start : start + size] for start in range(0, len(variant_indices), size))
    tasks = list(batched(blocks, BLOCKS_PER_TASK, strict=False))
    task_results = map_on_threads(lambda task: list(map(function, task)), tasks, thread_count)
    for results in track_progress(task_results, [sum(map(len, task)) for task in tasks], label, "SNPs"):
        yield from results


@compile_vector_kernel
def _sum_dosages(dosages: NDArray[np.float32]) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return `counts` and `dosage_sums` of `GenotypeCounts`. Sums of a file's dosages are exact."""
    counts, sums = np.empty((len(dosages), 3), np.int32), np.empty((len(dosages), 3))
    for row in range(len(dosages)):
        called_count = carrier_count = homozygote_count = np.int32(0)
        total, square_total, deviation = 0.0, 0.0, np.float32(0)
        for sample in range(dosages.shape[1]):
            stored = dosages[row, sample]
            dosage = max(stored, np.float32(0))
            called_count = np.int32(called_count + (stored >= np.float32(0)))
            carrier_count = np.int32(carrier_count + (stored > np.float32(0.5)))
            homozygote_count = np.int32(homozygote_count + (stored >= np.float32(1.5)))
            total += np.float64(dosage)
            square_total += np.float64(dosage) * np.float64(dosage)
            deviation += abs(stored - np.rint(stored))
        counts[row, 0], counts[row, 1] = called_count - carrier_count, carrier_count - homozygote_count
        counts[row, 2] = homozygote_count
        sums[row, 0], sums[row, 1], sums[row, 2] = total, square_total, deviation
    return counts, sums
