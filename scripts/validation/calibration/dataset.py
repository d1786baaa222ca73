"""Simulated genotypes with null traits, and the planting of an interaction into such a trait."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.data.cohort import MISSING
from scripts.gxg_adapter import Calls, Indices, Mask, Values

LOGISTIC_SD = np.pi / np.sqrt(3)
PANEL_GENE_COUNT = 16
MIN_PLANTED_MAF = 0.2


@dataclass(frozen=True)
class DatasetRequest:
    """The parameters of one dataset. `index` numbers the datasets of a scenario from 0."""

    is_binary: bool
    index: int
    seed: int
    trait_count: int
    sample_count: int  # Used by the population scenarios only.
    variant_count: int  # For the population scenarios; an upper limit for the other unrelated cohorts.


@dataclass(frozen=True)
class GenotypeData:
    """Calls (variant_count, sample_count) with their map. Genes hold variant indices."""

    calls: Calls
    chromosome: Indices
    position: Indices
    genes: dict[str, Indices]
    pathways: list[list[str]] = field(default_factory=list)

    @cached_property
    def maf(self) -> Values:
        frequency = np.mean(self.calls, axis=1, where=self.calls != MISSING) / 2
        return np.minimum(frequency, 1 - frequency)

    def standardize_variants(self, variant_indices: Indices) -> Values:
        """Return the variants' calls with mean 0 and variance 1; a missing call becomes 0."""
        calls = np.ma.masked_equal(self.calls[variant_indices], MISSING)
        centered = (calls - calls.mean(axis=1, keepdims=True)).filled(0)
        return centered / centered.std(axis=1, keepdims=True)

    def select_panel_genes(
        self, causal_indices: Indices, gene_count: int = PANEL_GENE_COUNT
    ) -> dict[str, Indices]:
        """Return the `gene_count` genes nearest to `causal_indices`."""
        distances = {
            name: np.abs(indices[:, None] - causal_indices).min(initial=len(self.calls))
            for name, indices in self.genes.items()
        }
        names = set(sorted(distances, key=distances.__getitem__)[:gene_count])
        return {name: indices for name, indices in self.genes.items() if name in names}

    def select_planted_pair(self, causal_indices: Indices, rng: np.random.Generator) -> Indices:
        """Return two common variants of panel genes on different chromosomes.

        Each is the variant with the largest sum of r² in its gene, so gene-level tests can detect it too.
        """
        tag_by_chromosome = {}
        genes = list(self.select_panel_genes(causal_indices).values())
        for gene_index in rng.permutation(len(genes)):
            indices = genes[gene_index][self.maf[genes[gene_index]] >= MIN_PLANTED_MAF]
            if len(indices):
                values = self.standardize_variants(indices)
                tag_index = indices[((values @ values.T) ** 2).sum(axis=1).argmax()]
                tag_by_chromosome[self.chromosome[tag_index]] = tag_index
        return np.sort(list(tag_by_chromosome.values())[:2])


@dataclass(frozen=True)
class Dataset:
    """Genotypes, and replicate traits in which no two variants interact.

    Attributes
    ----------
    null_traits
        Shape (trait_count, sample_count); 0 and 1 if `is_binary`.
    causal_indices
        The variants with an effect on the null traits.
    planted_pair
        The two variants that interact in the traits of `plant_interaction`.
    covariates
        Shape (sample_count, covariate_count).
    confounded_indices
        Variants that interact with a covariate. Their pairs have small P values, which do not count as
        inflation, but calling one an interaction is still a false call.
    select_missing_calls
        Maps a trait to the mask of calls that the study design leaves untyped.
    dosages
        Imputed values that the analyses read in place of `genotypes.calls`, of the same shape.
    """

    genotypes: GenotypeData
    null_traits: Values
    is_binary: bool
    causal_indices: Indices
    planted_pair: Indices
    covariates: Values | None = None
    confounded_indices: Indices = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    select_missing_calls: Callable[[Values], Mask] | None = None
    dosages: NDArray[np.float32] | None = None

    def plant_interaction(self, trait: Values, noncentrality: float, rng: np.random.Generator) -> Values:
        """Return `trait` with an interaction of `planted_pair` and both of its main effects added.

        `noncentrality` is the expected χ² of the interaction for a quantitative trait. A binary trait gets
        the effect on a logistic liability that is consistent with `trait`, and keeps its case count.
        """
        first, second = self.genotypes.standardize_variants(self.planted_pair)
        effect_size = np.sqrt(noncentrality / len(trait))
        if not self.is_binary:
            return trait + effect_size * trait.std() * (first * second + first + second)
        ranks = np.lexsort((rng.random(len(trait)), trait)).argsort()
        liability = special.logit((ranks + 0.5) / len(trait))
        # Full-size main effects would saturate the risk in one genotype and leave no information.
        liability += effect_size / trait.std() * (first * second + (first + second) / 2)
        return threshold_liability(liability, trait.mean())


def threshold_liability(liability: Values, case_fraction: float) -> Values:
    """Return 1 for the highest `case_fraction` of each row of `liability`, and 0 for the rest."""
    return (liability > np.quantile(liability, 1 - case_fraction, axis=-1, keepdims=True)).astype(np.float64)


def draw_traits(
    request: DatasetRequest,
    means: Values,
    rng: np.random.Generator,
    noise_sd: Values | float = 1.0,
    case_fraction: float = 0.5,
) -> Values:
    """Return traits (trait_count, sample_count) with `means` in units of a noise SD of 1.

    Binary traits follow a logistic model, to which `noise_sd` does not apply.
    """
    shape = (request.trait_count, len(means))
    if request.is_binary:
        return threshold_liability(LOGISTIC_SD * means + rng.logistic(size=shape), case_fraction)
    return means + noise_sd * rng.standard_normal(shape)


def scale_to_heritability(values: Values, heritability: float) -> Values:
    """Scale `values` to explain `heritability` of a trait whose noise has variance 1."""
    return values / values.std() * np.sqrt(heritability / (1 - heritability))


def make_regular_map(calls: Calls, chromosome_count: int, spacing_bp: int, gene_size: int) -> GenotypeData:
    """Place the variants evenly on equal chromosomes, with `gene_size` consecutive variants per gene."""
    indices = np.arange(len(calls))
    chromosome, offset = np.divmod(indices, len(calls) // chromosome_count)
    genes = {f"GENE{index + 1}": gene for index, gene in enumerate(indices.reshape(-1, gene_size))}
    return GenotypeData(calls.astype(np.int8), chromosome, (offset + 1) * spacing_bp, genes)
