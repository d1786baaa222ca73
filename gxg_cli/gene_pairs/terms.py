"""Model terms: one per gene, and one per gene pair that passes the filters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gxg_cli.gene_pairs.gene_set import GeneSet
from gxg_cli.gene_pairs.pair_set import GenePairSet

NO_GENE = -1  # Second gene index of a single-gene term.


@dataclass(frozen=True)
class ModelTerms:
    """The terms of the model: all genes in order, then the gene pairs.

    Attributes
    ----------
    first_gene_indices, second_gene_indices
        The genes of each term. The second is `NO_GENE` for a single-gene term.
    pathway_support
        For each term, the number of pathways that contain all of its genes.
    pathway_count
        Total number of pathways.
    """

    genes: GeneSet
    first_gene_indices: NDArray[np.int64]
    second_gene_indices: NDArray[np.int64]
    pathway_support: NDArray[np.int64]
    pathway_count: int

    def __len__(self) -> int:
        """Return the number of terms."""
        return len(self.first_gene_indices)

    @cached_property
    def is_pair(self) -> NDArray[np.bool_]:
        """Mask of the terms that are gene pairs."""
        return self.second_gene_indices != NO_GENE

    @property
    def variant_counts(self) -> NDArray[np.int64]:
        """Number of variants in each gene."""
        return self.genes.variant_counts

    @cached_property
    def term_sizes(self) -> NDArray[np.int64]:
        """For each term, the number of its gene's variants or of its pair's variant products."""
        return self.variant_counts[self.first_gene_indices] * np.where(
            self.is_pair, self.variant_counts[self.second_gene_indices], 1
        )


def build_terms(pair_set: GenePairSet) -> ModelTerms:
    """Return a term for each gene and each pair of `pair_set`."""
    genes, pairs = pair_set.genes, pair_set.list_pairs()
    gene_indices = np.arange(len(genes))
    return ModelTerms(
        genes,
        np.concatenate([gene_indices, pairs[:, 0]]),
        np.concatenate([np.full(len(genes), NO_GENE), pairs[:, 1]]),
        pair_set.count_shared_pathways(
            np.concatenate([np.column_stack([gene_indices, gene_indices]), pairs])
        ),
        pair_set.pathway_count,
    )
