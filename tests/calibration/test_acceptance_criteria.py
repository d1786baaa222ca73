"""Each acceptance criterion of the calibration suite can fail."""

import numpy as np
import pytest

from scripts.validation.calibration.acceptance_criteria import summarize_runs
from scripts.validation.calibration.analyses import ANALYSES, NullResult, PlantedResult
from scripts.validation.calibration.scenarios import COVARIATE, CROSS, PARTLY_TYPED

ALL_PAIRS = ANALYSES["all-pairs"]


def make_planted_results(run_count, significant_count, found_count):
    return [PlantedResult(index < significant_count, index < found_count) for index in range(run_count)]


@pytest.mark.parametrize(
    ("group", "hit_count", "call_count", "expected"),
    [
        (CROSS, 8, 10, "pass"),
        (CROSS, 11, 0, "FAIL:tail_0.001"),
        (PARTLY_TYPED, 8, 0, "FAIL:tail_0.001"),
        (CROSS, 5, 20, "FAIL:false_calls"),
    ],
)
def test_null_criteria(group, hit_count, call_count, expected):
    results = [NullResult(5000, np.full(hit_count, 3.5), index < call_count) for index in range(100)]
    row = summarize_runs(results, ALL_PAIRS, group)
    assert (row["RATIO1"], row["RATIO2"], row["FALSE_CALLS"]) == (hit_count / 5, 0, call_count)
    assert row["VERDICT"] == expected


@pytest.mark.parametrize(
    ("hit_counts", "expected"), [([4, 6] * 10, "FAIL:tail_0.001"), ([100] + [0] * 19, "pass")]
)
def test_small_expected_count_fails_only_if_excess_is_consistent(hit_counts, expected):
    results = [NullResult(1000, np.full(hit_count, 3.5), False) for hit_count in hit_counts]
    assert summarize_runs(results, ALL_PAIRS, CROSS)["VERDICT"] == expected


@pytest.mark.parametrize(
    ("significant_count", "found_count", "expected"),
    [(80, 78, "pass"), (20, 20, "FAIL:power"), (100, 70, "FAIL:confirmation")],
)
def test_power_criteria(significant_count, found_count, expected):
    results = make_planted_results(100, significant_count, found_count)
    assert summarize_runs(results, ALL_PAIRS, COVARIATE)["VERDICT"] == expected


@pytest.mark.parametrize(
    ("baseline_count", "found_count", "expected"),
    [
        (120, 114, "pass"),
        (120, 113, "FAIL:relative_power"),
        (20, 18, "pass"),
        (20, 12, "FAIL:relative_power"),
    ],
)
def test_relative_power_criterion(baseline_count, found_count, expected):
    results, baseline_results = (
        make_planted_results(baseline_count, count, count) for count in (found_count, baseline_count)
    )
    assert summarize_runs(results, ALL_PAIRS, CROSS, baseline_results)["VERDICT"] == expected
