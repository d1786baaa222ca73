"""Scenarios from the null models of `gxg simulate`."""

from dataclasses import replace

import numpy as np

from gxg_cli.config.simulation import GenotypeSimulationConfig, TraitSimulationConfig
from gxg_cli.simulation.dataset import simulate_dataset
from scripts.validation.calibration.dataset import Dataset, DatasetRequest, GenotypeData

NULL_MODELS = (
    "noise",
    "additive",
    "additive-genes",
    "dominance",
    "hidden-variant",
    "variance",
    "stratified",
    "skewed",
)
MISSING_RATE = 0.02


def simulate_population(model: str, request: DatasetRequest, imputation_r2: float | None = None) -> Dataset:
    """Simulate `model`. Datasets alternate between LD and no LD; the third and fourth have missing calls."""
    design = GenotypeSimulationConfig(
        samples=request.sample_count, snps=request.variant_count, imputation_r2=imputation_r2
    )
    trait_design = TraitSimulationConfig(
        model=model, replicates=request.trait_count, prevalence=0.05 if request.is_binary else None
    )
    if request.index % 4 >= 2:
        design = replace(design, missing_rate=MISSING_RATE)
    if model == "hidden-variant":  # A young population, whose LD extends beyond the default --gap.
        design = replace(design, founders=4, generations=10, chromosome_lengths=(20_000_000,) * 10)
    elif request.index % 2:
        design = replace(design, generations=0)
    if model == "skewed":  # Skew inflates the statistics of rare genotypes.
        design = replace(design, maf_range=(0.01, 0.3))
        trait_design = replace(trait_design, case_fraction=0.05)
    study = simulate_dataset(design, trait_design, request.seed)
    genome = study.genome
    genotypes = GenotypeData(
        study.read_all_genotypes(),
        genome.chromosome.astype(np.int64),
        genome.position,
        genome.genes,
        list(study.pathways.values()),
    )
    # A gene is represented by its first variant, and an untyped variant by its neighbor.
    causal_indices = np.array(
        [
            genome.genes[name][0] if term == "gene" else min(int(name.removeprefix("snp")), len(genome)) - 1
            for term, name in study.truth.select("TERM", "ID1").rows()
        ],
        dtype=np.int64,
    )
    planted_pair = genotypes.select_planted_pair(causal_indices, np.random.default_rng(request.seed))
    dosages = (
        None
        if imputation_r2 is None
        else study.genotypes.read_values(np.arange(len(genome))).astype(np.float32)
    )
    return Dataset(
        genotypes, study.traits.T, request.is_binary, causal_indices, planted_pair, dosages=dosages
    )
