"""The gene pairs to test, described by sparse matrices so that memory does not grow with their number."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gxg_cli.data.cohort import UNPLACED, VariantTable
from gxg_cli.errors import GxgError
from gxg_cli.gene_pairs.gene_set import GeneSet
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.runtime.summary import record_detail, record_info

CHROMOSOME_STRIDE = 1 << 42  # Chromosome offset on a linear genome axis; over twice the largest distance.
ROW_BATCH_SIZE = 128


class ListedPairs(NamedTuple):
    """Pairs of gene names, as indices into `names` of shape (pair_count, 2)."""

    names: Sequence[str]
    pairs: NDArray[np.integer]


@dataclass(frozen=True)
class GenePairSet:
    """Pairs (first, second) of gene indices with first < second.

    Attributes
    ----------
    is_excluded, is_listed
        Gene-by-gene masks: of the pairs that share a variant or lie within the gap, and of the only pairs to
        consider, if the user listed any.
    membership
        Gene-by-pathway matrix of 0 and 1.
    min_support
        Minimum number of pathways that must contain both genes.
    """

    genes: GeneSet
    is_excluded: csr_array
    is_listed: csr_array | None
    membership: csr_array
    min_support: int

    @property
    def pathway_count(self) -> int:
        """The number of pathways."""
        return int(self.membership.shape[1])

    @cached_property
    def support_histogram(self) -> NDArray[np.int64]:
        """The number of pairs with each pathway support, from 0 to `pathway_count`."""
        histogram = np.zeros(self.pathway_count + 1, np.int64)
        for rows, columns in self._iter_row_batches():
            mask = self.get_mask(rows, columns)
            if self.pathway_count:
                histogram += np.bincount(self._compute_support(rows, columns)[mask], minlength=len(histogram))
            else:
                histogram += np.count_nonzero(mask)
        return histogram

    def __len__(self) -> int:
        return int(self.support_histogram.sum())

    def get_mask(self, rows: range, columns: range) -> NDArray[np.bool_]:
        """Return which of the genes `rows` pair with which of the genes `columns`."""
        window = np.s_[rows.start : rows.stop, columns.start : columns.stop]
        mask = np.less.outer(np.arange(rows.start, rows.stop), np.arange(columns.start, columns.stop))
        mask &= ~self.is_excluded[window].toarray()
        if self.is_listed is not None:
            mask &= self.is_listed[window].toarray()
        if self.min_support:
            mask &= self._compute_support(rows, columns) >= self.min_support
        return mask

    def list_pairs(self) -> NDArray[np.int64]:
        """Return all pairs in order, with shape (pair_count, 2)."""
        batches = self._iter_row_batches()
        return np.concatenate(
            [np.argwhere(self.get_mask(rows, columns)) + rows.start for rows, columns in batches]
        )

    def count_shared_pathways(self, pairs: NDArray[np.integer]) -> NDArray[np.int64]:
        """Return the number of pathways that contain both genes, for each of `pairs` (pair_count, 2)."""
        return np.asarray((self.membership[pairs[:, 0]] * self.membership[pairs[:, 1]]).sum(axis=1), np.int64)

    def compute_digest(self) -> str:
        """Hash the genes' variants and everything that selects the pairs."""
        matrices = [self.is_excluded, self.is_listed, self.membership if self.min_support else None]
        arrays = [
            array for matrix in matrices if matrix is not None for array in (matrix.indptr, matrix.indices)
        ]
        return compute_digest(self.genes.compute_digest(), str(self.min_support), *arrays)

    def _compute_support(self, rows: range, columns: range) -> NDArray[np.int32]:
        return (
            self.membership[rows.start : rows.stop] @ self.membership[columns.start : columns.stop].T
        ).toarray()

    def _iter_row_batches(self) -> Iterator[tuple[range, range]]:
        gene_count = len(self.genes)
        for start in range(0, gene_count, ROW_BATCH_SIZE):
            yield range(start, min(start + ROW_BATCH_SIZE, gene_count)), range(start, gene_count)


def plan_gene_pairs(
    variants: VariantTable,
    genes: Mapping[str, NDArray[np.int64]],
    pathways: Sequence[Collection[str]] = (),
    gap_kb: float = 0,
    min_support: int = 0,
    listed_pairs: ListedPairs | None = None,
) -> GenePairSet:
    """Return the pairs that pass the filters, and record how many each filter removes.

    Genes that share a variant are never paired.

    Parameters
    ----------
    variants
        The cohort's variants.
    genes
        Variant indices by gene name, at least one per gene.
    pathways
        The gene names of each pathway.
    gap_kb
        Pairs at most this many kilobases apart are excluded; 0 disables the filter.
    min_support
        Minimum number of pathways that must contain both genes of a pair.
    listed_pairs
        The only pairs to consider. All of their genes are in `genes`.

    Raises
    ------
    GxgError
        If no pair passes the filters.
    """
    gene_set = GeneSet.from_mapping(variants, genes)
    gene_count, index_by_name = len(gene_set), {name: index for index, name in enumerate(gene_set.names)}
    members = [sorted({index_by_name[name] for name in pathway if name in genes}) for pathway in pathways]
    membership = _build_row_matrix(members, gene_count).T.tocsr().astype(np.int32)
    is_overlapping = is_excluded = _find_close_sets(gene_set.variant_indices, 0)
    if gap_kb > 0:
        coordinates = [get_genome_coordinates(variants, indices) for indices in gene_set.variant_indices]
        is_excluded = is_overlapping + _find_close_sets(
            coordinates, int(min(1000 * gap_kb, CHROMOSOME_STRIDE // 2))
        )

    is_listed, total_count = None, gene_count * (gene_count - 1) // 2
    if listed_pairs is not None:
        gene_indices = np.array([index_by_name[name] for name in listed_pairs.names], np.int32)
        first, second = np.sort(gene_indices[listed_pairs.pairs], axis=1).T
        is_listed = csr_array((first < second, (first, second)), (gene_count, gene_count))
        is_overlapping, is_excluded = is_overlapping * is_listed, is_excluded * is_listed
        total_count = int(is_listed.count_nonzero())
    pair_set = GenePairSet(gene_set, is_excluded, is_listed, membership, min_support)

    overlapping_count, excluded_count = int(is_overlapping.count_nonzero()), int(is_excluded.count_nonzero())
    unsupported_count = total_count - excluded_count - len(pair_set)
    exclusions = (
        f"{overlapping_count:,} share SNPs, {excluded_count - overlapping_count:,} lie within `gap` "
        f"{gap_kb:g} kb, {unsupported_count:,} are below `min_support`"
    )
    if not len(pair_set):
        raise GxgError(
            f"No pair of genes is left to test: {exclusions}. Choose more genes, or relax the filters."
        )
    record_info(f"Gene pairs: {len(pair_set):,} of {total_count:,}", gene_pair_count=len(pair_set))
    (record_detail if len(pair_set) == total_count else record_info)(
        f"Gene pairs left out: {exclusions}",
        overlapping_pair_count=overlapping_count,
        within_gap_pair_count=excluded_count - overlapping_count,
        unsupported_pair_count=unsupported_count,
    )
    return pair_set


def get_genome_coordinates(variants: VariantTable, variant_indices: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the positions of the placed variants on one axis, with chromosomes `CHROMOSOME_STRIDE` apart."""
    placed = variant_indices[variants.chromosome_codes[variant_indices] != UNPLACED]
    return variants.chromosome_codes[placed].astype(np.int64) * CHROMOSOME_STRIDE + variants.positions[placed]


def _find_close_sets(point_sets: Sequence[NDArray[np.int64]], max_distance: int) -> csr_array:
    """Return the upper-triangular mask of the sets that have points at most `max_distance` apart."""
    points = np.concatenate(point_sets)
    order = np.argsort(points, kind="stable")
    points, owners = points[order], np.repeat(np.arange(len(point_sets)), list(map(len, point_sets)))[order]
    neighbors = []
    for index, own_points in enumerate(map(np.sort, point_sets)):
        starts = points.searchsorted(own_points - max_distance)
        stops = points.searchsorted(own_points + max_distance, "right")
        starts[1:] = np.maximum(starts[1:], stops[:-1])  # Visit each point once.
        found = np.concatenate(
            [
                owners[:0],
                *(owners[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)),
            ]
        )
        neighbors.append(np.unique(found[found > index]))
    return _build_row_matrix(neighbors, len(point_sets))


def _build_row_matrix(rows: Sequence[Sequence[int] | NDArray[np.int64]], column_count: int) -> csr_array:
    """Return the boolean matrix whose rows are True at the sorted column indices `rows`."""
    starts, columns = np.cumsum([0, *map(len, rows)]), np.concatenate([[], *rows]).astype(np.int32)
    return csr_array((np.ones(len(columns), bool), columns, starts), (len(rows), column_count))
