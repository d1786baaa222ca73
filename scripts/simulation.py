"""Genotype and trait generators that several scripts share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from gxg_cli.config.simulation import GenotypeSimulationConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.simulation.drift import simulate_chromosome
from scripts.gxg_adapter import Calls, Indices, Values

VARIANT_SPACING_BP = 3000  # As within the genes of an array of 500,000 SNPs.
PARTIAL_R2 = 0.3

type GenePairs = Sequence[tuple[int, int]]


class GenePopulation:
    """An infinite population with unlinked genes. LD within a gene results from drift and recombination."""

    def __init__(
        self,
        gene_sizes: Sequence[int] | Indices,
        rng: np.random.Generator,
        has_ld: bool = True,
        maf_range: tuple[float, float] = (0.05, 0.5),
    ) -> None:
        self._gene_sizes, self._rng = np.asarray(gene_sizes), rng
        self._frequencies = [rng.uniform(*maf_range, size) for size in gene_sizes]
        design = GenotypeSimulationConfig(maf_range=maf_range)
        self._haplotype_pools = [
            simulate_chromosome(1 + VARIANT_SPACING_BP * np.arange(size), design, 0.0, rng)[0]
            for size in (gene_sizes if has_ld else ())
        ]

    def draw_calls(self, gene_index: int, sample_indices: Indices) -> Calls:
        """Return calls (gene_size, sample_count). They are a function of `sample_indices` only with LD."""
        size = self._gene_sizes[gene_index]
        if self._haplotype_pools:
            return self._haplotype_pools[gene_index].draw_genotypes(np.arange(size), sample_indices)
        shape = size, len(sample_indices)
        return self._rng.binomial(2, self._frequencies[gene_index][:, None], shape).astype(np.int8)

    def draw_panel(self, sample_indices: Indices) -> GenePanel:
        return GenePanel([self.draw_calls(index, sample_indices) for index in range(len(self._gene_sizes))])


@dataclass(frozen=True)
class GenePanel:
    """The calls (gene_size, sample_count) of each gene. Each gene is on a separate chromosome."""

    gene_calls: list[Calls]

    @property
    def sample_count(self) -> int:
        return self.gene_calls[0].shape[1]

    @property
    def gene_sizes(self) -> list[int]:
        return [len(calls) for calls in self.gene_calls]

    @property
    def genes(self) -> dict[str, Indices]:
        stops = np.cumsum(self.gene_sizes)
        members = np.split(np.arange(stops[-1]), stops[:-1])
        return {format_gene_name(index): indices for index, indices in enumerate(members)}

    def make_cohort(
        self, trait: Values, is_binary: bool = False, covariates: Values | None = None
    ) -> TraitCohort:
        chromosome = np.repeat(np.arange(len(self.gene_calls)), self.gene_sizes)
        position = np.concatenate([1 + VARIANT_SPACING_BP * np.arange(size) for size in self.gene_sizes])
        calls = np.concatenate(self.gene_calls)
        return build_cohort_from_arrays(calls, trait, covariates, is_binary, chromosome, position)


def format_gene_name(gene_index: int) -> str:
    return f"GENE{gene_index + 1}"


def standardize_values(values: NDArray[np.number]) -> Values:
    """Return `values` with mean 0 and variance 1 along the last axis."""
    return (values - values.mean(axis=-1, keepdims=True)) / values.std(axis=-1, keepdims=True)


def compute_burden(calls: Calls) -> Values:
    """Return the sum over a gene's causal variants, which are the middle half by frequency."""
    quarter = len(calls) // 4
    causal_indices = np.argsort(calls.mean(axis=1), kind="stable")[quarter : len(calls) - quarter]
    return calls[causal_indices].sum(axis=0, dtype=np.float64)


def compute_gene_signal(
    burdens: dict[int, Values],
    main_genes: Sequence[int],
    pairs: GenePairs,
    is_additive: bool = False,
    has_equal_variances: bool = False,
) -> Values:
    """Return the genetic values of the PathGxG paper: the products have `PARTIAL_R2` with N(0, 1) noise.

    All terms have the same coefficient or, with `has_equal_variances`, the same variance. With
    `is_additive`, each product is replaced by its main effects.
    """
    main_terms = np.array([burdens[gene] for gene in main_genes])
    first, second = (np.array([burdens[gene] for gene in genes]) for genes in zip(*pairs, strict=True))
    products = first * second
    if has_equal_variances:
        main_terms /= main_terms.std(axis=1, keepdims=True)
    weights = 1 / products.std(axis=1) if has_equal_variances else np.ones(len(pairs))
    coefficient = np.sqrt(PARTIAL_R2 / (1 - PARTIAL_R2)) / (weights @ products).std()
    if is_additive:
        products = first * second.mean(axis=1, keepdims=True) + second * first.mean(axis=1, keepdims=True)
    signal = coefficient * (weights @ products + main_terms.sum(axis=0))
    return signal - signal.mean()


def compute_risks(log_odds: Values, prevalence: float) -> Values:
    """Return the probabilities of `log_odds` plus the intercept that makes their mean `prevalence`."""
    intercept = optimize.brentq(lambda shift: special.expit(log_odds + shift).mean() - prevalence, -40, 40)
    return special.expit(log_odds + intercept)


def draw_independent_calls(rng: np.random.Generator, variant_count: int, sample_count: int) -> Calls:
    """Return minor-allele counts whose MAF is log-uniform from 0.01 to 0.5, so that many are rare."""
    calls = np.empty((variant_count, sample_count), dtype=np.int8)
    for block in np.array_split(calls, 1 + variant_count // 2000):
        maf = np.exp(rng.uniform(np.log(0.01), np.log(0.5), (len(block), 1)))
        uniforms = rng.random(block.shape, dtype=np.float32)
        block[:] = uniforms < maf * (2 - maf)
        block += uniforms < maf * maf
        block[:] = np.where(block.mean(axis=1, keepdims=True) > 1, 2 - block, block)
    return calls
