"""Measure observed over expected counts of small P values, for traits whose mean no variant affects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.stats.fit_result import FEW_JOINT
from scripts.gxg_adapter import Calls, Indices, Values
from scripts.measurements import Measurement
from scripts.pair_search import scan_pairs
from scripts.simulation import draw_independent_calls, standardize_values
from scripts.validation.pairs.config import PairCheckConfig

SAMPLE_COUNT, VARIANT_COUNT = 2000, 4000
MAX_RATIO = 1.5
MIN_TRAIT_COUNT = 4
MIN_EXPECTED_COUNT = 400  # Traits are drawn until this many pairs are expected at the level.
HIGH_VARIANCE_ODDS_RATIO = 4
TESTS = ("conditional", "genotypic", "plink")

type ScanInput = tuple[TraitCohort, PairSet]
type Transform = Callable[[Values, Values, NDArray[np.bool_]], Values]

DOSAGE_VARIANT_COUNT, DOSAGE_LEVEL = 1500, 1e-4
# Each trait, from the genetic means, normal noise and the worse-imputed samples; and whether it is binary.
DOSAGE_TRAITS: dict[str, tuple[Transform, bool]] = {
    "normal": (lambda means, noise, is_worse: means + noise, False),
    "unequal variance": (lambda means, noise, is_worse: means + noise * (1 + is_worse), False),
    "binary": (lambda means, noise, is_worse: (means + 1.7 * noise > 1).astype(np.float64), True),
}


def _make_all_pairs_input(cohort: TraitCohort, trait: Values, is_binary: bool = False) -> ScanInput:
    return replace(cohort, trait=trait, is_binary=is_binary), PairSet.from_variants(cohort.variants, 0)


def _draw_normal_trait(cohort: TraitCohort, rng: np.random.Generator) -> ScanInput:
    return _make_all_pairs_input(cohort, rng.normal(size=SAMPLE_COUNT))


def _draw_lognormal_trait(cohort: TraitCohort, rng: np.random.Generator) -> ScanInput:
    return _make_all_pairs_input(cohort, rng.lognormal(size=SAMPLE_COUNT))


def _draw_unbalanced_trait(cohort: TraitCohort, rng: np.random.Generator) -> ScanInput:
    is_case = rng.permutation(SAMPLE_COUNT) < SAMPLE_COUNT // 20
    return _make_all_pairs_input(cohort, is_case.astype(np.float64), is_binary=True)


def _draw_heteroscedastic_cohort(
    cohort: TraitCohort, rng: np.random.Generator, variant_indices: Indices
) -> TraitCohort:
    """Give a quarter of the samples nine times the variance, and more minor alleles at `variant_indices`.

    The carriers of a rare allele then have about twice the variance of the other samples.
    """
    has_high_variance = np.arange(SAMPLE_COUNT) < SAMPLE_COUNT // 4
    calls = cohort.genotypes.read_hard_calls(np.arange(VARIANT_COUNT))
    maf = cohort.variants.labels["A1_FREQ"].to_numpy()[variant_indices, None]
    frequency = HIGH_VARIANCE_ODDS_RATIO * maf / (HIGH_VARIANCE_ODDS_RATIO * maf + 1 - maf)
    shape = len(variant_indices), has_high_variance.sum()
    calls[np.ix_(variant_indices, np.flatnonzero(has_high_variance))] = rng.binomial(2, frequency, shape)
    return build_cohort_from_arrays(calls, np.where(has_high_variance, 3, 1) * rng.normal(size=SAMPLE_COUNT))


def _draw_anchor_variance_trait(cohort: TraitCohort, rng: np.random.Generator) -> ScanInput:
    anchors, partners = np.split(rng.permutation(VARIANT_COUNT), 2)
    return _draw_heteroscedastic_cohort(cohort, rng, anchors), PairSet.from_variants(
        cohort.variants, 0, anchors, partners
    )


def _draw_pair_variance_trait(cohort: TraitCohort, rng: np.random.Generator) -> ScanInput:
    return _draw_heteroscedastic_cohort(cohort, rng, np.arange(VARIANT_COUNT)), PairSet.from_variants(
        cohort.variants, 0
    )


@dataclass(frozen=True)
class NullScenario:
    draw_input: Callable[[TraitCohort, np.random.Generator], ScanInput]
    level: float = 1e-5
    tests: tuple[str, ...] = TESTS


NULL_SCENARIOS = {
    "normal": NullScenario(_draw_normal_trait),
    "lognormal": NullScenario(_draw_lognormal_trait),
    "the anchor changes the variance": NullScenario(_draw_anchor_variance_trait),
    "both SNPs change the variance": NullScenario(_draw_pair_variance_trait),
    "5% cases": NullScenario(_draw_unbalanced_trait, 1e-4, TESTS[:2]),
}


def _compute_ratio(
    base_cohort: TraitCohort, scenario: NullScenario, test: str, config: PairCheckConfig
) -> float:
    rng, scan_config = (
        np.random.default_rng([config.seed, 1]),
        PairScanConfig(test=test, max_p=scenario.level),
    )
    hit_count = test_count = trait_count = 0
    while test_count * scenario.level < MIN_EXPECTED_COUNT or trait_count < MIN_TRAIT_COUNT:
        cohort, pair_set = scenario.draw_input(base_cohort, rng)
        result = scan_pairs(cohort, fit_covariate_model(cohort), pair_set, scan_config, config.thread_count)
        hit_count += len(result.rows)
        test_count += pair_set.test_count - result.outcome_counts[FEW_JOINT]
        trait_count += 1
    return hit_count / (test_count * scenario.level)


def measure_null_tails(config: PairCheckConfig) -> Iterator[Measurement]:
    calls = draw_independent_calls(np.random.default_rng(config.seed), VARIANT_COUNT, SAMPLE_COUNT)
    base_cohort = build_cohort_from_arrays(calls, np.zeros(SAMPLE_COUNT))
    for name, scenario in NULL_SCENARIOS.items():
        for test in scenario.tests:
            yield Measurement(
                f"{name}, {test}: observed over expected at {scenario.level:g}",
                _compute_ratio(base_cohort, scenario, test, config),
                maximum=np.inf if test == "plink" else MAX_RATIO,
            )


def _draw_dosages(rng: np.random.Generator, calls: Calls, r2: Values) -> Values:
    """Return calibrated dosages whose squared correlation with `calls` is `r2`, for each sample."""
    concentration, frequencies = 1 / r2 - 1, calls.mean(axis=1, keepdims=True) / 2
    return sum(
        rng.beta(concentration * frequencies + allele, concentration * (1 - frequencies) + ~allele)
        for allele in (calls >= 1, calls == 2)
    )


def measure_dosage_null_tails(config: PairCheckConfig) -> Iterator[Measurement]:
    """Measure the tails with dosages. Five variants have additive effects through their true genotypes."""
    rng = np.random.default_rng(config.seed)
    calls = draw_independent_calls(rng, DOSAGE_VARIANT_COUNT, SAMPLE_COUNT)
    is_worse = np.arange(SAMPLE_COUNT) % 2 == 1
    means = 0.3 * standardize_values(calls[:5]).sum(axis=0)
    for name, r2 in {
        "r2 0.8": np.full(SAMPLE_COUNT, 0.8),
        "r2 0.95 and 0.4": np.where(is_worse, 0.4, 0.95),
    }.items():
        cohort = build_cohort_from_arrays(_draw_dosages(rng, calls, r2), np.zeros(SAMPLE_COUNT))
        for trait_name, (transform, is_binary) in DOSAGE_TRAITS.items():

            def draw_input(
                cohort: TraitCohort,
                rng: np.random.Generator,
                transform: Transform = transform,
                is_binary: bool = is_binary,
            ) -> ScanInput:
                return _make_all_pairs_input(
                    cohort, transform(means, rng.normal(size=SAMPLE_COUNT), is_worse), is_binary
                )

            for test in TESTS[:2]:
                ratio = _compute_ratio(cohort, NullScenario(draw_input, DOSAGE_LEVEL), test, config)
                label = f"{name}, {trait_name}, {test}: observed over expected at {DOSAGE_LEVEL:g}"
                yield Measurement(label, ratio, maximum=MAX_RATIO)
