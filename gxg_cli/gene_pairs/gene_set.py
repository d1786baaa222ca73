"""The analyzed genes, in genome order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import VariantTable
from gxg_cli.runtime.digests import compute_digest
from gxg_cli.runtime.job import MemoryEstimate
from gxg_cli.runtime.resources import MIB

BASE_MEMORY = 350 * MIB
MAX_BATCH_GENE_COUNT = 512
COPIES_PER_GENE = 12  # Of its genotypes, while a pair with that gene is tested.


@dataclass(frozen=True)
class GeneSet:
    """Genes, ordered by their first variant index."""

    names: list[str]
    variant_indices: list[NDArray[np.int64]]
    chromosome_codes: NDArray[np.int32]  # Of each gene's first variant.

    @classmethod
    def from_mapping(cls, variants: VariantTable, genes: Mapping[str, NDArray[np.int64]]) -> GeneSet:
        """Order `genes`, which maps each name to at least one variant index."""
        names = sorted(genes, key=lambda name: (int(genes[name].min()), name.casefold()))
        variant_indices = [np.asarray(genes[name], dtype=np.int64) for name in names]
        return cls(
            names, variant_indices, variants.chromosome_codes[[indices[0] for indices in variant_indices]]
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def variant_counts(self) -> NDArray[np.int64]:
        """The number of variants in each gene."""
        return np.array([len(indices) for indices in self.variant_indices])

    def split_indices(
        self, gene_indices: Iterable[int], max_variant_count: int, max_gene_count: int = MAX_BATCH_GENE_COUNT
    ) -> list[list[int]]:
        """Split `gene_indices` into consecutive batches within both limits, of at least one gene each."""
        batches: list[list[int]] = []
        variant_count = 0
        for gene_index in map(int, gene_indices):
            variant_count += self.variant_counts[gene_index]
            if not batches or variant_count > max_variant_count or len(batches[-1]) == max_gene_count:
                batches.append([])
                variant_count = self.variant_counts[gene_index]
            batches[-1].append(gene_index)
        return batches

    def split_genes(self, max_variant_count: int, max_gene_count: int = MAX_BATCH_GENE_COUNT) -> list[range]:
        """Return `split_indices` of all genes, as ranges."""
        batches = self.split_indices(range(len(self)), max_variant_count, max_gene_count)
        return [range(batch[0], batch[-1] + 1) for batch in batches]

    def compute_digest(self) -> str:
        """Hash the variant indices of each gene."""
        return compute_digest(self.variant_counts, np.concatenate(self.variant_indices))

    def estimate_memory(self, sample_count: int, value_count: int) -> MemoryEstimate:
        """Return the memory of a job whose threads hold `value_count` float32 values and the largest gene."""
        largest = int(self.variant_counts.max())
        gene_value_count = COPIES_PER_GENE * largest * sample_count + 8 * min(largest, sample_count) ** 2
        return MemoryEstimate(
            BASE_MEMORY + 64 * int(self.variant_counts.sum()), 4 * (value_count + gene_value_count)
        )
