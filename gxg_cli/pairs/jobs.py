"""The pair scan and the test of listed pairs as `Job`s. The counts of a block are those of each outcome."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.memory import estimate_scan_memory
from gxg_cli.pairs.pair_set import Tile
from gxg_cli.pairs.prefilter.lookup.prefilter import LookupPrefilter
from gxg_cli.pairs.scan import PairScan, PairScanResult
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.runtime.job import Block, BlockResult, Job, MemoryEstimate, plan_row_blocks

LISTED_PAIRS_PER_BLOCK = 1000
# Approximate CPU time for one pair and one sample, with AVX2.
FIRST_TIER_SECONDS, MATRIX_SECONDS, EXACT_TEST_SECONDS = 6e-12, 5e-11, 1e-8
FULL_TABLE_SECONDS, FULL_TABLE_SECONDS_WITH_MISSING_CALLS = 1.2e-11, 1.8e-11


@dataclass
class PairScanJob(Job):
    """A grid with a row for each anchor and a column for each partner."""

    scan: PairScan
    has_missing_calls: bool = False
    name, label, unit = "pairs", "Pairs", "pairs"

    def plan_blocks(self) -> list[Block]:
        """Return the tiles of the scan."""
        return [
            Block(
                tile.anchors.start,
                tile.anchors.stop,
                tile.partners.start,
                tile.partners.stop,
                tile.pair_count,
            )
            for tile in self.scan.tasks
        ]

    def count_work(self, block: Block) -> int:
        """Return the number of distinct pairs in `block`, with those inside the gap."""
        pairs = self.scan.pairs
        return pairs.count_pairs(
            pairs.anchors[block.row_start : block.row_stop],
            pairs.partners[block.column_start : block.column_stop],
        )

    def compute_digest(self) -> str:
        """Hash the anchors, the partners, and whether the mixed model is used."""
        pairs, background = self.scan.pairs, self.scan.test.background
        return compute_digest(pairs.anchors, pairs.partners, np.array([background.is_polygenic]))

    def estimate_memory(self) -> MemoryEstimate:
        """Return the memory that running the blocks takes."""
        return _estimate_test_memory(self.scan.test)

    def estimate_seconds(self, item_count: int) -> float:
        """Return the approximate CPU time of `item_count` pairs."""
        test, anchor_count = self.scan.test, len(self.scan.pairs.anchors)
        has_first_tier = LookupPrefilter.supports_model(test) and not test.background.is_polygenic
        seconds = FULL_TABLE_SECONDS_WITH_MISSING_CALLS if self.has_missing_calls else FULL_TABLE_SECONDS
        if test.uses_dosages:
            seconds = MATRIX_SECONDS
        elif has_first_tier and anchor_count >= LookupPrefilter.min_anchor_count:
            seconds = FIRST_TIER_SECONDS
        seconds += self.scan.refit_fraction * EXACT_TEST_SECONDS
        return seconds * item_count * self.scan.test.genotypes.sample_count

    def run_block(self, block: Block) -> BlockResult:
        """Return the pairs of `block` that reach the scan's P value."""
        anchors, partners = (
            range(block.row_start, block.row_stop),
            range(block.column_start, block.column_stop),
        )
        result = self.scan(Tile(anchors, partners, block.item_count))
        return BlockResult(result.rows, result.outcome_counts)


@dataclass
class ListedPairJob(Job):
    """A grid with one row for each of `pairs`, which has shape (pair_count, 2)."""

    test: PairTest
    pairs: NDArray[np.int64]
    name, label, unit = "listed pairs", "Pairs", "pairs"

    def plan_blocks(self) -> list[Block]:
        """Return consecutive ranges of pairs."""
        return plan_row_blocks(len(self.pairs), LISTED_PAIRS_PER_BLOCK)

    def compute_digest(self) -> str:
        """Hash the pairs, and whether the mixed model is used."""
        return compute_digest(self.pairs, np.array([self.test.background.is_polygenic]))

    def estimate_memory(self) -> MemoryEstimate:
        """Return the memory that running the blocks takes."""
        return _estimate_test_memory(self.test)

    def estimate_seconds(self, item_count: int) -> float:
        """Return the approximate CPU time of `item_count` pairs."""
        return EXACT_TEST_SECONDS * item_count * self.test.genotypes.sample_count

    def run_block(self, block: Block) -> BlockResult:
        """Return a row for every pair of `block`."""
        result = PairScanResult.from_rows(self.test(*self.pairs[block.row_start : block.row_stop].T))
        return BlockResult(result.rows, result.outcome_counts)


def _estimate_test_memory(test: PairTest) -> MemoryEstimate:
    sample_count, basis_size = test.background.null.basis.shape
    return MemoryEstimate(
        *estimate_scan_memory(sample_count, basis_size - 1, test.genotypes.variant_count, test.uses_dosages)
    )
