"""A screen of all variants as a `Job`."""

import numpy as np

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.runtime.job import Block, BlockResult, Job, MemoryEstimate, plan_row_blocks
from gxg_cli.screens.marginal import BYTES_PER_READ
from gxg_cli.screens.screen import build_screen

VALUES_PER_BLOCK, VALUES_PER_MIXED_MODEL_BLOCK = 1 << 25, 1 << 28
MAX_VARIANTS_PER_BLOCK = 8192
BASE_MEMORY_BYTES = 250 << 20


class VariantScreenJob(Job):
    """A grid with one row for each variant."""

    label, unit = "Screen", "SNPs"
    is_divisible = False  # The mixed model's products round differently in blocks of another shape.

    def __init__(
        self,
        cohort: TraitCohort,
        background: BackgroundModel,
        config: ScreenConfig,
        cache: GenotypeCache = NO_CACHE,
    ) -> None:
        self.name = f"{config.test} screen"
        self.screen = build_screen(cohort, background, config, cache)
        self._variant_count, self._is_mixed = len(cohort.variants), background.variant_model is not None
        self._sample_count, self._column_count = background.null.basis.shape

    def plan_blocks(self) -> list[Block]:
        """Return consecutive ranges of variants."""
        value_count = VALUES_PER_MIXED_MODEL_BLOCK if self._is_mixed else VALUES_PER_BLOCK
        block_size = max(1, min(MAX_VARIANTS_PER_BLOCK, value_count // self._sample_count))
        return plan_row_blocks(self._variant_count, block_size)

    def compute_digest(self) -> str:
        """Hash the variant count, and whether the mixed model is used."""
        return compute_digest(np.array([self._variant_count, self._is_mixed]))

    def estimate_memory(self) -> MemoryEstimate:
        """Return the size of the copies of the covariate basis, and of a block's sums and buffers."""
        row_bytes = 8 * (self._column_count + 2)
        block_bytes = 6 * row_bytes * MAX_VARIANTS_PER_BLOCK + 5 * BYTES_PER_READ
        buffer_bytes = self.screen.buffer_count * 8 * self._sample_count
        return MemoryEstimate(
            BASE_MEMORY_BYTES + 5 * row_bytes * self._sample_count, block_bytes + buffer_bytes
        )

    def run_block(self, block: Block) -> BlockResult:
        """Test the variants of `block`."""
        rows = self.screen.test_variants(np.arange(block.row_start, block.row_stop))
        return BlockResult(rows, np.empty(0, np.int64))
