"""The gene names in the tables of a pair search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.cohort import UNPLACED, VariantTable
from gxg_cli.data.gene_map import GeneMap, build_chromosome_keys

NEAREST_GENE_COUNT = 3


@dataclass(frozen=True)
class GeneAnnotator:
    """Looks up the genes of `variants`. It does not depend on the trait."""

    gene_map: GeneMap
    variants: VariantTable
    window_kb: float

    def get_gene_names(self, variant_indices: NDArray[np.int64]) -> pl.Series:
        """Return the comma-separated genes within `window_kb` of each variant; null where there is none."""
        return self.gene_map.get_gene_names(self.variants, self.window_kb, variant_indices)

    def find_nearest_genes(self, variant_indices: NDArray[np.int64]) -> pl.Series:
        """Return each variant's NEAREST_GENE_COUNT nearest genes, comma-separated and nearest first.

        For a map without positions, return `get_gene_names`.
        """
        if not self.gene_map.intervals:
            return self.get_gene_names(variant_indices)
        return pl.Series(map(self._find_nearest, variant_indices.tolist()), dtype=pl.String)

    def _find_nearest(self, variant_index: int) -> str | None:
        if self.variants.chromosome_codes[variant_index] == UNPLACED:
            return None
        genes, starts, ends = self._intervals_by_chromosome[self.variants.labels["CHROM"][variant_index]]
        position = self.variants.positions[variant_index]
        order = np.argsort(np.maximum(starts - position, position - ends).clip(0), kind="stable")
        nearest = list(dict.fromkeys(genes[order].tolist()))[:NEAREST_GENE_COUNT]
        return ",".join(self.gene_map.names[gene] for gene in nearest) or None

    @cached_property
    def _intervals_by_chromosome(self) -> dict[str, NDArray[np.int64]]:
        """The gene indices, starts and ends (3, intervals) on each chromosome of the fileset."""
        intervals = pl.DataFrame(
            self.gene_map.intervals, ["gene", "chromosome", "start", "end"], orient="row"
        )
        names = (
            self.variants.labels["CHROM"]
            .filter(self.variants.chromosome_codes != UNPLACED)
            .unique()
            .to_list()
        )
        keys = build_chromosome_keys(
            names, intervals["chromosome"].unique().to_list(), self.variants.chromosome_aliases
        )
        map_keys, coordinates = intervals["chromosome"].replace(keys), intervals.drop("chromosome")
        return {name: coordinates.filter(map_keys == keys[name]).to_numpy().T for name in names}
