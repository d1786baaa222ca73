"""The shapes of the matrix prefilter's operations, which affect only its speed and memory."""

from typing import NamedTuple

MIN_CHUNK_VARIANT_COUNT = 8  # Standardized together, so that they share each read of the covariates.

# Multiples of `ChunkSizes.elementwise_size`:
MAX_SUMS_FACTOR = 128  # the size of the regression's sums;
BLOCK_CHUNK_FACTOR = 16  # the size of a temporary operand of a matrix product, and of a read.


class ChunkSizes(NamedTuple):
    """Sizes in array elements."""

    elementwise_size: int  # Of the temporary arrays of elementwise operations.
    product_side: int  # The most rows and columns in the result of a matrix product.
    partner_block_size: int  # Anchors are read and standardized once for each block of partners.
    anchor_block_size: int

    def count_block_variants(self, sample_count: int) -> tuple[int, int]:
        """Return the most variants in a block of anchors and in a block of partners."""
        anchor_count = min(self.anchor_block_size // sample_count, self.product_side)
        return max(anchor_count, 1), max(self.partner_block_size // sample_count, 1)

    def estimate_memory(self, sample_count: int, variant_count: int) -> int:
        """Return the bytes that one thread uses for a block of `variant_count` partners."""
        anchor_count, partner_count = (
            min(count, variant_count) for count in self.count_block_variants(sample_count)
        )
        blocks = (9 * anchor_count + 5 * partner_count + 64 * MIN_CHUNK_VARIANT_COUNT) * sample_count
        products = 48 * anchor_count * min(partner_count, self.product_side)
        return blocks + products + 4 * (MAX_SUMS_FACTOR + 12 * BLOCK_CHUNK_FACTOR) * self.elementwise_size


CPU_CHUNK_SIZES = ChunkSizes(1 << 16, 1024, 3 << 25, 1 << 24)  # Temporary arrays stay in the cache.
