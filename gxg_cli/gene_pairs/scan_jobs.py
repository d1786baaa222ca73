"""The two jobs that run the combined test: on a list of gene pairs, and on a prefiltered grid."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.gene_pairs.combined_test import BATCH_VALUE_COUNT, CACHED_VALUE_COUNT, CombinedTest
from gxg_cli.gene_pairs.gene_set import MAX_BATCH_GENE_COUNT
from gxg_cli.gene_pairs.pair_set import GenePairSet
from gxg_cli.gene_pairs.prefilter import PANEL_TAG_COUNT, GenePairPrefilter
from gxg_cli.runtime.job import Block, BlockResult, Job, MemoryEstimate

MAX_PREFILTERED_P = 1e-3  # Above it, z is too small for the margins to cover related samples.
MIN_PREFILTERED_DENSITY = 0.02  # The exact test of a pair costs as much as prefiltering about 50.
LIST_BLOCK_PAIR_COUNT = 400
LIST_TILE_GENE_COUNT = 20
MAX_GRID_VARIANT_COUNT = 6000  # On each side of a block.
MAX_GRID_VALUE_COUNT = 1 << 24
VALUES_PER_TESTED_SAMPLE = 300  # The features of one pair, and their copies.


def create_test_job(pair_set: GenePairSet, test: CombinedTest, max_p: float) -> Job:
    """Return the faster job for the pairs with P up to `max_p`. With a `max_p` of 1, P may be NaN.

    A block's rows are those of `CombinedTest.test_pairs`, and its count is that of the exact tests.
    """
    gene_count = len(pair_set.genes)
    if max_p > MAX_PREFILTERED_P or len(pair_set) < MIN_PREFILTERED_DENSITY * gene_count**2 / 2:
        return GenePairListJob(pair_set, test, max_p)
    return GenePairGridJob(pair_set, test, max_p)


@dataclass
class _GenePairJob(Job):
    pair_set: GenePairSet
    test: CombinedTest
    max_p: float

    label, unit = "Gene pairs", "gene pairs"
    is_divisible = False

    def compute_digest(self) -> str:
        """Hash the pairs and their genes' variants."""
        return self.pair_set.compute_digest()

    def _estimate_memory(self, prefilter_value_count: int = 0) -> MemoryEstimate:
        genes, model = self.pair_set.genes, self.test.main_effects.model
        cached_count = min(CACHED_VALUE_COUNT, int(genes.variant_counts.sum()) * model.sample_count)
        batch_count = 0 if model.trait_model.covariance is None else BATCH_VALUE_COUNT
        test_count = 4 * (cached_count + batch_count) + VALUES_PER_TESTED_SAMPLE * model.sample_count
        return genes.estimate_memory(model.sample_count, max(test_count, prefilter_value_count))

    def _test_pairs(self, pairs: NDArray[np.int64]) -> BlockResult:
        rows = self.test.test_pairs(pairs)
        if self.max_p < 1:
            rows = rows.filter(pl.col("P").is_not_nan(), pl.col("P") >= -np.log10(self.max_p))
        return BlockResult(rows, np.array([len(pairs)]))


def _order_by_tile(pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sort `pairs` so that consecutive ones share their genes."""
    return pairs[np.lexsort((pairs[:, 0], pairs[:, 1], pairs[:, 0] // LIST_TILE_GENE_COUNT))]


class GenePairListJob(_GenePairJob):
    """Tests every pair. The grid has one row per pair."""

    name = "gene pair list"

    def __init__(self, pair_set: GenePairSet, test: CombinedTest, max_p: float) -> None:
        super().__init__(pair_set, test, max_p)
        self._pairs = _order_by_tile(pair_set.list_pairs())

    def plan_blocks(self) -> list[Block]:
        """Return consecutive ranges of pairs."""
        starts = range(0, len(self._pairs), LIST_BLOCK_PAIR_COUNT)
        stops = [*starts[1:], len(self._pairs)]
        return [Block(start, stop, 0, 1, stop - start) for start, stop in zip(starts, stops, strict=True)]

    def estimate_memory(self) -> MemoryEstimate:
        """Return the memory that running the blocks takes."""
        return self._estimate_memory()

    def run_block(self, block: Block) -> BlockResult:
        """Test the pairs of `block`."""
        return self._test_pairs(self._pairs[block.row_start : block.row_stop])


class GenePairGridJob(_GenePairJob):
    """Tests the pairs that pass the prefilter. The grid has one row and one column per gene."""

    name = "gene pair grid"

    def __init__(self, pair_set: GenePairSet, test: CombinedTest, max_p: float) -> None:
        super().__init__(pair_set, test, max_p)
        self._prefilter, self._sample_count = (
            GenePairPrefilter(test, max_p),
            test.main_effects.model.sample_count,
        )
        self._max_variant_count = min(MAX_GRID_VARIANT_COUNT, MAX_GRID_VALUE_COUNT // self._sample_count)

    def plan_blocks(self) -> list[Block]:
        """Return the tiles of the upper triangle that contain a pair."""
        ranges = self.pair_set.genes.split_genes(self._max_variant_count)
        tiles = (
            Block(rows.start, rows.stop, columns.start, columns.stop, 0)
            for index, rows in enumerate(ranges)
            for columns in ranges[index:]
        )
        return [tile._replace(item_count=count) for tile in tiles if (count := self.count_work(tile))]

    def count_work(self, block: Block) -> int:
        """Return the number of pairs in the rectangle of `block`."""
        return int(np.count_nonzero(self._get_mask(block)))

    def estimate_memory(self) -> MemoryEstimate:
        """Return the memory that running the blocks takes."""
        variant_count = min(self._max_variant_count, int(self.pair_set.genes.variant_counts.sum()))
        # Each side has tags and components, and three more vectors for each gene.
        row_count = 2 * (2 * variant_count + 3 * min(variant_count, MAX_BATCH_GENE_COUNT))
        row_count += min(variant_count, PANEL_TAG_COUNT)
        return self._estimate_memory(row_count * self._sample_count + PANEL_TAG_COUNT * variant_count)

    def run_block(self, block: Block) -> BlockResult:
        """Prefilter and test the pairs of `block`."""
        mask = self._get_mask(block)
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        first_indices, second_indices = block.row_start + rows, block.column_start + columns
        is_candidate = self._prefilter.find_candidates(
            self._prefilter.stack_genes(first_indices.tolist()),
            self._prefilter.stack_genes(second_indices.tolist()),
            mask[np.ix_(rows, columns)],
        )
        rows, columns = np.nonzero(is_candidate)
        return self._test_pairs(
            _order_by_tile(np.column_stack([first_indices[rows], second_indices[columns]]))
        )

    def _get_mask(self, block: Block) -> NDArray[np.bool_]:
        return self.pair_set.get_mask(
            range(block.row_start, block.row_stop), range(block.column_start, block.column_stop)
        )
