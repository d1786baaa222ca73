"""The set of pairs that a search tests, its size, and its division into tiles."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import UNPLACED, VariantTable

CHROMOSOME_SPAN = 1 << 38  # The distance between the origins of consecutive chromosomes in genome positions.
MAX_GAP_BP = CHROMOSOME_SPAN // 2
FREQUENCY_BIN_COUNT = 16  # Part of the stored format: checkpoints identify variants by rank.
TILE_UNIT = 512  # A tile's width is a multiple of this.
MAX_TILE_SIDE = 32_768
MAX_TILE_PAIR_SAMPLES = 1 << 41  # Pairs times samples: a few seconds.
MAX_TILE_GENOTYPE_COUNT = 1 << 28  # Partners times samples, unless a square tile is wider.
MIN_TILE_COUNT = 16  # Approximate; a small search then still uses several threads.


def select_anchors(neg_log10_p: NDArray[np.float64], config: PairScanConfig) -> tuple[NDArray[np.int64], int]:
    """Return the anchors' sorted indices, and the number of variants that reach `config.anchor_p`.

    A variant with NaN is never selected.
    """
    tested = np.flatnonzero(~np.isnan(neg_log10_p))
    passing_count = int(np.count_nonzero(neg_log10_p >= -np.log10(config.anchor_p)))
    anchor_count = min(max(passing_count, config.top), config.max_anchors)
    if 0 < anchor_count < len(tested):  # Sort only the best, with their ties.
        tested = np.flatnonzero(
            neg_log10_p >= np.partition(neg_log10_p[tested], -anchor_count)[-anchor_count]
        )
    return np.sort(tested[np.argsort(-neg_log10_p[tested], kind="stable")[:anchor_count]]), passing_count


def compute_max_tile_width(sample_count: int) -> float:
    """Return the maximum number of partners in a tile, before rounding to `TILE_UNIT`."""
    square_side = (MAX_TILE_PAIR_SAMPLES / sample_count) ** 0.5
    return min(max(square_side, MAX_TILE_GENOTYPE_COUNT / sample_count), MAX_TILE_SIDE)


@dataclass(frozen=True)
class Tile:
    """Ranges of indices into a pair set's `anchors` and `partners`."""

    anchors: range
    partners: range
    pair_count: int  # Including the pairs within the gap.


@dataclass(frozen=True)
class PairSet:
    """The unordered pairs of an anchor and a partner that are at least `gap_bp` apart.

    Attributes
    ----------
    anchors, partners
        Variant indices, in order of rank.
    genome_positions
        One linear coordinate for all variants, in which only those on one chromosome can be within the gap.
    is_reordered
        Whether the anchors, which then equal the partners, are not in file order.
    """

    anchors: NDArray[np.int64]
    partners: NDArray[np.int64]
    genome_positions: NDArray[np.int64]
    gap_bp: int
    is_reordered: bool = False

    @classmethod
    def from_variants(
        cls,
        variants: VariantTable,
        gap_kb: float,
        anchors: NDArray[np.integer] | None = None,
        partners: NDArray[np.integer] | None = None,
    ) -> PairSet:
        """Return the pairs of `anchors` and `partners`, which default to all variants."""
        all_indices = np.arange(len(variants))
        positions = variants.chromosome_codes.astype(np.int64) * CHROMOSOME_SPAN + variants.positions
        isolated_positions = -(all_indices + 1) * (MAX_GAP_BP + 1)
        positions = np.where(variants.chromosome_codes == UNPLACED, isolated_positions, positions)
        anchor_indices, partner_indices = (
            all_indices if indices is None else np.unique(indices).astype(np.int64)
            for indices in (anchors, partners)
        )
        return cls(anchor_indices, partner_indices, positions, int(min(round(gap_kb * 1000), MAX_GAP_BP)))

    def sort_by_frequency(self, genotype_counts: NDArray[np.int32]) -> PairSet:
        """Return the same pairs, with the rarer variant as the anchor if the anchors equal the partners.

        The prefilters are faster for a rare anchor. `genotype_counts` has shape (variant_count, 3).
        """
        if not np.array_equal(self.anchors, self.partners):
            return self
        counts = genotype_counts[self.anchors].astype(np.int64)
        non_reference_counts = counts.sum(axis=1) - counts[:, :2].max(axis=1)
        bins = non_reference_counts * FREQUENCY_BIN_COUNT // (non_reference_counts.max(initial=0) + 1)
        ordered = self.anchors[np.argsort(bins.astype(np.uint8), kind="stable")]
        return replace(self, anchors=ordered, partners=ordered, is_reordered=True)

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        """The rank of each variant."""
        ranks = np.arange(len(self.genome_positions))
        if self.is_reordered:
            ranks[self.anchors] = np.arange(len(self.anchors))
        return ranks

    @cached_property
    def is_anchor(self) -> NDArray[np.bool_]:
        """A mask of the variants."""
        return np.bincount(self.anchors, minlength=len(self.genome_positions)) > 0

    @cached_property
    def is_anchor_and_partner(self) -> NDArray[np.bool_]:
        """A mask of the variants. In a pair of two such variants, the one of lower rank is the anchor."""
        return self.is_anchor & (np.bincount(self.partners, minlength=len(self.genome_positions)) > 0)

    @cached_property
    def within_gap_count(self) -> int:
        """The number of pairs that the gap excludes."""
        return self.count_pairs_within(self.gap_bp)

    @cached_property
    def test_count(self) -> int:
        """The number of pairs in the set."""
        return self.count_pairs(self.anchors, self.partners) - self.within_gap_count

    def count_pairs_within(self, distance_bp: int) -> int:
        """Return the number of unordered pairs of an anchor and a partner less than `distance_bp` apart."""

        def count_ordered_pairs(first: NDArray[np.int64], second: NDArray[np.int64]) -> int:
            centers = self.genome_positions[first]
            positions = np.sort(self.genome_positions[second], kind="stable")  # Faster if already sorted.
            stops = positions.searchsorted(centers + distance_bp)
            return int((stops - positions.searchsorted(centers - distance_bp, "right")).sum())

        if distance_bp == 0:
            return 0
        shared = np.flatnonzero(self.is_anchor_and_partner)
        duplicate_count = (count_ordered_pairs(shared, shared) + len(shared)) // 2
        return count_ordered_pairs(self.anchors, self.partners) - duplicate_count

    def count_pairs(self, anchors: NDArray[np.int64], partners: NDArray[np.int64]) -> int:
        """Return the number of pairs of these variants, given in order of rank, ignoring the gap."""
        anchor_ranks, partner_ranks = (
            self.ranks[indices[self.is_anchor_and_partner[indices]]] for indices in (anchors, partners)
        )
        return len(anchors) * len(partners) - int(partner_ranks.searchsorted(anchor_ranks, "right").sum())

    def contains_pairs(self, anchors: NDArray[np.int64], partners: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each anchor is tested with each partner. The arguments broadcast."""
        is_duplicate = self.is_anchor_and_partner[anchors] & self.is_anchor_and_partner[partners]
        is_duplicate &= self.ranks[partners] <= self.ranks[anchors]
        distances = np.abs(self.genome_positions[anchors] - self.genome_positions[partners])
        return ~is_duplicate & (distances >= self.gap_bp)

    def build_tiles(
        self, sample_count: int, max_pair_count: float = np.inf, min_pair_count: float = 1
    ) -> list[Tile]:
        """Return tiles that contain each pair once. Their shape depends only on the size of the data.

        Large tiles amortize the cost of encoding each variant.
        """
        if not len(self.anchors):
            return []
        total_area = len(self.anchors) * len(self.partners)
        area = min(
            MAX_TILE_PAIR_SAMPLES / sample_count,
            max_pair_count,
            max(total_area / MIN_TILE_COUNT, min_pair_count),
        )
        width = min(max(area**0.5, area / len(self.anchors)), compute_max_tile_width(sample_count))
        width = max(1, round(width / TILE_UNIT)) * TILE_UNIT
        height = max(1, min(round(area / width), MAX_TILE_SIDE))
        if area >= TILE_UNIT**2:
            height = max(height, TILE_UNIT)
        if len(self.anchors) < 1.5 * height:  # A second row would encode all partners again, for few anchors.
            height = len(self.anchors)
        tiles = []
        for row in range(0, len(self.anchors), height):
            for column in range(0, len(self.partners), width):
                rows, columns = slice(row, row + height), slice(column, column + width)
                if pair_count := self.count_pairs(self.anchors[rows], self.partners[columns]):
                    tiles.append(
                        Tile(range(len(self.anchors))[rows], range(len(self.partners))[columns], pair_count)
                    )
        return tiles
