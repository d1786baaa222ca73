"""Compare the analytic power with that of simulated studies."""

import math
from collections.abc import Iterator

import click
import numpy as np

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.simulation import GenotypeSimulationConfig, TraitSimulationConfig
from gxg_cli.data.cohort import ArrayGenotypes
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.models import PAIR_MODELS
from gxg_cli.power.model import SEARCH_STRATEGIES, PowerModel
from gxg_cli.power.scenario import PowerScenario
from gxg_cli.screens.screen import compute_screen_statistics
from gxg_cli.simulation.dataset import simulate_dataset
from gxg_cli.stats.null_model import fit_null_model
from scripts.gxg_adapter import select_default_anchors
from scripts.measurements import Measurement, report_and_exit, seed_option

ALPHA = 0.05
MAX_POWER_DIFFERENCE = 0.05
POOL_VARIANT_COUNT = 50
SCENARIOS = [
    PowerScenario(h2=0.02),
    PowerScenario(h2=0.035),
    PowerScenario(h2=0.06),
    PowerScenario(h2=0.035, maf=0.05),
    PowerScenario(h2=0.03, maf=0.1),
    PowerScenario(h2=0.05, maf=0.35),
    PowerScenario(h2=0.08, maf=0.5),
    PowerScenario(h2=0.06, maf=0.5, ld=-0.15),
    PowerScenario(h2=0.04, maf=0.3, ld=-0.05),
    PowerScenario(h2=0.09, maf=0.3, ld=0.1),
    PowerScenario(sample_count=500, variant_count=20_000, h2=0.15, maf=0.25),
    PowerScenario(sample_count=10_000, variant_count=1000, h2=0.005, maf=0.15),
]


def simulate_power(scenario: PowerScenario, study_count: int, seed: int) -> dict[str, float]:
    """Return the fraction of studies in which each search detects the pair.

    Each study has its own genotypes of the pair and its own trait. All share one set of null variants.
    """
    sample_count, variant_count = scenario.sample_count, scenario.variant_count
    pool_config = GenotypeSimulationConfig(
        samples=study_count * sample_count,
        snps=POOL_VARIANT_COUNT,
        generations=0,
        maf_range=(scenario.maf, scenario.maf),
    )
    pool = simulate_dataset(
        pool_config,
        TraitSimulationConfig(
            model="product", h2=scenario.h2, causal_maf=scenario.maf, causal_ld=scenario.ld
        ),
        seed,
    )
    causal_indices = [list(pool.genome.ids).index(pool.truth[column][0]) for column in ("ID1", "ID2")]
    pool_calls = pool.genotypes.read_hard_calls(np.array(causal_indices))
    # The simulator scales the effect on a subsample; the whole pool gives a more precise H².
    products = pool_calls.prod(axis=0)
    beta = np.sqrt(scenario.h2 / (1 - scenario.h2) / products.var())
    traits = pool.traits[:, 0] + (beta - pool.truth["BETA"][0]) * products
    null_study = simulate_dataset(
        GenotypeSimulationConfig(samples=sample_count, snps=variant_count, generations=0),
        TraitSimulationConfig(model="noise"),
        seed + 1,
    )
    genotypes = ArrayGenotypes(null_study.to_cohort().genotypes.read_hard_calls(np.arange(variant_count)))

    success_counts = dict.fromkeys(SEARCH_STRATEGIES, 0.0)
    pair_count = math.comb(variant_count, 2)
    for calls, trait in zip(
        np.split(pool_calls, study_count, axis=1), np.split(traits, study_count), strict=True
    ):
        genotypes.calls[:2] = np.where(calls.mean(axis=1, keepdims=True) > 1, 2 - calls, calls)
        background = BackgroundModel(fit_null_model(trait, np.empty((sample_count, 0)), False))
        screen_table = compute_screen_statistics(genotypes, background, np.arange(variant_count))
        for search, column in ("screen", "P"), ("marginal", "P_MARGINAL"):
            success_counts[search] += np.mean(
                10 ** -screen_table[column].to_numpy()[:2] <= ALPHA / variant_count
            )

        anchors = select_default_anchors(screen_table["P"].to_numpy())
        test_count = pair_count - math.comb(variant_count - len(anchors), 2)
        row = PairTest(genotypes, background, PAIR_MODELS["conditional"])(np.array([0]), np.array([1]))
        p_value = 10 ** -row["NEG_LOG10_P"][0]
        success_counts["two_stage"] += anchors.min() < 2 and p_value <= ALPHA / test_count
        success_counts["exhaustive"] += p_value <= ALPHA / pair_count
    return {search: count / study_count for search, count in success_counts.items()}


def compare_power(scenario: PowerScenario, study_count: int, seed: int) -> Iterator[Measurement]:
    model = PowerModel(scenario, ALPHA)
    for search, simulated_power in simulate_power(scenario, study_count, seed).items():
        analytic_power = model.compute_power(search, scenario.sample_count)
        yield Measurement(
            f"{search}: absolute difference",
            abs(analytic_power - simulated_power),
            maximum=MAX_POWER_DIFFERENCE,
            detail=f"analytic {analytic_power:.3f}, simulated {simulated_power:.3f}",
        )


@click.command()
@click.option("--studies", "study_count", default=2000, help="Simulated studies per scenario.")
@seed_option
def power(study_count: int, seed: int) -> None:
    """Compare `gxg limepi power` with studies that gxg simulates, screens and tests."""
    report_and_exit(
        (str(scenario), compare_power(scenario, study_count, 100 * seed + 2 * index))
        for index, scenario in enumerate(SCENARIOS)
    )
