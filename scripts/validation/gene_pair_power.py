"""Measure the power of the combined gene-pair test, for three shapes of interaction."""

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import click
import numpy as np
import polars as pl

from gxg_cli.gene_pairs.combined_test import COMPONENT_COLUMNS
from scripts.gxg_adapter import Calls, Values, compute_gene_pair_tests, load_fileset
from scripts.measurements import DATA_DIRECTORY_TYPE, Measurement, report_and_exit, seed_option
from scripts.simulation import GenePanel, GenePopulation, compute_burden, standardize_values

SAMPLE_COUNT = 1500
GENE_SIZE_RANGE = (10, 21)
MIN_MAF = 0.05
INTERACTION_VARIANCE = 0.025  # Of the part that main effects cannot explain; the noise has variance 1.
CAUSAL_PAIR_FRACTION = 0.2
THRESHOLD = 1e-5
RUNS_PER_POPULATION = 20
TOLERANCE = 0.05

type TraitModel = Callable[[Calls, Calls, np.random.Generator], Values]


def draw_burden_product(first: Calls, second: Calls, rng: np.random.Generator) -> Values:
    """Return the PathGxG paper's term, whose allele counts are not centered and so have main effects."""
    return compute_burden(first) * compute_burden(second)


def draw_variant_product(first: Calls, second: Calls, rng: np.random.Generator) -> Values:
    return standardize_values(first[rng.integers(len(first))]) * standardize_values(
        second[rng.integers(len(second))]
    )


def draw_signed_products(first: Calls, second: Calls, rng: np.random.Generator) -> Values:
    shape = len(first), len(second)
    weights = rng.choice([-1, 1], shape) * (rng.random(shape) < CAUSAL_PAIR_FRACTION)
    return ((weights.T @ standardize_values(first)) * standardize_values(second)).sum(axis=0)


# Each model, with the power of the method's prototype on simulated and on human LD.
MODELS: dict[str, tuple[TraitModel, tuple[float, float]]] = {
    "product of burdens": (draw_burden_product, (0.76, 0.71)),
    "one SNP pair": (draw_variant_product, (0.61, 0.42)),
    "many of random sign": (draw_signed_products, (0.33, 0.12)),
}


def iter_simulated_genes(rng: np.random.Generator) -> Iterator[list[Calls]]:
    while True:
        population = GenePopulation(rng.integers(*GENE_SIZE_RANGE, 8), rng)
        genes = population.draw_panel(np.arange(SAMPLE_COUNT)).gene_calls
        for _ in range(RUNS_PER_POPULATION):
            yield [genes[index] for index in rng.permutation(len(genes))[:2]]


def iter_human_genes(prefix: Path, rng: np.random.Generator) -> Iterator[list[Calls]]:
    """Yield runs of consecutive common SNPs. Resampling each gene's samples keeps the LD within it."""
    variants, genotypes = load_fileset(prefix)
    common = np.flatnonzero(variants.labels["A1_FREQ"].is_between(MIN_MAF, 1 - MIN_MAF))
    while True:
        starts = rng.integers(len(common) - GENE_SIZE_RANGE[1], size=2)
        genes = [
            genotypes.read_hard_calls(common[start : start + rng.integers(*GENE_SIZE_RANGE)])
            for start in starts
        ]
        genes = [np.where(calls.mean(axis=1, keepdims=True) > 1, 2 - calls, calls) for calls in genes]
        yield [calls[:, rng.integers(calls.shape[1], size=SAMPLE_COUNT)] for calls in genes]


def draw_trait(model: TraitModel, genes: list[Calls], rng: np.random.Generator) -> Values:
    signal, design = model(genes[0], genes[1], rng), np.vstack([np.ones(SAMPLE_COUNT), *genes]).T
    interaction = signal - design @ np.linalg.lstsq(design, signal)[0]
    return signal * np.sqrt(INTERACTION_VARIANCE / interaction.var()) + rng.normal(size=SAMPLE_COUNT)


def measure_power(
    model: TraitModel, pairs: Iterator[list[Calls]], run_count: int, minimum: float, rng: np.random.Generator
) -> Iterator[Measurement]:
    rows = []
    for _, genes in zip(range(run_count), pairs, strict=False):
        panel = GenePanel(genes)
        rows.append(compute_gene_pair_tests(panel.make_cohort(draw_trait(model, genes, rng)), panel.genes))
    power = pl.concat(rows).select(
        (pl.col("P", *COMPONENT_COLUMNS).fill_nan(0) >= -np.log10(THRESHOLD)).mean()
    )
    detail = ", ".join(f"{name} {power[name].item():.2f}" for name in COMPONENT_COLUMNS)
    yield Measurement(f"power at P < {THRESHOLD:g}", power["P"].item(), minimum, detail=detail)


@click.command()
@click.option("--runs", "run_count", default=1000)
@click.option("--data", "data_directory", type=DATA_DIRECTORY_TYPE, help="Public cohorts, for human LD.")
@seed_option
def pathgxg_power(run_count: int, data_directory: Path | None, seed: int) -> None:
    """Measure the power of the gene-pair test, with 1,500 samples and genes of 10 to 20 SNPs.

    The interaction has 2.5% of the noise variance.
    """
    rng = np.random.default_rng(seed)
    sources = {"simulated LD": iter_simulated_genes(rng)}
    if data_directory:
        sources["1000 Genomes LD"] = iter_human_genes(data_directory / "human_1kg/EUR_subset", rng)
    report_and_exit(
        (f"{name}, {source}", measure_power(model, pairs, run_count, references[index] - TOLERANCE, rng))
        for (index, (source, pairs)), (name, (model, references)) in product(
            enumerate(sources.items()), MODELS.items()
        )
    )
