"""Summarize the runs of one table row, and apply the acceptance criteria to them."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from scripts.validation.calibration.analyses import ALPHA, Analysis, NullResult, PlantedResult, RunResult
from scripts.validation.calibration.scenarios import ScenarioGroup

# Variants in LD reach a level together, so the ratio of a smaller count is mostly sampling error.
MIN_EXPECTED_COUNT = 150
MIN_T_TEST_RUN_COUNT = 10  # Fewer counts can be equal by chance, which gives a variance of 0.
MIN_CONFIRMED_FRACTION = 0.9
MIN_RELATIVE_POWER = 0.95
MIN_BASELINE_COUNT = 100  # From this count on, `MIN_RELATIVE_POWER` applies without sampling error.
SIGNIFICANCE_LEVEL = 0.001  # Of each test for a departure beyond sampling error.

type Row = dict[str, float | str | None]


def summarize_runs(
    results: Sequence[RunResult],
    analysis: Analysis,
    group: ScenarioGroup,
    baseline_results: Sequence[RunResult] = (),
) -> Row:
    """Return the statistics of `results`, with the names of the failed criteria in VERDICT.

    `baseline_results` are the runs on the same planted traits with `group.baseline_mode`.
    """
    null_results = [result for result in results if isinstance(result, NullResult)]
    row: Row = {"NULL_RUNS": len(null_results)}
    failures = []
    test_counts = np.array([result.test_count for result in null_results])
    for number, level in enumerate(analysis.levels or group.pair_levels, 1):
        expected = level * test_counts
        observed = np.array([(result.neg_log10_p >= -np.log10(level)).sum() for result in null_results])
        row[f"LEVEL{number}"] = level
        row[f"EXPECTED{number}"] = round(expected.sum())
        row[f"RATIO{number}"] = round(observed.sum() / expected.sum(), 2) if expected.any() else None
        excess = observed - group.max_ratio * expected
        if excess.sum() > 0 and (expected.sum() >= MIN_EXPECTED_COUNT or _is_mean_positive(excess.tolist())):
            failures.append(f"tail_{level:g}")

    has_calls = [result.has_call for result in null_results if result.has_call is not None]
    row["FALSE_CALLS"] = sum(has_calls) if has_calls else None
    if _is_fraction_below(has_calls.count(False), len(has_calls), 1 - ALPHA):
        failures.append("false_calls")

    planted_count, significant_count, found_count = _count_planted_results(results)
    baseline_count = _count_planted_results(baseline_results)[2]
    row |= {"PLANTED_RUNS": planted_count, "SIGNIFICANT": significant_count, "FOUND": found_count}
    row["BASELINE_FOUND"] = baseline_count if baseline_results else None
    if _is_fraction_below(found_count, planted_count, analysis.min_power):
        failures.append("power")
    if _is_fraction_below(found_count, significant_count, MIN_CONFIRMED_FRACTION):
        failures.append("confirmation")
    if _is_fraction_below(found_count, baseline_count, MIN_RELATIVE_POWER) or (
        baseline_count >= MIN_BASELINE_COUNT and found_count < MIN_RELATIVE_POWER * baseline_count
    ):
        failures.append("relative_power")

    status = f"FAIL:{','.join(failures)}" if failures else "pass"
    return row | {"VERDICT": status if analysis.is_assessed else "."}


def _count_planted_results(results: Sequence[RunResult]) -> tuple[int, int, int]:
    """Return the numbers of planted runs, of those with a significant pair, and of those that found it."""
    planted_results = [result for result in results if isinstance(result, PlantedResult)]
    return (
        len(planted_results),
        sum(result.is_significant for result in planted_results),
        sum(result.is_found for result in planted_results),
    )


def _is_fraction_below(count: int, total_count: int, fraction: float) -> bool:
    """Return whether `count / total_count` is below `fraction` by a one-sided binomial test."""
    return count < total_count and special.bdtr(count, total_count, fraction) < SIGNIFICANCE_LEVEL


def _is_mean_positive(values: list[float]) -> bool:
    """Return whether the mean of `values` is above 0 by a one-sided t test."""
    critical_t = special.stdtrit(len(values) - 1, 1 - SIGNIFICANCE_LEVEL)
    return len(values) >= MIN_T_TEST_RUN_COUNT and np.mean(values) > critical_t * np.std(
        values, ddof=1
    ) / np.sqrt(len(values))
