"""Validate that the prefilters for hard calls have no false negatives."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.background.fit import fit_background
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import MISSING, TraitCohort
from gxg_cli.data.genotype_values import center_genotypes
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.base import CandidateBatch
from gxg_cli.pairs.prefilter.bit_plane.prefilter import BitPlanePrefilter
from gxg_cli.pairs.prefilter.lookup.prefilter import LookupPrefilter
from gxg_cli.pairs.scan import build_pair_test
from gxg_cli.runtime.resources import Resources
from gxg_cli.stats.fit_result import FEW_JOINT, TESTED
from scripts.gxg_adapter import load_fileset
from scripts.measurements import Measurement, data_option, report_and_exit, seed_option

FILESETS = {"mice": "mouse/thin", "1000g": "human_1kg/EUR_subset", "arthritis": "human_ra/ra"}
# Samples, the range of allele frequencies, and the divergence F between three populations.
SIMULATIONS = {
    "common": (2000, (0.05, 0.5), 0.0),
    "rare": (20_000, (0.01, 0.1), 0.0),
    "structured": (6000, (0.05, 0.5), 0.05),
}
TRAIT_MODELS = ("normal", "lognormal", "balanced", "unbalanced")
TEST_NAMES = ("conditional", "genotypic", "plink")
THRESHOLDS = 2 * special.ndtr(-np.arange(2.6, 7.5, 0.3))  # Close together, so that rows lie just above one.
MAX_VARIANT_COUNT, MAX_SIMULATED_GENOTYPE_COUNT = 1000, 2_000_000
SAMPLES_PER_INTERACTION = 60
LOGISTIC_COST_RATIO = 5  # The cost of a logistic fit with covariates, in linear fits.


class FirstTierPrefilter(LookupPrefilter):
    """Uses the first tier for any tile, including those for which it saves no time."""

    min_anchor_count, min_tile_pair_sample_count, max_surviving_fraction = 0, 0, 1.0


class PrefilterScenario(NamedTuple):
    """A cohort, and the pairs and tests to check in it."""

    name: str
    cohort: TraitCohort
    pairs: PairSet
    background_mode: str


def simulate_calls(
    rng: np.random.Generator, sample_count: int, frequency_range: tuple[float, float], divergence: float
) -> NDArray[np.int8]:
    """Return genotypes (variants, samples) with LD between neighbors."""
    variant_count = min(MAX_VARIANT_COUNT, MAX_SIMULATED_GENOTYPE_COUNT // sample_count)
    uniforms = rng.random((variant_count, 2, sample_count), dtype=np.float32)
    for index in range(1, variant_count):
        is_copied = rng.random((2, sample_count)) < rng.uniform(0.3, 1)
        uniforms[index] = np.where(is_copied, uniforms[index - 1], uniforms[index])
    frequencies = rng.uniform(*frequency_range, (variant_count, 1))
    deviations = np.sqrt(divergence * frequencies * (1 - frequencies)) * rng.normal(size=(variant_count, 3))
    by_sample = (frequencies + deviations).clip(0.005)[:, rng.choice(3, sample_count, p=[0.7, 0.2, 0.1])]
    return (uniforms < by_sample[:, None]).sum(axis=1, dtype=np.int8)


def simulate_liability(
    rng: np.random.Generator, calls: NDArray[np.int8], anchors: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return a liability with many small and two large main effects, and interactions of `anchors`.

    A third of the interactions are between neighbors.
    """
    centered = center_genotypes(calls).astype(np.float64)
    interaction_count = calls.shape[1] // SAMPLES_PER_INTERACTION
    first = rng.choice(anchors, interaction_count)
    offsets = np.where(np.arange(interaction_count) % 3, rng.integers(1, len(calls), interaction_count), 2)
    products = centered[first] * centered[(first + offsets) % len(calls)]
    signs = rng.choice([-1, 1], interaction_count) / products.std(axis=1).clip(1e-3)
    components = (
        (0.3, rng.normal(size=len(calls)) @ centered),
        (0.25, centered[rng.choice(anchors, 2)].sum(axis=0)),
        (0.65, signs @ products),
        (0.65, rng.normal(size=calls.shape[1])),
    )
    return np.sum([scale * values / values.std() for scale, values in components], axis=0)


def iter_scenarios(
    data_directory: Path, max_pair_sample_count: int, seed: int
) -> Iterator[PrefilterScenario]:
    """Yield each cohort with each trait model and adjustment."""
    rng = np.random.default_rng(seed)
    for name in [*FILESETS, *SIMULATIONS]:
        chromosomes = None
        if name in FILESETS:
            variants, genotypes = load_fileset(data_directory / FILESETS[name])
            indices = np.arange(min(MAX_VARIANT_COUNT, len(variants)))
            all_calls, chromosomes = genotypes.read_hard_calls(indices), variants.chromosome_codes[indices]
        else:
            all_calls = simulate_calls(rng, *SIMULATIONS[name])
        centered = center_genotypes(all_calls).astype(np.float64)
        components = centered.T @ np.linalg.eigh(centered @ centered.T)[1][:, -10:]
        adjustments = ["plain", "pcs", "missing", *["mixed"] * (name == "mice")]
        for model, adjustment in product(TRAIT_MODELS, adjustments):
            is_binary, calls = model in ("balanced", "unbalanced"), all_calls.copy()
            cost = LOGISTIC_COST_RATIO if is_binary and adjustment != "plain" else 1
            anchor_count = np.clip(max_pair_sample_count // (calls.size * cost), 3, len(calls))
            anchors = rng.choice(len(calls), anchor_count, replace=False)
            liability = simulate_liability(rng, calls, anchors)
            covariates = components if adjustment == "pcs" else None
            if (
                adjustment == "missing"
            ):  # Calls fail at a rate for each variant and batch, which shifts the trait.
                batches = rng.integers(0, 4, calls.shape[1])
                calls[rng.random(calls.shape) < rng.exponential(0.02, (len(calls), 4))[:, batches]] = MISSING
                covariates = rng.normal(size=(calls.shape[1], 5))
                liability = 0.85 * liability + 0.5 * covariates[:, 0] + 0.3 * (batches == 0)
            trait = np.exp(liability) if model == "lognormal" else liability
            if is_binary:
                trait = liability > np.quantile(liability, 0.5 if model == "balanced" else 0.95)
            cohort = build_cohort_from_arrays(calls, trait, covariates, is_binary, chromosomes)
            pairs = PairSet.from_variants(cohort.variants, 0, anchors)
            mode = "polygenic" if adjustment == "mixed" else "none"
            yield PrefilterScenario(f"{name} {model} {adjustment}", cohort, pairs, mode)


def compare_with_exact_tests(scenario: PrefilterScenario, test_names: list[str]) -> Iterator[Measurement]:
    """Test all pairs exactly, and count the significant ones that a prefilter rejects at any threshold."""
    cohort, pairs = scenario.cohort, scenario.pairs
    background = fit_background(cohort, scenario.background_mode, Resources(1))
    rows, partners = np.nonzero(pairs.contains_pairs(pairs.anchors[:, None], pairs.partners))
    keys = pairs.anchors[rows] * len(cohort.variants) + partners
    for test_name in test_names:
        test = build_pair_test(cohort, background, PairScanConfig(test=test_name))
        table = test(pairs.anchors[rows], partners)
        outcomes, neg_log10_p = table["outcome"].to_numpy(), table["NEG_LOG10_P"].to_numpy()
        significant_count = false_negative_count = count_error = 0
        for max_p in THRESHOLDS:
            is_significant = (outcomes == TESTED) & (neg_log10_p >= -np.log10(max_p))
            significant_count += is_significant.sum()
            threshold_test = replace(test, max_p=max_p)
            for prefilter_type in BitPlanePrefilter, FirstTierPrefilter:
                if not (is_significant.any() and prefilter_type.supports_model(threshold_test)):
                    continue
                batches = prefilter_type(threshold_test, pairs).find_candidates(pairs.anchors, pairs.partners)
                first, second, low_joint_count = CandidateBatch.concatenate_batches(list(batches))
                is_rejected = ~np.isin(keys, first * len(cohort.variants) + second)
                false_negative_count += (is_significant & is_rejected).sum()
                count_error += abs(low_joint_count - (is_rejected & (outcomes == FEW_JOINT)).sum())
        detail = f"of {significant_count:,} rows, from {len(keys):,} pairs"
        yield Measurement(f"{test_name}: false negatives", false_negative_count, maximum=0, detail=detail)
        yield Measurement(f"{test_name}: error in the count below min_joint", count_error, maximum=0)


@click.command()
@data_option
@click.option("--size", "max_pair_sample_count", default=10**8, help="Pairs times samples in a scenario.")
@click.option("--only", "name_pattern", default="", help="A regular expression that selects scenarios.")
@click.option("--test", "test_names", type=click.Choice(TEST_NAMES), multiple=True, default=TEST_NAMES)
@seed_option
def prefilter(
    data_directory: Path, max_pair_sample_count: int, name_pattern: str, test_names: list[str], seed: int
) -> None:
    """Validate that the prefilters for hard calls have no false negatives.

    Each scenario tests its pairs exactly, as `--max-p 1` does. At each of 17 thresholds, the prefilter must
    keep every pair that reaches it, both with and without its first tier.
    """
    report_and_exit(
        (scenario.name, compare_with_exact_tests(scenario, test_names))
        for scenario in iter_scenarios(data_directory, max_pair_sample_count, seed)
        if re.search(name_pattern, scenario.name)
    )
