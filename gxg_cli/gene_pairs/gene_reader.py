"""Reading a gene's standardized genotypes, with its tag variants and principal components."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING, GenotypeSource
from gxg_cli.data.genotype_values import GenotypeValues, center_genotypes, read_genotype_values
from gxg_cli.gene_pairs.projection import Rows, compute_row_axes, standardize_rows, sum_row_squares
from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.stats.p_value_combination import count_effective_tests

COMPONENT_VARIANCE_FRACTION = 0.9
MAX_COMPONENT_COUNT = 8
MAX_TAG_R2 = 0.95  # A variant with a larger r² to an earlier tag is not a tag.
TAG_WINDOW_SIZE = 100
EFFECTIVE_TEST_Z = 5.0


class GeneStructure(NamedTuple):
    """The LD structure of a gene, which is independent of the trait."""

    tag_rows: NDArray[np.intp]  # Among the gene's variants.
    effective_tag_count: float
    loadings: NDArray[np.float32]  # (component_count, variant_count); they give components of variance 1.
    component_weights: NDArray[np.float64]  # Square roots of the eigenvalues, scaled to sum to 1.


class GeneGenotypes(NamedTuple):
    """The genotypes of one gene. Arrays have one row per variant."""

    values: GenotypeValues
    standardized: Rows  # 0 for a missing value.
    structure: GeneStructure

    def compute_components(self) -> Rows:
        """Return the leading principal components, with variance 1."""
        return self.structure.loadings @ self.standardized

    def compute_dominance_terms(self) -> Rows:
        """Return x(2 - x), which is the heterozygote indicator for hard calls, standardized."""
        terms = np.where(self.values == MISSING, MISSING, self.values * (2 - self.values))
        return standardize_rows(center_genotypes(terms))


@dataclass(frozen=True)
class GeneReader:
    """Reads genes by index, and caches their structure. Picklable and thread-safe."""

    genotypes: GenotypeSource
    gene_variant_indices: Sequence[NDArray[np.int64]]
    _structures: dict[int, GeneStructure] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[type[GeneReader], tuple[object, ...]]:
        return GeneReader, (self.genotypes, self.gene_variant_indices)

    def read_gene(self, gene_index: int) -> GeneGenotypes:
        """Return the genotypes of one gene."""
        values = read_genotype_values(self.genotypes, self.gene_variant_indices[gene_index])
        standardized = center_genotypes(values)
        variances = sum_row_squares(standardized) / values.shape[1]
        standardized *= np.where(variances > 1e-9, 1 / np.sqrt(variances.clip(1e-9)), 0)[:, None]
        if gene_index not in self._structures:
            self._structures[gene_index] = _compute_structure(standardized)
        return GeneGenotypes(values, standardized, self._structures[gene_index])


def count_leading_components(eigenvalues: NDArray[np.float64], total: float) -> int:
    """Return how many of the descending `eigenvalues` reach `COMPONENT_VARIANCE_FRACTION` of `total`."""
    count = 1 + int(np.cumsum(eigenvalues).searchsorted(COMPONENT_VARIANCE_FRACTION * total))
    return min(count, len(eigenvalues), MAX_COMPONENT_COUNT)


def _compute_structure(standardized: Rows) -> GeneStructure:
    tag_rows, correlations = _select_tags(standardized)
    eigenvalues, axes = compute_row_axes(standardized, standardized[:0], MAX_COMPONENT_COUNT)
    count = count_leading_components(eigenvalues, float(sum_row_squares(standardized).sum()))
    loadings = axes[:count] @ standardized.T * (np.sqrt(standardized.shape[1]) / eigenvalues[:count, None])
    weights = np.sqrt(eigenvalues[:count])
    effective_count = max(count_effective_tests(correlations, EFFECTIVE_TEST_Z), 1.0)
    return GeneStructure(tag_rows, effective_count, loadings.astype(np.float32), weights / weights.sum())


@compile_vector_kernel
def _select_tags(standardized: Rows) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the rows of the tags, and each one's largest |r| with the `TAG_WINDOW_SIZE` tags before it."""
    variant_count, sample_count = standardized.shape
    tag_rows, correlations = np.empty(variant_count, np.intp), np.empty(variant_count)
    tag_count = 0
    for row in range(variant_count):
        largest = 0.0
        for tag in range(max(0, tag_count - TAG_WINDOW_SIZE), tag_count):
            largest = max(largest, abs(np.dot(standardized[row], standardized[tag_rows[tag]])) / sample_count)
        if largest**2 <= MAX_TAG_R2 and np.dot(standardized[row], standardized[row]) > 0:
            tag_rows[tag_count], correlations[tag_count] = row, largest
            tag_count += 1
    return tag_rows[:tag_count], correlations[:tag_count]
