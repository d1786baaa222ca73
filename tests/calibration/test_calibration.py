"""A quick, seeded subset of the calibration suite."""

import sys
from dataclasses import replace

import click
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from scripts.validation.calibration import analyses, checks
from scripts.validation.calibration.command import GROUP_NAMES, calibration
from scripts.validation.calibration.scenarios import SCENARIOS
from scripts.validation.calibration.suite import TRAIT_TYPES, SuiteConfig, generate_trials, run_suite

QUICK_CONFIG = SuiteConfig(
    dataset_count=1, null_count=1, planted_count=1, sample_count=500, variant_count=200
)


def run_scenarios(**options):
    table = pl.DataFrame(run_suite(replace(QUICK_CONFIG, **options)), infer_schema_length=None)
    assert table.filter(pl.col("VERDICT") != "pass").to_dicts() == []
    return table.filter(pl.col("SCENARIO").is_in(options["scenario_names"]))


@pytest.mark.parametrize("group_name", GROUP_NAMES)
def test_scenario_group_is_calibrated_and_has_power(group_name):
    names = [name for name, scenario in SCENARIOS.items() if scenario.group.name == group_name]
    table = pl.concat(  # Alternate the trait type between scenarios, which halves the time.
        (
            run_scenarios(
                scenario_names=names[index::2], trait_types=[trait_type], analysis_names=["all-pairs"]
            )
            for index, trait_type in enumerate(TRAIT_TYPES)
        ),
        how="vertical_relaxed",
    )
    # The lower limit rejects a scan that returns no rows.
    assert 0.2 < np.average(table["RATIO1"], weights=table["EXPECTED1"]) < SCENARIOS[names[0]].group.max_ratio
    assert table["FOUND"].sum() >= table["PLANTED_RUNS"].sum() / 2


def test_every_default_analysis_finds_planted_pair():
    table = run_scenarios(scenario_names=["polygenic-score"], trait_types=["quantitative"])
    assert table["FOUND"].to_list() == [1] * len(QUICK_CONFIG.analysis_names)


def test_command_fails_when_confirmation_rejects_planted_pairs(monkeypatch, read_table):
    search_pairs = analyses.search_pairs
    monkeypatch.setattr(
        analyses,
        "search_pairs",
        lambda *arguments: search_pairs(*arguments).with_columns(CALL=pl.lit("explained")),
    )
    flags = "--scenario snp-covariates --trait quantitative --analysis all-pairs"
    flags += " --datasets 1 --replicates 0 --snps 80"
    result = CliRunner().invoke(calibration, flags, catch_exceptions=False)
    assert result.exit_code == 1
    assert read_table(result.stdout)["VERDICT"].to_list() == ["FAIL:confirmation"] * 2


@pytest.mark.parametrize("status", [0, 1])
def test_command_exits_with_status_of_check(monkeypatch, status):
    command = click.Command("rank", callback=lambda seed: sys.exit(status))
    monkeypatch.setitem(checks.CHECKS, "rank", (command, {}))
    assert CliRunner().invoke(calibration, "--check rank", catch_exceptions=False).exit_code == status


@pytest.mark.parametrize("name", checks.CHECKS)
def test_check_uses_valid_options(name):
    command, options = checks.CHECKS[name]
    parameters = {parameter.name: parameter for parameter in command.params}
    for option_name, values in options.items():
        assert parameters[option_name].type_cast_value(click.Context(command), values) == values


def test_null_pair_count_equals_row_count_of_unfiltered_scan():
    trial = next(generate_trials("f2", "quantitative", QUICK_CONFIG))
    for name in ("two-stage", "all-pairs", "panel"):
        result = analyses.ANALYSES[name].run(replace(trial, pair_levels=(1.0, 1.0)))
        assert result.test_count == len(result.neg_log10_p) > 0


def test_planting_preserves_case_count():
    null_trial, planted_trial = generate_trials(
        "merged-studies", "binary", replace(QUICK_CONFIG, background_modes=["none"])
    )
    assert planted_trial.is_planted
    assert planted_trial.trait.sum() == null_trial.trait.sum()
    assert not np.array_equal(planted_trial.trait, null_trial.trait)


def test_second_batch_has_lower_imputation_r2():
    dataset = next(generate_trials("uneven-imputation", "quantitative", QUICK_CONFIG)).observed.dataset
    batches = zip(np.hsplit(dataset.genotypes.calls, 2), np.hsplit(dataset.dosages, 2), strict=True)
    r2 = [
        np.mean([np.corrcoef(*variant)[0, 1] ** 2 for variant in zip(calls, dosages, strict=True)])
        for calls, dosages in batches
    ]
    assert r2 == pytest.approx([0.95, 0.5], abs=0.02)
