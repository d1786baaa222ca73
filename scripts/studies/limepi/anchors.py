"""Count the variants that pass the first stage, which determines the cost of the second."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.simulation import GenotypeSimulationConfig, TraitSimulationConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.screens.screen import compute_screen_statistics
from gxg_cli.simulation.dataset import SimulatedDataset, simulate_dataset
from scripts.studies.limepi.scenarios import (
    ALPHA,
    CHROMOSOME_22,
    SCENARIOS,
    WHOLE_GENOME,
    WORKING_MEMORY_STUDY,
)

TESTS = ("paper", "latent")
VARIANT_BATCH_SIZE = 30_000
LD_WINDOW_BP = 1_000_000
EARLIER_GENERATION = 200  # It has twice the LD, as generation 500 has in the paper.
TRAITS_PER_DATASET = 2


def count_significant_variants(dataset: SimulatedDataset) -> Iterator[dict[str, Any]]:
    """Yield, for each trait and test, the number of variants that pass the Bonferroni threshold."""
    variant_count = len(dataset.genome)
    counts = np.zeros((dataset.traits.shape[1], len(TESTS)), dtype=np.int64)
    for block in np.array_split(np.arange(variant_count), -(-variant_count // VARIANT_BATCH_SIZE)):
        cohort = build_cohort_from_arrays(dataset.genotypes.read_hard_calls(block), dataset.traits[:, 0])
        for replicate, trait in enumerate(dataset.traits.T):
            background = fit_covariate_model(replace(cohort, trait=trait))
            for column, test in enumerate(TESTS):
                table = compute_screen_statistics(cohort.genotypes, background, block - block[0], test)
                counts[replicate, column] += (table["P"].to_numpy() >= -np.log10(ALPHA / variant_count)).sum()
    for (_, column), count in np.ndenumerate(counts):
        yield {"TEST": TESTS[column], "ANCHORS": count}


def count_anchors(replicate_count: int, seed: int) -> pl.DataFrame:
    """Count anchors on chromosome 22 at two generations, and on a tenth as many whole genomes."""
    chromosome_dataset_count = replicate_count // TRAITS_PER_DATASET
    populations = [
        (replace(CHROMOSOME_22, generations=EARLIER_GENERATION), chromosome_dataset_count),
        (CHROMOSOME_22, chromosome_dataset_count),
        (WHOLE_GENOME, max(chromosome_dataset_count // 10, 1)),
    ]
    rows = []
    for design, dataset_count in populations:
        population_columns = {
            "SNPS": design.snps,
            "GENERATION": design.generations,
            "MEAN_R2": _compute_mean_r2(design, seed),
        }
        for label, trait in SCENARIOS.items():
            for dataset_index in range(dataset_count):
                dataset = simulate_dataset(
                    design, replace(trait, replicates=TRAITS_PER_DATASET), seed * 100_000 + dataset_index
                )
                rows += [
                    {"SCENARIO": label, **population_columns, **row}
                    for row in count_significant_variants(dataset)
                ]
    return pl.DataFrame(rows)


def count_noise_anchors(replicate_count: int, seed: int) -> pl.DataFrame:
    """Count anchors for null traits at the size of the paper's real study."""
    noise = TraitSimulationConfig(model="noise", replicates=max(replicate_count // 10, 1))
    return pl.DataFrame(list(count_significant_variants(simulate_dataset(WORKING_MEMORY_STUDY, noise, seed))))


def _compute_mean_r2(design: GenotypeSimulationConfig, seed: int) -> float:
    """Return the mean r² of variants within `LD_WINDOW_BP`, at the start of the genome."""
    dataset = simulate_dataset(design, TraitSimulationConfig(model="noise"), seed)
    variant_indices = np.arange(CHROMOSOME_22.snps)
    distance = np.subtract.outer(
        dataset.genome.position[variant_indices], dataset.genome.position[variant_indices]
    )
    return float(
        np.square(np.atleast_2d(np.corrcoef(dataset.genotypes.read_hard_calls(variant_indices))))[
            (distance > 0) & (distance <= LD_WINDOW_BP)
        ].mean()
    )
