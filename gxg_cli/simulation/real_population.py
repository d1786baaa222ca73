"""A `Population` backed by the user's genotypes."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING, UNPLACED, GenotypeSource, VariantTable
from gxg_cli.data.genotype_values import read_genotype_values
from gxg_cli.errors import ConfigurationError
from gxg_cli.simulation.genome import MEAN_VARIANTS_PER_GENE, Genome, assign_gene_names

VARIANT_BATCH_SIZE = 50
MAX_COVARIANCE_SAMPLE_COUNT = 10_000
MAX_PCA_VARIANT_COUNT = 1000
MAX_LD_VARIANT_COUNT = 500
MAF_TOLERANCE = 0.05
LD_TOLERANCE = 0.02


class RealPopulation:
    """A `Population` of the samples in `genotypes`. `genes` holds variant indices by gene name."""

    def __init__(
        self, variants: VariantTable, genotypes: GenotypeSource, genes: dict[str, NDArray[np.intp]]
    ) -> None:
        self.genome = Genome(variants.labels["ID"], variants.chromosome_codes, variants.positions, genes)
        self.reference_indices = np.random.default_rng(0).permutation(genotypes.sample_count)
        self._genotypes = genotypes
        self._means = variants.compute_moments()[0].astype(np.float32)

    def read_genotypes(
        self, variant_indices: NDArray[np.intp], sample_indices: NDArray[np.intp]
    ) -> NDArray[np.float32]:
        """Return mean-imputed minor allele counts, shape (variant_count, sample_count)."""
        genotypes = np.empty((len(variant_indices), len(sample_indices)), dtype=np.float32)
        for start in range(0, len(variant_indices), VARIANT_BATCH_SIZE):
            batch = variant_indices[start : start + VARIANT_BATCH_SIZE]
            calls = read_genotype_values(self._genotypes, batch)[:, sample_indices]
            genotypes[start : start + len(batch)] = np.where(
                calls == MISSING, self._means[batch, None], calls
            )
        return genotypes

    def compute_ancestry(self, sample_indices: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return each sample's score on the first principal component of the genotypes."""
        variant_indices, loadings = self._first_principal_component
        boundaries = range(VARIANT_BATCH_SIZE, len(variant_indices), VARIANT_BATCH_SIZE)
        batches = zip(np.split(variant_indices, boundaries), np.split(loadings, boundaries), strict=True)
        batch_scores = [
            batch_loadings @ self._read_centered_genotypes(batch_indices, sample_indices)
            for batch_indices, batch_loadings in batches
        ]
        return np.sum(batch_scores, axis=0)

    def select_pair_in_ld(self, maf: float, ld: float, rng: np.random.Generator) -> tuple[int, int]:
        """Return the indices of two variants within `MAF_TOLERANCE` of `maf` and `LD_TOLERANCE` of `ld`.

        Search one random window per chromosome, estimating D as half the covariance of the allele counts.
        Raise `ConfigurationError` if no window contains such a pair.
        """
        min_ld_error = np.inf
        has_target_maf = abs(self._means / 2 - maf) <= MAF_TOLERANCE
        sample_indices = self.reference_indices[:MAX_COVARIANCE_SAMPLE_COUNT]
        for code in rng.permutation(np.unique(self.genome.chromosome)):
            candidates = np.flatnonzero((self.genome.chromosome == code) & has_target_maf)
            window_start = rng.integers(max(len(candidates) - MAX_LD_VARIANT_COUNT, 0) + 1)
            candidates = candidates[window_start:][:MAX_LD_VARIANT_COUNT]
            if len(candidates) < 2:
                continue
            genotypes = self._read_centered_genotypes(candidates, sample_indices)
            rows, columns = np.triu_indices(len(candidates), 1)
            ld_errors = (genotypes @ genotypes.T)[rows, columns] / (2 * genotypes.shape[1]) - ld
            best_index = np.abs(ld_errors).argmin()
            if abs(ld_errors[best_index]) <= LD_TOLERANCE:
                return int(candidates[rows[best_index]]), int(candidates[columns[best_index]])
            min_ld_error = min(min_ld_error, ld_errors[best_index], key=abs)
        hint = f" The nearest D found is {ld + min_ld_error:.3f}." if np.isfinite(min_ld_error) else ""
        raise ConfigurationError(
            f"No two SNPs of these genotypes were found near `causal_maf` {maf:g} and `causal_ld` {ld:g}."
            f"{hint} Choose other values, or simulate the genotypes too."
        )

    def _read_centered_genotypes(
        self, variant_indices: NDArray[np.intp], sample_indices: NDArray[np.intp]
    ) -> NDArray[np.float32]:
        return self.read_genotypes(variant_indices, sample_indices) - self._means[variant_indices, None]

    @cached_property
    def _first_principal_component(self) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
        """Indices of evenly spaced variants and their loadings, signed to have a positive sum."""
        variant_indices = np.arange(0, len(self.genome), -(-len(self.genome) // MAX_PCA_VARIANT_COUNT))
        sample_indices = self.reference_indices[:MAX_COVARIANCE_SAMPLE_COUNT]
        genotypes = self._read_centered_genotypes(variant_indices, sample_indices)
        loadings = np.linalg.eigh(genotypes @ genotypes.T)[1][:, -1]
        return variant_indices, np.copysign(1, loadings.sum()) * loadings


def make_synthetic_genes(variants: VariantTable) -> dict[str, NDArray[np.intp]]:
    """Return variant indices by gene name, where each synthetic gene is a run of adjacent variants."""
    variant_indices_by_gene = []
    for code in np.setdiff1d(variants.chromosome_codes, UNPLACED):
        indices = np.flatnonzero(variants.chromosome_codes == code)
        indices = indices[np.argsort(variants.positions[indices], kind="stable")]
        variant_indices_by_gene += np.array_split(indices, -(-len(indices) // MEAN_VARIANTS_PER_GENE))
    return assign_gene_names(variant_indices_by_gene)
