"""A complete simulated dataset: lazily generated genotypes, traits, pathways and the true effects."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.config.simulation import GenotypeSimulationConfig, TraitSimulationConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.genotype_values import GenotypeValues
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.errors import ConfigurationError
from gxg_cli.simulation.genome import Genome
from gxg_cli.simulation.imputation import impute_genotypes
from gxg_cli.simulation.kernels import mask_genotypes
from gxg_cli.simulation.pathways import draw_pathways
from gxg_cli.simulation.population import SimulatedPopulation
from gxg_cli.simulation.randomness import RandomStream, draw_random_keys, make_generator
from gxg_cli.simulation.traits import build_trait_model


@dataclass(frozen=True)
class SampledGenotypes:
    """A thread-safe view of the samples and variants of `population` that belong to a dataset.

    Attributes
    ----------
    sample_indices, genotyped_indices
        Indices in `population` of the dataset's samples and variants.
    missing_rate, missing_keys
        Probability that a genotype is missing, and one random key per variant that selects those genotypes.
    imputation_r2, imputation_keys
        Squared correlation of the dosages with the genotypes, or None; and one random key per variant.
    """

    population: SimulatedPopulation
    sample_indices: NDArray[np.intp]
    genotyped_indices: NDArray[np.intp]
    missing_rate: float
    missing_keys: NDArray[np.uint64]
    imputation_r2: float | None
    imputation_keys: NDArray[np.uint64]

    def read_hard_calls(self, variant_indices: NDArray[np.intp]) -> NDArray[np.int8]:
        """Return the population's minor allele counts or `MISSING`, shape (variant_count, sample_count)."""
        genotypes = self.population.read_genotypes(
            self.genotyped_indices[variant_indices], self.sample_indices
        )
        if self.missing_rate:
            mask_genotypes(self.missing_keys[variant_indices], self.missing_rate, genotypes)
        return genotypes

    def read_values(self, variant_indices: NDArray[np.intp]) -> GenotypeValues:
        """Return what a study observes: dosages if `imputation_r2` is set, or else `read_hard_calls`."""
        genotypes = self.read_hard_calls(variant_indices)
        if self.imputation_r2 is None:
            return genotypes
        return impute_genotypes(genotypes, self.imputation_keys[variant_indices], self.imputation_r2)


@dataclass(frozen=True)
class SimulatedDataset:
    """The result of `simulate_dataset`.

    Attributes
    ----------
    traits
        Shape (sample_count, replicate_count); 0 for controls and 1 for cases if `binary`.
    truth
        The causal effects, with columns TERM, ID1, ID2, BETA and EFFECT.
    pathways
        Gene names by pathway name.
    """

    genome: Genome
    genotypes: SampledGenotypes
    traits: NDArray[np.float64]
    binary: bool
    truth: pl.DataFrame
    pathways: dict[str, list[str]]

    def read_all_genotypes(self) -> NDArray[np.int8]:
        """Return the true genotypes of all variants, shape (variant_count, sample_count)."""
        return self.genotypes.read_hard_calls(np.arange(len(self.genome)))

    def to_cohort(self) -> TraitCohort:
        """Return an in-memory cohort of the first replicate. Variants keep their order but not their IDs."""
        chromosome, position = self.genome.chromosome, self.genome.position
        values = self.genotypes.read_values(np.arange(len(self.genome)))
        return build_cohort_from_arrays(values, self.traits[:, 0], None, self.binary, chromosome, position)


def simulate_dataset(
    genotype_config: GenotypeSimulationConfig, trait_config: TraitSimulationConfig, seed: int
) -> SimulatedDataset:
    """Simulate genotypes, traits and pathways.

    For a given `seed`, quantitative trait models have the same genotypes, except `stratified`,
    `hidden-variant` and a causal pair with nonzero `causal_ld`.
    """
    has_hidden_variant = trait_config.model == "hidden-variant"
    if has_hidden_variant and not genotype_config.generations:
        raise ConfigurationError(
            "`model=hidden-variant` needs LD to tag its variant. Use `generations` above 0."
        )
    population = SimulatedPopulation(
        genotype_config, genotype_config.snps + has_hidden_variant, trait_config.model == "stratified", seed
    )
    model = build_trait_model(population, trait_config, seed)
    if trait_config.prevalence:
        sample_indices = model.ascertain_samples(genotype_config.samples, seed)
    else:
        sample_indices = np.arange(genotype_config.samples)
    genome, genotyped_indices = population.genome, np.arange(len(population.genome))
    if has_hidden_variant:
        hidden_index = int(model.effects[0].factors[0].variant_indices[0])
        genome = genome.drop_variant(hidden_index)
        genotyped_indices = np.delete(genotyped_indices, hidden_index)
    missing_keys = draw_random_keys(make_generator(seed, RandomStream.MISSING_GENOTYPES), len(genome))
    genotypes = SampledGenotypes(
        population,
        sample_indices,
        genotyped_indices,
        genotype_config.missing_rate,
        missing_keys,
        genotype_config.imputation_r2,
        draw_random_keys(make_generator(seed, RandomStream.IMPUTATION), len(genome)),
    )
    return SimulatedDataset(
        genome,
        genotypes,
        model.draw_traits(sample_indices, seed),
        trait_config.prevalence is not None,
        model.build_truth_table(),
        draw_pathways(list(genome.genes), model.effects, seed),
    )
