"""Validate the calls of PathGxG on simulated genes."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import click
import numpy as np
import polars as pl
from scipy import stats

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.gene_pairs.pair_set import plan_gene_pairs
from gxg_cli.gene_pairs.scan import scan_gene_pair_set
from scripts.gxg_adapter import Calls, Values
from scripts.measurements import Measurement, report_and_exit
from scripts.simulation import (
    GenePanel,
    GenePopulation,
    compute_burden,
    compute_risks,
    format_gene_name,
    standardize_values,
)

GENE_COUNT = 10
RUNS_PER_POPULATION = 10
ALPHA = 0.05
PAIR_COUNT = GENE_COUNT * (GENE_COUNT - 1) // 2
TAIL_P = 1e-5
MAX_TAIL_RATIO = 2
MIN_POWER = 0.8
PREVALENCE = 0.1
PLANTED_MODEL = "one true pair"

type TraitComponents = tuple[Values, Values]  # The mean and the noise of each sample.


class PanelDesign(NamedTuple):
    sample_count: int
    max_gene_size: int
    has_ld: bool
    maf_range: tuple[float, float]


PANEL_DESIGNS = {
    "LD": PanelDesign(1000, 30, True, (0.05, 0.5)),
    "no LD": PanelDesign(1000, 30, False, (0.1, 0.5)),
    "rare": PanelDesign(1000, 8, False, (0.01, 0.1)),
    "many SNPs": PanelDesign(240, 140, False, (0.1, 0.5)),
}


def sum_gene_effects(
    compute_effect: Callable[[Calls], np.ndarray], panel: GenePanel, gene_count: int = 4
) -> Values:
    """Return the standardized sum of the standardized effects of the first `gene_count` genes."""
    effects = np.array([compute_effect(calls) for calls in panel.gene_calls[:gene_count]])
    return standardize_values(standardize_values(effects).sum(axis=0))


def draw_additive_trait(panel: GenePanel, rng: np.random.Generator) -> TraitComponents:
    return 1.5 * sum_gene_effects(compute_burden, panel), rng.standard_normal(panel.sample_count)


def draw_single_variant_trait(panel: GenePanel, rng: np.random.Generator) -> TraitComponents:
    means = 1.5 * sum_gene_effects(lambda calls: calls[rng.integers(len(calls))], panel, 2)
    return means, rng.standard_normal(panel.sample_count)


def draw_dominance_trait(panel: GenePanel, rng: np.random.Generator) -> TraitComponents:
    means = 1.5 * sum_gene_effects(lambda calls: compute_burden(calls == 1), panel)
    return means, rng.standard_normal(panel.sample_count)


def draw_untyped_variant_trait(panel: GenePanel, rng: np.random.Generator) -> TraitComponents:
    """Give each gene an untyped causal variant, carried by the samples with the highest burden."""

    def draw_untyped_calls(calls: Calls) -> np.ndarray:
        noise = 0.3 * rng.standard_normal(panel.sample_count)
        return np.digitize(standardize_values(compute_burden(calls)) + noise, [0.5, 1.5])

    return 1.5 * sum_gene_effects(draw_untyped_calls, panel), rng.standard_normal(panel.sample_count)


def draw_heteroscedastic_trait(panel: GenePanel, rng: np.random.Generator) -> TraitComponents:
    noise_sd = np.exp(0.6 * sum_gene_effects(compute_burden, panel).clip(-3, 3))
    return np.zeros(panel.sample_count), noise_sd * rng.standard_normal(panel.sample_count)


def draw_skewed_trait(panel: GenePanel, rng: np.random.Generator) -> TraitComponents:
    return np.zeros(panel.sample_count), rng.lognormal(size=panel.sample_count)


def draw_interaction_trait(panel: GenePanel, rng: np.random.Generator) -> TraitComponents:
    """Plant the product of two genes' minor-allele counts, with their main effects."""
    first, second = (standardize_values(calls.sum(axis=0)) for calls in panel.gene_calls[:2])
    return 0.8 * first * second + 0.5 * (first + second), rng.standard_normal(panel.sample_count)


TRAIT_MODELS = {
    "additive": draw_additive_trait,
    "single snps": draw_single_variant_trait,
    "dominance": draw_dominance_trait,
    "hidden variants": draw_untyped_variant_trait,
    "variance": draw_heteroscedastic_trait,
    "skewed": draw_skewed_trait,
    PLANTED_MODEL: draw_interaction_trait,
}


def scan_simulated_trait(
    panel: GenePanel, model: str, is_binary: bool, max_p: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Draw a trait of `model`, and return its scan, whose P values and calls are those of a fit."""
    means, noise = TRAIT_MODELS[model](panel, rng)
    trait = rng.random(len(means)) < compute_risks(means, PREVALENCE) if is_binary else means + noise
    cohort = panel.make_cohort(trait.astype(np.float64), is_binary)
    pair_set = plan_gene_pairs(cohort.variants, panel.genes)
    return scan_gene_pair_set(cohort, fit_covariate_model(cohort), pair_set, ALPHA, max_p)


def iter_replicates(panel_name: str, model: str, is_binary: bool, run_count: int) -> Iterator[pl.DataFrame]:
    sample_count, max_gene_size, has_ld, maf_range = PANEL_DESIGNS[panel_name]
    rng = np.random.default_rng(
        [list(PANEL_DESIGNS).index(panel_name), list(TRAIT_MODELS).index(model), is_binary]
    )
    for run_index in range(run_count):
        if run_index % RUNS_PER_POPULATION == 0:
            population = GenePopulation(
                rng.integers(1, max_gene_size + 1, GENE_COUNT), rng, has_ld, maf_range
            )
        panel = population.draw_panel(run_index * sample_count + np.arange(sample_count))
        yield scan_simulated_trait(panel, model, is_binary, ALPHA / PAIR_COUNT, rng)


def assess_false_calls(false_call_count: int, run_count: int) -> Measurement:
    """Return a measurement that fails with probability 0.001 if the true rate of calls is `ALPHA`."""
    maximum = stats.binom.isf(0.001, run_count, ALPHA)
    return Measurement(f"runs with a false call, of {run_count}", false_call_count, maximum=maximum)


def assess_power(found_count: int, run_count: int, has_limit: bool) -> Measurement:
    minimum = MIN_POWER * run_count if has_limit else -np.inf
    return Measurement(f"runs that call the true pair, of {run_count}", found_count, minimum)


def measure_calls(panel_name: str, model: str, is_binary: bool, run_count: int) -> Iterator[Measurement]:
    is_planted = (pl.col("GENE1") == format_gene_name(0)) & (pl.col("GENE2") == format_gene_name(1))
    is_planted &= model == PLANTED_MODEL
    false_call_count = found_count = 0
    for table in iter_replicates(panel_name, model, is_binary, run_count):
        false_call_count += "interaction" in table.filter(~is_planted)["CALL"]
        found_count += "interaction" in table.filter(is_planted)["CALL"]
    yield assess_false_calls(false_call_count, run_count)
    if model == PLANTED_MODEL:
        yield assess_power(found_count, run_count, has_limit=panel_name == "LD" and not is_binary)


def measure_tail(panel: GenePanel, model: str, is_binary: bool) -> Iterator[Measurement]:
    rng = np.random.default_rng([list(TRAIT_MODELS).index(model), is_binary])
    table, gene_count = scan_simulated_trait(panel, model, is_binary, TAIL_P, rng), len(panel.gene_calls)
    expected = TAIL_P * gene_count * (gene_count - 1) / 2
    maximum = max(MAX_TAIL_RATIO * expected, stats.poisson.isf(0.001, expected))
    yield Measurement(
        f"pairs at P < {TAIL_P:g}", len(table), maximum=maximum, detail=f"{expected:.1f} expected"
    )


def list_trait_models() -> list[tuple[str, bool]]:
    """Return each model with each trait type. `variance` has no binary form."""
    return [case for case in product(TRAIT_MODELS, (False, True)) if case != ("variance", True)]


def format_case(model: str, is_binary: bool) -> str:
    return f"{model}, {'binary' if is_binary else 'quantitative'}"


@click.command()
@click.option("--runs", "run_count", default=100)
@click.option("--only", "substring", default="", help="Select the cases, as in 'rare/skewed, binary'.")
def pathgxg(run_count: int, substring: str) -> None:
    """Measure the false calls and the power of the gene-pair test on ten simulated, unlinked genes.

    No pair interacts, on the trait's scale or in log odds, except for one pair in the model `one true pair`.
    """
    report_and_exit(
        (name, measure_calls(panel_name, *case, run_count))
        for panel_name, case in product(PANEL_DESIGNS, list_trait_models())
        if substring in (name := f"{panel_name}/{format_case(*case)}")
    )


@click.command()
@click.option("--genes", "gene_count", default=2000)
@click.option("--only", "substring", default="", help="Select the cases, as in 'dominance, binary'.")
def pathgxg_tails(gene_count: int, substring: str) -> None:
    """Count the gene pairs at P < 1e-5 in null scans of 1,000 samples and up to 15 SNPs a gene."""
    rng = np.random.default_rng(1)
    panel = GenePopulation(rng.integers(1, 16, gene_count), rng).draw_panel(np.arange(1000))
    report_and_exit(
        (format_case(*case), measure_tail(panel, *case))
        for case in list_trait_models()
        if case[0] != PLANTED_MODEL and substring in format_case(*case)
    )
