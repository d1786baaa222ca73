"""Positions of simulated variants and their assignment to genes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

MEAN_VARIANTS_PER_GENE = 25
MIN_GENE_COUNT = 12
MEAN_VARIANT_SPACING_BP = 1000  # Within a gene.


@dataclass(frozen=True)
class Genome:
    """Variant metadata in file order.

    Attributes
    ----------
    ids
        Variant IDs.
    chromosome
        Integer chromosome code of each variant.
    position
        Base-pair position of each variant.
    genes
        Variant indices by gene name.
    """

    ids: pl.Series
    chromosome: NDArray[np.integer]
    position: NDArray[np.int64]
    genes: dict[str, NDArray[np.intp]]

    def __len__(self) -> int:
        """Return the number of variants."""
        return len(self.position)

    def drop_variant(self, variant_index: int) -> Genome:
        """Return a copy without the variant at `variant_index`, and without any gene that becomes empty."""
        kept_indices = np.delete(np.arange(len(self)), variant_index)
        filtered_genes = {name: indices[indices != variant_index] for name, indices in self.genes.items()}
        genes = {
            name: indices - (indices > variant_index)
            for name, indices in filtered_genes.items()
            if len(indices)
        }
        return Genome(
            self.ids.gather(kept_indices), self.chromosome[kept_indices], self.position[kept_indices], genes
        )


def simulate_genome(
    variant_count: int, chromosome_lengths: tuple[int, ...], rng: np.random.Generator
) -> Genome:
    """Return variants clustered in genes, which are distributed evenly over the chromosomes.

    Clustering keeps adjacent variants in LD at any `variant_count`. 500,000 variants give 20,000 genes,
    about the human number.
    """
    gene_count = max(variant_count // MEAN_VARIANTS_PER_GENE, min(variant_count, MIN_GENE_COUNT))
    size_weights = rng.uniform(0.2, 1.8, gene_count)
    gene_sizes = 1 + rng.multinomial(variant_count - gene_count, size_weights / size_weights.sum())
    chromosome_ends = np.cumsum(chromosome_lengths)
    gene_midpoints = (np.arange(gene_count) + 0.5) * chromosome_ends[-1] / gene_count
    gene_chromosomes = np.searchsorted(chromosome_ends, gene_midpoints)
    gene_by_variant = np.repeat(np.arange(gene_count), gene_sizes)
    chromosome_codes = gene_chromosomes[gene_by_variant]
    positions = np.empty(variant_count, dtype=np.int64)
    for code in np.unique(gene_chromosomes):
        variant_indices = np.flatnonzero(chromosome_codes == code)
        mean_spacing = min(MEAN_VARIANT_SPACING_BP, chromosome_lengths[code] / (2 * len(variant_indices)))
        distances = 1 + rng.exponential(mean_spacing, len(variant_indices))
        gene_starts = np.flatnonzero(np.diff(gene_by_variant[variant_indices], prepend=-1))
        intergenic_distance = max(chromosome_lengths[code] - distances.sum(), 0) / (len(gene_starts) + 1)
        distances[gene_starts] += intergenic_distance * rng.uniform(0.7, 1.3, len(gene_starts))
        positions[variant_indices] = np.cumsum(distances)
    genes = assign_gene_names(np.split(np.arange(variant_count), np.cumsum(gene_sizes)[:-1]))
    return Genome(make_sequential_ids("snp", variant_count), chromosome_codes, positions, genes)


def assign_gene_names(variant_indices_by_gene: list[NDArray[np.intp]]) -> dict[str, NDArray[np.intp]]:
    """Return the index arrays keyed by GENE1, GENE2, and so on."""
    gene_names = make_sequential_ids("GENE", len(variant_indices_by_gene))
    return dict(zip(gene_names, variant_indices_by_gene, strict=True))


def make_sequential_ids(prefix: str, count: int) -> pl.Series:
    """Return the IDs that consist of `prefix` and each integer from 1 to `count`."""
    return prefix + pl.int_range(1, count + 1, eager=True).cast(pl.String)
