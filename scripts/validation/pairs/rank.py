"""Measure the calibration and the power of `--test rank`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.scan import build_pair_test
from gxg_cli.stats.fit_result import FEW_JOINT
from scripts.gxg_adapter import Calls, Values
from scripts.measurements import Measurement
from scripts.pair_search import scan_pairs
from scripts.simulation import draw_independent_calls, standardize_values
from scripts.validation.pairs.config import PairCheckConfig

SAMPLE_COUNT = 2000
NULL_LEVEL, POWER_LEVEL = 1e-4, 1e-5
MAX_RATIO = 1.5
NULL_VARIANT_COUNT, NULL_TRAIT_COUNT = 600, 4
CAUSAL_LEVEL, CAUSAL_PAIR_COUNT = 1e-2, 3000
POWER_REPLICATE_COUNT = 2000
POWER_CHI2 = 20.0  # At POWER_LEVEL, the conditional test then has a power of about 0.5.

type Noise = Callable[[np.random.Generator, Calls], Values]

NULL_NOISES: dict[str, Noise] = {
    "normal": lambda rng, calls: rng.normal(size=SAMPLE_COUNT),
    "t, 3 df": lambda rng, calls: rng.standard_t(3, SAMPLE_COUNT),
    "lognormal": lambda rng, calls: rng.lognormal(size=SAMPLE_COUNT),
    "Cauchy": lambda rng, calls: rng.standard_cauchy(SAMPLE_COUNT),
    "counts": lambda rng, calls: rng.poisson(2.0, SAMPLE_COUNT).astype(np.float64),
    "unequal variance": lambda rng, calls: rng.normal(size=SAMPLE_COUNT) * 1.3 ** calls[:20].sum(axis=0),
}
# The noise beside two causal variants, each with an additive effect of 0.5.
CAUSAL_NOISES: dict[str, Noise] = {
    "lognormal": NULL_NOISES["lognormal"],
    "lognormal, scaled by both": lambda rng, calls: (
        (rng.lognormal(size=SAMPLE_COUNT) - np.exp(0.5)) * 1.3 ** calls.sum(axis=0)
    ),
}


def _test_pair(calls: Calls, trait: Values, test_names: tuple[str, ...]) -> list[float]:
    cohort = build_cohort_from_arrays(calls, trait)
    background, first, second = fit_covariate_model(cohort), np.array([0]), np.array([1])
    tests = (build_pair_test(cohort, background, PairScanConfig(test=name)) for name in test_names)
    return [test(first, second)["NEG_LOG10_P"].item() for test in tests]


def measure_rank_null_tails(config: PairCheckConfig) -> Iterator[Measurement]:
    rng = np.random.default_rng(config.seed)
    calls = draw_independent_calls(rng, NULL_VARIANT_COUNT, SAMPLE_COUNT)
    base_cohort = build_cohort_from_arrays(calls, np.zeros(SAMPLE_COUNT))
    pairs, scan_config = (
        PairSet.from_variants(base_cohort.variants, 0),
        PairScanConfig(test="rank", max_p=NULL_LEVEL),
    )
    # The prefilter rejects few pairs of a Cauchy trait, so that scan takes fewer variants.
    few_pairs = PairSet.from_variants(base_cohort.variants, 0, *[np.arange(NULL_VARIANT_COUNT // 4)] * 2)
    for name, draw_noise in NULL_NOISES.items():
        hit_count = test_count = 0
        pair_set = few_pairs if name == "Cauchy" else pairs
        for _ in range(NULL_TRAIT_COUNT):
            cohort = replace(base_cohort, trait=draw_noise(rng, calls))
            result = scan_pairs(
                cohort, fit_covariate_model(cohort), pair_set, scan_config, config.thread_count
            )
            hit_count += len(result.rows)
            test_count += pair_set.test_count - result.outcome_counts[FEW_JOINT]
        expected = test_count * NULL_LEVEL
        yield Measurement(
            f"{name}: observed over the {expected:.0f} expected at {NULL_LEVEL:g}",
            hit_count / expected,
            maximum=MAX_RATIO,
        )
    for name, draw_noise in CAUSAL_NOISES.items():
        hit_count = 0
        for _ in range(CAUSAL_PAIR_COUNT):
            calls = rng.binomial(2, 0.3, (2, SAMPLE_COUNT)).astype(np.int8)
            trait = 0.5 * calls.sum(axis=0) + draw_noise(rng, calls)
            hit_count += _test_pair(calls, trait, ("rank",))[0] >= -np.log10(CAUSAL_LEVEL)
        label = f"two additive SNPs, {name}: observed over expected at {CAUSAL_LEVEL:g}"
        yield Measurement(label, hit_count / CAUSAL_PAIR_COUNT / CAUSAL_LEVEL, maximum=MAX_RATIO)


def measure_rank_power(config: PairCheckConfig) -> Iterator[Measurement]:
    rng = np.random.default_rng(config.seed)
    for name, noise_variance in {"normal": 1.0, "t, 3 df": 3.0, "lognormal": np.e * (np.e - 1)}.items():
        is_detected = np.empty((POWER_REPLICATE_COUNT, 2), dtype=bool)
        for replicate in range(POWER_REPLICATE_COUNT):
            calls = rng.binomial(2, 0.3, (2, SAMPLE_COUNT)).astype(np.int8)
            signal = np.sqrt(POWER_CHI2 * noise_variance / SAMPLE_COUNT) * standardize_values(calls).prod(
                axis=0
            )
            neg_log10_p = _test_pair(calls, signal + NULL_NOISES[name](rng, calls), ("conditional", "rank"))
            is_detected[replicate] = np.greater(neg_log10_p, -np.log10(POWER_LEVEL))
        conditional_power, rank_power = is_detected.mean(axis=0)
        yield Measurement(f"{name}: power of conditional", conditional_power, 0.4, 0.6)
        yield Measurement(
            f"{name}: power of rank", rank_power, 0.8 if name == "t, 3 df" else conditional_power - 0.02
        )
